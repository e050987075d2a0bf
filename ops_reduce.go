package ebb

import "github.com/ebbml/ebb/internal/op"

func (s Scope) reduce(code op.Code, correction float64, t Tensor, axes []int) Tensor {
	return s.reduceAs(code.String(), code, correction, t, axes)
}

func (s Scope) reduceAs(name string, code op.Code, correction float64, t Tensor, axes []int) Tensor {
	a, err := t.array()
	args := op.ReduceArgs{Correction: correction}
	if err == nil {
		args.Axes, err = a.AxisSet(axes)
	}
	if err != nil {
		return s.fail(name, err, t)
	}
	return s.applyAs(name, code, op.Pack(args), t)
}

func (t Tensor) floatArray() (op.Array, error) {
	a, err := t.array()
	if err == nil && !op.Floats.Has(a.DType) {
		err = op.Errorf(ErrDType, "got %v, need %v", a.DType, op.Floats)
	}
	return a, err
}

// Sum adds along the axes and removes them. No axes means all, here and in the other
// reductions. Integers and bools give Int64. To keep an axis, [Scope.Unsqueeze] it back.
func (s Scope) Sum(t Tensor, axes ...int) Tensor { return s.reduce(op.Sum, 0, t, axes) }

// Prod multiplies along the axes. Integers and bools give Int64.
func (s Scope) Prod(t Tensor, axes ...int) Tensor { return s.reduce(op.Prod, 0, t, axes) }

// Mean averages a float tensor along the axes.
func (s Scope) Mean(t Tensor, axes ...int) Tensor { return s.reduce(op.Mean, 0, t, axes) }

// Max returns the greatest element along the axes, or NaN if there is one.
func (s Scope) Max(t Tensor, axes ...int) Tensor { return s.reduce(op.Max, 0, t, axes) }

// Min returns the least element along the axes, or NaN if there is one.
func (s Scope) Min(t Tensor, axes ...int) Tensor { return s.reduce(op.Min, 0, t, axes) }

// LogSumExp returns Log(Sum(Exp(t))) along the axes, with no overflow.
func (s Scope) LogSumExp(t Tensor, axes ...int) Tensor { return s.reduce(op.LogSumExp, 0, t, axes) }

// Any reports whether a bool tensor has a true element along the axes.
func (s Scope) Any(t Tensor, axes ...int) Tensor { return s.reduce(op.Any, 0, t, axes) }

// All reports whether a bool tensor has no false element along the axes.
func (s Scope) All(t Tensor, axes ...int) Tensor { return s.reduce(op.All, 0, t, axes) }

// ArgMax returns the Int64 position of the first greatest element along the axes,
// counted in row-major order if there are several. NaN counts as the greatest.
func (s Scope) ArgMax(t Tensor, axes ...int) Tensor { return s.reduce(op.ArgMax, 0, t, axes) }

// ArgMin is [Scope.ArgMax] for the least element. NaN counts as the least.
func (s Scope) ArgMin(t Tensor, axes ...int) Tensor { return s.reduce(op.ArgMin, 0, t, axes) }

// Var returns the variance along the axes, dividing by the count less correction:
// 0 is NumPy's default, and 1 is PyTorch's.
func (s Scope) Var(t Tensor, correction float64, axes ...int) Tensor {
	return s.reduce(op.Var, correction, t, axes)
}

// Std returns the square root of [Scope.Var]. Except in Float64, that need not fit
// the element type.
func (s Scope) Std(t Tensor, correction float64, axes ...int) Tensor {
	return s.reduce(op.Std, correction, t, axes)
}

// Norm returns the Euclidean length along the axes. Except in Float64, the squares
// need not fit the element type.
func (s Scope) Norm(t Tensor, axes ...int) Tensor { return s.reduce(op.Norm, 0, t, axes) }

// CumSum returns the running totals along an axis. Integers and bools give Int64.
func (s Scope) CumSum(t Tensor, axis int) Tensor { return s.apply(op.CumSum, op.Along(axis), t) }
