package generate_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// withPages returns a scheduler that keeps pages, and that nothing will close.
func withPages(t *testing.T, s ebb.Scope, m generate.Model) *generate.Scheduler {
	sc, err := generate.NewScheduler(s, m, generate.SchedulerOptions{})
	must(t, err)
	r := generate.Request{Prompt: text(1, 100), MaxTokens: 2}
	finish(t, begin(t, sc, r))
	if c := finish(t, begin(t, sc, r)); c.CachedTokens == 0 {
		t.Fatal("it kept no pages")
	}
	return sc
}

func TestClosingItsScopeEndsAScheduler(t *testing.T) {
	m, s := tiny(t), newScope(t)
	before, child := goleak.IgnoreCurrent(), s.Child()
	sc := withPages(t, child, m)
	must(t, child.Close())
	goleak.VerifyNone(t, before)
	checkClean(t, s)
	_, err := begin(t, sc, generate.Request{Prompt: text(1, 100)}).Wait()
	testkit.WantError(t, err, ebb.ErrClosed, "the scheduler or its scope")
	runtime.KeepAlive(sc)
}

func TestADroppedSchedulerLeavesNothing(t *testing.T) {
	m, s := tiny(t), ebb.NewScope()
	defer s.Close()
	before := goleak.IgnoreCurrent()
	withPages(t, s, m)
	goleak.VerifyNone(t, before)
	eventually(t, "the pages have gone", func() bool {
		ebb.Collect()
		return s.Stats().LiveBytes == 0
	})
}

func TestIdlePagesGiveWayWithinTheirBudget(t *testing.T) {
	const budget = 1 << 20
	m, request := tiny(t), generate.Request{Prompt: text(2, 100), MaxTokens: 2}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for name, use := range map[string]func(s ebb.Scope, other *generate.Scheduler) error{
		"an operation": func(s ebb.Scope, _ *generate.Scheduler) error {
			return s.Do(func(s ebb.Scope) error { return s.Zeros(ebb.Uint8, budget*7/8).Err() })
		},
		"a reservation": func(s ebb.Scope, _ *generate.Scheduler) error {
			return s.Child(ebb.WithContext(ctx), ebb.WithReservation(budget*7/8)).Close()
		},
		"another scheduler": func(_ ebb.Scope, other *generate.Scheduler) error {
			sequence, err := other.Start(ctx, generate.Request{Prompt: text(3, 900), MaxTokens: 2})
			if err == nil {
				_, err = sequence.Wait()
			}
			return err
		},
		"a new scheduler": func(s ebb.Scope, _ *generate.Scheduler) error {
			sc, err := generate.NewScheduler(s, m, generate.SchedulerOptions{})
			if err == nil {
				defer sc.Close()
				_, err = sc.Start(ctx, generate.Request{Prompt: text(3, 900), MaxTokens: 2})
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := newScope(t)
			s := root.Child(ebb.WithBudget(budget))
			sc := schedule(t, s, m, generate.SchedulerOptions{})
			other, err := generate.NewScheduler(s, m, generate.SchedulerOptions{})
			must(t, err)
			defer other.Close()
			apart := schedule(t, root.Child(ebb.WithBudget(budget)), m, generate.SchedulerOptions{})
			finish(t, begin(t, apart, request))
			for i := range 24 {
				finish(t, begin(t, sc, generate.Request{Prompt: text(i, 300), MaxTokens: 2}))
			}
			if held := s.Stats().LiveBytes; held < budget/2 {
				t.Fatalf("the pages take only %d bytes", held)
			}
			must(t, use(s, other))
			if finish(t, begin(t, apart, request)).CachedTokens == 0 {
				t.Error("a scheduler under another budget lost its pages")
			}
			finish(t, begin(t, sc, request))
		})
	}
}
