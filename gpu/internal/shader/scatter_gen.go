// Code generated from scatter.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed scatter.spv
var codeScatter string

var moduleScatter = Module{Name: "scatter", Code: codeScatter, Constants: 4, UsesMatrices: false}

// Scatter holds the constants and then the parameters of scatter.comp.
type Scatter struct {
	Threads  int
	Size     int
	Type     op.DType
	Weighted bool

	Entries     In
	Values      In
	Weights     In
	Carried     In
	Carry       Out
	Table       Out
	EntryStarts Layout
	ValueStarts Layout
	TableStarts Layout
	Columns     int
	Inner       int
	Count       int
	From        int
	To          int
	Terms       int
	EntryStep   int
	ValueStep   int
	TableStep   int
	AreBools    bool
}

func (p *Scatter) encode(l *Launch) {
	l.Module = &moduleScatter
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Size))
	l.constant(uint32(p.Type))
	l.constant(bit(p.Weighted))
	l.putOperand(p.Entries.span, false)
	l.putOperand(p.Values.span, false)
	l.putOperand(p.Weights.span, false)
	l.putOperand(p.Carried.span, false)
	l.putOperand(p.Carry.span, true)
	l.putOperand(p.Table.span, true)
	l.putLayout(&p.EntryStarts)
	l.putLayout(&p.ValueStarts)
	l.putLayout(&p.TableStarts)
	l.put32(uint32(p.Columns))
	l.put32(uint32(p.Inner))
	l.put32(uint32(p.Count))
	l.put32(uint32(p.From))
	l.put32(uint32(p.To))
	l.put32(uint32(p.Terms))
	l.put32(uint32(p.EntryStep))
	l.put32(uint32(p.ValueStep))
	l.put32(uint32(p.TableStep))
	l.put32(bit(p.AreBools))
}
