package bert

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
)

var modelTypes = slices.Sorted(maps.Keys(families))

// A config is the part of config.json that changes what the model computes.
type config struct {
	Architectures []string `json:"architectures"`

	Vocabulary int `json:"vocab_size"`
	Positions  int `json:"max_position_embeddings"`
	Width      int `json:"hidden_size"`
	Layers     int `json:"num_hidden_layers"`
	Heads      int `json:"num_attention_heads"`
	Inner      int `json:"intermediate_size"`

	family     family
	activation string
	epsilon    float64
	causal     bool
	gated      bool // the inner layer is twice as wide before its gate
	biased     bool // attention has a bias for each pair of tokens
	types      int  // of tokens, or 0 for a model that has none
	// firstPosition is the row of the position table for a text's first token. If it is not 0,
	// the row before it is for padding, and has the number of the padding token.
	firstPosition int

	// export, if it is set, loads what runs in place of the model's own weights, and there is no family.
	export       func(ebb.Scope) (ExportedEncoder, error)
	masksPadding bool

	labels          modelconfig.Labels
	scoreActivation string                     // of a reranker
	all             map[string]json.RawMessage // every key of the file, for saving
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}

func loadConfig(ctx context.Context, repo *hub.Repo) (*config, error) {
	// A key that is left out has the value that transformers gives it.
	c := &config{Vocabulary: 30522, Positions: 512, Width: 768, Layers: 12, Heads: 12, Inner: 3072, activation: "gelu", epsilon: 1e-12}
	return c, modelconfig.Read(ctx, repo, modelTypes, c.read, c.check)
}

func (c *config) read(s *jsonfile.Settings, modelType string) {
	c.family, c.all = families[modelType](), s.Raw()
	c.family.read(c, s)
	c.readHead(s)
	s.Ignore("hidden_dropout_prob attention_probs_dropout_prob classifier_dropout") // there is no dropout
}

func (c *config) readHead(s *jsonfile.Settings) {
	c.labels = modelconfig.ReadLabels(s)
	s.Take("sbert_ce_default_activation_function", &c.scoreActivation)
	own := s.Object("sentence_transformers")
	if own.IsNull("activation_fn") {
		c.scoreActivation = ""
	}
	own.Take("activation_fn", &c.scoreActivation)
	own.Ignore("version")
}

func (c *config) check() error {
	return cmp.Or(
		c.family.check(c),
		modelconfig.CheckSize("vocab_size", modelconfig.MaxTableRows, c.Vocabulary),
		modelconfig.CheckSize("max_position_embeddings", modelconfig.MaxTableRows, c.Positions),
		modelconfig.CheckHeads("hidden_size", c.Width, "num_attention_heads", c.Heads),
		modelconfig.CheckSize("num_hidden_layers", modelconfig.MaxLayers, c.Layers),
		modelconfig.CheckSize("intermediate_size", modelconfig.MaxInner, c.Inner),
	)
}

// maxTokens returns the length of the longest text that the model takes.
func (c *config) maxTokens() int { return c.Positions - c.firstPosition }

func (c *config) architecture() string {
	if len(c.Architectures) == 0 {
		return "BertModel"
	}
	return c.Architectures[0]
}

// A head is what a checkpoint has on top of its encoder, by the end of its architecture's name.
type head string

const (
	noHead       head = ""
	sequenceHead head = "ForSequenceClassification"
	tokenHead    head = "ForTokenClassification"
	spanHead     head = "ForQuestionAnswering"
)

// logits returns how many the head gives for a text, or for a token.
func (c *config) logits() int {
	if c.head() == spanHead {
		return 2
	}
	return c.labels.Count
}

func (c *config) head() head {
	for _, h := range []head{sequenceHead, tokenHead, spanHead} {
		if strings.HasSuffix(c.architecture(), string(h)) {
			return h
		}
	}
	return noHead
}
