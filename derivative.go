package ebb

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// Gradient returns the gradient of f at x, which has the type and shape of x. f runs once, in a
// region, and returns a scalar. Gradient changes no [Tensor.Grad], and x needs no RequireGrad.
//
// The gradient is taken with respect to the tensor that f is given. Whatever else f uses stays
// fixed, even x itself. So f gives [ErrNoGradient] if it computes no floats from that tensor, as when
// its result was computed before the call. For a gradient of zeros, return the result of StopGradient.
//
// Inside [Scope.Backward] or another Gradient, the result can be differentiated in turn, with
// respect to x and to whatever else f uses. Package autodiff builds Hessians and more on that.
func (s Scope) Gradient(x Tensor, f func(Scope, Tensor) Tensor) Tensor {
	if f == nil {
		return s.fail("Gradient", errNilFunc)
	}
	xs := [1]Tensor{x}
	s.differentiate("Gradient", calledFrom(1), xs[:], func(s Scope) Tensor { return f(s, xs[0]) }, (*derivation).gradients)
	return xs[0]
}

// Gradients is [Scope.Gradient] for a function of several tensors. It returns a gradient for each,
// from one backward pass. It is zeros for those that f does not use, but f must use one.
func (s Scope) Gradients(xs []Tensor, f func(Scope, []Tensor) Tensor) []Tensor {
	if f == nil {
		return slices.Repeat([]Tensor{s.fail("Gradients", errNilFunc)}, len(xs))
	}
	xs = slices.Clone(xs)
	s.differentiate("Gradients", calledFrom(1), xs, func(s Scope) Tensor { return f(s, slices.Clone(xs)) }, (*derivation).gradients)
	return xs
}

// Jacobian is [Scope.Gradient] for a result of any shape. It returns the gradient of each element
// of the result, in a tensor with the axes of the result and then those of x. f runs once, and the
// backward pass once for each element.
func (s Scope) Jacobian(x Tensor, f func(Scope, Tensor) Tensor) Tensor {
	if f == nil {
		return s.fail("Jacobian", errNilFunc)
	}
	xs := [1]Tensor{x}
	s.differentiate("Jacobian", calledFrom(1), xs[:], func(s Scope) Tensor { return f(s, xs[0]) }, (*derivation).jacobian)
	return xs[0]
}

var (
	errUnusedArgument = fmt.Errorf("%w: the function ignores the tensor that it is given; compute the result from that tensor, "+
		"inside the function, or pass the result through StopGradient if it is a constant", ErrNoGradient)
	errFixedParameter = fmt.Errorf("%w: the function uses the parameter itself, which stays fixed, and ignores the tensor "+
		"that it is given; compute the result from that tensor, as nn.Functional lets a block do", ErrNoGradient)
)

// A derivation is one call of Gradient or its kin. On a scope that is recording it shares that
// tape, and its backward pass is recorded too. Elsewhere it has a tape of its own.
type derivation struct {
	step
	variables []variable
	result    operand
	sources   queue.Sources // of the result
}

// A variable is an argument of the function. Its entry keeps it apart from every other use of the
// same tensor, so nested derivations cannot be confused.
type variable struct {
	entry     int32
	array     op.Array
	parameter *gradient // if the caller's tensor has had RequireGrad
}

// differentiate replaces each of xs with the argument for f, and then with the derivative that
// derive leaves in the region.
func (s Scope) differentiate(name string, from opener, xs []Tensor, f func(Scope) Tensor, derive func(*derivation, []Tensor) error) {
	r, err := s.open(from, false)
	if err != nil {
		fillWith(xs, s.fail(name, err))
		return
	}
	t := &r.p.taping
	d := &derivation{step: step{tape: t.tape, home: r, recorded: t.isRecording()}}
	if d.recorded {
		d.tape.nested.Add(1)
	} else {
		d.tape = startTape(r.p)
		t.fixesParameters = true
	}
	defer func() {
		if d.recorded {
			d.tape.prune(d.variables, t.serial)
		} else {
			d.tape.dropValues()
			defer d.tape.finish(0)
		}
		if r.end(false) != nil {
			for i := range xs {
				xs[i] = xs[i].orItsError()
			}
		}
	}()
	for i, x := range xs {
		if xs[i], err = d.declare(name, x); err != nil {
			fillWith(xs, r.fail(name, err, x))
			return
		}
	}
	result := f(r)
	if d.recorded {
		if !t.visit() {
			fillWith(xs, r.fail(name, errEnded))
			return
		}
		defer d.tape.visitors.Done()
	}
	if err := d.endForward(result); err != nil {
		fillWith(xs, r.fail(name, err, result))
		return
	}
	// The queue must not run while the forward pass still has its handles.
	r.p.mu.Lock()
	r.p.empty()
	r.p.mu.Unlock()
	if err := derive(d, xs); err != nil {
		fillWith(xs, r.fail(name, err))
		return
	}
	for _, g := range xs {
		if st := r.Keep(g).tryLock(); st != nil {
			if !d.recorded {
				st.Sources = d.sources // for a later Backward that takes g as a constant
			}
			st.Unlock()
		}
	}
}

func fillWith(ts []Tensor, t Tensor) {
	for i := range ts {
		ts[i] = t
	}
}

// declare returns a new handle on x that is a variable.
func (d *derivation) declare(name string, x Tensor) (Tensor, error) {
	array, err := x.floatArray()
	if err != nil {
		return x, err
	}
	v, err := d.home.tryView(name, x, sameView)
	if err != nil {
		return x, err
	}
	t := &d.home.p.taping
	o, err := t.inspect(v)
	if err != nil {
		return x, err
	}
	index, err := t.add(&entry{name: name, ins: 1, kind: isVariable}, &op.Args{}, []operandInfo{o}, false)
	if err != nil {
		return x, err
	}
	parameter, _ := x.gradient()
	d.variables = append(d.variables, variable{index, array, parameter})
	v.setTrace(trace{tape: t.tape, serial: t.serial, entry: index, recipe: o.trace.recipe})
	return v, nil
}

// endForward takes note of the function's result.
func (d *derivation) endForward(result Tensor) error {
	t := &d.home.p.taping
	if !d.recorded {
		defer d.tape.stop()
	}
	array, err := result.floatArray()
	if err != nil {
		return err
	}
	st, err := result.lock()
	if err != nil {
		return err
	}
	err = t.admits(&result.h.trace)
	t.addSources(&d.sources, result.h, st)
	stopped := result.h.stopped || result.h.trace.stopped
	st.Unlock()
	o, unusable := t.inspect(result)
	d.result = operand{array: &array, flow: o.flow}
	return cmp.Or(err, unusable, d.checkArgumentsUsed(stopped))
}

// checkArgumentsUsed catches a function that is written as if for Backward or for PyTorch's
// autograd.grad, whose gradient would be zeros.
func (d *derivation) checkArgumentsUsed(stopped bool) error {
	d.tape.mu.Lock()
	defer d.tape.mu.Unlock()
	anyUsed, anyIgnored := false, false
	for _, v := range d.variables {
		switch {
		case d.result.entry == v.entry || d.tape.entry(v.entry).used:
			anyUsed = true
		case v.parameter != nil && d.sources.Has(v.parameter.id):
			return errFixedParameter
		case v.array.Len() > 0:
			anyIgnored = true
		}
	}
	if anyIgnored && !anyUsed && !stopped {
		return errUnusedArgument
	}
	return nil
}

func (d *derivation) gradients(grads []Tensor) (err error) {
	a := d.result.array
	if a.Len() != 1 {
		return op.Errorf(ErrShape, "the function returned %s, and must return a scalar; take its Sum or Mean, or use Jacobian",
			op.Describe(a.DType, &a.Layout))
	}
	if d.recorded {
		err = d.revisit(d.dependents(), func() Tensor { return d.Ones(DType(a.DType), a.Dims()...) })
	} else if err = d.tape.plan(&d.result.flow, d.home.p.taping.serial); err == nil {
		err = d.backpropagate(&d.result)
	}
	for i := 0; err == nil && i < len(grads); i++ {
		grads[i] = d.take(&d.variables[i])
	}
	return err
}

func (d *derivation) jacobian(out []Tensor) error {
	a, v, r := d.result.array, &d.variables[0], d.home
	whole := op.Array{DType: v.array.DType}
	if err := whole.SetDense(slices.Concat(a.Dims(), v.array.Dims())...); err != nil {
		return err
	}
	if bytes := int64(whole.Len() * whole.DType.Size()); bytes > mem.Limit() {
		return &mem.Refusal{Bytes: bytes, By: mem.Process, Limit: mem.Limit(), Used: mem.Process.Live()}
	} else if bytes == 0 {
		out[0] = r.Zeros(DType(whole.DType), whole.Dims()...)
		return nil
	}
	dependents, rows := d.dependents(), make([]Tensor, 0, min(a.Len(), 1024))
	for i := range a.Len() {
		err := d.revisit(dependents, func() Tensor {
			return d.Reshape(d.Pad(d.Ones(DType(a.DType), 1), 0, i, a.Len()-1-i, 0), a.Dims()...)
		})
		if rows = append(rows, d.take(v)); err == nil {
			// An earlier row may have run out of memory by now.
			_, err = rows[i/2].array()
		}
		if err != nil {
			return err
		}
	}
	out[0] = r.Tidy(func(s Scope) Tensor {
		for i, row := range rows {
			rows[i] = s.Reshape(s.Adopt(row), -1)
		}
		return s.Reshape(s.Concat(0, rows...), whole.Dims()...)
	})
	return nil
}

// take returns the gradient that a pass has left for a variable.
func (d *derivation) take(v *variable) Tensor {
	e := d.at(v.entry)
	if e.grad == (Tensor{}) {
		return d.home.Zeros(DType(v.array.DType), v.array.Dims()...)
	}
	defer e.dropGrad()
	// Gradients can be broadcast or share storage. If this one does not, the copy takes its place
	// at no cost.
	return d.home.Clone(e.grad)
}

// dependents marks and lists the entries that depend on the variables, last first.
func (d *derivation) dependents() (list []int32) {
	tp := d.tape
	tp.mu.Lock()
	defer tp.mu.Unlock()
	d.entries, d.first = tp.entries, int32(tp.entries.len+1)
	if len(d.variables) > 0 {
		d.first = d.variables[0].entry
	}
	d.wanted = make([]bool, tp.entries.len+1-int(d.first))
	for _, v := range d.variables {
		d.wanted[v.entry-d.first] = true
	}
	for i := d.first; i <= d.result.entry; i++ {
		e := d.at(i)
		for j := range e.ins {
			if d.wants(&e.operands[j]) {
				d.wanted[i-d.first], list = true, append(list, i)
				break
			}
		}
	}
	slices.Reverse(list)
	return list
}

// revisit is a backward pass that leaves the tape as it was, for the passes that follow.
func (d *derivation) revisit(dependents []int32, seed func() Tensor) (err error) {
	if d.wants(&d.result) {
		err = d.inRegion(func() { d.deliver(&d.result, seed()) })
	}
	for _, index := range dependents {
		e := d.at(index)
		if e.grad != (Tensor{}) && err == nil {
			err = d.inRegion(func() { d.run(e) })
		}
		e.dropGrad()
		d.dropReplay(e)
	}
	for e := range d.replays {
		d.dropReplay(e)
	}
	return err
}

// prune runs when a derivation on a shared tape ends. Values that depended on nothing but its
// variables become constants, and the tape drops what it saved for their gradients.
func (tp *tape) prune(variables []variable, serial uint64) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	if tp.serial.Load() != serial {
		return
	}
	if tp.nested.Add(-1); len(variables) == 0 {
		return
	}
	for _, v := range variables {
		tp.entry(v.entry).kind = passedOn
	}
	for i := int(variables[0].entry) - 1; i < tp.entries.len; i++ {
		e := tp.entries.at(i)
		flows, cut, needed := e.kind == isVariable || e.kept != nil || e.bypassed, false, operandSet(0)
		for j := range int(e.ins) {
			o := &e.operands[j]
			if o.entry != 0 && tp.entry(o.entry).pruned {
				o.entry, cut = 0, true
			} else if o.wantsGradient() {
				flows, needed = true, needed|e.needsFor(j)
			}
		}
		if !flows {
			e.pruned = true
			tp.hasPruned.Store(true)
		}
		for j := 0; cut && !e.isReplayable() && j < len(e.operands); j++ {
			if o := &e.operands[j]; !needed.has(j, int(e.ins)) {
				o.saved.leave()
				o.saved = nil
			}
		}
	}
}

// forgetPruned makes x a constant if its entry was pruned.
func (t *taping) forgetPruned(x Tensor) {
	t.tape.mu.Lock()
	defer t.tape.mu.Unlock()
	if st := x.tryLock(); st != nil {
		if tr := &x.h.trace; tr.entry != 0 && tr.serial == t.serial && tr.isLive() && t.tape.entry(tr.entry).pruned {
			tr.entry, tr.stopped, x.h.stopped = 0, true, true
		}
		st.Unlock()
	}
}
