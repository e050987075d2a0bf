package main

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
)

// The loops in which other libraries leak. A step is a whole loop, and none of them
// releases anything by hand.

func init() {
	works["concat"], works["zero_grad"] = concat, zeroGrad
	works["transposed"], works["predict"] = repeater(inSteps).transposed, repeater(inSteps).predict
}

func concat(e *env) (job, error) {
	delta := floats(e.s, 1, 1, e.Sizes[1])
	return forward(func() ebb.Tensor {
		x := delta
		for _, s := range e.s.Steps(e.Sizes[0], &x) {
			x = s.Concat(0, x, delta)
		}
		return x
	})
}

func inSteps(e *env, iteration func(ebb.Scope) ebb.Tensor) (job, error) {
	return forward(func() (y ebb.Tensor) {
		for _, s := range e.s.Steps(e.Sizes[0], &y) {
			y = iteration(s)
		}
		return y
	})
}

// A repeater makes a job of one iteration.
type repeater func(*env, func(ebb.Scope) ebb.Tensor) (job, error)

func (repeat repeater) transposed(e *env) (job, error) {
	a, b := floats(e.s, 1, e.Sizes[1:]...), floats(e.s, 2, e.Sizes[1:]...)
	return repeat(e, func(s ebb.Scope) ebb.Tensor { return s.MatMul(a, s.Transpose(b)) })
}

func zeroGrad(e *env) (job, error) {
	w := floats(e.s, 1, e.Sizes[1]).RequireGrad()
	return forward(func() ebb.Tensor {
		for _, s := range e.s.Steps(e.Sizes[0]) {
			s.ZeroGrad(w)
			s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(w, w)) })
		}
		return w.Grad()
	})
}

func (repeat repeater) predict(e *env) (job, error) {
	batch, in, hidden, out := e.Sizes[1], e.Sizes[2], e.Sizes[3], e.Sizes[4]
	model, x := perceptron(e.s, in, hidden, out), floats(e.s, 1, batch, in)
	return repeat(e, func(s ebb.Scope) ebb.Tensor { return model.Forward(s, x) })
}

func perceptron(s ebb.Scope, in, hidden, out int) nn.Block {
	layer := func(seed, in, out int) *nn.Linear {
		weight := s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Scale(floats(s, seed, out, in), 1./32) })
		return &nn.Linear{Weight: weight, Bias: s.Zeros(ebb.Float32, out)}
	}
	return nn.Sequential{layer(3, in, hidden), nn.Func(ebb.Scope.Relu), layer(4, hidden, out)}
}
