// Code generated from compare.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed compare.spv
var codeCompare string

var moduleCompare = Module{Name: "compare", Code: codeCompare, Constants: 2, UsesMatrices: false}

// Compare holds the constants and then the parameters of compare.comp.
type Compare struct {
	Threads int
	Type    op.DType

	A        In
	B        In
	Dst      Out
	ALayout  Layout
	BLayout  Layout
	Outcomes int
	Count    int
}

func (p *Compare) encode(l *Launch) {
	l.Module = &moduleCompare
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.A.span, false)
	l.putOperand(p.B.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.ALayout)
	l.putLayout(&p.BLayout)
	l.put32(uint32(p.Outcomes))
	l.put32(uint32(p.Count))
}
