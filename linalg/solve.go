package linalg

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/factor"
	"github.com/ebbml/ebb/internal/kernelop"
	"github.com/ebbml/ebb/internal/op"
)

// Solve returns x such that a·x = b, for a square a. b is [..., n, columns]. As in PyTorch, it is
// taken as vectors if it has one axis, or the shape of a without its last axis.
//
// A matrix gives [ErrSingular] if a pivot of its LU factorisation is 0, or is only rounding
// error. For such a matrix, use [LstSq].
func Solve(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor {
	return withRight(s, "Solve", a, b, checkSquare, func(c call, b ebb.Tensor) ebb.Tensor {
		return c.solve(general.checked(false), a, b, c.factorLU(factor.InvertibleLU, a)[:2]...)
	})
}

// Inv returns the inverse of a square matrix, or refuses it as [Solve] does. To multiply by an
// inverse, Solve is faster and more exact.
func Inv(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
	return one(s, "Inv", a, checkSquare, func(c call) ebb.Tensor {
		return c.solve(general, a, c.identity(a), c.factorLU(factor.InvertibleLU, a)[:2]...)
	})
}

// A Triangle says which elements of a matrix [SolveTriangular] reads.
type Triangle uint8

// The triangles. The unit ones take the diagonal as ones, whatever it holds.
const (
	Lower Triangle = iota
	Upper
	UnitLower
	UnitUpper
)

// SolveTriangular is [Solve] for one triangle of a. A 0 on its diagonal gives [ErrSingular].
func SolveTriangular(s ebb.Scope, a, b ebb.Tensor, triangle Triangle) ebb.Tensor {
	return withRight(s, "SolveTriangular", a, b, checkSquare, func(c call, b ebb.Tensor) ebb.Tensor {
		if triangle > UnitUpper {
			return c.Fail(c.name, op.Errorf(ebb.ErrIndex, "there is no Triangle %d", triangle))
		}
		return c.solve(triangular(triangle).checked(true), a, b)
	})
}

// CholeskySolve is [Solve] for the matrix l·lᵀ, given the l that [Cholesky] returned. It reads only
// the lower triangle. The factor comes first, where PyTorch has it second.
func CholeskySolve(s ebb.Scope, l, b ebb.Tensor) ebb.Tensor {
	return withRight(s, "CholeskySolve", l, b, checkSquare, func(c call, b ebb.Tensor) ebb.Tensor {
		return c.solve(positiveDefinite.checked(true), l, b)
	})
}

// withRight is one for an operation with a right-hand side, which f gets as a matrix.
func withRight(s ebb.Scope, name string, a, b ebb.Tensor, check func(ebb.Tensor) error, f func(call, ebb.Tensor) ebb.Tensor) ebb.Tensor {
	return one(s, name, a, check, func(c call) ebb.Tensor {
		err, rows, matrix := kernelop.Check(a, b), a.Dim(-2), b
		vectors := b.Rank() == 1 || slices.Equal(b.Shape(), batchOf(a, rows))
		if err == nil && vectors {
			matrix = c.Unsqueeze(b, -1)
		}
		if err == nil && (matrix.Rank() < 2 || matrix.Dim(-2) != rows) {
			err = op.Errorf(ebb.ErrShape, "the right-hand side must be a vector or matrix with %d rows", rows)
		}
		if err == nil {
			_, err = op.BroadcastShapes(batchOf(a), batchOf(matrix))
		}
		if err != nil {
			return c.Fail(c.name, err, a, b)
		}
		x := f(c, matrix)
		if vectors {
			return c.Squeeze(x, -1)
		}
		return x
	})
}

// A system is a matrix that depends on a tensor, and is solved with by way of its factors.
type system struct {
	factor.System
	transposed bool
	// gradient turns the gradient of the matrix into that of the tensor a.
	gradient func(c call, a, g ebb.Tensor) ebb.Tensor
}

var (
	general = system{
		System:   factor.System{Steps: []factor.Step{{Part: factor.Pivots}, {Part: factor.Lower, Unit: true}, {Part: factor.Upper}}},
		gradient: func(_ call, _, g ebb.Tensor) ebb.Tensor { return g },
	}
	positiveDefinite = system{
		System: factor.System{Steps: []factor.Step{{Part: factor.Lower}, {Part: factor.Lower, Transposed: true}}},
		gradient: func(c call, l, g ebb.Tensor) ebb.Tensor {
			return c.Tril(c.MatMul(c.Add(g, c.t(g)), c.Tril(l, 0)), 0)
		},
	}
)

func triangular(triangle Triangle) system {
	step, skip := factor.Step{Part: factor.Lower, Unit: triangle >= UnitLower}, 0
	if triangle == Upper || triangle == UnitUpper {
		step.Part = factor.Upper
	}
	if step.Unit {
		skip = 1
	}
	return system{System: factor.System{Steps: []factor.Step{step}}, gradient: func(c call, _, g ebb.Tensor) ebb.Tensor {
		if step.Part == factor.Upper {
			return c.Triu(g, skip)
		}
		return c.Tril(g, -skip)
	}}
}

// checked refuses what the user passes if it is not finite. Gradients are not checked, so that an
// overflow there shows as it does in any other operation.
func (sys system) checked(factors bool) system {
	sys.CheckFactors, sys.CheckRight = factors, true
	return sys
}

func (sys system) transpose() system { return system{sys.Transposed(), !sys.transposed, sys.gradient} }

// solve returns the solutions for matrices b. The factors are constants: those of LU, or none if a
// is its own factor.
func (c call) solve(sys system, a, b ebb.Tensor, factors ...ebb.Tensor) ebb.Tensor {
	forward := func(c call, in []ebb.Tensor) ebb.Tensor {
		a, b := in[0], in[1]
		if len(in) > 2 {
			a = in[2]
		}
		batch, _ := op.BroadcastShapes(batchOf(a), batchOf(b)) // withRight has checked
		n, shape := a.Dim(-1), func(sizes ...int) []int { return slices.Concat(batch, sizes) }
		operands := []ebb.Tensor{c.BroadcastTo(a, shape(n, n)...), c.BroadcastTo(b, shape(n, b.Dim(-1))...)}
		if len(in) > 2 {
			operands = append(operands, c.BroadcastTo(in[3], shape(n)...))
		}
		return kernelop.Run(c.Scope, c.name, sys.Solve, operands, kernelop.Result{DType: a.DType(), Shape: shape(n, b.Dim(-1))})[0]
	}
	backward := func(c call, in []ebb.Tensor, x, g ebb.Tensor) []ebb.Tensor {
		gb := c.solve(sys.transpose(), in[0], g, in[2:]...)
		left, right := c.Neg(gb), x
		if sys.transposed {
			left, right = right, left
		}
		return []ebb.Tensor{sys.gradient(c, in[0], c.outerLike(in[0], left, right)), c.sumTo(gb, in[1])}
	}
	return c.apply(forward, backward, append([]ebb.Tensor{a, b}, factors...)...)
}

// divideLeft returns a⁻ᵀ·b, and divideRight b·a⁻ᵀ, for a triangle of a.
func (c call) divideLeft(a, b ebb.Tensor, triangle Triangle) ebb.Tensor {
	return c.solve(triangular(triangle).transpose(), a, b)
}

func (c call) divideRight(b, a ebb.Tensor, triangle Triangle) ebb.Tensor {
	return c.t(c.solve(triangular(triangle), a, c.t(b)))
}
