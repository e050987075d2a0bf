package main

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/resample"
)

// A uLevel is one level of a U-Net, around the levels below it.
type uLevel struct{ Before, Below, After nn.Block }

func (l *uLevel) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	skip := l.Before.Forward(s, x)
	return l.After.Forward(s, s.Concat(1, skip, l.Below.Forward(s, skip)))
}

// A uDesign chooses between the two usual kinds of U-Net: batch norm with transposed
// convolutions, and group norm with bilinear upsampling.
type uDesign struct {
	s         ebb.Scope
	g         *ebb.Generator
	groupNorm bool
}

func (d uDesign) convs(in, out int) (layers nn.Sequential) {
	for _, in := range []int{in, out} {
		conv := &nn.Conv2D{Weight: d.s.Zeros(ebb.Float32, out, in, 3, 3).RequireGrad(), Options: ebb.ConvOptions{Padding: [2]int{1, 1}}}
		if d.groupNorm {
			layers = append(layers, conv, nn.NewGroupNorm(d.s, 4, out), nn.Func(ebb.Scope.Silu))
		} else {
			layers = append(layers, conv, nn.NewBatchNorm(d.s, out), nn.Func(ebb.Scope.Relu))
		}
	}
	return layers
}

func (d uDesign) level(in, width, below int) nn.Block {
	if below == 0 {
		return d.convs(in, width)
	}
	var up nn.Block = nn.Upsample{Scale: []float64{2}, Mode: resample.Linear}
	joined := 3 * width
	if !d.groupNorm {
		up, joined = nn.NewConvTranspose2D(d.s, d.g, 2*width, width, 2, ebb.ConvTransposeOptions{Stride: []int{2}}), 2*width
	}
	return &uLevel{d.convs(in, width), nn.Sequential{nn.MaxPool{Size: []int{2}}, d.level(width, 2*width, below-1), up}, d.convs(joined, width)}
}

func unet(e *env) (job, error) {
	const classes = 4
	s, batch, side, width := e.s, e.Sizes[0], e.Sizes[1], e.Sizes[2]
	d := uDesign{s, ebb.NewGenerator(1), e.Sizes[4] != 0}
	classesLast := nn.Func(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Transpose(x, 0, 2, 3, 1) })
	model := nn.Sequential{d.level(3, width, e.Sizes[3]), nn.NewConv2D(s, d.g, width, classes, 1, ebb.ConvOptions{}), classesLast}
	for i, p := range nn.Parameters(model) {
		s.Into(p.Tensor, func(s ebb.Scope) ebb.Tensor {
			return s.Scale(floats(s, 3+i, p.Tensor.Shape()...), 1/math.Sqrt(float64(p.Tensor.Len()/p.Tensor.Dim(0))))
		})
	}
	xs, ys := s.Chunk(floats(s, 1, 4*batch, 3, side, side), 0, 4), s.Chunk(integers(s, 2, classes, 4*batch, side, side), 0, 4)
	return train(s, model, optim.SGD{LR: 0.01, Momentum: 0.9}, xs, ys, 20)
}
