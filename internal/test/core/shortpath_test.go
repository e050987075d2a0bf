package core_test

import (
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/test/randprog"
)

// Only the built-in engine itself has the short path, so a wrapper shows the long one.
func TestShortPathCountsAsTheLongOneDoes(t *testing.T) {
	root := newScope(t)
	for seed := range uint64(60) {
		var stats [2]ebb.Stats
		for i, engine := range []ebb.Engine{ebb.CPU(), new(fusingEngine)} {
			s := root.Child(ebb.WithEngine(engine))
			(&randprog.Program{Width: 4}).Run(s, seed, 150)
			stats[i] = s.Stats()
			_ = s.Close()
		}
		equal(t, "stats", stats[0], stats[1])
	}
}

func TestSmallResultIsReusedWhole(t *testing.T) {
	root, blocks := newScope(t), mem.ReadUsage().InUse
	s := root.Child(ebb.WithBudget(128))
	x := vector(s, 1, 2)
	stale := s.Add(x, x)
	stale.Release()
	equal(t, "live after a release", holdings(s.Stats()), ebb.Stats{LiveTensors: 1, LiveBytes: 64})

	stop := mem.InjectFault(func() error { return errors.New("the heap was asked") })
	y := s.Neg(x)
	stop()
	stale.Release()
	wantValues(t, y, -1, -2)
	wantError(t, s.Add(x, stale).Err(), ebb.ErrReleased)
	wantError(t, s.Add(x, x).Err(), ebb.ErrOutOfMemory, "Add(float32[2], float32[2])")

	y.Release()
	_ = s.Close()
	wantError(t, s.Abs(x).Err(), ebb.ErrClosed)
	equal(t, "bytes in blocks", mem.ReadUsage().InUse, blocks)
}

func TestSmallResultThatOthersKnowIsNotReused(t *testing.T) {
	s := newScope(t)
	x := vector(s, 1, 2)
	overwrite := func(y ebb.Tensor) {
		y.Release()
		s.Scale(x, 9)
	}
	y := s.Neg(x)
	shared := s.Share(y)
	overwrite(y)
	wantValues(t, shared, -1, -2)

	y = s.Neg(x)
	longer := s.Concat(0, y, x)
	overwrite(y)
	wantValues(t, longer, -1, -2, 1, 2)

	y = s.Neg(x)
	view, err := ebb.ViewOf[float32](y)
	must(t, err)
	defer view.Close()
	overwrite(y)
	equal(t, "viewed", view.At(1), -2)

	y = s.Neg(x)
	wantValues(t, s.Tidy(func(r ebb.Scope) ebb.Tensor {
		defer overwrite(y)
		return r.Abs(y)
	}), 1, 2)
}

func TestSmallOperationsWhileTheScopeCloses(t *testing.T) {
	root, blocks := newScope(t), mem.ReadUsage().InUse
	for range 100 {
		s := root.Child()
		operands := []ebb.Tensor{vector(s, 1, 2), vector(s, 3, 4)}
		var started, running sync.WaitGroup
		for i := range 3 {
			started.Add(1)
			running.Go(func() {
				for turn := 0; ; turn++ {
					if turn == 10 {
						started.Done()
					}
					sum := s.Add(operands[i%2], operands[1-i%2])
					got, err := ebb.ToSlice[float32](sum)
					if errors.Is(err, ebb.ErrClosed) || errors.Is(err, ebb.ErrReleased) {
						return
					}
					if err != nil || got[0] != 4 || got[1] != 6 {
						t.Errorf("got %v, %v", got, err)
					}
					sum.Release()
					runtime.Gosched()
				}
			})
		}
		started.Wait()
		_ = s.Close()
		running.Wait()
	}
	equal(t, "bytes in blocks", mem.ReadUsage().InUse, blocks)
}
