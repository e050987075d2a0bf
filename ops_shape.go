package ebb

import (
	"errors"

	"github.com/ebbml/ebb/internal/op"
)

// This file holds the operations that rearrange elements: first the views, then those that copy.
// A view is a new handle on the same storage, so a write through it shows in t.

// Transpose returns a view whose axis i is axis perm[i] of t. No perm reverses the axes.
func (s Scope) Transpose(t Tensor, perm ...int) Tensor {
	return s.view("Transpose", t, func(l op.Layout) (op.Layout, int, error) {
		err := l.Permute(perm)
		return l, 0, err
	})
}

// SwapAxes returns a view with two axes exchanged.
func (s Scope) SwapAxes(t Tensor, a, b int) Tensor {
	return s.view("SwapAxes", t, func(l op.Layout) (op.Layout, int, error) {
		a, err := l.Axis(a)
		if err != nil {
			return l, 0, err
		}
		b, err := l.Axis(b)
		l.Shape[a], l.Shape[b] = l.Shape[b], l.Shape[a]
		l.Strides[a], l.Strides[b] = l.Strides[b], l.Strides[a]
		return l, 0, err
	})
}

var errNeedsCopy = errors.New("no strides give that shape")

// Reshape gives the same elements, in row-major order, another shape. One size may
// be -1. The result is a view where strides allow, and a copy otherwise.
func (s Scope) Reshape(t Tensor, shape ...int) Tensor {
	rule := func(l op.Layout) (op.Layout, int, error) {
		var to op.Layout
		err := to.SetDenseFor(l.Len(), shape...)
		if err == nil && !l.ReshapeTo(&to) {
			err = errNeedsCopy
		}
		return l, 0, err
	}
	v, err := s.tryView("Reshape", t, rule)
	if errors.Is(err, errNeedsCopy) {
		dense := s.convert("Reshape", t, t.DType())
		defer dense.Release()
		return s.view("Reshape", dense, rule)
	}
	if err != nil {
		return s.fail("Reshape", err, t)
	}
	return v
}

// Slice returns a view of the indices [start, end) along an axis. Negative bounds
// count from the end, and bounds outside the axis give [ErrIndex].
func (s Scope) Slice(t Tensor, axis, start, end int) Tensor {
	return s.slice("Slice", t, axis, start, end, 1)
}

// SliceStep is [Scope.Slice] for every step-th index. To go backwards, use [Scope.Flip].
func (s Scope) SliceStep(t Tensor, axis, start, end, step int) Tensor {
	return s.slice("SliceStep", t, axis, start, end, step)
}

func (s Scope) slice(name string, t Tensor, axis, start, end, step int) Tensor {
	return s.view(name, t, func(l op.Layout) (op.Layout, int, error) {
		offset, err := l.Narrow(axis, start, end, step)
		return l, offset, err
	})
}

// Select returns a view of one index along an axis, and removes the axis. A
// negative index counts from the end.
func (s Scope) Select(t Tensor, axis, index int) Tensor {
	return s.view("Select", t, func(l op.Layout) (op.Layout, int, error) {
		axis, err := l.Axis(axis)
		if err != nil {
			return l, 0, err
		}
		size := l.Shape[axis]
		if index < -size || index >= size {
			return l, 0, op.Errorf(ErrIndex, "index %d on axis %d, whose size is %d", index, axis, size)
		}
		offset := (index + size) % size * l.Strides[axis]
		l.Remove(1 << axis)
		return l, offset, nil
	})
}

// Squeeze returns a view without the given axes, which have size 1. No axes means
// all that have.
func (s Scope) Squeeze(t Tensor, axes ...int) Tensor {
	return s.view("Squeeze", t, func(l op.Layout) (op.Layout, int, error) {
		set, err := l.AxisSet(axes)
		for axis, size := range l.Dims() {
			if size != 1 && set.Has(axis) {
				if set &^= 1 << axis; len(axes) > 0 {
					err = op.Errorf(ErrShape, "axis %d has size %d, not 1", axis, size)
				}
			}
		}
		l.Remove(set)
		return l, 0, err
	})
}

// Unsqueeze returns a view with a new axis of size 1, which is the given axis of the result.
func (s Scope) Unsqueeze(t Tensor, axis int) Tensor {
	return s.view("Unsqueeze", t, func(l op.Layout) (op.Layout, int, error) {
		err := l.Insert(axis)
		return l, 0, err
	})
}

// BroadcastTo returns a view that repeats t to a shape. Where it does repeat
// elements, it cannot be a destination.
func (s Scope) BroadcastTo(t Tensor, shape ...int) Tensor {
	return s.view("BroadcastTo", t, func(l op.Layout) (op.Layout, int, error) {
		var to op.Layout
		err := to.SetDense(shape...)
		if err == nil {
			err = l.BroadcastTo(shape)
		}
		return l, 0, err
	})
}

// Diagonal returns a view in which the main diagonal replaces the last two axes.
func (s Scope) Diagonal(t Tensor) Tensor {
	return s.view("Diagonal", t, func(l op.Layout) (op.Layout, int, error) {
		rows, err := l.Axis(-2)
		if err == nil {
			l.Shape[rows] = min(l.Shape[rows], l.Shape[rows+1])
			l.Strides[rows] += l.Strides[rows+1]
			l.Rank--
		}
		return l, 0, err
	})
}

// Split returns consecutive views along an axis, whose sizes add up to its size.
// It always returns one tensor for each size.
func (s Scope) Split(t Tensor, axis int, sizes ...int) []Tensor {
	size, err := t.axisSize(axis)
	left := size
	for _, n := range sizes {
		if left -= n; n < 0 || left < 0 {
			left = -1
			break
		}
	}
	if err == nil && left != 0 {
		err = op.Errorf(ErrShape, "sizes %s do not divide up %d", op.FormatShape(sizes), size)
	}
	return s.pieces("Split", t, axis, len(sizes), err, func(i int) int { return sizes[i] })
}

// maxChunks is far more than a program would list, and stops a wild count.
const maxChunks = 1 << 24

// Chunk returns n consecutive views along an axis. If they cannot be equal, the
// first ones are longer by one, as in NumPy's array_split.
func (s Scope) Chunk(t Tensor, axis, n int) []Tensor {
	size, err := t.axisSize(axis)
	if n < 1 || n > maxChunks {
		n, err = 1, op.Errorf(ErrIndex, "%d chunks, and the limits are 1 and %d", n, maxChunks)
	}
	return s.pieces("Chunk", t, axis, n, err, func(i int) int { return (size + n - 1 - i) / n })
}

func (t Tensor) axisSize(axis int) (int, error) {
	a, err := t.array()
	if err == nil {
		axis, err = a.Axis(axis)
	}
	if err != nil {
		return 0, err
	}
	return a.Shape[axis], nil
}

func (s Scope) pieces(name string, t Tensor, axis, n int, err error, size func(int) int) []Tensor {
	parts := make([]Tensor, n)
	if err != nil {
		failure := s.fail(name, err, t)
		for i := range parts {
			parts[i] = failure
		}
		return parts
	}
	for i, start := 0, 0; i < n; i++ {
		end := start + size(i)
		parts[i], start = s.slice(name, t, axis, start, end, 1), end
	}
	return parts
}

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
	return s.Formula("Stack", func(s Scope) Tensor {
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

// A PadMode says how [Scope.PadWith] continues a b c beyond its ends.
type PadMode int

// The modes have PyTorch's names. NumPy's are reflect, edge and wrap.
const (
	Reflect   PadMode = iota // c b | a b c | b a
	Replicate                // a a | a b c | c c
	Circular                 // b c | a b c | a b
)

// PadWith is [Scope.Pad] with elements of t itself. The padding may be longer than the axis.
func (s Scope) PadWith(t Tensor, axis, before, after int, mode PadMode) Tensor {
	size, err := t.axisSize(axis)
	switch {
	case err != nil:
	case mode < Reflect || mode > Circular:
		err = op.Errorf(ErrIndex, "there is no PadMode %d", mode)
	case before < 0 || after < 0:
		err = op.Errorf(ErrShape, "the padding is %d and %d, and cannot be negative", before, after)
	case size == 0 && max(before, after) > 0:
		err = op.Errorf(ErrShape, "an empty axis has no elements to pad with")
	}
	if err != nil {
		return s.fail("PadWith", err, t)
	}
	return s.Formula("PadWith", func(s Scope) Tensor {
		last := float64(size - 1)
		beyond := func(from float64, count int) Tensor {
			at := s.Arange(Int64, from, from+float64(count), 1)
			switch {
			case mode == Replicate || size <= 1:
				at = s.Clamp(at, 0, max(last, 0))
			case mode == Circular:
				at = s.Mod(at, s.Full(Int64, last+1))
			default:
				at = s.Abs(s.AddScalar(s.Mod(s.AddScalar(at, last), s.Full(Int64, 2*last)), -last))
			}
			return s.Take(t, axis, at)
		}
		return s.Concat(axis, beyond(-float64(before), before), t, beyond(last+1, after))
	})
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
	return s.Formula(name, func(s Scope) Tensor {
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
	return s.Formula("Roll", func(s Scope) Tensor {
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
