// Code generated from integer_matmul_dot.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"
)

//go:embed integer_matmul_dot.spv
var codeIntegerMatmulDot string

var moduleIntegerMatmulDot = Module{Name: "integer_matmul_dot", Code: codeIntegerMatmulDot, Constants: 3, UsesMatrices: false}

// IntegerMatmulDot holds the constants and then the parameters of integer_matmul_dot.comp.
type IntegerMatmulDot struct {
	Threads int
	Side    int
	Quads   int

	A         Side
	B         Side
	Pass      Pass
	Terms     In
	Zeros     In
	Scales    In
	Biases    In
	ZeroStep  int
	ScaleStep int
	BiasStep  int
	Flip      int
	Words     int
	Finishes  bool
}

func (p *IntegerMatmulDot) encode(l *Launch) {
	l.Module = &moduleIntegerMatmulDot
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Side))
	l.constant(uint32(p.Quads))
	l.putSide(&p.A)
	l.putSide(&p.B)
	l.putPass(&p.Pass)
	l.putOperand(p.Terms.span, false)
	l.putOperand(p.Zeros.span, false)
	l.putOperand(p.Scales.span, false)
	l.putOperand(p.Biases.span, false)
	l.put32(uint32(p.ZeroStep))
	l.put32(uint32(p.ScaleStep))
	l.put32(uint32(p.BiasStep))
	l.put32(uint32(p.Flip))
	l.put32(uint32(p.Words))
	l.put32(bit(p.Finishes))
}
