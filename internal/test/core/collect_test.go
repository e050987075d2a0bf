//ebbvet:ignore these tests drop tensors and scopes on purpose

package core_test

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

func collections() int64 { return ebb.ReadStats().Collections }

// wantTensors collects, and checks how many handles are left.
func wantTensors(t *testing.T, s ebb.Scope, want int64) {
	t.Helper()
	ebb.Collect()
	equal(t, "live tensors", s.Stats().LiveTensors, want)
}

func TestCollectionKeepsWhatTheProgramCanReach(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		must(t, s.Do(func(s ebb.Scope) error {
			full := func(v float64) ebb.Tensor { return s.Neg(s.Full(ebb.Float32, -v, 300)) }
			inMap, asKey := map[string]ebb.Tensor{"a": full(1)}, map[ebb.Tensor]bool{full(2): true}
			var inInterface any = struct{ x [1]ebb.Tensor }{[1]ebb.Tensor{full(3)}}
			captured := full(4)
			closure := func() ebb.Tensor { return captured }
			channel := make(chan ebb.Tensor, 1)
			channel <- full(5)
			view := s.Slice(full(6), 0, 1, 3)

			wantTensors(t, s, 6)
			wantAll(t, inMap["a"], 1)
			for key := range asKey {
				wantAll(t, key, 2)
			}
			wantAll(t, inInterface.(struct{ x [1]ebb.Tensor }).x[0], 3)
			wantAll(t, closure(), 4)
			wantAll(t, <-channel, 5)
			wantAll(t, view, 6)
			return nil
		}))
	})
}

func TestAGradientOutlivesItsDroppedTensor(t *testing.T) {
	s := newScope(t)
	grad := func() ebb.Tensor {
		w := vector(s, 1, 2).RequireGrad()
		grad, view := w.Grad(), s.Reshape(w, 2, 1)
		ebb.Collect() // only the view and the gradient are left
		s.Backward(func(s ebb.Scope) ebb.Tensor {
			loss := s.Sum(s.Square(view))
			ebb.Collect() // and now only the tape
			return loss
		})
		return grad
	}()
	wantTensors(t, s, 1)
	equal(t, "live bytes", s.Stats().LiveBytes, 64)
	wantValues(t, grad, 2, 4)
	wantTensors(t, s, 0)
}

func TestGradStaysOneHandleAcrossCollections(t *testing.T) {
	s := newScope(t)
	w := vector(s, 3).RequireGrad()
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Square(w) })
	w.Grad()
	wantTensors(t, s, 2)
	first := w.Grad()
	ebb.Collect()
	equal(t, "the handle", w.Grad(), first)
	wantValues(t, first, 6)
	w.Release()
	wantError(t, first.Err(), ebb.ErrReleased)
}

func TestViewsOutliveTheirDroppedTensor(t *testing.T) {
	for _, open := range []func(ebb.Tensor) (*ebb.View[float32], error){ebb.ViewOf[float32], ebb.WeakViewOf[float32]} {
		s := newScope(t)
		child := s.Child()
		v := func() *ebb.View[float32] {
			x := vector(s, 1, 2)
			for range 10 {
				child.Share(s.Share(x))
			}
			v, err := open(x)
			must(t, err)
			return v
		}()
		wantTensors(t, s, 2)
		must(t, child.Close())
		equal(t, "native", v.IsNative(), true)
		equal(t, "the element", v.At(1), 2)
		must(t, v.Err())
		v.Close()
		wantTensors(t, s, 0)
	}
}

func TestWithOutlivesItsDroppedTensor(t *testing.T) {
	s := newScope(t)
	must(t, ebb.With(vector(s, 1, 2), func(data []float32) {
		ebb.Collect()
		vector(s, 8, 9)
		equal(t, "the elements", [2]float32(data), [2]float32{1, 2})
	}))
}

func TestADroppedScopeLastsAsLongAsItsTensors(t *testing.T) {
	testkit.CheckHoldings(t)
	x := vector(ebb.NewScope(ebb.WithName("dropped")).Child(), 1, 2)
	child := ebb.NewScope(ebb.WithName("parent")).Child()
	ebb.Collect()
	wantValues(t, child.Neg(x), -1, -2)
	equal(t, "the scope is open", strings.Contains(ebb.ReadTree(), `"dropped"`), true)
	runtime.KeepAlive(x)
	ebb.Collect()
	if tree := ebb.ReadTree(); strings.Contains(tree, `"dropped"`) || strings.Contains(tree, `"parent"`) {
		t.Errorf("the scopes are still open:\n%s", tree)
	}
}

func TestCollectionMovesNoCharge(t *testing.T) {
	s := newScope(t)
	child := s.Child(ebb.WithBudget(KiB))
	part := child.Slice(ones(s, MiB), 0, 0, 2)
	ebb.Collect()
	wantValues(t, child.Neg(part), -1, -1)
	wantTensors(t, s, 0)
	runtime.KeepAlive(child)
}

// Every argument and receiver here is at its last use.
func TestCallsSurviveCollectionsAtAnyMoment(t *testing.T) {
	s := newScope(t)
	defer ebb.Collect()
	testkit.KeepCollecting(t)
	for until := collections() + 100; collections() < until; {
		wantValues(t, s.Child().Add(vector(s.Child(), 1), vector(s, 2).Detach()), 3)
		wantValues(t, s.Child().Concat(0, s.Transpose(vector(s, 1)), s.StopGradient(vector(s, 2))), 1, 2)
		wantValues(t, vector(s, 1).RequireGrad().Grad(), 0)
		w := vector(s, 3).RequireGrad()
		grad := w.Grad()
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Scale(s.Square(w), 2) })
		wantValues(t, grad, 12)
		v, err := ebb.WeakViewOf[float32](vector(s, 4))
		must(t, err)
		equal(t, "the element", v.At(0), 4)
	}
	must(t, s.Err())
}

func TestAnIdleProgramGetsItsMemoryBack(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	testkit.AutoCollect(t)
	s := newScope(t)
	ones(s, MiB)
	runtime.GC() // as Go does every two minutes
	eventually(t, "the tensor is freed", time.Minute, func() bool { return s.Stats().LiveBytes == 0 })
	equal(t, "collections of ebb's own", collections(), 0)
}

func TestCollectionCanBeTurnedOff(t *testing.T) {
	s, before := newScope(t, ebb.WithBudget(64*MiB)), collections()
	equal(t, "the earlier setting", ebb.SetAutoCollect(false), false)
	for range 65 {
		ones(s, MiB)
	}
	wantError(t, s.Err(), ebb.ErrOutOfMemory)
	equal(t, "collections", collections(), before)
	wantTensors(t, s, 0)
}

func TestARefusalSaysWhatHoldsTheBudget(t *testing.T) {
	testkit.AutoCollect(t)
	s := newScope(t, ebb.WithBudget(4*MiB), ebb.WithName("job"))
	var kept []ebb.Tensor
	for range 3 {
		kept = append(kept, s.Neg(s.Ones(ebb.Float32, 512, 512)))
	}
	wantError(t, ones(s, 2*MiB).Err(), ebb.ErrOutOfMemory, "with 3 MiB in use", `scope "job" (3 MiB)`, "3 MiB is in 3 × float32[512 512]")
	runtime.KeepAlive(kept)

	w := ones(s, MiB).RequireGrad()
	loss := s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Exp(s.Exp(s.Exp(s.Exp(w))))) })
	wantError(t, loss.Err(), ebb.ErrOutOfMemory, "3 MiB is in queued operations, gradients or values saved for them")
}

func TestRequestsThatAreTooLargeCauseFewCollections(t *testing.T) {
	testkit.AutoCollect(t)
	s := newScope(t, ebb.WithBudget(4*MiB))
	weights, before := ones(s, 2*MiB), collections()
	for range 500 {
		wantError(t, s.Do(func(s ebb.Scope) error { return ones(s, 5*MiB).Err() }), ebb.ErrOutOfMemory)
	}
	equal(t, "collections for requests above the whole budget", collections(), before)

	start := time.Now()
	var requests sync.WaitGroup
	for g := range 4 {
		requests.Go(func() {
			for i := range 500 {
				if s.Do(func(s ebb.Scope) error { return ones(s, 3*MiB+64*(g+i)).Err() }) == nil {
					t.Error("a request fitted")
				}
			}
		})
	}
	requests.Wait()
	if n := collections() - before; n > 16+int64(4*time.Since(start).Seconds()) {
		t.Errorf("2,000 refusals caused %d collections in %v", n, time.Since(start))
	}
	// Other work still gets the room that orphans hold.
	for range 20 {
		must(t, ones(s, MiB).Err())
	}
	runtime.KeepAlive(weights)
}

func TestRequestsThatOutgrowTheirOwnBudgetCauseFewCollections(t *testing.T) {
	testkit.AutoCollect(t)
	s := newScope(t)
	// It goes on after its first failure, as code that checks at the end does.
	request := func(keep bool) error {
		child := s.Child(ebb.WithBudget(MiB))
		kept := make([]ebb.Tensor, 8)
		for i := range kept {
			if kept[i] = ones(child, 256*KiB); !keep {
				kept[i] = ebb.Tensor{}
			}
		}
		defer runtime.KeepAlive(kept)
		return child.Close()
	}
	wantError(t, request(true), ebb.ErrOutOfMemory)
	must(t, request(false))
	before, start := collections(), time.Now()
	for range 500 {
		wantError(t, request(true), ebb.ErrOutOfMemory)
	}
	if n := collections() - before; n > 40+int64(8*time.Since(start).Seconds()) {
		t.Errorf("500 requests caused %d collections in %v", n, time.Since(start))
	}
}

func TestDroppingCacheEntriesMakesRoom(t *testing.T) {
	testkit.AutoCollect(t)
	s, cache := newScope(t, ebb.WithBudget(16*MiB)), map[int]ebb.Tensor{}
	for i := range 15 {
		cache[i] = ones(s, MiB)
	}
	for i := 0; i < 15 && ones(s, 8*MiB).Err() != nil; i++ {
		delete(cache, i)
	}
	equal(t, "entries", len(cache), 8)
}

func TestGoroutinesThatOrphanShareABudget(t *testing.T) {
	testkit.AutoCollect(t)
	s := newScope(t, ebb.WithBudget(8*MiB))
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			x := ones(s, 256*KiB)
			for range 100 {
				x = s.AddScalar(x, 1)
			}
			if got, err := ebb.Item[float32](s.Min(x)); got != 101 {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
	workers.Wait()
}

func TestAReservationDoesNotWaitForOrphans(t *testing.T) {
	testkit.AutoCollect(t)
	s := newScope(t, ebb.WithBudget(4*MiB))
	ones(s, 3*MiB)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, s.Child(ebb.WithReservation(2*MiB), ebb.WithContext(ctx)).Close())
}

func TestTheTensorsOfAClosedScopeHoldNothingBack(t *testing.T) {
	s := newScope(t)
	closed, stale := s.Child(), make([]ebb.Tensor, 50)
	for i := range stale {
		stale[i] = ones(closed, 64*KiB)
	}
	must(t, closed.Close())
	for range 50 {
		ones(s, 64*KiB)
	}
	wantTensors(t, s, 0)
	runtime.KeepAlive(stale)
}

func TestWarmProgramsThatOrphanNothingCostNothing(t *testing.T) {
	testkit.AutoCollect(t)
	s := newScope(t, ebb.WithBudget(256*MiB))
	g, large, small := ebb.NewGenerator(1), ones(s, 32*MiB), vector(s, 1)
	model := nn.Sequential{nn.NewLinear(s, g, 8, 8), nn.Func(ebb.Scope.Relu), nn.NewLinear(s, g, 8, 8)}
	batch := s.Ones(ebb.Float32, 4, 8)
	opt, err := optim.New(s, nn.Parameters(model), optim.Adam{LR: 1e-3})
	must(t, err)
	loss := func(s ebb.Scope) ebb.Tensor { return s.Mean(model.Forward(s, batch)) }
	for name, f := range map[string]func(){
		"small": func() { s.Add(small, small).Release() },
		"large": func() { s.Add(large, large).Release() },
		"region": func() {
			s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(s.Neg(large), s.Abs(large))) }).Release()
		},
		"inference": func() { s.Tidy(loss).Release() },
		"training": func() {
			for _, s := range s.Steps(2) {
				opt.ZeroGrad(s)
				s.Backward(loss)
				must(t, opt.Step(s))
			}
		},
	} {
		for range 10 {
			f()
		}
		before := collections()
		if n := testalloc.PerRun(3, f); n > 0 && !testalloc.UnderRace() || collections() != before {
			t.Errorf("%s: %v Go allocations a run, and %d collections", name, n, collections()-before)
		}
	}
	must(t, s.Err())
}

func TestTheMarginGrowsWithTheProgramsHeapOnly(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	testkit.AutoCollect(t)
	s := newScope(t)
	pointers := make([]*int, 32*MiB/8)
	for x, i := ones(s, 4*MiB), 0; i < 200; i++ {
		x = s.Neg(x)
	}
	if peak := s.Stats().PeakBytes; peak < 200*MiB || peak > 300*MiB || collections() > 4 {
		t.Errorf("a peak of %d MiB after %d collections", peak/MiB, collections())
	}
	runtime.KeepAlive(pointers)
}

func TestReplaceOfAnEmptyVariableOutlastsSteps(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		var ring [2]ebb.Tensor
		for _, s := range s.Steps(2) {
			for i, s := range s.Steps(4) {
				s.Replace(&ring[i%2], s.Full(ebb.Float32, float64(i)))
			}
		}
		wantValues(t, ring[0], 2)
		wantValues(t, ring[1], 3)
		equal(t, "live tensors", s.Stats().LiveTensors, 2)
	})
}

func TestStepsLeavesItsStartingValueToTheProgram(t *testing.T) {
	s := newScope(t)
	start := vector(s, 0)
	u := start
	for range 50 {
		for _, s := range s.Steps(2, &u) {
			u = s.AddScalar(u, 1)
		}
	}
	wantTensors(t, s, 2)
	wantValues(t, start, 0)
	wantValues(t, u, 100)
}

func TestOnlyWhatIsNeededRunsEarly(t *testing.T) {
	for name, early := range map[string]func(s ebb.Scope, y ebb.Tensor){
		"a read":           func(s ebb.Scope, _ ebb.Tensor) { wantValues(t, s.Neg(s.Ones(ebb.Float32)), -1) },
		"a computed index": func(s ebb.Scope, y ebb.Tensor) { s.Take(y, 0, s.AddScalar(s.Arange(ebb.Int64, 0, 4, 1), 1)) },
		"a divisor":        func(s ebb.Scope, _ ebb.Tensor) { s.FloorDiv(s.Ones(ebb.Int32), s.Full(ebb.Int32, 2)) },
		"a cast label": func(s ebb.Scope, y ebb.Tensor) {
			nn.CrossEntropy(s, s.Reshape(y, 4, -1), s.Cast(s.Ones(ebb.Int32, 4), ebb.Int64))
		},
		"a borrowed operand": func(s ebb.Scope, _ ebb.Tensor) { s.Add(ebb.Borrow(s, []float32{1}), s.Ones(ebb.Float32)) },
	} {
		s := newScope(t)
		x := ones(s, MiB)
		result := s.Tidy(func(s ebb.Scope) ebb.Tensor {
			y := x
			for range 20 {
				y = s.AddScalar(y, 1)
			}
			if early(s, y); s.Stats().LiveBytes > KiB {
				t.Errorf("%s ran other work", name)
			}
			return y
		})
		wantAll(t, result, 21)
		must(t, s.Close())
		if peak := s.Stats().PeakBytes; peak > 3*MiB+KiB {
			t.Errorf("%s: the peak is %d bytes", name, peak)
		}
	}
}

func TestALongQueueWaitsWhileItsResultsAreReachable(t *testing.T) {
	testkit.AutoCollect(t)
	s := newScope(t)
	wantValues(t, s.Tidy(func(s ebb.Scope) ebb.Tensor {
		history := []ebb.Tensor{ones(s, 16*KiB)}
		for i := range 13_000 {
			history = append(history, s.AddScalar(history[i], 1))
		}
		defer runtime.KeepAlive(history)
		return s.Max(history[13_000])
	}), 13_001)
	if peak := s.Stats().PeakBytes; peak > 64*KiB {
		t.Errorf("the peak is %d bytes", peak)
	}
}

// If the layers ran ahead of their statistics, every activation would wait for its own.
func TestRunningAheadKeepsNoPileOfResults(t *testing.T) {
	s := newScope(t)
	x := ones(s, MiB)
	must(t, s.Do(func(s ebb.Scope) error {
		y := s.Share(x)
		for range 20 {
			s.Sum(y)
			s.Replace(&y, s.AddScalar(y, 1))
		}
		wantValues(t, s.Max(y), 21)
		return nil
	}))
	if peak := s.Stats().PeakBytes; peak > 3*MiB {
		t.Errorf("the peak is %d bytes", peak)
	}
}
