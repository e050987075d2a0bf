package engine

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/internal/native"
)

// A Model is an exported model that an engine has loaded. It is an nn.Block and an
// infer.Network, and is safe for concurrent use. It is freed with the scope that
// loaded it, once the runs that were already asked for have ended.
//
// Where the model's description says how the shapes of its outputs follow from its
// inputs, a run is an ordinary operation, which can write straight into a destination.
// Otherwise it runs at its call. No gradient flows through it.
type Model native.Loaded

var errNotLoaded = fmt.Errorf("%w: the model was never loaded", ebb.ErrClosed)

func (m *Model) isLoaded() bool { return m != nil && (*native.Loaded)(m).Program() != nil }

func (m *Model) description() *native.Program {
	if !m.isLoaded() {
		return new(native.Program)
	}
	return (*native.Loaded)(m).Program()
}

// Inputs lists the inputs, in the order that [Model.ForwardAll] takes them.
func (m *Model) Inputs() []ebb.Port { return ports(m.description().Inputs) }

// Outputs lists the outputs, in the order that [Model.ForwardAll] returns them.
func (m *Model) Outputs() []ebb.Port { return ports(m.description().Outputs) }

func ports(declared []native.Port) []ebb.Port {
	list := make([]ebb.Port, len(declared))
	for i, p := range declared {
		list[i] = ebb.Port{Name: p.Name, DType: ebb.DType(p.DType), Shape: slices.Clone(p.Shape)}
	}
	return list
}

// ForwardAll appends the model's results to outputs, and returns that slice. It
// reports a failure as operations do.
func (m *Model) ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	if !m.isLoaded() {
		return append(outputs, s.Fail("Model", errNotLoaded))
	}
	return (*native.Loaded)(m).Call(s, inputs, outputs)
}

// Forward runs a model that has one input, and returns its first output.
func (m *Model) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	results := m.ForwardAll(s, []ebb.Tensor{x}, nil)
	for _, other := range results[1:] {
		other.Release()
	}
	return results[0]
}

// ForwardNamed runs the model on inputs given by name, and returns its outputs by
// name. Errors that are found later, in a region, are the outputs' own.
func (m *Model) ForwardNamed(s ebb.Scope, inputs map[string]ebb.Tensor) (map[string]ebb.Tensor, error) {
	if !m.isLoaded() {
		return nil, errNotLoaded
	}
	p := m.description()
	for name := range inputs {
		if !slices.ContainsFunc(p.Inputs, func(port native.Port) bool { return port.Name == name }) {
			return nil, fmt.Errorf("%s has no input %q: it takes %s", p.Name, name, native.Names(p.Inputs))
		}
	}
	ordered := make([]ebb.Tensor, len(p.Inputs))
	for i, port := range p.Inputs {
		var given bool
		if ordered[i], given = inputs[port.Name]; !given {
			return nil, fmt.Errorf("%s needs the input %v", p.Name, port)
		}
	}
	results := m.ForwardAll(s, ordered, nil)
	if results[0].DType() == 0 {
		return nil, results[0].Err()
	}
	named := make(map[string]ebb.Tensor, len(results))
	for i, port := range p.Outputs {
		named[port.Name] = results[i]
	}
	return named, nil
}
