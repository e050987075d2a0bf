// Code generated from take_weighted.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed take_weighted.spv
var codeTakeWeighted string

var moduleTakeWeighted = Module{Name: "take_weighted", Code: codeTakeWeighted, Constants: 1, UsesMatrices: false}

// TakeWeighted holds the constants and then the parameters of take_weighted.comp.
type TakeWeighted struct {
	Threads int

	Table     In
	Indices   In
	Weights   In
	Dst       Out
	IndexType int
	Limit     int
	Results   int
	Inner     int
	Count     int
	Terms     int
	From      int
	To        int
}

func (p *TakeWeighted) encode(l *Launch) {
	l.Module = &moduleTakeWeighted
	l.constant(uint32(p.Threads))
	l.putOperand(p.Table.span, false)
	l.putOperand(p.Indices.span, false)
	l.putOperand(p.Weights.span, false)
	l.putOperand(p.Dst.span, true)
	l.put32(uint32(p.IndexType))
	l.put32(uint32(p.Limit))
	l.put32(uint32(p.Results))
	l.put32(uint32(p.Inner))
	l.put32(uint32(p.Count))
	l.put32(uint32(p.Terms))
	l.put32(uint32(p.From))
	l.put32(uint32(p.To))
}
