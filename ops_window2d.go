package ebb

import (
	"cmp"

	"github.com/ebbml/ebb/internal/op"
)

// This file holds the short forms of convolution and pooling, for images with even padding.

// ConvOptions adjusts [Scope.Conv2D]. Pairs are for height and width, and hold at
// most 65,535. The zero value visits every position where the filters fit.
type ConvOptions struct {
	// Stride is the distance between windows. 0 means 1.
	Stride [2]int
	// Padding is the count of zeros on each side of the images.
	Padding [2]int
	// Dilation is the distance between the elements of a window. 0 means 1.
	Dilation [2]int
	// Groups splits channels and filters into parts that meet only each other. 0 means 1.
	Groups int
}

// Conv2D correlates x [batch, channels, height, width] with weight [filters,
// channels / Groups, height, width], and adds bias [filters] unless that is the
// zero Tensor. The result is [batch, filters, height, width], as in PyTorch.
func (s Scope) Conv2D(x, weight, bias Tensor, opts ConvOptions) Tensor {
	args := op.ConvArgs{Groups: cmp.Or(opts.Groups, 1)}
	if err := cmp.Or(
		setPair(&args.Stride, "Stride", opts.Stride, [2]int{1, 1}),
		setPair(&args.Padding, "Padding", opts.Padding, [2]int{}),
		setPair(&args.Dilation, "Dilation", opts.Dilation, [2]int{1, 1}),
	); err != nil {
		return s.fail("Conv2D", err, x, weight)
	}
	if bias == (Tensor{}) {
		return s.apply(op.Conv2D, op.Pack(args), x, weight)
	}
	return s.apply(op.Conv2D, op.Pack(args), x, weight, bias)
}

// PoolOptions describes the windows of [Scope.MaxPool2D] and [Scope.AvgPool2D].
// Pairs are for height and width, and hold at most 65,535.
type PoolOptions struct {
	// Size is that of a window, and must be given.
	Size [2]int
	// Stride is the distance between windows. 0 means Size.
	Stride [2]int
	// Padding is added on each side of the images, and is at most half of Size.
	Padding [2]int
}

// MaxPool2D returns the greatest element in each window of x [batch, channels,
// height, width], or NaN if it holds one. Padding never wins. Among equals, the
// first gets the gradient.
func (s Scope) MaxPool2D(x Tensor, opts PoolOptions) Tensor { return s.pool(op.MaxPool2D, x, opts) }

// AvgPool2D returns the mean of each window of x [batch, channels, height, width].
// Padding counts as zeros.
func (s Scope) AvgPool2D(x Tensor, opts PoolOptions) Tensor { return s.pool(op.AvgPool2D, x, opts) }

func (s Scope) pool(code op.Code, x Tensor, opts PoolOptions) Tensor {
	if min(opts.Size[0], opts.Size[1]) < 1 {
		return s.fail(code.String(), op.Errorf(ErrShape, "Size is %v, and needs a height and a width of 1 or more", opts.Size), x)
	}
	w := op.Window{Dilation: [2]uint16{1, 1}}
	if err := cmp.Or(
		setPair(&w.Size, "Size", opts.Size, [2]int{}),
		setPair(&w.Stride, "Stride", opts.Stride, opts.Size),
		setPair(&w.Padding, "Padding", opts.Padding, [2]int{}),
	); err != nil {
		return s.fail(code.String(), err, x)
	}
	// This makes every window hold part of the image.
	if w.Padding[0] > w.Size[0]/2 || w.Padding[1] > w.Size[1]/2 {
		return s.fail(code.String(), op.Errorf(ErrShape, "Padding %v is more than half of Size %v", w.Padding, w.Size), x)
	}
	return s.apply(code, op.Pack(w), x)
}

// setPair stores an option in a field of a window, with its default in place of 0.
func setPair(field *[2]uint16, name string, given, defaults [2]int) error {
	for i, v := range given {
		if v < 0 || v > op.MaxWindow {
			return op.Errorf(ErrShape, "%s is %v, and must lie in [0, %d]", name, given, op.MaxWindow)
		}
		field[i] = uint16(cmp.Or(v, defaults[i]))
	}
	return nil
}
