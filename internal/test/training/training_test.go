// Package training_test trains whole programs that release nothing, beside the losses that
// reference/training_cases.py recorded.
package training_test

import (
	"math"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/safetensors"
)

var must = testkit.Must

const steps = 20

// A program makes a model and its optimizers, and returns a training step that gives its losses.
type program func(t *testing.T, s ebb.Scope, data map[string]ebb.Tensor) (model any, step func(s ebb.Scope, i int) ebb.Tensor)

// descender returns a function that takes one step down a loss.
func descender(t *testing.T, s ebb.Scope, model any, rule optim.Rule) func(ebb.Scope, func(ebb.Scope) ebb.Tensor) ebb.Tensor {
	opt, err := optim.New(s, nn.Parameters(model), rule)
	must(t, err)
	return func(s ebb.Scope, f func(ebb.Scope) ebb.Tensor) ebb.Tensor {
		opt.ZeroGrad(s)
		loss := s.Backward(f)
		must(t, opt.Step(s))
		return loss
	}
}

// slope is the derivative of a function whose rows are independent.
func slope(f nn.Func) nn.Func {
	return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		return s.Gradient(x, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Sum(f(s, x)) })
	}
}

var tanh = nn.Func(ebb.Scope.Tanh)

func wgan(t *testing.T, s ebb.Scope, data map[string]ebb.Tensor) (any, func(ebb.Scope, int) ebb.Tensor) {
	g := ebb.NewGenerator(1)
	generator := nn.Sequential{nn.NewLinear(s, g, 4, 16), nn.Func(ebb.Scope.Relu), nn.NewLinear(s, g, 16, 36), tanh}
	critic := nn.Sequential{
		nn.NewConv2D(s, g, 1, 4, 3, ebb.ConvOptions{Padding: [2]int{1, 1}}),
		nn.Func(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.LeakyRelu(x, 0.2) }),
		nn.MaxPool2D{Size: [2]int{2, 2}}, nn.Flatten{}, nn.NewLinear(s, g, 36, 16), nn.NewLayerNorm(s, 16), tanh,
		&nn.Linear{Weight: s.Zeros(ebb.Float32, 1, 16)},
	}
	rule := optim.Adam{LR: 1e-3, Betas: [2]float64{0.5, 0.9}}
	generating, judging := descender(t, s, generator, rule), descender(t, s, critic, rule)
	return nn.Sequential{generator, critic}, func(s ebb.Scope, i int) ebb.Tensor {
		batch := func(name string) ebb.Tensor { return s.Select(data[name], 0, i%4) }
		images, noise, shares := batch("images"), batch("noise"), batch("shares")
		generate := func(s ebb.Scope) ebb.Tensor { return s.Reshape(generator.Forward(s, noise), -1, 1, 6, 6) }
		fake := generate(s)
		first := judging(s, func(s ebb.Scope) ebb.Tensor {
			norms := s.Norm(slope(critic.Forward)(s, s.Add(images, s.Mul(shares, s.Sub(fake, images)))), 1, 2, 3)
			distance := s.Sub(s.Mean(critic.Forward(s, fake)), s.Mean(critic.Forward(s, images)))
			return s.Add(distance, s.Scale(s.Mean(s.Square(s.AddScalar(norms, -1))), 10))
		})
		return s.Stack(0, first, generating(s, func(s ebb.Scope) ebb.Tensor { return s.Neg(s.Mean(critic.Forward(s, generate(s)))) }))
	}
}

func burgers(t *testing.T, s ebb.Scope, data map[string]ebb.Tensor) (any, func(ebb.Scope, int) ebb.Tensor) {
	g, x, time := ebb.NewGenerator(1), data["x"], data["t"]
	net := nn.Sequential{nn.NewLinear(s, g, 2, 16), tanh, nn.NewLinear(s, g, 16, 16), tanh, nn.NewLinear(s, g, 16, 1)}
	descend := descender(t, s, net, optim.Adam{LR: 1e-2})
	u := func(s ebb.Scope, x, time ebb.Tensor) ebb.Tensor { return net.Forward(s, s.Concat(1, x, time)) }
	ux := slope(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return u(s, x, time) })
	ut := slope(func(s ebb.Scope, time ebb.Tensor) ebb.Tensor { return u(s, x, time) })
	return net, func(s ebb.Scope, _ int) ebb.Tensor {
		return descend(s, func(s ebb.Scope) ebb.Tensor {
			residual := s.Sub(s.Add(ut(s, time), s.Mul(u(s, x, time), ux(s, x))), s.Scale(slope(ux)(s, x), 0.05))
			start := s.Add(u(s, x, s.ZerosLike(time)), s.Sin(s.Scale(x, math.Pi)))
			return s.Add(s.Mean(s.Square(residual)), s.Mean(s.Square(start)))
		})
	}
}

func language(t *testing.T, s ebb.Scope, data map[string]ebb.Tensor) (any, func(ebb.Scope, int) ebb.Tensor) {
	g := ebb.NewGenerator(1)
	embedding, lstm, head := nn.NewEmbedding(s, g, 11, 8), nn.NewLSTM(s, g, 8, 12, nn.RecurrentOptions{Layers: 2}), nn.NewLinear(s, g, 12, 11)
	model := nn.Sequential{embedding, lstm, head}
	descend := descender(t, s, model, optim.Adam{LR: 2e-2})
	h, c := s.Zeros(ebb.Float32, 2, 4, 12), s.Zeros(ebb.Float32, 2, 4, 12)
	return model, func(s ebb.Scope, i int) ebb.Tensor {
		return descend(s, func(s ebb.Scope) ebb.Tensor {
			at := i % steps * 6
			y, nextH, nextC := lstm.Run(s, embedding.Forward(s, s.Slice(data["text"], 0, at, at+6)), h, c)
			s.Replace(&h, nextH)
			s.Replace(&c, nextC)
			return nn.CrossEntropy(s, head.Forward(s, y), s.Slice(data["text"], 0, at+1, at+7))
		})
	}
}

var programs = map[string]program{"wgan": wgan, "burgers": burgers, "language": language}

func start(t *testing.T, s ebb.Scope, name string) (step func(ebb.Scope, int) ebb.Tensor, losses ebb.Tensor) {
	all, err := safetensors.Load(s, "testdata/pytorch.safetensors")
	must(t, err)
	under := func(folder string) map[string]ebb.Tensor {
		part := map[string]ebb.Tensor{}
		for key, value := range all {
			if rest, ok := strings.CutPrefix(key, name+"/"+folder+"/"); ok {
				part[rest] = value
			}
		}
		return part
	}
	model, step := programs[name](t, s, under("data"))
	must(t, nn.SetState(s, model, under("state")))
	return step, under("data")["losses"]
}

func TestProgramsFollowPyTorchAndStayFlat(t *testing.T) {
	for name := range programs {
		t.Run(name, func(t *testing.T) {
			root := testkit.Scope(t)
			step, losses := start(t, root, name)
			var warm ebb.Stats
			for i, s := range root.Steps(steps) {
				if now := root.Stats(); i == 2 {
					warm = now
				} else if i > 2 && (testkit.Holdings(now) != testkit.Holdings(warm) || now.PeakBytes != warm.PeakBytes) {
					t.Fatalf("before step %d it holds %+v, and before step 2 it held %+v", i, now, warm)
				}
				got, want := step(s, i), s.Select(losses, 0, i)
				gap, err := ebb.Item[float32](s.Max(s.Abs(s.Sub(got, want))))
				if err != nil || !(gap <= 1e-4) {
					t.Fatalf("step %d: got %v, %v; want %v", i, got, err, want)
				}
			}
			must(t, root.Err())
		})
	}
}

// With no region around a step, only collections free what it leaves.
func TestProgramsStayFlatInAPlainLoop(t *testing.T) {
	testkit.AutoCollect(t)
	for name := range programs {
		t.Run(name, func(t *testing.T) {
			s := testkit.Scope(t)
			step, _ := start(t, s, name)
			var warm ebb.Stats
			for i := range 3 * steps {
				step(s, i)
				if i%steps != 0 {
					continue
				}
				ebb.Collect()
				// A reused token can keep a few of the small losses for longer.
				if now := s.Stats(); i == 0 {
					warm = now
				} else if now.LiveTensors > warm.LiveTensors+4 || now.LiveBytes > warm.LiveBytes+4<<10 {
					t.Fatalf("after step %d it holds %+v, and after the first it held %+v", i, now, warm)
				}
			}
			must(t, s.Err())
		})
	}
}
