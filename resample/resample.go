// Package resample resizes and samples sequences, images and volumes: PyTorch's interpolate,
// adaptive_avg_pool, grid_sample and affine_grid. All have gradients.
//
//	larger := resample.Interpolate(s, images, resample.Options{Scale: []float64{2}, Mode: resample.Linear})
package resample

import (
	"fmt"
	"math"
	"slices"

	"github.com/ebbml/ebb"
)

// A Mode says how a value is made from the elements around its position. The zero Mode is
// PyTorch's default: Linear in [GridSample], and Nearest elsewhere.
type Mode int

// The modes. Linear is also PyTorch's bilinear and trilinear, and Cubic its bicubic.
const (
	Nearest Mode = iota + 1
	// NearestExact differs from Nearest only in [Interpolate], where it goes by the centres
	// of the elements, as Pillow does, and Nearest by their starts.
	NearestExact
	Linear
	Cubic
)

// MaxSize bounds the sum of the new sizes of the axes that are resized.
const MaxSize = 1 << 25

// maxTerms bounds the tables of weights for one call, which lie on the Go heap.
const maxTerms = 4 * MaxSize

// A Filter says how [At] weighs the elements around a position.
type Filter struct {
	Mode Mode
	// CubicA is the coefficient of the cubic: -0.75 in PyTorch and OpenCV, and -0.5 in Pillow.
	CubicA float64
	// ExcludeOutside shares out the weight of what lies beyond the ends among the other
	// elements. Otherwise the first and last elements get it.
	ExcludeOutside bool
}

// An Axis says where [At] samples one axis.
type Axis struct {
	// Axis counts from the end if it is negative.
	Axis int
	// Positions has a position for each result. Element i of the input is at position i.
	Positions []float64
	// Stretch, if it is above 1, widens the filter by that factor, against aliasing.
	Stretch float64
}

// At samples x at any positions along some of its axes. It serves the conventions that
// [Interpolate] lacks, such as cropping. The nearest modes take every type and round halves
// up, and the others take floats.
func At(s ebb.Scope, x ebb.Tensor, filter Filter, axes ...Axis) ebb.Tensor {
	return s.Formula("resample.At", func(s ebb.Scope) ebb.Tensor {
		if filter.Mode < 0 || filter.Mode > Cubic {
			return fail(s, "resample.At", ebb.ErrIndex, x, "there is no Mode %d", filter.Mode)
		}
		if filter.Mode >= Linear && !x.DType().IsFloat() {
			return fail(s, "resample.At", ebb.ErrDType, x, "only the nearest modes take %v", x.DType())
		}
		var tables []table
		room := maxTerms
		for _, a := range axes {
			t, err := filter.table(x, a, room)
			if err == nil && slices.ContainsFunc(tables, func(other table) bool { return other.axis == t.axis }) {
				err = fmt.Errorf("%w: axis %d is given twice", ebb.ErrShape, t.axis)
			}
			if err != nil {
				return s.Fail("resample.At", err, x)
			}
			tables, room = append(tables, t), room-len(t.weights)
		}
		return mix(s, x, tables)
	})
}

func fail(s ebb.Scope, name string, kind error, x ebb.Tensor, format string, args ...any) ebb.Tensor {
	return s.Fail(name, fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...)), x)
}

// A table holds the arguments of TakeWeighted for one axis.
type table struct {
	axis, length   int // of the input
	results, terms int
	indices        []int64
	weights        []float64
}

func newTable(axis, length, results, terms int) table {
	return table{axis, length, results, terms, make([]int64, results*terms), make([]float64, results*terms)}
}

func (f *Filter) table(x ebb.Tensor, a Axis, room int) (table, error) {
	if a.Axis < -x.Rank() || a.Axis >= x.Rank() {
		return table{}, fmt.Errorf("%w: there is no axis %d", ebb.ErrIndex, a.Axis)
	}
	length, stretch, radius := x.Dim(a.Axis), max(a.Stretch, 1), 1.0
	if f.Mode == Cubic {
		radius = 2
	}
	terms := math.Ceil(2 * radius * stretch)
	if f.Mode < Linear {
		terms = 1
	}
	switch {
	case length == 0 && len(a.Positions) > 0:
		return table{}, fmt.Errorf("%w: axis %d is empty", ebb.ErrShape, a.Axis)
	case !(terms*float64(max(len(a.Positions), 1)) <= float64(room)):
		return table{}, fmt.Errorf("%w: the filter needs more than %d weights", ebb.ErrShape, maxTerms)
	}
	t := newTable((a.Axis+x.Rank())%x.Rank(), length, len(a.Positions), int(terms))
	last := float64(length - 1)
	for i, position := range a.Positions {
		if math.IsNaN(position) || math.IsInf(position, 0) {
			return table{}, fmt.Errorf("%w: a position is %v", ebb.ErrIndex, position)
		}
		indices, weights := t.indices[i*t.terms:][:t.terms], t.weights[i*t.terms:][:t.terms]
		first, sum := math.Floor(position-radius*stretch)+1, 0.0
		for j := 0; f.Mode >= Linear && j < t.terms; j++ {
			if at := first + float64(j); !f.ExcludeOutside || at >= 0 && at <= last {
				indices[j], weights[j] = int64(min(max(at, 0), last)), f.weight(math.Abs(at-position)/stretch)
				sum += weights[j]
			}
		}
		if sum == 0 {
			clear(weights)
			indices[0], weights[0], sum = int64(min(max(math.Floor(position+0.5), 0), last)), 1, 1
		}
		for j := range weights {
			weights[j] /= sum
		}
	}
	return t, nil
}

// weight returns that of an element at a distance.
func (f *Filter) weight(d float64) float64 {
	switch a := f.CubicA; {
	case f.Mode == Linear:
		return max(1-d, 0)
	case d < 1:
		return ((a+2)*d-(a+3))*d*d + 1
	case d < 2:
		return a * (((d-5)*d+8)*d - 4)
	}
	return 0
}

// mix applies the tables, in an order that keeps the intermediate results small. The last
// axis is the slowest to mix, so it goes where they are smallest.
func mix(s ebb.Scope, x ebb.Tensor, tables []table) ebb.Tensor {
	rank := func(t table) int {
		if t.results < t.length {
			return t.axis - 2*x.Rank()
		}
		return -t.axis
	}
	slices.SortFunc(tables, func(a, b table) int { return rank(a) - rank(b) })
	if len(tables) == 0 {
		return s.Clone(x)
	}
	y := widen(s, x)
	for _, t := range tables {
		if !y.DType().IsFloat() {
			y = s.Take(y, t.axis, ebb.FromSlice(s, t.indices, t.results))
			continue
		}
		weights := s.Cast(ebb.FromSlice(s, t.weights, t.results, t.terms), y.DType())
		y = s.TakeWeighted(y, t.axis, ebb.FromSlice(s, t.indices, t.results, t.terms), weights)
	}
	return s.Cast(y, x.DType())
}

// widen makes sure that a 16-bit float is rounded only once.
func widen(s ebb.Scope, t ebb.Tensor) ebb.Tensor {
	if d := t.DType(); d == ebb.Float16 || d == ebb.BFloat16 {
		return s.Cast(t, ebb.Float32)
	}
	return t
}
