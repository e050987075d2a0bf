package ebb

import (
	"slices"

	"github.com/ebbml/ebb/internal/einsum"
	"github.com/ebbml/ebb/internal/op"
)

// Einsum multiplies and sums tensors of one number type as an equation says, such as
// "bij,bjk->bik". A label is a letter, and "..." stands for any number of axes. Labels that the
// result lacks are summed, and one that an operand repeats takes its diagonal. With no "->",
// the result has the ellipsis and then the labels that occur once, in alphabetical order with
// capitals first. Axes of size 1 broadcast.
//
// Operands are multiplied in pairs, in a cheap order. The result need not be dense, and an
// equation that only rearranges one operand gives a view.
func (s Scope) Einsum(equation string, ts ...Tensor) Tensor {
	eq, err := bindEquation(equation, ts)
	if err != nil {
		return s.fail("Einsum", err, ts...)
	}
	return s.Formula("Einsum", func(s Scope) Tensor {
		terms, sets := make([]term, len(ts)), make([]einsum.Set, len(ts))
		for i, t := range ts {
			terms[i] = s.distinctAxes(t, eq.Inputs[i])
			sets[i] = einsum.SetOf(terms[i].labels)
		}
		dt := ts[0].DType()
		// A 16-bit float is widened if it would otherwise be rounded more than once.
		widen := dt.Size() == 2 && (len(ts) > 2 || len(ts) == 2 && (sets[0]^sets[1])&^einsum.SetOf(eq.Output) != 0)
		for i, needed := range eq.Needed(sets) {
			if widen {
				terms[i].Tensor = s.Cast(terms[i].Tensor, Float32)
			}
			terms[i], sets[i] = s.sumExcept(terms[i], needed), needed
		}
		for _, step := range eq.Order(sets) {
			terms[step.Left] = s.contract(eq, terms[step.Left], terms[step.Right], step.Result)
			terms = slices.Delete(terms, step.Right, step.Right+1)
		}
		return s.Cast(s.spreadOver(eq, terms[0], eq.Output), dt)
	})
}

func bindEquation(equation string, ts []Tensor) (*einsum.Equation, error) {
	shapes := make([][]int, len(ts))
	for i, t := range ts {
		a, err := t.array()
		switch {
		case err != nil:
			return nil, err
		case !op.Numbers.Has(a.DType):
			return nil, op.Errorf(ErrDType, "got %v, need %v", a.DType, op.Numbers)
		case t.DType() != ts[0].DType():
			return nil, op.Errorf(ErrDType, "%v and %v differ; Cast one of them", ts[0].DType(), a.DType)
		}
		shapes[i] = a.Dims()
	}
	return einsum.Bind(equation, shapes)
}

// A term is a tensor with a distinct label for each axis.
type term struct {
	Tensor
	labels []einsum.Label
}

// distinctAxes takes the diagonal of axes that share a label, and drops axes of size 1, which
// is all that broadcasting needs.
func (s Scope) distinctAxes(t Tensor, labels []einsum.Label) term {
	var kept []einsum.Label
	for axis, label := range labels {
		if t.Dim(axis) != 1 && !slices.Contains(kept, label) {
			kept = append(kept, label)
		}
	}
	return term{s.view("Einsum", t, func(l op.Layout) (op.Layout, int, error) {
		to := op.Layout{Rank: len(kept)}
		for axis, label := range labels {
			if i := slices.Index(kept, label); i >= 0 {
				to.Shape[i] = l.Shape[axis]
				to.Strides[i] += l.Strides[axis]
			}
		}
		return to, 0, nil
	}), kept}
}

func (s Scope) sumExcept(t term, keep einsum.Set) term {
	var axes []int
	for axis, label := range t.labels {
		if !keep.Has(label) {
			axes = append(axes, axis)
		}
	}
	if axes == nil {
		return t
	}
	return term{s.Cast(s.Sum(t.Tensor, axes...), t.DType()), keep.Filter(t.labels)}
}

// arrange returns t with one axis for each group of labels, which has size 1 if t lacks them.
// It copies only if a group's axes are not evenly spaced.
func (s Scope) arrange(eq *einsum.Equation, t term, groups [][]einsum.Label) Tensor {
	var perm, shape []int
	for _, group := range groups {
		size := 1
		for _, label := range group {
			if axis := slices.Index(t.labels, label); axis >= 0 {
				perm, size = append(perm, axis), size*eq.Sizes[label]
			}
		}
		shape = append(shape, size)
	}
	return s.Reshape(s.Transpose(t.Tensor, perm...), shape...)
}

func singly(labels []einsum.Label) [][]einsum.Label { return slices.Collect(slices.Chunk(labels, 1)) }

// spreadOver returns a view of t with an axis for each of the labels, which include its own.
func (s Scope) spreadOver(eq *einsum.Equation, t term, labels []einsum.Label) Tensor {
	return s.arrange(eq, t, singly(labels))
}

// inMemoryOrder returns those labels of t that are in the set, outermost first, and the index from
// which their axes are evenly spaced.
func (t term) inMemoryOrder(set einsum.Set) (labels []einsum.Label, even int) {
	a, _ := t.array() // a failure shows in the next operation on t
	axis := func(label einsum.Label) int { return slices.Index(t.labels, label) }
	labels = set.Filter(t.labels)
	slices.SortStableFunc(labels, func(x, y einsum.Label) int { return a.Strides[axis(y)] - a.Strides[axis(x)] })
	for i := 1; i < len(labels); i++ {
		if inner := axis(labels[i]); a.Strides[axis(labels[i-1])] != a.Strides[inner]*a.Shape[inner] {
			even = i
		}
	}
	return labels, even
}

// contract multiplies two terms, and sums the labels that the result lacks. Both have all of those.
func (s Scope) contract(eq *einsum.Equation, a, b term, result einsum.Set) term {
	inA, inB := einsum.SetOf(a.labels), einsum.SetOf(b.labels)
	if (inA|inB)&^result == 0 {
		labels := eq.Arrange(result)
		return term{s.Mul(s.spreadOver(eq, a, labels), s.spreadOver(eq, b, labels)), labels}
	}
	// The result is dense more often if the rows of the product come first in it.
	if own := eq.Arrange(inA ^ inB); len(own) > 0 && inB.Has(own[0]) {
		a, b, inA, inB = b, a, inB, inA
	}
	larger := a
	if b.Len() > a.Len() {
		larger = b
	}
	inner, _ := larger.inMemoryOrder(inA &^ result)
	batch := eq.Arrange(inA & inB & result)
	// Axes that cannot join the rows or columns without a copy become batch axes, along which the
	// other operand broadcasts, unless that would leave thin matrices.
	free := func(t term, set einsum.Set) []einsum.Label {
		const thin = 16
		labels, even := t.inMemoryOrder(set)
		if eq.Size(einsum.SetOf(labels[even:])) < thin {
			return labels
		}
		batch = append(batch, labels[:even]...)
		return labels[even:]
	}
	rows, cols := free(a, inA&^inB), free(b, inB&^inA)
	if len(batch) > op.MaxRank-2 {
		batch, rows, cols = (inA & inB).Filter(batch), (inA &^ inB).Filter(a.labels), (inB &^ inA).Filter(b.labels)
	}
	groups := singly(batch)
	if len(groups) > op.MaxRank-2 {
		groups = [][]einsum.Label{batch}
	}
	left := s.arrange(eq, a, append(slices.Clip(groups), rows, inner))
	right := s.arrange(eq, b, append(slices.Clip(groups), inner, cols))
	labels := slices.Concat(batch, rows, cols)
	return term{s.Reshape(s.MatMul(left, right), eq.Shape(labels)...), labels}
}
