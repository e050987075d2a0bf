package llama

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// A layer is self-attention and then a gated feed-forward network. Here and below, fields have
// the names that checkpoints use, and x is [batch, time, width].
type layer struct {
	selfAttn                               attention
	mlp                                    mlp
	inputLayernorm, postAttentionLayernorm *nn.RMSNorm
}

func newLayer(c *config, w weights.Source, index int) layer {
	qkv, output, inner := w.WithBias(c.qkvBias), w.WithBias(c.outputBias), w.WithBias(c.mlpBias)
	a := attention{
		qProj:     qkv.Linear("self_attn.q_proj", c.Width, c.Heads*c.HeadWidth),
		kProj:     qkv.Linear("self_attn.k_proj", c.Width, c.Groups*c.HeadWidth),
		vProj:     qkv.Linear("self_attn.v_proj", c.Width, c.Groups*c.HeadWidth),
		oProj:     output.Linear("self_attn.o_proj", c.Heads*c.HeadWidth, c.Width),
		headWidth: c.HeadWidth,
		settings:  generate.Attention{Layer: index},
	}
	if c.headNorms {
		a.qNorm, a.kNorm = w.RMSNorm("self_attn.q_norm", c.HeadWidth, c.Epsilon), w.RMSNorm("self_attn.k_norm", c.HeadWidth, c.Epsilon)
	}
	if c.slides(index) {
		a.settings.Window = c.window
	}
	return layer{
		selfAttn: a,
		mlp: mlp{
			gateProj:   inner.Linear("mlp.gate_proj", c.Width, c.Inner),
			upProj:     inner.Linear("mlp.up_proj", c.Width, c.Inner),
			downProj:   inner.Linear("mlp.down_proj", c.Inner, c.Width),
			activation: modelconfig.Activation(c.Activation),
		},
		inputLayernorm:         w.RMSNorm("input_layernorm", c.Width, c.Epsilon),
		postAttentionLayernorm: w.RMSNorm("post_attention_layernorm", c.Width, c.Epsilon),
	}
}

// A step is a layer in one pass, as a block of an [nn.Sequential], which gives it a region.
type step struct {
	*layer
	in       *generate.Input
	rotation *rotation
}

func (l step) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	// A search runs each layer before it queues the next. The weights would otherwise push the
	// queue out of the processor's caches. A GPU is faster with the whole pass at once.
	if l.in.Positions != (ebb.Tensor{}) && s.Device() == ebb.CPU() {
		_ = s.Err() // x carries any error on
	}
	x = s.Add(l.selfAttn.forward(s, l.inputLayernorm.Forward(s, x), *l.in, *l.rotation), x)
	return s.Add(l.mlp.forward(s, l.postAttentionLayernorm.Forward(s, x), *l.in), x)
}

type attention struct {
	qProj, kProj, vProj, oProj *nn.Linear
	qNorm, kNorm               *nn.RMSNorm
	headWidth                  int
	settings                   generate.Attention
}

func (a *attention) forward(s ebb.Scope, x ebb.Tensor, in generate.Input, r rotation) ebb.Tensor {
	batch, time := x.Dim(0), x.Dim(1)
	heads := func(l *nn.Linear) ebb.Tensor { return s.Reshape(l.Forward(s, x), batch, time, -1, a.headWidth) }
	q, k := heads(a.qProj), heads(a.kProj)
	if a.qNorm != nil {
		q, k = a.qNorm.Forward(s, q), a.kNorm.Forward(s, k)
	}
	q, k = r.apply(s, q), r.apply(s, k)
	return a.oProj.Forward(s, s.Reshape(in.Attend(s, a.settings, q, k, heads(a.vProj)), batch, time, -1))
}

type mlp struct {
	gateProj, upProj, downProj *nn.Linear
	activation                 nn.Func
}

func (m *mlp) forward(s ebb.Scope, x ebb.Tensor, in generate.Input) ebb.Tensor {
	// A search gives positions and never trains. In this order, each step fuses with its product.
	if in.Positions != (ebb.Tensor{}) {
		gate := m.activation(s, m.gateProj.Forward(s, x))
		return m.downProj.Forward(s, s.Mul(m.upProj.Forward(s, x), gate))
	}
	// Computing those steps again for the gradient is cheap, and saves a third of a layer's activations.
	gate, up := m.gateProj.Forward(s, x), m.upProj.Forward(s, x)
	return s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return m.downProj.Forward(s, s.Mul(m.activation(s, gate), up)) })
}

// A rotation has the cosine and sine of each token's angles, which broadcast to [batch, time, heads, width/2].
type rotation struct {
	cos, sin ebb.Tensor
	opts     ebb.RotaryOptions
}

func (r rotation) apply(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Rotary(x, r.cos, r.sin, r.opts)
}
