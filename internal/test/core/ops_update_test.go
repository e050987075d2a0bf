package core_test

import (
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
)

// Package optim checks the arithmetic against PyTorch. These tests cover layouts and misuse.

var adamOptions = ebb.AdamOptions{LR: 0.1, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-3, WeightDecay: 0.1, Step: 2}

var updates = map[string]func(s ebb.Scope, w, grad, m, v ebb.Tensor){
	"SGDUpdate": func(s ebb.Scope, w, grad, m, _ ebb.Tensor) {
		s.SGDUpdate(w, grad, m, ebb.SGDOptions{LR: 0.1, Momentum: 0.9, WeightDecay: 0.1, Nesterov: true})
	},
	"AdamUpdate": func(s ebb.Scope, w, grad, m, v ebb.Tensor) { s.AdamUpdate(w, grad, m, v, adamOptions) },
}

func TestUpdatesDoNotDependOnLayoutOrThreads(t *testing.T) {
	defer ebb.SetThreads(ebb.Threads())
	ebb.SetThreads(3)
	const rows, cols = 301, 203
	layouts := map[string]func(ebb.Scope, ebb.Tensor) ebb.Tensor{
		"dense":      ebb.Scope.Clone,
		"transposed": func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Transpose(s.Clone(s.Transpose(x))) },
		"padded":     func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Slice(s.Pad(x, 1, 1, 2, 0), 1, 1, -2) },
	}
	for name, update := range updates {
		for _, dt := range []ebb.DType{ebb.Float32, ebb.Float64, ebb.Float16, ebb.BFloat16} {
			s, g, wide := newScope(t), ebb.NewGenerator(1), ebb.Float32
			if dt == ebb.Float64 {
				wide = dt
			}
			var start, want [4]ebb.Tensor
			for i, dt := range []ebb.DType{dt, dt, wide, wide} {
				start[i] = s.Uniform(g, dt, 0.5, 1, rows, cols)
				want[i] = s.Clone(s.Cast(start[i], wide))
			}
			// One row of a compute type is a single small block.
			for i, s := range s.Steps(rows) {
				update(s, s.Select(want[0], 0, i), s.Select(want[1], 0, i), s.Select(want[2], 0, i), s.Select(want[3], 0, i))
			}
			same := func(a, b ebb.Tensor) bool {
				all, err := ebb.Item[bool](s.All(s.Equal(a, s.Cast(b, a.DType()))))
				must(t, err)
				return all
			}
			equal(t, "unchanged by "+name, same(start[0], want[0]), false)
			for weightLayout, asWeight := range layouts {
				for gradLayout, asGrad := range layouts {
					got := []ebb.Tensor{asWeight(s, start[0]), asGrad(s, start[1]), s.Clone(start[2]), s.Clone(start[3])}
					if update(s, got[0], got[1], got[2], got[3]); !slices.EqualFunc(got, want[:], same) {
						t.Errorf("%s differs on %v, with a %s weight and a %s gradient", name, dt, weightLayout, gradLayout)
					}
				}
			}
			must(t, s.Close())
		}
	}
}

func TestUpdatesKeepProgramOrderInARegion(t *testing.T) {
	s := newScope(t)
	w := vector(s, 4, 8)
	before := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		half := s.Scale(w, 0.5)
		s.SGDUpdate(w, half, ebb.Tensor{}, ebb.SGDOptions{LR: 1})
		s.SGDUpdate(w, s.BroadcastTo(s.Ones(ebb.Float32), 2), ebb.Tensor{}, ebb.SGDOptions{LR: 1})
		return half
	})
	wantValues(t, before, 2, 4)
	wantValues(t, w, 1, 3)
}

func TestAnUpdateCountsAsChangingASavedValue(t *testing.T) {
	s := newScope(t)
	w := vector(s, 1, 2).RequireGrad()
	wantError(t, s.Backward(func(s ebb.Scope) ebb.Tensor {
		defer s.SGDUpdate(w, vector(s, 1, 1), ebb.Tensor{}, ebb.SGDOptions{LR: 1})
		return s.Sum(s.Mul(w, w))
	}).Err(), ebb.ErrModified)
}

func TestBadUpdatesChangeNothing(t *testing.T) {
	s := newScope(t)
	one := func(shape ...int) ebb.Tensor { return s.Ones(ebb.Float32, shape...) }
	long, data := one(6), []float32{1, 1, 1, 1}
	w, grad, m, v, released := s.Slice(long, 0, 0, 4), one(4), one(4), one(4), one(4)
	released.Release()
	refused := func(f func(ebb.Scope), kind error, mentions ...string) {
		t.Helper()
		wantError(t, s.Do(func(s ebb.Scope) error { f(s); return nil }), kind, mentions...)
		wantAll(t, s.Concat(0, long, m, v, vector(s, data...)), 1)
	}
	for name, update := range updates {
		for _, c := range []struct {
			w, grad, m ebb.Tensor
			kind       error
			mention    string
		}{
			{w, one(1), m, ebb.ErrShape, "gradient must have the shape"},
			{w, s.Ones(ebb.Float64, 4), m, ebb.ErrDType, "gradient must hold float32"},
			{w, grad, one(2, 2), ebb.ErrShape, "state must be dense"},
			{w, grad, s.Select(one(4, 2), 1, 0), ebb.ErrShape, "state must be dense"},
			{s.Ones(ebb.Float16, 4), s.Ones(ebb.Float16, 4), s.Ones(ebb.Float16, 4), ebb.ErrDType, "must hold float32"},
			{s.Ones(ebb.Int32, 4), s.Ones(ebb.Int32, 4), m, ebb.ErrDType, "int32"},
			{s.BroadcastTo(one(), 4), grad, m, ebb.ErrShape, "broadcast"},
			{w, w, m, ebb.ErrShape, "share memory"},
			{w, grad, s.Slice(long, 0, 2, 6), ebb.ErrShape, "share memory"},
			{ebb.Borrow(s, data, 4), grad, ebb.Borrow(s, data, 4), ebb.ErrShape, "share memory"},
			{w, released, m, ebb.ErrReleased, ""},
			{w, grad, ebb.Tensor{}, ebb.ErrReleased, ""},
		} {
			refused(func(s ebb.Scope) { update(s, c.w, c.grad, c.m, v) }, c.kind, name, c.mention)
		}
	}
	refused(func(s ebb.Scope) { s.AdamUpdate(w, grad, m, m, adamOptions) }, ebb.ErrShape, "share memory")
	refused(func(s ebb.Scope) { s.AdamUpdate(w, grad, m, v, ebb.AdamOptions{LR: 1}) }, ebb.ErrIndex, "steps count from 1")
	refused(func(s ebb.Scope) { s.AdamUpdate(w, grad, m, v, ebb.AdamOptions{Step: 1, Beta2: 1}) }, ebb.ErrIndex, "betas")
	refused(func(s ebb.Scope) { s.SGDUpdate(w, grad, m, ebb.SGDOptions{LR: math.NaN()}) }, ebb.ErrIndex, "not finite")
}
