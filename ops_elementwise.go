package ebb

import (
	"math"

	"github.com/ebbml/ebb/internal/op"
)

// This file holds the operations that work element by element: arithmetic, functions,
// activations and logic.

// Add returns a + b. Integers wrap around, here and in the other arithmetic.
func (s Scope) Add(a, b Tensor) Tensor { return s.elementwise(op.Add, a, b) }

// Sub returns a - b.
func (s Scope) Sub(a, b Tensor) Tensor { return s.elementwise(op.Sub, a, b) }

// Mul returns a * b, element by element.
func (s Scope) Mul(a, b Tensor) Tensor { return s.elementwise(op.Mul, a, b) }

// Div returns a / b. Integers give Float32, as in PyTorch; see [Scope.FloorDiv].
func (s Scope) Div(a, b Tensor) Tensor {
	if d := a.DType(); op.Integers.Has(op.DType(d)) && d == b.DType() {
		return s.Formula("Div", func(s Scope) Tensor { return s.Div(s.Cast(a, Float32), s.Cast(b, Float32)) })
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

// The functions from here to Atan2 take float tensors.

// Exp returns e to the power t.
func (s Scope) Exp(t Tensor) Tensor { return s.elementwise(op.Exp, t) }

// Expm1 returns Exp(t) - 1, accurately near 0.
func (s Scope) Expm1(t Tensor) Tensor { return s.elementwise(op.Expm1, t) }

// Log returns the natural logarithm.
func (s Scope) Log(t Tensor) Tensor { return s.elementwise(op.Log, t) }

// Log1p returns Log(1 + t), accurately near 0.
func (s Scope) Log1p(t Tensor) Tensor { return s.elementwise(op.Log1p, t) }

// Sqrt returns the square root.
func (s Scope) Sqrt(t Tensor) Tensor { return s.elementwise(op.Sqrt, t) }

// Rsqrt returns 1 / Sqrt(t).
func (s Scope) Rsqrt(t Tensor) Tensor { return s.elementwise(op.Rsqrt, t) }

// Reciprocal returns 1 / t.
func (s Scope) Reciprocal(t Tensor) Tensor { return s.elementwise(op.Reciprocal, t) }

// Sin returns the sine of radians.
func (s Scope) Sin(t Tensor) Tensor { return s.elementwise(op.Sin, t) }

// Cos returns the cosine of radians.
func (s Scope) Cos(t Tensor) Tensor { return s.elementwise(op.Cos, t) }

// Tan returns the tangent of radians.
func (s Scope) Tan(t Tensor) Tensor { return s.elementwise(op.Tan, t) }

// Tanh returns the hyperbolic tangent.
func (s Scope) Tanh(t Tensor) Tensor { return s.elementwise(op.Tanh, t) }

// Erf returns the error function.
func (s Scope) Erf(t Tensor) Tensor { return s.elementwise(op.Erf, t) }

// Atan2 returns the angle of the point (b, a), in radians.
func (s Scope) Atan2(a, b Tensor) Tensor { return s.elementwise(op.Atan2, a, b) }

// Relu returns max(t, 0).
func (s Scope) Relu(t Tensor) Tensor { return s.elementwise(op.Relu, t) }

// Sigmoid returns 1 / (1 + Exp(-t)).
func (s Scope) Sigmoid(t Tensor) Tensor { return s.elementwise(op.Sigmoid, t) }

// Gelu returns t times the standard normal distribution function of t.
func (s Scope) Gelu(t Tensor) Tensor { return s.elementwise(op.Gelu, t) }

// GeluTanh returns the tanh approximation of [Scope.Gelu], which GPT-2 uses.
func (s Scope) GeluTanh(t Tensor) Tensor { return s.elementwise(op.GeluTanh, t) }

// HardSwish returns t * Clamp(t/6 + 1/2, 0, 1).
func (s Scope) HardSwish(t Tensor) Tensor { return s.elementwise(op.HardSwish, t) }

// Silu returns t * Sigmoid(t).
func (s Scope) Silu(t Tensor) Tensor { return s.elementwise(op.Silu, t) }

// Softplus returns Log(1 + Exp(t)), with no overflow.
func (s Scope) Softplus(t Tensor) Tensor { return s.elementwise(op.Softplus, t) }

// LeakyRelu returns t where it is positive, and slope * t elsewhere.
func (s Scope) LeakyRelu(t Tensor, slope float64) Tensor {
	return s.withScalar(op.LeakyRelu, t, slope)
}

// Elu returns t where it is positive, and alpha * Expm1(t) elsewhere.
func (s Scope) Elu(t Tensor, alpha float64) Tensor { return s.withScalar(op.Elu, t, alpha) }

// Equal returns a == b, as bools.
func (s Scope) Equal(a, b Tensor) Tensor { return s.apply(op.Equal, op.Args{}, a, b) }

// NotEqual returns a != b, as bools.
func (s Scope) NotEqual(a, b Tensor) Tensor { return s.apply(op.NotEqual, op.Args{}, a, b) }

// Less returns a < b, as bools.
func (s Scope) Less(a, b Tensor) Tensor { return s.apply(op.Less, op.Args{}, a, b) }

// LessEqual returns a <= b, as bools.
func (s Scope) LessEqual(a, b Tensor) Tensor { return s.apply(op.LessEqual, op.Args{}, a, b) }

// Greater returns a > b, as bools.
func (s Scope) Greater(a, b Tensor) Tensor { return s.apply(op.Greater, op.Args{}, a, b) }

// GreaterEqual returns a >= b, as bools.
func (s Scope) GreaterEqual(a, b Tensor) Tensor { return s.apply(op.GreaterEqual, op.Args{}, a, b) }

// EqualScalar returns t == v, as bools. As in PyTorch, v is first rounded to the type of a
// float tensor, here and in the other comparisons. Integers and bools are compared with v exactly.
func (s Scope) EqualScalar(t Tensor, v float64) Tensor {
	return s.compareWith("EqualScalar", op.Equal, t, v)
}

// NotEqualScalar returns t != v, as bools.
func (s Scope) NotEqualScalar(t Tensor, v float64) Tensor {
	return s.compareWith("NotEqualScalar", op.NotEqual, t, v)
}

// LessScalar returns t < v, as bools.
func (s Scope) LessScalar(t Tensor, v float64) Tensor {
	return s.compareWith("LessScalar", op.Less, t, v)
}

// LessEqualScalar returns t <= v, as bools.
func (s Scope) LessEqualScalar(t Tensor, v float64) Tensor {
	return s.compareWith("LessEqualScalar", op.LessEqual, t, v)
}

// GreaterScalar returns t > v, as bools.
func (s Scope) GreaterScalar(t Tensor, v float64) Tensor {
	return s.compareWith("GreaterScalar", op.Greater, t, v)
}

// GreaterEqualScalar returns t >= v, as bools.
func (s Scope) GreaterEqualScalar(t Tensor, v float64) Tensor {
	return s.compareWith("GreaterEqualScalar", op.GreaterEqual, t, v)
}

func (s Scope) compareWith(name string, code op.Code, t Tensor, v float64) Tensor {
	a, err := t.array()
	if err != nil {
		return s.fail(name, err, t)
	}
	return s.Formula(name, func(s Scope) Tensor {
		dt := DType(a.DType)
		if dt.IsFloat() {
			return s.applyAs(name, code, op.Args{}, t, s.Full(dt, v))
		}
		// A fraction compares as one of the integers beside it does.
		switch code {
		case op.Less, op.GreaterEqual:
			v = math.Ceil(v)
		case op.LessEqual, op.Greater:
			v = math.Floor(v)
		}
		if low, above := integerRange(dt); v >= low && v < above && v == math.Floor(v) {
			return s.applyAs(name, code, op.Args{}, t, s.Full(dt, v))
		}
		// No element equals v, and all lie on the side of it that 0 does.
		all := code == op.NotEqual || v > 0 && (code == op.Less || code == op.LessEqual) || v < 0 && (code == op.Greater || code == op.GreaterEqual)
		if all {
			return s.Ones(Bool, a.Dims()...)
		}
		return s.Zeros(Bool, a.Dims()...)
	})
}

// integerRange returns the least value of a type that is not a float, and 1 more than its greatest.
func integerRange(dt DType) (low, above float64) {
	switch count := math.Ldexp(1, 8*dt.Size()); dt {
	case Bool:
		return 0, 2
	case Uint8:
		return 0, count
	default:
		return -count / 2, count / 2
	}
}

// And is logical on bools and bitwise on integers.
func (s Scope) And(a, b Tensor) Tensor { return s.elementwise(op.And, a, b) }

// Or is logical on bools and bitwise on integers.
func (s Scope) Or(a, b Tensor) Tensor { return s.elementwise(op.Or, a, b) }

// Xor is logical on bools and bitwise on integers.
func (s Scope) Xor(a, b Tensor) Tensor { return s.elementwise(op.Xor, a, b) }

// Not is logical on bools and bitwise on integers.
func (s Scope) Not(t Tensor) Tensor { return s.elementwise(op.Not, t) }

// IsNaN marks the elements that are NaN.
func (s Scope) IsNaN(t Tensor) Tensor { return s.apply(op.IsNaN, op.Args{}, t) }

// IsInf marks the elements that are infinite.
func (s Scope) IsInf(t Tensor) Tensor { return s.apply(op.IsInf, op.Args{}, t) }

// IsFinite marks the elements that are neither NaN nor infinite.
func (s Scope) IsFinite(t Tensor) Tensor { return s.apply(op.IsFinite, op.Args{}, t) }

// Where returns a where the bool tensor cond is true, and b elsewhere.
func (s Scope) Where(cond, a, b Tensor) Tensor { return s.apply(op.Where, op.Args{}, cond, a, b) }

// MaskedFill returns v where the bool tensor mask is true, and t elsewhere.
func (s Scope) MaskedFill(t, mask Tensor, v float64) Tensor {
	a, err := t.array()
	if err != nil {
		return s.fail("MaskedFill", err, t, mask)
	}
	return s.Formula("MaskedFill", func(s Scope) Tensor {
		fill := s.create("MaskedFill", op.Fill, op.Scalar(v), DType(a.DType), nil)
		return s.applyAs("MaskedFill", op.Where, op.Args{}, mask, fill, t)
	})
}
