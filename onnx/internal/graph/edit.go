package graph

import (
	"errors"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/op"
)

// This file holds what rewrites may do to a graph.

// SetInput changes one input.
func (n *Node) SetInput(i int, e *Edge) {
	in := slices.Clone(n.In)
	for len(in) <= i {
		in = append(in, nil)
	}
	in[i] = e
	n.setInputs(in)
}

func (n *Node) setInputs(in []*Edge) {
	for _, e := range in {
		if e != nil {
			e.uses++
		}
	}
	old := n.In
	n.In = in
	unuse(old)
}

// unuse ends a use of each edge, and drops whatever that leaves with none. A chain of nodes may be
// long, so it does not recurse.
func unuse(edges []*Edge) {
	for edges = slices.Clone(edges); len(edges) > 0; {
		e := edges[len(edges)-1]
		if edges = edges[:len(edges)-1]; e == nil {
			continue
		}
		if e.uses--; e.uses > 0 {
			continue
		}
		e.value.release(true)
		e.value, e.stored = nil, nil
		if e.From != nil && !e.From.isUsed() {
			edges = append(edges, e.From.kill()...)
		}
	}
}

func (n *Node) isUsed() bool {
	return slices.ContainsFunc(n.Out, func(e *Edge) bool { return e != nil && e.uses > 0 })
}

// kill returns the edges whose uses have to end with n.
func (n *Node) kill() []*Edge {
	if n.dead {
		return nil
	}
	used := slices.Concat(n.In, n.dropBodies())
	n.dead, n.In, n.kernel = true, nil, nil
	return used
}

func (n *Node) dropBodies() (used []*Edge) {
	for body := range n.bodies() {
		used = append(used, body.sink.kill()...)
	}
	n.attributes = nil
	return used
}

// Become makes n another operation, with the same outputs. op is what later rewrites know it by.
func (n *Node) Become(op string, kernel Kernel, in ...*Edge) {
	n.setInputs(slices.Clone(in))
	unuse(n.dropBodies())
	n.Op, n.kernel, n.Shortcut = op, kernel, nil
}

// Forward makes the first output of n, which must be the only one in use, the same as e.
func (n *Node) Forward(e *Edge) {
	n.Become("Identity", func(c *Call) { c.SetValue(0, c.In[0]) }, e)
}

// Before adds a node with one output in front of n, and returns that output.
func (n *Node) Before(op string, kernel Kernel, in ...*Edge) *Edge {
	added := &Node{Op: op, Opset: n.Opset, model: n.model, name: n.name, kernel: kernel}
	added.Out = []*Edge{{From: added, model: n.model}}
	added.setInputs(slices.Clone(in))
	n.before = append(n.before, added)
	return added.Out[0]
}

// CopyBefore is [Node.Before] for the operation that n is, which has no bodies, on other inputs.
func (n *Node) CopyBefore(in ...*Edge) *Edge {
	e := n.Before(n.Op, n.kernel, in...)
	e.From.attributes = n.attributes
	return e
}

// Inline replaces n with one of its bodies, which has no inputs and as many outputs as n.
func (n *Node) Inline(body *Graph) {
	n.before = append(n.before, body.nodes...)
	for i, out := range n.Out {
		if n.Wants(i) {
			out.From = &Node{Out: []*Edge{out}, model: n.model, name: n.name}
			out.From.Forward(body.Outputs()[i])
			n.before = append(n.before, out.From)
		}
	}
	unuse(n.kill())
}

// IsConstant reports whether the value of e is known at load. e may be nil.
func (e *Edge) IsConstant() bool {
	return e != nil && !e.isWeight && (e.stored != nil || e.value != nil)
}

// Constant returns the value of e, which it reads from the file if need be, or nil if that is not
// known at load. e may be nil.
func (e *Edge) Constant() *Value {
	if !e.IsConstant() {
		return nil
	}
	e.load(false)
	return e.value
}

// Small is [Edge.Constant] for one of at most [MaxHost] elements, so it never reads a weight.
func (e *Edge) Small() *Value {
	if _, shape, ok := e.Describe(); !ok || op.Count(shape) > MaxHost {
		return nil
	}
	return e.Constant()
}

// Describe returns the type and the shape of a constant tensor or a weight, without reading it.
func (e *Edge) Describe() (t Type, shape []int, ok bool) {
	switch {
	case e == nil:
	case e.stored != nil:
		return e.stored.Type, e.stored.Shape, true
	case e.value != nil && e.value.Kind == Tensor:
		return e.value.Type, e.value.Shape(), true
	}
	return 0, nil, false
}

// SharesMemory reports whether a constant is a view of another that is still in use.
func (e *Edge) SharesMemory() bool {
	return e.value != nil && ebb.Internal(op.Key{}).IsShared(e.value.tensor)
}

// IsOnGPU reports whether the model's constants lie on one.
func (m *Model) IsOnGPU() bool { return device.IsGPU(m.scope) }

// foldSlack is how much more memory than its inputs a node may take when it is computed at load.
const foldSlack = 1 << 20

// Fold computes a node whose inputs are constants, and makes its outputs constants. It reports
// whether it did. A node is left for the run if it fails, since the run may never reach it, or if it
// takes far more memory than its inputs.
func (n *Node) Fold() bool {
	if n.Varies || slices.ContainsFunc(n.In, func(e *Edge) bool { return e != nil && !e.IsConstant() }) {
		return false
	}
	for range n.bodies() {
		return false
	}
	room := int64(foldSlack)
	for _, e := range n.In {
		if v := e.Constant(); v != nil {
			room += int64(v.tensor.Len()) * int64(v.tensor.DType().Size())
		}
	}
	results, err := n.model.evaluate(n.kernel, n.Shortcut, n.In, len(n.Out), ebb.WithBudget(min(room, n.model.source.Size()+foldSlack)))
	if err != nil {
		return false
	}
	for i, v := range results {
		if n.Wants(i) && v == nil {
			err = errors.New("an output is missing")
		}
	}
	for i, v := range results {
		if err == nil && n.Wants(i) {
			n.Out[i].From, n.Out[i].value = nil, v
		} else {
			v.release(true)
		}
	}
	if err == nil {
		unuse(n.kill())
	}
	return err == nil
}

// Compute runs a kernel on constants at once, and returns its first result as a new constant. The
// caller must make that the input of some node. If the kernel fails, so does the load.
func (n *Node) Compute(kernel Kernel, in ...*Edge) *Edge {
	results, err := n.model.evaluate(kernel, nil, in, 1)
	if err != nil {
		panic(failure{n.blame(err)})
	}
	return &Edge{model: n.model, value: results[0]}
}

// evaluate returns constants, with a reference to each.
func (m *Model) evaluate(kernel Kernel, shortcut func([]*Value) *Value, in []*Edge, outputs int, opts ...ebb.Option) ([]*Value, error) {
	c := Call{out: make([]*Value, outputs), run: &run{model: m, strings: &m.strings, loading: true}}
	for _, e := range in {
		c.In = append(c.In, e.Constant())
	}
	s := m.scope.Child(opts...)
	defer s.Close()
	c.run.scope = s
	err := s.Do(func(s ebb.Scope) error {
		c.Scope = s
		return catch(func() {
			if shortcut != nil {
				c.SetValue(0, shortcut(c.In))
			}
			if c.out[0] == nil {
				kernel(&c)
			}
		})
	})
	for i := 0; err == nil && i < outputs; i++ {
		err = m.fix(s, c.out[i])
	}
	if err != nil {
		c.Drop(c.out...)
	}
	return c.out, err
}
