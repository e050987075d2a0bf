// Code generated from where.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed where.spv
var codeWhere string

var moduleWhere = Module{Name: "where", Code: codeWhere, Constants: 2, UsesMatrices: false}

// Where holds the constants and then the parameters of where.comp.
type Where struct {
	Threads int
	Type    op.DType

	Condition       In
	A               In
	B               In
	Dst             Out
	ConditionLayout Layout
	ALayout         Layout
	BLayout         Layout
	Count           int
}

func (p *Where) encode(l *Launch) {
	l.Module = &moduleWhere
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Condition.span, false)
	l.putOperand(p.A.span, false)
	l.putOperand(p.B.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.ConditionLayout)
	l.putLayout(&p.ALayout)
	l.putLayout(&p.BLayout)
	l.put32(uint32(p.Count))
}
