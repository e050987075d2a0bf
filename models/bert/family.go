package bert

import (
	"cmp"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/encoder"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/weights"
)

// A family is what sets one architecture apart: its settings, and the names of its weights.
type family interface {
	// read sets the family's defaults, and reads config.json over them.
	read(c *config, s *jsonfile.Settings)
	check(c *config) error
	// prefix starts the names of the encoder's weights in a checkpoint that has a head.
	prefix() string
	// build takes the weights of the embeddings and the layers.
	build(e *Encoder, c *config, w weights.Source)
	// head takes the weights that turn states into logits.
	head(n *headNetwork, c *config, w weights.Source)
}

// families has a constructor for each model_type.
var families = map[string]func() family{
	"bert":        func() family { return bertFamily{} },
	"distilbert":  func() family { return distilBERT{} },
	"roberta":     func() family { return roBERTa{vocabulary: 50265} },
	"xlm-roberta": func() family { return roBERTa{vocabulary: 30522} },
	"mpnet":       func() family { return mpNet{} },
	"modernbert":  func() family { return new(modernBERT) },
}

type bertFamily struct{}

func (bertFamily) read(c *config, s *jsonfile.Settings) {
	s.Decode(c)
	s.Take("hidden_act", &c.activation)
	s.Take("layer_norm_eps", &c.epsilon)
	c.types = 2
	s.Take("type_vocab_size", &c.types)
	s.Only("position_embedding_type", `"absolute"`)
	s.Take("is_decoder", &c.causal)
	if s.Take("is_causal", &c.causal) && c.causal {
		// Python's other kinds of attention disregard is_causal.
		s.Only("attn_implementation", `"sdpa"`)
	}
	// These are left over from Google's checkpoints, and nothing reads them.
	s.Ignore("directionality pooler_fc_size pooler_num_attention_heads pooler_num_fc_layers pooler_size_per_head pooler_type")
}

func (bertFamily) check(c *config) error {
	return cmp.Or(
		modelconfig.CheckActivation("hidden_act", c.activation),
		modelconfig.CheckFraction("layer_norm_eps", c.epsilon),
		modelconfig.CheckSize("type_vocab_size", modelconfig.MaxTableRows, c.types),
	)
}

var bertNames = layerNames{
	"encoder.layer", "attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
	"attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm",
}

func (bertFamily) prefix() string { return "bert." }

func (bertFamily) build(e *Encoder, c *config, w weights.Source) {
	bertNames.build(e, c, w)
}

func (bertFamily) head(n *headNetwork, c *config, w weights.Source) {
	n.takeHead(c, w, "pooler.dense", ebb.Scope.Tanh, "classifier")
}

// layerNames are those of a model that is built like BERT.
type layerNames struct {
	layers, query, key, value, output, attentionNorm, up, down, feedForwardNorm string
}

func (n layerNames) build(e *Encoder, c *config, w weights.Source) {
	e.words = w.Embedding("embeddings.word_embeddings", c.Vocabulary, c.Width)
	e.positions = w.Tensor("embeddings.position_embeddings.weight", c.Positions, c.Width)
	if c.types > 0 {
		e.types = w.Tensor("embeddings.token_type_embeddings.weight", c.types, c.Width)
	}
	e.norm = w.LayerNorm("embeddings.LayerNorm", c.Width, c.epsilon)
	for i := 0; i < c.Layers && !w.Failed(); i++ {
		w := w.In("%s.%d", n.layers, i)
		e.layers.Layers = append(e.layers.Layers, encoder.Layer{
			Query:           w.Linear(n.query, c.Width, c.Width),
			Key:             w.Linear(n.key, c.Width, c.Width),
			Value:           w.Linear(n.value, c.Width, c.Width),
			Output:          w.Linear(n.output, c.Width, c.Width),
			AttentionNorm:   w.LayerNorm(n.attentionNorm, c.Width, c.epsilon),
			Up:              w.Linear(n.up, c.Width, c.Inner),
			Down:            w.Linear(n.down, c.Inner, c.Width),
			FeedForwardNorm: w.LayerNorm(n.feedForwardNorm, c.Width, c.epsilon),
		})
	}
	w.RefuseUnused(n.layers + ".")
}
