package bert

import (
	"cmp"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/weights"
)

// distilBERT is BERT with other names, and no token types.
type distilBERT struct{}

func (distilBERT) read(c *config, s *jsonfile.Settings) {
	c.Layers = 6
	s.Take("dim", &c.Width)
	s.Take("n_layers", &c.Layers)
	s.Take("n_heads", &c.Heads)
	s.Decode(c) // the names that other architectures use win, except this one
	c.Inner = 3072
	s.Take("hidden_dim", &c.Inner)
	s.Take("activation", &c.activation)
	s.Only("is_causal", "false")
	// Sinusoidal positions are stored as learned ones are.
	s.Ignore("sinusoidal_pos_embds tie_weights_ dropout attention_dropout qa_dropout seq_classif_dropout")
}

func (distilBERT) check(c *config) error {
	return cmp.Or(
		modelconfig.CheckActivation("activation", c.activation),
		modelconfig.CheckHeads("dim", c.Width, "n_heads", c.Heads),
		modelconfig.CheckSize("n_layers", modelconfig.MaxLayers, c.Layers),
		modelconfig.CheckSize("hidden_dim", modelconfig.MaxInner, c.Inner),
	)
}

func (distilBERT) prefix() string { return "distilbert." }

func (distilBERT) build(e *Encoder, c *config, w weights.Source) {
	layerNames{
		"transformer.layer", "attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin",
		"sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm",
	}.build(e, c, w)
}

func (distilBERT) head(n *headNetwork, c *config, w weights.Source) {
	n.takeHead(c, w, "pre_classifier", ebb.Scope.Relu, "classifier")
}
