// Package pretrained is what a loaded model remembers of its checkpoint, so that it can be adapted,
// and saved as transformers would save it.
package pretrained

import (
	"encoding/json"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/nn"
)

// An Origin lies in a field of its model, where [nn.Find] finds it.
type Origin struct {
	// What the family knows.
	Description `nn:"-"`
	// What loading found.
	Checkpoint `nn:"-"`

	kept map[string][]byte // companions, from ReadCompanions
}

// A Description is the part of an Origin that its family fills in.
type Description struct {
	// Network holds the weights under the names that they have in transformers.
	Network any
	// Suffix ends the name of the class in transformers, as "ForCausalLM" does.
	Suffix string
	// Config is config.json.
	Config map[string]json.RawMessage
	// Companions are the files that training leaves as they are.
	Companions []string
	// Head lists the modules of a classification head, which LoRA trains in full.
	Head []string
	// Aliases turn the names that layers had in earlier releases of transformers into today's.
	Aliases map[string]string
	// Interleaved has the width of a head for each layer whose rows a GGUF file has reordered.
	Interleaved map[*nn.Linear]int
	// Restore, unless it is nil, turns the weights as the model holds them into those of a checkpoint.
	Restore func(Weights) error
}

// A Checkpoint is the part of an Origin that package weights fills in.
type Checkpoint struct {
	Repo *hub.Repo
	// Base has the weights. It is Repo, unless that is an adapter.
	Base *hub.Repo
	// Device is where the weights lie.
	Device ebb.Device
	// Rename gives a weight the same name however its checkpoint spelled it.
	Rename func(string) string
	// Drawn lists the weights of a new head that no file had, after Rename.
	Drawn []string
	// Adapter has the settings of the one that the model has, or is nil. Replaced then lists the
	// weights that it holds whole, after Rename.
	Adapter  *peft.Settings
	Replaced []string
	// Edited says that an adapter has left its mark on the weights, which are no longer those of Base.
	Edited bool
}

// New returns the origin of a model that has yet to be loaded.
func New(d Description) *Origin { return &Origin{Description: d} }

// classes has the start of the name of each model type's classes in transformers.
var classes = map[string]string{
	"bert": "Bert", "distilbert": "DistilBert", "roberta": "Roberta", "xlm-roberta": "XLMRoberta", "mpnet": "MPNet", "modernbert": "ModernBert",
	"gpt2": "GPT2", "llama": "Llama", "mistral": "Mistral", "qwen2": "Qwen2", "qwen3": "Qwen3", "vit": "ViT", "dinov2": "Dinov2", "resnet": "ResNet",
}

// Class returns the name of the model's class in transformers.
func (o *Origin) Class() string {
	var modelType string
	_ = json.Unmarshal(o.Config["model_type"], &modelType) // the model was loaded by it
	return ClassOf(modelType, o.Suffix)
}

// ClassOf returns the name of a model type's class that has a suffix.
func ClassOf(modelType, suffix string) string { return classes[modelType] + suffix }

// IsHead reports whether a module or a weight is part of a head, and so lies outside the base model.
func IsHead(name string) bool {
	switch first, _, _ := strings.Cut(name, "."); first {
	case "classifier", "pre_classifier", "head", "qa_outputs", "cls", "lm_head":
		return true
	}
	return false
}

// Prefixed names blocks as a class with a head does, which keeps its base model under a prefix.
func Prefixed(prefix string, blocks map[string]any) map[string]any {
	named := map[string]any{}
	for name, block := range blocks {
		if !IsHead(name) {
			name = prefix + name
		}
		named[name] = block
	}
	return named
}

// Size returns how many values a layer takes and gives.
func Size(l *nn.Linear) (in, out int) {
	switch {
	case l.Quantized != nil:
		if shape := shapeOf(l.Quantized); len(shape) == 2 {
			return shape[1], shape[0]
		}
		return 0, 0
	case l.Transposed:
		return l.Weight.Dim(0), l.Weight.Dim(1)
	}
	return l.Weight.Dim(1), l.Weight.Dim(0)
}

// Published returns t, which has a row for each output of a layer, in transformers' order of them.
func (o *Origin) Published(s ebb.Scope, l *nn.Linear, t ebb.Tensor) ebb.Tensor {
	return swapWithinHeads(s, t, o.Interleaved[l]/2, 2)
}

// Stored undoes Published.
func (o *Origin) Stored(s ebb.Scope, l *nn.Linear, t ebb.Tensor) ebb.Tensor {
	return swapWithinHeads(s, t, 2, o.Interleaved[l]/2)
}

// swapWithinHeads takes each head's rows as a grid of m by n, and transposes that.
func swapWithinHeads(s ebb.Scope, t ebb.Tensor, m, n int) ebb.Tensor {
	if m*n == 0 {
		return s.Share(t)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		return s.Contiguous(s.Reshape(s.SwapAxes(s.Reshape(t, t.Dim(0)/(m*n), m, n, -1), 1, 2), t.Shape()...))
	})
}
