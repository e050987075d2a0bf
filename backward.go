package ebb

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ebbml/ebb/internal/op"
)

var (
	errNested     = fmt.Errorf("%w: Backward cannot be called inside Backward or Gradient; Gradient can", ErrNoGradient)
	errUnrecorded = fmt.Errorf("%w: the loss depends on parameters only through operations outside Backward, which are not "+
		"recorded; run the forward pass inside Backward, on the scope that it passes in", ErrNoGradient)
	errNoLeaves = fmt.Errorf("%w: the loss depends on no tensor that has had RequireGrad", ErrNoGradient)
)

// Backward runs f in a region whose operations are recorded, and adds the gradient
// of its result, a scalar, to that of each tensor that has had [Tensor.RequireGrad].
// It returns the result. Each saved value is freed once its step has run.
//
// Only the scope that f is given, and its descendants, record. A view of a parameter
// passes its gradient on wherever it was made, and every other tensor from outside is a
// constant, as are those that leave the region. It is an error if f computes one part of
// the loss from a parameter on its own scope, and another part from the same parameter
// on a scope outside. [Tensor.GradErr] finds a parameter that only constants depend on.
//
// If f fails, its result is no scalar, or a saved value was changed, the gradients
// stay as they were. If memory runs out, the context is cancelled or the rule of a
// [Function] fails, some may have been added to, and optimizers refuse to step until
// [Scope.ZeroGrad].
func (s Scope) Backward(f func(Scope) Tensor) (loss Tensor) {
	if f == nil {
		return s.fail("Backward", errNilFunc)
	}
	r, err := s.open(calledFrom(1), false)
	if err != nil {
		return s.fail("Backward", err)
	}
	if r.p.taping.tape != nil {
		_ = r.end(false)
		return s.fail("Backward", errNested)
	}
	tp := startTape(r.p)
	var earlier error
	status := uint32(skipped) // which a panic leaves as it is
	defer func() {
		tp.dropValues()
		cancelled := r.p.Cancelled() != nil
		err := r.end(false)
		if err != nil && err != earlier { //nolint:errorlint // The same record, not the same kind.
			loss.Release()
			loss, status = failed(err), cmp.Or(status, partial)
		}
		if status != 0 && (cancelled || errors.Is(err, ErrOutOfMemory)) {
			status = partial
		}
		tp.finish(status)
	}()

	result := f(r)
	earlier = r.p.firstError()
	o, err := r.stopRecording(result)
	if err == nil {
		err = tp.plan(&o.flow, r.p.taping.serial)
	}
	if err != nil {
		earlier = r.fail("Backward", err, result).token.err
		return failed(earlier)
	}
	taken := s.takeResult("Backward", r, result)
	defer func() {
		if loss != taken {
			taken.Release()
		}
	}()
	// The queue must not run while the forward pass still has its handles.
	r.p.mu.Lock()
	r.p.empty()
	r.p.mu.Unlock()
	status = partial
	tp.markGradients(r.p.taping.serial)
	tp.step = step{tape: tp, home: r}
	if err := tp.step.backpropagate(&operand{array: tp.internArray(&o.array), flow: o.flow}); err != nil {
		return r.fail("Backward", err)
	}
	status = 0
	return taken
}

func (s Scope) stopRecording(loss Tensor) (operandInfo, error) {
	t := &s.p.taping
	defer t.tape.stop()
	if _, err := loss.array(); err != nil {
		return operandInfo{}, err
	}
	s.enrollOperands(loss)
	o, err := t.inspect(loss)
	switch {
	case err != nil:
	case o.array.Len() != 1:
		err = op.Errorf(ErrShape, "the loss must be a scalar; take its Sum or Mean")
	case !o.wantsGradient() && !o.sources.IsEmpty():
		markBypassed(&o.sources, t.serial)
		err = errUnrecorded
	case !o.wantsGradient():
		err = errNoLeaves
	}
	return o, err
}

// backpropagate calls the gradient rules, from the loss backwards. Their operations are queued like
// any others, so a saved value that is released here is freed after its last reader.
func (x *step) backpropagate(loss *operand) (err error) {
	if x.entries = x.tape.entries; loss.wantsGradient() {
		err = x.inRegion(func() { x.deliver(loss, x.Ones(DType(loss.array.DType), loss.array.Dims()...)) })
	}
	for i := x.entries.len - 1; i >= 0 && err == nil; i-- {
		e := x.entries.at(i)
		if e.grad != (Tensor{}) && e.kind != isVariable {
			err = x.inRegion(func() { x.run(e) })
			e.grad.Release()
		}
		for j := range e.operands {
			e.operands[j].saved.leave()
		}
	}
	return err
}

// plan marks the entries that the loss depends on, and checks every saved value that the backward
// pass will read, before any gradient changes.
func (tp *tape) plan(loss *flow, serial uint64) error {
	follow := func(f *flow) {
		if tp.reach(f.leaf, serial); f.entry != 0 {
			tp.entry(f.entry).reached = true
		}
	}
	follow(loss)
	for i := tp.entries.len - 1; i >= 0; i-- {
		e := tp.entries.at(i)
		ins := int(e.ins)
		var needed operandSet
		for j := 0; e.reached && j < ins; j++ {
			if o := &e.operands[j]; o.wantsGradient() {
				needed |= e.needsFor(j)
				follow(&o.flow)
			}
		}
		if e.reached {
			tp.reach(e.kept, serial)
		}
		// Outputs come first, since needing one may mean replaying this very entry.
		for j := len(e.operands) - 1; j >= 0; j-- {
			o := &e.operands[j]
			if !needed.has(j, ins) && (j >= ins || !e.replayed) {
				continue
			}
			if o.recipe.entry != 0 {
				tp.entry(o.recipe.entry).replayed = true
			} else if err := e.checkSaved(o); err != nil {
				return err
			}
		}
	}
	return tp.checkBypasses(serial)
}

func (e *entry) checkSaved(o *operand) error {
	if !o.saved.isModified() {
		return nil
	}
	return fmt.Errorf("%w: %s needs the %s that it saw, but that has been written to since",
		ErrModified, e.name, op.Describe(o.array.DType, &o.array.Layout))
}

func (e *entry) needsFor(input int) operandSet {
	switch e.kind {
	case byRule:
		return rules[e.code].needsFor(input)
	case byFunction:
		return everything
	}
	return 0
}

// Checkpoint is [Scope.Tidy], but inside [Scope.Backward] or [Scope.Gradient] it keeps none of
// the values that f computes: the gradient computes them again from the same inputs and
// random numbers. That trades a second forward pass for memory. f itself runs only once.
func (s Scope) Checkpoint(f func(Scope) Tensor) Tensor {
	if f == nil {
		return s.fail("Checkpoint", errNilFunc)
	}
	return s.tidy("Checkpoint", calledFrom(1), func(r Scope) Tensor {
		if t := &r.p.taping; t.segment == 0 && t.isRecording() {
			t.tape.mu.Lock()
			t.tape.segments++
			t.segment = t.tape.segments
			t.tape.mu.Unlock()
		}
		return f(r)
	})
}
