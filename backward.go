package ebb

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb/internal/op"
)

var (
	errNested     = fmt.Errorf("%w: Backward cannot be called inside Backward", ErrNoGradient)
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
	if err := tp.backpropagate(r, &operand{array: tp.internArray(&o.array), flow: o.flow}); err != nil {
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
func (tp *tape) backpropagate(r Scope, loss *operand) error {
	x := &tp.step
	*x = step{tape: tp, home: r}
	err := x.inRegion(func() { x.deliver(loss, x.Ones(DType(loss.array.DType), loss.array.Dims()...)) })
	for i := tp.entries.len - 1; i >= 0 && err == nil; i-- {
		e := tp.entries.at(i)
		if e.grad != (Tensor{}) {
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
			if j < ins && !e.replayed && !needed.hasInput(j) || j >= ins && !needed.hasOutput(j-ins) {
				continue
			}
			if o.recipe.entry != 0 {
				tp.entry(o.recipe.entry).replayed = true
			} else if o.saved.isModified() {
				return fmt.Errorf("%w: %s needs the %s that it saw, but that has been written to since",
					ErrModified, e.name, op.Describe(o.array.DType, &o.array.Layout))
			}
		}
	}
	return tp.checkBypasses(serial)
}

func (e *entry) needsFor(input int) operandSet {
	switch e.kind {
	case byFunction:
		return everything
	case throughView:
		return 0
	}
	return rules[e.code].needsFor(input)
}

// Checkpoint is [Scope.Tidy], but inside [Scope.Backward] it keeps none of the values
// that f computes: the gradient computes them again from the same inputs and random
// numbers. That trades a second forward pass for memory. f itself runs only once.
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

// A step computes the gradients of one entry's inputs from that of its result. It runs in a region,
// so a rule can be written as a formula and its temporaries are freed.
type step struct {
	Scope
	tape *tape
	home Scope // the region of the Backward, which owns gradients between steps
	current
}

type current struct {
	args     *op.Args
	entry    *entry
	operands []operand
	// g is the gradient of the result. A rule sees it, and all other 16-bit floats,
	// as float32.
	g Tensor
	// shared holds what a rule computes once for several inputs.
	shared [2]Tensor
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
	if e.kept != nil {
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
	}
}

func (x *step) arrayOf(t Tensor) op.Array {
	a, _ := t.array() // a failure shows in the next operation on t
	return a
}

func (x *step) byRule() {
	rule := &rules[x.entry.code]
	if !rule.exact {
		x.g = x.widen(x.g)
	}
	for i := range int(x.entry.ins) {
		if o := &x.operands[i]; o.wantsGradient() && rule.of != nil {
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
	// The rule may write to its arguments, and gradients can share storage.
	grads := e.function.Backward(x.Scope, inputs, x.value(&x.operands[e.ins]), x.Clone(x.g))
	if len(grads) != len(inputs) {
		x.fail(e.name, op.Errorf(ErrShape, "Backward returned %d gradients for %d inputs", len(grads), e.ins))
		return
	}
	for i, g := range grads {
		o := &x.operands[i]
		if g == (Tensor{}) || !o.wantsGradient() {
			continue
		}
		if err := checkGradient(g, o.array, i); err != nil {
			x.fail(e.name, err)
			return
		}
		// The rule may go on using what it returned.
		x.deliver(o, x.Clone(g))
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
	if view.Len() == 0 {
		return
	}
	if view.Repeats() {
		view.DropRepeats()
		g = x.sumTo(x.widen(g), view.Dims())
	}
	if view.Len() < o.array.Len() {
		rule := func(op.Layout) (op.Layout, int, error) { return view, x.operands[1].offset, nil }
		g = x.Cast(g, DType(o.array.DType))
		// Other goroutines may add to a leaf's gradient too, so it changes in one operation.
		switch {
		case view.IsDense():
			part := x.view(x.entry.name, x.accumulator(o), rule)
			x.write("Backward", op.Add, op.Args{}, part, part, g)
		case o.leaf != nil:
			whole := x.Zeros(DType(o.array.DType), o.array.Dims()...)
			x.Assign(x.view(x.entry.name, whole, rule), g)
			x.deliver(o, whole)
		default:
			part := x.view(x.entry.name, x.accumulator(o), rule)
			x.Assign(part, x.Add(part, g))
		}
		return
	}
	// The view shows every element once, and its strides give their order.
	order := [op.MaxRank]int{0, 1, 2, 3, 4, 5, 6, 7}
	slices.SortStableFunc(order[:view.Rank], func(a, b int) int { return cmp.Compare(view.Strides[b], view.Strides[a]) })
	x.deliver(o, x.Reshape(x.Transpose(g, order[:view.Rank]...), o.array.Dims()...))
}

// deliver adds g to the gradient of an operand. It undoes broadcasting, and does
// nothing with the zero Tensor.
func (x *step) deliver(o *operand, g Tensor) {
	if g == (Tensor{}) {
		return
	}
	g = x.Cast(x.sumTo(g, o.array.Dims()), DType(o.array.DType))
	if o.leaf != nil || x.tape.entry(o.entry).gradIsOwn {
		total := x.accumulator(o)
		x.write("Backward", op.Add, op.Args{}, total, total, g)
		return
	}
	e := x.tape.entry(o.entry)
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
	e := x.tape.entry(o.entry)
	if shared := e.grad; shared == (Tensor{}) {
		e.grad = x.Keep(x.Zeros(dt, shape...))
	} else if !e.gradIsOwn {
		// If nothing else needs it, the copy takes its place at no cost.
		e.grad = x.Keep(x.Clone(shared))
		shared.Release()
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

// value returns a new handle on a saved value, which it computes again for a checkpoint.
func (x *step) value(o *operand) Tensor {
	v := o.saved
	if o.recipe.entry != 0 {
		e := x.tape.entry(o.recipe.entry)
		if err := x.replay(e); err != nil {
			return x.fail(e.name, err)
		}
		v = e.operands[int(e.ins)+int(o.recipe.output)].saved
	}
	p, err := x.enter()
	if err != nil {
		return x.fail(x.entry.name, err)
	}
	defer p.leave()
	array, offset := *o.array, o.offset
	if v.isCopy {
		array.Pack()
		offset = 0
	}
	v.storage.Lock()
	t := p.newHandle(v.storage, &array, offset, nil)
	v.storage.Unlock()
	if err := p.list(t); err != nil {
		return x.fail(x.entry.name, err)
	}
	return t
}

// replay runs an entry of a checkpoint again and saves its outputs, unless that is done.
func (x *step) replay(e *entry) (err error) {
	outputs := e.operands[e.ins:]
	if outputs[len(outputs)-1].saved != nil {
		return nil
	}
	var buf [4]Tensor
	ins := buf[:0]
	for i := range e.ins {
		ins = append(ins, x.value(&e.operands[i]))
	}
	var room [2]Tensor
	results := slices.Grow(room[:0], len(outputs))[:len(outputs)]
	x.produce(e.name, e.code, *e.args, outputs[0].array, ins, results)
	for i := 0; err == nil && i < len(outputs); i++ {
		outputs[i].saved, err = x.tape.save(results[i], 0, x.home.p)
	}
	return err
}
