package ebb

import "github.com/ebbml/ebb/internal/op"

// This file holds the rules of the kernels that compute the gradients of convolution and pooling.
// They make second derivatives, and since they call those same kernels, all higher ones.

// A convolution and its two gradients are the three partial derivatives of one trilinear form, so
// the gradients of each are the other two.

func convInputGradientRule(x *step, i int) Tensor {
	if i == 0 {
		return x.apply(op.Conv2D, *x.args, x.g, x.in(1))
	}
	return x.throughWindows(op.Conv2DWeightGradient, 1, x.in(0), x.g)
}

func convWeightGradientRule(x *step, i int) Tensor {
	if i == 0 {
		return x.apply(op.Conv2D, *x.args, x.in(1), x.g)
	}
	return x.throughWindows(op.Conv2DInputGradient, 1, x.in(0), x.g)
}

func avgPoolGradientRule(x *step, _ int) Tensor { return x.apply(op.AvgPool2D, *x.args, x.g) }

// maxPoolGradientRule picks the gradient at the winner of each window. It finds the winners by
// pooling the ranks of the elements, which have no ties.
func maxPoolGradientRule(x *step, i int) Tensor {
	if i == 1 || x.g.Len() == 0 {
		return Tensor{}
	}
	planes := func(t Tensor) Tensor { return x.Reshape(t, t.Dim(0), t.Dim(1), -1) }
	order := x.ArgSort(planes(x.StopGradient(x.in(1))), -1, Descending)
	size, dt := order.Dim(-1), Float32
	if size > 1<<24 {
		dt = Float64
	}
	ranks := x.Scatter(x.BroadcastTo(x.Zeros(dt), order.Shape()...), -1, order, x.Arange(dt, 0, float64(-size), -1))
	best := x.apply(op.MaxPool2D, *x.args, x.Reshape(ranks, x.shape(1)...))
	winners := x.Gather(order, -1, x.Cast(x.Neg(planes(best)), Int64))
	return x.Reshape(x.Gather(planes(x.g), -1, winners), x.shape(0)...)
}
