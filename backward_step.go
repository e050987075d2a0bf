package ebb

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ebbml/ebb/internal/op"
)

// A step turns the gradient of one entry's result into those of its inputs. It is
// a region, so a rule reads as a formula and leaves nothing behind.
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
	// A rule for many inputs has counted some, and reached an index.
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
