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

func buildQLinearConv(n *graph.Node) graph.Kernel { return ReadIntegerConv(n).Run }

// Run is the kernel of QLinearConv. If the result has no scale, it is Float32, and so is the bias.
func (v IntegerConv) Run(c *graph.Call) {
	perFilter := func(t ebb.Tensor) ebb.Tensor {
		if t = (Granularity{}).spread(c, inType(c, t, ebb.Float32), c.Tensor(3)); t.Rank() > 1 {
			return c.Squeeze(t, 1) // the result has its filters on the second axis
		}
		return t
	}
	c.Value(1, graph.Tensor)
	scale, bias, zero := c.Mul(oneFloat(c, 1), perFilter(c.Tensor(4))), perFilter(c.Optional(8)), oneFloat(c, 7)
	if c.Has(6) {
		scale = c.Div(scale, oneFloat(c, 6))
	}
	y := v.sums(c, 2, 3, 5, ebb.Float32)
	if !c.Has(6) {
		y = c.Mul(y, scale)
	}
	if c.Has(8) {
		y = c.Add(y, bias)
	}
	if c.Has(6) {
		y = levelsOf(c, c.Mul(y, scale), zero, c.Type(7))
	}
	c.Set(0, y)
}

// sums convolves the first input, and takes the positions of the others. The result is Int32 or Float32.
func (v IntegerConv) sums(c *graph.Call, xZero, weight, wZero int, dt ebb.DType) ebb.Tensor {
	x, filters := levels{values: c.Tensor(0), zero: c.Optional(xZero)}, levels{values: c.Tensor(weight), zero: c.Optional(wZero)}
	lengths, padding := spatial(c, 0), 0
	w := v.given.over(c, spatial(c, weight), lengths)
	if c.Has(xZero) {
		padding = c.Int(xZero)
	}
	counts, depth := make([]int, len(lengths)), product(c.Shape(weight)[1:])
	bytes := float64(depth)
	for i := range counts {
		counts[i] = w.count(i, lengths[i])
		bytes *= float64(counts[i])
	}
	tooLarge := product(w.size) > maxUnfoldedTaps || bytes > maxUnfoldedBytes || x.values.Dim(0) > maxUnfoldedImages || depth > op.MaxScaledDepth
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
			columns := s.Reshape(w.unfold(s, s.Select(x.values, 0, i), counts, float64(padding)), depth, product(counts))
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
