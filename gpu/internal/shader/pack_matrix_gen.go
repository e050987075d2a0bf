// Code generated from pack_matrix.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed pack_matrix.spv
var codePackMatrix string

var modulePackMatrix = Module{Name: "pack_matrix", Code: codePackMatrix, Constants: 2, UsesMatrices: false}

// PackMatrix holds the constants and then the parameters of pack_matrix.comp.
type PackMatrix struct {
	Threads int
	Type    op.DType

	Src    In
	Panels Out
	Rows   int
	Cols   int
	Down   int
	Across int
}

func (p *PackMatrix) encode(l *Launch) {
	l.Module = &modulePackMatrix
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Panels.span, true)
	l.put32(uint32(p.Rows))
	l.put32(uint32(p.Cols))
	l.put32(uint32(p.Down))
	l.put32(uint32(p.Across))
}
