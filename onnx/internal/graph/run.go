package graph

import (
	"errors"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// A run is the state of one call of a model.
type run struct {
	model    *Model
	scope    ebb.Scope // which owns the tensor of every value
	frame    []*Value
	strings  *stringTable
	loading  bool
	standIns map[*Value]*Value // for weights
}

// A stopped error has been recorded on the scope already.
type stopped struct{ error }

func (e stopped) Unwrap() error { return e.error }

var errUnloaded = fmt.Errorf("%w: the model went with the scope that loaded it", ebb.ErrClosed)

// Run calls f in a region, with a Call on which it can make inputs, run the model's graph and take
// the results. An error is recorded on s, as that of an operation is. weights is m.Weights, or has other
// tensors under the same names.
func (m *Model) Run(s ebb.Scope, weights map[string]ebb.Tensor, f func(c *Call)) (err error) {
	if refusal := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		err = m.RunIn(s, weights, f)
		return ebb.Tensor{}
	}); refusal != (ebb.Tensor{}) {
		return refusal.Err()
	}
	return err
}

// RunIn is [Model.Run] in a region that the caller has opened for it.
func (m *Model) RunIn(s ebb.Scope, weights map[string]ebb.Tensor, f func(c *Call)) error {
	state := &struct { // in one allocation, since a small model runs in microseconds
		run
		call    Call
		strings stringTable
	}{strings: stringTable{base: &m.strings}}
	state.run = run{model: m, scope: s, frame: make([]*Value, m.slots), strings: &state.strings}
	state.call = Call{Scope: s, run: &state.run}
	err := record(s, m.Name, catch(func() {
		if m.anchor.DType() == 0 {
			check(errUnloaded)
		}
		state.call.useWeights(weights)
		f(&state.call)
	}))
	if cause, is := errors.AsType[stopped](err); is {
		return cause.error
	}
	return err
}

func (c *Call) useWeights(weights map[string]ebb.Tensor) {
	r := c.run
	for name, own := range r.model.trained {
		if t := weights[name]; t != own.tensor {
			if r.standIns == nil {
				r.standIns = map[*Value]*Value{}
			}
			r.standIns[own] = &Value{Type: TypeOf(t.DType()), tensor: c.checked(t), isConstant: true}
		}
	}
}

func record(s ebb.Scope, name string, err error) error {
	if _, is := errors.AsType[stopped](err); is || err == nil {
		return err
	}
	return stopped{s.Fail(name, err).Err()}
}

// Run runs a graph on inputs. The results have a reference each, which the caller passes on with
// [Call.SetValue] and then ends with [Call.Drop].
func (c *Call) Run(g *Graph, inputs ...*Value) []*Value {
	r := c.run
	c.Need(len(inputs) == len(g.Inputs), "a graph that takes %d inputs is given %d", len(g.Inputs), len(inputs))
	for i, e := range g.Inputs {
		inputs[i].retain(false)
		r.frame[e.slot] = inputs[i]
	}
	state := &struct {
		Call
		room [2][4]*Value // for most nodes' inputs and outputs
	}{}
	state.Call = Call{run: r, In: state.room[0][:0], out: state.room[1][:0]}
	inner := &state.Call
	var st *step
	var err error
	compute := func(s ebb.Scope) ebb.Tensor {
		inner.Scope = s
		err = record(s, st.name, catch(func() { st.compute(inner) }))
		return ebb.Tensor{}
	}
	for i := range g.steps {
		st, inner.In = &g.steps[i], inner.In[:0]
		for _, o := range st.in {
			if o.slot >= 0 {
				o.constant = r.frame[o.slot]
			} else if other := r.standIns[o.constant]; other != nil {
				o.constant = other
			}
			inner.In = append(inner.In, o.constant)
		}
		if i == len(g.steps)-1 {
			c.Hold(inner.In...)
		} else if !st.takeShortcut(inner) {
			c.Formula(st.name, compute)
			check(err)
		}
		for _, slot := range st.last {
			r.frame[slot].release(false)
			r.frame[slot] = nil
		}
	}
	return inner.In
}

func (st *step) takeShortcut(c *Call) bool {
	if st.shortcut == nil {
		return false
	}
	v := st.shortcut(c.In)
	if v != nil {
		v.retain(false)
		c.run.frame[st.out[0]] = v
	}
	return v != nil
}

func (st *step) compute(c *Call) {
	c.out, c.slots = append(c.out[:0], make([]*Value, len(st.out))...), st.out
	st.kernel(c)
	for i, v := range c.out {
		if st.out[i] < 0 {
			v.release(false)
			continue
		}
		c.Need(v != nil, "its output %d is not supported or does not exist", i)
		c.run.frame[st.out[i]] = v
	}
}

// Apply runs another kernel on tensors, and returns its first result.
func (c *Call) Apply(kernel Kernel, in ...ebb.Tensor) ebb.Tensor {
	inner := Call{Scope: c.Scope, out: make([]*Value, 1), run: c.run}
	for _, t := range in {
		inner.In = append(inner.In, c.NewValue(TypeOf(t.DType()), t))
	}
	c.Hold(inner.In...)
	defer c.Drop(inner.In...)
	kernel(&inner)
	defer c.Drop(inner.out...)
	return c.Share(c.TensorOf(inner.out[0]))
}

// Hold adds a reference to each value, so that it outlasts the graph that it is given to.
func (c *Call) Hold(values ...*Value) {
	for _, v := range values {
		v.retain(c.run.loading)
	}
}

// Drop ends a reference to each value.
func (c *Call) Drop(values ...*Value) {
	for _, v := range values {
		v.release(c.run.loading)
	}
}

// Repeat calls f for ever, until it returns false, the run is cancelled or an operation fails. What f
// leaves in its scope is freed after each iteration.
func (c *Call) Repeat(f func(i int) bool) {
	outer, ended := c.Scope, false
	defer func() { c.Scope = outer }()
	for i, s := range outer.Steps(-1) {
		if c.Scope = s; !f(i) {
			ended = true
			break
		}
	}
	if !ended {
		panic(failure{stopped{outer.Err()}})
	}
}

// Result returns a dense tensor with the elements of v, which the parent of the run's region owns.
// Writing to it changes no input, weight or other result.
func (c *Call) Result(v *Value) ebb.Tensor {
	t := c.TensorOf(v)
	if v.isConstant || v.refs > 1 || !t.IsDense() || ebb.Internal(op.Key{}).IsShared(t) {
		t = c.Clone(t)
	} else {
		t = c.Share(t)
	}
	return c.Keep(c.checked(t))
}
