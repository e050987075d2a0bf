package ebb

import "github.com/ebbml/ebb/internal/op"

// Relu returns max(t, 0).
func (s Scope) Relu(t Tensor) Tensor { return s.elementwise(op.Relu, t) }

// Sigmoid returns 1 / (1 + Exp(-t)).
func (s Scope) Sigmoid(t Tensor) Tensor { return s.elementwise(op.Sigmoid, t) }

// Gelu returns t times the standard normal distribution function of t.
func (s Scope) Gelu(t Tensor) Tensor { return s.elementwise(op.Gelu, t) }

// GeluTanh returns the tanh approximation of [Scope.Gelu], which GPT-2 uses.
func (s Scope) GeluTanh(t Tensor) Tensor { return s.elementwise(op.GeluTanh, t) }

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

// Softmax returns Exp(t), scaled to sum to 1 along an axis.
func (s Scope) Softmax(t Tensor, axis int) Tensor { return s.apply(op.Softmax, op.Along(axis), t) }

// LogSoftmax returns the logarithm of [Scope.Softmax], with no underflow.
func (s Scope) LogSoftmax(t Tensor, axis int) Tensor {
	return s.apply(op.LogSoftmax, op.Along(axis), t)
}

// LayerNorm gives the last axis mean 0 and variance 1, with epsilon added to the
// variance, then multiplies by weight and adds bias. Either may be the zero Tensor.
func (s Scope) LayerNorm(t, weight, bias Tensor, epsilon float64) Tensor {
	args, none := op.Pack(op.NormArgs{Epsilon: epsilon}), Tensor{}
	switch {
	case weight == none && bias == none:
		return s.apply(op.LayerNorm, args, t)
	case bias == none:
		return s.apply(op.LayerNorm, args, t, weight)
	case weight == none:
		return s.composite("LayerNorm", func(s Scope) Tensor { return s.apply(op.LayerNorm, args, t, s.OnesLike(bias), bias) })
	}
	return s.apply(op.LayerNorm, args, t, weight, bias)
}
