// Code generated from normalize.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed normalize.spv
var codeNormalize string

var moduleNormalize = Module{Name: "normalize", Code: codeNormalize, Constants: 4, UsesMatrices: false}

// Normalize holds the constants and then the parameters of normalize.comp.
type Normalize struct {
	Threads int
	Kind    int
	Type    op.DType
	Vector  bool

	Src          In
	Weight       In
	Bias         In
	Partials     In
	Dst          Out
	Starts       Layout
	Along        Layout
	DstStarts    Layout
	Tiling       [6]int
	PartialCount int
	DstStep      int
	WeightStep   int
	BiasStep     int
	RootEpsilon  float32
	TakesLog     bool
}

func (p *Normalize) encode(l *Launch) {
	l.Module = &moduleNormalize
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Kind))
	l.constant(uint32(p.Type))
	l.constant(bit(p.Vector))
	l.putOperand(p.Src.span, false)
	l.putOperand(p.Weight.span, false)
	l.putOperand(p.Bias.span, false)
	l.putOperand(p.Partials.span, false)
	l.putOperand(p.Dst.span, true)
	l.putLayout(&p.Starts)
	l.putLayout(&p.Along)
	l.putLayout(&p.DstStarts)
	for i := range p.Tiling {
		l.put32(uint32(p.Tiling[i]))
	}
	l.put32(uint32(p.PartialCount))
	l.put32(uint32(p.DstStep))
	l.put32(uint32(p.WeightStep))
	l.put32(uint32(p.BiasStep))
	l.putFloat(p.RootEpsilon)
	l.put32(bit(p.TakesLog))
}
