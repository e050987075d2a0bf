// Code generated from update.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed update.spv
var codeUpdate string

var moduleUpdate = Module{Name: "update", Code: codeUpdate, Constants: 2, UsesMatrices: false}

// Update holds the constants and then the parameters of update.comp.
type Update struct {
	Threads int
	Type    op.DType

	Parameter       Out
	M               Out
	V               Out
	Gradient        In
	ParameterLayout Layout
	GradientLayout  Layout
	Rate            float32
	WeightDecay     float32
	MKeep           float32
	MShare          float32
	VKeep           float32
	VShare          float32
	ParameterKeep   float32
	Epsilon         float32
	Nesterov        bool
	Count           int
}

func (p *Update) encode(l *Launch) {
	l.Module = &moduleUpdate
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Parameter.span, true)
	l.putOperand(p.M.span, true)
	l.putOperand(p.V.span, true)
	l.putOperand(p.Gradient.span, false)
	l.putLayout(&p.ParameterLayout)
	l.putLayout(&p.GradientLayout)
	l.putFloat(p.Rate)
	l.putFloat(p.WeightDecay)
	l.putFloat(p.MKeep)
	l.putFloat(p.MShare)
	l.putFloat(p.VKeep)
	l.putFloat(p.VShare)
	l.putFloat(p.ParameterKeep)
	l.putFloat(p.Epsilon)
	l.put32(bit(p.Nesterov))
	l.put32(uint32(p.Count))
}
