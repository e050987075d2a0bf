package weights

import (
	"maps"
	"strings"

	"github.com/ebbml/ebb"
)

// ForTraining returns a source for a head that is to be trained, whose layers are always Float32.
// Unless g is nil, a weight that the checkpoint lacks starts as it does in transformers.
func (w Source) ForTraining(g *ebb.Generator) Source {
	w.trains, w.random = true, g
	return w
}

// Forget drops the weights under a path, such as a head for other classes.
func (w Source) Forget(path string) {
	maps.DeleteFunc(w.checkpoint.entries, func(name string, _ entry) bool { return strings.HasPrefix(name, w.prefix+path) })
}

// initializerRange is the deviation of a new matrix in transformers.
const initializerRange = 0.02

func (w Source) start(s ebb.Scope, name string, shape []int) ebb.Tensor {
	w.checkpoint.origin.Drawn = append(w.checkpoint.origin.Drawn, w.prefix+name)
	switch {
	case len(shape) > 1:
		return s.Normal(w.random, ebb.Float32, 0, initializerRange, shape...)
	case strings.HasSuffix(name, ".bias"):
		return s.Zeros(ebb.Float32, shape...)
	}
	return s.Ones(ebb.Float32, shape...) // the scale of a norm
}
