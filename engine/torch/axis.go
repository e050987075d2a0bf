package torch

import "github.com/ebbml/ebb/internal/op"

// A scalar input arrives here as a vector while its output stays a scalar, so these
// kernels shape the output after the input.

func cumSum(f *frame) {
	x := f.wideIn(0)
	f.wideOut(f.In[0].Dims(), func(out tensor) { f.call("cumsum.out", x, f.Args.Axis(), nil, out) })
}

func softmax(operator string) kernel {
	return func(f *frame) { f.writeAs(f.In[0].Dims(), operator, f.in(0), f.Args.Axis(), false) }
}

func flip(f *frame) {
	f.reserve()
	f.deliver(f.call("reshape", f.call("flip", f.in(0), []int{f.Args.Axis()}), f.Out[0].Dims()))
}

func sort(f *frame) {
	shape, a := f.In[0].Dims(), f.Args.Sort()
	f.callFor(2, "sort.values_stable", f.in(0), some{true}, a.Axis, a.Descending, f.outAs(0, shape...), f.outAs(1, shape...))
}

func layerNorm(f *frame) {
	f.reserve()
	last := f.In[0].Dims()[f.In[0].Rank-1:]
	f.deliver(f.callFor(3, "native_layer_norm", f.in(0), last, f.optionalIn(1), f.optionalIn(2), f.Args.Norm().Epsilon)[0])
}

func triangle(operator string) kernel {
	return func(f *frame) { f.write(operator, f.in(0), f.Args.Triangle().Diagonal) }
}

func take(f *frame) {
	picked := f.In[0].Layout
	picked.Shape[f.Args.Axis()] = f.In[1].Len()
	indices := f.call("reshape", f.in(1), []int{-1})
	f.writeAs(picked.Dims(), "index_select.out", f.in(0), f.Args.Axis(), indices)
}

func (f *frame) indices() tensor {
	if f.In[1].DType == op.Int64 {
		return f.in(1)
	}
	return f.cast(f.in(1), op.Int64)
}

func gather(f *frame) { f.write("gather.out", f.in(0), f.Args.Axis(), f.indices(), false) }

func scatter(f *frame) {
	indices, values, out := f.indices(), f.in(2), f.out()
	f.startFrom(out, f.in(0))
	f.call("scatter_.src", out, f.Args.Axis(), indices, values)
}

func scatterAdd(f *frame) {
	f.wideOut(f.In[0].Dims(), func(out tensor) {
		if is16Bit(f.dtype()) || f.Out[0].Data != f.In[0].Data {
			f.copy(out, f.in(0))
		}
		f.call("scatter_add_", out, f.Args.Axis(), f.indices(), f.wideIn(2))
	})
}
