package ops

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// Where they can, these avoid comparisons and Where, which would end a chain of fused operations.
var activationOps = table{
	"Relu":            direct(ebb.Scope.Relu),
	"Sigmoid":         direct(ebb.Scope.Sigmoid),
	"Softplus":        composed(softplus),
	"Softsign":        composed(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Div(x, s.AddScalar(s.Abs(x), 1)) }),
	"HardSwish":       direct(ebb.Scope.HardSwish),
	"Mish":            composed(mish),
	"LeakyRelu":       withAlpha(0.01, ebb.Scope.LeakyRelu),
	"Elu":             withAlpha(1, elu),
	"Celu":            withAlpha(1, celu),
	"Swish":           withAlpha(1, swish),
	"ThresholdedRelu": withAlpha(1, thresholdedRelu),
	"Gelu":            func(n *graph.Node) graph.Kernel { return direct(geluOf(n))(n) },
	"HardSigmoid":     buildHardSigmoid,
	"Selu":            buildSelu,
	"Shrink":          buildShrink,
	"PRelu":           buildPRelu,
	"GeGLU":           func(n *graph.Node) graph.Kernel { return gatedBy(geluOf(n)) },
	"SwiGLU":          buildSwiGLU,

	"Softmax":    alongRows(softmaxAlong),
	"LogSoftmax": alongRows(ebb.Scope.LogSoftmax),
	"Hardmax":    alongRows(hardmax),
}

func withAlpha(otherwise float32, f func(ebb.Scope, ebb.Tensor, float64) ebb.Tensor) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		alpha := n.Float("alpha", otherwise)
		return composedKernel(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return f(s, x, alpha) })
	}
}

func hardSigmoid(s ebb.Scope, x ebb.Tensor, alpha, beta float64) ebb.Tensor {
	return s.Clamp(s.AddScalar(s.Scale(x, alpha), beta), 0, 1)
}

func buildHardSigmoid(n *graph.Node) graph.Kernel {
	alpha, beta := n.Float("alpha", 0.2), n.Float("beta", 0.5)
	return composedKernel(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return hardSigmoid(s, x, alpha, beta) })
}

// softplus and elu are built from operations that have vector kernels, which ebb's own two lack.
// Maximum and Minimum share the gradient at 0, where Relu and Clamp would drop it.
func softplus(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	e := s.Exp(s.Neg(s.Abs(x)))
	sum := s.AddScalar(e, 1)
	roundedAway := s.Sub(e, s.AddScalar(sum, -1))
	return s.Add(s.Add(s.Log(sum), s.Div(roundedAway, sum)), s.Maximum(x, s.Zeros(x.DType())))
}

func elu(s ebb.Scope, x ebb.Tensor, alpha float64) ebb.Tensor {
	zero := s.Zeros(x.DType())
	t := s.Tanh(s.Scale(s.Minimum(x, zero), 0.5)) // exp(x) - 1 is 2t / (1 - t)
	return s.Add(s.Scale(s.Div(t, s.AddScalar(t, -1)), -2*alpha), s.Maximum(x, zero))
}

// mish needs one exponential, since tanh(log(1 + e)) is n / (n + 2) for n = e·(e + 2).
func mish(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	e := s.Exp(s.Clamp(x, math.Inf(-1), 20))
	n := s.Mul(e, s.AddScalar(e, 2))
	return s.Mul(x, s.Div(n, s.AddScalar(n, 2)))
}

func celu(s ebb.Scope, x ebb.Tensor, alpha float64) ebb.Tensor {
	if alpha > 0 {
		return scaled(s, elu(s, scaled(s, x, 1/alpha), 1), alpha)
	}
	return s.Add(s.Relu(x), s.Clamp(s.Scale(s.Expm1(s.Scale(x, 1/alpha)), alpha), math.Inf(-1), 0))
}

func swish(s ebb.Scope, x ebb.Tensor, alpha float64) ebb.Tensor {
	if alpha == 1 {
		return s.Silu(x)
	}
	return s.Mul(x, s.Sigmoid(s.Scale(x, alpha)))
}

func thresholdedRelu(s ebb.Scope, x ebb.Tensor, alpha float64) ebb.Tensor {
	return s.Where(s.Greater(x, s.Full(x.DType(), alpha)), x, s.Zeros(x.DType()))
}

func geluOf(n *graph.Node) unaryOp {
	if n.Choice("approximate", "none", "tanh") == "tanh" {
		return ebb.Scope.GeluTanh
	}
	return ebb.Scope.Gelu
}

func buildSelu(n *graph.Node) graph.Kernel {
	alpha, gamma := n.Float("alpha", 1.6732632), n.Float("gamma", 1.050701)
	return composedKernel(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Scale(elu(s, x, alpha), gamma) })
}

func buildShrink(n *graph.Node) graph.Kernel {
	bias, limit := n.Float("bias", 0), n.Float("lambd", 0.5)
	return composedKernel(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		above := s.Where(s.Greater(x, s.Full(x.DType(), limit)), s.AddScalar(x, -bias), s.Zeros(x.DType()))
		return s.Where(s.Less(x, s.Full(x.DType(), -limit)), s.AddScalar(x, bias), above)
	})
}

func buildPRelu(n *graph.Node) graph.Kernel {
	if n.Opset < 7 {
		n.Refuse("before opset 7") // when the slope went with the channels
	}
	return func(c *graph.Call) {
		x, as := c.Tensor(0), numericType(c, 0, 1)
		if slope, ok := scalarOperand(c, 1, 0); ok && x.DType().IsFloat() {
			c.Return(c.LeakyRelu(x, slope))
		} else if graph.IsInteger(as) && !graph.IsSigned(as) {
			c.Return(x)
		} else {
			returnWrapped(c, c.Add(c.Mul(c.Clamp(x, math.Inf(-1), 0), c.Tensor(1)), c.Relu(x)))
		}
	}
}

func gatedBy(f unaryOp) graph.Kernel {
	return func(c *graph.Call) {
		commonType(c, 0, 1)
		returnAs(c, c.Mul(f(c.Scope, floatInput(c, 0)), floatInput(c, 1)))
	}
}

func buildSwiGLU(n *graph.Node) graph.Kernel {
	alpha := n.Float("alpha", 1)
	return gatedBy(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return swish(s, x, alpha) })
}

// alongRows is the builder of Softmax and its like. Before opset 13, a row is all the axes from the given one on.
func alongRows(f func(s ebb.Scope, x ebb.Tensor, axis int) ebb.Tensor) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		given, flattens := n.Int("axis", -1), n.Opset < 13
		if flattens {
			given = n.Int("axis", 1)
		}
		return func(c *graph.Call) {
			x := c.Tensor(0)
			switch axis := c.Axis(given, max(x.Rank(), 1)); {
			case x.Len() == 0:
				c.Return(x)
			case x.Rank() == 0 || flattens && axis < x.Rank()-1:
				shape := x.Shape()
				c.Return(c.Reshape(f(c.Scope, c.Reshape(x, op.Count(shape[:axis]), -1), 1), shape...))
			default:
				c.Return(f(c.Scope, x, axis))
			}
		}
	}
}

// softmaxAlong takes many short rows side by side, where ebb's kernel would pay for each in turn.
func softmaxAlong(s ebb.Scope, x ebb.Tensor, axis int) ebb.Tensor {
	if x.Dim(axis) > 32 || x.Len() < 256*x.Dim(axis) || x.DType() != ebb.Float32 {
		return s.Softmax(x, axis)
	}
	x = s.Contiguous(s.SwapAxes(x, 0, axis))
	powers := s.Exp(s.Sub(x, s.StopGradient(s.Max(x, 0))))
	return s.SwapAxes(s.Div(powers, s.Sum(powers, 0)), 0, axis)
}

func hardmax(s ebb.Scope, x ebb.Tensor, axis int) ebb.Tensor {
	return s.Scatter(s.ZerosLike(x), axis, s.Unsqueeze(s.ArgMax(x, axis), axis), s.Ones(x.DType()))
}
