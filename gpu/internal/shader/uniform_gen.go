// Code generated from uniform.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed uniform.spv
var codeUniform string

var moduleUniform = Module{Name: "uniform", Code: codeUniform, Constants: 2, UsesMatrices: false}

// Uniform holds the constants and then the parameters of uniform.comp.
type Uniform struct {
	Threads int
	Type    op.DType

	Dst      Out
	Seed     uint64
	Stream   uint64
	Start    uint64
	Width    uint64
	Least    uint64
	Greatest uint64
	Rejected uint64
	Count    int
}

func (p *Uniform) encode(l *Launch) {
	l.Module = &moduleUniform
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.putOperand(p.Dst.span, true)
	l.put64(p.Seed)
	l.put64(p.Stream)
	l.put64(p.Start)
	l.put64(p.Width)
	l.put64(p.Least)
	l.put64(p.Greatest)
	l.put64(p.Rejected)
	l.put32(uint32(p.Count))
}
