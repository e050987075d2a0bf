package ebb

import (
	"cmp"

	"github.com/ebbml/ebb/internal/op"
)

// This file holds convolution and pooling over one to three axes. The kernels slide over two,
// so a sequence becomes an image of one row, and a volume a batch of images.

// ConvNDOptions adjusts [Scope.Conv]. A list has a value for each axis after the channels, or
// one for them all, of at most 65,535. The zero value visits every position where the filters fit.
type ConvNDOptions struct {
	// Stride is the distance between windows. None means 1.
	Stride []int
	// Padding counts the zeros before each axis, and PaddingAfter those after it. No
	// PaddingAfter means the same as Padding.
	Padding, PaddingAfter []int
	// Dilation is the distance between the elements of a window. None means 1.
	Dilation []int
	// Groups splits channels and filters into parts that meet only each other. 0 means 1.
	Groups int
	// Same chooses the padding that gives each axis size / Stride results, rounded up. An odd
	// zero goes after the axis.
	Same bool
}

// Conv correlates x [batch, channels, ...], which has one to three more axes, with weight
// [filters, channels / Groups, ...]. It adds bias [filters] unless that is the zero Tensor.
// The result is [batch, filters, ...], as from PyTorch's conv1d, conv2d and conv3d.
func (s Scope) Conv(x, weight, bias Tensor, opts ConvNDOptions) Tensor {
	g := newGeometry(x, weight, bias)
	g.setFilter(weight)
	g.setSteps(opts.Stride, opts.Dilation, opts.Padding, opts.PaddingAfter)
	if opts.Same && len(opts.Padding)+len(opts.PaddingAfter) > 0 {
		g.refuse("Same chooses the padding, so Padding and PaddingAfter must be empty")
	} else if opts.Same {
		g.padSame()
	}
	if g.checkFit(); g.err != nil {
		return s.fail("Conv", g.err, x, weight)
	}
	args := op.Pack(op.ConvArgs{Window: g.window(), Groups: cmp.Or(opts.Groups, 1)})
	conv := func(s Scope, x, weight, bias Tensor) Tensor {
		if bias == (Tensor{}) {
			return s.applyAs("Conv", op.Conv2D, args, x, weight)
		}
		return s.applyAs("Conv", op.Conv2D, args, x, weight, bias)
	}
	if g.axes == 2 {
		return conv(s, x, weight, bias)
	}
	return s.Formula("Conv", func(s Scope) Tensor {
		if g.axes == 1 {
			return s.Squeeze(conv(s, s.Unsqueeze(x, 2), s.Unsqueeze(weight, 2), bias), 2)
		}
		d, weight, bias := &g.along[0], s.inFloat32(weight), s.inFloat32(bias)
		layers, count := s.depthFirst(x, d.before, d.after), d.count()
		var sum Tensor
		for tap := range d.size {
			first := tap * d.dilation
			images := s.asImages(s.SliceStep(layers, 0, first, first+(count-1)*d.stride+1, d.stride))
			sum, bias = s.plus(sum, conv(s, images, s.Select(weight, 2, tap), bias)), Tensor{}
		}
		return s.asType(s.depthThird(s.Reshape(sum, count, g.x.Shape[0], sum.Dim(1), sum.Dim(2), sum.Dim(3))), g.x.DType)
	})
}

// depthFirst turns a volume into [depth, batch, channels, height, width], with padding in depth.
func (s Scope) depthFirst(x Tensor, before, after int) Tensor {
	if x = s.Transpose(s.inFloat32(x), 2, 0, 1, 3, 4); before+after == 0 {
		return s.Contiguous(x)
	}
	return s.Pad(x, 0, before, after, 0)
}

// depthThird undoes depthFirst.
func (s Scope) depthThird(x Tensor) Tensor { return s.Contiguous(s.Transpose(x, 1, 2, 0, 3, 4)) }

// asImages merges the first two of five axes.
func (s Scope) asImages(x Tensor) Tensor {
	return s.Reshape(x, x.Dim(0)*x.Dim(1), x.Dim(2), x.Dim(3), x.Dim(4))
}

// plus adds a term to a sum that starts as the zero Tensor.
func (s Scope) plus(sum, term Tensor) Tensor {
	if sum == (Tensor{}) {
		return term
	}
	return s.Add(sum, term)
}

// ConvTransposeOptions adjusts [Scope.ConvTranspose]. All but OutputPadding describe the
// convolution that is transposed, as in [ConvNDOptions], so padding makes the result smaller.
type ConvTransposeOptions struct {
	Stride, Padding, PaddingAfter []int
	// OutputPadding lengthens each axis of the result at its end.
	OutputPadding []int
	Dilation      []int
	Groups        int
}

// ConvTranspose is the transpose of [Scope.Conv]: it spreads each element of x [batch,
// channels, ...] over a window of the result, by weight [channels, filters / Groups, ...].
// It adds bias [filters] unless that is the zero Tensor. An axis of size n becomes
// (n-1)·Stride + (window-1)·Dilation + 1 + OutputPadding, less the padding.
func (s Scope) ConvTranspose(x, weight, bias Tensor, opts ConvTransposeOptions) Tensor {
	g := newGeometry(x, weight, bias)
	g.setFilter(weight)
	g.setSteps(opts.Stride, opts.Dilation, opts.Padding, opts.PaddingAfter)
	g.transpose(g.list("OutputPadding", opts.OutputPadding, 0))
	batch, channels, groups := g.x.Shape[0], g.x.Shape[1], cmp.Or(opts.Groups, 1)
	filters := weight.Dim(1) * groups
	switch {
	case groups < 1 || channels%groups != 0:
		g.refuse("%d groups do not divide %d channels", groups, channels)
	case weight.Dim(0) != channels:
		g.refuse("the input has %d channels, and the weight takes %d", channels, weight.Dim(0))
	case !isVectorOrAbsent(bias, filters):
		g.refuse("the bias must have shape [%d]", filters)
	}
	if g.err != nil {
		return s.fail("ConvTranspose", g.err, x, weight)
	}
	args := op.Pack(op.ConvArgs{Window: g.window(), Groups: groups})
	height, width := g.along[1].length, g.along[2].length
	return s.Formula("ConvTranspose", func(s Scope) Tensor {
		spread := func(x, weight Tensor) Tensor {
			return s.create("ConvTranspose", op.Conv2DInputGradient, args, x.DType(), []int{x.Dim(0), filters, height, width}, x, weight)
		}
		var y Tensor
		switch x, weight := s.inFloat32(x), s.inFloat32(weight); g.axes {
		case 1:
			y = s.Squeeze(spread(s.Unsqueeze(x, 2), s.Unsqueeze(weight, 2)), 2)
		case 2:
			y = spread(x, weight)
		default:
			// Layers of the result that are a stride apart take the same taps, so they make a phase.
			d := &g.along[0]
			count, reach := (d.length+d.stride-1)/d.stride, d.span()/d.stride
			layers := s.depthFirst(x, reach, max(0, count+d.before/d.stride+1-x.Dim(2)))
			phases := make([]Tensor, d.stride)
			for tap := range d.size {
				at := tap*d.dilation - d.before
				phase := (at%d.stride + d.stride) % d.stride
				first := reach + (phase-at)/d.stride
				phases[phase] = s.plus(phases[phase], spread(s.asImages(s.Slice(layers, 0, first, first+count)), s.Select(weight, 2, tap)))
			}
			for phase, sum := range phases {
				if sum == (Tensor{}) {
					sum = s.Zeros(x.DType(), count*batch, filters, height, width)
				}
				phases[phase] = s.Reshape(sum, count, batch, filters, height, width)
			}
			y = s.Reshape(s.Stack(1, phases...), count*d.stride, batch, filters, height, width)
			y = s.depthThird(s.Slice(y, 0, 0, d.length))
		}
		if bias != (Tensor{}) {
			y = s.Add(y, s.Reshape(s.inFloat32(bias), []int{filters, 1, 1, 1}[:1+g.axes]...))
		}
		return s.asType(y, g.x.DType)
	})
}

// PoolNDOptions describes the windows of [Scope.MaxPool] and [Scope.AvgPool]. The lists are
// as in [ConvNDOptions].
type PoolNDOptions struct {
	// Size is that of a window, and must be given.
	Size []int
	// Stride is the distance between windows. None means Size.
	Stride                          []int
	Padding, PaddingAfter, Dilation []int
	// CeilMode keeps a last window that runs past the padding, unless it starts after the axis.
	CeilMode bool
	// ExcludePadding leaves padding out of a mean, as PyTorch's count_include_pad=False does.
	ExcludePadding bool
}

// MaxPool returns the greatest element in each window of x [batch, channels, ...], which has
// one to three more axes, or NaN if the window holds one. Padding counts as -Inf. Among
// equals, the first gets the gradient.
func (s Scope) MaxPool(x Tensor, opts PoolNDOptions) Tensor {
	return s.poolND("MaxPool", op.MaxPool2D, x, &opts)
}

// AvgPool returns the mean of each window of x [batch, channels, ...], which has one to three
// more axes. Padding counts as zeros, unless it is excluded.
func (s Scope) AvgPool(x Tensor, opts PoolNDOptions) Tensor {
	return s.poolND("AvgPool", op.AvgPool2D, x, &opts)
}

func (s Scope) poolND(name string, code op.Code, x Tensor, opts *PoolNDOptions) Tensor {
	g, stride := newGeometry(x), opts.Stride
	if len(opts.Size) == 0 {
		g.refuse("Size must be given")
	} else if len(stride) == 0 {
		stride = opts.Size
	}
	for i, size := range g.list("Size", opts.Size, 1) {
		g.along[i].size = size
	}
	g.setSteps(stride, opts.Dilation, opts.Padding, opts.PaddingAfter)
	given := g.along
	if opts.CeilMode {
		g.padToCeiling()
	}
	if g.checkFit(); g.err != nil {
		return s.fail(name, g.err, x)
	}
	return s.Formula(name, func(s Scope) Tensor {
		y, batch, channels := x, g.x.Shape[0], g.x.Shape[1]
		if code == op.AvgPool2D {
			y = s.inFloat32(x)
		}
		d, h, w := &g.along[0], &g.along[1], &g.along[2]
		if g.axes != 2 {
			y = s.Reshape(y, batch, channels*d.length, h.length, w.length)
		}
		if y = s.applyAs(name, code, op.Pack(g.window()), y); g.axes == 3 {
			// Both reductions can take one axis after another.
			y = s.Reshape(y, batch, channels, d.length, h.count()*w.count())
			y = s.applyAs(name, code, op.Pack(windowOf(d, &unitAxis)), y)
			y = s.Reshape(y, batch, channels, d.count(), h.count(), w.count())
		} else if g.axes == 1 {
			y = s.Squeeze(y, 2)
		}
		// The kernel divides by the size of a whole window.
		var correction Tensor
		for i := 0; code == op.AvgPool2D && i < len(given); i++ {
			start, end := -given[i].before, given[i].length+given[i].after
			if opts.ExcludePadding {
				start, end = 0, given[i].length
			}
			if factor := s.overShare(&g.along[i], start, end, y.DType()); factor != (Tensor{}) {
				if factor = s.Reshape(factor, []int{-1, 1, 1}[:3-i]...); correction != (Tensor{}) {
					factor = s.Mul(correction, factor)
				}
				correction = factor
			}
		}
		if correction != (Tensor{}) {
			y = s.Mul(y, correction)
		}
		return s.asType(y, g.x.DType)
	})
}

// overShare returns, for each window of a, its size over the count of its elements in [start,
// end). It returns the zero Tensor if all windows lie within that range.
func (s Scope) overShare(a *windowAxis, start, end int, dt DType) Tensor {
	last := (a.count()-1)*a.stride - a.before
	if -a.before >= start && last+a.span() <= end {
		return Tensor{}
	}
	// Integers count exactly, and a GPU has no kernels for float64.
	at := s.Arange(Int64, float64(-a.before), float64(last+1), float64(a.stride))
	tapsBelow := func(bound int) Tensor {
		return s.Clamp(s.FloorDiv(s.AddScalar(s.Neg(at), float64(bound+a.dilation-1)), s.Full(Int64, float64(a.dilation))), 0, float64(a.size))
	}
	wide := Float32
	if dt == Float64 {
		wide = dt
	}
	return s.Cast(s.Div(s.Full(wide, float64(a.size)), s.Cast(s.Sub(tapsBelow(end), tapsBelow(start)), wide)), dt)
}
