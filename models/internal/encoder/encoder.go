// Package encoder is the transformer that every text and image encoder configures.
package encoder

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
)

var none ebb.Tensor

// An Encoder is a stack of layers. It has no dropout, and is safe for concurrent use.
type Encoder struct {
	Layers     []Layer
	Heads      int
	Activation nn.Func
	// PreNorm puts a layer's norms before attention and the feed-forward network, as in ViT.
	// Otherwise they follow each residual sum, as in BERT.
	PreNorm   bool
	FinalNorm *nn.LayerNorm // or nil
	// Gated splits the result of Up in two, and multiplies the activated first half by the second.
	Gated  bool
	Causal bool
	// Bias, unless it is nil, returns what is added to the attention scores: [heads, length,
	// length]. Its top left corner must serve for shorter sequences.
	Bias func(s ebb.Scope, length int) ebb.Tensor
}

// A Layer is self-attention and then a feed-forward network.
type Layer struct {
	Query, Key, Value *nn.Linear
	QKV               *nn.Linear // those three in one, in place of them
	Output            *nn.Linear
	Up, Down          *nn.Linear
	Gate              *nn.Linear // unless it is nil, its activated result multiplies that of Up

	// A norm may be nil, and a scale, which multiplies what is added to the residual, the zero Tensor.
	AttentionNorm, FeedForwardNorm   *nn.LayerNorm
	AttentionScale, FeedForwardScale ebb.Tensor

	// Window, unless it is 0, is how far to either side a token sees.
	Window int
	// RotaryBase, unless it is 0, is the base of rotary position embeddings.
	RotaryBase float64
}

// Forward turns the embeddings of a batch into its last states, both [tokens, width].
func (e *Encoder) Forward(s ebb.Scope, x ebb.Tensor, b *Batch) ebb.Tensor {
	return e.run(s, x, b, false)
}

// Firsts is Forward for the first token of each sequence alone, [sequences, width]. That spares
// most of the last layer.
func (e *Encoder) Firsts(s ebb.Scope, x ebb.Tensor, b *Batch) ebb.Tensor {
	return e.run(s, x, b, true)
}

// A pass is what all the layers of one call share.
type pass struct {
	*Encoder
	batch *Batch
	bias  ebb.Tensor
}

func (e *Encoder) run(s ebb.Scope, x ebb.Tensor, b *Batch, firsts bool) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		p := pass{Encoder: e, batch: b}
		if e.Bias != nil {
			p.bias = e.Bias(s, b.Longest())
		}
		return normalize(s, e.FinalNorm, p.after(s, len(e.Layers), x, firsts))
	})
}

// after returns the states after n layers. Nested regions drop each layer's input as
// Steps would, and unlike its carried variable they allocate nothing.
func (p pass) after(s ebb.Scope, n int, embeddings ebb.Tensor, firsts bool) ebb.Tensor {
	if n == 0 {
		return embeddings
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		l, x := &p.Layers[n-1], p.after(s, n-1, embeddings, false)
		attended := p.attention(s, l, p.before(s, l.AttentionNorm, x), firsts)
		if firsts {
			x = p.batch.Firsts(s, x)
		}
		x = p.residual(s, x, attended, l.AttentionScale, l.AttentionNorm)
		return p.residual(s, x, p.feedForward(s, l, p.before(s, l.FeedForwardNorm, x)), l.FeedForwardScale, l.FeedForwardNorm)
	})
}

func (e *Encoder) feedForward(s ebb.Scope, l *Layer, x ebb.Tensor) ebb.Tensor {
	if l.Gate != nil {
		gate := e.Activation(s, l.Gate.Forward(s, x))
		return l.Down.Forward(s, s.Mul(l.Up.Forward(s, x), gate))
	}
	up := l.Up.Forward(s, x)
	if !e.Gated {
		return l.Down.Forward(s, e.Activation(s, up))
	}
	half := up.Dim(1) / 2
	return l.Down.Forward(s, s.Mul(e.Activation(s, s.Slice(up, 1, 0, half)), s.Slice(up, 1, half, 2*half)))
}

func (e *Encoder) before(s ebb.Scope, norm *nn.LayerNorm, x ebb.Tensor) ebb.Tensor {
	if !e.PreNorm {
		return x
	}
	return normalize(s, norm, x)
}

func (e *Encoder) residual(s ebb.Scope, x, y, scale ebb.Tensor, norm *nn.LayerNorm) ebb.Tensor {
	if scale != none {
		y = s.Mul(y, scale)
	}
	if e.PreNorm {
		return s.Add(y, x)
	}
	return normalize(s, norm, s.Add(y, x))
}

func normalize(s ebb.Scope, norm *nn.LayerNorm, x ebb.Tensor) ebb.Tensor {
	if norm == nil {
		return x
	}
	return norm.Forward(s, x)
}
