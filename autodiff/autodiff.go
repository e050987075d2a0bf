// Package autodiff holds the derivatives that are built on [ebb.Scope.Gradient]: a value together with
// its gradient, Hessians, and products with a Jacobian or a Hessian that never build the matrix.
//
// Like Gradient, each changes no Grad, nests, and works inside Backward.
package autodiff

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/ebbml/ebb"
)

var errNilFunc = fmt.Errorf("%w: the function is nil", fs.ErrInvalid)

// ValueAndGradient returns f(x), a scalar, and its gradient.
func ValueAndGradient(s ebb.Scope, x ebb.Tensor, f func(ebb.Scope, ebb.Tensor) ebb.Tensor) (value, gradient ebb.Tensor) {
	if f == nil {
		value = s.Fail("ValueAndGradient", errNilFunc)
		return value, value
	}
	value, gradients := ValueAndGradients(s, []ebb.Tensor{x}, func(s ebb.Scope, xs []ebb.Tensor) ebb.Tensor { return f(s, xs[0]) })
	return value, gradients[0]
}

// ValueAndGradients is [ValueAndGradient] for a function of several tensors.
func ValueAndGradients(s ebb.Scope, xs []ebb.Tensor, f func(ebb.Scope, []ebb.Tensor) ebb.Tensor) (value ebb.Tensor, gradients []ebb.Tensor) {
	if f == nil {
		value = s.Fail("ValueAndGradients", errNilFunc)
		return value, slices.Repeat([]ebb.Tensor{value}, len(xs))
	}
	called := false
	gradients = s.Gradients(xs, func(s ebb.Scope, xs []ebb.Tensor) ebb.Tensor {
		y := f(s, xs)
		value, called = s.Keep(s.Share(y)), true
		return y
	})
	if !called {
		value = s.Fail("ValueAndGradients", ebb.ErrClosed, gradients...) // which have failed, if there are any
	}
	return value, gradients
}

// Hessian returns the second derivatives of the scalar f(x). Its shape is that of x, twice.
func Hessian(s ebb.Scope, x ebb.Tensor, f func(ebb.Scope, ebb.Tensor) ebb.Tensor) ebb.Tensor {
	return s.Formula("Hessian", func(s ebb.Scope) ebb.Tensor {
		return s.Jacobian(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Gradient(x, f) })
	})
}

// HVP returns the product of the Hessian of the scalar f(x) and v, which has the shape of x.
func HVP(s ebb.Scope, x, v ebb.Tensor, f func(ebb.Scope, ebb.Tensor) ebb.Tensor) ebb.Tensor {
	return s.Formula("HVP", func(s ebb.Scope) ebb.Tensor {
		return s.Gradient(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return dot(s, "HVP", s.Gradient(x, f), v, "x") })
	})
}

// VJP returns the product of v, which has the shape of f(x), and the Jacobian of f. That is the
// gradient of Sum(f(x) * v).
func VJP(s ebb.Scope, x, v ebb.Tensor, f func(ebb.Scope, ebb.Tensor) ebb.Tensor) ebb.Tensor {
	if f == nil {
		return s.Fail("VJP", errNilFunc)
	}
	return s.Formula("VJP", func(s ebb.Scope) ebb.Tensor {
		return s.Gradient(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return dot(s, "VJP", f(s, x), v, "the function's result") })
	})
}

// JVP returns the product of the Jacobian of f and v, which has the shape of x. That is the
// derivative of f(x) in the direction v. It calls f twice, the first time to learn the shape of
// its result, and takes two backward passes.
func JVP(s ebb.Scope, x, v ebb.Tensor, f func(ebb.Scope, ebb.Tensor) ebb.Tensor) ebb.Tensor {
	if f == nil {
		return s.Fail("JVP", errNilFunc)
	}
	// uᵀJ is linear in u, and the gradient of uᵀJv by u is Jv.
	return s.Formula("JVP", func(s ebb.Scope) ebb.Tensor {
		var shape []int
		var dt ebb.DType
		if err := s.Do(func(s ebb.Scope) error {
			y := f(s, s.StopGradient(x))
			if shape, dt = y.Shape(), y.DType(); dt == 0 {
				return y.Err()
			}
			return nil
		}); err != nil {
			return s.Fail("JVP", err)
		}
		return s.Gradient(s.Zeros(dt, shape...), func(s ebb.Scope, u ebb.Tensor) ebb.Tensor { return dot(s, "JVP", VJP(s, x, u, f), v, "x") })
	})
}

// dot refuses to broadcast, which would give a product with some other vector.
func dot(s ebb.Scope, name string, t, v ebb.Tensor, what string) ebb.Tensor {
	if !slices.Equal(t.Shape(), v.Shape()) {
		return s.Fail(name, fmt.Errorf("%w: v must have the shape of %s", ebb.ErrShape, what), t, v)
	}
	return s.Sum(s.Mul(t, v))
}
