// Package graph holds an ONNX model as nodes and edges, lets it be rewritten, and runs it.
//
// [Build] inlines functions and sorts the nodes. A [Builder] then reads each node's attributes and
// gives it a [Kernel]. Rewrites change nodes in place, and whatever loses its last use is dropped
// at once, weights included. [Model.Compile] finds the last use of each edge, and a run releases
// each value there.
//
// Builders and kernels stop with a panic that this package turns into an error, so that the many
// checks of a model's attributes and inputs take a line each.
package graph

import (
	"iter"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
)

// A Model is a graph with everything that its nodes share.
type Model struct {
	Name  string
	Graph *Graph
	// Trainable says that the weights are inputs that training may change, and not constants.
	Trainable bool
	// Weights holds those by name, once the model is compiled. Buffers holds the running statistics.
	Weights, Buffers map[string]ebb.Tensor

	scope   ebb.Scope
	source  Source
	strings stringTable // position 0 is the empty string, so that zeros are valid
	slots   int
	trained map[string]*Value // of Weights
	// anchor is released with the scope, which tells a run that the model has gone.
	anchor ebb.Tensor
}

// A Graph is the model's own, or the body of a node such as Loop. A body may use the edges of the
// graphs around it.
type Graph struct {
	Inputs []*Edge
	// Ports and OutputPorts are what the file declares for the inputs and outputs.
	Ports, OutputPorts []onnxfile.Port

	nodes []*Node
	sink  *Node // whose inputs are the graph's outputs
	steps []step
}

// An Edge is a value that has a name in the file, or that a rewrite added.
type Edge struct {
	// From is the node that gives it, or nil for an input, a weight or a constant.
	From *Node

	model  *Model
	name   string
	uses   int
	stored *onnxfile.Tensor // until it is read
	value  *Value
	// isWeight says that training may change the value.
	isWeight bool
	slot     int
}

// A Node applies an operator. An input or output that is left out is nil.
type Node struct {
	// Op has the domain in front, as in "com.microsoft.Attention", unless that is ONNX's own.
	Op      string
	Opset   int // the version of its domain
	In, Out []*Edge
	// Shortcut, unless it is nil, is tried before the kernel, and needs no scope. It returns the
	// only result, or nil to decline.
	Shortcut func(in []*Value) *Value
	// Varies keeps the node from being computed at load, though its inputs are constants.
	Varies bool
	// Note is what the rewrite that made the node leaves for later ones.
	Note any

	model      *Model
	name       string
	attributes []attribute
	kernel     Kernel
	dead       bool
	before     []*Node // that rewrites have put in front of it
}

// Outputs returns the graph's results.
func (g *Graph) Outputs() []*Edge { return g.sink.In }

// All yields the nodes in an order in which they can run, each after those of its bodies. The
// caller may rewrite the node that it is given. Nodes that it adds are left to the next pass.
func (g *Graph) All() iter.Seq[*Node] {
	return func(yield func(*Node) bool) { g.walk(yield) }
}

func (g *Graph) walk(yield func(*Node) bool) bool {
	g.nodes = settle(nil, g.nodes)
	for _, n := range g.nodes {
		for body := range n.bodies() {
			if !n.dead && !body.walk(yield) {
				return false
			}
		}
		if n.skipIdentities(); !n.dead && !yield(n) {
			return false
		}
	}
	g.sink.skipIdentities()
	return true
}

// settle appends the nodes that are alive, each after those that were put in front of it.
func settle(list, nodes []*Node) []*Node {
	for _, n := range nodes {
		if list, n.before = settle(list, n.before), nil; !n.dead {
			list = append(list, n)
		}
	}
	return list
}

func (n *Node) bodies() iter.Seq[*Graph] {
	return func(yield func(*Graph) bool) {
		for _, a := range n.attributes {
			if a.graph != nil && !yield(a.graph) {
				return
			}
		}
	}
}

func (n *Node) skipIdentities() {
	isCopy := func(e *Edge) bool { return e.Is("Identity") && e.From.Input(0) != nil }
	if !slices.ContainsFunc(n.In, isCopy) {
		return
	}
	in := slices.Clone(n.In)
	for i, e := range in {
		if isCopy(e) {
			in[i] = e.From.In[0]
		}
	}
	n.setInputs(in)
}

// Model returns the model that n belongs to.
func (n *Node) Model() *Model { return n.model }

// IsAlive reports whether n is still in its graph.
func (n *Node) IsAlive() bool { return !n.dead }

// Input returns nil if the input is left out.
func (n *Node) Input(i int) *Edge {
	if i >= len(n.In) {
		return nil
	}
	return n.In[i]
}

// Wants reports whether anything uses an output.
func (n *Node) Wants(i int) bool { return i < len(n.Out) && n.Out[i] != nil && n.Out[i].uses > 0 }

// Is reports whether e is the first result of one of the operators. e may be nil.
func (e *Edge) Is(ops ...string) bool {
	return e != nil && e.From != nil && e.From.Out[0] == e && slices.Contains(ops, e.From.Op)
}

// Uses counts the inputs of nodes, and the outputs of graphs, that e is.
func (e *Edge) Uses() int { return e.uses }

// Only returns the node that gives e, if that is one of the operators and e has a single use.
// Otherwise it returns nil.
func (e *Edge) Only(ops ...string) *Node {
	if !e.Is(ops...) || e.uses != 1 {
		return nil
	}
	return e.From
}
