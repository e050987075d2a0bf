package gpt2

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/nn"
)

// A transformer is the model without its head. Here and below, fields have the names
// that checkpoints use, and x is [batch, time, width].
type transformer struct {
	wte  *nn.Embedding
	wpe  nn.Embedding // of positions
	drop *nn.Dropout
	h    []block
	lnF  *nn.LayerNorm
}

func (t *transformer) embed(s ebb.Scope, in generate.Input) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		tokens := t.wte.Forward(s, in.IDs)
		if in.Positions == (ebb.Tensor{}) {
			return t.drop.Forward(s, s.Add(tokens, s.Slice(t.wpe.Weight, 0, 0, in.IDs.Dim(1))))
		}
		return t.drop.Forward(s, s.Add(tokens, t.wpe.Forward(s, in.Positions)))
	})
}

// A block is one layer of the transformer.
type block struct {
	ln1  *nn.LayerNorm `nn:"ln_1"`
	attn attention
	ln2  *nn.LayerNorm `nn:"ln_2"`
	mlp  mlp
}

func (b *block) forward(s ebb.Scope, x ebb.Tensor, in generate.Input) ebb.Tensor {
	x = s.Add(x, b.attn.forward(s, b.ln1, x, in))
	return s.Add(x, b.mlp.forward(s, b.ln2, x))
}

// An attention is causal self-attention with several heads.
type attention struct {
	cAttn, cProj *nn.Linear
	attnDropout  float64 // with the mode and the generator of residDropout
	residDropout *nn.Dropout
	layer, heads int
	scale        float64
}

func (a *attention) forward(s ebb.Scope, norm nn.Block, x ebb.Tensor, in generate.Input) ebb.Tensor {
	batch, time, width := x.Dim(0), x.Dim(1), x.Dim(2)
	qkv := s.Reshape(after(s, a.cAttn, norm, x), batch, time, 3, a.heads, width/a.heads)
	q, k, v := s.Select(qkv, 2, 0), s.Select(qkv, 2, 1), s.Select(qkv, 2, 2)
	var y ebb.Tensor
	if a.attnDropout == 0 || !a.residDropout.Training() {
		y = in.Attend(s, generate.Attention{Layer: a.layer, Scale: a.scale}, q, k, v)
	} else {
		y = s.SwapAxes(a.withDropout(s, in, q, k, v), 1, 2)
	}
	return a.residDropout.Forward(s, a.cProj.Forward(s, s.Reshape(y, batch, time, width)))
}

// withDropout takes [batch, time, heads, width], and returns [batch, heads, time, width]. Only
// dropout needs the attention weights, and the gradient computes those again rather than keep them.
func (a *attention) withDropout(s ebb.Scope, in generate.Input, q, k, v ebb.Tensor) ebb.Tensor {
	k, v = s.SwapAxes(k, 0, 1), s.SwapAxes(v, 0, 1)
	if in.Past != nil {
		k, v = in.Past(s, a.layer, k, v)
	}
	q, k, v = s.SwapAxes(q, 1, 2), s.Transpose(k, 1, 2, 0, 3), s.Transpose(v, 1, 2, 0, 3)
	mask := in.Mask
	if mask.Rank() == 3 {
		mask = s.Unsqueeze(mask, 1) // the same for every head
	}
	return s.Checkpoint(func(s ebb.Scope) ebb.Tensor {
		time, keys := q.Dim(2), k.Dim(2)
		hidden := s.Triu(s.Ones(ebb.Bool, time, keys), keys-time+1)
		if mask != (ebb.Tensor{}) {
			hidden = s.Or(hidden, s.Not(mask))
		}
		scores := s.MaskedFill(s.MatMul(s.Scale(q, a.scale), s.SwapAxes(k, 2, 3)), hidden, -math.MaxFloat32)
		return s.MatMul(nn.NewDropout(a.residDropout.Generator, a.attnDropout).Forward(s, s.Softmax(scores, -1)), v)
	})
}

// An mlp is the feed-forward half of a block.
type mlp struct {
	cFc, cProj *nn.Linear
	act        nn.Func
	dropout    *nn.Dropout
}

func (m *mlp) forward(s ebb.Scope, norm nn.Block, x ebb.Tensor) ebb.Tensor {
	return m.dropout.Forward(s, after(s, m.cProj, m.act, after(s, m.cFc, norm, x)))
}

// after applies l to the result of a cheap block. Training computes that result again
// for the gradient rather than keep it, which saves a third of a layer's activations.
func after(s ebb.Scope, l *nn.Linear, cheap nn.Block, x ebb.Tensor) ebb.Tensor {
	return s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return l.Forward(s, cheap.Forward(s, x)) })
}
