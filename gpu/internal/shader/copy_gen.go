// Code generated from copy.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed copy.spv
var codeCopy string

var moduleCopy = Module{Name: "copy", Code: codeCopy, Constants: 3, UsesMatrices: false}

// Copy holds the constants and then the parameters of copy.comp.
type Copy struct {
	Threads int
	SrcType op.DType
	DstType op.DType

	Src       In
	Dst       Out
	SrcLayout Layout
	DstLayout Layout
	Value     uint64
	Start     int
	Count     int
}

func (p *Copy) encode(l *Launch) {
	l.Module = &moduleCopy
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.SrcType))
	l.constant(uint32(p.DstType))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.SrcLayout)
	l.putLayout(&p.DstLayout)
	l.put64(p.Value)
	l.put32(uint32(p.Start))
	l.put32(uint32(p.Count))
}
