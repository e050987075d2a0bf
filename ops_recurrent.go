package ebb

import (
	"slices"

	"github.com/ebbml/ebb/internal/op"
)

// This file holds the root's part of the recurrent layers: the call of their kernel, and its gradient.
// Package internal/recurrent holds the rest.

// Recur calls op.Recurrence, and returns its states.
func (internals) Recur(s Scope, name string, args op.RecurrentArgs, ins ...Tensor) Tensor {
	var results [3]Tensor
	s.produce(name, op.Recurrence, op.Pack(args), nil, ins, results[:])
	results[op.RecurrentGates].Release()
	results[op.RecurrentCells].Release()
	return results[op.RecurrentStates]
}

// MayDifferentiateTwice reports whether the gradient of what s computes now may be differentiated in
// turn. A kernel with no second derivative must then give way to a formula.
func (internals) MayDifferentiateTwice(s Scope) bool {
	p, err := s.enter()
	if err != nil {
		return false
	}
	defer p.leave()
	return p.taping.isRecording() && p.taping.tape.nested.Load() > 0
}

func recurrenceGradient(x *step, i int) Tensor {
	if x.shared[0] == (Tensor{}) {
		ins := [...]Tensor{x.out(0), x.out(1), x.out(2), x.Contiguous(x.g), x.in(op.RecurrentWeight), x.in(op.RecurrentLengths)}
		x.produce(x.entry.name, op.RecurrenceGradient, *x.args, nil, ins[:], x.shared[:])
	}
	gates, starts, cells := x.shared[0], x.shared[1], x.shared[2]
	steps, batch, hidden := x.shape(op.RecurrentInput)[0], x.shape(op.RecurrentInput)[1], x.shape(op.RecurrentWeight)[1]
	isGRU := x.args.Recurrent().Cell == op.GRUCell
	switch {
	case i == op.RecurrentInput:
		return gates
	case i == op.RecurrentWeight:
		// One product covers all the steps.
		before := x.Reshape(x.Slice(x.out(0), 0, 0, steps), -1, hidden)
		times := func(g Tensor) Tensor { return x.MatMul(x.Transpose(x.Reshape(g, steps*batch, -1)), before) }
		if isGRU {
			return x.Concat(0, times(x.Slice(gates, 2, 0, 2*hidden)), times(cells))
		}
		return times(gates)
	case i == op.RecurrentExtra && isGRU:
		return cells
	}
	return x.Select(x.Reshape(starts, 2, batch, hidden), 0, slices.Index([]int{op.RecurrentStart, op.RecurrentExtra}, i))
}
