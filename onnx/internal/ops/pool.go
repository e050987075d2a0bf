package ops

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These pool windows, or normalise over them or over whole channels.
var poolOps = table{
	"MaxPool":               buildMaxPool,
	"AveragePool":           buildAveragePool,
	"LpPool":                buildLpPool,
	"MaxUnpool":             buildMaxUnpool,
	"GlobalAveragePool":     plain(globalPool(ebb.Scope.Mean)),
	"GlobalMaxPool":         plain(globalPool(ebb.Scope.Max)),
	"GlobalLpPool":          buildGlobalLpPool,
	"LRN":                   buildLRN,
	"InstanceNormalization": buildInstanceNorm,
	"GroupNormalization":    buildGroupNorm,
}

// readPooling returns a function that gives the windows for a call's input.
func readPooling(n *graph.Node) func(*graph.Call) (window, ebb.PoolNDOptions) {
	n.Require("kernel_shape")
	given, ceil := readSlidingWindow(n), n.Flag("ceil_mode", false)
	return func(c *graph.Call) (window, ebb.PoolNDOptions) {
		w := given.over(c, given.size, spatial(c, 0))
		return w, ebb.PoolNDOptions{Size: w.size, Stride: w.stride, Padding: w.before, PaddingAfter: w.after, Dilation: w.dilation, CeilMode: ceil}
	}
}

func buildAveragePool(n *graph.Node) graph.Kernel {
	windows, counts := readPooling(n), n.Flag("count_include_pad", false)
	// ONNX's own case counts what a last window covers past the padding. ONNX Runtime does not, and
	// nor does PyTorch, whose windows have no dilation.
	if counts && n.Flag("ceil_mode", false) && slices.ContainsFunc(n.Ints("dilations"), func(d int) bool { return d > 1 }) {
		n.Refuse("with dilations, ceil_mode and count_include_pad together")
	}
	return func(c *graph.Call) {
		_, opts := windows(c)
		opts.ExcludePadding = !counts
		c.Return(c.AvgPool(dense(c, c.Tensor(0)), opts))
	}
}

// dense copies a view, which is faster than pooling across its strides.
func dense(c *graph.Call, t ebb.Tensor) ebb.Tensor {
	if t.IsDense() {
		return t
	}
	return c.Contiguous(t)
}

func buildMaxPool(n *graph.Node) graph.Kernel {
	windows, columnMajor := readPooling(n), n.Flag("storage_order", false)
	return func(c *graph.Call) {
		w, opts := windows(c)
		x := dense(c, c.Tensor(0))
		if !x.DType().IsFloat() {
			c.Need(x.DType().Size() == 1, "its input is %v", c.In[0])
			x = c.Cast(x, ebb.Float32)
		}
		y := healthy(c, c.MaxPool(x, opts))
		if y.DType() == c.Tensor(0).DType() {
			c.Return(y)
		} else {
			c.Return(c.Cast(y, c.Tensor(0).DType()))
		}
		if c.Wants(1) {
			c.Set(1, winners(c, &w, x, y, columnMajor))
		}
	}
}

// winners returns the position in x of the first element of each window that is its maximum, y.
func winners(c *graph.Call, w *window, x, y ebb.Tensor, columnMajor bool) ebb.Tensor {
	lengths := spatial(c, 0)
	places := c.Arange(ebb.Int64, 0, float64(op.Count(lengths)), 1)
	if columnMajor {
		reversed := slices.Clone(lengths)
		slices.Reverse(reversed)
		places = c.Transpose(c.Reshape(places, reversed...))
	}
	places = c.Reshape(places, slices.Concat([]int{1, 1}, lengths)...)
	for i, length := range lengths {
		after := max((y.Dim(2+i)-1)*w.stride[i]+w.span(i)-w.before[i]-length, 0)
		if w.before[i]+after > 0 {
			x, places = c.Pad(x, 2+i, w.before[i], after, 0), c.Pad(places, 2+i, w.before[i], after, -1)
		}
	}
	found := c.Zeros(ebb.Int64)
	for tap := op.Count(w.size) - 1; tap >= 0; tap-- {
		later := healthy(c, found)
		found = c.Tidy(func(s ebb.Scope) ebb.Tensor {
			values, at := x, places
			for i, rest := len(lengths)-1, tap; i >= 0; i, rest = i-1, rest/w.size[i] {
				start := rest % w.size[i] * w.dilation[i]
				end := start + (y.Dim(2+i)-1)*w.stride[i] + 1
				values, at = s.SliceStep(values, 2+i, start, end, w.stride[i]), s.SliceStep(at, 2+i, start, end, w.stride[i])
			}
			return s.Where(s.And(s.Or(s.Equal(values, y), s.IsNaN(values)), s.GreaterEqualScalar(at, 0)), at, later)
		})
		later.Release()
	}
	planes := c.Scale(c.Arange(ebb.Int64, 0, float64(y.Dim(0)*y.Dim(1)), 1), float64(op.Count(lengths)))
	return c.Add(found, c.Reshape(planes, slices.Concat(y.Shape()[:2], ones[:len(lengths)])...))
}

func buildMaxUnpool(n *graph.Node) graph.Kernel {
	n.Require("kernel_shape")
	given := readWindow(n)
	return func(c *graph.Call) {
		x, shape, lengths := c.Tensor(0), c.Shape(0), spatial(c, 0)
		w := given.over(c, given.size, lengths)
		for i, length := range lengths {
			shape[2+i] = (length-1)*w.stride[i] + w.span(i) - w.before[i] - w.after[i]
		}
		if c.Has(2) {
			shape = c.Ints(2)
		}
		c.Need(slices.Equal(c.Shape(0), c.Shape(1)) && len(shape) == x.Rank(), "its indices or its output_shape do not fit its input")
		y := c.BroadcastTo(c.Zeros(x.DType()), shape...)
		c.Return(c.Reshape(c.Scatter(c.Reshape(y, y.Len()), 0, c.Reshape(c.Tensor(1), x.Len()), c.Reshape(x, x.Len())), shape...))
	}
}

func readP(n *graph.Node) float64 {
	p := n.Int("p", 2)
	n.Need(p >= 1, "its p is %d", p)
	return float64(p)
}

func buildLpPool(n *graph.Node) graph.Kernel {
	windows, p := readPooling(n), readP(n)
	return func(c *graph.Call) {
		w, opts := windows(c)
		// With padding under all of a partial last window, each mean is of a whole one.
		opts.PaddingAfter = slices.Clone(w.after)
		for i, length := range spatial(c, 0) {
			start := w.count(i, length) * w.stride[i]
			if missing := start + w.span(i) - w.before[i] - length - w.after[i]; opts.CeilMode && missing < w.stride[i] && start < w.before[i]+length {
				opts.PaddingAfter[i] += missing
			}
		}
		c.Return(inFloats(c, c.Tensor(0), func(x ebb.Tensor) ebb.Tensor {
			return c.PowScalar(c.Scale(c.AvgPool(c.PowScalar(c.Abs(x), p), opts), float64(op.Count(w.size))), 1/p)
		}))
	}
}

func globalPool(reduce func(ebb.Scope, ebb.Tensor, ...int) ebb.Tensor) graph.Kernel {
	return func(c *graph.Call) {
		x, axes := c.Tensor(0), len(spatial(c, 0))
		c.Return(reduce(c.Scope, x, []int{ebb.KeepDims, 2, 3, 4, 5, 6, 7}[:1+axes]...))
	}
}

func buildGlobalLpPool(n *graph.Node) graph.Kernel {
	p := readP(n)
	return globalPool(func(s ebb.Scope, x ebb.Tensor, axes ...int) ebb.Tensor {
		return s.Cast(s.PowScalar(s.Sum(s.PowScalar(s.Abs(s.Cast(x, ebb.Float64)), p), axes...), 1/p), x.DType())
	})
}

func buildLRN(n *graph.Node) graph.Kernel {
	n.Require("size")
	size, alpha, beta, bias := n.Int("size", 0), n.Float("alpha", 1e-4), n.Float("beta", 0.75), n.Float("bias", 1)
	n.Need(size >= 1, "its size is %d", size)
	opts := ebb.PoolNDOptions{Size: []int{size, 1}, Stride: ones[:2], Padding: []int{(size - 1) / 2, 0}, PaddingAfter: []int{size / 2, 0}}
	return func(c *graph.Call) {
		shape := c.Shape(0)
		if c.Need(len(shape) >= 2, "its input has no channels"); op.Count(shape) == 0 {
			c.Return(c.Tensor(0))
			return
		}
		c.Return(inFloats(c, c.Tensor(0), func(x ebb.Tensor) ebb.Tensor {
			means := c.Reshape(c.AvgPool(c.Reshape(c.Square(x), shape[0], 1, shape[1], -1), opts), shape...)
			base := c.AddScalar(c.Scale(means, alpha), bias)
			if bias > 0 && alpha >= 0 && !math.IsInf(beta, 0) && beta != 0 {
				return c.Mul(x, c.Exp(c.Scale(c.Log(base), -beta))) // which has vector kernels
			}
			return c.Mul(x, c.PowScalar(base, -beta))
		}))
	}
}

func buildInstanceNorm(n *graph.Node) graph.Kernel {
	epsilon := n.Float("epsilon", 1e-5)
	return func(c *graph.Call) { c.Return(c.InstanceNorm(c.Tensor(0), c.Tensor(1), c.Tensor(2), epsilon)) }
}

func buildGroupNorm(n *graph.Node) graph.Kernel {
	n.Require("num_groups")
	n.Ignore("stash_type") // the statistics are summed in float64
	groups, epsilon, perGroup := readGroups(n, "num_groups"), n.Float("epsilon", 1e-5), n.Opset < 21
	return func(c *graph.Call) {
		x, weight, bias := c.Tensor(0), c.Tensor(1), c.Tensor(2)
		if perGroup && weight.Len() == groups {
			weight, bias = c.Scope.Repeat(weight, 0, x.Dim(1)/groups), c.Scope.Repeat(bias, 0, x.Dim(1)/groups)
		}
		c.Return(c.GroupNorm(x, groups, weight, bias, epsilon))
	}
}
