package ebb

import "github.com/ebbml/ebb/internal/op"

// The functions in this file take float tensors.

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
