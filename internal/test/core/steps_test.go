package core_test

import (
	"context"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
)

func TestLoopTemporariesDoNotPileUp(t *testing.T) {
	bothModes(t, func(t *testing.T, outer ebb.Scope) {
		x, w, b := ones(outer, KiB), ones(outer, KiB), ones(outer, KiB)
		var y ebb.Tensor
		var atTen ebb.Stats
		for i, s := range outer.Steps(10_000, &y) {
			if i == 10 {
				atTen = holdings(outer.Stats())
			}
			y = s.Relu(s.Add(s.Mul(x, w), b))
		}
		wantAll(t, y, 2)
		equal(t, "holdings", holdings(outer.Stats()), atTen)
		equal(t, "holdings", atTen, ebb.Stats{LiveTensors: 4, LiveBytes: 4 * KiB})
	})
}

func TestStepsLeavesOutsideTensorsWithTheirOwners(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		zero, one, weights := vector(s, 0), vector(s, 1), vector(s, 100)
		prev, x, unused := zero, one, ebb.Tensor{}
		for _, s := range s.Steps(10, &prev, &x, &x, &unused, nil) {
			prev, x = x, s.Add(prev, x)
		}
		wantValues(t, prev, 55)
		wantValues(t, x, 89)
		for i, s := range s.Steps(5, &x) {
			if x = s.Neg(x); i%2 == 1 {
				x = weights
			}
		}
		wantValues(t, x, -100)
		wantValues(t, zero, 0)
		wantValues(t, one, 1)
		wantValues(t, weights, 100)
		equal(t, "tensors", s.Stats().LiveTensors, 6)
	})
}

func TestStepsAdoptsOnBreakAndReturn(t *testing.T) {
	s := newScope(t)
	x := vector(s, 0)
	for i, s := range s.Steps(-1, &x) {
		if x = s.AddScalar(x, 1); i == 2 {
			break
		}
	}
	func() {
		for i, s := range s.Steps(-1, &x) {
			if x = s.AddScalar(x, 10); i == 1 {
				return
			}
		}
	}()
	for range s.Steps(0, &x) {
		t.Fatal("a loop of no turns ran")
	}
	wantValues(t, x, 23)
	equal(t, "tensors", s.Stats().LiveTensors, 3)
}

func TestStepsDoesNotReleaseWhatWasTakenFromIt(t *testing.T) {
	outer := newScope(t)
	x := vector(outer, 0)
	var detached, adopted, kept ebb.Tensor
	for i, s := range outer.Steps(6, &x) {
		switch i {
		case 1:
			detached = x.Detach()
		case 2:
			adopted = outer.Adopt(x)
		}
		if x = s.AddScalar(x, 1); i == 3 {
			kept = s.Keep(x)
		}
	}
	defer detached.Release()
	wantValues(t, detached, 1)
	wantValues(t, adopted, 2)
	wantValues(t, kept, 4)
}

func TestStepsFollowsReplace(t *testing.T) {
	s := newScope(t)
	x := vector(s, 0)
	for i, s := range s.Steps(100, &x) {
		if i%2 == 0 {
			x = s.AddScalar(x, 1)
		} else {
			s.Replace(&x, s.AddScalar(x, 1))
		}
	}
	wantValues(t, x, 100)
	equal(t, "tensors", s.Stats().LiveTensors, 2)
}

func TestNestedStepsAndStepsFunc(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		window := []ebb.Tensor{vector(s, 0)}
		carry := func(yield func(ebb.Tensor) bool) { slices.Values(window)(yield) }
		for _, s := range s.StepsFunc(50, carry) {
			x := window[len(window)-1]
			for _, s := range s.Steps(4, &x) {
				x = s.AddScalar(x, 1)
			}
			window = append(window[max(len(window)-2, 0):], x)
		}
		wantValues(t, s.Concat(0, window...), 192, 196, 200)
		equal(t, "tensors", s.Stats().LiveTensors, 5)
	})
}

func TestStepsStopsOnItsOwnErrorsOnly(t *testing.T) {
	s := newScope(t)
	s.Zeros(0)
	turns := 0
	for i, s := range s.Steps(10) {
		if turns++; i == 3 {
			s.Zeros(ebb.Float32, -5)
		}
	}
	equal(t, "turns", turns, 4)
	wantError(t, s.Err(), ebb.ErrDType)
}

func TestEndlessStepsStopsWhenMemoryRunsOut(t *testing.T) {
	loop := func(s ebb.Scope) error {
		x := ones(s, KiB)
		for _, s := range s.Steps(-1, &x) {
			x = s.Concat(0, x, ones(s, KiB))
		}
		return s.Err()
	}
	root := newScope(t)
	plain, nested := root.Child(ebb.WithBudget(64*KiB)), root.Child(ebb.WithBudget(64*KiB))
	wantError(t, loop(plain), ebb.ErrOutOfMemory)
	wantError(t, nested.Do(loop), ebb.ErrOutOfMemory)
}

func TestStepsStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	root := newScope(t)
	s, turns := root.Child(ebb.WithContext(ctx)), 0
	for range s.Steps(-1) {
		if turns++; turns == 3 {
			cancel()
		}
	}
	equal(t, "turns", turns, 3)
	wantError(t, s.Close(), context.Canceled, "Steps")
	wantValues(t, vector(root, 1), 1)
	must(t, root.Err())
}
