package ebb

import "github.com/ebbml/ebb/internal/op"

// Add returns a + b. Integers wrap around, here and in the other arithmetic.
func (s Scope) Add(a, b Tensor) Tensor { return s.elementwise(op.Add, a, b) }

// Sub returns a - b.
func (s Scope) Sub(a, b Tensor) Tensor { return s.elementwise(op.Sub, a, b) }

// Mul returns a * b, element by element.
func (s Scope) Mul(a, b Tensor) Tensor { return s.elementwise(op.Mul, a, b) }

// Div returns a / b. Integers give Float32, as in PyTorch; see [Scope.FloorDiv].
func (s Scope) Div(a, b Tensor) Tensor {
	if d := a.DType(); op.Integers.Has(op.DType(d)) && d == b.DType() {
		return s.composite("Div", func(s Scope) Tensor { return s.Div(s.Cast(a, Float32), s.Cast(b, Float32)) })
	}
	return s.elementwise(op.Div, a, b)
}

// FloorDiv returns a / b, rounded down. An integer divisor of 0 gives [ErrIndex].
func (s Scope) FloorDiv(a, b Tensor) Tensor { return s.elementwise(op.FloorDiv, a, b) }

// Mod returns the remainder of [Scope.FloorDiv], which has the sign of b.
func (s Scope) Mod(a, b Tensor) Tensor { return s.elementwise(op.Mod, a, b) }

// Pow returns a to the power b.
func (s Scope) Pow(a, b Tensor) Tensor { return s.elementwise(op.Pow, a, b) }

// Maximum returns the greater of a and b, or NaN if either is.
func (s Scope) Maximum(a, b Tensor) Tensor { return s.elementwise(op.Maximum, a, b) }

// Minimum returns the lesser of a and b, or NaN if either is.
func (s Scope) Minimum(a, b Tensor) Tensor { return s.elementwise(op.Minimum, a, b) }

// Scale returns t * by. For an integer tensor, by is whole.
func (s Scope) Scale(t Tensor, by float64) Tensor { return s.withScalar(op.Scale, t, by) }

// AddScalar returns t + v. For an integer tensor, v is whole.
func (s Scope) AddScalar(t Tensor, v float64) Tensor { return s.withScalar(op.AddScalar, t, v) }

// PowScalar returns a float tensor to a power.
func (s Scope) PowScalar(t Tensor, power float64) Tensor {
	return s.withScalar(op.PowScalar, t, power)
}

// Square returns t * t.
func (s Scope) Square(t Tensor) Tensor { return s.applyAs("Square", op.Mul, op.Args{}, t, t) }

// Clamp limits each element to [low, high]. Either may be infinite.
func (s Scope) Clamp(t Tensor, low, high float64) Tensor {
	return s.apply(op.Clamp, op.Pack(op.ClampArgs{Low: low, High: high}), t)
}

// Neg returns -t.
func (s Scope) Neg(t Tensor) Tensor { return s.elementwise(op.Neg, t) }

// Abs returns the absolute values.
func (s Scope) Abs(t Tensor) Tensor { return s.elementwise(op.Abs, t) }

// Sign returns -1, 0 or 1 for each element.
func (s Scope) Sign(t Tensor) Tensor { return s.elementwise(op.Sign, t) }

// Floor rounds down.
func (s Scope) Floor(t Tensor) Tensor { return s.elementwise(op.Floor, t) }

// Ceil rounds up.
func (s Scope) Ceil(t Tensor) Tensor { return s.elementwise(op.Ceil, t) }

// Round rounds to the nearest whole number, and halves to the even one.
func (s Scope) Round(t Tensor) Tensor { return s.elementwise(op.Round, t) }

// Trunc rounds towards zero.
func (s Scope) Trunc(t Tensor) Tensor { return s.elementwise(op.Trunc, t) }
