package main

import (
	"maps"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

// seeded gives a model the weights that its twin in peer_torch.py has, and returns an optimizer.
func seeded(s ebb.Scope, model any, seed int, rule optim.Rule) (*optim.Optimizer, error) {
	state := nn.State(model)
	for i, name := range slices.Sorted(maps.Keys(state)) {
		w := state[name]
		fan := max(w.Dim(0), w.Len()/w.Dim(0))
		s.Into(w, func(s ebb.Scope) ebb.Tensor {
			return s.Scale(floats(s, seed+i, w.Shape()...), 1/math.Sqrt(float64(fan)))
		})
	}
	return optim.New(s, nn.Parameters(model), rule)
}

// stepping makes a job of a training step that returns its loss. The first losses are compared.
func stepping(s ebb.Scope, compared int, step func(s ebb.Scope, i int) (ebb.Tensor, error)) (j job, _ error) {
	i := 0
	j.Step = func() error {
		return s.Do(func(s ebb.Scope) error {
			loss, err := step(s, i)
			if i++; err == nil && i <= compared {
				var value float32
				value, err = ebb.Item[float32](loss)
				j.Result = append(j.Result, float64(value))
			}
			return err
		})
	}
	for range compared {
		if err := j.Step(); err != nil {
			return j, err
		}
	}
	return j, nil
}

const ganNoise, ganSide = 64, 28

var leaky = nn.Func(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.LeakyRelu(x, 0.2) })

func reshaped(shape ...int) nn.Func {
	return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Reshape(x, shape...) }
}

func denseGAN(s ebb.Scope, g *ebb.Generator, width int) (generator, critic nn.Block) {
	const pixels = ganSide * ganSide
	generator = nn.Sequential{
		nn.NewLinear(s, g, ganNoise, width/2), leaky, nn.NewLinear(s, g, width/2, width), leaky, nn.NewLinear(s, g, width, pixels),
		nn.Func(ebb.Scope.Tanh), reshaped(-1, 1, ganSide, ganSide),
	}
	return generator, nn.Sequential{
		nn.Flatten{}, nn.NewLinear(s, g, pixels, width), leaky, nn.NewLinear(s, g, width, width/2), leaky, nn.NewLinear(s, g, width/2, 1),
	}
}

func convolutionalGAN(s ebb.Scope, g *ebb.Generator, width int) (generator, critic nn.Block) {
	const side = ganSide / 4
	up := ebb.ConvTransposeOptions{Stride: []int{2, 2}, Padding: []int{1, 1}}
	down := ebb.ConvOptions{Stride: [2]int{2, 2}, Padding: [2]int{1, 1}}
	generator = nn.Sequential{
		nn.NewLinear(s, g, ganNoise, 2*width*side*side), leaky, reshaped(-1, 2*width, side, side),
		nn.NewConvTranspose2D(s, g, 2*width, width, 4, up), leaky, nn.NewConvTranspose2D(s, g, width, 1, 4, up), nn.Func(ebb.Scope.Tanh),
	}
	return generator, nn.Sequential{
		nn.NewConv2D(s, g, 1, width, 4, down), leaky, nn.NewConv2D(s, g, width, 2*width, 4, down), leaky,
		nn.Flatten{}, nn.NewLinear(s, g, 2*width*side*side, 1),
	}
}

// wgan takes one step of the critic, with a gradient penalty, and one of the generator.
func wgan(networks func(ebb.Scope, *ebb.Generator, int) (generator, critic nn.Block)) func(*env) (job, error) {
	return func(e *env) (job, error) {
		const rounds = 4
		s, batch := e.s, e.Sizes[0]
		generator, critic := networks(s, ebb.NewGenerator(1), e.Sizes[1])
		rule := optim.Adam{LR: 1e-4, Betas: [2]float64{0.5, 0.9}}
		generatorOpt, err := seeded(s, generator, 10, rule)
		if err != nil {
			return job{}, err
		}
		criticOpt, err := seeded(s, critic, 20, rule)
		if err != nil {
			return job{}, err
		}
		images := s.Chunk(floats(s, 1, rounds*batch, 1, ganSide, ganSide), 0, rounds)
		noise, shares := s.Chunk(floats(s, 2, rounds*batch, ganNoise), 0, rounds), s.Abs(floats(s, 3, batch, 1, 1, 1))
		return stepping(s, 5, func(s ebb.Scope, i int) (ebb.Tensor, error) {
			x, z := images[i%rounds], noise[i%rounds]
			criticOpt.ZeroGrad(s)
			loss := s.Backward(func(s ebb.Scope) ebb.Tensor {
				fake := s.StopGradient(generator.Forward(s, z))
				between := s.Add(x, s.Mul(shares, s.Sub(fake, x)))
				slopes := s.Gradient(between, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Sum(critic.Forward(s, x)) })
				penalty := s.Mean(s.Square(s.AddScalar(s.Norm(slopes, 1, 2, 3), -1)))
				return s.Add(s.Sub(s.Mean(critic.Forward(s, fake)), s.Mean(critic.Forward(s, x))), s.Scale(penalty, 10))
			})
			if err := criticOpt.Step(s); err != nil {
				return loss, err
			}
			generatorOpt.ZeroGrad(s)
			s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Neg(s.Mean(critic.Forward(s, generator.Forward(s, z)))) })
			return loss, generatorOpt.Step(s)
		})
	}
}

// lstmModel trains a language model with truncated backpropagation through time.
func lstmModel(e *env) (job, error) {
	const rounds = 8
	s, g, batch, length, vocabulary, hidden := e.s, ebb.NewGenerator(1), e.Sizes[0], e.Sizes[1], e.Sizes[2], e.Sizes[3]
	embedding, head := nn.NewEmbedding(s, g, vocabulary, hidden), nn.NewLinear(s, g, hidden, vocabulary)
	lstm := nn.NewLSTM(s, g, hidden, hidden, nn.RecurrentOptions{Layers: 2})
	opt, err := seeded(s, []nn.Block{embedding, lstm, head}, 10, optim.Adam{LR: 1e-3})
	if err != nil {
		return job{}, err
	}
	text := integers(s, 1, vocabulary, rounds*length+1, batch)
	h, c := s.Zeros(ebb.Float32, 2, batch, hidden), s.Zeros(ebb.Float32, 2, batch, hidden)
	return stepping(s, 5, func(s ebb.Scope, i int) (ebb.Tensor, error) {
		at := i % rounds * length
		opt.ZeroGrad(s)
		loss := s.Backward(func(s ebb.Scope) ebb.Tensor {
			y, nextH, nextC := lstm.Run(s, embedding.Forward(s, s.Slice(text, 0, at, at+length)), h, c)
			s.Replace(&h, nextH)
			s.Replace(&c, nextC)
			return nn.CrossEntropy(s, head.Forward(s, y), s.Slice(text, 0, at+1, at+length+1))
		})
		return loss, opt.Step(s)
	})
}
