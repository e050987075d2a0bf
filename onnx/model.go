package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A Model is a loaded ONNX model. It is an nn.Block and an infer.Network, and is safe for concurrent
// use. It is freed with the scope that loaded it, or by [Model.Close].
//
// An input or output of a type that ebb lacks is a tensor of a wider type: Int32 for 16-bit integers,
// Int64 for uint32, Int8 or Uint8 for integers of 2 and 4 bits, and Float32 for floats of 8 bits or
// fewer. A uint64 is the Int64 with the same bits.
type Model struct {
	// Package nn finds these under their names in the file.
	weights
	buffers `nn:",buffer"`

	graph    *graph.Model `nn:"-"`
	scope    ebb.Scope
	metadata map[string]string
}

type (
	weights map[string]ebb.Tensor
	buffers map[string]ebb.Tensor
)

var errNotLoaded = fmt.Errorf("onnx: %w: the model was never loaded", ebb.ErrClosed)

func (m *Model) isLoaded() bool { return m != nil && m.graph != nil }

// Close frees the weights before their scope does. A run that has begun gives its whole result or an error.
func (m *Model) Close() error {
	if !m.isLoaded() {
		return errNotLoaded
	}
	return m.scope.Close()
}

// Inputs lists the inputs, in the order that [Model.ForwardAll] takes them. One that is no tensor of
// numbers or bools has the zero DType, and only [Model.Run] can be given it.
func (m *Model) Inputs() []ebb.Port {
	if !m.isLoaded() {
		return nil
	}
	return ports(m.graph.Graph.Ports)
}

// Outputs lists the outputs, in the order that [Model.ForwardAll] returns them. One that is no tensor of
// numbers or bools has the zero DType, and only [Model.Run] can return it.
func (m *Model) Outputs() []ebb.Port {
	if !m.isLoaded() {
		return nil
	}
	return ports(m.graph.Graph.OutputPorts)
}

func ports(declared []onnxfile.Port) []ebb.Port {
	list := make([]ebb.Port, len(declared))
	for i, p := range declared {
		list[i].Name = p.Name
		if t := p.Type; t != nil && t.Kind == onnxfile.TensorKind {
			if list[i].Shape = slices.Clone(t.Shape); t.Element != onnxfile.String {
				list[i].DType = graph.Carrier(t.Element)
			}
		}
	}
	return list
}

// Metadata returns the keys and values that the exporter stored in the file.
func (m *Model) Metadata() map[string]string {
	if !m.isLoaded() {
		return nil
	}
	return maps.Clone(m.metadata)
}

// ForwardAll appends the model's results to outputs, and returns that slice. It reports a failure as
// operations do.
func (m *Model) ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	if !m.isLoaded() {
		return append(outputs, s.Fail("Model", errNotLoaded))
	}
	g, first := m.graph.Graph, len(outputs)
	err := m.graph.Run(s, m.weights, func(c *graph.Call) {
		if len(inputs) != len(g.Ports) {
			c.Stop(ebb.ErrShape, "%d inputs are given, and it takes %s", len(inputs), describe(g.Ports))
		}
		values := make([]*graph.Value, len(inputs))
		for i, t := range inputs {
			values[i] = toValue(c, g.Ports[i].Name, g.Ports[i].Type, t)
		}
		for i, v := range c.Run(g, values...) {
			if v.Kind != graph.Tensor || v.Type == onnxfile.String {
				c.Stop(ebb.ErrDType, "its output %q is %v, which only Run can return", g.OutputPorts[i].Name, v)
			}
			outputs = append(outputs, c.Result(v))
			c.Drop(v)
		}
	})
	if err != nil {
		for _, t := range outputs[first:] {
			t.Release()
		}
		// The zero scope records nothing, and s has the error already.
		outputs = append(outputs[:first], slices.Repeat([]ebb.Tensor{ebb.Scope{}.Fail(m.graph.Name, err)}, len(g.OutputPorts))...)
	}
	return outputs
}

// Forward runs a model that has one input, and returns its first output.
func (m *Model) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	results := m.ForwardAll(s, []ebb.Tensor{x}, nil)
	for _, other := range results[1:] {
		other.Release()
	}
	return results[0]
}

// ForwardNamed runs the model on inputs given by name, and returns its outputs by name. Errors that
// are found later, in a region, are the outputs' own.
func (m *Model) ForwardNamed(s ebb.Scope, inputs map[string]ebb.Tensor) (map[string]ebb.Tensor, error) {
	ordered, err := inOrder(m, inputs)
	if err != nil {
		return nil, err
	}
	results := m.ForwardAll(s, ordered, nil)
	named := make(map[string]ebb.Tensor, len(results))
	for i, t := range results {
		if t.DType() == 0 {
			for _, other := range results {
				defer other.Release()
			}
			return nil, t.Err()
		}
		name := m.graph.Graph.OutputPorts[i].Name
		named[name].Release() // a file may list an output twice
		named[name] = t
	}
	return named, nil
}

// Run is [Model.ForwardNamed] for models that take or give more than tensors of numbers, as those of
// scikit-learn do. It has finished when it returns, and does not record an error on s.
//
//	ONNX                  Go
//	tensor                ebb.Tensor, which s owns
//	tensor of strings     Strings. An input may also be a []string or a string
//	sequence              []any. An input may also be a []ebb.Tensor
//	map                   map[K]V, where K is string or int64, and V is float32, float64, int64 or string
//	sequence of maps      []map[string]float32 or []map[int64]float32, as ZipMap gives
//	empty optional        nil. An input may also be left out
func (m *Model) Run(s ebb.Scope, inputs map[string]any) (map[string]any, error) {
	ordered, err := inOrder(m, inputs)
	if err != nil {
		return nil, err
	}
	g, named := m.graph.Graph, map[string]any{}
	tensors := make([]ebb.Tensor, 0, 4)
	err = s.Do(func(s ebb.Scope) error {
		_ = m.graph.RunIn(s, m.weights, func(c *graph.Call) { // Do returns the error
			values := make([]*graph.Value, 0, 4)
			for i, x := range ordered {
				values = append(values, toValue(c, g.Ports[i].Name, g.Ports[i].Type, x))
			}
			for i, v := range c.Run(g, values...) {
				if _, twice := named[g.OutputPorts[i].Name]; !twice {
					named[g.OutputPorts[i].Name] = fromValue(c, v, &tensors)
				}
				c.Drop(v)
			}
		})
		return nil
	})
	if err != nil {
		for _, t := range tensors {
			t.Release()
		}
		return nil, err
	}
	return named, nil
}

func inOrder[T any](m *Model, inputs map[string]T) ([]T, error) {
	if !m.isLoaded() {
		return nil, errNotLoaded
	}
	declared := m.graph.Graph.Ports
	for name := range inputs {
		if !slices.ContainsFunc(declared, func(p onnxfile.Port) bool { return p.Name == name }) {
			return nil, fmt.Errorf("onnx: %s has no input %q: it takes %s", m.graph.Name, name, describe(declared))
		}
	}
	ordered := make([]T, len(declared))
	for i, p := range declared {
		var given bool
		if ordered[i], given = inputs[p.Name]; !given && (p.Type == nil || p.Type.Kind != onnxfile.OptionalKind) {
			return nil, fmt.Errorf("onnx: %s needs the input %s", m.graph.Name, describe(declared[i:i+1]))
		}
	}
	return ordered, nil
}

func describe(declared []onnxfile.Port) string {
	if len(declared) == 0 {
		return "none"
	}
	list := make([]string, len(declared))
	for i, p := range declared {
		list[i] = fmt.Sprintf("%q (%v)", p.Name, p.Type)
	}
	return strings.Join(list, ", ")
}
