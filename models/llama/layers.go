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
	inputLayernorm, postAttentionLayernorm rmsNorm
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
		a.qNorm, a.kNorm = newNorm(c, w, "self_attn.q_norm", c.HeadWidth), newNorm(c, w, "self_attn.k_norm", c.HeadWidth)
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
		inputLayernorm:         newNorm(c, w, "input_layernorm", c.Width),
		postAttentionLayernorm: newNorm(c, w, "post_attention_layernorm", c.Width),
	}
}

func (l *layer) forward(s ebb.Scope, x ebb.Tensor, in generate.Input, r rotation) ebb.Tensor {
	x = s.Add(l.selfAttn.forward(s, l.inputLayernorm.forward(s, x), in, r), x)
	return s.Add(l.mlp.forward(s, l.postAttentionLayernorm.forward(s, x)), x)
}

type attention struct {
	qProj, kProj, vProj, oProj *nn.Linear
	qNorm, kNorm               rmsNorm
	headWidth                  int
	settings                   generate.Attention
}

func (a *attention) forward(s ebb.Scope, x ebb.Tensor, in generate.Input, r rotation) ebb.Tensor {
	batch, time := x.Dim(0), x.Dim(1)
	heads := func(l *nn.Linear) ebb.Tensor { return s.Reshape(l.Forward(s, x), batch, time, -1, a.headWidth) }
	q := r.apply(s, a.qNorm.forward(s, heads(a.qProj)))
	k := r.apply(s, a.kNorm.forward(s, heads(a.kProj)))
	return a.oProj.Forward(s, s.Reshape(in.Attend(s, a.settings, q, k, heads(a.vProj)), batch, time, -1))
}

type mlp struct {
	gateProj, upProj, downProj *nn.Linear
	activation                 nn.Func
}

func (m *mlp) forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	gate := m.activation(s, m.gateProj.Forward(s, x))
	return m.downProj.Forward(s, s.Mul(m.upProj.Forward(s, x), gate))
}

// An rmsNorm with no weight does nothing.
type rmsNorm struct {
	weight  ebb.Tensor
	epsilon float64
}

func newNorm(c *config, w weights.Source, name string, width int) rmsNorm {
	return rmsNorm{w.Tensor(name+".weight", width), c.Epsilon}
}

func (n *rmsNorm) forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	if n.weight == (ebb.Tensor{}) {
		return x
	}
	return s.Mul(s.Div(x, s.Unsqueeze(s.Sqrt(s.AddScalar(s.Mean(s.Mul(x, x), -1), n.epsilon)), -1)), n.weight)
}

// A rotation has the cosine and sine of each token's angles, which broadcast to [batch, time, heads, width/2].
type rotation struct{ cos, sin ebb.Tensor }

func (r rotation) apply(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	half := x.Dim(3) / 2
	a, b := s.Slice(x, 3, 0, half), s.Slice(x, 3, half, 2*half)
	return s.Concat(3, s.Sub(s.Mul(a, r.cos), s.Mul(b, r.sin)), s.Add(s.Mul(b, r.cos), s.Mul(a, r.sin)))
}
