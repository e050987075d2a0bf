package bert

import (
	"cmp"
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

// An ExportedEncoder is a text encoder that was saved with its graph, such as the model that
// onnx.Load returns. It takes input_ids, attention_mask and perhaps token_type_ids and position_ids, in
// any order, each [batch, time]. It gives the tokens' states as last_hidden_state,
// as token_embeddings, or else as its first output. One with a head gives logits, or
// start_logits and end_logits.
type ExportedEncoder interface {
	infer.Network
	// Inputs and Outputs are in the order of ForwardAll. Only their names are required.
	Inputs() []ebb.Port
	Outputs() []ebb.Port
}

// LoadExportedEmbedder is [LoadEmbedder] with an exported encoder, of any architecture, in place of the
// safetensors weights. The tokenizer and the pooling still come from repo. It calls
// load, with a scope that closes with the embedder, only if those are supported.
func LoadExportedEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo, load func(ebb.Scope) (ExportedEncoder, error), opts ...task.Option) (*Embedder, error) {
	return exportSource(load).embedder(ctx, s, repo, opts)
}

// Exported is [Family] for the export that load returns, whatever its architecture. Package models
// uses it for the options WithONNX and WithExport.
func Exported(load func(ebb.Scope) (ExportedEncoder, error)) task.Family {
	from := exportSource(load)
	return task.Family{Tasks: from.tasks, Load: from.loadFor}
}

var errNoEncoder = errors.New("there is no exported encoder to run")

// A source says where a network comes from. The zero source is a model's own weights.
type source struct {
	export func(ebb.Scope) (ExportedEncoder, error)
}

func exportSource(load func(ebb.Scope) (ExportedEncoder, error)) source {
	if load == nil {
		load = func(ebb.Scope) (ExportedEncoder, error) { return nil, errNoEncoder }
	}
	return source{load}
}

func (from source) config(ctx context.Context, repo *hub.Repo) (*config, error) {
	if from.export == nil {
		return loadConfig(ctx, repo)
	}
	c, err := loadExportConfig(ctx, repo)
	if err == nil {
		c.export = from.export
	}
	return c, err
}

// tokenInputs is in the order of the fields of tokens, and then has the positions.
var tokenInputs = []string{"input_ids", "attention_mask", "token_type_ids", "position_ids"}

// exported matches an ExportedEncoder's ports by name.
type exported struct {
	ExportedEncoder
	config  *config
	inputs  []int // places in tokenInputs
	dtypes  []ebb.DType
	outputs []int
	single  bool // it takes one text at a time
}

func loadExported(s ebb.Scope, c *config, o task.Options) (*exported, error) {
	if err := modelconfig.CheckExportWeights(o.Weights); err != nil {
		return nil, err
	}
	export, err := c.export(s)
	if err != nil || export == nil {
		return nil, cmp.Or(err, errNoEncoder)
	}
	e := &exported{ExportedEncoder: export, config: c}
	var inputs []string
	for _, p := range export.Inputs() {
		inputs, e.inputs, e.dtypes = append(inputs, p.Name), append(e.inputs, slices.Index(tokenInputs, p.Name)), append(e.dtypes, cmp.Or(p.DType, ebb.Int64))
		if len(p.Shape) != 2 {
			continue
		} else if p.Shape[0] > 1 || p.Shape[1] >= 0 {
			return nil, unsupported("the export's %.80s has the fixed shape %v; export it with dynamic axes", p.Name, p.Shape)
		}
		e.single = e.single || p.Shape[0] == 1
	}
	// With no mask, padding would change a text's result.
	if slices.Contains(e.inputs, -1) || !slices.Contains(e.inputs, 0) || !slices.Contains(e.inputs, 1) {
		return nil, unsupported("the exported model takes %.80q, not input_ids, attention_mask and perhaps token_type_ids and position_ids", inputs[:min(len(inputs), 8)])
	}
	return e, nil
}

// want adds the output that has one of the names to those that run returns. If none has, it adds the next.
func (e *exported) want(names ...string) {
	at := slices.IndexFunc(e.Outputs(), func(p ebb.Port) bool { return slices.Contains(names, p.Name) })
	if at < 0 {
		at = len(e.outputs)
	}
	e.outputs = append(e.outputs, at)
}

func (e *exported) Healthy() bool { return infer.Healthy(e.ExportedEncoder) }

func (n *embeddingNetwork) Healthy() bool { return infer.Healthy(n.states) }

func (e *exported) check(in tokens) error { return in.check(e.config.maxTokens()) }

// joins reports whether a text may join others that are padded to a length.
func (e *exported) joins(longest, length int) bool {
	return !e.single && (e.config.masksPadding || length == longest)
}

// run returns the wanted outputs, stacked along a last axis if there are two. It checks their shape.
func (e *exported) run(s ebb.Scope, in tokens, what string, shape ...int) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		inputs := make([]ebb.Tensor, len(e.inputs))
		for i, place := range e.inputs {
			t := [...]ebb.Tensor{in.ids, in.mask, in.types, none}[place]
			switch name := tokenInputs[place]; {
			case t != none:
			case name == "position_ids":
				t = s.Reshape(e.config.positionsOf(s, s.Unsqueeze(in.ids, 2)), in.ids.Shape()...)
			case name == "attention_mask":
				t = s.OnesLike(in.ids)
			default:
				t = s.ZerosLike(in.ids)
			}
			inputs[i] = s.Cast(t, e.dtypes[i])
		}
		all, wanted := e.ForwardAll(s, inputs, nil), make([]ebb.Tensor, len(e.outputs))
		for i, at := range e.outputs {
			if at < len(all) {
				wanted[i] = all[at]
			}
			if got := wanted[i].Shape(); !slices.Equal(got, shape) {
				return s.Fail("BERT", fmt.Errorf("%w: the exported model gave %v, not %s %v", ebb.ErrShape, got, what, shape), wanted[i])
			}
		}
		if len(wanted) > 1 {
			wanted[0] = s.Stack(len(shape), wanted...)
		}
		return s.Cast(wanted[0], ebb.Float32)
	})
}

func (e *exported) hidden(s ebb.Scope, in tokens, b *encoder.Batch, firsts bool) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		hidden := e.run(s, in, "the tokens' states", in.ids.Dim(0), in.ids.Dim(1), e.config.Width)
		if firsts {
			return s.Select(hidden, 1, 0)
		}
		return b.Pack(s, hidden)
	})
}

// An exportedHead is a [headNetwork] for an export, which includes its head.
type exportedHead struct {
	*exported
	labels int
}

func loadExportedHead(s ebb.Scope, c *config, o task.Options) (infer.Network, error) {
	e, err := loadExported(s, c, o)
	if err != nil {
		return nil, err
	}
	if c.head() == spanHead {
		e.want("start_logits")
		e.want("end_logits")
	} else {
		e.want("logits")
	}
	return &exportedHead{e, c.logits()}, nil
}

func (n *exportedHead) ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	head := n.config.head()
	if head == sequenceHead {
		return append(outputs, summarize(s, n.exported, inputs, n.labels, func(s ebb.Scope, in tokens, _ *encoder.Batch) ebb.Tensor {
			return n.run(s, in, "the logits", in.ids.Dim(0), n.labels)
		}))
	}
	return append(outputs, labelTokens(s, n.exported, inputs, n.labels, func(s ebb.Scope, in tokens, b *encoder.Batch) ebb.Tensor {
		shape := in.ids.Shape()
		if head == tokenHead {
			shape = append(shape, n.labels)
		}
		return b.Pack(s, n.run(s, in, "the tokens' logits", shape...))
	}))
}
