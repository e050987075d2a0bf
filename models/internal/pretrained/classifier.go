package pretrained

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
)

// A Classifier is a task.Trainable, of any family.
type Classifier[In any] struct {
	network
	origin *Origin
	parts  Parts[In] `nn:"-"`
}

// As an embedded field, network adds nothing to the names of the parameters.
type network any

// Parts are what a family gives a Classifier.
type Parts[In any] struct {
	Labels  []string
	Encode  func(ebb.Scope, []In) ebb.Tensor
	Forward func(ebb.Scope, ebb.Tensor) ebb.Tensor
	Close   func() error
}

// NewClassifier takes an origin whose Network is a map of blocks, and finds the head among them.
func NewClassifier[In any](ctx context.Context, o *Origin, parts Parts[In]) *Classifier[In] {
	for name := range o.Network.(map[string]any) {
		if first, _, _ := strings.Cut(name, "."); IsHead(name) {
			o.Head = append(o.Head, first)
		} else if strings.HasPrefix(name, first+".pooler.") {
			o.Head = append(o.Head, first+".pooler")
		}
	}
	o.Head = slices.Compact(slices.Sorted(slices.Values(o.Head)))
	o.ReadCompanions(ctx)
	return &Classifier[In]{o.Network, o, parts}
}

// Relabel returns a config.json for a new head.
func Relabel(config map[string]json.RawMessage, labels []string) map[string]json.RawMessage {
	names, ids := map[int]string{}, map[string]int{}
	for id, label := range labels {
		names[id], ids[label] = label, id
	}
	config = maps.Clone(config)
	// Neither can fail.
	config["id2label"], _ = json.Marshal(names)
	config["label2id"], _ = json.Marshal(ids)
	for _, key := range []string{"num_labels", "_num_labels", "problem_type", "finetuning_task", "sbert_ce_default_activation_function", "sentence_transformers"} {
		delete(config, key)
	}
	return config
}

// Encode returns the input of Forward.
func (c *Classifier[In]) Encode(s ebb.Scope, inputs []In) ebb.Tensor {
	if len(inputs) == 0 {
		return s.Fail("Encode", fmt.Errorf("%w: the batch is empty", ebb.ErrShape))
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor { return c.parts.Encode(s, inputs) })
}

// Forward returns logits.
func (c *Classifier[In]) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor { return c.parts.Forward(s, x) })
}

// Labels names the classes.
func (c *Classifier[In]) Labels() []string { return slices.Clone(c.parts.Labels) }

// Head returns the blocks of the head.
func (c *Classifier[In]) Head() any {
	head := maps.Clone(c.origin.Network.(map[string]any))
	maps.DeleteFunc(head, func(name string, _ any) bool { return !Within(name, c.origin.Head) })
	return head
}

// Within reports whether a module or a weight is one of the modules, or lies inside one.
func Within(name string, modules []string) bool {
	return slices.ContainsFunc(modules, func(module string) bool { return strings.HasPrefix(name+".", module+".") })
}

// Save writes a model's folder.
func (c *Classifier[In]) Save(ctx context.Context, dir string) error {
	if err := c.origin.Save(ctx, dir); err != nil {
		return fmt.Errorf("saving the classifier: %w", err)
	}
	return nil
}

// Close frees the weights.
func (c *Classifier[In]) Close() error { return c.parts.Close() }
