package core_test

import (
	"testing"

	"github.com/ebbml/ebb"
)

func TestConcatLoopCopiesLinearly(t *testing.T) {
	const turns, width = 2000, 4096
	bothModes(t, func(t *testing.T, outer ebb.Scope) {
		x := outer.Zeros(ebb.Float32, 0, width)
		var tensors int64
		for i, s := range outer.Steps(turns, &x) {
			x = s.Concat(0, x, s.Full(ebb.Float32, float64(i), 1, width))
			last, err := ebb.Item[float32](s.Select(s.Select(x, 0, -1), 0, -1))
			must(t, err)
			equal(t, "last element", last, float32(i))
			if i == 1 {
				tensors = outer.Stats().LiveTensors
			} else if i > 1 {
				equal(t, "tensors", outer.Stats().LiveTensors, tensors)
			}
		}
		const size = turns * width * 4
		if stats := outer.Stats(); stats.CopiedBytes > size+size/10 || stats.PeakBytes > size+size/10 {
			t.Fatalf("for %d bytes: %+v", size, stats)
		}
		wantAll(t, outer.Sum(x, 0), turns*(turns-1)/2)
	})
}

// roomy returns [1 2 3] with spare capacity.
func roomy(s ebb.Scope) ebb.Tensor {
	return s.Concat(0, s.Concat(0, vector(s, 1), vector(s, 2)), vector(s, 3))
}

func TestAppendCannotBeObserved(t *testing.T) {
	for name, write := range map[string]func(*testing.T, ebb.Scope, ebb.Tensor){
		"Fill":   func(_ *testing.T, s ebb.Scope, x ebb.Tensor) { s.Fill(s.Slice(x, 0, 0, 1), 9) },
		"Assign": func(_ *testing.T, s ebb.Scope, x ebb.Tensor) { s.Assign(s.Slice(x, 0, 0, 1), vector(s, 9)) },
		"Into": func(_ *testing.T, s ebb.Scope, x ebb.Tensor) {
			s.Into(s.Slice(x, 0, 0, 1), func(s ebb.Scope) ebb.Tensor { return s.Full(ebb.Float32, 9, 1) })
		},
		"CopyFrom": func(t *testing.T, s ebb.Scope, x ebb.Tensor) {
			must(t, ebb.CopyFrom(s.Slice(x, 0, 0, 1), []float32{9}))
		},
		"With": func(t *testing.T, _ ebb.Scope, x ebb.Tensor) {
			must(t, ebb.With(x, func(data []float32) { data[0] = 9 }))
		},
		"View": func(t *testing.T, _ ebb.Scope, x ebb.Tensor) {
			v, err := ebb.ViewOf[float32](x)
			must(t, err)
			v.Set(9, 0)
			v.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScope(t)
			old, four := roomy(s), vector(s, 4)
			before := s.Stats()
			a := s.Concat(0, old, four)
			equal(t, "copied", s.Stats().CopiedBytes-before.CopiedBytes, 4)
			equal(t, "live", s.Stats().LiveBytes, before.LiveBytes)
			b, c := s.Concat(0, old, vector(s, 5)), s.Concat(0, a, four)
			write(t, s, c)
			wantValues(t, a, 1, 2, 3, 4)
			write(t, s, old)
			wantValues(t, old, 9, 2, 3)
			wantValues(t, a, 1, 2, 3, 4)
			wantValues(t, b, 1, 2, 3, 5)
			wantValues(t, c, 9, 2, 3, 4, 4)
		})
	}
}

func TestAppendLeavesALentSliceAlone(t *testing.T) {
	s := newScope(t)
	x := roomy(s)
	var longer ebb.Tensor
	must(t, ebb.With(x, func(data []float32) {
		longer = s.Concat(0, x, x)
		data[0] = 9
	}))
	wantValues(t, longer, 1, 2, 3, 1, 2, 3)
}

func TestOnlyAConcatOfAConcatTakesSpareCapacity(t *testing.T) {
	root := newScope(t)
	x, s := ones(root, KiB), root.Child()
	defer s.Close()
	once := s.Concat(0, x, x)
	equal(t, "after one", s.Stats().LiveBytes, 2*KiB)
	s.Concat(0, once, x)
	equal(t, "after two", s.Stats().LiveBytes, 2*KiB+6*KiB)
}

func TestSharedBlockIsChargedToASurvivor(t *testing.T) {
	root := newScope(t)
	first, second := root.Child(), root.Child()
	defer second.Close()
	longer := second.Concat(0, roomy(first), vector(first, 4))
	equal(t, "while it shares", second.Stats().LiveBytes, 0)
	must(t, first.Close())
	equal(t, "once it is alone", second.Stats().LiveBytes, 64)
	wantValues(t, longer, 1, 2, 3, 4)
}

func TestSlidingWindowStaysFlat(t *testing.T) {
	for _, rows := range []int{32, 128} { // in a block that doubles, and in one that widens
		slideWindow(t, rows)
	}
}

func slideWindow(t *testing.T, rows int) {
	s := newScope(t)
	const turns = 1000
	x := s.Zeros(ebb.Float32, rows, KiB/4)
	for i, s := range s.Steps(turns, &x) {
		x = s.Concat(0, s.Slice(x, 0, 1, rows), s.Full(ebb.Float32, float64(i), 1, KiB/4))
	}
	wantAll(t, s.Select(x, 0, 0), float32(turns-rows))
	if stats := s.Stats(); stats.PeakBytes > int64(6*rows*KiB) || stats.CopiedBytes > 3*turns*KiB {
		t.Fatalf("%+v", stats)
	}
}

func TestSpareCapacityYieldsToABudget(t *testing.T) {
	s := newScope(t, ebb.WithBudget(202*KiB))
	x, delta := ones(s, KiB), ones(s, KiB)
	for _, s := range s.Steps(99, &x) {
		x = s.Concat(0, x, delta)
	}
	must(t, s.Err())
	equal(t, "elements", x.Len(), 100*KiB/4)
}

func TestLargeTensorGrowsWhereItLies(t *testing.T) {
	root := newScope(t)
	delta := ones(root, 4*KiB)
	const turns, size = 1000, 1001 * 4 * KiB
	grow := func(s ebb.Scope) ebb.Tensor {
		x := delta
		for _, s := range s.Steps(turns, &x) {
			x = s.Concat(0, x, delta)
		}
		return x
	}
	for run := range 3 {
		// The budget is exactly what the result needs.
		s, before := root.Child(ebb.WithBudget(size)), ebb.ReadStats()
		x := grow(s)
		wantAll(t, x, 1)
		if taken := ebb.ReadStats().SystemBytes - before.SystemBytes; run > 0 && taken > 0 {
			t.Errorf("a warm loop took %d bytes from the system", taken)
		}
		wantError(t, s.Concat(0, x, delta).Err(), ebb.ErrOutOfMemory)
		equal(t, "live", s.Stats().LiveBytes, size)
		_ = s.Close()
	}
}

func TestGrowthIsChargedToWhoeverPaysForTheBlock(t *testing.T) {
	root := newScope(t)
	first, second, limited := root.Child(), root.Child(), root.Child(ebb.WithBudget(KiB))
	delta := ones(root, 64*KiB)
	old := first.Concat(0, ones(root, MiB), delta)
	wantError(t, limited.Concat(0, old, delta).Err(), ebb.ErrOutOfMemory)
	longer := second.Concat(0, old, delta)
	equal(t, "while they share", first.Stats().LiveBytes, MiB+128*KiB)
	must(t, first.Close())
	equal(t, "once it is alone", second.Stats().LiveBytes, MiB+128*KiB)
	wantAll(t, longer, 1)
}

func TestManyGrowingTensors(t *testing.T) {
	s := newScope(t)
	start, delta := ones(s, 64*KiB), ones(s, KiB)
	// This is more than can have an arena each, so the last ones double instead.
	all := make([]ebb.Tensor, 2100)
	for i := range all {
		x := start
		for _, s := range s.Steps(3, &x) {
			x = s.Concat(0, x, delta)
		}
		all[i] = x
	}
	must(t, s.Err())
	wantAll(t, all[0], 1)
	wantAll(t, all[len(all)-1], 1)
	must(t, s.Close())
	ebb.Trim()
}

func TestAPrefixDoesNotKeepWhatWasAppendedToIt(t *testing.T) {
	bothModes(t, func(t *testing.T, root ebb.Scope) {
		delta := ones(root, 64*KiB)
		prefix := root.Concat(0, ones(root, 256*KiB), delta)
		before := root.Stats().LiveBytes
		for range 2 {
			request, x := root.Child(), prefix
			for _, s := range request.Steps(100, &x) {
				x = s.Concat(0, x, delta)
			}
			wantAll(t, x, 1)
			equal(t, "copied", request.Stats().CopiedBytes, 100*64*KiB)
			must(t, request.Close())
			equal(t, "live", root.Stats().LiveBytes, before)
			wantAll(t, prefix, 1)
		}
	})
}

func TestAShortTailDoesNotKeepWhatCameBeforeIt(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		x, delta := vector(s), ones(s, 4*KiB)
		for _, s := range s.Steps(250, &x) {
			x = s.Concat(0, x, delta)
		}
		delta.Release()
		tail := s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Concat(0, s.Slice(x, 0, -2, x.Len()), vector(s, 2)) })
		x.Release()
		wantValues(t, tail, 1, 1, 2)
		equal(t, "bytes", s.Stats().LiveBytes, 64)
	})
}
