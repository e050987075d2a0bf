// Code generated from transpose.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed transpose.spv
var codeTranspose string

var moduleTranspose = Module{Name: "transpose", Code: codeTranspose, Constants: 4, UsesMatrices: false}

// Transpose holds the constants and then the parameters of transpose.comp.
type Transpose struct {
	Threads int
	SrcType op.DType
	DstType op.DType
	Tile    int

	Src          In
	Dst          Out
	SrcBatch     Layout
	DstBatch     Layout
	Rows         int
	Cols         int
	SrcRowStride int
	SrcColStride int
	DstRowStride int
	DstColStride int
}

func (p *Transpose) encode(l *Launch) {
	l.Module = &moduleTranspose
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.SrcType))
	l.constant(uint32(p.DstType))
	l.constant(uint32(p.Tile))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.SrcBatch)
	l.putLayout(&p.DstBatch)
	l.put32(uint32(p.Rows))
	l.put32(uint32(p.Cols))
	l.put32(uint32(p.SrcRowStride))
	l.put32(uint32(p.SrcColStride))
	l.put32(uint32(p.DstRowStride))
	l.put32(uint32(p.DstColStride))
}
