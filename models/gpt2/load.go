package gpt2

import (
	"context"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/modelconfig"
	"github.com/ebbml/ebb/internal/weights"
	"github.com/ebbml/ebb/nn"
)

// An Option changes how a model is held or trains.
type Option func(*options)

type options struct {
	seed          uint64
	checkpointing bool
	weights       ebb.DType
}

// WithWeights holds the model's matrices as Float16 or Int8 in place of Float32, the
// default. They are rounded as they load, and count against the budget. Decoding then
// reads a half or a quarter as much, and all arithmetic stays in Float32. Training or
// saving such a model fails with [errors.ErrUnsupported].
func WithWeights(dt ebb.DType) Option { return func(o *options) { o.weights = dt } }

// WithSeed seeds the model's dropout. The default is 0.
func WithSeed(seed uint64) Option { return func(o *options) { o.seed = seed } }

// WithCheckpointing makes training keep only each layer's input, and compute the rest
// again for the gradient, as [ebb.Scope.Checkpoint] does. The results are the same.
func WithCheckpointing() Option { return func(o *options) { o.checkpointing = true } }

// Load reads a model's config.json and safetensors weights, and downloads them
// first if need be. The weights live until s or the model closes. Float32 ones
// cost no budget, and other floats are cast to Float32. Later changes to the files
// do not affect them. They require no gradient until an optimizer is given them.
//
// For another architecture, or a feature that this package lacks, the error
// matches [errors.ErrUnsupported], and no weights are downloaded.
func Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...Option) (*Model, error) {
	m := &Model{source: repo, options: options{weights: ebb.Float32}}
	for _, apply := range opts {
		if apply != nil {
			apply(&m.options)
		}
	}
	if err := m.load(ctx, s); err != nil {
		return nil, fmt.Errorf("loading GPT-2: %w", err)
	}
	if m.options.weights == ebb.Float32 { // others cannot be saved
		m.keepCompanions(ctx)
	}
	nn.Eval(m)
	return m, nil
}

func (m *Model) load(ctx context.Context, s ebb.Scope) error {
	if dt := m.options.weights; dt != ebb.Float32 && dt != ebb.Float16 && dt != ebb.Int8 {
		return fmt.Errorf("%w: weights can be float32, float16 or int8, not %v", ebb.ErrDType, dt)
	}
	var err error
	if m.config, err = loadConfig(ctx, m.source); err != nil {
		return err
	}
	m.scope, err = weights.Load(ctx, s, m.source, "gpt2", "transformer.", m.build)
	return err
}

func (m *Model) build(f *weights.File) {
	c, t := &m.config, &m.transformer
	width, inner := c.Width, c.inner()
	random := ebb.NewGenerator(m.options.seed)
	linear := func(name string, in, out int) conv1D { return m.takeLinear(f, name, in, out) }
	if m.options.weights != ebb.Float32 {
		f.Unmapped()
	}

	embeddings := "wte.weight"
	if c.Tied && !f.Has(embeddings) && f.Has("lm_head.weight") {
		embeddings = "lm_head.weight" // a file may keep either name of a tied pair
	}
	// As in transformers, a head that differs from the embeddings is not thrown away.
	if c.Tied && f.Has("wte.weight") && f.Has("lm_head.weight") {
		c.Tied = m.headIsEmbeddings(f)
	}
	t.wte = m.takeTable(f, embeddings)
	t.wpe.Weight = f.Take("wpe.weight", c.Context, width)
	t.drop = nn.NewDropout(random, c.EmbeddingDropout)
	for i := range c.Layers {
		h := fmt.Sprintf("h.%d.", i)
		t.h = append(t.h, block{
			ln1: f.LayerNorm(h+"ln_1", width, c.Epsilon),
			attn: attention{
				cAttn:        linear(h+"attn.c_attn", width, 3*width),
				cProj:        linear(h+"attn.c_proj", width, width),
				attnDropout:  c.AttentionDropout,
				residDropout: nn.NewDropout(random, c.ResidualDropout),
				layer:        i, heads: c.Heads, scale: c.attentionScale(i),
			},
			ln2: f.LayerNorm(h+"ln_2", width, c.Epsilon),
			mlp: mlp{
				cFc:     linear(h+"mlp.c_fc", width, inner),
				cProj:   linear(h+"mlp.c_proj", inner, width),
				act:     modelconfig.Activation(c.Activation),
				dropout: nn.NewDropout(random, c.ResidualDropout),
			},
		})
	}
	f.RefuseUnused("h.", ".attn.bias", ".attn.masked_bias") // older files store the causal mask
	t.lnF = f.LayerNorm("ln_f", width, c.Epsilon)
	m.lmHead = t.wte.head()
	if !c.Tied {
		own := m.takeTable(f, "lm_head.weight")
		m.lmHead = own.head()
	}
}

// headIsEmbeddings compares the two a few rows at a time, so that it needs little memory.
func (m *Model) headIsEmbeddings(f *weights.File) bool {
	const rows = 64
	c, same := &m.config, true
	f.Derive(func(s ebb.Scope) ebb.Tensor {
		head, table := f.Read(s, "lm_head.weight", c.Vocabulary, c.Width), f.Read(s, "wte.weight", c.Vocabulary, c.Width)
		for start := 0; start < c.Vocabulary && same && !f.Failed(); start += rows {
			part := func(s ebb.Scope, t ebb.Tensor) ebb.Tensor { return s.Slice(t, 0, start, min(start+rows, c.Vocabulary)) }
			if err := s.Do(func(s ebb.Scope) (err error) {
				same, err = ebb.Item[bool](s.All(s.Equal(part(s, head), part(s, table))))
				return err
			}); err != nil {
				return s.Fail("GPT-2", err)
			}
		}
		return s.Zeros(ebb.Float32, 0) // there is nothing to keep
	})
	return same
}

func (m *Model) takeLinear(f *weights.File, name string, in, out int) conv1D {
	if m.options.weights == ebb.Float32 {
		return conv1D{weight: f.Take(name+".weight", in, out), bias: f.Take(name+".bias", out)}
	}
	narrow := roundLinear(f, m.options.weights, func(s ebb.Scope) ebb.Tensor { return f.Read(s, name+".weight", in, out) })
	return conv1D{weight: withheld(), bias: f.Take(name+".bias", out), narrow: narrow}
}

func (m *Model) takeTable(f *weights.File, name string) (t tokenTable) {
	c := &m.config
	if m.options.weights == ebb.Float32 {
		t.Weight = f.Take(name, c.Vocabulary, c.Width)
		return t
	}
	t.Weight = withheld()
	t.narrow = roundTable(f, m.options.weights, func(s ebb.Scope) ebb.Tensor { return f.Read(s, name, c.Vocabulary, c.Width) })
	return t
}
