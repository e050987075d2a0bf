package graph

import "slices"

// Fuse replaces n, and the nodes between it and some edges, with one operation on those edges. The
// shapes and types that it suits are known only in a run, so fused reports whether it has set the
// output. If it has not, copies of the original nodes run. Whatever else they take must be a small
// constant, or Fuse changes nothing. It reports whether it made the change.
func (n *Node) Fuse(op string, fused func(c *Call) bool, in ...*Edge) bool {
	if len(n.Out) != 1 {
		return false
	}
	f := fallback{Graph: new(Graph), model: n.model, copies: map[*Edge]*Edge{nil: nil}}
	for _, e := range in {
		f.copies[e] = &Edge{model: n.model, uses: 1}
		f.Inputs = append(f.Inputs, f.copies[e])
	}
	result, ok := f.copy(n.Out[0])
	if !ok {
		return false
	}
	for _, v := range f.constants {
		v.retain(true)
	}
	original := f.Graph
	original.sink = &Node{In: []*Edge{result}}
	original.compile(n.model, func(*Edge) {})
	n.Become(op, func(c *Call) {
		if !fused(c) {
			results := c.Run(original, c.In...)
			c.SetValue(0, results[0])
			c.Drop(results...)
		}
	}, in...)
	// The copies can only be run in a frame, which there is none of at load.
	n.Varies = true
	return true
}

// maxFused is more nodes than any pattern has.
const maxFused = 64

type fallback struct {
	*Graph
	model     *Model
	copies    map[*Edge]*Edge
	constants []*Value
	visited   int
}

func (f *fallback) copy(e *Edge) (*Edge, bool) {
	if copied, known := f.copies[e]; known {
		return copied, true
	}
	copied, from := &Edge{model: f.model, uses: 1, value: e.Small()}, e.From
	if f.copies[e] = copied; copied.value != nil {
		f.constants = append(f.constants, copied.value)
		return copied, true
	}
	if f.visited++; from == nil || len(from.Out) != 1 || f.visited > maxFused || slices.ContainsFunc(from.attributes, attribute.isGraph) {
		return nil, false
	}
	n := &Node{Out: []*Edge{copied}, Shortcut: from.Shortcut, name: from.name, kernel: from.kernel}
	for _, in := range from.In {
		in, ok := f.copy(in)
		if n.In = append(n.In, in); !ok {
			return nil, false
		}
	}
	f.nodes = append(f.nodes, n)
	return copied, true
}

func (a attribute) isGraph() bool { return a.graph != nil }

// Absorb makes n the operation that another node is, which has no bodies, on other inputs.
func (n *Node) Absorb(other *Node, in ...*Edge) {
	was := *other // which may lose its last use
	n.Become(was.Op, was.kernel, in...)
	n.Opset, n.name, n.attributes = was.Opset, was.name, was.attributes
}
