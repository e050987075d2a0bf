package core_test

import (
	"math"
	"testing"

	"github.com/ebbml/ebb"
)

func sumOfSquares(w ebb.Tensor) func(ebb.Scope) ebb.Tensor {
	return func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(w, w)) }
}

func TestGradientsAddUpInPlace(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		w := vector(s, 1, 2).RequireGrad()
		wantValues(t, w.Grad(), 0, 0)
		was := address(t, w.Grad())
		wantValues(t, s.Backward(sumOfSquares(w)), 5)
		s.Backward(sumOfSquares(w)).Release()
		wantValues(t, w.Grad(), 4, 8)
		equal(t, "address", address(t, w.Grad()), was)
		equal(t, "holdings", holdings(s.Stats()), ebb.Stats{LiveTensors: 3, LiveBytes: 3 * 64})
	})
}

func TestGradIsOneHandleThatGoesWithItsTensor(t *testing.T) {
	s := newScope(t)
	w := vector(s, 3).RequireGrad()
	s.Backward(sumOfSquares(w)).Release()
	g := w.Grad()
	for range 1000 {
		equal(t, "handle", w.Grad(), g)
	}
	for range 1000 {
		wantValues(t, w.Grad(), 6)
		w.Grad().Release()
	}
	wantError(t, g.Err(), ebb.ErrReleased)
	equal(t, "tensors", s.Stats().LiveTensors, 1)

	g, shared := w.Grad(), s.Share(w.Grad())
	w.Release()
	wantError(t, g.Err(), ebb.ErrReleased)
	wantError(t, w.Grad().Err(), ebb.ErrReleased)
	wantValues(t, shared, 6)
	equal(t, "holdings", holdings(s.Stats()), ebb.Stats{LiveTensors: 1, LiveBytes: 64})
}

func TestGradientFollowsItsTensor(t *testing.T) {
	root := newScope(t)
	a, b := root.Child(), root.Child()
	w := vector(a, 3).RequireGrad()
	var g ebb.Tensor
	must(t, b.Do(func(s ebb.Scope) error {
		s.Backward(sumOfSquares(w))
		g = w.Grad()
		return nil
	}))
	equal(t, "where it was asked for", holdings(b.Stats()), ebb.Stats{})
	b.Adopt(w)
	must(t, a.Close())
	equal(t, "new owner", holdings(b.Stats()), ebb.Stats{LiveTensors: 2, LiveBytes: 128})
	w.Detach()
	must(t, b.Close())
	equal(t, "handle", w.Grad(), g)
	wantValues(t, g, 6)
	w.Release()

	// A gradient that is a region's result, or is kept, outlives its tensor.
	var kept ebb.Tensor
	result := root.Tidy(func(s ebb.Scope) ebb.Tensor {
		x := vector(s, 4).RequireGrad()
		s.Backward(sumOfSquares(x))
		kept = s.Keep(x.Grad())
		return x.Grad()
	})
	wantValues(t, result, 8)
	wantValues(t, kept, 8)
}

func TestReplaceCarriesTheGradientOver(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		w := vector(s, 8).RequireGrad()
		g := w.Grad()
		for _, s := range s.Steps(3) {
			s.ZeroGrad(w)
			s.Backward(sumOfSquares(w))
			s.Replace(&w, s.Sub(w, s.Scale(w.Grad(), 0.25)))
		}
		wantValues(t, w, 1)
		equal(t, "handle", w.Grad(), g)
		wantValues(t, g, 4)

		other := vector(s, 5).RequireGrad()
		displaced := other.Grad()
		s.Replace(&w, other)
		wantError(t, displaced.Err(), ebb.ErrReleased)
		s.Replace(&w, s.Concat(0, w, w))
		wantValues(t, w.Grad(), 0, 0)
		equal(t, "holdings", holdings(s.Stats()), ebb.Stats{LiveTensors: 2, LiveBytes: 128})
	})
}

func TestDropGrad(t *testing.T) {
	s := newScope(t)
	w := vector(s, 3).RequireGrad()
	g := w.Grad()
	equal(t, "still required", w.DropGrad().RequiresGrad(), false)
	wantError(t, g.Err(), ebb.ErrReleased)
	wantError(t, s.Backward(sumOfSquares(w)).Err(), ebb.ErrNoGradient)
	equal(t, "holdings", holdings(s.Stats()), ebb.Stats{LiveTensors: 1, LiveBytes: 64})
}

func TestZeroGradWritesZeros(t *testing.T) {
	s := newScope(t)
	for _, dt := range []ebb.DType{ebb.Float32, ebb.Float64, ebb.Float16, ebb.BFloat16} {
		for _, shape := range [][]int{nil, {0}, {2, 3}} {
			for _, poison := range []float64{math.NaN(), math.Inf(-1)} {
				w := s.Ones(dt, shape...).RequireGrad()
				s.ZeroGrad(w)
				s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Scale(w, poison)) })
				wantValues(t, s.Cast(s.Any(s.IsFinite(w.Grad())), ebb.Float32), 0)
				before := memoryStats(s)
				s.ZeroGrad(w)
				equal(t, "statistics", memoryStats(s), before)
				wantValues(t, s.Cast(s.Sum(s.Abs(w.Grad())), ebb.Float32), 0)
			}
		}
	}
	must(t, s.Err())
}

func TestFunctionWithItsOwnRule(t *testing.T) {
	bothModes(t, func(t *testing.T, root ebb.Scope) {
		straightThrough := &ebb.Function{
			Name:    "RoundedProduct",
			Forward: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Round(s.Mul(in[0], in[1])) },
			Backward: func(s ebb.Scope, in []ebb.Tensor, _, grad ebb.Tensor) []ebb.Tensor {
				return []ebb.Tensor{s.Mul(grad, in[1]), {}}
			},
		}
		a, b := vector(root, 0.4, 1.2).RequireGrad(), vector(root, 2, 3).RequireGrad()
		loss := func(s ebb.Scope) ebb.Tensor {
			return s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Square(s.Apply(straightThrough, s.Abs(a), b))) })
		}
		wantValues(t, root.Backward(loss), 17)
		wantValues(t, a.Grad(), 4, 24)
		wantValues(t, b.Grad(), 0, 0)

		straightThrough.Backward = func(s ebb.Scope, _ []ebb.Tensor, _, grad ebb.Tensor) []ebb.Tensor {
			return []ebb.Tensor{s.Sum(grad), {}}
		}
		wantError(t, root.Backward(loss).Err(), ebb.ErrShape, "RoundedProduct", "float32[] as the gradient of input 0")

		straightThrough.Backward = func(ebb.Scope, []ebb.Tensor, ebb.Tensor, ebb.Tensor) []ebb.Tensor { panic("mine") }
		before := holdings(root.Stats())
		func() {
			defer func() { equal(t, "panic", recover(), any("mine")) }()
			root.Backward(loss)
		}()
		equal(t, "holdings", holdings(root.Stats()), before)
	})
}

func TestGoroutinesAddToOneGradient(t *testing.T) {
	root := newScope(t)
	w := ones(root, KiB).RequireGrad()
	together(8, func(int) {
		for _, s := range root.Steps(50) {
			s.Backward(func(s ebb.Scope) ebb.Tensor {
				halves := s.Chunk(w, 0, 2)
				together(2, func(i int) { halves[i] = s.Sum(s.Square(halves[i])) })
				return s.Add(halves[0], halves[1])
			})
			w.Grad().Release()
		}
	})
	must(t, root.Err())
	wantAll(t, w.Grad(), 8*50*2)
}
