package linalg_test

import (
	"fmt"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/linalg"
)

// These examples print what reference/linalg_fft_examples.py prints with NumPy.

func Example_principalComponents() {
	s := ebb.NewScope()
	defer s.Close()
	x := ebb.FromSlice(s, []float64{
		2.5, 2.4, 0.5,
		0.5, 0.7, 0.1,
		2.2, 2.9, 0.8,
		1.9, 2.2, 0.2,
		3.1, 3.0, 0.9,
	}, 5, 3)

	centered := s.Sub(x, s.Mean(x, 0))
	_, values, vt := linalg.SVD(s, centered)
	variances := s.Square(values)
	components := s.Slice(vt, 0, 0, 2)
	scores := s.MatMul(centered, s.Transpose(components))

	fmt.Printf("%.3f\n", s.Div(variances, s.Sum(variances)))
	fmt.Printf("%.3f\n", s.Select(scores, 1, 0))
	// Output:
	// float64[3] [0.955 0.030 0.015]
	// float64[5] [0.432 -2.211 0.625 -0.194 1.349]
}

func Example_leastSquares() {
	s := ebb.NewScope()
	defer s.Close()
	x := s.Arange(ebb.Float64, 0, 5, 1)
	y := ebb.FromSlice(s, []float64{1.1, 1.9, 5.2, 9.8, 17.1}, 5)

	// Fit a parabola.
	design := s.Stack(1, s.OnesLike(x), x, s.Square(x))
	fmt.Printf("%.3f\n", linalg.LstSq(s, design, y))
	// Output:
	// float64[3] [1.083 -0.096 1.021]
}

func Example_gaussianProcess() {
	s := ebb.NewScope()
	defer s.Close()
	x := s.Linspace(ebb.Float64, 0, 5, 8)
	y, queries := s.Sin(x), ebb.FromSlice(s, []float64{1, 2.5, 6}, 3)

	kernel := func(s ebb.Scope, a, b, width ebb.Tensor) ebb.Tensor {
		distances := s.Div(s.Sub(s.Unsqueeze(a, 1), b), width)
		return s.Exp(s.Scale(s.Square(distances), -0.5))
	}
	factor := func(s ebb.Scope, width ebb.Tensor) ebb.Tensor {
		return linalg.Cholesky(s, s.Add(kernel(s, x, x, width), s.Scale(s.Eye(ebb.Float64, 8), 0.01)))
	}
	width := s.Full(ebb.Float64, 1)
	l, cross := factor(s, width), kernel(s, x, queries, width)
	v := linalg.SolveTriangular(s, l, cross, linalg.Lower)
	fmt.Printf("mean %.3f\n", s.MatMul(linalg.CholeskySolve(s, l, y), cross))
	fmt.Printf("variance %.3f\n", s.AddScalar(s.Neg(s.Sum(s.Square(v), 0)), 1))

	// The slope of the negative log likelihood says how to change the kernel's width.
	slope := s.Gradient(width, func(s ebb.Scope, width ebb.Tensor) ebb.Tensor {
		l := factor(s, width)
		fit := s.Scale(s.MatMul(y, linalg.CholeskySolve(s, l, y)), 0.5)
		return s.AddScalar(s.Add(fit, s.Sum(s.Log(s.Diagonal(l)))), 4*math.Log(2*math.Pi))
	})
	fmt.Printf("slope %.3f\n", slope)
	// Output:
	// mean float64[3] [0.841 0.594 -0.469]
	// variance float64[3] [0.008 0.008 0.437]
	// slope float64[] -7.660
}
