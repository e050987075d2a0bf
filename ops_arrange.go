package ebb

import "github.com/ebbml/ebb/internal/op"

// Concat joins tensors along an axis. On the outermost axis it appends in place,
// amortised like Go's append, when the first tensor is dense and came from Concat
// itself. Past 128 KiB, that takes at most 2% more memory than the result. The old
// and new tensors share memory until one is written, so this cannot be observed.
// Keep caches that grow time-major, and append under the budget that pays for them:
// under another one, Concat copies.
func (s Scope) Concat(axis int, ts ...Tensor) Tensor {
	return s.apply(op.Concat, op.Along(axis), ts...)
}

// Stack joins tensors of one shape along a new axis.
func (s Scope) Stack(axis int, ts ...Tensor) Tensor {
	var first op.Array
	for i, t := range ts {
		a, err := t.array()
		if i == 0 {
			first = a
		}
		if err == nil && !a.SameShape(&first.Layout) {
			err = op.Errorf(ErrShape, "operand %d, %s, differs from the first", i, op.FormatShape(a.Dims()))
		}
		if err != nil {
			return s.fail("Stack", err, ts...)
		}
	}
	if err := first.Insert(axis); err != nil {
		return s.fail("Stack", err, ts...)
	}
	return s.composite("Stack", func(s Scope) Tensor {
		var buf [8]Tensor
		parts := buf[:0]
		for _, t := range ts {
			parts = append(parts, s.Unsqueeze(t, axis))
		}
		return s.applyAs("Stack", op.Concat, op.Along(axis), parts...)
	})
}

// Pad adds elements of value v before and after t along an axis.
func (s Scope) Pad(t Tensor, axis, before, after int, v float64) Tensor {
	return s.apply(op.Pad, op.Pack(op.PadArgs{Axis: axis, Before: before, After: after, Value: v}), t)
}

// Tile returns n copies of t, one after another along an axis: a b becomes a b a b.
func (s Scope) Tile(t Tensor, axis, n int) Tensor { return s.repeat("Tile", t, axis, n, 0) }

// Repeat repeats each index along an axis n times: a b becomes a a b b.
func (s Scope) Repeat(t Tensor, axis, n int) Tensor { return s.repeat("Repeat", t, axis, n, 1) }

// repeat broadcasts along a new axis, which lies before or after the given one.
func (s Scope) repeat(name string, t Tensor, axis, n, after int) Tensor {
	a, err := t.array()
	if err == nil {
		axis, err = a.Axis(axis)
	}
	if err != nil {
		return s.fail(name, err, t)
	}
	at, narrow := axis+after, a.Layout
	if a.Rank == op.MaxRank {
		// There is no room for another axis, so those on each side of it merge.
		head, tail := a.Layout, op.Layout{Rank: a.Rank - at}
		head.Rank = at
		copy(tail.Shape[:], a.Shape[at:])
		at, narrow = 1, op.Layout{Rank: 2, Shape: [op.MaxRank]int{head.Len(), tail.Len()}}
	}
	_ = narrow.Insert(at) // there is room, and at is in range
	wide := narrow
	wide.Shape[at] = n
	a.Shape[axis] *= n
	return s.composite(name, func(s Scope) Tensor {
		copies := s.create(name, op.Copy, op.Args{}, DType(a.DType), wide.Dims(), s.Reshape(t, narrow.Dims()...))
		return s.Reshape(copies, a.Dims()...)
	})
}

// Flip returns a copy of t in reverse order along an axis.
func (s Scope) Flip(t Tensor, axis int) Tensor { return s.apply(op.Flip, op.Along(axis), t) }

// Roll moves the elements shift places up an axis, and those that fall off its end
// to its start.
func (s Scope) Roll(t Tensor, axis, shift int) Tensor {
	size, err := t.axisSize(axis)
	if err != nil {
		return s.fail("Roll", err, t)
	}
	cut := 0
	if size > 0 {
		cut = (size - shift%size) % size
	}
	return s.composite("Roll", func(s Scope) Tensor {
		return s.Concat(axis, s.Slice(t, axis, cut, size), s.Slice(t, axis, 0, cut))
	})
}

// Triu zeroes what lies below a diagonal of the last two axes. Diagonal 0 is the
// main one, and 1 is just above it.
func (s Scope) Triu(t Tensor, diagonal int) Tensor {
	return s.apply(op.Triu, op.Pack(op.TriangleArgs{Diagonal: diagonal}), t)
}

// Tril zeroes what lies above a diagonal; see [Scope.Triu].
func (s Scope) Tril(t Tensor, diagonal int) Tensor {
	return s.apply(op.Tril, op.Pack(op.TriangleArgs{Diagonal: diagonal}), t)
}
