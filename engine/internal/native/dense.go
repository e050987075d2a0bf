package native

import "github.com/ebbml/ebb/internal/op"

// The functions here restate a call for an engine whose tensors have no strides.
// Each gives dense arrays on the same memory, or reports that it cannot.

// maxDenseRank is the most axes that such engines broadcast or reduce over.
const maxDenseRank = 5

// Shaped returns the dense memory of a in another shape of the same size.
func Shaped(a *op.Array, shape ...int) op.Array {
	b := op.Array{Data: a.Data, DType: a.DType}
	_ = b.SetDense(shape...) // as large as a shape that exists
	return b
}

// Around returns a dense array as [before, size, after] about an axis.
func Around(a *op.Array, axis int) (op.Array, bool) {
	if a.Len() == 0 || !a.IsDense() {
		return *a, false
	}
	before := 1
	for _, size := range a.Shape[:axis] {
		before *= size
	}
	return Shaped(a, before, a.Shape[axis], a.Len()/before/a.Shape[axis]), true
}

// Unbroadcast restates an elementwise call with as few axes as it can, but at least
// one. An input has size 1 along the axes on which it repeats.
func Unbroadcast(c *op.Call) (ins [3]op.Array, out op.Array, ok bool) {
	var shapes [len(ins)][op.MaxRank]int
	var joined [op.MaxRank]int
	rank, last := 0, 0
	for axis, size := range c.Out[0].Dims() {
		if size == 1 {
			continue
		}
		varying := 0 // a bit for each input
		for i := range c.In {
			if c.In[i].Strides[axis] != 0 {
				varying |= 1 << i
			}
		}
		if varying == 0 {
			return ins, out, false
		}
		if varying != last {
			joined[rank], shapes[0][rank], shapes[1][rank], shapes[2][rank] = 1, 1, 1, 1
			rank, last = rank+1, varying
		}
		joined[rank-1] *= size
		for i := range c.In {
			if varying>>i&1 != 0 {
				shapes[i][rank-1] *= size
			}
		}
	}
	if rank == 0 {
		joined[0], shapes[0][0], shapes[1][0], shapes[2][0], rank = 1, 1, 1, 1, 1
	}
	for i := range c.In {
		if once := unrepeated(&c.In[i], c.In[i].Rank); !once.IsDense() {
			return ins, out, false
		}
		ins[i] = Shaped(&c.In[i], shapes[i][:rank]...)
	}
	return ins, Shaped(&c.Out[0], joined[:rank]...), rank <= maxDenseRank
}

// unrepeated gives size 1 to those of the leading axes along which a repeats.
func unrepeated(a *op.Array, axes int) op.Array {
	b := *a
	for axis := range axes {
		if b.Strides[axis] == 0 {
			b.Shape[axis] = min(b.Shape[axis], 1)
		}
	}
	return b
}

// Reduction restates the input of a reduction in the order of its memory, with as
// few axes as it can, of which at least one is reduced.
func Reduction(c *op.Call) (in op.Array, axes op.AxisSet, ok bool) {
	a, removed := &c.In[0], c.Args.Reduce().Axes
	var shape [op.MaxRank + 1]int
	var reduced [op.MaxRank + 1]bool
	first, lastKept := len(shape), a.Rank
	// Axes are found from the innermost outwards, by the stride that each must have.
	for stride := 1; stride < a.Len(); {
		axis := a.Rank - 1
		for axis >= 0 && (a.Shape[axis] == 1 || a.Strides[axis] != stride) {
			axis--
		}
		if axis < 0 || !removed.Has(axis) && axis > lastKept {
			return in, 0, false
		}
		if !removed.Has(axis) {
			lastKept = axis
		}
		if first == len(shape) || reduced[first] != removed.Has(axis) {
			first--
			shape[first], reduced[first] = 1, removed.Has(axis)
		}
		shape[first] *= a.Shape[axis]
		stride *= a.Shape[axis]
	}
	if a.Len() == c.Out[0].Len() {
		first--
		shape[first], reduced[first] = 1, true
	}
	for axis, is := range reduced[first:] {
		if is {
			axes |= 1 << axis
		}
	}
	if a.Len() == 0 || len(shape)-first > maxDenseRank {
		return in, 0, false
	}
	return Shaped(a, shape[first:]...), axes, true
}

// A Factor is an operand of a matrix product, as it lies in memory. It has size 1
// along the batch axes on which it repeats.
type Factor struct {
	op.Array
	Transposed bool
}

// Factors restates the operands of a matrix product. A batch of matrices that share
// their right factor becomes one tall matrix.
func Factors(c *op.Call) (a, b Factor, ok bool) {
	a, aDense := factor(&c.In[0])
	b, bDense := factor(&c.In[1])
	batch := a.Rank - 2
	ok = aDense && bDense && a.Len() > 0 && b.Len() > 0
	for axis := range batch {
		ok = ok && max(a.Shape[axis], b.Shape[axis]) == c.In[0].Shape[axis]
	}
	if ok && !a.Transposed && b.Len() == b.Shape[batch]*b.Shape[batch+1] {
		a.Array = Shaped(&a.Array, a.Len()/a.Shape[batch+1], a.Shape[batch+1])
		b.Array = Shaped(&b.Array, b.Shape[batch:b.Rank]...)
	}
	return a, b, ok
}

func factor(a *op.Array) (Factor, bool) {
	rows, cols := a.Rank-2, a.Rank-1
	f := Factor{Array: unrepeated(a, rows)}
	if f.Transposed = !f.IsDense(); f.Transposed {
		f.Shape[rows], f.Shape[cols] = f.Shape[cols], f.Shape[rows]
		f.Strides[rows], f.Strides[cols] = f.Strides[cols], f.Strides[rows]
	}
	return f, f.IsDense()
}
