package core_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
)

func TestNestedBudgets(t *testing.T) {
	root := newScope(t, ebb.WithBudget(10*KiB), ebb.WithName("server"))
	a, b := root.Child(ebb.WithBudget(8*KiB), ebb.WithName("a")), root.Child(ebb.WithBudget(8*KiB), ebb.WithName("b"))
	ones(root, KiB)
	ones(b, 2*KiB)
	x := ones(a.Child(ebb.WithName("inner")), 6*KiB)
	wantError(t, ones(a, 3*KiB).Err(), ebb.ErrOutOfMemory, `asked for 3 KiB, but the budget of scope "a" is 8 KiB, with 6 KiB in use`)
	wantError(t, ones(b, 2*KiB).Err(), ebb.ErrOutOfMemory, `budget of scope "server"`,
		`most is held by scope "inner" (6 KiB), scope "b" (2 KiB), scope "server" (1 KiB)`)
	equal(t, "peak of b", b.Stats().PeakBytes, 2*KiB)
	x.Release()
	must(t, ones(b, 6*KiB).Err())
	must(t, root.Err())
}

func TestChargeMovesToASurvivingOwner(t *testing.T) {
	root := newScope(t)
	maker, user := root.Child(ebb.WithBudget(KiB)), root.Child(ebb.WithBudget(KiB))
	x := ones(maker, KiB)
	view := user.Slice(x, 0, 0, 1)
	equal(t, "a view's charge", user.Stats().LiveBytes, 0)
	x.Release()
	equal(t, "charges", [3]int64{maker.Stats().LiveBytes, user.Stats().LiveBytes, root.Stats().PeakBytes}, [3]int64{0, KiB, KiB})
	must(t, ones(maker, KiB).Err())
	wantError(t, vector(user, 1).Err(), ebb.ErrOutOfMemory)
	view.Detach()
	must(t, vector(user, 1).Err())
	view.Release()
}

func TestResultCannotSlipPastItsBudget(t *testing.T) {
	root := newScope(t)
	s, donor := root.Child(ebb.WithBudget(KiB)), ones(root, MiB)
	wantError(t, s.Do(func(s ebb.Scope) error {
		root.Adopt(ones(s, MiB))
		return nil
	}), ebb.ErrOutOfMemory)
	wantError(t, s.Tidy(func(s ebb.Scope) ebb.Tensor {
		defer donor.Release()
		return s.Neg(donor)
	}).Err(), ebb.ErrOutOfMemory)
	equal(t, "peak", s.Stats().PeakBytes, 0)
}

func TestPeakIsExactAcrossChildren(t *testing.T) {
	root := newScope(t)
	a, b := root.Child(), root.Child()
	for range 3 {
		ones(a, 4*KiB).Release()
		ones(b, 3*KiB).Release()
	}
	equal(t, "one at a time", root.Stats().PeakBytes, 4*KiB)
	ones(a, 4*KiB).Release()
	ones(b, 3*KiB)
	ones(a, 2*KiB)
	equal(t, "together", memoryStats(root), ebb.Stats{LiveTensors: 2, LiveBytes: 5 * KiB, PeakBytes: 5 * KiB, Allocations: 9})
}

func TestProcessLimit(t *testing.T) {
	s := newScope(t, ebb.WithName("hog"))
	natural := ebb.MemoryLimit()
	ebb.SetMemoryLimit(ebb.ReadStats().LiveBytes + 64*MiB)
	defer ebb.SetMemoryLimit(0)
	x := ones(s, 40*MiB)
	wantError(t, ones(s, 30*MiB).Err(), ebb.ErrOutOfMemory, "process limit", `scope "hog" (40 MiB)`)
	x.Release()
	must(t, ones(s.Child(), 64*MiB).Err())
	if stats := ebb.ReadStats(); stats.LiveBytes+stats.PooledBytes > ebb.MemoryLimit() {
		t.Fatalf("the pool was not given up: %+v", stats)
	}
	ebb.SetMemoryLimit(0)
	equal(t, "default", ebb.MemoryLimit(), natural)
}

// reserveLater starts a reservation, and returns once it is waiting on root.
func reserveLater(t *testing.T, root, parent ebb.Scope, opts ...ebb.Option) <-chan ebb.Scope {
	t.Helper()
	waiting, got := root.Stats().Waiting, make(chan ebb.Scope, 1)
	go func() { got <- parent.Child(opts...) }()
	eventually(t, "the reservation waits", 10*time.Second, func() bool { return root.Stats().Waiting > waiting })
	return got
}

func TestReservationsAreServedInOrder(t *testing.T) {
	root := newScope(t, ebb.WithBudget(10*KiB))
	first := root.Child(ebb.WithReservation(6 * KiB))
	large := reserveLater(t, root, root, ebb.WithReservation(8*KiB))
	small := reserveLater(t, root, root, ebb.WithReservation(3*KiB)) // would fit, but is behind

	loose := ones(root, 4*KiB)
	wantError(t, vector(root.Child(), 1).Err(), ebb.ErrOutOfMemory)
	must(t, ones(first, 6*KiB).Err())
	wantError(t, vector(first, 1).Err(), ebb.ErrOutOfMemory)
	_ = first.Close()
	equal(t, "waiting", root.Stats().Waiting, 2)
	loose.Release()
	equal(t, "waiting", root.Stats().Waiting, 1)
	must(t, (<-large).Close())
	must(t, (<-small).Close())
	must(t, ones(root, 10*KiB).Err())
}

func TestReservationEnds(t *testing.T) {
	root := newScope(t, ebb.WithBudget(10*KiB))
	wantError(t, root.Child(ebb.WithReservation(11*KiB)).Err(), ebb.ErrOutOfMemory, "11 KiB")
	ones(root, 8*KiB)

	ctx, cancel := context.WithCancel(t.Context())
	cancelled := reserveLater(t, root, root, ebb.WithReservation(5*KiB), ebb.WithContext(ctx))
	behind := reserveLater(t, root, root, ebb.WithReservation(KiB))
	cancel()
	wantError(t, vector(<-cancelled, 1).Err(), context.Canceled, "while waiting for 5 KiB")
	must(t, (<-behind).Close())

	parent := root.Child()
	orphan := reserveLater(t, root, parent, ebb.WithReservation(5*KiB))
	must(t, parent.Close())
	wantError(t, (<-orphan).Err(), ebb.ErrClosed)
	equal(t, "waiting", root.Stats().Waiting, 0)
	must(t, ones(root, 2*KiB).Err())
}

func TestKeptTensorOutlivesItsReservation(t *testing.T) {
	root := newScope(t, ebb.WithBudget(10*KiB))
	s := root.Child(ebb.WithReservation(10 * KiB))
	s.Keep(ones(s, 4*KiB))
	must(t, s.Close())
	must(t, ones(root, 6*KiB).Err())
	wantError(t, vector(root, 1).Err(), ebb.ErrOutOfMemory)
}

func TestQueuedReaderDoesNotKeepAReservation(t *testing.T) {
	root := newScope(t, ebb.WithBudget(3*MiB))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, root.Do(func(s ebb.Scope) error {
		for _, parent := range []ebb.Scope{s, root, root, s} {
			child := parent.Child(ebb.WithReservation(2*MiB), ebb.WithContext(ctx))
			s.Sum(ones(child, KiB))
			must(t, child.Close())
		}
		return nil
	}))
	must(t, ones(root, 3*MiB).Err())
	wantError(t, vector(root, 1).Err(), ebb.ErrOutOfMemory)
}

func TestAppendCannotSlipPastItsBudget(t *testing.T) {
	root := newScope(t)
	x := ones(root, KiB)
	prefix := root.Concat(0, root.Concat(0, x, x), x)
	wantError(t, root.Child(ebb.WithBudget(KiB)).Concat(0, prefix, x).Err(), ebb.ErrOutOfMemory)
}

func TestReplaceKeepsItsValueOnceCancelled(t *testing.T) {
	root := newScope(t)
	w := vector(root, 0)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for i, s := range root.Child(ebb.WithContext(ctx)).Steps(10) {
		if i == 3 {
			cancel()
		}
		s.Replace(&w, s.AddScalar(w, 1))
	}
	wantValues(t, w, 3)
}

func TestFiveHundredRequestsUnderABudgetForFour(t *testing.T) {
	const need = 256 * KiB
	root := newScope(t, ebb.WithBudget(4*need))
	errs := make([]error, 500)
	var requests sync.WaitGroup
	for i := range errs {
		requests.Go(func() {
			s := root.Child(ebb.WithReservation(need))
			x := ones(s, need/2)
			time.Sleep(100 * time.Microsecond)
			s.Neg(x)
			errs[i] = s.Close()
		})
	}
	requests.Wait()
	must(t, errors.Join(errs...))
	if stats := root.Stats(); stats.PeakBytes > 4*need || stats.LiveBytes != 0 || stats.Allocations != 1000 {
		t.Fatalf("%+v", stats)
	}
}

// A watchedContext cancels itself when it has been polled often enough.
type watchedContext struct {
	context.Context
	cancel func()
	mu     sync.Mutex
	polls  int
}

func (c *watchedContext) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.polls++; c.polls == 10 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestCancellationStopsAMatrixProductMidway(t *testing.T) {
	root := newScope(t)
	a, out := root.Ones(ebb.Float32, 4096, 4096), root.Zeros(ebb.Float32, 4096, 4096)
	ctx := &watchedContext{}
	ctx.Context, ctx.cancel = context.WithCancel(t.Context())
	s := root.Child(ebb.WithContext(ctx)).Child(ebb.WithContext(t.Context()))
	s.Into(out, func(s ebb.Scope) ebb.Tensor { return s.MatMul(a, a) })
	wantError(t, s.Close(), context.Canceled, "MatMul")

	// Work stands in for time, which a busy machine would blur.
	done, err := ebb.ToSlice[bool](root.Equal(out, root.Full(ebb.Float32, 4096)))
	must(t, err)
	if finished := len(slices.DeleteFunc(done, func(b bool) bool { return !b })); finished > out.Len()/20 {
		t.Fatalf("%d of %d elements were finished", finished, out.Len())
	}
	must(t, root.Err())
}

func TestDoContextCancelsItsDescendantsOnly(t *testing.T) {
	root := newScope(t)
	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, root.DoContext(ctx, func(s ebb.Scope) error {
		child := s.Child()
		must(t, ones(s, KiB).Err())
		cancel()
		wantError(t, ones(child, KiB).Err(), context.Canceled)
		return s.DoContext(t.Context(), func(s ebb.Scope) error { return ones(s, KiB).Err() })
	}), context.Canceled)
	wantError(t, root.DoContext(ctx, func(ebb.Scope) error { panic("the region ran") }), context.Canceled)
	must(t, root.Do(func(s ebb.Scope) error { return ones(s, KiB).Err() }))
}

func TestCancellationGivesItsCause(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("the client left")
	cancel(cause)
	s := newScope(t, ebb.WithContext(ctx))
	wantError(t, ones(s, KiB).Err(), context.Canceled)
	wantError(t, vector(s, 1).Err(), cause)
}

func TestReservationRunsTheQueueOfAnEnclosingRegion(t *testing.T) {
	root := newScope(t, ebb.WithBudget(4*KiB))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	x := ones(root, 3*KiB)
	must(t, root.Do(func(s ebb.Scope) error {
		s.Sum(x)
		x.Release()
		return s.Child().Child(ebb.WithReservation(2*KiB), ebb.WithContext(ctx)).Close()
	}))
}

func TestACacheGivesWayUnderItsOwnBudget(t *testing.T) {
	root := newScope(t)
	s, apart := root.Child(ebb.WithBudget(8*KiB)), root.Child(ebb.WithBudget(8*KiB))
	cache, calls := s.Child(), 0
	kept := ones(cache, 6*KiB)
	cache.AddCache(func() bool {
		calls++
		kept.Release()
		return calls == 1
	})
	full := ones(apart, 6*KiB)
	wantError(t, ones(apart.Child(), 4*KiB).Err(), ebb.ErrOutOfMemory)
	wantError(t, ones(s.Child(), 9*KiB).Err(), ebb.ErrOutOfMemory)
	if s.EvictCaches(KiB); calls != 0 {
		t.Fatal("the cache was emptied to no purpose")
	}
	x := ones(s, 6*KiB)
	if err := x.Err(); err != nil || calls != 1 {
		t.Fatalf("got %v after %d evictions", err, calls)
	}
	_ = cache.Close()
	if s.EvictCaches(8 * KiB); calls != 1 {
		t.Error("a closed scope still has its cache")
	}
	wantError(t, s.Child().Do(func(s ebb.Scope) error {
		s.AddCache(func() bool { return false })
		return nil
	}), nil, "AddCache", "not a region")
	x.Release()
	full.Release()
}
