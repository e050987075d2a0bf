package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
	"github.com/ebbml/ebb/resample"
)

var convOps = table{
	"Conv":                buildConv,
	"ConvTranspose":       buildConvTranspose,
	"CausalConvWithState": buildCausalConv,
	"DeformConv":          buildDeformConv,
	"Col2Im":              buildCol2Im,
}

func readGroups(n *graph.Node, name string) int {
	groups := n.Int(name, 1)
	n.Need(groups >= 1, "its %s is %d", name, groups)
	return groups
}

func buildConv(n *graph.Node) graph.Kernel {
	return convolve(readSlidingWindow(n), readGroups(n, "group"))
}

// PaddedConv returns the kernel of a Conv node with more zeros before and after each sliding axis,
// or nil if there is none.
func PaddedConv(n *graph.Node, before, after []int) graph.Kernel {
	w := readSlidingWindow(n)
	if w.before == nil {
		w.before, w.after = make([]int, len(before)), make([]int, len(after))
	}
	if w.isSame() || len(w.before) != len(before) {
		return nil
	}
	for i := range before {
		if before[i] > maxWindow-w.before[i] || after[i] > maxWindow-w.after[i] {
			return nil
		}
		w.before[i], w.after[i] = w.before[i]+before[i], w.after[i]+after[i]
	}
	return convolve(w, readGroups(n, "group"))
}

func convolve(given window, groups int) graph.Kernel {
	return func(c *graph.Call) {
		w := given.over(c, spatial(c, 1), spatial(c, 0))
		opts := ebb.ConvNDOptions{Stride: w.stride, Padding: w.before, PaddingAfter: w.after, Dilation: w.dilation, Groups: groups}
		x, weight, bias := convInputs(c)
		returnAs(c, c.Conv(x, weight, bias, opts))
	}
}

// convInputs widens 16-bit floats, which the kernels would convert again for each window.
func convInputs(c *graph.Call) (x, weight, bias ebb.Tensor) {
	if commonType(c, 0, 1); c.Has(2) {
		commonType(c, 0, 2)
	}
	return widened(c, denseInput(c)), widened(c, c.Tensor(1)), widened(c, c.Optional(2))
}

// denseInput returns the first input. The kernels are fastest along contiguous rows, which a
// Transpose does not leave.
func denseInput(c *graph.Call) ebb.Tensor {
	x := c.Tensor(0)
	if x.IsDense() {
		return x
	}
	return c.Contiguous(x)
}

func buildConvTranspose(n *graph.Node) graph.Kernel {
	given, groups := readSlidingWindow(n), readGroups(n, "group")
	outputPadding, outputShape := n.Ints("output_padding"), n.Ints("output_shape")
	return func(c *graph.Call) {
		lengths := spatial(c, 0)
		w, extra, want := given.over(c, spatial(c, 1), lengths), make([]int, len(lengths)), outputShape
		if len(want) == 2+len(lengths) {
			want = want[2:] // runtimes take the batch and the channels too
		}
		c.Need(len(outputPadding)%len(lengths) == 0 && len(outputPadding) <= len(lengths) && (len(want) == 0 || len(want) == len(lengths)),
			"its output_padding or output_shape does not have a value for each axis")
		if copy(extra, outputPadding); len(want) > 0 || w.isSame() {
			w.splitPadding(func(i int) int {
				size := lengths[i] * w.stride[i]
				if len(want) > 0 {
					size = want[i]
				}
				total := (lengths[i]-1)*w.stride[i] + w.span(i) + extra[i] - size
				extra[i] += max(-total, 0)
				return total
			})
		}
		x, weight, bias := convInputs(c)
		returnAs(c, c.ConvTranspose(x, weight, bias, ebb.ConvTransposeOptions{
			Stride: w.stride, Padding: w.before, PaddingAfter: w.after, OutputPadding: extra, Dilation: w.dilation, Groups: groups,
		}))
	}
}

func buildCausalConv(n *graph.Node) graph.Kernel {
	dilation, activation := n.Int("dilation", 1), n.Choice("activation", "none", "silu", "swish")
	n.Need(dilation >= 1, "its dilation is %d", dilation)
	return func(c *graph.Call) {
		x, weight, past := c.Tensor(0), c.Tensor(1), c.Optional(3)
		c.Need(x.Rank() == 3 && weight.Rank() == 3 && weight.Dim(2) > 0, "its input and its weight need 3 axes")
		opts := ebb.ConvNDOptions{Groups: x.Dim(1)}
		if weight.Dim(2) > 1 {
			c.Need(dilation <= maxWindow, "its dilation is above %d", maxWindow)
			opts.Dilation = []int{dilation}
		}
		history := (weight.Dim(2) - 1) * dilation
		if !c.Has(3) {
			past = c.Zeros(x.DType(), x.Dim(0), x.Dim(1), history)
		}
		c.Need(past.Dim(2) == history, "its past state must hold %d samples", history)
		whole := c.Concat(2, past, x)
		if c.Wants(1) {
			c.Set(1, c.Clone(c.Slice(whole, 2, x.Dim(2), x.Dim(2)+history)))
		}
		if x.Len() == 0 {
			c.Return(x)
			return
		}
		y := c.Conv(whole, weight, c.Optional(2), opts)
		if activation != "none" {
			y = c.Silu(y)
		}
		c.Return(y)
	}
}

// buildDeformConv samples each window at its shifted taps, and multiplies the windows by the filters.
func buildDeformConv(n *graph.Node) graph.Kernel {
	given, groups, offsetGroups := readSlidingWindow(n), readGroups(n, "group"), readGroups(n, "offset_group")
	return func(c *graph.Call) {
		lengths, shape := spatial(c, 0), c.Shape(0)
		w, axes := given.over(c, spatial(c, 1), lengths), len(lengths)
		batch, channels, filters, counts := shape[0], shape[1], c.Shape(1)[0], make([]int, axes)
		for i := range counts {
			counts[i] = w.count(i, lengths[i])
		}
		taps, windows := op.Count(w.size), op.Count(counts)
		c.Need(axes <= 3 && channels%offsetGroups == 0 && filters%groups == 0 && channels == groups*c.Shape(1)[1], "its groups do not fit its channels and filters")
		c.Need(slices.Equal(c.Shape(2), slices.Concat([]int{batch, offsetGroups * taps * axes}, counts)), "its offsets are %v, which does not fit its windows", c.In[2])
		c.Need(!c.Has(4) || slices.Equal(c.Shape(4), slices.Concat([]int{batch, offsetGroups * taps}, counts)), "its mask does not fit its windows")
		c.Return(inFloats(c, c.Tensor(0), func(x ebb.Tensor) ebb.Tensor {
			input := func(i int, shape ...int) ebb.Tensor { return c.Reshape(c.Cast(c.Tensor(i), x.DType()), shape...) }
			offsets, coordinates := input(2, batch*offsetGroups, taps, axes, windows), make([]ebb.Tensor, axes)
			for i := range axes {
				own := slices.Repeat([]int{1}, 2*axes)
				own[i], own[axes+i] = w.size[i], counts[i]
				starts := c.BroadcastTo(c.Reshape(w.starts(c, i, counts[i]), own...), slices.Concat(w.size, counts)...)
				at := c.Cast(c.AddScalar(c.Reshape(starts, taps, windows), -float64(w.before[i])), x.DType())
				coordinates[axes-1-i] = c.Add(c.Select(offsets, 2, i), at)
			}
			x = c.Reshape(x, slices.Concat([]int{batch * offsetGroups, channels / offsetGroups}, lengths)...)
			columns := resample.GridSample(c.Scope, x, c.Stack(-1, coordinates...), resample.GridOptions{Pixels: true})
			if c.Has(4) {
				columns = c.Mul(columns, input(4, batch*offsetGroups, 1, taps, windows))
			}
			y := c.MatMul(input(1, groups, filters/groups, channels/groups*taps), c.Reshape(columns, batch, groups, channels/groups*taps, windows))
			if c.Has(3) {
				y = c.Add(y, input(3, groups, filters/groups, 1))
			}
			return c.Reshape(y, slices.Concat([]int{batch, filters}, counts)...)
		}))
	}
}

func buildCol2Im(n *graph.Node) graph.Kernel {
	given := readWindow(n)
	return func(c *graph.Call) {
		x, lengths := c.Tensor(0), c.Ints(1)
		w := given.over(c, c.Ints(2), lengths)
		c.Need(x.Rank() == 3 && slices.Min(lengths) > 0 && slices.Max(w.size) <= maxWindow, "its input needs 3 axes, and its shapes positive sizes")
		padded, taps, windows := make([]int, len(lengths)), 1.0, 1.0
		for i, length := range lengths {
			padded[i], taps, windows = w.before[i]+length+w.after[i], taps*float64(w.size[i]), windows*float64(w.count(i, length))
		}
		c.Need(windows == float64(x.Dim(2)) && taps <= float64(x.Dim(1)) && x.Dim(1)%int(taps) == 0, "%v does not hold %v windows of %v taps", c.In[0], windows, taps)
		shape := slices.Concat([]int{x.Dim(0), x.Dim(1) / int(taps)}, padded)
		y, at := healthy(c, c.BroadcastTo(c.Zeros(x.DType()), shape...)), c.Zeros(ebb.Int64, 1, 1)
		for i, length := range lengths {
			rows, count := at.Dim(0), w.count(i, length)
			earlier := c.Reshape(c.Scale(at, float64(padded[i])), rows, 1, at.Dim(1), 1)
			at = c.Reshape(c.Add(earlier, c.Unsqueeze(w.starts(c, i, count), 1)), rows*w.size[i], at.Dim(1)*count)
		}
		planes := shape[0] * shape[1]
		y = c.ScatterAdd(c.Reshape(y, planes, op.Count(padded)), 1, c.Reshape(at, 1, at.Len()), c.Reshape(x, planes, at.Len()))
		y = c.Reshape(y, shape...)
		for i, length := range lengths {
			y = c.Slice(y, 2+i, w.before[i], w.before[i]+length)
		}
		c.Return(y)
	}
}
