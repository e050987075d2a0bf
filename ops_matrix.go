package ebb

import (
	"math"

	"github.com/ebbml/ebb/internal/op"
)

// MatMul returns the matrix product of the last two axes, and broadcasts the
// others. A vector acts as a row on the left and a column on the right, as in NumPy.
func (s Scope) MatMul(a, b Tensor) Tensor { return s.apply(op.MatMul, op.Args{}, a, b) }

// MixedMatMul is [Scope.MatMul] of a Float32 x by a matrix of Float16, BFloat16 or
// Int8 weights, which it reads as Float32 without making a copy. For a few rows of x,
// it is fastest when the weights are the transpose of a dense [out, in] tensor.
func (s Scope) MixedMatMul(x, weights Tensor) Tensor {
	return s.apply(op.MixedMatMul, op.Args{}, x, weights)
}

// AttentionOptions adjusts [Scope.Attention]. The zero value lets every query see
// every key.
type AttentionOptions struct {
	// Causal hides later keys. The last query lines up with the last key, as a
	// key-value cache needs.
	Causal bool
	// Mask, unless it is the zero Tensor, broadcasts to [..., queries, keys]. It holds
	// bools that are true where attention is allowed, or floats to add to the scores.
	Mask Tensor
	// Scale multiplies the scores. 0 means 1 / sqrt(width).
	Scale float64
}

// Attention returns Softmax(Scale * q·kᵀ)·v without storing all the scores. It takes
// q [..., queries, width], k [..., keys, width] and v [..., keys, any], and
// broadcasts the leading axes. A query that sees no key gives zeros.
func (s Scope) Attention(q, k, v Tensor, opts AttentionOptions) Tensor {
	if opts.Scale == 0 {
		opts.Scale = 1 / math.Sqrt(float64(max(q.Dim(-1), 1)))
	}
	args := op.Pack(op.AttentionArgs{Scale: opts.Scale, Causal: opts.Causal})
	if opts.Mask == (Tensor{}) {
		return s.apply(op.Attention, args, q, k, v)
	}
	return s.apply(op.Attention, args, q, k, v, opts.Mask)
}
