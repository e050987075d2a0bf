package nn

import "github.com/ebbml/ebb"

// A Linear computes x·Weightᵀ + Bias along the last axis.
type Linear struct {
	Weight ebb.Tensor // [out, in]
	Bias   ebb.Tensor // [out], or the zero Tensor for none
	// Transposed says that Weight is [in, out], as in GPT-2's checkpoints.
	Transposed bool
	// Quantized, unless it is nil, takes the place of Weight. It is always [out, in].
	Quantized *Quantized `nn:"weight"`
	// Adapter, unless it is nil, is added to the result.
	Adapter *LowRank `nn:"lora"`
}

// NewLinear returns a layer with a bias.
func NewLinear(s ebb.Scope, g *ebb.Generator, in, out int) *Linear {
	weight, bias := weightAndBias(s, g, out, in)
	return &Linear{Weight: weight, Bias: bias}
}

// Forward turns [..., in] into [..., out].
func (l *Linear) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if l == nil {
		return s.Fail("Linear", errNilBlock, x)
	}
	// One operation leaves nothing to tidy, and in decoding a region costs half as much as queuing it.
	if q := l.Quantized; q != nil && q.isBareBlocks() && l.Bias == none && l.Adapter == nil {
		return q.multiply(s, x, none)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		var y ebb.Tensor
		bias := l.Bias
		switch {
		case l.Quantized != nil:
			y, bias = l.Quantized.multiply(s, x, bias), none
		case l.Transposed:
			y = s.MatMul(x, l.Weight)
		default:
			y = s.MatMul(x, s.Transpose(l.Weight))
		}
		if bias != none {
			y = s.Add(y, bias)
		}
		if l.Adapter != nil {
			y = s.Add(l.Adapter.Forward(s, x), y)
		}
		return y
	})
}

// An Embedding is a table of vectors.
type Embedding struct {
	Weight ebb.Tensor // [count, width]
	// Quantized, unless it is nil, takes the place of Weight.
	Quantized *Quantized `nn:"weight"`
}

// NewEmbedding returns a table drawn from the standard normal distribution.
func NewEmbedding(s ebb.Scope, g *ebb.Generator, count, width int) *Embedding {
	return &Embedding{Weight: s.Normal(g, ebb.Float32, 0, 1, count, width).RequireGrad()}
}

// Forward turns integer ids [...] into their vectors, [..., width].
func (e *Embedding) Forward(s ebb.Scope, ids ebb.Tensor) ebb.Tensor {
	if e == nil {
		return s.Fail("Embedding", errNilBlock, ids)
	}
	if e.Quantized != nil {
		return s.Tidy(func(s ebb.Scope) ebb.Tensor { return e.Quantized.rows(s, ids) })
	}
	return s.Take(e.Weight, 0, ids)
}
