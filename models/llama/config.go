package llama

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/gguf"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
)

// A config is the part of config.json that changes what the model computes.
type config struct {
	Architectures []string `json:"architectures"`

	Vocabulary int `json:"vocab_size"`
	Context    int `json:"max_position_embeddings"`
	Width      int `json:"hidden_size"`
	Inner      int `json:"intermediate_size"`
	Layers     int `json:"num_hidden_layers"`
	Heads      int `json:"num_attention_heads"`
	Groups     int `json:"num_key_value_heads"`
	HeadWidth  int `json:"head_dim"`

	Activation string  `json:"hidden_act"`
	Epsilon    float64 `json:"rms_norm_eps"`
	Tied       bool    `json:"tie_word_embeddings"`

	qkvBias, outputBias, mlpBias bool
	headNorms                    bool // of queries and keys
	window                       int  // or 0
	slides                       func(layer int) bool
	rotary                       rotary
	adjacentPairs                bool // whether the rows of queries and keys were reordered so
	endToken                     int  // by default, or -1
	generation                   modelconfig.Generation
	all                          map[string]json.RawMessage // every key of the file, for saving
}

// families sets each architecture's defaults, which are those of transformers, and reads its own keys.
var families = map[string]func(c *config, s *jsonfile.Settings){
	"llama": func(c *config, s *jsonfile.Settings) {
		c.Vocabulary, c.Context, c.Inner = 32000, 2048, 11008
		s.Take("attention_bias", &c.qkvBias)
		s.Take("mlp_bias", &c.mlpBias)
		c.outputBias = c.qkvBias
		s.Ignore("pretraining_tp is_llama_config")
		s.Only("rope_interleaved", "false")
	},
	"mistral": func(c *config, s *jsonfile.Settings) {
		c.Vocabulary, c.Context, c.Inner, c.Groups = 32000, 131072, 14336, 8
		c.readWindow(s)
	},
	"qwen2": func(c *config, s *jsonfile.Settings) {
		c.readQwen(s)
		c.qkvBias = true
	},
	"qwen3": func(c *config, s *jsonfile.Settings) {
		c.readQwen(s)
		s.Take("attention_bias", &c.qkvBias)
		c.outputBias, c.headNorms, c.HeadWidth = c.qkvBias, true, 128
	},
}

var modelTypes = []string{"llama", "mistral", "qwen2", "qwen3"}

func loadConfig(ctx context.Context, repo *hub.Repo) (*config, error) {
	c := &config{Width: 4096, Layers: 32, Heads: 32, Activation: "silu", Epsilon: 1e-6, endToken: 2, slides: func(int) bool { return true }}
	var file *jsonfile.Settings
	err := modelconfig.Read(ctx, repo, modelTypes, func(s *jsonfile.Settings, modelType string) { file = s; c.read(s, modelType) }, c.check)
	if err == nil {
		c.generation, err = modelconfig.ReadGeneration(ctx, repo, file, c.Vocabulary, c.endToken)
	}
	return c, err
}

func (c *config) read(s *jsonfile.Settings, modelType string) {
	c.all = s.Raw()
	families[modelType](c, s)
	if s.Decode(c); c.Groups == 0 && !s.Has("num_key_value_heads") || s.IsNull("num_key_value_heads") {
		c.Groups = c.Heads
	}
	if c.HeadWidth == 0 && !s.Has("head_dim") && c.Heads > 0 {
		c.HeadWidth = c.Width / c.Heads
	}
	c.rotary.read(s, c.Context)
	var converted string
	s.Take(gguf.ArchitectureKey, &converted)
	c.adjacentPairs = converted == "llama"
	s.Only("is_causal", "true")
	s.Ignore("attention_dropout") // there is no dropout
}

func (c *config) readWindow(s *jsonfile.Settings) {
	if !s.IsNull("sliding_window") {
		c.window = 4096
	}
	if s.Take("sliding_window", &c.window) && c.window < 1 {
		s.Failf("sliding_window is %d, and must be at least 1", c.window)
	}
}

func (c *config) readQwen(s *jsonfile.Settings) {
	c.Vocabulary, c.Context, c.Inner, c.Groups, c.endToken = 151936, 32768, 22016, 32, -1
	var sliding bool
	if s.Take("use_sliding_window", &sliding); sliding {
		c.readWindow(s)
	}
	s.Ignore("sliding_window")
	s.Only("use_mrope", "false")
	first := 28
	s.Take("max_window_layers", &first)
	c.slides = func(layer int) bool { return layer >= first }

	var kinds []string
	if !s.Take("layer_types", &kinds) {
		return
	}
	const full, slidingKind = "full_attention", "sliding_attention"
	s.Take("num_hidden_layers", &c.Layers)
	if len(kinds) != c.Layers || slices.ContainsFunc(kinds, func(kind string) bool { return kind != full && (kind != slidingKind || c.window == 0) }) {
		s.Unsupportedf("layer_types must list %q, or %q with a sliding_window, for each of the %d layers", full, slidingKind, c.Layers)
	}
	c.slides = func(layer int) bool { return kinds[layer] == slidingKind }
}

func (c *config) check() error {
	if len(c.Architectures) > 0 && !strings.HasSuffix(c.Architectures[0], "ForCausalLM") {
		return fmt.Errorf("the architecture %.80q is not a language model: %w", c.Architectures[0], errors.ErrUnsupported)
	}
	if c.HeadWidth%2 != 0 {
		return fmt.Errorf("head_dim is %d, and must be even", c.HeadWidth)
	}
	return cmp.Or(
		modelconfig.CheckActivation("hidden_act", c.Activation),
		modelconfig.CheckFraction("rms_norm_eps", c.Epsilon),
		modelconfig.CheckSize("vocab_size", modelconfig.MaxTableRows, c.Vocabulary),
		modelconfig.CheckSize("max_position_embeddings", modelconfig.MaxTableRows, c.Context),
		modelconfig.CheckSize("hidden_size", modelconfig.MaxWidth, c.Width),
		modelconfig.CheckSize("intermediate_size", modelconfig.MaxInner, c.Inner),
		modelconfig.CheckSize("num_hidden_layers", modelconfig.MaxLayers, c.Layers),
		modelconfig.CheckHeads("num_attention_heads", c.Heads, "num_key_value_heads", c.Groups),
		modelconfig.CheckSize("head_dim", modelconfig.MaxWidth, c.HeadWidth),
	)
}
