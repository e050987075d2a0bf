package main

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/fft"
	"github.com/ebbml/ebb/linalg"
)

// definite returns a batch of well-conditioned, symmetric, positive definite matrices.
func definite(s ebb.Scope, batch, n int) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		a := floats(s, 1, batch, n, n)
		return s.Add(s.Add(a, s.SwapAxes(a, -1, -2)), s.Scale(s.Eye(ebb.Float32, n), 4*math.Sqrt(float64(n))))
	})
}

// solve reverses the rows of its matrices, so that they need pivoting.
func solve(e *env) (job, error) {
	s, batch, n := e.s, e.Sizes[0], e.Sizes[1]
	a, b := s.Flip(definite(s, batch, n), 1), floats(s, 2, batch, n, e.Sizes[2])
	return forward(func() ebb.Tensor { return linalg.Solve(s, a, b) })
}

func cholesky(e *env) (job, error) {
	a := definite(e.s, e.Sizes[0], e.Sizes[1])
	return forward(func() ebb.Tensor { return linalg.Cholesky(e.s, a) })
}

func fourier(transform func(ebb.Scope, ebb.Tensor, fft.Options) ebb.Tensor) func(*env) (job, error) {
	return func(e *env) (job, error) {
		x := floats(e.s, 1, e.Sizes...)
		return forward(func() ebb.Tensor { return transform(e.s, x, fft.Options{}) })
	}
}

var complexFFT, realFFT = fourier(fft.FFT), fourier(fft.RFFT)
