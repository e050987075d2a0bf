// Code generated from gather.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed gather.spv
var codeGather string

var moduleGather = Module{Name: "gather", Code: codeGather, Constants: 2, UsesMatrices: false}

// Gather holds the constants and then the parameters of gather.comp.
type Gather struct {
	Threads int
	Size    int

	Table       In
	Indices     In
	Dst         Out
	Starts      Layout
	IndexLayout Layout
	IndexType   int
	Limit       int
	TableStep   int
	Count       int
	AreBools    bool
}

func (p *Gather) encode(l *Launch) {
	l.Module = &moduleGather
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Size))
	l.putOperand(p.Table.span, false)
	l.putOperand(p.Indices.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.Starts)
	l.putLayout(&p.IndexLayout)
	l.put32(uint32(p.IndexType))
	l.put32(uint32(p.Limit))
	l.put32(uint32(p.TableStep))
	l.put32(uint32(p.Count))
	l.put32(bit(p.AreBools))
}
