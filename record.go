package ebb

import (
	"runtime"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/pace"
	"github.com/ebbml/ebb/internal/queue"
)

// An operandInfo describes a tensor while its operation is being recorded. The tape then keeps it as
// a smaller operand.
type operandInfo struct {
	array  op.Array
	offset int
	flow
	version uint64
	trace   trace         // unless it is another tape's
	sources queue.Sources // of a constant
	save    Tensor        // holds the value, if the tape is to keep it
	isCopy  bool          // save is a copy for the tape alone
	foreign bool          // see ruleWatch
}

// inspect describes an input.
func (t *taping) inspect(x Tensor) (o operandInfo, err error) {
	if t.tape.hasPruned.Load() {
		t.forgetPruned(x)
	}
	st, err := x.lock()
	if err != nil {
		return o, err
	}
	h := x.h
	o.see(h, st)
	if h.trace.serial == t.serial {
		o.trace = h.trace
	}
	var base operandInfo
	switch tr, leaf := &o.trace, h.leafHandle(); {
	case tr.entry != 0 && tr.version != o.version:
		err = errWritten
	case tr.entry != 0:
		o.entry = tr.entry
	case !tr.stopped && st.AssignedIn == t.serial:
		err = errAliased
	case t.fixesParameters:
	case leaf == h:
		o.leaf = h.gradient
	case leaf != nil:
		base.see(leaf, st)
		base.leaf = leaf.gradient
	case !h.stopped:
		o.sources = *t.constantSources(st)
	}
	if t.segment != 0 && o.trace.recipe.segment == t.segment && o.version == 0 && !st.Exposed() {
		o.recipe = o.trace.recipe
	}
	o.foreign = t.rule != nil && o.leaf == nil && base.leaf == nil && t.rule.isForeign(h, t.serial)
	st.Unlock()
	if base.leaf != nil {
		o.entry, err = t.recordEarlierView(&base, &o)
	}
	runtime.KeepAlive(x.token)
	return o, err
}

func (o *operandInfo) see(h *handle, st *queue.Storage) {
	o.array, o.offset, o.version = h.array, h.offset, st.Version()
	st.Traced = true
}

// keep marks the value of x to be saved, unless a checkpoint can compute it again.
func (s Scope) keep(o *operandInfo, x Tensor) error {
	if o.recipe.entry != 0 {
		return nil
	}
	st, err := x.lock()
	if err != nil {
		return err
	}
	o.save, o.isCopy = x, st.Exposed() || st.IsGradient
	st.Unlock()
	if o.isCopy {
		// The program may change a borrowed slice as soon as the call returns, and the backward pass
		// may change a gradient, so those are copied.
		o.save, o.version = s.unrecorded("Clone", func(s Scope) Tensor { return s.Clone(x) }), 0
	}
	return nil
}

// unrecorded is a formula that the tape does not see.
func (s Scope) unrecorded(name string, f func(Scope) Tensor) Tensor {
	return s.tidy(name, opener{}, func(r Scope) Tensor {
		r.p.taping.paused = true
		return f(r)
	})
}

// record adds an operation to the tape of s, which the caller has entered, if a
// gradient flows through it or a checkpoint may need it.
func (s Scope) record(e *entry, args *op.Args, ins, results []Tensor) error {
	t := &s.p.taping
	var buf [4]operandInfo
	operands := buf[:0]
	var needed operandSet
	flows, replayable := false, t.segment != 0 && e.kind == byRule
	e.ins = int32(len(ins))
	for i, x := range ins {
		o, err := t.inspect(x)
		if err != nil {
			return err
		}
		if operands = append(operands, o); o.wantsGradient() && results[0].DType().IsFloat() {
			flows, needed = true, needed|e.needsFor(i)
		}
	}
	if t.rule != nil {
		t.rule.see(t, operands, results, !flows && !replayable)
	}
	if !flows && !replayable {
		return nil
	}
	for i := 0; i < len(results) && (replayable || needed&(out0|out1) != 0); i++ {
		x := results[i]
		st, err := x.lock()
		if err != nil {
			return err
		}
		operands = append(operands, operandInfo{})
		o := &operands[len(operands)-1]
		// What a Function's Forward computed from other parameters has no gradient.
		if o.see(x.h, st); e.function != nil && !st.Sources.IsRecorded() && !t.fixesParameters {
			o.sources.Set, st.Sources = st.Sources.Set, queue.Sources{}
		}
		st.Unlock()
	}
	var err error
	for i := 0; err == nil && i < len(operands); i++ {
		if out := i - len(ins); out < 0 && (replayable || needed.hasInput(i)) {
			err = s.keep(&operands[i], ins[i])
		} else if out >= 0 && !replayable && needed.hasOutput(out) {
			err = s.keep(&operands[i], results[out])
		}
	}
	var index int32
	if err == nil {
		index, err = t.add(e, args, operands, replayable)
	}
	for i := range operands {
		if operands[i].isCopy {
			operands[i].save.Release()
		}
	}
	runtime.KeepAlive(ins) // until their gradients are enrolled
	for i := 0; err == nil && i < len(results); i++ {
		tr := trace{tape: t.tape, serial: t.serial}
		if flows && i == 0 {
			tr.entry = index
		}
		if replayable {
			tr.recipe = recipe{t.segment, index, int8(i)}
		}
		results[i].setTrace(tr)
	}
	return err
}

// add appends an entry, whose outputs are the operands after its inputs.
func (t *taping) add(e *entry, args *op.Args, operands []operandInfo, replayable bool) (index int32, err error) {
	tp := t.tape
	tp.mu.Lock()
	defer tp.mu.Unlock()
	if !t.isRecording() {
		return 0, errEnded
	}
	index = int32(tp.entries.len + 1)
	e.args, e.operands = tp.internArgs(e.code, args), tp.operands.take(len(operands))
	for i := range operands {
		seen, o := &operands[i], &e.operands[i]
		if seen.isCopy {
			seen.array.Pack()
			seen.offset = 0
		}
		*o = operand{array: tp.internArray(&seen.array), offset: seen.offset, flow: seen.flow}
		out := i - int(e.ins)
		if replayable && out >= 0 {
			o.recipe = recipe{t.segment, index, int8(out)}
		}
		if out == 0 {
			o.entry = index // for a backward pass that is recorded
		} else if o.entry != 0 && tp.entry(o.entry).kind == isVariable {
			tp.entry(o.entry).used = true
		}
		if seen.save != (Tensor{}) {
			if o.saved, err = tp.save(seen.save, seen.version, t.region); err != nil {
				return 0, err
			}
		}
		tp.enroll(o.leaf, t.serial)
	}
	for i := range operands {
		if !operands[i].sources.IsEmpty() {
			tp.bypasses.add(bypass{index, operands[i].sources})
			e.bypassed = true
		}
	}
	if tp.entries.add(*e); index%slabChunk == 0 {
		pace.CountEntries(slabChunk)
	}
	return index, nil
}

func (t Tensor) setTrace(tr trace) {
	if st := t.tryLock(); st != nil {
		tr.version, st.Traced = st.Version(), true
		t.h.trace = tr
		st.Unlock()
	}
}

func (s Scope) recordOperation(name string, code op.Code, args *op.Args, ins, results []Tensor) error {
	return s.record(&entry{name: name, code: code, kind: byRule}, args, ins, results)
}

// recordView traces v, which rule made from x.
func (s Scope) recordView(name string, x, v Tensor, rule viewRule) error {
	t := &s.p.taping
	o, err := t.inspect(x)
	if err != nil {
		return err
	}
	tr := o.trace
	if o.wantsGradient() {
		var dense op.Layout
		_ = dense.SetDense(o.array.Dims()...)
		// A view that is valid for the strides of x is valid for dense strides too.
		view, at, _ := rule(dense)
		tr.tape, tr.serial = t.tape, t.serial
		if tr.entry, err = t.addView(name, &o, &view, at); err != nil {
			return err
		}
	}
	runtime.KeepAlive(x.token)
	v.setTrace(tr)
	return nil
}

// addView records a view. Its layout and its offset at are relative to a dense copy of its input.
func (t *taping) addView(name string, input *operandInfo, view *op.Layout, at int) (int32, error) {
	operands := [...]operandInfo{*input, {array: op.Array{Layout: *view}, offset: at}}
	return t.add(&entry{name: name, ins: 1, kind: throughView}, &op.Args{}, operands[:], false)
}

// recordEarlierView adds a view of a parameter that was made outside the tape.
func (t *taping) recordEarlierView(base, v *operandInfo) (int32, error) {
	view, at, ok := base.array.Locate(&v.array.Layout, (v.offset-base.offset)/v.array.DType.Size())
	if !ok {
		return 0, errEarlierView
	}
	return t.addView("a view", base, &view, at)
}

// recordAssign lets the gradient of dst flow to what was just assigned to it. If followed is false
// it cannot, and the next recorded use of dst gives an error.
func (t *taping) recordAssign(dst Tensor, from *operandInfo, followed bool) {
	st := dst.tryLock()
	if st == nil {
		return
	}
	st.AssignedIn = t.serial
	st.Unlock()
	if !followed {
		return
	}
	e := entry{name: "Assign", code: op.Copy, ins: 1, kind: byRule}
	if index, err := t.add(&e, &op.Args{}, []operandInfo{*from}, false); err == nil {
		dst.setTrace(trace{tape: t.tape, serial: t.serial, entry: index})
	}
}

// A lineage says which handles a view was made from, so that its gradient reaches a parameter even
// if the view was made outside Backward. The handles have no tokens. They are on the view's own
// storage, unless they have been released.
//
// A handle and its views form a tree, which is kept as a list of brackets: those of a view lie between
// those of its base. So dropping a handle hands its views over to its own base in constant time.
type lineage struct {
	leaf        Tensor // the nearest that has had RequireGrad
	open, close bracket
	stopped     bool // by StopGradient
}

type bracket struct {
	prev, next *bracket
	opens      *handle
}

func join(a, b *bracket) {
	if a != nil {
		a.next = b
	}
	if b != nil {
		b.prev = a
	}
}

func (l *lineage) isListed() bool { return l.open.next != nil }

// descendFrom needs the storage locked.
func (t Tensor) descendFrom(base Tensor) {
	view, outer := &t.h.lineage, &base.h.lineage
	if !outer.isListed() {
		join(&outer.open, &outer.close)
	}
	view.leaf, view.stopped, view.open.opens = outer.leaf, outer.stopped, t.h
	join(outer.close.prev, &view.open)
	join(&view.open, &view.close)
	join(&view.close, &outer.close)
	if base.h.gradient != nil {
		t.h.leaf, t.token.leaf = base.bare(), base.token
	} else if base.h.leaf.h != nil {
		t.token.leaf = base.token.leaf
	}
}

// visitViews calls visit with each view of h, and also with the views of those for which that returns true.
func (h *handle) visitViews(visit func(*handle) bool) {
	for b := h.open.next; b != nil && b != &h.close; b = b.next {
		if view := b.opens; view != nil && !visit(view) {
			b = &view.close
		}
	}
}

// claimViews makes t the leaf of the views that were made from it before its RequireGrad. It needs
// the storage locked.
func (t Tensor) claimViews() {
	t.h.visitViews(func(h *handle) bool {
		h.leaf = t.bare()
		if k := h.weakToken.Value(); k != nil {
			k.leaf = t.token
		}
		return h.gradient == nil
	})
}

// isCurrent reports whether t has not been released. The answer lasts while its storage is locked.
func (t Tensor) isCurrent() bool { return t.h != nil && t.h.gen.Load() == t.gen }

// leafHandle returns the handle whose gradient h adds to: itself, a base, or nil.
func (h *handle) leafHandle() *handle {
	for h.gradient == nil {
		if !h.leaf.isCurrent() {
			return nil
		}
		h = h.leaf.h
	}
	return h
}

func (h *handle) dropLineage() {
	join(h.open.prev, h.open.next)
	join(h.close.prev, h.close.next)
	if h.leaf.h != nil {
		if k := h.weakToken.Value(); k != nil {
			k.leaf = nil
		}
	}
	h.lineage = lineage{}
}
