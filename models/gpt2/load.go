package gpt2

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// An Option changes how a model is held or trains.
type Option func(*options)

type options struct {
	seed          uint64
	checkpointing bool
	weights       nn.Precision
}

// WithWeights holds the model's matrices as Float16 or Int8 in place of Float32, the
// default. They are rounded as they load, and count against the budget. Decoding then
// reads a half or a quarter as much, and all arithmetic stays in Float32. Training or
// saving such a model fails with [errors.ErrUnsupported].
func WithWeights(dt ebb.DType) Option {
	return func(o *options) { o.weights = cmp.Or(dt, ebb.Float32) }
}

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
	m := &Model{options: options{weights: ebb.Float32}}
	for _, apply := range opts {
		if apply != nil {
			apply(&m.options)
		}
	}
	if err := m.load(ctx, s, repo); err != nil {
		return nil, fmt.Errorf("loading GPT-2: %w", err)
	}
	if m.options.weights == ebb.Float32 { // others cannot be saved
		m.origin.ReadCompanions(ctx)
	}
	nn.Eval(m)
	return m, nil
}

func (m *Model) load(ctx context.Context, s ebb.Scope, repo *hub.Repo) (err error) {
	if m.config, err = loadConfig(ctx, repo); err == nil {
		m.origin = pretrained.New(pretrained.Description{Network: m, Suffix: "LMHeadModel", Config: m.config.all, Companions: pretrained.ChatFiles})
		m.scope, err = weights.Load(ctx, s, repo, weights.Options{Name: "gpt2", Type: m.options.weights, Origin: m.origin}, m.build)
	}
	return err
}

func (m *Model) build(w weights.Source) {
	c, t := &m.config, &m.transformer
	width, inner := c.Width, c.inner()
	random := ebb.NewGenerator(m.options.seed)
	w.TrimPrefix("transformer.")

	t.wte, m.lmHead, c.Tied = w.TokenTables("wte", "lm_head", c.Vocabulary, width, c.Tied)
	t.wpe.Weight = w.Tensor("wpe.weight", c.Context, width)
	t.drop = nn.NewDropout(random, c.EmbeddingDropout)
	for i := range c.Layers {
		w := w.In("h.%d", i)
		t.h = append(t.h, block{
			ln1: w.LayerNorm("ln_1", width, c.Epsilon),
			attn: attention{
				cAttn:        w.TransposedLinear("attn.c_attn", width, 3*width),
				cProj:        w.TransposedLinear("attn.c_proj", width, width),
				attnDropout:  c.AttentionDropout,
				residDropout: nn.NewDropout(random, c.ResidualDropout),
				layer:        i, heads: c.Heads, scale: c.attentionScale(i),
			},
			ln2: w.LayerNorm("ln_2", width, c.Epsilon),
			mlp: mlp{
				cFc:     w.TransposedLinear("mlp.c_fc", width, inner),
				cProj:   w.TransposedLinear("mlp.c_proj", inner, width),
				act:     modelconfig.Activation(c.Activation),
				dropout: nn.NewDropout(random, c.ResidualDropout),
			},
		})
	}
	w.RefuseUnused("h.", ".attn.bias", ".attn.masked_bias") // older files store the causal mask
	t.lnF = w.LayerNorm("ln_f", width, c.Epsilon)
}

// Family loads GPT-2 for package models.
var Family = modelconfig.LanguageModels(modelTypes, loadConfig, func(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts task.Options) (*Model, error) {
	return Load(ctx, s, repo, func(o *options) { o.weights = cmp.Or(opts.Weights, o.weights) })
})
