package core_test

import (
	"errors"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

func TestChainedAddsPeakAtTwoTensors(t *testing.T) {
	s := newScope(t)
	x := ones(s, 16*MiB)
	y := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		y := x
		for range 50 {
			y = s.Add(y, x)
		}
		return y
	})
	wantAll(t, y, 51)
	wantAll(t, x, 1)
	equal(t, "peak", s.Stats().PeakBytes, 32*MiB)
	equal(t, "allocations", s.Stats().Allocations, 2)
}

func TestEagerRegionKeepsItsTemporaries(t *testing.T) {
	s := newScope(t, ebb.Eager())
	x := ones(s, KiB)
	s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Neg(s.Neg(s.Neg(x))) })
	equal(t, "peak", s.Stats().PeakBytes, 4*KiB)
	equal(t, "live", s.Stats().LiveBytes, 2*KiB)
}

func TestTemporariesGoAfterTheirLastReader(t *testing.T) {
	s := newScope(t)
	w := s.Eye(ebb.Float32, 64)
	const size = 64 * 64 * 4
	s.Tidy(func(s ebb.Scope) ebb.Tensor {
		y := w
		for range 20 {
			y = s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.MatMul(y, s.Transpose(w)) })
		}
		equal(t, "live bytes while queued", s.Stats().LiveBytes, 0)
		return y
	})
	equal(t, "peak", s.Stats().PeakBytes, 3*size)
	equal(t, "copied", s.Stats().CopiedBytes, 0)
	equal(t, "tensors", s.Stats().LiveTensors, 2)
}

func TestInputIsOverwrittenOnlyWhenNothingCanSeeIt(t *testing.T) {
	for name, watch := range map[string]func(*testing.T, ebb.Scope, ebb.Scope, ebb.Tensor) func(){
		"handle": func(t *testing.T, outer, _ ebb.Scope, x ebb.Tensor) func() {
			other := outer.Share(x)
			return func() { wantValues(t, other, 1, 2) }
		},
		"later reader": func(t *testing.T, _, s ebb.Scope, x ebb.Tensor) func() {
			s.Neg(x)
			sum := s.Keep(s.Sum(x))
			return func() { wantValues(t, sum, 3) }
		},
		"view": func(t *testing.T, _, _ ebb.Scope, x ebb.Tensor) func() {
			v, err := ebb.ViewOf[float32](x)
			must(t, err)
			return func() { equal(t, "element", v.At(1), 2) }
		},
		"appended": func(t *testing.T, outer, _ ebb.Scope, x ebb.Tensor) func() {
			longer := outer.Concat(0, x, x)
			return func() { wantValues(t, longer, 1, 2, 1, 2) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			outer := newScope(t)
			var check func()
			y := outer.Tidy(func(s ebb.Scope) ebb.Tensor {
				x := vector(s, 1, 2)
				check = watch(t, outer, s, x)
				return s.Scale(x, 10)
			})
			wantValues(t, y, 10, 20)
			check()
		})
	}
}

func TestReleasedInputIsReused(t *testing.T) {
	s := newScope(t)
	x := ones(s, KiB)
	was := address(t, x)
	must(t, s.Do(func(s ebb.Scope) error {
		s.Replace(&x, s.Scale(x, 2))
		return nil
	}))
	wantAll(t, x, 2)
	equal(t, "address", address(t, x), was)
	equal(t, "peak", s.Stats().PeakBytes, KiB)
}

func TestWarmRegionsMakeNoGoAllocation(t *testing.T) {
	skipUnderRace(t, "sync.Pool drops items on purpose")
	s := newScope(t)
	x, w, out := s.Ones(ebb.Float32, 8, 32), s.Ones(ebb.Float32, 32, 32), s.Zeros(ebb.Float32, 8, 32)
	layer := func(s ebb.Scope) ebb.Tensor {
		h := s.Relu(s.Add(s.MatMul(x, s.Transpose(w, 1, 0)), ebb.FromSlice(s, []float32{1})))
		return s.Softmax(s.Sub(s.Reshape(h, 8, -1), s.Sum(h, 0)), -1)
	}
	results := make([]ebb.Tensor, 1)
	for name, f := range map[string]func(){
		"plain": func() { s.Add(x, x).Release() },
		"Tidy":  func() { s.Tidy(layer).Release() },
		"Into":  func() { s.Into(out, layer) },
		"IntoAll": func() {
			s.IntoAll([]ebb.Tensor{out}, func(s ebb.Scope) []ebb.Tensor { return append(results[:0], layer(s)) })
		},
		"Do": func() {
			must(t, s.Do(func(s ebb.Scope) error {
				_, err := ebb.Item[float32](s.Sum(s.Tidy(layer)))
				return err
			}))
		},
		"Steps": func() {
			y := x
			for _, s := range s.Steps(10, &y) {
				y = s.Concat(0, y, layer(s))
			}
			y.Release()
		},
	} {
		equal(t, name+": Go allocations", testalloc.PerRun(200, f), 0)
		taken := ebb.ReadStats().SystemBytes
		f()
		equal(t, name+": bytes from the system", ebb.ReadStats().SystemBytes, taken)
	}
	must(t, s.Err())
}

func TestTidyResult(t *testing.T) {
	s := newScope(t)
	x := vector(s, 1)
	same := s.Tidy(func(ebb.Scope) ebb.Tensor { return x })
	if same == x {
		t.Fatal("a tensor from outside came back as the same handle")
	}
	same.Release()
	wantValues(t, x, 1)

	fromChild := s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Child().Neg(x) })
	wantValues(t, fromChild, -1)
	equal(t, "zero result", s.Tidy(func(ebb.Scope) ebb.Tensor { return ebb.Tensor{} }), ebb.Tensor{})
	must(t, s.Err())
}

func TestRegionThatHasEnded(t *testing.T) {
	s := newScope(t)
	var stale ebb.Scope
	var escaped ebb.Tensor
	must(t, s.Do(func(s ebb.Scope) error {
		stale, escaped = s, vector(s, 1) //ebbvet:ignore the escape is under test
		return nil
	}))
	// The next region reuses what the first was made of.
	must(t, s.Do(func(s ebb.Scope) error {
		x := vector(s, 2)
		wantError(t, stale.Neg(x).Err(), ebb.ErrClosed, "region has ended")
		wantError(t, escaped.Err(), ebb.ErrReleased)
		must(t, stale.Close())
		equal(t, "statistics", stale.Stats(), ebb.Stats{})
		wantValues(t, x, 2)
		return nil
	}))
}

func TestPanicAndGoexitReleaseTheRegion(t *testing.T) {
	s := newScope(t)
	x := ones(s, KiB)
	first := x
	for name, region := range map[string]func(leave func(ebb.Scope) ebb.Tensor){
		"Tidy": func(leave func(ebb.Scope) ebb.Tensor) { s.Tidy(leave) },
		"Into": func(leave func(ebb.Scope) ebb.Tensor) { s.Into(x, leave) },
		"Do": func(leave func(ebb.Scope) ebb.Tensor) {
			_ = s.Do(func(s ebb.Scope) error { return leave(s).Err() })
		},
		"Steps": func(leave func(ebb.Scope) ebb.Tensor) {
			for _, s := range s.Steps(3, &x) {
				leave(s)
			}
		},
	} {
		for _, exit := range []func(){func() { panic(name) }, runtime.Goexit} {
			recovered := make(chan any)
			go func() {
				defer func() { recovered <- recover() }()
				region(func(s ebb.Scope) ebb.Tensor {
					s.Neg(s.Clone(x))
					exit()
					return x
				})
			}()
			if got := <-recovered; got != nil && got != name {
				t.Fatalf("%s: recovered %v", name, got)
			}
			equal(t, name+": holdings", holdings(s.Stats()), ebb.Stats{LiveTensors: 1, LiveBytes: KiB})
		}
	}
	wantAll(t, first, 1)
}

func TestOrderIsKeptAcrossScopes(t *testing.T) {
	outer := newScope(t)
	x := vector(outer, 1)
	var early, late ebb.Tensor
	must(t, outer.Do(func(s ebb.Scope) error {
		early = s.Keep(s.Neg(x))
		outer.Fill(x, 2) // runs at once, so the read above must run first
		s.Fill(x, 3)
		late = outer.Neg(x)
		return ebb.CopyFrom(x, []float32{4})
	}))
	wantValues(t, early, -1)
	wantValues(t, late, -3)
	wantValues(t, x, 4)
}

func TestIndicesFromArgMaxLeaveTheQueueAlone(t *testing.T) {
	s := newScope(t)
	x := vector(s, 5, 9, 7)
	y := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		_, top := s.TopK(x, 0, 2)
		y := s.Add(s.Take(x, 0, top), s.Take(x, 0, s.ArgMax(x)))
		equal(t, "allocations so far", s.Stats().Allocations, 0)
		return y
	})
	wantValues(t, y, 18, 16)

	// A write ends what was known of them.
	wantError(t, s.Do(func(s ebb.Scope) error {
		best := s.ArgMax(x)
		s.Fill(best, 3)
		s.Take(x, 0, best)
		return nil
	}), ebb.ErrIndex, "index 3")
}

func TestLongNestedLoopsStayFlat(t *testing.T) {
	s := newScope(t)
	data := make([]float32, MiB/4)
	must(t, s.Do(func(s ebb.Scope) error {
		total := s.Zeros(ebb.Float32)
		for _, s := range s.Steps(200, &total) {
			total = s.Add(total, s.Sum(ebb.FromSlice(s, data, -1)))
		}
		for _, s := range s.Steps(20_000, &total) {
			total = s.AddScalar(total, 1)
		}
		wantValues(t, total, 20_000)
		return nil
	}))
	if peak := s.Stats().PeakBytes; peak > 5*MiB {
		t.Fatalf("peak of %d bytes", peak)
	}
}

func TestInnerRegionsDoNotSpoilTheOutersLiveness(t *testing.T) {
	root := newScope(t)
	for name, step := range map[string]func(ebb.Scope, ebb.Tensor) ebb.Tensor{
		"composite": func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.MaskedFill(x, s.Zeros(ebb.Bool), 0) },
		"Tidy": func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			return s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Abs(x) })
		},
	} {
		for size, turns := range map[int]int{4 * MiB: 50, 64 * KiB: 2000} {
			s := root.Child()
			s.Tidy(func(s ebb.Scope) ebb.Tensor {
				return s.Norm(chain(s, ebb.FromSlice(s, make([]float32, size/4), -1), turns, step))
			})
			if peak := s.Stats().PeakBytes; peak > int64(size+KiB) {
				t.Errorf("%s: a peak of %d bytes for tensors of %d", name, peak, size)
			}
			must(t, s.Close())
		}
	}
}

func TestNestedLoopOverHostDataStaysWithinItsBudget(t *testing.T) {
	data := make([]float32, 64*KiB/4)
	for _, load := range []func(ebb.Scope, []float32, ...int) ebb.Tensor{ebb.Borrow[float32], ebb.FromSlice[float32]} {
		must(t, newScope(t, ebb.WithBudget(512*KiB)).Do(func(s ebb.Scope) error {
			total := ones(s, 64*KiB)
			for _, s := range s.Steps(2000, &total) {
				total = s.Add(total, s.AddScalar(load(s, data, -1), 1))
			}
			wantAll(t, total, 2001)
			return nil
		}))
	}
}

func TestRegionThatNeverEndsDoesNotQueueForEver(t *testing.T) {
	s := newScope(t)
	x := vector(s, 0)
	must(t, s.Do(func(r ebb.Scope) error {
		for range 30_000 {
			r.Replace(&x, r.Sum(x))
		}
		if ran := s.Stats().Allocations; ran < 15_000 {
			t.Errorf("only %d operations have run", ran)
		}
		return nil
	}))
}

func TestLargeTensorsGoWithoutTheCollector(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	s, turns := newScope(t), 1000
	if testing.Short() {
		turns = 20
	}
	for range turns {
		must(t, s.Do(func(s ebb.Scope) error {
			ones(s, 64*MiB)
			return nil
		}))
	}
	equal(t, "peak", s.Stats().PeakBytes, 64*MiB)
	equal(t, "allocations", s.Stats().Allocations, int64(turns))
}

func TestDoReturnsBothErrors(t *testing.T) {
	s, mine := newScope(t), errors.New("mine")
	equal(t, "f's error alone", s.Do(func(ebb.Scope) error { return mine }), mine)
	err := s.Do(func(s ebb.Scope) error {
		s.Zeros(ebb.Float32, -2)
		return mine
	})
	wantError(t, err, mine)
	wantError(t, err, ebb.ErrShape)
	must(t, s.Err())
}

func TestRunawayNestingIsRefused(t *testing.T) {
	s := newScope(t)
	var recurse func(ebb.Scope) ebb.Tensor
	recurse = func(s ebb.Scope) ebb.Tensor { return s.Tidy(recurse) }
	wantError(t, recurse(s).Err(), ebb.ErrOutOfMemory, "nest more than 10000")
}
