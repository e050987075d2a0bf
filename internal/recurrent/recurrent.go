// Package recurrent runs one direction of one recurrent layer, for package nn and for ONNX's operators.
//
// The usual cells run in one kernel for the whole sequence. Their variations, and whatever may need a
// second derivative, run as a formula for each step.
package recurrent

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

var (
	none ebb.Tensor
	core = ebb.Internal(op.Key{})
)

// An Activation works element by element.
type Activation func(ebb.Scope, ebb.Tensor) ebb.Tensor

// A Layer is a cell with its weights, for G gates and H hidden units. Only the two weights are required.
type Layer struct {
	Name string // for errors
	op.RecurrentArgs
	InputWeight, HiddenWeight ebb.Tensor // [G·H, in] and [G·H, out]
	InputBias, HiddenBias     ebb.Tensor // [G·H]
	Reverse                   bool

	// Projection, [out, H], makes an LSTM's hidden state narrower than its cell state.
	Projection ebb.Tensor
	// Activations replace the function of the gates, that of the candidate, and that of an LSTM's
	// cell state. A plain cell has only a candidate.
	Activations [3]Activation
	// Clip, unless it is 0, bounds the sum that goes into each gate.
	Clip float64
	// Peepholes, [3·H], weight an LSTM's cell state in its input, output and forget gates.
	Peepholes ebb.Tensor
	// Coupled makes an LSTM's forget gate 1 less its input gate.
	Coupled bool
	// ResetFirst applies a GRU's reset gate to the hidden state, and not to its product with the weight.
	ResetFirst bool
}

// Run takes x [steps, batch, in] and the first states, [batch, out] and [batch, H], which may be the zero
// Tensor for zeros. It returns the hidden state after each step, and the last states. Only an LSTM has c.
//
// lengths, unless it is empty, has the number of steps in each sequence. The result is zeros past those,
// and a reversed layer starts at each sequence's own end.
func (l *Layer) Run(s ebb.Scope, x, h, c ebb.Tensor, lengths []int) (y, lastH, lastC ebb.Tensor) {
	if err := l.check(x, h, c, lengths); err != nil {
		given := slices.DeleteFunc([]ebb.Tensor{h, c, l.InputBias, l.HiddenBias, l.Projection, l.Peepholes}, func(t ebb.Tensor) bool { return t == none })
		y = s.Fail(l.Name, err, append([]ebb.Tensor{x, l.InputWeight, l.HiddenWeight}, given...)...)
		return y, y, y
	}
	if !slices.ContainsFunc(lengths, func(n int) bool { return n != x.Dim(0) }) {
		lengths = nil
	}
	y = s.Formula(l.Name, func(s ebb.Scope) ebb.Tensor {
		dt, batch, wide := x.DType(), x.Dim(1), *l
		if dt.Size() == 2 {
			// Rounding the states at each step would add up.
			for _, t := range []*ebb.Tensor{&x, &h, &c, &wide.InputWeight, &wide.HiddenWeight, &wide.InputBias, &wide.HiddenBias, &wide.Projection, &wide.Peepholes} {
				if *t != none {
					*t = s.Cast(*t, ebb.Float32)
				}
			}
		}
		if h == none {
			h = s.Zeros(x.DType(), batch, l.HiddenWeight.Dim(1))
		}
		if c == none && l.Cell == op.LSTMCell {
			c = s.Zeros(x.DType(), batch, l.units())
		}
		if lengths != nil {
			x = s.MaskedFill(x, padding(s, x.Dim(0), lengths), 0) // a NaN there would reach the weights' gradients
		}
		run := wide.unrolled
		if wide.suitsKernel(s, x) {
			run = wide.fused
		}
		y, h, c := run(s, s.Contiguous(l.inOrder(s, x, lengths)), h, c, lengths)
		if lastH = s.Keep(s.Cast(h, dt)); c != none {
			lastC = s.Keep(s.Cast(c, dt))
		}
		return s.Cast(l.inOrder(s, y, lengths), dt)
	})
	if lastH == none {
		return y, y, y // the region never opened
	}
	return y, lastH, lastC
}

func (l *Layer) units() int { return l.HiddenWeight.Dim(0) / l.Cell.Gates() }

func (l *Layer) check(x, h, c ebb.Tensor, lengths []int) error {
	units, out := l.units(), l.units()
	if l.Projection != none {
		out = l.Projection.Dim(0)
	}
	switch {
	case x.Rank() != 3:
		return fmt.Errorf("%w: the input needs 3 axes: steps, sequences and features", ebb.ErrShape)
	case !x.DType().IsFloat():
		return fmt.Errorf("%w: the input must hold floats", ebb.ErrDType)
	case units < 1 || out < 1 || l.InputWeight == none:
		return fmt.Errorf("%w: the layer needs both its weights, and at least one hidden unit", ebb.ErrShape)
	case x.Dim(2) != l.InputWeight.Dim(-1):
		return fmt.Errorf("%w: the input has %d features, and the layer takes %d", ebb.ErrShape, x.Dim(2), l.InputWeight.Dim(-1))
	case len(lengths) != 0 && len(lengths) != x.Dim(1):
		return fmt.Errorf("%w: there are %d lengths for %d sequences", ebb.ErrShape, len(lengths), x.Dim(1))
	}
	for i, n := range lengths {
		if n < 0 || n > x.Dim(0) {
			return fmt.Errorf("%w: sequence %d has length %d, and the input has %d steps", ebb.ErrIndex, i, n, x.Dim(0))
		}
	}
	want := func(what string, t ebb.Tensor, shape ...int) error {
		if t != none && t.DType() != x.DType() {
			return fmt.Errorf("%w: the input holds %v, and the %s %v", ebb.ErrDType, x.DType(), what, t.DType())
		} else if t != none && !slices.Equal(t.Shape(), shape) {
			return fmt.Errorf("%w: the %s has shape %v, and needs %v", ebb.ErrShape, what, t.Shape(), slices.Clone(shape))
		}
		return nil
	}
	rows := l.Cell.Gates() * units
	return cmp.Or(
		want("hidden weight", l.HiddenWeight, rows, out), want("input weight", l.InputWeight, rows, x.Dim(2)),
		want("input bias", l.InputBias, rows), want("hidden bias", l.HiddenBias, rows),
		want("projection", l.Projection, out, units), want("peephole weight", l.Peepholes, 3*units),
		want("hidden state", h, x.Dim(1), out), want("cell state", c, x.Dim(1), units),
	)
}

// padding returns bools [steps, batch, 1] that are true past the end of each sequence.
func padding(s ebb.Scope, steps int, lengths []int) ebb.Tensor {
	ends := ebb.FromSlice(s, lengths, len(lengths), 1)
	return s.GreaterEqual(s.Reshape(s.Arange(ends.DType(), 0, float64(steps), 1), steps, 1, 1), ends)
}

// inOrder turns each sequence round if the layer is reversed, and leaves the padding at the end.
func (l *Layer) inOrder(s ebb.Scope, t ebb.Tensor, lengths []int) ebb.Tensor {
	if !l.Reverse {
		return t
	} else if lengths == nil {
		return s.Flip(t, 0)
	}
	steps, batch := t.Dim(0), len(lengths)
	ends := ebb.FromSlice(s, lengths, batch)
	at := s.Unsqueeze(s.Arange(ends.DType(), 0, float64(steps), 1), 1)
	from := s.Where(s.Less(at, ends), s.Sub(s.AddScalar(ends, -1), at), at)
	rows := s.Add(s.Scale(from, float64(batch)), s.Arange(ends.DType(), 0, float64(batch), 1))
	return s.Take(s.Reshape(t, steps*batch, t.Dim(2)), 0, rows)
}

func (l *Layer) suitsKernel(s ebb.Scope, x ebb.Tensor) bool {
	usual := l.Projection == none && l.Peepholes == none && l.Clip == 0 && !l.Coupled && !l.ResetFirst &&
		!slices.ContainsFunc(l.Activations[:], func(f Activation) bool { return f != nil })
	// The kernel packs the weights, which a few rows do not repay.
	rows := x.Dim(0) * x.Dim(1)
	return usual && rows > 0 && (rows >= 8 || l.units() <= 32) && !core.MayDifferentiateTwice(s)
}

// inputParts returns the input's part of each gate at all the steps, with the biases. That leaves out
// the hidden bias of a GRU's candidate if the reset gate multiplies it, and returns it too.
func (l *Layer) inputParts(s ebb.Scope, x ebb.Tensor) (parts, candidateBias ebb.Tensor) {
	units, bias := l.units(), l.HiddenBias
	if l.Cell == op.GRUCell && !l.ResetFirst {
		if bias == none {
			candidateBias = s.Zeros(x.DType(), units)
		} else {
			candidateBias, bias = s.Slice(bias, 0, 2*units, 3*units), s.Pad(s.Slice(bias, 0, 0, 2*units), 0, 0, units, 0)
		}
	}
	if bias == none {
		bias = l.InputBias
	} else if l.InputBias != none {
		bias = s.Add(bias, l.InputBias)
	}
	if parts = s.MatMul(x, s.Transpose(l.InputWeight)); bias != none {
		parts = s.Add(parts, bias)
	}
	return parts, candidateBias
}

func (l *Layer) fused(s ebb.Scope, x, h, c ebb.Tensor, lengths []int) (y, lastH, lastC ebb.Tensor) {
	steps := x.Dim(0)
	var ends ebb.Tensor
	if lengths == nil {
		ends = s.Full(ebb.Int32, float64(steps), x.Dim(1))
	} else {
		ends = s.Cast(ebb.FromSlice(s, lengths, len(lengths)), ebb.Int32)
	}
	parts, candidateBias := l.inputParts(s, x)
	ins := append(make([]ebb.Tensor, 0, 5), parts, l.HiddenWeight, s.Contiguous(h), ends)
	if extra := cmp.Or(c, candidateBias); extra != none {
		ins = append(ins, s.Contiguous(extra))
	}
	states := core.Recur(s, l.Name, l.RecurrentArgs, ins...)
	// The last states are copies, since a program may keep them for long.
	if lastH = s.Clone(s.Select(states, 0, steps+1)); c != none {
		lastC = s.Clone(s.Select(states, 0, steps+2))
	}
	return s.Slice(states, 0, 1, steps+1), lastH, lastC
}
