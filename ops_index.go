package ebb

import "github.com/ebbml/ebb/internal/op"

// Take picks whole slices along an axis, as an embedding table does along axis 0. The
// axes of indices stand in place of that axis. Indices are Int32 or Int64, here and in
// [Scope.Gather] and [Scope.Scatter], and one that is negative or too large gives
// [ErrIndex].
func (s Scope) Take(t Tensor, axis int, indices Tensor) Tensor {
	return s.apply(op.Take, op.Along(axis), t, indices)
}

// Gather picks single elements along an axis: for axis 1, result[i][j] is
// t[i][indices[i][j]]. indices has the rank of t, and broadcasts to its other axes.
func (s Scope) Gather(t Tensor, axis int, indices Tensor) Tensor {
	return s.apply(op.Gather, op.Along(axis), t, indices)
}

// Scatter is the reverse of [Scope.Gather]. It returns a copy of t with values
// written at indices, to whose shape they broadcast. Of equal indices, the last wins.
func (s Scope) Scatter(t Tensor, axis int, indices, values Tensor) Tensor {
	return s.apply(op.Scatter, op.Along(axis), t, indices, values)
}

// ScatterAdd is [Scope.Scatter], but adds the values.
func (s Scope) ScatterAdd(t Tensor, axis int, indices, values Tensor) Tensor {
	return s.apply(op.ScatterAdd, op.Along(axis), t, indices, values)
}

// OneHot adds a last axis of the given size, which is 1 at each index and 0 elsewhere.
func (s Scope) OneHot(dt DType, indices Tensor, classes int) Tensor {
	a, err := indices.array()
	if err == nil {
		var buf [op.MaxRank + 1]int
		err = a.SetDense(append(append(buf[:0], a.Dims()...), classes)...)
	}
	if err != nil {
		return s.fail("OneHot", err, indices)
	}
	return s.composite("OneHot", func(s Scope) Tensor {
		zeros := s.BroadcastTo(s.create("OneHot", op.Fill, op.Scalar(0), dt, nil), a.Dims()...)
		return s.applyAs("OneHot", op.Scatter, op.Along(-1), zeros, s.Unsqueeze(indices, -1), s.Ones(dt))
	})
}

// An Order is the direction of a sort.
type Order bool

// The orders. NaN counts as the greatest value.
const (
	Ascending  Order = false
	Descending Order = true
)

// Sort sorts along an axis, keeping equal elements in order. It also returns the
// Int64 position that each value came from.
func (s Scope) Sort(t Tensor, axis int, order Order) (values, indices Tensor) {
	return s.sorted("Sort", op.Sort, op.SortArgs{Axis: axis, Descending: bool(order)}, t)
}

// ArgSort returns the indices of [Scope.Sort].
func (s Scope) ArgSort(t Tensor, axis int, order Order) Tensor {
	values, indices := s.sorted("ArgSort", op.Sort, op.SortArgs{Axis: axis, Descending: bool(order)}, t)
	values.Release()
	return indices
}

// TopK returns the k greatest elements along an axis, greatest first, and their
// positions. It is the start of a descending [Scope.Sort], but faster.
func (s Scope) TopK(t Tensor, axis, k int) (values, indices Tensor) {
	return s.sorted("TopK", op.TopK, op.SortArgs{Axis: axis, Count: k, Descending: true}, t)
}

func (s Scope) sorted(name string, code op.Code, args op.SortArgs, t Tensor) (values, indices Tensor) {
	var results [2]Tensor
	s.produce(name, code, op.Pack(args), nil, []Tensor{t}, results[:])
	return results[0], results[1]
}
