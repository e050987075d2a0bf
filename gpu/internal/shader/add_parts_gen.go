// Code generated from add_parts.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed add_parts.spv
var codeAddParts string

var moduleAddParts = Module{Name: "add_parts", Code: codeAddParts, Constants: 2, UsesMatrices: false}

// AddParts holds the constants and then the parameters of add_parts.comp.
type AddParts struct {
	Threads int
	Type    op.DType

	Src   In
	Dst   Out
	Count int
	Parts int
}

func (p *AddParts) encode(l *Launch) {
	l.Module = &moduleAddParts
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Dst.span, true)
	l.put32(uint32(p.Count))
	l.put32(uint32(p.Parts))
}
