package vit

import (
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/encoder"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// A family is what sets one architecture apart.
type family struct {
	defaultEpsilon float64
	defaultPatch   int
	// interpolates says that the model takes images of any size, and stretches its positions to fit.
	interpolates bool
	// meanToHead says that the classifier sees the mean of the patches, after the class token.
	meanToHead bool
	// layers is the path of the layers in transformers.
	layers string

	// read takes the family's own settings, and layer the weights that follow attention.
	read  func(c *config, s *jsonfile.Settings)
	layer func(c *config, w weights.Source, l *encoder.Layer)
}

var families = map[string]family{
	"vit": {defaultEpsilon: 1e-12, defaultPatch: 16, read: readViT, layer: vitLayer, layers: "layers."},
	"dinov2": {
		defaultEpsilon: 1e-6, defaultPatch: 14, read: readDINOv2, layer: dinov2Layer,
		interpolates: true, meanToHead: true, layers: "encoder.layer.",
	},
}

// currentNames turns the names in published checkpoints into those that transformers 5 has in
// memory, and saves on request.
var currentNames = strings.NewReplacer(
	"encoder.layer.", "layers.", "attention.attention.query", "attention.q_proj", "attention.attention.key", "attention.k_proj",
	"attention.attention.value", "attention.v_proj", "attention.output.dense", "attention.o_proj",
	"intermediate.dense", "mlp.fc1", "output.dense", "mlp.fc2", "mlp.weights_out", "mlp.down_proj",
)

func readViT(c *config, s *jsonfile.Settings) {
	c.inner = 3072
	s.Take("intermediate_size", &c.inner)
	s.Ignore("encoder_stride pooler_act pooler_output_size") // these are for other heads
}

func vitLayer(c *config, w weights.Source, l *encoder.Layer) {
	l.AttentionNorm = w.LayerNorm("layernorm_before", c.Width, c.Epsilon)
	l.FeedForwardNorm = w.LayerNorm("layernorm_after", c.Width, c.Epsilon)
	l.Up, l.Down = w.Linear("mlp.fc1", c.Width, c.inner), w.Linear("mlp.fc2", c.inner, c.Width)
}

func readDINOv2(c *config, s *jsonfile.Settings) {
	ratio := 4.0
	s.Take("mlp_ratio", &ratio)
	c.inner = int(float64(c.Width) * ratio)
	if s.Take("use_swiglu_ffn", &c.gated); c.gated {
		c.inner, c.Activation = (c.inner*2/3+7)/8*8, "silu"
	}
	// These are for training, or for use as a backbone.
	s.Ignore("layerscale_value drop_path_rate use_mask_token apply_layernorm reshape_hidden_states")
}

func dinov2Layer(c *config, w weights.Source, l *encoder.Layer) {
	l.AttentionNorm, l.AttentionScale = w.LayerNorm("norm1", c.Width, c.Epsilon), w.Tensor("layer_scale1.lambda1", c.Width)
	l.FeedForwardNorm, l.FeedForwardScale = w.LayerNorm("norm2", c.Width, c.Epsilon), w.Tensor("layer_scale2.lambda1", c.Width)
	switch w = w.In("mlp"); {
	case !c.gated:
		l.Up, l.Down = w.Linear("fc1", c.Width, c.inner), w.Linear("fc2", c.inner, c.Width)
	case w.Has("gate_proj.weight"):
		l.Gate, l.Up, l.Down = w.Linear("gate_proj", c.Width, c.inner), w.Linear("up_proj", c.Width, c.inner), w.Linear("down_proj", c.inner, c.Width)
	default:
		l.Gate, l.Up, l.Down = half(c, w, "gate_proj", 0), half(c, w, "up_proj", 1), w.Linear("down_proj", c.inner, c.Width)
	}
}

// half returns one of the two layers that published checkpoints store as one, and transformers splits.
func half(c *config, w weights.Source, name string, index int) *nn.Linear {
	of := func(part string, shape ...int) func(ebb.Scope) ebb.Tensor {
		return func(s ebb.Scope) ebb.Tensor {
			// A copy, since an optimizer refuses two parameters in one block of memory.
			return s.Clone(s.Slice(w.Read(s, "weights_in"+part, shape...), 0, index*c.inner, (index+1)*c.inner))
		}
	}
	l := &nn.Linear{Bias: w.Derive(of(".bias", 2*c.inner))}
	l.Weight, l.Quantized = w.Matrix(of(".weight", 2*c.inner, c.Width))
	return w.Adaptable(name, l)
}

// aliases are the names of layers in published checkpoints, which many guides to peft use.
var aliases = map[string]string{"query": "q_proj", "key": "k_proj", "value": "v_proj"}
