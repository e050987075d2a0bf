package core_test

import (
	"errors"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

func chain(s ebb.Scope, x ebb.Tensor, n int, f func(ebb.Scope, ebb.Tensor) ebb.Tensor) ebb.Tensor {
	for range n {
		x = f(s, x)
	}
	return x
}

func TestWarmBackwardIsFlatAndMakesNoGoAllocation(t *testing.T) {
	s := newScope(t)
	x, w := s.Ones(ebb.Float32, 4, 8), s.Ones(ebb.Float32, 8, 8).RequireGrad()
	train := func() {
		s.ZeroGrad(w)
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Mean(s.Tanh(s.MatMul(x, s.Transpose(w)))) }).Release()
	}
	train()
	first := s.Stats()
	for range 10_000 {
		train()
	}
	equal(t, "holdings", holdings(s.Stats()), holdings(first))
	equal(t, "peak", s.Stats().PeakBytes, first.PeakBytes)
	skipUnderRace(t, "sync.Pool drops items on purpose")
	equal(t, "Go allocations", testalloc.PerRun(100, train), 0)
}

func TestTapeKeepsOnlyWhatGradientsNeed(t *testing.T) {
	root := newScope(t)
	w := ones(root, MiB).RequireGrad()
	w.Grad()
	peak := func(f func(ebb.Scope, ebb.Tensor) ebb.Tensor) int64 {
		s := root.Child()
		defer s.Close()
		must(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(chain(s, w, 20, f)) }).Err())
		return s.Stats().PeakBytes / MiB
	}
	equal(t, "MiB when nothing is saved", peak(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Scale(x, 2) }), 1)
	// Each saved result becomes the gradient that it is read for.
	equal(t, "MiB when results are saved", peak(ebb.Scope.Tanh), 20)
	equal(t, "MiB for values that the loss does not use", peak(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		s.Tanh(x)
		return x
	}), 1)

	s := root.Child()
	s.Tidy(func(s ebb.Scope) ebb.Tensor { return chain(s, w, 20, ebb.Scope.Tanh) })
	equal(t, "outside Backward", s.Stats().PeakBytes, MiB)
}

func TestSavedValueGoesOnceItsStepHasRun(t *testing.T) {
	s := newScope(t)
	w := ones(s, MiB).RequireGrad()
	var live []int64
	probe := &ebb.Function{
		Forward: func(_ ebb.Scope, in []ebb.Tensor) ebb.Tensor { return in[0] },
		Backward: func(r ebb.Scope, _ []ebb.Tensor, _, grad ebb.Tensor) []ebb.Tensor {
			must(t, r.Err())
			live = append(live, s.Stats().LiveBytes/MiB)
			return []ebb.Tensor{grad}
		},
	}
	s.Backward(func(s ebb.Scope) ebb.Tensor {
		return s.Sum(chain(s, w, 4, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Apply(probe, s.Tanh(x)) }))
	})
	equal(t, "steps", len(live), 4)
	equal(t, "MiB freed by each step", [2]int64{live[1] - live[2], live[2] - live[3]}, [2]int64{1, 1})
}

func TestCheckpointGivesTheSameGradientInLessMemory(t *testing.T) {
	root := newScope(t)
	const n = 256
	w := root.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 0.1, n, n).RequireGrad()
	run := func(region func(ebb.Scope, func(ebb.Scope) ebb.Tensor) ebb.Tensor) ([]float32, int64) {
		s, draws := root.Child(), ebb.NewGenerator(2)
		defer s.Close()
		s.ZeroGrad(w)
		must(t, s.Backward(func(s ebb.Scope) ebb.Tensor {
			shift := s.Eye(ebb.Float32, n)
			return s.Sum(chain(s, shift, 6, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
				return region(s, func(s ebb.Scope) ebb.Tensor {
					y := chain(s, x, 6, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
						return s.Tanh(s.Add(s.MatMul(s.Transpose(x), w), shift))
					})
					sorted, _ := s.Sort(s.Mul(y, s.Eye(ebb.Float32, n)), 0, ebb.Ascending)
					return s.MaskedFill(s.Add(y, sorted), s.Bernoulli(draws, 0.2, n, n), 0)
				})
			}))
		}).Err())
		grad, err := ebb.ToSlice[float32](w.Grad())
		must(t, err)
		return grad, s.Stats().PeakBytes
	}
	want, full := run(ebb.Scope.Tidy)
	_, lean := run(ebb.Scope.Checkpoint)
	wantValues(t, w.Grad(), want...)
	if lean > full/2 {
		t.Fatalf("peaks of %d with checkpoints and %d without", lean, full)
	}
}

func TestBackwardErrorsLeaveGradientsAlone(t *testing.T) {
	bothModes(t, func(t *testing.T, root ebb.Scope) {
		w, x := vector(root, 1, 2).RequireGrad(), vector(root, 3, 4)
		w.Grad()
		before := holdings(root.Stats())
		for _, c := range []struct {
			kind    error
			mention string
			f       func(ebb.Scope) ebb.Tensor
		}{
			{ebb.ErrShape, "must be a scalar", func(s ebb.Scope) ebb.Tensor { return s.Neg(w) }},
			{ebb.ErrNoGradient, "RequireGrad", sumOfSquares(x)},
			{ebb.ErrNoGradient, "RequireGrad", func(s ebb.Scope) ebb.Tensor { return s.Sum(s.StopGradient(w)) }},
			{ebb.ErrNoGradient, "inside Backward", func(s ebb.Scope) ebb.Tensor { return s.Child().Backward(sumOfSquares(w)) }},
			{ebb.ErrNoGradient, "outside", func(s ebb.Scope) ebb.Tensor { return root.Sum(s.Neg(w)) }},
			{ebb.ErrReleased, "zero Tensor", func(ebb.Scope) ebb.Tensor { return ebb.Tensor{} }},
			{ebb.ErrShape, "MatMul", func(s ebb.Scope) ebb.Tensor { return s.MatMul(w, vector(s, 1)) }},
			{ebb.ErrModified, "Mul needs the float32[2]", func(s ebb.Scope) ebb.Tensor {
				defer s.Fill(x, 3)
				return s.Sum(s.Add(s.Mul(w, x), w))
			}},
			{ebb.ErrModified, "Exp needs", func(s ebb.Scope) ebb.Tensor {
				y := s.Exp(w)
				loss := s.Sum(y)
				must(t, ebb.With(y, func(data []float32) { data[0] = 0 }))
				return loss
			}},
			{ebb.ErrModified, "Tanh needs", func(s ebb.Scope) ebb.Tensor {
				defer s.Fill(x, 3)
				return s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(w, s.Tanh(x))) })
			}},
			{ebb.ErrModified, "written to after", func(s ebb.Scope) ebb.Tensor {
				y := s.Neg(w)
				s.Fill(s.Slice(y, 0, 0, 1), 0)
				return s.Sum(y)
			}},
			{ebb.ErrModified, "another handle", func(s ebb.Scope) ebb.Tensor {
				return s.Checkpoint(func(s ebb.Scope) ebb.Tensor {
					buffer := s.Zeros(ebb.Float32, 4)
					s.Assign(s.Slice(buffer, 0, 0, 2), w)
					return s.Add(s.Sum(buffer), s.Sum(w))
				})
			}},
			{ebb.ErrModified, "another handle", func(s ebb.Scope) ebb.Tensor {
				buffer := s.Zeros(ebb.Float32, 4)
				s.Assign(s.Slice(buffer, 0, 0, 2), w)
				return s.Sum(buffer)
			}},
		} {
			s := root.Child()
			wantError(t, s.Backward(c.f).Err(), c.kind, c.mention, "backward_test.go")
			wantError(t, s.Close(), c.kind)
			equal(t, "holdings", holdings(root.Stats()), before)
			wantValues(t, w.Grad(), 0, 0)
		}
		wantError(t, x.Grad().Err(), ebb.ErrNoGradient)
		wantError(t, root.Zeros(ebb.Int32).RequireGrad().Err(), ebb.ErrDType)
		wantError(t, root.Do(func(s ebb.Scope) error { s.ZeroGrad(x); return nil }), ebb.ErrNoGradient)
	})
}

func TestBackwardUnderEveryBudget(t *testing.T) {
	root := newScope(t)
	w := ones(root, KiB).RequireGrad()
	w.Grad()
	failures := 0
	for budget := int64(0); ; budget += 64 {
		s := root.Child(ebb.WithBudget(budget))
		s.ZeroGrad(w)
		err := s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(chain(s, w, 3, ebb.Scope.Square)) }).Err()
		equal(t, "the scope's error", s.Close(), err)
		equal(t, "holdings", holdings(root.Stats()), ebb.Stats{LiveTensors: 2, LiveBytes: 2 * KiB})
		if err == nil {
			break
		}
		wantError(t, err, ebb.ErrOutOfMemory)
		failures++
	}
	wantAll(t, w.Grad(), 8)
	if failures < 48 {
		t.Fatalf("only %d budgets were too small", failures)
	}
}

func TestWhatTheTapeFollows(t *testing.T) {
	bothModes(t, func(t *testing.T, root ebb.Scope) {
		w, data := vector(root, 1, 2).RequireGrad(), []float32{3, 4}
		var left, inner ebb.Tensor
		loss := root.Backward(func(s ebb.Scope) ebb.Tensor {
			y := s.Child().Mul(w, ebb.Borrow(s, data, 2))
			clear(data)
			inner = s.Keep(s.Square(y).RequireGrad())
			must(t, ebb.With(y, func([]float32) {}))
			out := s.ZerosLike(w)
			s.Into(out, func(s ebb.Scope) ebb.Tensor { return s.Scale(inner, 2) })
			left = s.Keep(s.Neg(w))
			wantValues(t, root.Sum(root.StopGradient(y)), 11) //ebbvet:ignore the outer scope is under test
			for _, s := range s.Steps(2, &out) {
				out = s.Add(out, s.Mul(w, s.StopGradient(w)))
			}
			return s.Sum(out)
		})
		wantValues(t, loss, 156)
		wantValues(t, w.Grad(), 36+2, 128+4)
		wantValues(t, inner.Grad(), 2, 2)
		wantError(t, root.Backward(sumOfSquares(left)).Err(), ebb.ErrNoGradient)
	})
}

func TestLossThatReadsAGradient(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		w := vector(s, 1, 2).RequireGrad()
		g := s.Adopt(w.Grad())
		equal(t, "handle", w.Grad(), g)
		s.Fill(g, 1)
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Add(s.Sum(s.Mul(w, g)), s.Sum(s.Mul(w, w))) })
		wantValues(t, g, 4, 6)
	})
}

func TestGradientThroughAnAssignmentToItself(t *testing.T) {
	s := newScope(t)
	w, weights := s.Ones(ebb.Float32, 2, 2).RequireGrad(), ebb.FromSlice(s, []float32{1, 2, 3, 4}, 2, 2)
	must(t, s.Backward(func(s ebb.Scope) ebb.Tensor {
		x := s.Neg(w)
		s.Assign(x, s.Transpose(x))
		return s.Sum(s.Mul(x, weights))
	}).Err())
	wantValues(t, w.Grad(), -1, -3, -2, -4)
}

func TestGoroutineThatOutlivesItsBackward(t *testing.T) {
	root := newScope(t)
	w := ones(root, 64).RequireGrad()
	for range 200 {
		started, ended := make(chan struct{}), make(chan error)
		root.Child().Backward(func(s ebb.Scope) ebb.Tensor {
			go func() {
				close(started)
				var err error
				for err == nil {
					err = s.Mul(w, w).Err()
				}
				ended <- err
			}()
			<-started
			return s.Sum(w)
		})
		if err := <-ended; !errors.Is(err, ebb.ErrClosed) && !errors.Is(err, ebb.ErrReleased) {
			t.Fatal(err)
		}
	}
	wantAll(t, w.Grad(), 200)
}
