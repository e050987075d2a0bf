package bert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/encoder"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// modernBERT has rotary positions, gated feed-forward networks, and a sliding window in most layers.
type modernBERT struct {
	NormBias       bool     `json:"norm_bias"`
	AttentionBias  bool     `json:"attention_bias"`
	MLPBias        bool     `json:"mlp_bias"`
	HeadBias       bool     `json:"classifier_bias"`
	HeadActivation string   `json:"classifier_activation"`
	Pooling        string   `json:"classifier_pooling"`
	Window         int      `json:"local_attention"`
	GlobalEvery    int      `json:"global_attn_every_n_layers"`
	LayerTypes     []string `json:"layer_types"`
	GlobalBase     float64  `json:"global_rope_theta"`
	LocalBase      float64  `json:"local_rope_theta"`
}

const fullAttention, slidingAttention = "full_attention", "sliding_attention"

func (f *modernBERT) read(c *config, s *jsonfile.Settings) {
	c.Vocabulary, c.Positions, c.Layers, c.Inner, c.epsilon = 50368, 8192, 22, 1152, 1e-5
	c.gated = true
	*f = modernBERT{HeadActivation: "gelu", Window: 128, GlobalEvery: 3, GlobalBase: 160_000, LocalBase: 10_000}
	s.Decode(c)
	if s.Decode(f); s.IsNull("local_rope_theta") {
		f.LocalBase = f.GlobalBase
	}
	s.Take("hidden_activation", &c.activation)
	s.Take("norm_eps", &c.epsilon)
	rotary := s.Object("rope_parameters")
	for kind, base := range map[string]*float64{fullAttention: &f.GlobalBase, slidingAttention: &f.LocalBase} {
		parameters := rotary.Object(kind)
		parameters.Only("rope_type", `"default"`)
		parameters.Take("rope_theta", base)
		parameters.RefuseUnread(strings.Join(parameters.Keys(), " "))
	}
	rotary.RefuseUnread(strings.Join(rotary.Keys(), " "))
	s.Only("classifier_pooling", `"cls"`, `"mean"`)
	s.Only("is_causal", "false")
	s.Refuse("rope_scaling rope_theta partial_rotary_factor")
	s.Ignore(`attention_dropout embedding_dropout mlp_dropout initializer_cutoff_factor cls_token_id decoder_bias sparse_prediction
		sparse_pred_ignore_index deterministic_flash_attn reference_compile repad_logits_with_grad layer_norm_eps position_embedding_type`)
}

func (f *modernBERT) check(c *config) error {
	switch {
	case f.LayerTypes != nil && (len(f.LayerTypes) != c.Layers ||
		slices.ContainsFunc(f.LayerTypes, func(kind string) bool { return kind != fullAttention && kind != slidingAttention })):
		return unsupported("layer_types must list %q or %q for each of the %d layers", fullAttention, slidingAttention, c.Layers)
	case f.GlobalBase < 1 || f.LocalBase < 1:
		return fmt.Errorf("the values of rope_theta are %v and %v, and must be at least 1", f.GlobalBase, f.LocalBase)
	case c.Heads > 0 && c.Width%(2*c.Heads) != 0:
		return fmt.Errorf("hidden_size, %d, is not a multiple of twice num_attention_heads, %d", c.Width, c.Heads)
	}
	return cmp.Or(
		modelconfig.CheckActivation("hidden_activation", c.activation),
		modelconfig.CheckActivation("classifier_activation", f.HeadActivation),
		modelconfig.CheckFraction("norm_eps", c.epsilon),
		modelconfig.CheckSize("half of local_attention", modelconfig.MaxTableRows, f.Window/2),
		modelconfig.CheckSize("global_attn_every_n_layers", modelconfig.MaxLayers, f.GlobalEvery),
	)
}

func (f *modernBERT) norm(c *config, w weights.Source, name string) *nn.LayerNorm {
	return w.WithBias(f.NormBias).LayerNorm(name, c.Width, c.epsilon)
}

func (*modernBERT) prefix() string { return "model." }

func (f *modernBERT) build(e *Encoder, c *config, w weights.Source) {
	e.words = w.Embedding("embeddings.tok_embeddings", c.Vocabulary, c.Width)
	e.norm = f.norm(c, w, "embeddings.norm")
	for i := 0; i < c.Layers && !w.Failed(); i++ {
		w := w.In("layers.%d", i)
		attention, mlp := w.WithBias(f.AttentionBias), w.WithBias(f.MLPBias)
		l := encoder.Layer{
			QKV:             attention.Linear("attn.Wqkv", c.Width, 3*c.Width),
			Output:          attention.Linear("attn.Wo", c.Width, c.Width),
			FeedForwardNorm: f.norm(c, w, "mlp_norm"),
			Up:              mlp.Linear("mlp.Wi", c.Width, 2*c.Inner),
			Down:            mlp.Linear("mlp.Wo", c.Inner, c.Width),
			RotaryBase:      f.GlobalBase,
		}
		if i > 0 {
			l.AttentionNorm = f.norm(c, w, "attn_norm")
		}
		if f.LayerTypes == nil && i%f.GlobalEvery != 0 || f.LayerTypes != nil && f.LayerTypes[i] == slidingAttention {
			l.Window, l.RotaryBase = f.Window/2, f.LocalBase
		}
		e.layers.Layers = append(e.layers.Layers, l)
	}
	e.layers.PreNorm, e.layers.Gated, e.layers.FinalNorm = true, true, f.norm(c, w, "final_norm")
	w.RefuseUnused("layers.")
}

func (f *modernBERT) head(n *headNetwork, c *config, w weights.Source) {
	dense := w.WithBias(f.HeadBias).Linear("head.dense", c.Width, c.Width)
	n.top = nn.Sequential{dense, modelconfig.Activation(f.HeadActivation), f.norm(c, w, "head.norm"), w.Linear("classifier", c.Width, n.labels)}
	if f.Pooling == "mean" {
		n.pooling = []poolingMode{{pool: weightedMean}}
	}
}
