package ops

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These apply a function of mathematics to each element.
var functionOps = table{
	"Neg":        direct(ebb.Scope.Neg),
	"Not":        direct(ebb.Scope.Not),
	"BitwiseNot": direct(ebb.Scope.Not),
	"Floor":      direct(ebb.Scope.Floor),
	"Ceil":       direct(ebb.Scope.Ceil),
	"Round":      direct(ebb.Scope.Round),
	"Reciprocal": direct(ebb.Scope.Reciprocal),
	"Sqrt":       direct(ebb.Scope.Sqrt),
	"Exp":        direct(ebb.Scope.Exp),
	"Expm1":      direct(ebb.Scope.Expm1),
	"Log":        direct(ebb.Scope.Log),
	"Log1p":      direct(ebb.Scope.Log1p),
	"Sin":        direct(ebb.Scope.Sin),
	"Cos":        direct(ebb.Scope.Cos),
	"Tan":        direct(ebb.Scope.Tan),
	"Tanh":       direct(ebb.Scope.Tanh),
	"Erf":        composed(ebb.Scope.Erf),

	"Asin":  composed(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Atan2(x, otherLeg(s, x)) }),
	"Acos":  composed(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Atan2(otherLeg(s, x), x) }),
	"Atan":  composed(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Atan2(x, s.Ones(x.DType())) }),
	"Sinh":  composed(sinh),
	"Cosh":  composed(cosh),
	"Asinh": composed(asinh),
	"Acosh": composed(acosh),
	"Atanh": composed(atanh),

	"Abs":   plain(runAbs),
	"Sign":  plain(runSign),
	"IsNaN": plain(func(c *graph.Call) { c.Set(0, c.IsNaN(c.Tensor(0))) }),
	"IsInf": buildIsInf,
}

type unaryOp = func(s ebb.Scope, x ebb.Tensor) ebb.Tensor

// direct is the builder of an operator that is one of ebb's operations.
func direct(f unaryOp) graph.Builder {
	return plain(func(c *graph.Call) {
		numericType(c, 0, 0)
		returnWrapped(c, f(c.Scope, c.Tensor(0)))
	})
}

// composed is the builder of an operator that takes several steps, of which only the last rounds to its type.
func composed(f unaryOp) graph.Builder { return plain(composedKernel(f)) }

func composedKernel(f unaryOp) graph.Kernel {
	return func(c *graph.Call) { returnAs(c, f(c.Scope, floatInput(c, 0))) }
}

// otherLeg returns the root of 1 - x², accurately near ±1.
func otherLeg(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Sqrt(s.Mul(s.AddScalar(s.Neg(x), 1), s.AddScalar(x, 1)))
}

// sinh and cosh start from half of x, so that they overflow no sooner than their results do.
func sinh(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	up, down := s.Expm1(s.Scale(x, 0.5)), s.Expm1(s.Scale(x, -0.5))
	return s.Mul(s.Scale(s.Sub(up, down), 0.5), s.AddScalar(s.Add(up, down), 2))
}

func cosh(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	up, down := s.Exp(s.Scale(x, 0.5)), s.Exp(s.Scale(x, -0.5))
	return s.Add(s.Mul(s.Scale(up, 0.5), up), s.Mul(s.Scale(down, 0.5), down))
}

func asinh(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	const large = 1 << 28 // from where 1 + x² rounds to x²
	one := s.Ones(x.DType())
	// Abs and Sign would lose the gradient at 0.
	sign := s.Where(s.Less(x, s.Zeros(x.DType())), s.Neg(one), one)
	size := s.Mul(x, sign)
	near := s.Clamp(size, -1, large)
	square := s.Square(near)
	y := s.Log1p(s.Add(near, s.Div(square, s.AddScalar(s.Sqrt(s.AddScalar(square, 1)), 1))))
	beyond := s.Log(s.Clamp(s.Scale(size, 1.0/large), 1, math.Inf(1)))
	return s.Mul(s.Add(y, beyond), sign)
}

func acosh(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Scale(asinh(s, s.Sqrt(s.Scale(s.AddScalar(x, -1), 0.5))), 2)
}

func atanh(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Scale(s.Sub(s.Log1p(x), s.Log1p(s.Neg(x))), 0.5)
}

// magnitudes returns the absolute values of a tensor of the first input's type.
func magnitudes(c *graph.Call, t ebb.Tensor) ebb.Tensor {
	if numericType(c, 0, 0) == onnxfile.Uint64 {
		return t
	}
	return c.Abs(t)
}

func runAbs(c *graph.Call) { returnWrapped(c, magnitudes(c, c.Tensor(0))) }

func runSign(c *graph.Call) {
	switch x := c.Tensor(0); {
	case numericType(c, 0, 0) == onnxfile.Uint64:
		c.Return(c.Abs(c.Sign(x)))
	case x.DType().IsFloat():
		c.Return(c.MaskedFill(c.Sign(x), c.IsNaN(x), math.NaN()))
	default:
		c.Return(c.Sign(x))
	}
}

func buildIsInf(n *graph.Node) graph.Kernel {
	negative, positive := n.Flag("detect_negative", true), n.Flag("detect_positive", true)
	return func(c *graph.Call) {
		switch x := c.Tensor(0); {
		case negative && positive:
			c.Set(0, c.IsInf(x))
		case negative:
			c.Set(0, c.Equal(x, c.Full(x.DType(), math.Inf(-1))))
		case positive:
			c.Set(0, c.Equal(x, c.Full(x.DType(), math.Inf(1))))
		default:
			c.Set(0, c.Zeros(ebb.Bool, x.Shape()...))
		}
	}
}
