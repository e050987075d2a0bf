package core_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

// A fusingEngine is the built-in engine, and counts what it fuses.
type fusingEngine struct {
	cpu.Engine
	chains, products, links atomic.Int64
	before                  func() // each chain
}

func (e *fusingEngine) RunChain(chain []op.Link) error {
	e.chains.Add(1)
	e.links.Add(int64(len(chain)))
	if e.Role(chain[0].Call) == op.Leading {
		e.products.Add(1)
	}
	if e.before != nil {
		e.before()
	}
	return e.Engine.RunChain(chain)
}

// withoutFusion hides all of the built-in engine's methods but those that each engine has.
var withoutFusion = ebb.WithEngine(struct{ op.Engine }{cpu.Engine{}})

func TestWhatFuses(t *testing.T) {
	const side = 256
	const size = side * side * 4
	root, g := newScope(t), ebb.NewGenerator(1)
	random := func(shape ...int) ebb.Tensor { return root.Normal(g, ebb.Float32, 0, 1, shape...) }
	x, y, bias, filters := random(side, side), random(side, side), random(side), random(4, 4, 3, 3)
	images := root.Reshape(x, 1, 4, side/2, side/2)
	for name, c := range map[string]struct {
		f                    func(ebb.Scope) ebb.Tensor
		chains, links, peaks int64
	}{
		"a line":    {func(s ebb.Scope) ebb.Tensor { return s.Relu(s.Add(s.Mul(x, y), bias)) }, 1, 3, 1},
		"a tree":    {func(s ebb.Scope) ebb.Tensor { return s.Add(s.Mul(x, x), s.Mul(y, y)) }, 1, 3, 1},
		"a reshape": {func(s ebb.Scope) ebb.Tensor { return s.Exp(s.Reshape(s.Neg(x), -1)) }, 1, 2, 1},
		"a diamond": {func(s ebb.Scope) ebb.Tensor {
			h := s.Add(x, y)
			return s.Mul(h, s.Sigmoid(h))
		}, 1, 3, 1},
		"a long line": {func(s ebb.Scope) ebb.Tensor {
			h := x
			for range 3 * op.MaxChain {
				h = s.Add(h, y)
			}
			return h
		}, 3, 3 * op.MaxChain, 1},
		"a product": {func(s ebb.Scope) ebb.Tensor {
			return s.Add(x, s.Gelu(s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Add(s.MatMul(x, y), bias) })))
		}, 1, 4, 1},
		"a convolution": {func(s ebb.Scope) ebb.Tensor {
			return s.Relu(s.Add(s.Conv2D(images, filters, ebb.Tensor{}, ebb.ConvOptions{Padding: [2]int{1, 1}}), images))
		}, 1, 3, 1},
		"not a transposed value": {func(s ebb.Scope) ebb.Tensor { return s.Exp(s.Transpose(s.Neg(x))) }, 0, 0, 2},
		"not a value that is read later": {func(s ebb.Scope) ebb.Tensor {
			h := s.Neg(x)
			return s.MatMul(s.Exp(h), h)
		}, 0, 0, 3},
	} {
		t.Run(name, func(t *testing.T) {
			engine := new(fusingEngine)
			s, eager := root.Child(ebb.WithEngine(engine)), root.Child(ebb.Eager())
			defer s.Close()
			defer eager.Close()
			wantSameBits(t, s.Tidy(c.f), eager.Tidy(c.f))
			equal(t, "chains", engine.chains.Load(), c.chains)
			equal(t, "fused operations", engine.links.Load(), c.links)
			equal(t, "peak", s.Stats().PeakBytes, c.peaks*size)
			t.Run("allocates nothing", func(t *testing.T) {
				skipUnderRace(t, "pools drop items")
				equal(t, "allocations", testalloc.PerRun(10, func() { s.Tidy(c.f).Release() }), 0)
			})
		})
	}
}

func wantSameBits(t *testing.T, got, want ebb.Tensor) {
	t.Helper()
	s := ebb.NewScope()
	defer s.Close()
	a, errA := ebb.ToSlice[float64](s.Cast(got, ebb.Float64))
	b, errB := ebb.ToSlice[float64](s.Cast(want, ebb.Float64))
	must(t, errors.Join(errA, errB))
	equal(t, "length", len(a), len(b))
	for i := range a {
		if math.Float64bits(a[i]) != math.Float64bits(b[i]) {
			t.Fatalf("element %d of %v%v: got %v, want %v", i, got.DType(), got.Shape(), a[i], b[i])
		}
	}
}

// randomChain returns a formula on operands that it makes in s. They span several
// blocks and threads, with rows of any length and every kind of stride.
func randomChain(s ebb.Scope, seed uint64) func(ebb.Scope) ebb.Tensor {
	rng, g := rand.New(rand.NewPCG(seed, 0)), ebb.NewGenerator(seed)
	pick := func(from ...int) int { return from[rng.IntN(len(from))] }
	dtype := []ebb.DType{ebb.Float32, ebb.Float32, ebb.Float32, ebb.Float64, ebb.Int32, ebb.Uint8}[rng.IntN(6)]
	random := func(shape ...int) ebb.Tensor { return s.Cast(s.Uniform(g, ebb.Float32, -3, 3, shape...), dtype) }
	shape := []int{pick(1, 2, 3), pick(1, 5, 19), pick(1, 3, 7, 30), pick(1, 3, 7, 130, 1100)}
	operand := func() ebb.Tensor {
		sizes := slices.Clone(shape)
		switch rng.IntN(5) {
		case 0, 1:
			for i := range sizes {
				sizes[i] = pick(1, sizes[i])
			}
		case 2:
			return s.SwapAxes(random(sizes[0], sizes[1], sizes[3], sizes[2]), 2, 3)
		case 3:
			sizes[3]++
			return s.Slice(random(sizes...), 3, 1, sizes[3])
		}
		return random(sizes...)
	}
	var first func(ebb.Scope) ebb.Tensor
	float := dtype == ebb.Float32 || dtype == ebb.Float64
	switch inner := pick(0, 1, 9, 70); {
	case seed%3 == 0:
		a, b := random(shape[0], shape[1], shape[2], inner), random(inner, shape[3])
		first = func(s ebb.Scope) ebb.Tensor { return s.MatMul(a, b) }
	case seed%3 == 1 && float:
		images, filters, bias := random(shape[0], 2, shape[2], shape[3]), random(shape[1], 2, 3, 3), random(shape[1])
		first = func(s ebb.Scope) ebb.Tensor {
			return s.Conv2D(images, filters, bias, ebb.ConvOptions{Padding: [2]int{1, 1}})
		}
	default:
		x := random(shape...)
		first = func(s ebb.Scope) ebb.Tensor { return s.Scale(x, 3) }
	}
	unary := []func(ebb.Scope, ebb.Tensor) ebb.Tensor{ebb.Scope.Neg, ebb.Scope.Abs, ebb.Scope.Square}
	binary := []func(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor{ebb.Scope.Add, ebb.Scope.Sub, ebb.Scope.Mul, ebb.Scope.Maximum}
	if float {
		unary = append(unary, ebb.Scope.Gelu, ebb.Scope.Tanh, ebb.Scope.Sigmoid, ebb.Scope.Relu, ebb.Scope.Rsqrt, ebb.Scope.Round,
			func(s ebb.Scope, t ebb.Tensor) ebb.Tensor { return s.Clamp(s.AddScalar(t, 0.3), -2, 5) })
		binary = append(binary, ebb.Scope.Div)
	}
	outside, length := []ebb.Tensor{operand(), operand(), operand()}, 1+rng.IntN(op.MaxChain+4)
	return func(s ebb.Scope) ebb.Tensor {
		rng := rand.New(rand.NewPCG(seed, 1))
		values := append(slices.Clone(outside), first(s))
		for range length {
			a, b := values[len(values)-1], values[rng.IntN(len(values))]
			if rng.IntN(3) == 0 {
				values = append(values, unary[rng.IntN(len(unary))](s, a))
				continue
			}
			if rng.IntN(2) == 0 {
				a, b = b, a
			}
			values = append(values, binary[rng.IntN(len(binary))](s, a, b))
		}
		return values[len(values)-1]
	}
}

func TestRandomChainsMatchEager(t *testing.T) {
	root, engine, seeds := newScope(t), new(fusingEngine), uint64(600)
	if testing.Short() {
		seeds = 120
	}
	defer ebb.SetThreads(0)
	for seed := range seeds {
		ebb.SetThreads(1 + int(seed%4))
		operands := root.Child()
		f := randomChain(operands, seed)
		fused, unfused := operands.Child(ebb.WithEngine(engine)), operands.Child(withoutFusion)
		wantSameBits(t, fused.Tidy(f), operands.Child(ebb.Eager()).Tidy(f))
		if unfused.Tidy(f); fused.Stats().PeakBytes > unfused.Stats().PeakBytes {
			t.Fatalf("seed %d: fusion raised the peak from %d to %d", seed, unfused.Stats().PeakBytes, fused.Stats().PeakBytes)
		}
		must(t, operands.Close())
	}
	if links, products := engine.links.Load(), engine.products.Load(); links < 5*int64(seeds) || products < int64(seeds/4) {
		t.Fatalf("only %d operations were fused, and %d products", links, products)
	}
}

func TestChainWritesStraightIntoItsDestination(t *testing.T) {
	engine := new(fusingEngine)
	s := newScope(t, ebb.WithEngine(engine))
	x, out := s.Ones(ebb.Float32, 64, 64), s.Zeros(ebb.Float32, 64, 64)
	check := func(want float32, links, allocations int64, f func(ebb.Scope) ebb.Tensor) {
		t.Helper()
		before := s.Stats()
		s.Into(out, f)
		equal(t, "fused operations", engine.links.Swap(0), links)
		equal(t, "allocations", s.Stats().Allocations-before.Allocations, allocations)
		equal(t, "copied", s.Stats().CopiedBytes, before.CopiedBytes)
		wantAll(t, out, want)
	}
	check(65, 3, 0, func(s ebb.Scope) ebb.Tensor { return s.Relu(s.Add(s.MatMul(x, x), x)) })
	check(195, 2, 0, func(s ebb.Scope) ebb.Tensor { return s.Add(s.Scale(out, 2), out) })
	// A product would overwrite the residual, so the last operation runs by itself.
	check(131, 2, 1, func(s ebb.Scope) ebb.Tensor { return s.Add(s.Neg(s.MatMul(x, x)), out) })
	check(-130, 0, 1, func(s ebb.Scope) ebb.Tensor { return s.Add(s.Neg(s.Transpose(out)), x) })
}

func TestChainFailsAsItsOperationsWould(t *testing.T) {
	root := newScope(t)
	x := ones(root, MiB)
	chain := func(s ebb.Scope) ebb.Tensor { return s.Relu(s.Add(s.Tanh(x), x)) }

	small := root.Child(ebb.WithBudget(KiB))
	wantError(t, small.Tidy(chain).Err(), ebb.ErrOutOfMemory, "Tanh(float32[262144])", "fusion_test.go")
	wantError(t, small.Close(), ebb.ErrOutOfMemory, "Tanh")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := root.Child(ebb.WithContext(ctx), ebb.WithEngine(&fusingEngine{before: cancel}))
	wantError(t, s.Tidy(chain).Err(), context.Canceled, "Tanh")
	equal(t, "what is left", holdings(s.Stats()), ebb.Stats{})

	s = root.Child(ebb.WithEngine(&fusingEngine{before: func() { panic("broken") }}))
	err := s.Tidy(chain).Err()
	wantError(t, s.Err(), err, "a fault in ebb or its engine: broken")
	equal(t, "what is left", holdings(s.Stats()), ebb.Stats{})
}

func TestChainStopsAtAnotherContext(t *testing.T) {
	s := newScope(t)
	x := ones(s, KiB)
	must(t, s.Do(func(s ebb.Scope) error {
		h := s.Neg(x)
		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, s.DoContext(ctx, func(s ebb.Scope) error {
			s.Abs(h)
			h.Release()
			cancel()
			return nil
		}), context.Canceled, "Abs")
		return nil
	}))
}
