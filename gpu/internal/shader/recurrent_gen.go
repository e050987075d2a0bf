// Code generated from recurrent.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed recurrent.spv
var codeRecurrent string

var moduleRecurrent = Module{Name: "recurrent", Code: codeRecurrent, Constants: 3, UsesMatrices: false}

// Recurrent holds the constants and then the parameters of recurrent.comp.
type Recurrent struct {
	Threads  int
	Cell     int
	Backward bool

	Lengths        In
	Gates          In
	Products       In
	Start          In
	Extra          In
	States         In
	Cells          In
	StateGradients In
	NewGates       Out
	NewCells       Out
	NewStates      Out
	Through        Out
	Blocks         [4]int
	Batch          int
	Hidden         int
	Steps          int
	Step           int
}

func (p *Recurrent) encode(l *Launch) {
	l.Module = &moduleRecurrent
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Cell))
	l.constant(bit(p.Backward))
	l.putOperand(p.Lengths.span, false)
	l.putOperand(p.Gates.span, false)
	l.putOperand(p.Products.span, false)
	l.putOperand(p.Start.span, false)
	l.putOperand(p.Extra.span, false)
	l.putOperand(p.States.span, false)
	l.putOperand(p.Cells.span, false)
	l.putOperand(p.StateGradients.span, false)
	l.putOperand(p.NewGates.span, true)
	l.putOperand(p.NewCells.span, true)
	l.putOperand(p.NewStates.span, true)
	l.putOperand(p.Through.span, true)
	for i := range p.Blocks {
		l.put32(uint32(p.Blocks[i]))
	}
	l.put32(uint32(p.Batch))
	l.put32(uint32(p.Hidden))
	l.put32(uint32(p.Steps))
	l.put32(uint32(p.Step))
}
