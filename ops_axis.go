package ebb

import (
	"math"
	"slices"

	"github.com/ebbml/ebb/internal/op"
)

// This file holds the operations that work along axes: reductions, indexing and sorting.

// KeepDims goes among the axes of a reduction, and keeps the reduced axes with size 1. The result
// then broadcasts against the input:
//
//	centred := s.Sub(x, s.Mean(x, -1, ebb.KeepDims))
const KeepDims = math.MinInt32 + 0x4b44 // far from any axis, and from the bounds of the integers

func (s Scope) reduce(code op.Code, correction float64, t Tensor, axes []int) Tensor {
	return s.reduceAs(code.String(), code, correction, t, axes)
}

func (s Scope) reduceAs(name string, code op.Code, correction float64, t Tensor, axes []int) Tensor {
	keep := slices.Contains(axes, KeepDims)
	if keep {
		var buf [op.MaxRank + 1]int
		axes = slices.DeleteFunc(append(buf[:0], axes...), func(axis int) bool { return axis == KeepDims })
	}
	a, err := t.array()
	args := op.ReduceArgs{Correction: correction}
	if err == nil {
		args.Axes, err = a.AxisSet(axes)
	}
	if err != nil {
		return s.fail(name, err, t)
	}
	result := s.applyAs(name, code, op.Pack(args), t)
	if !keep {
		return result
	}
	defer result.Release()
	for axis := range a.Rank {
		if args.Axes.Has(axis) {
			a.Shape[axis] = 1
		}
	}
	return s.Reshape(result, a.Dims()...)
}

func (t Tensor) floatArray() (op.Array, error) {
	a, err := t.array()
	if err == nil && !op.Floats.Has(a.DType) {
		err = op.Errorf(ErrDType, "got %v, need %v", a.DType, op.Floats)
	}
	return a, err
}

// Sum adds along the axes and removes them. No axes means all, here and in the other
// reductions. Integers and bools give Int64. To keep the axes, add [KeepDims] to them.
func (s Scope) Sum(t Tensor, axes ...int) Tensor { return s.reduce(op.Sum, 0, t, axes) }

// Prod multiplies along the axes. Integers and bools give Int64.
func (s Scope) Prod(t Tensor, axes ...int) Tensor { return s.reduce(op.Prod, 0, t, axes) }

// Mean averages a float tensor along the axes.
func (s Scope) Mean(t Tensor, axes ...int) Tensor { return s.reduce(op.Mean, 0, t, axes) }

// Max returns the greatest element along the axes, or NaN if there is one.
func (s Scope) Max(t Tensor, axes ...int) Tensor { return s.reduce(op.Max, 0, t, axes) }

// Min returns the least element along the axes, or NaN if there is one.
func (s Scope) Min(t Tensor, axes ...int) Tensor { return s.reduce(op.Min, 0, t, axes) }

// LogSumExp returns Log(Sum(Exp(t))) along the axes, with no overflow.
func (s Scope) LogSumExp(t Tensor, axes ...int) Tensor { return s.reduce(op.LogSumExp, 0, t, axes) }

// Any reports whether a bool tensor has a true element along the axes.
func (s Scope) Any(t Tensor, axes ...int) Tensor { return s.reduce(op.Any, 0, t, axes) }

// All reports whether a bool tensor has no false element along the axes.
func (s Scope) All(t Tensor, axes ...int) Tensor { return s.reduce(op.All, 0, t, axes) }

// ArgMax returns the Int64 position of the first greatest element along the axes,
// counted in row-major order if there are several. NaN counts as the greatest.
func (s Scope) ArgMax(t Tensor, axes ...int) Tensor { return s.reduce(op.ArgMax, 0, t, axes) }

// ArgMin is [Scope.ArgMax] for the least element. NaN counts as the least.
func (s Scope) ArgMin(t Tensor, axes ...int) Tensor { return s.reduce(op.ArgMin, 0, t, axes) }

// Var returns the variance along the axes, dividing by the count less correction:
// 0 is NumPy's default, and 1 is PyTorch's.
func (s Scope) Var(t Tensor, correction float64, axes ...int) Tensor {
	return s.reduce(op.Var, correction, t, axes)
}

// Std returns the square root of [Scope.Var]. Except in Float64, that need not fit
// the element type.
func (s Scope) Std(t Tensor, correction float64, axes ...int) Tensor {
	return s.reduce(op.Std, correction, t, axes)
}

// Norm returns the Euclidean length along the axes. Except in Float64, the squares
// need not fit the element type.
func (s Scope) Norm(t Tensor, axes ...int) Tensor { return s.reduce(op.Norm, 0, t, axes) }

// CumSum returns the running totals along an axis. Integers and bools give Int64.
func (s Scope) CumSum(t Tensor, axis int) Tensor { return s.apply(op.CumSum, op.Along(axis), t) }

// Take picks whole slices along an axis, as an embedding table does along axis 0. The
// axes of indices stand in place of that axis. Indices are Int32 or Int64, here and in
// [Scope.Gather] and [Scope.Scatter], and one that is negative or too large gives
// [ErrIndex].
func (s Scope) Take(t Tensor, axis int, indices Tensor) Tensor {
	return s.apply(op.Take, op.Along(axis), t, indices)
}

// TakeWeighted mixes slices along an axis: slice i of the result is the sum over j of
// weights[i][j] times slice indices[i][j] of t. It is a sparse matrix product, on which
// package resample is built. A weight of 0 leaves its slice out, even if that holds NaN.
func (s Scope) TakeWeighted(t Tensor, axis int, indices, weights Tensor) Tensor {
	a, err := sameFloats(t, weights)
	if err != nil {
		return s.fail("TakeWeighted", err, t, indices, weights)
	}
	return s.Formula("TakeWeighted", func(s Scope) Tensor {
		t, weights := s.Contiguous(s.inFloat32(t)), s.Contiguous(s.inFloat32(weights))
		return s.asType(s.apply(op.TakeWeighted, op.Along(axis), t, s.Contiguous(indices), weights), a.DType)
	})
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
	return s.Formula("OneHot", func(s Scope) Tensor {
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
