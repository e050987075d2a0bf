package resample

import (
	"math"

	"github.com/ebbml/ebb"
)

// Options adjusts [Interpolate]. Give either Size or Scale, with a value for each axis after
// the channels, or one for them all.
type Options struct {
	// Size is that of the result.
	Size []int
	// Scale multiplies the size of the input, which is then rounded down.
	Scale []float64
	Mode  Mode
	// AlignCorners lines up the centres of the first and last elements of the input and the
	// result, rather than their outer edges. It is for Linear and Cubic, as Antialias is.
	AlignCorners bool
	// Antialias averages over all the elements that a result covers when an axis shrinks, as
	// Pillow does.
	Antialias bool
}

// Interpolate resizes the axes after the channels of x [batch, channels, ...], as its namesake
// in PyTorch does. The nearest modes take every type, and the others take floats.
func Interpolate(s ebb.Scope, x ebb.Tensor, opts Options) ebb.Tensor {
	const name = "resample.Interpolate"
	given := len(opts.Size) + len(opts.Scale)
	switch {
	case x.Rank() < 3:
		return fail(s, name, ebb.ErrShape, x, "the input needs axes for the batch, the channels, and at least one more")
	case len(opts.Size) > 0 == (len(opts.Scale) > 0):
		return fail(s, name, ebb.ErrShape, x, "give either Size or Scale")
	case given != 1 && given != x.Rank()-2:
		return fail(s, name, ebb.ErrShape, x, "Size or Scale has %d values, and the input has %d axes after its channels", given, x.Rank()-2)
	case opts.Mode < Linear && (opts.AlignCorners || opts.Antialias):
		return fail(s, name, ebb.ErrShape, x, "AlignCorners and Antialias need the mode Linear or Cubic")
	}
	axes, room := make([]Axis, x.Rank()-2), float64(MaxSize)
	for i := range axes {
		var size, step float64
		length := float64(x.Dim(2 + i))
		if len(opts.Size) > 0 {
			size = float64(opts.Size[i%given])
			step = length / size
		} else {
			size, step = math.Floor(length*opts.Scale[i%given]), 1/opts.Scale[i%given]
		}
		if room -= size; !(size >= 1 && room >= 0) {
			return fail(s, name, ebb.ErrShape, x, "axis %d would have size %v; the least is 1, and all together are at most %d", 2+i, size, MaxSize)
		}
		axes[i] = opts.axis(2+i, length, size, step)
	}
	filter := Filter{Mode: opts.Mode, CubicA: -0.75}
	if opts.Antialias {
		filter.CubicA, filter.ExcludeOutside = -0.5, true
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor { return At(s, x, filter, axes...) })
}

// axis places size results, which are step apart unless the corners are aligned.
func (o *Options) axis(axis int, length, size, step float64) Axis {
	if o.AlignCorners && size > 1 {
		step = (length - 1) / (size - 1)
	} else if o.AlignCorners {
		step = 0
	} else if size == length && o.Mode != Cubic && !o.Antialias {
		step = 1
	}
	a := Axis{Axis: axis, Positions: make([]float64, int(size))}
	if o.Antialias {
		a.Stretch = step
	}
	// PyTorch picks the nearest element in float32, which decides the ties.
	pick := func(at float64) float64 { return math.Floor(float64(float32(at * float64(float32(step))))) }
	if max(length, size) > 1<<22 {
		pick = func(at float64) float64 { return math.Floor(at * step) }
	}
	for i := range a.Positions {
		switch at := float64(i); {
		case o.Mode <= Nearest:
			a.Positions[i] = pick(at)
		case o.Mode == NearestExact:
			a.Positions[i] = pick(at + 0.5)
		case o.AlignCorners && !o.Antialias:
			a.Positions[i] = at * step
		default:
			a.Positions[i] = (at+0.5)*step - 0.5
		}
	}
	return a
}

// AdaptiveAvgPool averages windows of the last axes of x, so that those get the given sizes.
// Of n results along an axis, result i covers the input from i/n of its length, rounded down,
// to (i+1)/n, rounded up.
func AdaptiveAvgPool(s ebb.Scope, x ebb.Tensor, size ...int) ebb.Tensor {
	const name = "resample.AdaptiveAvgPool"
	if !x.DType().IsFloat() {
		return fail(s, name, ebb.ErrDType, x, "got %v, need floats", x.DType())
	} else if len(size) == 0 || len(size) > x.Rank() {
		return fail(s, name, ebb.ErrShape, x, "there are %d sizes for %d axes", len(size), x.Rank())
	}
	var tables []table
	var whole []int
	for i, n := range size {
		axis := x.Rank() - len(size) + i
		length := x.Dim(axis)
		switch {
		case n < 1 || length < 1 || n > 1 && max(n, length) > MaxSize:
			return fail(s, name, ebb.ErrShape, x, "axis %d would go from size %d to %d, and the limits are 1 and %d", axis, length, n, MaxSize)
		case n == 1:
			whole = append(whole, axis)
		case n != length:
			tables = append(tables, meansTable(axis, length, n))
		}
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		y := widen(s, x)
		if len(whole) > 0 {
			y = s.Mean(y, whole...)
		}
		for _, axis := range whole {
			y = s.Unsqueeze(y, axis)
		}
		return s.Cast(mix(s, y, tables), x.DType())
	})
}

func meansTable(axis, length, n int) table {
	t := newTable(axis, length, n, length/n+2)
	for i := range n {
		start, end := i*length/n, ((i+1)*length+n-1)/n
		for j := range end - start {
			t.indices[i*t.terms+j], t.weights[i*t.terms+j] = int64(start+j), 1/float64(end-start)
		}
	}
	return t
}
