package ebb

import (
	"cmp"
	"slices"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// This file holds the operations whose results have a size that depends on values. They read
// those values at the call, even in a region.

// NonZero returns the index of each element that is not zero or false, in row-major order, as the
// Int64 rows of a [count, rank] tensor. NaN is not zero.
func (s Scope) NonZero(t Tensor) Tensor {
	a, err := t.array()
	if err != nil {
		return s.fail("NonZero", err, t)
	}
	return s.Formula("NonZero", func(s Scope) Tensor { return s.nonZero(t, a.Dims()...) })
}

// nonZero is NonZero for the elements of t in another shape.
func (s Scope) nonZero(t Tensor, shape ...int) Tensor {
	// No other goroutine can change this copy between counting and listing.
	mask := s.convert("Cast", t, Bool)
	defer mask.Release()
	count, err := Item[int64](s.Sum(mask))
	if err != nil {
		return s.fail("NonZero", err, t)
	}
	return s.positionsFrom("NonZero", mask, []int{int(count), len(shape)}, func(dst []int64, flags []byte) {
		var index [op.MaxRank]int64
		last := len(shape) - 1
		for len(dst) > 0 {
			for i, flag := range flags[:shape[last]] {
				if flag != 0 {
					copy(dst, index[:last])
					dst[last], dst = int64(i), dst[last+1:]
				}
			}
			flags = flags[shape[last]:]
			for axis := last - 1; axis >= 0; axis-- {
				if index[axis]++; index[axis] < int64(shape[axis]) {
					break
				}
				index[axis] = 0
			}
		}
	})
}

// positionsFrom returns an Int64 tensor that fill computes from the bytes of a dense tensor.
func (s Scope) positionsFrom(name string, t Tensor, shape []int, fill func(dst []int64, src []byte)) Tensor {
	a := op.Array{DType: op.Int64}
	if err := a.SetDense(shape...); err != nil {
		return s.fail(name, err, t)
	}
	result, err := s.filled(name, &a, func(dst []byte) error {
		h, err := t.hold()
		if err != nil {
			return err
		}
		return cmp.Or(h.use(queue.Read, func(src []byte) { fill(asElements[int64](dst), src[:h.Len()*h.DType.Size()]) }), s.p.Cancelled())
	})
	if err != nil {
		return s.fail(name, err, t)
	}
	return result
}

// truePositions returns the row-major positions at which a mask is true, as a vector.
func (s Scope) truePositions(mask Tensor) Tensor { return s.Squeeze(s.nonZero(mask, mask.Len()), 1) }

func checkMask(t, mask Tensor) error {
	if _, err := t.array(); err != nil {
		return err
	}
	m, err := mask.array()
	if err == nil && m.DType != op.Bool {
		err = op.Errorf(ErrDType, "the mask is %v, need bool", m.DType)
	}
	return err
}

// MaskedSelect returns a vector of the elements of t where a bool mask is true, in row-major
// order. The two broadcast together. To pick whole rows, use [Scope.Compress].
func (s Scope) MaskedSelect(t, mask Tensor) Tensor {
	if err := checkMask(t, mask); err != nil {
		return s.fail("MaskedSelect", err, t, mask)
	}
	shape, err := op.BroadcastShapes(t.Shape(), mask.Shape())
	if err != nil {
		return s.fail("MaskedSelect", err, t, mask)
	}
	return s.Formula("MaskedSelect", func(s Scope) Tensor {
		positions := s.truePositions(s.BroadcastTo(mask, shape...))
		return s.Take(s.Reshape(s.BroadcastTo(t, shape...), -1), 0, positions)
	})
}

// Compress keeps the slices along an axis where a bool mask is true. The mask has the shape of that
// axis, or of several from that one on, which then become one. So along axis 0 it is NumPy's t[mask].
func (s Scope) Compress(t Tensor, axis int, mask Tensor) Tensor {
	err := checkMask(t, mask)
	shape, covered := t.Shape(), mask.Shape()
	if err == nil {
		axis, err = op.ResolveAxis(axis, len(shape))
	}
	end := axis + len(covered)
	if err == nil && (end > len(shape) || !slices.Equal(shape[axis:end], covered)) {
		err = op.Errorf(ErrShape, "the mask does not have the sizes of the tensor from axis %d on", axis)
	}
	if err != nil {
		return s.fail("Compress", err, t, mask)
	}
	return s.Formula("Compress", func(s Scope) Tensor {
		positions := s.truePositions(mask)
		return s.Take(s.Reshape(t, slices.Replace(shape, axis, end, mask.Len())...), axis, positions)
	})
}

// Unique returns the distinct elements of t as a vector, in ascending order. All NaNs count as one
// value, which comes last. The other results are Int64: inverse has the shape of t and gives each
// element's place in values, counts says how often each value occurs, and first gives the
// row-major position where it first does. A value's gradient goes to that position.
func (s Scope) Unique(t Tensor) (values, inverse, counts, first Tensor) {
	a, err := t.array()
	return s.unique("Unique", t, err, a.Dims(), 0, func(s Scope) Tensor { return s.Reshape(t, a.Len()) })
}

// UniqueAlong is [Scope.Unique] for the slices along an axis, such as the rows of a matrix along
// axis 0. Slices are ordered by their first element that differs, and inverse is a vector.
func (s Scope) UniqueAlong(t Tensor, axis int) (values, inverse, counts, first Tensor) {
	size, err := t.axisSize(axis)
	return s.unique("UniqueAlong", t, err, []int{size}, axis, func(Scope) Tensor { return t })
}

// unique finds the distinct slices of source along an axis, unless err is set.
func (s Scope) unique(name string, t Tensor, err error, inverseShape []int, axis int, source func(Scope) Tensor) (values, inverse, counts, first Tensor) {
	if err != nil {
		values = s.fail(name, err, t)
		return values, values, values, values
	}
	values = s.Formula(name, func(s Scope) Tensor {
		t := source(s)
		n := t.Dim(axis)
		order, starts := s.runsOfRows(s.asRows(s.StopGradient(t), axis))
		runs := s.AddScalar(s.CumSum(starts, 0), -1)
		inverse = s.Keep(s.Reshape(s.Scatter(runs, 0, order, runs), inverseShape...))
		at := s.truePositions(starts)
		counts = s.Keep(s.Sub(s.Slice(s.Pad(at, 0, 0, 1, float64(n)), 0, 1, at.Len()+1), at))
		first = s.Keep(s.Take(order, 0, at))
		return s.Take(t, axis, first)
	})
	if values.h == nil {
		inverse.Release()
		counts.Release()
		first.Release()
		return values, values, values, values
	}
	return values, inverse, counts, first
}

// asRows returns a matrix with a row for each slice of t along an axis.
func (s Scope) asRows(t Tensor, axis int) Tensor {
	a, err := t.array()
	if err == nil {
		axis, err = a.Axis(axis)
	}
	if err != nil {
		return s.fail("Unique", err, t)
	}
	perm, n := []int{axis}, a.Shape[axis]
	for other := range a.Rank {
		if other != axis {
			perm = append(perm, other)
		}
	}
	return s.Reshape(s.Transpose(t, perm...), n, a.Len()/max(n, 1))
}

// runsOfRows returns the stable order that sorts the rows of a matrix, and whether each row in that
// order starts a run of equal ones.
func (s Scope) runsOfRows(rows Tensor) (order, starts Tensor) {
	n := rows.Dim(0)
	if rows.Dim(1) == 1 {
		rows, order = s.Sort(rows, 0, Ascending)
		order = s.Squeeze(order, 1)
	} else {
		order = s.argSortRows(rows)
		rows = s.Take(rows, 0, order)
	}
	one := min(n, 1)
	earlier, later := s.Slice(rows, 0, 0, n-one), s.Slice(rows, 0, one, n)
	// NaN comes last, so in equal rows both have it.
	differ := s.And(s.NotEqual(earlier, later), s.Not(s.And(s.IsNaN(earlier), s.IsNaN(later))))
	return order, s.Pad(s.Any(differ, 1), 0, one, 0, 1)
}

func (s Scope) argSortRows(rows Tensor) Tensor {
	dt, sort := Int64, sortRows[int64]
	switch rows.DType() {
	case Float64:
		dt, sort = Float64, sortRows[float64]
	case Float32, Float16, BFloat16:
		dt, sort = Float32, sortRows[float32]
	case Uint8, Bool:
		dt, sort = Uint8, sortRows[uint8]
	}
	keys := s.Contiguous(s.Cast(rows, dt))
	return s.positionsFrom("UniqueAlong", keys, []int{rows.Dim(0)}, func(order []int64, src []byte) { sort(s.p, order, src) })
}

// sortRows fills order with the positions of the rows in src, least row first, unless p is cancelled.
func sortRows[T int64 | uint8 | float32 | float64](p *scope, order []int64, src []byte) {
	const pollEvery = 1 << 12
	keys := asElements[T](src)
	width := int64(len(keys) / max(len(order), 1))
	for i := range order {
		order[i] = int64(i)
	}
	compared, cancelled := 0, false
	slices.SortFunc(order, func(i, j int64) int {
		if compared++; compared%pollEvery == 0 {
			cancelled = p.Cancelled() != nil
		}
		if cancelled {
			return 0
		}
		for k, a := range keys[i*width:][:width] {
			b := keys[j*width+int64(k)]
			if c := cmp.Compare(a, b); c != 0 && (a < b || a > b) {
				return c
			} else if c != 0 {
				return -c // Compare puts NaN first
			}
		}
		return cmp.Compare(i, j)
	})
}
