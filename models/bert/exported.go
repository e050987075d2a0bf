package bert

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/internal/encoder"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/task"
)

// An ExportedEncoder is a BERT that another engine runs, such as the model that
// onnx.Load returns. It takes input_ids, attention_mask and perhaps token_type_ids, in
// any order, each Int64 [batch, time]. It gives the tokens' states as last_hidden_state,
// as token_embeddings, or else as its first output.
type ExportedEncoder interface {
	infer.Network
	// Inputs and Outputs are in the order of ForwardAll. Only their names are read.
	Inputs() []ebb.Port
	Outputs() []ebb.Port
}

// LoadExportedEmbedder is [LoadEmbedder] with an exported encoder in place of the
// safetensors weights. The tokenizer and the pooling still come from repo. It calls
// load, with a scope that closes with the embedder, only if those are supported.
func LoadExportedEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo, load func(ebb.Scope) (ExportedEncoder, error), opts ...task.Option) (*Embedder, error) {
	e, err := loadEmbedder(ctx, s, repo, opts, true, func(s ebb.Scope, c *config, o task.Options) (states, error) {
		if o.Weights != nil && o.Weights != ebb.Float32 {
			return nil, unsupported("an export's weights cannot be rounded to %v; choose a quantized export", o.Weights)
		}
		if load == nil {
			return nil, errNoEncoder
		}
		if c.causal {
			return nil, unsupported("config.json sets is_causal or is_decoder, which an export may not follow")
		}
		if err := modelconfig.RefuseAdapter(ctx, repo); err != nil {
			return nil, err
		}
		export, err := load(s)
		if err != nil {
			return nil, err
		}
		return newExported(export, c)
	})
	if err != nil {
		return nil, fmt.Errorf("loading BERT: %w", err)
	}
	return e, nil
}

var errNoEncoder = errors.New("there is no exported encoder to run")

// tokenInputs is in the order of the fields of tokens.
var tokenInputs = []string{"input_ids", "attention_mask", "token_type_ids"}

// exported matches an ExportedEncoder's ports by name.
type exported struct {
	ExportedEncoder
	inputs           []int // places in tokenInputs
	output           int
	width, positions int
}

func newExported(export ExportedEncoder, c *config) (*exported, error) {
	if export == nil {
		return nil, errNoEncoder
	}
	e := &exported{ExportedEncoder: export, width: c.Width, positions: c.maxTokens()}
	var inputs []string
	for _, p := range export.Inputs() {
		inputs, e.inputs = append(inputs, p.Name), append(e.inputs, slices.Index(tokenInputs, p.Name))
	}
	// With no mask, padding would change a text's vector.
	if slices.Contains(e.inputs, -1) || !slices.Contains(e.inputs, 0) || !slices.Contains(e.inputs, 1) {
		return nil, unsupported("the exported model takes %.80q, not input_ids, attention_mask and perhaps token_type_ids", inputs[:min(len(inputs), 8)])
	}
	e.output = max(0, slices.IndexFunc(export.Outputs(), func(p ebb.Port) bool {
		return p.Name == "last_hidden_state" || p.Name == "token_embeddings"
	}))
	return e, nil
}

func (e *exported) Healthy() bool { return infer.Healthy(e.ExportedEncoder) }

func (n *embeddingNetwork) Healthy() bool { return infer.Healthy(n.states) }

func (e *exported) check(in tokens) error { return in.check(e.positions) }

func (e *exported) hidden(s ebb.Scope, in tokens, b *encoder.Batch, firsts bool) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		if in.mask == none {
			in.mask = s.OnesLike(in.ids)
		}
		if in.types == none {
			in.types = s.ZerosLike(in.ids)
		}
		inputs := make([]ebb.Tensor, len(e.inputs))
		for i, place := range e.inputs {
			inputs[i] = s.Cast([...]ebb.Tensor{in.ids, in.mask, in.types}[place], ebb.Int64)
		}
		var hidden ebb.Tensor
		if outputs := e.ForwardAll(s, inputs, nil); e.output < len(outputs) {
			hidden = outputs[e.output]
		}
		if want := []int{in.ids.Dim(0), in.ids.Dim(1), e.width}; !slices.Equal(hidden.Shape(), want) {
			return s.Fail("BERT", fmt.Errorf("%w: the exported model gave %v, not the tokens' states %v", ebb.ErrShape, hidden.Shape(), want), hidden)
		}
		if firsts {
			return s.Cast(s.Select(hidden, 1, 0), ebb.Float32)
		}
		return s.Cast(b.Pack(s, hidden), ebb.Float32)
	})
}
