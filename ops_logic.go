package ebb

import "github.com/ebbml/ebb/internal/op"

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
	return s.composite("MaskedFill", func(s Scope) Tensor {
		fill := s.create("MaskedFill", op.Fill, op.Scalar(v), DType(a.DType), nil)
		return s.applyAs("MaskedFill", op.Where, op.Args{}, mask, fill, t)
	})
}
