// Code generated from find_bounds.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed find_bounds.spv
var codeFindBounds string

var moduleFindBounds = Module{Name: "find_bounds", Code: codeFindBounds, Constants: 1, UsesMatrices: false}

// FindBounds holds the constants and then the parameters of find_bounds.comp.
type FindBounds struct {
	Threads int

	Src        In
	Bounds     Out
	Count      int
	PartLength int
}

func (p *FindBounds) encode(l *Launch) {
	l.Module = &moduleFindBounds
	l.constant(uint32(p.Threads))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Bounds.span, true)
	l.put32(uint32(p.Count))
	l.put32(uint32(p.PartLength))
}
