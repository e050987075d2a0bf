package onnx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// keysSuffix ends the name of the array with a map's keys, which follows that of its values.
const keysSuffix = ".keys"

// Internal is for the ebb command and package serve, which exchange only arrays. Other modules
// cannot name its argument, so they cannot call it.
//
// A map is an array of values and one of keys. So is a sequence of maps, with a row of values for each.
func (m *Model) Internal(op.Key) (n array.Network, err error) {
	if !m.isLoaded() {
		return n, errNotLoaded
	}
	g := m.graph.Graph
	if n.Inputs, err = arrayPorts(g.Ports, onnxfile.MapKind); err == nil {
		n.Outputs, err = arrayPorts(g.OutputPorts, onnxfile.SequenceKind)
	}
	n.Run = func(s ebb.Scope, inputs [][]array.Array) (outputs [][]array.Array, err error) {
		err = m.graph.Run(s, m.weights, func(c *graph.Call) {
			values := make([]*graph.Value, len(g.Ports))
			for i, p := range g.Ports {
				values[i], inputs = fromArrays(c, p, inputs)
			}
			for i, v := range c.Run(g, values...) {
				outputs = append(outputs, toArrays(c, g.OutputPorts[i], v)...)
				c.Drop(v)
			}
		})
		return outputs, err
	}
	return n, err
}

// present returns the type of what an optional holds.
func present(t *onnxfile.ValueType) *onnxfile.ValueType {
	if t != nil && t.Kind == onnxfile.OptionalKind {
		return t.Item
	}
	return t
}

// mapIn returns the type of a map, or of the maps in a sequence, or else nil.
func mapIn(t *onnxfile.ValueType) *onnxfile.ValueType {
	if t = present(t); t != nil && t.Kind == onnxfile.SequenceKind {
		t = t.Item
	}
	if t != nil && t.Kind == onnxfile.MapKind && t.Item != nil {
		return t
	}
	return nil
}

// arrayType gives integers of under 8 bits and minifloats as their carriers.
func arrayType(t onnxfile.Type) array.Type {
	if named := array.Type(t.String()); named == array.String || named.Element().Size > 0 {
		return named
	}
	return array.TypeOf(graph.Carrier(t))
}

// arrayPorts accepts maps only in values of one kind.
func arrayPorts(declared []onnxfile.Port, withMaps onnxfile.Kind) (ports []array.Port, err error) {
	for _, p := range declared {
		t, maps := present(p.Type), mapIn(p.Type)
		port := array.Port{Name: p.Name, Optional: t != p.Type}
		if maps != nil && t.Kind == withMaps {
			keys := port
			keys.Name, keys.Type, keys.Shape = p.Name+keysSuffix, arrayType(maps.Element), []int{-1}
			if port.Type, port.Shape = arrayType(maps.Item.Element), []int{-1}; t != maps {
				port.Shape = []int{-1, -1}
			}
			ports = append(ports, port, keys)
			continue
		}
		if port.Sequence = t != nil && t.Kind == onnxfile.SequenceKind; port.Sequence {
			t = t.Item
		} else if t != nil {
			port.Shape = slices.Clone(t.Shape)
		}
		if t != nil && t.Kind != onnxfile.TensorKind {
			return nil, fmt.Errorf("%.200q is %v, which arrays cannot hold: %w", p.Name, p.Type, errors.ErrUnsupported)
		} else if t != nil {
			port.Type = arrayType(t.Element)
		}
		ports = append(ports, port)
	}
	return ports, nil
}

// fromArrays makes an input from the front of a list, and returns the rest of that.
func fromArrays(c *graph.Call, p onnxfile.Port, inputs [][]array.Array) (*graph.Value, [][]array.Array) {
	items := make([]any, len(inputs[0]))
	for i, a := range inputs[0] {
		if items[i] = a.Tensor; a.Type == array.String {
			items[i] = Strings{a.Strings, a.Shape}
		}
	}
	switch t := present(p.Type); {
	case mapIn(t) != nil && len(items) == 0 && len(inputs[1]) == 0:
		return toValue(c, p.Name, p.Type, nil), inputs[2:]
	case mapIn(t) != nil:
		c.Need(len(items) == len(inputs[1]) && len(inputs[1][0].Shape) == 1 && slices.Equal(inputs[0][0].Shape, inputs[1][0].Shape),
			"its input %q needs a list of values, and as many keys", p.Name)
		keys, _ := fromArrays(c, onnxfile.Port{Name: p.Name + keysSuffix}, inputs[1:])
		return graph.Container(graph.Map, keys.Type, keys, toValue(c, p.Name, nil, items[0])), inputs[2:]
	case len(items) == 0 && (t != p.Type || t == nil || t.Kind != onnxfile.SequenceKind):
		return toValue(c, p.Name, p.Type, nil), inputs[1:]
	case t != nil && t.Kind == onnxfile.SequenceKind:
		return toValue(c, p.Name, p.Type, items), inputs[1:]
	}
	return toValue(c, p.Name, p.Type, items[0]), inputs[1:]
}

// toArrays returns the arrays for each of the ports that an output has.
func toArrays(c *graph.Call, p onnxfile.Port, v *graph.Value) [][]array.Array {
	one := func(name string, v *graph.Value) array.Array {
		if v.Kind != graph.Tensor {
			c.Stop(ebb.ErrDType, "its output %q is declared as %v, and holds %v", p.Name, p.Type, v)
		}
		a := array.Array{Name: name, Type: arrayType(v.Type), Shape: append([]int{}, v.Shape()...)}
		if v.Type == onnxfile.String {
			a.Strings = c.StringsOf(v)
		} else {
			a.Tensor = c.Result(v)
		}
		return a
	}
	var arrays []array.Array
	switch hasMaps := mapIn(p.Type) != nil; {
	case hasMaps && v.Kind == graph.None:
		return [][]array.Array{nil, nil}
	case hasMaps:
		c.Need(v.Kind == graph.Maps, "its output %q is declared as %v, and holds %v", p.Name, p.Type, v)
		return [][]array.Array{{one(p.Name, v.Items[1])}, {one(p.Name+keysSuffix, v.Items[0])}}
	case v.Kind == graph.Sequence:
		for i, item := range v.Items {
			arrays = append(arrays, one(array.Port{Name: p.Name}.Item(i), item))
		}
	case v.Kind != graph.None:
		arrays = append(arrays, one(p.Name, v))
	}
	return [][]array.Array{arrays}
}
