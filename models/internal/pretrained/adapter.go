package pretrained

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/nn"
)

// IsSpare reports whether a model may lack a module or a weight that an adapter has, since it was
// loaded for a task that does not use that part. The name has been through Rename.
func IsSpare(name string) bool { return IsHead(name) || strings.HasPrefix(name, "pooler.") }

// RenameModule is Rename for the name of a module.
func (o *Origin) RenameModule(name string) string {
	return strings.TrimSuffix(o.Rename(name+".weight"), ".weight")
}

// Updates reads an adapter's update for each layer that it adapts. The names of the layers have
// been through RenameModule.
func (o *Origin) Updates(s ebb.Scope, f *peft.File, layers map[string]*nn.Linear) (map[*nn.Linear]*nn.LowRank, error) {
	updates, random := map[*nn.Linear]*nn.LowRank{}, ebb.NewGenerator(0)
	for _, module := range f.Modules() {
		l := layers[o.RenameModule(module)]
		switch {
		case l == nil && IsSpare(o.RenameModule(module)):
			continue
		case l == nil:
			return nil, f.Blame(fmt.Errorf("it adapts %.200q, and the model has no linear layer of that name; is the adapter for another model?", module))
		case updates[l] != nil:
			return nil, f.Blame(fmt.Errorf("it adapts %.200q under two names", module))
		}
		in, out := Size(l)
		r, err := f.Update(s, module, in, out, random)
		if err != nil {
			return nil, err
		}
		published := r.B
		r.B, updates[l] = o.Stored(s, l, published), r
		published.Release()
	}
	for name := range f.Whole {
		if dot := strings.LastIndex(name, "."); dot > 0 && o.Interleaved[layers[o.RenameModule(name[:dot])]] != 0 {
			return nil, f.Blame(fmt.Errorf("it replaces %.200q, which a GGUF file holds in another order; load the base model from safetensors: %w", name, errors.ErrUnsupported))
		}
	}
	return updates, s.Err()
}
