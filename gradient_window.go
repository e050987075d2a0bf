package ebb

import "github.com/ebbml/ebb/internal/op"

// throughWindows runs the operation that gives the gradient of input i of a
// convolution or pooling.
func (x *step) throughWindows(code op.Code, i int, ins ...Tensor) Tensor {
	return x.create(x.entry.name, code, *x.args, x.g.DType(), x.shape(i), ins...)
}

func convGradient(x *step, i int) Tensor {
	switch i {
	case 0:
		return x.throughWindows(op.Conv2DInputGradient, i, x.g, x.in(1))
	case 1:
		return x.throughWindows(op.Conv2DWeightGradient, i, x.g, x.in(0))
	}
	return x.Sum(x.g, 0, 2, 3)
}
