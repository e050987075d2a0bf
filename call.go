package ebb

import (
	"runtime"
	"slices"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// apply calls an operation that has one result.
func (s Scope) apply(code op.Code, args op.Args, ins ...Tensor) Tensor {
	return s.applyAs(code.String(), code, args, ins...)
}

// applyAs is apply for a step of the operation name, which its errors then blame.
func (s Scope) applyAs(name string, code op.Code, args op.Args, ins ...Tensor) Tensor {
	var result [1]Tensor
	s.produce(name, code, args, nil, ins, result[:])
	return result[0]
}

// create calls an operation whose caller chooses the result's type and shape.
func (s Scope) create(name string, code op.Code, args op.Args, dt DType, shape []int, ins ...Tensor) Tensor {
	out := op.Array{DType: op.DType(dt)}
	if err := out.SetDense(shape...); err != nil {
		return s.fail(name, err)
	}
	var result [1]Tensor
	s.produce(name, code, args, &out, ins, result[:])
	return result[0]
}

// produce is the path of every operation that makes new storage.
func (s Scope) produce(name string, code op.Code, args op.Args, out *op.Array, ins, results []Tensor) {
	if err := s.tryProduce(name, code, args, out, ins, results); err != nil {
		s.enrollOperands(ins...)
		failure := s.fail(name, err, ins...)
		for i, t := range results {
			t.Release()
			results[i] = failure
		}
	}
}

func (s Scope) tryProduce(name string, code op.Code, args op.Args, out *op.Array, ins, results []Tensor) error {
	p, n, err := s.start(name, code, args, ins)
	if err != nil {
		return err
	}
	c := &n.Call
	if c.Out = slices.Grow(c.Out, len(results))[:len(results)]; out != nil {
		c.Out[0] = *out
	}
	if err = op.Infer(c); err == nil && code.Spec().Check != op.NoCheck {
		err = p.checkValues(n)
	}
	if err != nil {
		n.Abandon()
		return err
	}
	p.account.Retain()
	defer p.leave()
	args = c.Args
	if err = p.submitFor(n, results); err == nil && p.taping.isRecording() {
		err = s.recordOperation(name, code, &args, ins, results)
	}
	return err
}

// submitFor submits n, and fills results with handles on its outputs, even if it fails.
// The caller needs a reference to p besides the one that the node takes with it.
func (p *scope) submitFor(n *queue.Node, results []Tensor) error {
	for i := range results {
		out := &n.Call.Out[i]
		origin := p.track(n.Name, out)
		results[i] = p.newHandle(n.Produce(watcher(origin)), out, 0, origin)
	}
	err := p.submit(n, p.defers(n) && len(results) > 0)
	for i := 0; err == nil && i < len(results); i++ {
		err = p.list(results[i])
	}
	return err
}

// start enters s and makes a node that holds the inputs.
func (s Scope) start(name string, code op.Code, args op.Args, ins []Tensor) (*scope, *queue.Node, error) {
	p, err := s.enter()
	if err != nil {
		return nil, nil, err
	}
	p.expect(0)
	n := queue.NewNode(p, code, name)
	n.Call.Args = args
	for _, t := range ins {
		st, err := t.lockHealthy()
		if err != nil {
			n.Abandon()
			return nil, nil, err
		}
		n.Read(st, t.h.offset, &t.h.array)
		if err = p.admit(st); err == nil {
			err = p.taping.admits(&t.h.trace)
		}
		if !t.h.isConstant(st) {
			p.taping.addSources(&n.Sources, t.h, st)
		}
		st.Unlock()
		if err != nil {
			n.Abandon()
			return nil, nil, err
		}
	}
	// Failing here, rather than in the queue, lets Replace keep its old value.
	if err := p.Cancelled(); err != nil {
		n.Abandon()
		return nil, nil, err
	}
	return p, n, nil
}

func (p *scope) defers(n *queue.Node) bool { return p.queue != nil && !n.Exposed() }

// submit queues n or runs it. The node takes the call's reference to p with it.
func (p *scope) submit(n *queue.Node, later bool) error {
	switch {
	case later:
		p.queue.Push(n)
		return nil
	case p.space != nil && p.queue == nil:
		defer p.startDevice()
	}
	return n.Run()
}

// write calls an operation whose output is an existing tensor.
func (s Scope) write(name string, code op.Code, args op.Args, dst Tensor, ins ...Tensor) {
	s.writeAll(name, code, args, []Tensor{dst}, ins)
}

func (s Scope) writeAll(name string, code op.Code, args op.Args, dsts, ins []Tensor) {
	if p, n := s.startWrite(name, code, args, dsts, ins); n != nil && code == op.Copy {
		p.submitAssign(n, dsts[0], ins[0], p.defers(n))
	} else if n != nil {
		_ = p.submit(n, p.defers(n)) // the scope has recorded it
	}
}

func (p *scope) submitAssign(n *queue.Node, dst, src Tensor, later bool) {
	if !p.taping.isRecording() {
		_ = p.submit(n, later) // the scope has recorded it
		return
	}
	p.account.Retain()
	defer p.leave()
	// This comes first, because the assignment changes src if they share storage.
	from, err := p.taping.inspect(src)
	if from.foreign {
		p.taping.rule.usedForeign.Store(true)
	}
	if p.submit(n, later) == nil && (err != nil || from.wantsGradient()) {
		p.taping.recordAssign(dst, &from, err == nil)
	}
	runtime.KeepAlive(src.token)
}

// startWrite returns a node that is ready to submit, or records an error.
func (s Scope) startWrite(name string, code op.Code, args op.Args, dsts, ins []Tensor) (*scope, *queue.Node) {
	p, n, err := s.start(name, code, args, ins)
	if err == nil {
		if err = p.addDestinations(n, dsts); err == nil {
			return p, n
		}
		n.Abandon()
	}
	s.fail(name, err, slices.Concat(dsts, ins)...)
	return nil, nil
}

func (p *scope) addDestinations(n *queue.Node, dsts []Tensor) error {
	c := &n.Call
	for i, dst := range dsts {
		st, err := dst.lockHealthy()
		if err != nil {
			return err
		}
		n.Write(st, dst.h.offset, &dst.h.array)
		err = p.admit(st)
		if st.Unlock(); err != nil {
			return err
		}
		from := c.Out[i].DType
		if c.Op == op.Copy {
			from = c.In[0].DType
		}
		if err := checkWritable(&c.Out[i], from); err != nil {
			return err
		}
	}
	return op.Infer(c)
}

func checkWritable(dst *op.Array, from op.DType) error {
	if dst.DType != from {
		return op.Errorf(ErrDType, "the destination holds %v, not %v", dst.DType, from)
	}
	if dst.Repeats() {
		return op.Errorf(ErrShape, "the destination is a broadcast view, whose elements share memory")
	}
	return nil
}

// checkValues tests the operation's condition on its second input.
func (p *scope) checkValues(n *queue.Node) error {
	c := &n.Call
	if !op.Integers.Has(c.In[1].DType) {
		return nil
	}
	if p.space != nil {
		n.CheckOnDevice(op.IndexLimit(c))
		return nil
	}
	return n.InspectInput(1, op.IndexLimit(c), func(bytes []byte) error { return op.CheckValues(c, bytes) })
}

// A viewRule gives the layout of a view, and the offset of its first element.
type viewRule func(op.Layout) (op.Layout, int, error)

// view returns a new handle on the storage of t.
func (s Scope) view(name string, t Tensor, rule viewRule) Tensor {
	v, err := s.tryView(name, t, rule)
	if err != nil {
		return s.fail(name, err, t)
	}
	return v
}

func sameView(l op.Layout) (op.Layout, int, error) { return l, 0, nil }

func (s Scope) tryView(name string, t Tensor, rule viewRule) (Tensor, error) {
	p, err := s.enter()
	if err != nil {
		return Tensor{}, err
	}
	defer p.leave()
	p.expect(0)
	st, err := t.lockHealthy()
	if err != nil {
		return Tensor{}, err
	}
	array, offset := t.h.array, 0
	if err = p.taping.admits(&t.h.trace); err == nil {
		array.Layout, offset, err = rule(array.Layout)
	}
	if err != nil {
		st.Unlock()
		return Tensor{}, err
	}
	// An empty view may start past the end of its storage.
	if offset = t.h.offset + offset*array.DType.Size(); array.Len() == 0 {
		offset = 0
	}
	v := p.newHandle(st, &array, offset, p.trackIn(st.Space(), name, &array))
	v.descendFrom(t)
	st.Unlock()
	if err = p.list(v); err == nil && p.taping.isRecording() {
		if err = s.recordView(name, t, v, rule); err != nil {
			v.Release()
		}
	}
	return v, err
}
