package generate_test

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/mem"
)

// checkRecovered checks that a failure left nothing, and that s serves the next request.
func checkRecovered(t *testing.T, s ebb.Scope, m generate.Model, search generate.Search) {
	t.Helper()
	checkClean(t, s)
	opts := generate.Options{Search: search, MaxTokens: 3}
	got, err := generate.Run(t.Context(), s, m, somePrompts, opts)
	if want := run(t, m, somePrompts, opts); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the next request gave %v and %v, want %v", got, err, want)
	}
}

func TestCancellationStopsWithinAStep(t *testing.T) {
	m := endless{tiny(t)}
	eachSearch(t, func(t *testing.T, search generate.Search) {
		for _, at := range []int{0, 1, 2, 20} {
			ctx, cancel := context.WithCancel(t.Context())
			s, steps := newScope(t), 0
			tick := func() {
				if steps == at {
					cancel()
				}
			}
			tick()
			_, err := generate.Run(ctx, s, watched{m, func() { steps++; tick() }}, somePrompts, generate.Options{Search: search})
			cancel()
			if !errors.Is(err, context.Canceled) || steps != at {
				t.Errorf("cancelled in step %d: got %v after %d steps", at, err, steps)
			}
			checkRecovered(t, s, m, search)
		}
	})
}

func TestStreamErrorEndsTheRun(t *testing.T) {
	m, errGone := endless{tiny(t)}, errors.New("the reader has gone")
	eachSearch(t, func(t *testing.T, search generate.Search) {
		s, calls := newScope(t), 0
		_, err := generate.Run(t.Context(), s, m, somePrompts, generate.Options{Search: search, Stream: func(_, _ int) error {
			calls++
			return errGone
		}})
		if !errors.Is(err, errGone) || calls != 1 {
			t.Errorf("got %v after %d calls", err, calls)
		}
		checkRecovered(t, s, m, search)
	})
}

func TestBudgetRunsOut(t *testing.T) {
	m := endless{tiny(t)}
	eachSearch(t, func(t *testing.T, search generate.Search) {
		budget, err := generate.Memory(m, somePrompts, generate.Options{Search: search, MaxTokens: 3})
		must(t, err)
		s, steps := newScope(t, ebb.WithBudget(budget)), 0
		_, err = generate.Run(t.Context(), s, watched{m, func() { steps++ }}, somePrompts, generate.Options{Search: search})
		if !errors.Is(err, ebb.ErrOutOfMemory) || steps < 3 || s.Stats().PeakBytes > budget {
			t.Errorf("got %v after %d steps and a peak of %d, under a budget of %d", err, steps, s.Stats().PeakBytes, budget)
		}
		checkRecovered(t, s, m, search)
	})
}

func TestEachAllocationFails(t *testing.T) {
	m := endless{tiny(t)}
	eachSearch(t, func(t *testing.T, search generate.Search) {
		s, opts := newScope(t), generate.Options{Search: search, MaxTokens: 3}
		want := run(t, m, somePrompts, opts)
		// failing fails count allocations from the first on, and says whether any was reached.
		failing := func(first, count int64) (results []generate.Result, reached bool, err error) {
			var seen atomic.Int64
			defer mem.InjectFault(func() error {
				if n := seen.Add(1); n >= first && n < first+count {
					return mem.ErrOutOfMemory
				}
				return nil
			})()
			results, err = generate.Run(t.Context(), s, m, somePrompts, opts)
			return results, seen.Load() >= first, err
		}
		for n := int64(1); ; n++ {
			got, reached, err := failing(n, 1)
			if checkClean(t, s); !reached {
				if n < 50 {
					t.Errorf("only %d allocations were failed", n-1)
				}
				return
			}
			// A step that fails is taken again. Only the system can refuse the workspace of a search.
			if _, greedy := search.(generate.Greedy); !reflect.DeepEqual(got, want) && (greedy || !errors.Is(err, ebb.ErrOutOfMemory)) {
				t.Fatalf("failing allocation %d gave %v and %v, want %v", n, got, err, want)
			}
			if got, _, err = failing(n, 1<<40); !errors.Is(err, ebb.ErrOutOfMemory) || got != nil {
				t.Fatalf("failing every allocation from %d on gave %v and %v", n, got, err)
			}
			checkClean(t, s)
		}
	})
}

func TestFiveHundredAtOnceUnderABudgetForFour(t *testing.T) {
	m := endless{tiny(t)}
	var (
		requests    []generate.Options
		want        [][]generate.Result
		reservation int64
	)
	eachSearch(t, func(t *testing.T, search generate.Search) {
		opts := generate.Options{Search: search, MaxTokens: 4}
		bytes, err := generate.Memory(m, somePrompts, opts)
		must(t, err)
		requests, want, reservation = append(requests, opts), append(want, run(t, m, somePrompts, opts)), max(reservation, bytes)
	})

	s := newScope(t, ebb.WithBudget(4*reservation))
	// Nothing starts until all but four are waiting.
	start := make(chan struct{})
	var group sync.WaitGroup
	for i := range 500 {
		group.Go(func() {
			request := s.Child(ebb.WithReservation(reservation))
			defer request.Close()
			<-start
			got, err := generate.Run(t.Context(), request, m, somePrompts, requests[i%len(requests)])
			if err != nil || !reflect.DeepEqual(got, want[i%len(want)]) {
				t.Errorf("request %d gave %v and %v", i, got, err)
			}
		})
	}
	for deadline := time.Now().Add(time.Minute); s.Stats().Waiting != 496; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("%d requests wait, want 496", s.Stats().Waiting)
			break
		}
	}
	close(start)
	group.Wait()
	if peak := s.Stats().PeakBytes; peak > 4*reservation {
		t.Errorf("the peak was %d, above the budget of %d", peak, 4*reservation)
	}
	checkClean(t, s)
}
