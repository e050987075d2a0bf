package torch

import "github.com/ebbml/ebb/internal/op"

// reduced lists the axes to remove from x. Given none, libtorch would remove them all.
func (f *frame) reduced(x tensor) (tensor, []int) {
	if f.Args.Reduce().Axes == 0 {
		return f.call("unsqueeze", x, 0), []int{0}
	}
	axes := make([]int, 0, op.MaxRank)
	for axis := range f.In[0].Rank {
		if f.Args.Reduce().Axes.Has(axis) {
			axes = append(axes, axis)
		}
	}
	return x, axes
}

// merged returns x with the axes to remove as one axis, for the operators that take no more.
func (f *frame) merged(x tensor) (tensor, int) {
	x, axes := f.reduced(x)
	if len(axes) == 1 {
		return x, axes[0]
	}
	order := make([]int, 0, op.MaxRank)
	for axis := range f.In[0].Rank {
		if !f.Args.Reduce().Axes.Has(axis) {
			order = append(order, axis)
		}
	}
	return f.call("flatten.using_ints", f.call("permute", x, append(order, axes...)), len(order), -1), len(order)
}

func total(operator string) kernel {
	return func(f *frame) {
		if f.Out[0].Rank == 0 {
			f.write(operator, f.in(0), nil, false, nil)
			return
		}
		x, axes := f.reduced(f.in(0))
		f.write(operator, x, some{axes}, false, nil)
	}
}

func extreme(operator string) kernel {
	return func(f *frame) {
		x, axes := f.reduced(f.in(0))
		f.write(operator, x, axes, false)
	}
}

func quantify(operator string) kernel {
	return func(f *frame) {
		x, axes := f.reduced(f.in(0))
		f.write(operator, x, some{axes}, false)
	}
}

func position(operator string) kernel {
	return func(f *frame) {
		x, axis := f.merged(f.ordered())
		f.write(operator, x, some{axis}, false)
	}
}

// ordered returns the input, as bytes if it holds bools, which libtorch will not rank.
func (f *frame) ordered() tensor {
	if f.dtype() == op.Bool {
		return f.cast(f.in(0), op.Uint8)
	}
	return f.in(0)
}

func prod(f *frame) {
	x, axis := f.merged(f.wideIn(0))
	f.wideOut(f.Out[0].Dims(), func(out tensor) { f.call("prod.int_out", x, axis, false, nil, out) })
}

func logSumExp(f *frame) {
	x, axes := f.reduced(f.wideIn(0))
	f.wideOut(f.Out[0].Dims(), func(out tensor) { f.call("logsumexp.out", x, axes, false, out) })
}

func variance(f *frame) {
	count := float64(f.In[0].Len() / f.Out[0].Len())
	x, axes := f.reduced(f.wideIn(0))
	f.wideOut(f.Out[0].Dims(), func(out tensor) {
		// The correction is a Scalar, so scale the mean square instead.
		f.call("var.out", x, some{axes}, false, false, out)
		if correction := f.Args.Reduce().Correction; correction != 0 {
			f.call("mul_.Tensor", out, f.scalar(wide(f.dtype()), count/max(count-correction, 0)))
		}
	})
}
