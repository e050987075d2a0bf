package nn

import "github.com/ebbml/ebb"

// A LowRank is the update that LoRA learns for a [Linear], whose weight then acts as
// Weight + Scale·B·A. Package models/lora adds these to a model, and saves them.
type LowRank struct {
	A       ebb.Tensor `nn:"A.weight"` // [rank, in]
	B       ebb.Tensor `nn:"B.weight"` // [out, rank]
	Scale   float64
	Dropout *Dropout // of the update's input, or nil
}

// Forward returns what the update adds to the layer's result.
func (r *LowRank) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if r == nil {
		return s.Fail("LowRank", errNilBlock, x)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		in := x
		if r.Dropout != nil {
			in = r.Dropout.Forward(s, x)
		}
		return s.MatMul(s.Scale(s.MatMul(in, s.Transpose(r.A)), r.Scale), s.Transpose(r.B))
	})
}
