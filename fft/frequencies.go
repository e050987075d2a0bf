package fft

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// Frequencies returns the frequency of each element of [FFT], for n samples that are spacing apart:
// 0, the positive ones, and then the negative ones. It is NumPy's fftfreq.
func Frequencies(s ebb.Scope, dt ebb.DType, n int, spacing float64) ebb.Tensor {
	return frequencies(s, "fft.Frequencies", dt, n, spacing, func(s ebb.Scope) ebb.Tensor {
		return s.Roll(s.Arange(ebb.Float64, float64(-(n/2)), float64(n-n/2), 1), 0, -(n / 2))
	})
}

// RealFrequencies is [Frequencies] for [RFFT], and NumPy's rfftfreq.
func RealFrequencies(s ebb.Scope, dt ebb.DType, n int, spacing float64) ebb.Tensor {
	return frequencies(s, "fft.RealFrequencies", dt, n, spacing, func(s ebb.Scope) ebb.Tensor {
		return s.Arange(ebb.Float64, 0, float64(n/2+1), 1)
	})
}

func frequencies(s ebb.Scope, name string, dt ebb.DType, n int, spacing float64, cycles func(ebb.Scope) ebb.Tensor) ebb.Tensor {
	if n < 1 || spacing == 0 || math.IsNaN(spacing) {
		return s.Fail(name, op.Errorf(ebb.ErrIndex, "%d samples that are %v apart have no frequencies", n, spacing))
	}
	return inFloats(s, name, dt, func(s ebb.Scope) ebb.Tensor { return s.Scale(cycles(s), 1/(float64(n)*spacing)) })
}

// inFloats runs f as an operation, and rounds its result to a float type.
func inFloats(s ebb.Scope, name string, dt ebb.DType, f func(ebb.Scope) ebb.Tensor) ebb.Tensor {
	if !dt.IsFloat() {
		return s.Fail(name, op.Errorf(ebb.ErrDType, "got %v, need %v", dt, op.Floats))
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor { return s.Cast(f(s), dt) })
}

// Shift moves frequency 0 to the middle of each of the axes, as NumPy's fftshift does. It needs at
// least one. t may be real or complex, so these axes count the last one of a complex tensor too.
func Shift(s ebb.Scope, t ebb.Tensor, axes ...int) ebb.Tensor {
	return shift(s, "fft.Shift", t, axes, 1)
}

// InverseShift undoes [Shift].
func InverseShift(s ebb.Scope, t ebb.Tensor, axes ...int) ebb.Tensor {
	return shift(s, "fft.InverseShift", t, axes, -1)
}

func shift(s ebb.Scope, name string, t ebb.Tensor, axes []int, direction int) ebb.Tensor {
	if len(axes) == 0 {
		return s.Fail(name, op.Errorf(ebb.ErrShape, "no axis was given"), t)
	}
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		for _, axis := range axes {
			t = s.Roll(t, axis, direction*(t.Dim(axis)/2))
		}
		return t
	})
}
