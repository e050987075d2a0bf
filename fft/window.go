package fft

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// A Symmetry says where a window ends.
type Symmetry bool

const (
	// Periodic leaves out the last sample of a window that is one longer. It suits [STFT], and is
	// PyTorch's default.
	Periodic Symmetry = false
	// Symmetric ends as it starts. It suits filter design, and is what NumPy gives.
	Symmetric Symmetry = true
)

// Hann returns a Hann window of n samples.
func Hann(s ebb.Scope, dt ebb.DType, n int, symmetry Symmetry) ebb.Tensor {
	return window(s, "fft.Hann", dt, n, symmetry, cosineSum(0.5, -0.5))
}

// Hamming returns a Hamming window of n samples.
func Hamming(s ebb.Scope, dt ebb.DType, n int, symmetry Symmetry) ebb.Tensor {
	return window(s, "fft.Hamming", dt, n, symmetry, cosineSum(0.54, -0.46))
}

// Blackman returns a Blackman window of n samples.
func Blackman(s ebb.Scope, dt ebb.DType, n int, symmetry Symmetry) ebb.Tensor {
	return window(s, "fft.Blackman", dt, n, symmetry, cosineSum(0.42, -0.5, 0.08))
}

// Bartlett returns a triangular window of n samples.
func Bartlett(s ebb.Scope, dt ebb.DType, n int, symmetry Symmetry) ebb.Tensor {
	return window(s, "fft.Bartlett", dt, n, symmetry, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		return s.AddScalar(s.Neg(s.Abs(s.AddScalar(s.Scale(x, 2), -1))), 1)
	})
}

// A curve gives the height of a window at positions from 0 to 1.
type curve func(s ebb.Scope, x ebb.Tensor) ebb.Tensor

func cosineSum(weights ...float64) curve {
	return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		sum := s.FullLike(x, weights[0])
		for k := 1; k < len(weights); k++ {
			sum = s.Add(sum, s.Scale(s.Cos(s.Scale(x, 2*math.Pi*float64(k))), weights[k]))
		}
		return sum
	}
}

func window(s ebb.Scope, name string, dt ebb.DType, n int, symmetry Symmetry, height curve) ebb.Tensor {
	if n < 0 {
		return s.Fail(name, op.Errorf(ebb.ErrShape, "a window cannot have %d samples", n))
	}
	return inFloats(s, name, dt, func(s ebb.Scope) ebb.Tensor {
		if n <= 1 {
			return s.Ones(dt, n)
		}
		period := n
		if symmetry == Symmetric {
			period--
		}
		return height(s, s.Scale(s.Arange(ebb.Float64, 0, float64(n), 1), 1/float64(period)))
	})
}
