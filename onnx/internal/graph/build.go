package graph

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
)

// Limits after functions are inlined. The largest published models have some 50,000 nodes.
const (
	maxNodes   = 1 << 20
	maxEdges   = 1 << 23
	maxNesting = 100 // of bodies and calls
)

// Options say how to build a model.
type Options struct {
	Name      string
	Trainable bool
	// CheckOnly has the loader stop before it reads the weights.
	CheckOnly bool
	// IsBuiltIn reports whether ebb has an operator, which then takes the place of a function
	// with its name.
	IsBuiltIn func(op string, opset int) bool
}

type functionKey struct{ domain, name, overload string }

type builder struct {
	*Model
	isBuiltIn    func(string, int) bool
	functions    map[functionKey]*onnxfile.Function
	calling      map[*onnxfile.Function]bool
	nodes, edges int
}

// A namespace holds the names of one graph, or of one call of a function.
type namespace struct {
	outer      *namespace
	edges      map[string]*Edge
	opsets     map[string]int
	attributes map[string]argument // of the call that it lies in
	depth      int
}

// An argument is an attribute of a call, with the names that a graph in it may use.
type argument struct {
	*onnxfile.Attribute
	names *namespace
}

// Build returns the graph of a file, with its functions inlined and its dead nodes dropped. It reads
// no weight yet. Everything that the model holds will belong to s.
func Build(s ebb.Scope, file *onnxfile.Model, source Source, opts Options) (*Model, error) {
	m := &Model{Name: opts.Name, Trainable: opts.Trainable, scope: s, source: source, anchor: s.Zeros(ebb.Bool, 0)}
	if err := m.anchor.Err(); err != nil {
		return nil, err
	}
	m.strings.position("")
	b := builder{Model: m, isBuiltIn: opts.IsBuiltIn, functions: map[functionKey]*onnxfile.Function{}, calling: map[*onnxfile.Function]bool{}}
	for _, f := range file.Functions {
		b.functions[functionKey{f.Domain, f.Name, f.Overload}] = f
	}
	err := catch(func() {
		m.Graph = b.graph(file.Graph, &namespace{opsets: file.Opsets})
		if m.Graph.dropUnused(); m.Trainable {
			m.Graph.fixSettings()
		}
	})
	return m, err
}

func fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func (ns *namespace) inner() *namespace {
	if ns.depth >= maxNesting {
		fail("its graphs and functions are nested more than %d deep, which is the limit", maxNesting)
	}
	return &namespace{outer: ns, edges: map[string]*Edge{}, opsets: ns.opsets, attributes: ns.attributes, depth: ns.depth + 1}
}

func (ns *namespace) define(name string, e *Edge) {
	if _, taken := ns.edges[name]; taken {
		fail("two values are named %.200q", name)
	}
	ns.edges[name] = e
}

func (ns *namespace) find(name string) *Edge {
	for ; name != "" && ns != nil; ns = ns.outer {
		if e, known := ns.edges[name]; known {
			return e
		}
	}
	if name != "" {
		fail("nothing gives the value %.200q", name)
	}
	return nil
}

func (b *builder) graph(file *onnxfile.Graph, outer *namespace) *Graph {
	g, ns := &Graph{OutputPorts: file.Outputs, sink: &Node{model: b.Model}}, outer.inner()
	for _, t := range file.Initializers {
		e := b.constant(t)
		// Exporters write the scalars of a formula as initializers too.
		e.isWeight = b.Trainable && Carrier(t.Type).IsFloat() && !IsMinifloat(t.Type) && len(t.Shape) > 0
		ns.define(t.Name, e)
	}
	for _, p := range file.Inputs {
		// Old files list every initializer as an input too.
		if e := ns.edges[p.Name]; e == nil || e.stored == nil {
			e = &Edge{model: b.Model, name: p.Name}
			ns.define(p.Name, e)
			g.Inputs, g.Ports = append(g.Inputs, e), append(g.Ports, p)
		}
	}
	b.add(g, file.Nodes, ns)
	var outputs []*Edge
	for _, p := range file.Outputs {
		if outputs = append(outputs, ns.find(p.Name)); outputs[len(outputs)-1] == nil {
			fail("an output of a graph has no name")
		}
	}
	b.spend(len(file.Initializers) + len(file.Inputs) + len(outputs))
	g.sink.setInputs(outputs)
	return g
}

func (b *builder) constant(t *onnxfile.Tensor) *Edge {
	check(b.checkStored(t))
	return &Edge{model: b.Model, name: t.Name, stored: t}
}

func (b *builder) spend(edges int) {
	if b.nodes, b.edges = b.nodes+1, b.edges+edges; b.nodes > maxNodes || b.edges > maxEdges {
		fail("it has more than %d nodes or %d edges, which are the limits", maxNodes, maxEdges)
	}
}

func (b *builder) add(g *Graph, nodes []*onnxfile.Node, ns *namespace) {
	for _, file := range sorted(nodes) {
		b.spend(len(file.Inputs) + len(file.Outputs) + len(file.Attributes))
		in := make([]*Edge, len(file.Inputs))
		for i, name := range file.Inputs {
			in[i] = ns.find(name)
		}
		var out []*Edge
		op, opset := file.String(), ns.opsets[file.Domain]
		if f := b.functions[functionKey{file.Domain, file.Op, file.Overload}]; f != nil && !b.isBuiltIn(op, opset) {
			out = b.call(g, f, in, arguments(file, ns), ns)
		} else if op == "Constant" {
			out = []*Edge{b.constant(literal(arguments(file, ns)))}
		} else {
			n := b.node(file, in, ns)
			g.nodes, out = append(g.nodes, n), n.Out
		}
		if len(file.Outputs) > len(out) {
			fail("a %v node has %d outputs, where %d are given", file, len(file.Outputs), len(out))
		}
		for i, name := range file.Outputs {
			if name != "" {
				ns.define(name, out[i])
			}
		}
	}
}

// arguments returns a node's attributes, and resolves those that refer to the enclosing function's.
func arguments(file *onnxfile.Node, ns *namespace) map[string]argument {
	resolved := make(map[string]argument, len(file.Attributes))
	for _, a := range file.Attributes {
		if a.Ref == "" {
			resolved[a.Name] = argument{a, ns}
		} else if given, ok := ns.attributes[a.Ref]; ok {
			resolved[a.Name] = given
		}
	}
	return resolved
}

func (b *builder) node(file *onnxfile.Node, in []*Edge, ns *namespace) *Node {
	n := &Node{Op: file.String(), Opset: ns.opsets[file.Domain], model: b.Model}
	label := file.Name
	for _, name := range file.Outputs {
		var e *Edge
		if name != "" {
			e, label = &Edge{From: n, model: b.Model, name: name}, cmp.Or(label, name)
		}
		n.Out = append(n.Out, e)
	}
	n.name = fmt.Sprintf("%s node %.200q", n.Op, label)
	given := arguments(file, ns)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		a := attribute{Attribute: given[name].Attribute, name: name}
		if a.Graph != nil {
			// The graph may come from a caller, but it nests here.
			names := *given[name].names
			names.depth = ns.depth
			a.graph = b.graph(a.Graph, &names)
		}
		n.attributes = append(n.attributes, a)
	}
	n.setInputs(in)
	return n
}

func (b *builder) call(g *Graph, f *onnxfile.Function, in []*Edge, given map[string]argument, caller *namespace) []*Edge {
	if b.calling[f] {
		fail("the function %.200q calls itself", f.Name)
	}
	if len(in) > len(f.Inputs) {
		fail("the function %.200q takes %d inputs, and is given %d", f.Name, len(f.Inputs), len(in))
	}
	b.calling[f] = true
	defer delete(b.calling, f)
	b.spend(len(f.Inputs) + len(f.Outputs) + len(f.Defaults) + len(f.Opsets) + len(caller.opsets))
	ns := caller.inner()
	ns.outer, ns.opsets, ns.attributes = nil, maps.Clone(caller.opsets), given
	maps.Copy(ns.opsets, f.Opsets)
	for _, a := range f.Defaults {
		if _, ok := given[a.Name]; !ok {
			given[a.Name] = argument{a, ns}
		}
	}
	in = append(in, make([]*Edge, len(f.Inputs)-len(in))...)
	for i, name := range f.Inputs {
		ns.define(name, in[i])
	}
	b.add(g, f.Nodes, ns)
	out := make([]*Edge, len(f.Outputs))
	for i, name := range f.Outputs {
		out[i] = ns.find(name)
	}
	return out
}

// literal returns the value of a Constant node as a tensor.
func literal(attributes map[string]argument) *onnxfile.Tensor {
	for name, a := range attributes {
		t := &onnxfile.Tensor{Shape: []int{len(a.Ints) + len(a.Floats) + len(a.Strings)}}
		switch name {
		case "value", "sparse_value":
			t = a.Tensor
		case "value_int", "value_ints":
			t.Type, t.Data = onnxfile.Int64, littleEndian(a.Ints)
		case "value_float", "value_floats":
			t.Type, t.Data = onnxfile.Float32, littleEndian(a.Floats)
		case "value_string", "value_strings":
			t.Type, t.Strings = onnxfile.String, a.Strings
		default:
			t = nil
		}
		if name == "value_int" || name == "value_float" || name == "value_string" {
			t.Shape = nil
		}
		if t != nil && len(attributes) == 1 {
			return t
		}
	}
	panic(failure{errors.New("a Constant node does not have exactly one value")})
}

// sorted puts each node after those that it needs, and otherwise keeps their order. Files should
// already be so, but editing tools often leave them unsorted.
func sorted(nodes []*onnxfile.Node) []*onnxfile.Node {
	givers := make(map[string]int, len(nodes))
	for i, n := range nodes {
		for _, name := range n.Outputs {
			givers[name] = i
		}
	}
	delete(givers, "")
	type visit struct {
		node  int
		needs []string
	}
	const unseen, open, placed = 0, 1, 2
	list, states := make([]*onnxfile.Node, 0, len(nodes)), make([]uint8, len(nodes))
	var stack []visit
	enter := func(i int) {
		if states[i] == unseen {
			states[i], stack = open, append(stack, visit{i, needs(nodes[i])})
		}
	}
	for i := range nodes {
		for enter(i); len(stack) > 0; {
			top := &stack[len(stack)-1]
			if len(top.needs) == 0 {
				states[top.node], list, stack = placed, append(list, nodes[top.node]), stack[:len(stack)-1]
				continue
			}
			name := top.needs[0]
			top.needs = top.needs[1:]
			if giver, known := givers[name]; known && states[giver] == open {
				fail("its graph has a cycle: the value %.200q depends on itself", name)
			} else if known {
				enter(giver)
			}
		}
	}
	return list
}

// needs returns the names that a node and its bodies take from the graph that it lies in.
func needs(n *onnxfile.Node) []string {
	names := slices.Clip(n.Inputs)
	for _, a := range n.Attributes {
		if a.Graph == nil {
			continue
		}
		var used []string
		own := map[string]bool{}
		for _, p := range a.Graph.Inputs {
			own[p.Name] = true
		}
		for _, t := range a.Graph.Initializers {
			own[t.Name] = true
		}
		for _, inner := range a.Graph.Nodes {
			used = append(used, needs(inner)...)
			for _, name := range inner.Outputs {
				own[name] = true
			}
		}
		for _, p := range a.Graph.Outputs {
			used = append(used, p.Name)
		}
		names = append(names, slices.DeleteFunc(used, func(name string) bool { return own[name] })...)
	}
	return names
}

func (g *Graph) dropUnused() {
	for _, n := range slices.Backward(g.nodes) {
		for body := range n.bodies() {
			body.dropUnused()
		}
		if !n.isUsed() {
			unuse(n.kill())
		}
	}
}
