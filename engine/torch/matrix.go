package torch

import (
	"math"

	"github.com/ebbml/ebb/internal/op"
)

func matMul(f *frame) {
	a, b := f.In[0], f.In[1]
	batch := op.AxisSet(1<<(a.Rank-2) - 1)
	m, k, n := a.Shape[a.Rank-2], a.Shape[a.Rank-1], b.Shape[b.Rank-1]
	count := a.Len() / (m * k)
	if isConstant(&b, batch) {
		b.Remove(batch)
		left, right, out := f.reshaped(a, count*m, k), f.view(b), f.outAs(0, count*m, n)
		if shim := f.backend.mmShim; shim != 0 {
			f.invoke(shim, uintptr(out), uintptr(left), uintptr(right))
		} else {
			f.call("mm.out", left, right, out)
		}
		return
	}
	f.writeAs([]int{count, m, n}, "bmm.out", f.reshaped(a, count, m, k), f.reshaped(b, count, k, n))
}

// isConstant reports whether a has the same elements all along some axes.
func isConstant(a *op.Array, axes op.AxisSet) bool {
	for axis, size := range a.Dims() {
		if axes.Has(axis) && size > 1 && a.Strides[axis] != 0 {
			return false
		}
	}
	return true
}

// reshaped returns a view where strides allow, and otherwise a copy.
func (f *frame) reshaped(a op.Array, shape ...int) tensor {
	var to op.Layout
	if f.fail(to.SetDense(shape...)); a.ReshapeTo(&to) {
		return f.view(a)
	}
	return f.call("reshape", f.view(a), shape)
}

func attention(f *frame) {
	f.reserve()
	rank := f.In[0].Rank
	queries, keys := f.In[0].Shape[rank-2], f.In[1].Shape[rank-2]
	var mask any
	if len(f.In) > 3 {
		mask = some{f.heads(3)}
	}
	causal := f.Args.Attention().Causal && queries > 1
	// libtorch's own triangle starts at the first key, and cannot go with a mask.
	if causal && (queries != keys || mask != nil) {
		causal, mask = false, some{f.causalMask(queries, keys)}
	}
	result := f.call("scaled_dot_product_attention", f.heads(0), f.heads(1), f.heads(2), mask, 0.0, causal, some{f.Args.Attention().Scale}, false)
	if rank != 4 {
		result = f.call("reshape", result, f.Out[0].Dims())
	}
	f.deliver(f.cast(result, f.dtype()))
}

// heads returns an input with the four axes that the fused kernels need. It widens,
// since they would round the weights to 16 bits.
func (f *frame) heads(i int) tensor {
	a := f.In[i]
	for a.Rank < 4 {
		f.fail(a.Insert(0))
	}
	last := a.Dims()[a.Rank-3:]
	t := f.reshaped(a, a.Len()/(last[0]*last[1]*last[2]), last[0], last[1], last[2])
	if is16Bit(a.DType) {
		return f.cast(t, op.Float32)
	}
	return t
}

func (f *frame) causalMask(queries, keys int) tensor {
	seen := f.call("tril_", f.full(op.Bool, 1, queries, keys), keys-queries)
	switch {
	case len(f.In) == 3:
		return seen
	case f.In[3].DType == op.Bool:
		return f.call("logical_and", seen, f.heads(3))
	}
	return f.call("where.self", seen, f.heads(3), f.scalar(wide(f.dtype()), math.Inf(-1)))
}
