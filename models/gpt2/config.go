package gpt2

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
)

var modelTypes = []string{"gpt2"}

const defaultEndToken = 50256

// A config is the part of config.json that changes what the model computes.
type config struct {
	Architectures []string `json:"architectures"`

	Vocabulary int  `json:"vocab_size"`
	Context    int  `json:"n_positions"`
	Width      int  `json:"n_embd"`
	Layers     int  `json:"n_layer"`
	Heads      int  `json:"n_head"`
	Inner      *int `json:"n_inner"`

	Activation   string  `json:"activation_function"`
	Epsilon      float64 `json:"layer_norm_epsilon"`
	ScaleByWidth bool    `json:"scale_attn_weights"`
	ScaleByLayer bool    `json:"scale_attn_by_inverse_layer_idx"`
	Tied         bool    `json:"tie_word_embeddings"`

	EmbeddingDropout float64 `json:"embd_pdrop"`
	ResidualDropout  float64 `json:"resid_pdrop"`
	AttentionDropout float64 `json:"attn_pdrop"`

	generation modelconfig.Generation
	// all holds every key of the file, for saving.
	all map[string]json.RawMessage
}

// languageModels are the classes whose checkpoints predict the next token.
var languageModels = []string{"GPT2LMHeadModel", "GPT2Model", "GPT2DoubleHeadsModel"}

func loadConfig(ctx context.Context, repo *hub.Repo) (config, error) {
	// A key that is left out has the value that transformers gives it.
	c := config{
		Vocabulary: 50257, Context: 1024, Width: 768, Layers: 12, Heads: 12,
		Activation: "gelu_new", Epsilon: 1e-5, ScaleByWidth: true, Tied: true,
		EmbeddingDropout: 0.1, ResidualDropout: 0.1, AttentionDropout: 0.1,
	}
	var file *jsonfile.Settings
	if err := modelconfig.Read(ctx, repo, modelTypes, func(s *jsonfile.Settings, _ string) { file = s; c.read(s) }, c.check); err != nil {
		return c, err
	}
	var err error
	c.generation, err = modelconfig.ReadGeneration(ctx, repo, file, c.Vocabulary, defaultEndToken)
	return c, err
}

func (c *config) read(s *jsonfile.Settings) {
	c.all = s.Raw()
	s.Decode(c)
	// The names that other architectures use win over GPT-2's own.
	s.Take("hidden_size", &c.Width)
	s.Take("max_position_embeddings", &c.Context)
	s.Take("num_attention_heads", &c.Heads)
	s.Take("num_hidden_layers", &c.Layers)
	s.Only("is_causal", "true")
	// Attention is computed in Float32 already.
	s.Ignore(`reorder_and_upcast_attn n_ctx is_decoder
		summary_type summary_use_proj summary_activation summary_proj_to_labels summary_first_dropout`)
}

func (c *config) check() error {
	if len(c.Architectures) > 0 && !slices.Contains(languageModels, c.Architectures[0]) {
		return fmt.Errorf("the architecture %q is not a language model: %w", c.Architectures[0], errors.ErrUnsupported)
	}
	return cmp.Or(
		modelconfig.CheckActivation("activation_function", c.Activation),
		modelconfig.CheckFraction("layer_norm_epsilon", c.Epsilon),
		modelconfig.CheckFraction("embd_pdrop", c.EmbeddingDropout),
		modelconfig.CheckFraction("attn_pdrop", c.AttentionDropout),
		modelconfig.CheckFraction("resid_pdrop", c.ResidualDropout),
		modelconfig.CheckSize("vocab_size", modelconfig.MaxTableRows, c.Vocabulary),
		modelconfig.CheckSize("n_positions", modelconfig.MaxTableRows, c.Context),
		modelconfig.CheckHeads("n_embd", c.Width, "n_head", c.Heads),
		modelconfig.CheckSize("n_layer", modelconfig.MaxLayers, c.Layers),
		modelconfig.CheckSize("n_inner", modelconfig.MaxInner, c.inner()),
	)
}

// inner returns the width of the feed-forward layers.
func (c *config) inner() int {
	if c.Inner == nil {
		return 4 * c.Width
	}
	return *c.Inner
}

// attentionScale returns what multiplies a layer's attention scores.
func (c *config) attentionScale(layer int) float64 {
	scale := 1.0
	if c.ScaleByWidth {
		scale /= math.Sqrt(float64(c.Width / c.Heads))
	}
	if c.ScaleByLayer {
		scale /= float64(layer + 1)
	}
	return scale
}
