package ebb

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// A step computes the gradients of one entry's inputs from that of its result. It runs in a region,
// so a rule can be written as a formula and its temporaries are freed.
type step struct {
	Scope
	tape *tape
	home Scope // the region of the Backward or Gradient, which owns gradients between steps
	// entries is the tape's list as the pass found it. Other goroutines may still add to the tape.
	entries slab[entry]
	// recorded says that the tape is still recording, so that the pass can be differentiated.
	recorded bool
	// These are set for a pass that leaves the tape as it was. wanted marks the entries, from first
	// on, that lead to its variables.
	first   int32
	wanted  []bool
	replays map[*entry][]Tensor
	current
}

// at returns an entry. They count from 1.
func (x *step) at(index int32) *entry { return x.entries.at(int(index) - 1) }

// wants reports whether this pass needs the gradient of an operand.
func (x *step) wants(o *operand) bool {
	if x.first == 0 {
		return o.wantsGradient()
	}
	return o.entry >= x.first && x.wanted[o.entry-x.first]
}

// unseen runs f without recording it.
func (x *step) unseen(f func()) {
	was := x.p.taping.paused
	x.p.taping.paused = was || x.recorded
	f()
	x.p.taping.paused = was
}

type current struct {
	args     *op.Args
	entry    *entry
	operands []operand
	// g is the gradient of the result. A rule sees it, and all other 16-bit floats,
	// as float32.
	g Tensor
	// shared holds what a rule computes once for several inputs.
	shared [3]Tensor
	// A rule with many inputs, such as Concat's, keeps its place here between calls: how many inputs
	// it has counted, and the index that they reach.
	counted, reached int
}

func (x *step) inRegion(f func()) (err error) {
	if x.Scope, err = x.home.open(x.home.p.opener, false); err != nil {
		return err
	}
	defer func() { err = x.end(false) }()
	f()
	return nil
}

func (x *step) run(e *entry) {
	x.current = current{args: e.args, entry: e, operands: e.operands, g: e.grad}
	if e.kept != nil && x.first == 0 && !x.p.taping.fixesParameters {
		array := x.arrayOf(e.grad)
		x.deliver(&operand{array: x.tape.internArray(&array), flow: flow{leaf: e.kept}}, e.grad)
	}
	switch e.kind {
	case byRule:
		x.byRule()
	case byFunction:
		x.byFunction()
	case throughView:
		x.throughView()
	case passedOn:
		x.passOn()
	case intoView:
		x.g = x.Contiguous(x.g) // once for all the parts
		if x.passOn(); x.wants(&x.operands[1]) {
			x.deliver(&x.operands[1], x.partOf(x.g, x.at(int32(x.args.Axis()))))
		}
	case refused:
		if slices.ContainsFunc(x.operands[:e.ins], func(o operand) bool { return x.wants(&o) }) {
			x.fail(e.name, errNoSecondDerivative)
		}
	}
}

func (x *step) passOn() {
	if o := &x.operands[0]; x.wants(o) {
		x.deliver(o, x.g)
	}
}

func (x *step) arrayOf(t Tensor) op.Array {
	a, _ := t.array() // a failure shows in the next operation on t
	return a
}

func (x *step) byRule() {
	rule := &rules[x.entry.code]
	if rule.of == nil {
		x.fail(x.entry.name, fmt.Errorf("%w: %v has no derivative", ErrNoGradient, x.entry.code))
		return
	}
	if !rule.exact {
		x.g = x.widen(x.g)
	}
	for i := range int(x.entry.ins) {
		if o := &x.operands[i]; x.wants(o) {
			x.deliver(o, rule.of(x, i))
		}
	}
}

func (x *step) byFunction() {
	e := x.entry
	inputs := make([]Tensor, e.ins)
	for i := range inputs {
		inputs[i] = x.value(&x.operands[i])
	}
	output, around := x.value(&x.operands[e.ins]), x.p.taping.rule
	var dependsOn []Tensor
	if x.recorded {
		dependsOn = append(slices.Clone(inputs), x.g)
		for i, t := range dependsOn {
			dependsOn[i] = x.Share(t)
		}
		x.p.taping.rule = new(ruleWatch)
	}
	// The rule may write to its arguments, and gradients can share storage.
	g := x.Clone(x.g)
	watch := x.p.taping.rule
	if x.recorded {
		watch.usedForeign.Store(false) // a constant gradient has no trace
	}
	grads := e.function.Backward(x.Scope, inputs, output, g)
	if len(grads) != len(inputs) {
		x.fail(e.name, op.Errorf(ErrShape, "Backward returned %d gradients for %d inputs", len(grads), e.ins))
		return
	}
	for i, g := range grads {
		o := &x.operands[i]
		if g == (Tensor{}) || !x.wants(o) {
			continue
		}
		if err := checkGradient(g, o.array, i); err != nil {
			x.fail(e.name, err)
			return
		}
		// The rule may go on using what it returned.
		x.p.taping.rule = watch
		g = x.Clone(g)
		if x.p.taping.rule = around; x.recorded && !watch.isDifferentiable() {
			x.recordAs(entry{name: e.name, kind: refused}, op.Args{}, g, append(dependsOn, g)...)
		}
		x.deliver(o, g)
	}
}

func checkGradient(g Tensor, input *op.Array, i int) error {
	a, err := g.array()
	kind := ErrShape
	if a.DType != input.DType {
		kind = ErrDType
	} else if a.SameShape(&input.Layout) {
		return nil
	}
	return cmp.Or(err, op.Errorf(kind, "Backward returned %s as the gradient of input %d, which is %s",
		op.Describe(a.DType, &a.Layout), i, op.Describe(input.DType, &input.Layout)))
}

// throughView is the one rule for all views.
func (x *step) throughView() {
	o, view, g := &x.operands[0], x.operands[1].array.Layout, x.g
	if view.Len() == 0 || !x.wants(o) {
		return
	}
	if view.Repeats() {
		view.DropRepeats()
		g = x.sumTo(x.widen(g), view.Dims())
	}
	if view.Len() < o.array.Len() {
		x.addToPart(o, x.Cast(g, DType(o.array.DType)), view.IsDense())
		return
	}
	// The view shows every element once, and its strides give their order.
	order := [op.MaxRank]int{0, 1, 2, 3, 4, 5, 6, 7}
	slices.SortStableFunc(order[:view.Rank], func(a, b int) int { return cmp.Compare(view.Strides[b], view.Strides[a]) })
	x.deliver(o, x.Reshape(x.Transpose(g, order[:view.Rank]...), o.array.Dims()...))
}

// partOf returns the elements of a dense tensor that the view of an entry shows, once each.
func (x *step) partOf(whole Tensor, e *entry) Tensor {
	view := e.operands[1].array.Layout
	if view.Repeats() {
		view.DropRepeats()
	}
	return x.view(e.name, whole, func(op.Layout) (op.Layout, int, error) { return view, e.operands[1].offset, nil })
}

// addToPart adds g to the part of an operand's gradient that the current view shows.
func (x *step) addToPart(o *operand, g Tensor, dense bool) {
	if o.leaf != nil && !dense {
		// Other goroutines may add to a leaf's gradient too, so it changes in one operation.
		whole := x.Zeros(DType(o.array.DType), o.array.Dims()...)
		x.Assign(x.partOf(whole, x.entry), g)
		x.deliver(o, whole)
		return
	}
	total := x.accumulator(o)
	x.inPlace(entry{name: x.entry.name, kind: intoView}, op.Along(int(x.operands[1].entry)), func() {
		if part := x.partOf(total, x.entry); dense {
			x.write("Backward", op.Add, op.Args{}, part, part, g)
		} else {
			x.Assign(part, x.Add(part, g))
		}
	}, total, g)
}

// addAt adds values to the gradient of the first input, at positions along an axis.
func (x *step) addAt(axis int, positions, values Tensor) Tensor {
	total, args := x.accumulator(&x.operands[0]), op.Along(axis)
	x.inPlace(entry{name: x.entry.name, code: op.ScatterAdd}, args, func() {
		x.write("Backward", op.ScatterAdd, args, total, total, positions, values)
	}, total, positions, values)
	return Tensor{}
}

// inPlace runs add, which changes the accumulator ins[0]. A recorded pass lists that as the entry e,
// which is safe since no other entry has used the accumulator yet.
func (x *step) inPlace(e entry, args op.Args, add func(), ins ...Tensor) {
	if !x.recorded {
		add()
		return
	}
	x.recordAs(e, args, ins[0], ins...)
	x.unseen(add)
	if st := ins[0].tryLock(); st != nil {
		ins[0].h.trace.version = st.Version()
		st.Unlock()
	}
}

// recordAs records that result was computed from ins, by an entry that no checkpoint can replay.
func (x *step) recordAs(e entry, args op.Args, result Tensor, ins ...Tensor) {
	t := &x.p.taping
	segment := t.segment
	t.segment = 0
	err := x.record(&e, &args, ins, []Tensor{result})
	if t.segment = segment; err != nil {
		x.fail(e.name, err)
	}
}

// deliver adds g to the gradient of an operand. It undoes broadcasting, and does
// nothing with the zero Tensor.
func (x *step) deliver(o *operand, g Tensor) {
	if g == (Tensor{}) {
		return
	}
	g = x.Cast(x.sumTo(g, o.array.Dims()), DType(o.array.DType))
	if o.leaf != nil || x.at(o.entry).gradIsOwn && !x.recorded {
		total := x.accumulator(o)
		x.write("Backward", op.Add, op.Args{}, total, total, g)
		return
	}
	e := x.at(o.entry)
	if e.grad != (Tensor{}) {
		g, e.gradIsOwn = x.Add(e.grad, g), true
		e.grad.Release()
	}
	e.grad = x.Keep(g)
}

// accumulator returns the gradient of an operand as a dense tensor to add to in place.
func (x *step) accumulator(o *operand) Tensor {
	dt, shape := DType(o.array.DType), o.array.Dims()
	if o.leaf != nil {
		values, err := o.leaf.storage()
		if errors.Is(err, ErrReleased) {
			// The tensor has gone, so nobody can ask for this.
			return x.Zeros(dt, shape...)
		} else if err != nil {
			return x.fail("Backward", err)
		}
		return values
	}
	e := x.at(o.entry)
	if shared := e.grad; shared == (Tensor{}) {
		e.grad = x.Keep(x.Zeros(dt, shape...))
	} else if !e.gradIsOwn {
		// If nothing else needs it, the copy takes its place at no cost.
		e.grad = x.Keep(x.Clone(shared))
		shared.Release()
	}
	if st := e.grad.tryLock(); st != nil {
		st.IsSum = true
		st.Unlock()
	}
	e.gradIsOwn = true
	return e.grad
}

// sumTo sums g over the axes that broadcasting added to a shape or stretched.
func (x *step) sumTo(g Tensor, shape []int) Tensor {
	a := x.arrayOf(g)
	var buf [op.MaxRank]int
	axes, added := buf[:0], a.Rank-len(shape)
	for axis, size := range a.Dims() {
		if axis < added || added >= 0 && shape[axis-added] != size {
			axes = append(axes, axis)
		}
	}
	if len(axes) == 0 {
		return g
	}
	return x.Reshape(x.Sum(g, axes...), shape...)
}

func (x *step) widen(t Tensor) Tensor {
	if d := t.DType(); d == Float16 || d == BFloat16 {
		return x.Cast(t, Float32)
	}
	return t
}

// in and out return saved values, which the rule's declaration must have asked for.
func (x *step) in(i int) Tensor  { return x.widen(x.value(&x.operands[i])) }
func (x *step) out(i int) Tensor { return x.in(int(x.entry.ins) + i) }

// shape returns the shape of an input.
func (x *step) shape(i int) []int { return slices.Clip(x.operands[i].array.Dims()) }

// number returns a scalar of the gradient's type.
func (x *step) number(v float64) Tensor { return x.Full(x.g.DType(), v) }

// value returns a new handle on a saved value. In a recorded pass, gradients flow through it.
func (x *step) value(o *operand) (v Tensor) {
	if !x.recorded {
		return x.recall(x.entry, o)
	}
	x.unseen(func() { v = x.recall(x.entry, o) })
	t := &x.p.taping
	tr := trace{tape: t.tape, serial: t.serial, entry: o.entry, stopped: !o.wantsGradient(), recipe: o.recipe}
	if o.leaf != nil {
		var err error
		parameter := [...]operandInfo{{array: *o.array, flow: flow{leaf: o.leaf}}}
		if tr.entry, err = t.add(&entry{name: x.entry.name, ins: 1, kind: passedOn}, &op.Args{}, parameter[:], false); err != nil {
			return x.fail(x.entry.name, err)
		}
	}
	if st := v.tryLock(); st != nil {
		// A constant that was computed from parameters stays a bypass.
		bypass := tr.stopped && x.entry.bypassed && st.AssignedIn != t.serial
		tr.stopped = tr.stopped && !bypass
		tr.version, st.Traced = st.Version(), true
		v.h.trace, v.h.stopped = tr, tr.stopped
		st.Unlock()
	}
	return v
}

// recall returns a new handle on the value of an operand of e, which it computes again for a
// checkpoint.
func (x *step) recall(e *entry, o *operand) Tensor {
	var st *queue.Storage
	var err error
	if o.recipe.entry != 0 {
		st, err = x.replay(x.at(o.recipe.entry), int(o.recipe.output))
	} else if st = o.saved.storage; x.first != 0 {
		err = e.checkSaved(o) // such a pass has no plan
	}
	if err != nil {
		return x.fail(e.name, err)
	}
	p, err := x.enter()
	if err != nil {
		return x.fail(e.name, err)
	}
	defer p.leave()
	st.Lock()
	t := p.newHandle(st, o.array, o.offset, nil)
	st.Unlock()
	if err := p.list(t); err != nil {
		return x.fail(e.name, err)
	}
	return t
}

// replay returns the storage of an output of a checkpoint's entry. It runs the entry again, unless
// this pass has done so.
func (x *step) replay(e *entry, output int) (_ *queue.Storage, err error) {
	outputs := e.operands[e.ins:]
	if outputs[len(outputs)-1].saved == nil && x.replays[e] == nil {
		var buf [4]Tensor
		ins := buf[:0]
		for i := range e.ins {
			ins = append(ins, x.recall(e, &e.operands[i]))
		}
		var room [2]Tensor
		results := slices.Grow(room[:0], len(outputs))[:len(outputs)]
		x.produce(e.name, e.code, *e.args, outputs[0].array, ins, results)
		if x.first != 0 {
			x.keepReplay(e, results)
		}
		for i := 0; x.first == 0 && err == nil && i < len(outputs); i++ {
			outputs[i].saved, err = x.tape.save(results[i], 0, x.home.p)
		}
	}
	if err != nil {
		return nil, err
	} else if x.first == 0 {
		return outputs[output].saved.storage, nil
	}
	st, err := x.replays[e][output].lock()
	if err == nil {
		st.Unlock()
	}
	return st, err
}

// keepReplay holds the results of a replay outside the tape, which other passes may be reading.
func (x *step) keepReplay(e *entry, results []Tensor) {
	if x.replays == nil {
		x.replays = map[*entry][]Tensor{}
	}
	for _, t := range results {
		x.replays[e] = append(x.replays[e], x.Keep(t))
	}
}

func (x *step) dropReplay(e *entry) {
	for _, t := range x.replays[e] {
		t.Release()
	}
	delete(x.replays, e)
}
