// Package llama is the decoder of Llama, Mistral, Qwen2 and Qwen3, for checkpoints in the
// Hugging Face format, such as HuggingFaceTB/SmolLM2-360M-Instruct, and for GGUF files.
//
// A [Model] gives logits by itself, and text through package generate.
package llama

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// A Model is a loaded decoder, whose parameters have the names that transformers gives them.
// It is safe for concurrent use, except while it is trained.
type Model struct {
	config      *config
	scope       ebb.Scope  // owns the weights
	frequencies ebb.Tensor `nn:"-"`
	origin      *pretrained.Origin

	tokens *nn.Embedding `nn:"model.embed_tokens"`
	layers []layer       `nn:"model.layers"`
	norm   *nn.RMSNorm   `nn:"model.norm"`
	lmHead *nn.Linear
}

var (
	_ generate.Model = (*Model)(nil)
	_ nn.Block       = (*Model)(nil)
)

var errNotLoaded = errors.New("the model was never loaded; use llama.Load")

var errScaledGGUF = fmt.Errorf("this GGUF file scales its rotary frequencies in a way that config.json cannot say; "+
	"save the adapter, and merge it into the model that the file was made from: %w", errors.ErrUnsupported)

// Family loads these decoders for package models.
var Family = modelconfig.LanguageModels(modelTypes, loadConfig, func(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts task.Options) (*Model, error) {
	return Load(ctx, s, repo, opts)
})

// Load reads a model's config.json and weights, and downloads them first if need be. The
// weights live until s or the model closes. Those that are stored in 16 bits or in blocks stay so,
// unless [task.WithWeights] says otherwise. Only Float32 weights can be trained in full, and package
// lora trains any.
//
// For another architecture, or a feature that this package lacks, the error
// matches [errors.ErrUnsupported], and no weights are downloaded.
func Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (*Model, error) {
	o, optionErr := task.Collect(opts...)
	c, err := loadConfig(ctx, repo)
	m := &Model{config: c}
	if err = cmp.Or(optionErr, err); err == nil {
		m.origin = pretrained.New(pretrained.Description{
			Network: m, Suffix: "ForCausalLM", Config: c.all, Companions: pretrained.ChatFiles, Interleaved: map[*nn.Linear]int{},
		})
		m.scope, err = weights.Load(ctx, s, repo, weights.Options{Name: "llama", Type: o.Weights, KeepHalf: true, Origin: m.origin}, m.build)
	}
	if err != nil {
		return nil, fmt.Errorf("loading the language model: %w", err)
	}
	return m, nil
}

func (m *Model) build(w weights.Source) {
	c := m.config
	w.TrimPrefix("model.")
	m.tokens, m.lmHead, c.Tied = w.TokenTables("embed_tokens", "lm_head", c.Vocabulary, c.Width, c.Tied)
	for i := 0; i < c.Layers && !w.Failed(); i++ {
		m.layers = append(m.layers, newLayer(c, w.In("layers.%d", i), i))
		if a := &m.layers[i].selfAttn; c.adjacentPairs {
			m.origin.Interleaved[a.qProj], m.origin.Interleaved[a.kProj] = c.HeadWidth, c.HeadWidth
		}
	}
	m.norm = w.RMSNorm("norm", c.Width, c.Epsilon)
	m.frequencies = w.Derive(func(s ebb.Scope) ebb.Tensor {
		frequencies := ebb.FromSlice(s, c.rotary.frequencies(c.HeadWidth), -1)
		// A GGUF file holds Llama 3's scaling as a divisor for each frequency.
		if divisors := "rope_freqs.weight"; w.Has(divisors) {
			m.origin.Restore = func(pretrained.Weights) error { return errScaledGGUF }
			return s.Div(frequencies, w.Read(s, divisors, c.HeadWidth/2))
		}
		return frequencies
	})
	w.RefuseUnused("", "rotary_emb.inv_freq")
}

func (m *Model) loaded() bool { return m != nil && m.lmHead != nil }

// Forward returns the logits [batch, time, vocabulary] of the token that follows each of ids [batch, time].
func (m *Model) Forward(s ebb.Scope, ids ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor { return m.Head(s, m.Hidden(s, generate.Input{IDs: ids})) })
}

// Hidden returns the last hidden states, [batch, time, width].
func (m *Model) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	switch time := in.IDs.Dim(1); {
	case !m.loaded():
		return s.Fail("Llama", errNotLoaded, in.IDs)
	case in.IDs.Rank() != 2:
		return s.Fail("Llama", fmt.Errorf("%w: the ids must be [batch, time]", ebb.ErrShape), in.IDs)
	case time > m.config.Context && in.Positions == (ebb.Tensor{}):
		return s.Fail("Llama", fmt.Errorf("%w: %d tokens do not fit in the model's context of %d", ebb.ErrIndex, time, m.config.Context), in.IDs)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		r, blocks := m.rotation(s, in), nn.Sequential{m.tokens}
		for i := range m.layers {
			blocks = append(blocks, step{&m.layers[i], &in, &r})
		}
		return append(blocks, m.norm).Forward(s, in.IDs)
	})
}

func (m *Model) rotation(s ebb.Scope, in generate.Input) rotation {
	positions := in.Positions
	if positions == (ebb.Tensor{}) {
		positions = s.Arange(ebb.Float32, 0, float64(in.IDs.Dim(1)), 1)
	}
	angles := s.Mul(s.Unsqueeze(s.Unsqueeze(s.Cast(positions, ebb.Float32), -1), -1), m.frequencies)
	amplitude := m.config.rotary.amplitude()
	return rotation{s.Scale(s.Cos(angles), amplitude), s.Scale(s.Sin(angles), amplitude), ebb.RotaryOptions{Interleaved: m.config.adjacentPairs}}
}

// Head turns hidden states [..., width] into logits [..., vocabulary].
func (m *Model) Head(s ebb.Scope, hidden ebb.Tensor) ebb.Tensor {
	if !m.loaded() {
		return s.Fail("Llama", errNotLoaded, hidden)
	}
	return m.lmHead.Forward(s, hidden)
}

// Spec returns the model's sizes, and the settings of its generation_config.json.
func (m *Model) Spec() generate.Spec {
	if !m.loaded() {
		return generate.Spec{}
	}
	c, floatBytes := m.config, int64(ebb.Float32.Size())
	attention := (4*c.Heads + 3*c.Groups + 2) * c.HeadWidth
	work := 3*c.Width + max(attention, 2*c.Inner)
	if m.origin.Adapter != nil {
		work += max(c.Inner, c.Width, c.Heads*c.HeadWidth) // for an update, before it is added
	}
	return generate.Spec{
		Vocabulary: c.Vocabulary,
		Context:    c.Context,
		EndTokens:  slices.Clone(c.generation.EndTokens),
		Settings:   c.generation.Settings,
		Layers:     c.Layers,
		Width:      c.Width,
		CacheBytes: 2 * int64(c.Layers) * int64(c.Groups*c.HeadWidth) * floatBytes,
		// The residual and two more states, with the work of attention or the inner layers.
		WorkBytes: int64(work) * floatBytes,
	}
}

// Close frees the weights before the scope that [Load] was given closes. Work
// that still needs them fails with [ebb.ErrReleased].
func (m *Model) Close() error {
	if !m.loaded() {
		return errNotLoaded
	}
	return m.scope.Close()
}
