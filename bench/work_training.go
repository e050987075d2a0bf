package main

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

// batches is how many the MLP goes round, so that it does not just learn one by heart.
const batches = 64

func weightBytes(model nn.Block) (bytes float64) {
	for _, p := range nn.Parameters(model) {
		bytes += float64(p.Tensor.Len() * p.Tensor.DType().Size())
	}
	return bytes
}

func mlp(rule optim.Rule) func(*env) (job, error) {
	return func(e *env) (job, error) {
		s, batch, in, hidden, out := e.s, e.Sizes[0], e.Sizes[1], e.Sizes[2], e.Sizes[3]
		xs := s.Chunk(floats(s, 1, batches*batch, in), 0, batches)
		ys := s.Chunk(integers(s, 2, out, batches*batch), 0, batches)
		return train(s, perceptron(s, in, hidden, out), rule, xs, ys, 20)
	}
}

func fineTune(e *env) (job, error) {
	model, err := gpt2.Load(e.ctx, e.s, e.repo) // in evaluation mode, so with no dropout
	if err != nil {
		return job{}, err
	}
	s, batch, length := e.s, e.Sizes[0], e.Sizes[1]
	text := integers(s, 1, 50000, batch, length+1)
	xs, ys := []ebb.Tensor{s.Slice(text, 1, 0, length)}, []ebb.Tensor{s.Slice(text, 1, 1, length+1)}
	j, err := train(s, model, optim.AdamW{LR: 5e-5, WeightDecay: 0.01}, xs, ys, 2)
	e.figures[stateFigure] = 3 * weightBytes(model) // with AdamW's two averages
	return j, err
}

// train goes round the batches. The losses of the first steps are compared.
func train(s ebb.Scope, model nn.Block, rule optim.Rule, xs, ys []ebb.Tensor, compared int) (j job, _ error) {
	opt, err := optim.New(s, nn.Parameters(model), rule)
	if err != nil {
		return j, err
	}
	var loss ebb.Tensor
	j.Step = func() error {
		i := opt.Steps() % len(xs)
		loss.Release()
		opt.ZeroGrad(s)
		loss = s.Backward(func(s ebb.Scope) ebb.Tensor { return nn.CrossEntropy(s, model.Forward(s, xs[i]), ys[i]) })
		return opt.Step(s)
	}
	for range compared {
		if err := j.Step(); err != nil {
			return j, err
		}
		value, err := ebb.Item[float32](loss)
		if err != nil {
			return j, err
		}
		j.Result = append(j.Result, float64(value))
	}
	return j, nil
}
