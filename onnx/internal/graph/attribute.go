package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
)

// A Builder reads a node's attributes at load, and returns the kernel that runs it. A node with an
// attribute that its builder did not read is refused. The kernel is shared by all runs, and must not
// keep the node.
type Builder func(n *Node) Kernel

type attribute struct {
	*onnxfile.Attribute
	name  string // which differs from the other's in the body of a function
	graph *Graph
	read  bool
}

// A refusal says what ebb does not support about a node.
type refusal string

func (r refusal) Error() string { return string(r) }

func (refusal) Unwrap() error { return errors.ErrUnsupported }

// Refuse stops the builder. The text follows the operator's name, as in "with mode \"x\"".
func (n *Node) Refuse(format string, args ...any) {
	panic(failure{refusal(fmt.Sprintf(format, args...))})
}

// Need stops the builder, and the load, unless the node is well formed.
func (n *Node) Need(ok bool, format string, args ...any) {
	if !ok {
		panic(failure{fmt.Errorf(format, args...)})
	}
}

func (n *Node) attribute(name string) *attribute {
	for i := range n.attributes {
		if a := &n.attributes[i]; a.name == name {
			a.read = true
			return a
		}
	}
	return nil
}

// Has reports whether an attribute is given. That does not count as reading it.
func (n *Node) Has(name string) bool {
	return slices.ContainsFunc(n.attributes, func(a attribute) bool { return a.name == name })
}

// Require stops the load unless the attributes are given.
func (n *Node) Require(names ...string) {
	for _, name := range names {
		n.Need(n.Has(name), "it lacks the attribute %s", name)
	}
}

// Ignore accepts attributes that cannot change the result.
func (n *Node) Ignore(names ...string) {
	for _, name := range names {
		n.attribute(name)
	}
}

// list returns an attribute that holds nothing but what own counts, or nil if it is absent.
func (n *Node) list(name, what string, own func(*attribute) int) *attribute {
	a := n.attribute(name)
	n.Need(a == nil || own(a) == len(a.Ints)+len(a.Floats)+len(a.Strings) && a.Tensor == nil && a.graph == nil,
		"its attribute %s does not hold %s", name, what)
	return a
}

func single[T any](n *Node, name string, list []T, otherwise T) T {
	if !n.Has(name) {
		return otherwise
	}
	n.Need(len(list) == 1, "its attribute %s has %d values, not 1", name, len(list))
	return list[0]
}

// Int64s returns nil if the attribute is absent. The caller must not change the list.
func (n *Node) Int64s(name string) []int64 {
	if a := n.list(name, "integers", func(a *attribute) int { return len(a.Ints) }); a != nil {
		return a.Ints
	}
	return nil
}

// Ints is [Node.Int64s] as a list that the caller may change.
func (n *Node) Ints(name string) []int {
	if list := n.Int64s(name); n.Has(name) {
		return ToInts(list)
	}
	return nil
}

// ToInts returns a copy. It saturates, since exporters write the largest int64 for "to the end".
func ToInts(list []int64) []int {
	ints := make([]int, len(list))
	for i, v := range list {
		ints[i] = int(min(max(v, math.MinInt), math.MaxInt))
	}
	return ints
}

// Floats returns nil if the attribute is absent. The caller must not change the list.
func (n *Node) Floats(name string) []float32 {
	if a := n.list(name, "floats", func(a *attribute) int { return len(a.Floats) }); a != nil {
		return a.Floats
	}
	return nil
}

// Strings returns nil if the attribute is absent. The caller must not change the list.
func (n *Node) Strings(name string) []string {
	if a := n.list(name, "strings", func(a *attribute) int { return len(a.Strings) }); a != nil {
		return a.Strings
	}
	return nil
}

// Int returns an attribute, or its default.
func (n *Node) Int(name string, otherwise int) int { return single(n, name, n.Ints(name), otherwise) }

// Flag returns an integer attribute that stands for a bool, or its default.
func (n *Node) Flag(name string, otherwise bool) bool {
	if !n.Has(name) {
		return otherwise
	}
	return n.Int(name, 0) != 0
}

// Float returns an attribute, or its default as a float32 holds it.
func (n *Node) Float(name string, otherwise float32) float64 {
	return float64(single(n, name, n.Floats(name), otherwise))
}

// Text returns a string attribute, or its default.
func (n *Node) Text(name, otherwise string) string {
	return single(n, name, n.Strings(name), otherwise)
}

// Choice is [Node.Text] for one of some words, of which the first is the default.
func (n *Node) Choice(name string, words ...string) string {
	word := n.Text(name, words[0])
	if !slices.Contains(words, word) {
		n.Refuse("with %s %.100q", name, word)
	}
	return word
}

// Type returns an attribute that names an element type, or its default.
func (n *Node) Type(name string, otherwise Type) Type {
	t := Type(n.Int(name, int(otherwise)))
	if t != otherwise && Carrier(t) == 0 {
		n.Refuse("with %s %v", name, t)
	}
	return t
}

// ValueType returns nil if the attribute is absent.
func (n *Node) ValueType(name string) *onnxfile.ValueType {
	if a := n.attribute(name); a != nil {
		return a.Type
	}
	return nil
}

// Tensor reads an attribute as a constant that lasts as long as the model, or returns nil if it is
// absent.
func (n *Node) Tensor(name string) *Value {
	a := n.attribute(name)
	if a == nil {
		return nil
	}
	n.Need(a.Tensor != nil, "its attribute %s does not hold a tensor", name)
	check(n.model.checkStored(a.Tensor))
	return (&Edge{model: n.model, stored: a.Tensor}).Constant()
}

// Graph returns one of the node's bodies.
func (n *Node) Graph(name string) *Graph {
	a := n.attribute(name)
	n.Need(a != nil && a.graph != nil, "it lacks the graph %s", name)
	return a.graph
}

// Prepare calls f at load, as a kernel with no inputs, so that a builder can read a tensor attribute
// or make a table. It returns f's first result, if it has one, which lasts as long as the model.
func (n *Node) Prepare(f Kernel) *Value {
	results, err := n.model.evaluate(f, nil, nil, 1)
	check(err)
	return results[0]
}

// Table copies numbers from an attribute into a tensor that lasts as long as the model.
func Table[T ebb.Element](n *Node, data []T, shape ...int) ebb.Tensor {
	return n.Prepare(func(c *Call) { c.Set(0, ebb.FromSlice(c.Scope, data, shape...)) }).tensor
}

// Bind gives every node its kernel. lookup returns nil for an operator that ebb lacks. The error
// lists everything that is not supported.
func (m *Model) Bind(lookup func(op string, opset int) Builder) error {
	var unsupported []string
	for n := range m.Graph.All() {
		err := catch(func() {
			build := lookup(n.Op, n.Opset)
			if build == nil {
				n.Refuse("")
			}
			n.kernel = build(n)
			for _, a := range n.attributes {
				if !a.read {
					n.Refuse("with the attribute %.100s", a.name)
				}
			}
		})
		if why, is := errors.AsType[refusal](err); is && why == "" {
			unsupported = append(unsupported, n.Op)
		} else if is {
			unsupported = append(unsupported, n.Op+" "+string(why))
		} else if err != nil {
			return n.blame(err)
		}
	}
	if slices.Sort(unsupported); unsupported != nil {
		return &UnsupportedError{slices.Compact(unsupported)}
	}
	return nil
}
