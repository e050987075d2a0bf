// Package linalg solves linear systems and factors matrices.
//
//	x := linalg.Solve(s, a, b)
//	u, values, vt := linalg.SVD(s, a)
//
// Each function is an operation like those of [ebb.Scope]: the scope owns its results, a region
// queues it, its work space counts against budgets, and a context cancels it. It takes Float32 or
// Float64 matrices in the last two axes. The other axes are a batch, and broadcast. Each has
// derivatives of any order.
//
// A matrix that is singular or indefinite where it must not be, or that holds NaN or an infinity,
// gives an error that says which one of the batch it is. In a region that is found when the
// operation runs, which may be after its call.
//
// Package ebbgonum shares memory between tensors and Gonum's matrices.
package linalg

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/factor"
	"github.com/ebbml/ebb/internal/kernelop"
	"github.com/ebbml/ebb/internal/op"
)

// The ways in which a matrix is refused, for errors.Is.
var (
	// ErrSingular means that a matrix has no inverse, to the precision of its type.
	ErrSingular = factor.ErrSingular
	// ErrNotPositiveDefinite means that a matrix has no Cholesky factor.
	ErrNotPositiveDefinite = factor.ErrNotPositiveDefinite
	// ErrNotFinite means that a matrix holds NaN or an infinity.
	ErrNotFinite = factor.ErrNotFinite
	// ErrNoConvergence means that the search for eigenvalues or singular values reached its limit.
	ErrNoConvergence = factor.ErrNoConvergence
)

func checkMatrix(a ebb.Tensor) error {
	err := kernelop.Check(a)
	if err == nil && a.Rank() < 2 {
		err = op.Errorf(ebb.ErrShape, "a matrix needs at least 2 axes")
	}
	return err
}

func checkSquare(a ebb.Tensor) error {
	err := checkMatrix(a)
	if err == nil && a.Dim(-1) != a.Dim(-2) {
		err = op.Errorf(ebb.ErrShape, "the matrix is %d by %d, and must be square", a.Dim(-2), a.Dim(-1))
	}
	return err
}

// A call is one function of this package at work. Its scope is a region.
type call struct {
	ebb.Scope
	name string
}

// one runs f as the named operation, unless a fails its check.
func one(s ebb.Scope, name string, a ebb.Tensor, check func(ebb.Tensor) error, f func(call) ebb.Tensor) ebb.Tensor {
	return several(s, name, a, check, 1, func(c call) []ebb.Tensor { return []ebb.Tensor{f(c)} })[0]
}

// several is one for n results, which fail together.
func several(s ebb.Scope, name string, a ebb.Tensor, check func(ebb.Tensor) error, n int, f func(call) []ebb.Tensor) []ebb.Tensor {
	name = "linalg." + name
	if err := check(a); err != nil {
		return slices.Repeat([]ebb.Tensor{s.Fail(name, err, a)}, n)
	}
	results := make([]ebb.Tensor, n)
	results[0] = s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		made := f(call{s, name})
		for i := 1; i < n; i++ {
			results[i] = s.Keep(made[i])
		}
		return made[0]
	})
	if results[0].DType() == 0 {
		for i := 1; i < n; i++ {
			results[i].Release()
			results[i] = results[0]
		}
	}
	return results
}

func (c call) run(kernel op.Kernel, a ebb.Tensor, results ...kernelop.Result) []ebb.Tensor {
	return kernelop.Run(c.Scope, c.name, kernel, []ebb.Tensor{a}, results...)
}

// apply is Scope.Apply for functions of a call.
func (c call) apply(forward func(c call, in []ebb.Tensor) ebb.Tensor, backward func(c call, in []ebb.Tensor, out, g ebb.Tensor) []ebb.Tensor, in ...ebb.Tensor) ebb.Tensor {
	return c.Apply(&ebb.Function{
		Name:    c.name,
		Forward: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return forward(call{s, c.name}, in) },
		Backward: func(s ebb.Scope, in []ebb.Tensor, out, g ebb.Tensor) []ebb.Tensor {
			// The inputs after those that the rule speaks of are constants.
			grads := backward(call{s, "the gradient of " + c.name}, in, out, g)
			return append(grads, make([]ebb.Tensor, len(in)-len(grads))...)
		},
	}, in...)
}

// A rule returns the gradient of a matrix, given its factors and the gradient g of one of them.
type rule func(c call, factors []ebb.Tensor, g ebb.Tensor) ebb.Tensor

// attach makes the factors that a kernel computed from a into functions of a, with a rule for each.
// A factor that the loss does not use then costs nothing, and brings none of its singularities.
// The rules see factors that are attached in their turn, which gives the higher derivatives.
func (c call) attach(a ebb.Tensor, factors []ebb.Tensor, rules ...rule) []ebb.Tensor {
	inputs := []ebb.Tensor{a}
	for _, t := range factors {
		inputs = append(inputs, c.StopGradient(t))
	}
	attached := slices.Clone(inputs[1:])
	for i, rule := range rules {
		attached[i] = c.apply(
			func(_ call, in []ebb.Tensor) ebb.Tensor { return in[1+i] },
			func(back call, in []ebb.Tensor, _, g ebb.Tensor) []ebb.Tensor {
				return []ebb.Tensor{rule(back, call{back.Scope, c.name}.attach(in[0], in[1:], rules...), g)}
			}, inputs...)
	}
	return attached
}

// batchOf returns the shape of the batch of a, and then the given sizes.
func batchOf(a ebb.Tensor, sizes ...int) []int {
	shape := a.Shape()
	return append(shape[:max(len(shape)-2, 0)], sizes...)
}

// like describes a result with the type and batch of a.
func like(a ebb.Tensor, sizes ...int) kernelop.Result {
	return kernelop.Result{DType: a.DType(), Shape: batchOf(a, sizes...)}
}

func epsilon(dt ebb.DType) float64 {
	if dt == ebb.Float32 {
		return 0x1p-23
	}
	return 0x1p-52
}

// t transposes each matrix.
func (c call) t(a ebb.Tensor) ebb.Tensor { return c.SwapAxes(a, -1, -2) }

func (c call) symmetric(a ebb.Tensor) ebb.Tensor { return c.Scale(c.Add(a, c.t(a)), 0.5) }

func (c call) number(like ebb.Tensor, v float64) ebb.Tensor { return c.Full(like.DType(), v) }

func (c call) isZero(a ebb.Tensor) ebb.Tensor { return c.Equal(a, c.number(a, 0)) }

// identity returns the identity matrix that a can be multiplied by.
func (c call) identity(a ebb.Tensor) ebb.Tensor { return c.Eye(a.DType(), a.Dim(-1)) }

// timesColumns multiplies each column of a by an element of v.
func (c call) timesColumns(a, v ebb.Tensor) ebb.Tensor { return c.Mul(a, c.Unsqueeze(v, -2)) }

// sumTo sums a gradient over the axes along which an input was broadcast.
func (c call) sumTo(g, input ebb.Tensor) ebb.Tensor {
	var axes []int
	for axis := -g.Rank(); axis < 0; axis++ {
		if axis < -input.Rank() || input.Dim(axis) != g.Dim(axis) {
			axes = append(axes, axis)
		}
	}
	if axes == nil {
		return g
	}
	return c.Reshape(c.Sum(g, axes...), input.Shape()...)
}

// outerLike returns x·yᵀ, summed to the shape of a.
func (c call) outerLike(a, x, y ebb.Tensor) ebb.Tensor {
	if a.Rank() == 2 {
		return c.Einsum("...ik,...jk->ij", x, y) // which needs no matrix for each item of the batch
	}
	return c.sumTo(c.MatMul(x, c.t(y)), a)
}
