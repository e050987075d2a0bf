// Code generated from normal.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed normal.spv
var codeNormal string

var moduleNormal = Module{Name: "normal", Code: codeNormal, Constants: 2, UsesMatrices: false}

// Normal holds the constants and then the parameters of normal.comp.
type Normal struct {
	Threads int
	Type    op.DType

	Dst       Out
	Seed      uint64
	Stream    uint64
	Mean      uint64
	Deviation uint64
	Count     int
	Layers    []NormalLayer
}

func (p *Normal) encode(l *Launch) {
	l.Module = &moduleNormal
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Dst.span, true)
	l.put64(p.Seed)
	l.put64(p.Stream)
	l.put64(p.Mean)
	l.put64(p.Deviation)
	l.put32(uint32(p.Count))
	for i := range p.Layers {
		p.Layers[i].put(l)
	}
}

// NormalLayer is the shader's Layer.
type NormalLayer struct {
	Width uint64
	Drop  uint64
}

func (p *NormalLayer) put(l *Launch) {
	l.align(8)
	l.put64(p.Width)
	l.put64(p.Drop)
	l.align(8)
}
