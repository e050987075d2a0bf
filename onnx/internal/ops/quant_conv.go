package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// Images are unfolded for integer products, one at a time, within these limits. Others are convolved in floats.
const maxUnfoldedTaps, maxUnfoldedBytes, maxUnfoldedImages = 128, 16 << 20, 1024

// An IntegerConv is a convolution of bytes.
type IntegerConv struct {
	given  window
	Groups int
}

// ReadIntegerConv takes any convolution.
func ReadIntegerConv(n *graph.Node) IntegerConv {
	return IntegerConv{readSlidingWindow(n), readGroups(n, "group")}
}

func buildConvInteger(n *graph.Node) graph.Kernel {
	v := ReadIntegerConv(n)
	return func(c *graph.Call) { c.Set(0, v.sums(c, 2, 1, 3, ebb.Int32)) }
}

func buildQLinearConv(n *graph.Node) graph.Kernel { return ReadIntegerConv(n).toLevels }

func (v IntegerConv) toLevels(c *graph.Call) {
	perFilter := func(t ebb.Tensor) ebb.Tensor {
		if t = (Granularity{}).spread(c, inType(c, t, ebb.Float32), c.Tensor(3)); t.Rank() > 1 {
			return c.Squeeze(t, 1) // the result has its filters on the second axis
		}
		return t
	}
	c.Value(1, graph.Tensor)
	scale, bias, zero := c.Mul(oneFloat(c, 1), perFilter(c.Tensor(4))), perFilter(c.Optional(8)), oneFloat(c, 7)
	c.Value(6, graph.Tensor)
	scale = c.Div(scale, oneFloat(c, 6))
	y := v.sums(c, 2, 3, 5, ebb.Float32)
	if c.Has(8) {
		y = c.Add(y, bias)
	}
	c.Set(0, levelsOf(c, c.Mul(y, scale), zero, c.Type(7)))
}

// sums convolves the first input, and takes the positions of the others. The result is Int32 or Float32.
func (v IntegerConv) sums(c *graph.Call, xZero, weight, wZero int, dt ebb.DType) ebb.Tensor {
	x, filters := levels{values: c.Tensor(0), zero: c.Optional(xZero)}, levels{values: c.Tensor(weight), zero: c.Optional(wZero)}
	lengths, padding := spatial(c, 0), 0
	w := v.given.over(c, spatial(c, weight), lengths)
	if c.Has(xZero) {
		padding = c.Int(xZero)
	}
	counts, depth := make([]int, len(lengths)), op.Count(c.Shape(weight)[1:])
	bytes := float64(depth)
	for i := range counts {
		counts[i] = w.count(i, lengths[i])
		bytes *= float64(counts[i])
	}
	tooLarge := op.Count(w.size) > maxUnfoldedTaps || bytes > maxUnfoldedBytes || x.values.Dim(0) > maxUnfoldedImages || depth > op.MaxScaledDepth
	if v.Groups > 1 || tooLarge || bytes == 0 || x.values.Len() == 0 {
		wide := ebb.Float32
		if dt == ebb.Int32 {
			wide = ebb.Float64
		}
		weights := centered(c, filters.values, Granularity{}.spread(c, filters.zero, filters.values), wide)
		y := c.Conv(c.Contiguous(c.AddScalar(c.Cast(x.values, wide), -float64(padding))), weights, ebb.Tensor{},
			ebb.ConvNDOptions{Stride: w.stride, Padding: w.before, PaddingAfter: w.after, Dilation: w.dilation, Groups: v.Groups})
		return inType(c, c.Round(y), dt) // since Winograd's method is not exact
	}
	c.Need(x.values.Dim(1) == filters.values.Dim(1), "its input is %v, and its weight %v", c.In[0], c.In[weight])
	// The filters are the rows, and the windows the packed columns, so that the result has its channels first.
	opts, rows := ebb.IntegerOptions{XZero: filters.zero, WZero: x.zero}, c.Reshape(filters.values, filters.values.Dim(0), depth)
	if dt == ebb.Float32 {
		opts.WScale = c.Ones(dt)
	}
	images := make([]ebb.Tensor, x.values.Dim(0))
	for i := range images {
		images[i] = c.Tidy(func(s ebb.Scope) ebb.Tensor {
			columns := s.Reshape(w.unfold(s, s.Select(x.values, 0, i), counts, float64(padding)), depth, op.Count(counts))
			return s.IntegerMatMul(rows, s.PackMatrix(columns), opts)
		})
	}
	y := images[0]
	if len(images) > 1 {
		y = c.Concat(0, images...)
	}
	return c.Reshape(y, slices.Concat([]int{len(images), rows.Dim(0)}, counts)...)
}

// unfold turns an image [channels, ...] into [channels, taps, counts...].
func (w *window) unfold(s ebb.Scope, image ebb.Tensor, counts []int, padding float64) ebb.Tensor {
	for i := range counts {
		if w.before[i]+w.after[i] > 0 {
			image = s.Pad(image, 1+i, w.before[i], w.after[i], padding)
		}
	}
	taps := []ebb.Tensor{image}
	for i, count := range counts {
		var longer []ebb.Tensor
		for _, t := range taps {
			for first := 0; first < w.span(i); first += w.dilation[i] {
				longer = append(longer, s.SliceStep(t, 1+i, first, first+(count-1)*w.stride[i]+1, w.stride[i]))
			}
		}
		taps = longer
	}
	if len(taps) == 1 {
		return s.Contiguous(taps[0])
	}
	return s.Stack(1, taps...)
}

// Windows returns a kernel that turns levels [batch, channels, ...] into [batch, counts..., depth], for
// filters of the given shape. A window lists the channels of each tap in turn. The second input is the zero point.
func (v IntegerConv) Windows(filters []int) graph.Kernel {
	return func(c *graph.Call) {
		lengths := spatial(c, 0)
		w := v.given.over(c, filters[2:], lengths)
		if c.Tensor(0).Dim(1) != filters[1] {
			c.Stop(ebb.ErrShape, "its input is %v, and its weight %v", c.In[0], filters)
		}
		x := ChannelsLast(c.Scope, c.Tensor(0))
		// Taking one axis at a time copies longer runs than taking each tap would.
		for i := len(lengths) - 1; i >= 0; i-- {
			count := w.count(i, lengths[i])
			if count == 0 {
				c.Stop(ebb.ErrShape, "its window of %v is larger than its input %v", w.size, c.In[0])
			} else if w.before[i]+w.after[i] > 0 {
				x = c.Pad(x, 1+i, w.before[i], w.after[i], float64(c.Int(1)))
			}
			taps := make([]ebb.Tensor, w.size[i])
			for tap := range taps {
				first := tap * w.dilation[i]
				taps[tap] = c.SliceStep(x, 1+i, first, first+(count-1)*w.stride[i]+1, w.stride[i])
			}
			if x = taps[0]; len(taps) > 1 {
				x = c.Concat(-1, taps...)
			}
		}
		c.Return(x)
	}
}

// ChannelsLast returns a view of t with its second axis moved to the end.
func ChannelsLast(s ebb.Scope, t ebb.Tensor) ebb.Tensor {
	for axis := 1; axis < t.Rank()-1; axis++ {
		t = s.SwapAxes(t, axis, axis+1)
	}
	return t
}

// ChannelsFirst undoes [ChannelsLast].
func ChannelsFirst(s ebb.Scope, t ebb.Tensor) ebb.Tensor {
	for axis := t.Rank() - 1; axis > 1; axis-- {
		t = s.SwapAxes(t, axis, axis-1)
	}
	return t
}
