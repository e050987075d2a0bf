package recurrent

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// unrolled is fused as a formula for each step.
func (l *Layer) unrolled(s ebb.Scope, x, h, c ebb.Tensor, lengths []int) (y, lastH, lastC ebb.Tensor) {
	steps, batch, out := x.Dim(0), h.Dim(0), h.Dim(1)
	if steps == 0 || batch == 0 {
		if c != none {
			c = s.Clone(c)
		}
		return s.Zeros(h.DType(), steps, batch, out), s.Clone(h), c
	}
	parts, candidateBias := l.inputParts(s, x)
	var ended ebb.Tensor
	if lengths != nil {
		ended = padding(s, steps, lengths)
	}
	var outputs []ebb.Tensor
	for t, s := range s.Steps(steps, &h, &c) {
		nextH, nextC := l.step(s, s.Select(parts, 0, t), h, c, candidateBias)
		if lengths != nil {
			over := s.Select(ended, 0, t)
			if nextH = s.Where(over, h, nextH); c != none {
				nextC = s.Where(over, c, nextC)
			}
		}
		h, c = nextH, nextC
		outputs = append(outputs, s.Keep(s.Unsqueeze(h, 0)))
	}
	if len(outputs) < steps {
		y = s.Fail(l.Name, s.Err())
		return y, y, y
	}
	if y = s.Concat(0, outputs...); lengths != nil {
		y = s.MaskedFill(y, ended, 0)
	}
	return y, h, c
}

// step takes the input's part of the gates, [batch, G·H], and the states before it.
func (l *Layer) step(s ebb.Scope, input, h, c, candidateBias ebb.Tensor) (nextH, nextC ebb.Tensor) {
	units := l.units()
	block := func(t ebb.Tensor, i uint8) ebb.Tensor { return s.Slice(t, -1, int(i)*units, int(i+1)*units) }
	activate := func(which int, usual Activation, t ebb.Tensor) ebb.Tensor {
		if l.Clip > 0 && which < 2 {
			t = s.Clamp(t, -l.Clip, l.Clip)
		}
		if f := l.Activations[which]; f != nil {
			return f(s, t)
		}
		return usual(s, t)
	}
	gate := func(t ebb.Tensor) ebb.Tensor { return activate(0, ebb.Scope.Sigmoid, t) }
	weight := s.Transpose(l.HiddenWeight)
	switch l.Cell {
	case op.TanhCell:
		return activate(1, ebb.Scope.Tanh, s.Add(s.MatMul(h, weight), input)), none
	case op.ReluCell:
		return activate(1, ebb.Scope.Relu, s.Add(s.MatMul(h, weight), input)), none
	case op.GRUCell:
		gates := gate(s.Add(s.MatMul(h, s.Slice(weight, 1, 0, 2*units)), s.Slice(input, 1, 0, 2*units)))
		reset, update := block(gates, l.Blocks[0]), block(gates, l.Blocks[1])
		var recalled ebb.Tensor
		if l.ResetFirst {
			recalled = s.MatMul(s.Mul(reset, h), block(weight, 2))
		} else {
			recalled = s.Mul(s.Add(s.MatMul(h, block(weight, 2)), candidateBias), reset)
		}
		candidate := activate(1, ebb.Scope.Tanh, s.Add(recalled, block(input, 2)))
		return s.Add(s.Mul(s.Sub(h, candidate), update), candidate), none
	}
	sums := s.Add(s.MatMul(h, weight), input)
	peeping := func(which int, peephole uint8, cell ebb.Tensor) ebb.Tensor {
		if l.Peepholes == none {
			return gate(block(sums, l.Blocks[which]))
		}
		return gate(s.Add(s.Mul(cell, block(l.Peepholes, peephole)), block(sums, l.Blocks[which])))
	}
	admit, candidate := peeping(0, 0, c), activate(1, ebb.Scope.Tanh, block(sums, l.Blocks[2]))
	if l.Coupled {
		c = s.Add(s.Mul(s.Sub(candidate, c), admit), c)
	} else {
		c = s.Add(s.Mul(peeping(1, 2, c), c), s.Mul(admit, candidate))
	}
	if h = s.Mul(peeping(3, 1, c), activate(2, ebb.Scope.Tanh, c)); l.Projection != none {
		h = s.MatMul(h, s.Transpose(l.Projection))
	}
	return h, c
}
