package bert

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/modelconfig"
)

// Limits, far above those of any published BERT.
const (
	maxLayers    = 1 << 10
	maxWidth     = 1 << 18
	maxTableRows = 1 << 24
)

// A config is the part of config.json that changes what the model computes.
type config struct {
	Architectures []string `json:"architectures"`

	Vocabulary int `json:"vocab_size"`
	Positions  int `json:"max_position_embeddings"`
	Types      int `json:"type_vocab_size"`
	Width      int `json:"hidden_size"`
	Layers     int `json:"num_hidden_layers"`
	Heads      int `json:"num_attention_heads"`
	Inner      int `json:"intermediate_size"`

	Activation string  `json:"hidden_act"`
	Epsilon    float64 `json:"layer_norm_eps"`
	Causal     bool    `json:"is_decoder"` // unless is_causal says otherwise

	// For a reranker.
	Labels          map[string]any `json:"id2label"`
	LabelCount      int            `json:"num_labels"`
	scoreActivation string
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}

func loadConfig(ctx context.Context, repo *hub.Repo) (*config, error) {
	// A key that is left out has the value that transformers gives it.
	c := &config{
		Vocabulary: 30522, Positions: 512, Types: 2, Width: 768, Layers: 12, Heads: 12, Inner: 3072,
		Activation: "gelu", Epsilon: 1e-12,
	}
	return c, modelconfig.Read(ctx, repo, "bert", c.read, c.check)
}

func (c *config) read(s *jsonfile.Settings) {
	s.Decode(c)
	s.Only("position_embedding_type", `"absolute"`)
	if s.Take("is_causal", &c.Causal) && c.Causal {
		// Python's other kinds of attention disregard is_causal.
		s.Only("attn_implementation", `"sdpa"`)
	}
	s.Take("sbert_ce_default_activation_function", &c.scoreActivation)
	own := s.Object("sentence_transformers")
	if own.IsNull("activation_fn") {
		c.scoreActivation = ""
	}
	own.Take("activation_fn", &c.scoreActivation)
	own.Ignore("version")
	// There is no dropout. The rest are left over from Google's checkpoints, and nothing reads them.
	s.Ignore(`hidden_dropout_prob attention_probs_dropout_prob classifier_dropout
		directionality pooler_fc_size pooler_num_attention_heads pooler_num_fc_layers pooler_size_per_head pooler_type`)
}

func (c *config) check() error {
	switch {
	case modelconfig.Activation(c.Activation) == nil:
		return modelconfig.UnknownActivation("hidden_act", c.Activation)
	case c.Epsilon < 0 || c.Epsilon > 1:
		return fmt.Errorf("layer_norm_eps is %v, and must be from 0 to 1", c.Epsilon)
	}
	if err := cmp.Or(
		modelconfig.CheckSize("vocab_size", maxTableRows, c.Vocabulary),
		modelconfig.CheckSize("max_position_embeddings", maxTableRows, c.Positions),
		modelconfig.CheckSize("type_vocab_size", maxTableRows, c.Types),
		modelconfig.CheckSize("hidden_size", maxWidth, c.Width),
		modelconfig.CheckSize("num_hidden_layers", maxLayers, c.Layers),
		modelconfig.CheckSize("num_attention_heads", maxWidth, c.Heads),
		modelconfig.CheckSize("intermediate_size", 4*maxWidth, c.Inner),
	); err != nil {
		return err
	}
	if c.Width%c.Heads != 0 {
		return fmt.Errorf("hidden_size, %d, is not a multiple of num_attention_heads, %d", c.Width, c.Heads)
	}
	return nil
}

// classifier is the architecture of a reranker.
const classifier = "BertForSequenceClassification"

func (c *config) architecture() string {
	if len(c.Architectures) == 0 {
		return "BertModel"
	}
	return c.Architectures[0]
}
