// Code generated from quantize_rows.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed quantize_rows.spv
var codeQuantizeRows string

var moduleQuantizeRows = Module{Name: "quantize_rows", Code: codeQuantizeRows, Constants: 2, UsesMatrices: false}

// QuantizeRows holds the constants and then the parameters of quantize_rows.comp.
type QuantizeRows struct {
	Threads int
	Type    op.DType

	Src          In
	Levels       Out
	Terms        Out
	Scales       In
	Zeros        In
	Bounded      In
	ScaleStep    int
	ZeroStep     int
	BoundedStep  int
	BoundedCount int
	Flip         int
	Depth        int
	RowWords     int
}

func (p *QuantizeRows) encode(l *Launch) {
	l.Module = &moduleQuantizeRows
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Levels.span, true)
	l.putOperand(p.Terms.span, true)
	l.putOperand(p.Scales.span, false)
	l.putOperand(p.Zeros.span, false)
	l.putOperand(p.Bounded.span, false)
	l.put32(uint32(p.ScaleStep))
	l.put32(uint32(p.ZeroStep))
	l.put32(uint32(p.BoundedStep))
	l.put32(uint32(p.BoundedCount))
	l.put32(uint32(p.Flip))
	l.put32(uint32(p.Depth))
	l.put32(uint32(p.RowWords))
}
