package graph

import (
	"slices"

	"github.com/ebbml/ebb"
)

// A step is a node as a run needs it. It refers to edges by their slots in the run's frame.
type step struct {
	name     string
	kernel   Kernel
	shortcut func([]*Value) *Value
	in       []operand
	out      []int // -1 for an output that nothing uses
	last     []int // that no later step uses
}

// An operand is a constant, or else the value in a slot, or else absent if the slot is -1.
type operand struct {
	constant *Value
	slot     int
}

// Compile reads the remaining weights, and readies the model to run. It must not be rewritten after that.
func (m *Model) Compile() error {
	return catch(func() {
		lookups, statistics := map[*Edge]int{}, map[*Edge]bool{}
		for n := range m.Graph.All() {
			switch n.Op {
			case "Gather":
				lookups[n.Input(0)]++
			case "BatchNormalization":
				statistics[n.Input(3)], statistics[n.Input(4)] = true, true
			}
		}
		m.Weights, m.Buffers = map[string]ebb.Tensor{}, map[string]ebb.Tensor{}
		m.trained = map[string]*Value{}
		m.Graph.compile(m, func(e *Edge) {
			if e.load(!e.isWeight && lookups[e] == e.uses); e.isWeight {
				m.list(e, statistics[e])
			}
		})
		m.source = nil
	})
}

func (m *Model) list(weight *Edge, isBuffer bool) {
	named, t := m.Weights, weight.value.tensor
	if isBuffer {
		named = m.Buffers
	} else {
		t.RequireGrad()
	}
	// The two branches of an If may use one name for different weights.
	name := weight.name
	for named[name] != t && named[name] != (ebb.Tensor{}) {
		name += "_"
	}
	if named[name] = t; !isBuffer {
		m.trained[name] = weight.value
	}
}

// compile makes a step of each node and one for the outputs. It returns the edges of the graphs
// around g that it uses.
func (g *Graph) compile(m *Model, load func(*Edge)) (captured []*Edge) {
	lastUse := map[*Edge]int{}
	define := func(e *Edge, at int) int {
		e.slot, lastUse[e] = m.slots, at
		m.slots++
		return e.slot
	}
	var defined []*Edge
	for _, e := range g.Inputs {
		define(e, 0)
		defined = append(defined, e)
	}
	for at, n := range append(settle(nil, g.nodes), g.sink) {
		st := step{name: n.name, kernel: n.kernel, shortcut: n.Shortcut}
		var used []*Edge
		for _, e := range n.In {
			o := operand{slot: -1}
			if e != nil {
				if load(e); e.value != nil {
					o.constant = e.value
				} else {
					o.slot, used = e.slot, append(used, e)
				}
			}
			st.in = append(st.in, o)
		}
		for body := range n.bodies() {
			used = append(used, body.compile(m, load)...)
		}
		for _, e := range used {
			if _, own := lastUse[e]; own {
				lastUse[e] = at
			} else {
				captured = append(captured, e)
			}
		}
		st.out = slices.Repeat([]int{-1}, len(n.Out))
		for i, e := range n.Out {
			if n.Wants(i) {
				st.out[i], defined = define(e, at), append(defined, e)
			}
		}
		g.steps = append(g.steps, st)
	}
	for _, e := range defined {
		st := &g.steps[lastUse[e]]
		st.last = append(st.last, e.slot)
	}
	g.nodes, g.sink = nil, nil
	return captured
}
