package core_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/test/randprog"
)

func TestRandomProgramsMatchEager(t *testing.T) {
	root := newScope(t)
	run := func(seed uint64, opts ...ebb.Option) (log []string, stats ebb.Stats) {
		s := root.Child(opts...)
		defer s.Close()
		p := randprog.Program{Width: 4, Log: func(what string, seen ...any) { log = append(log, fmt.Sprintln(what, seen)) }}
		p.Run(s, seed, 150)
		return log, s.Stats()
	}
	seeds, saved := uint64(1000), int64(0)
	if testing.Short() {
		seeds = 130
	}
	engine := new(fusingEngine)
	for seed := range seeds {
		var logs [3][]string
		var stats [3]ebb.Stats
		for i, option := range []ebb.Option{ebb.WithEngine(engine), ebb.Eager(), withoutFusion} {
			logs[i], stats[i] = run(seed, option)
		}
		for i := range min(len(logs[0]), len(logs[1])) {
			if logs[0][i] != logs[1][i] {
				t.Fatalf("seed %d, entry %d:\nqueued %seager  %s", seed, i, logs[0][i], logs[1][i])
			}
		}
		equal(t, "entries", len(logs[0]), len(logs[1]))
		equal(t, "live tensors", stats[0].LiveTensors, stats[1].LiveTensors)
		if stats[0].PeakBytes > stats[2].PeakBytes || stats[0].CopiedBytes > stats[2].CopiedBytes {
			t.Fatalf("seed %d:\nfused   %+v\nunfused %+v", seed, stats[0], stats[2])
		}
		saved += stats[1].Allocations - stats[0].Allocations
	}
	if saved < int64(seeds) {
		t.Fatalf("the programs reused only %d buffers, so they test little", saved)
	}
	if chains, products := engine.chains.Load(), engine.products.Load(); chains < 10*int64(seeds) || products < int64(seeds) {
		t.Fatalf("the programs fused only %d chains, %d of them with a product, so they test little", chains, products)
	}
}

// The programs drop a handle whenever they overwrite a variable.
func TestRandomProgramsMatchUnderCollection(t *testing.T) {
	root := newScope(t)
	run := func(seed uint64, each func()) (log []string) {
		s := root.Child()
		defer s.Close()
		p := randprog.Program{Width: 4, Each: each, Log: func(what string, seen ...any) { log = append(log, fmt.Sprintln(what, seen)) }}
		p.Run(s, seed, 150)
		return log
	}
	seeds := 200
	if testing.Short() {
		seeds = 40
	}
	var want [][]string
	for seed := range uint64(seeds) {
		want = append(want, run(seed, nil))
	}
	var background sync.WaitGroup
	before, rng := ebb.ReadStats().CollectedTensors, rand.New(rand.NewPCG(1, 2))
	for seed := range uint64(seeds) {
		got := run(seed, func() {
			// Some fall between calls, and some during them.
			switch rng.IntN(60) {
			case 0:
				ebb.Collect()
			case 1:
				background.Go(ebb.Collect)
			}
		})
		for i := range min(len(got), len(want[seed])) {
			equal(t, fmt.Sprintf("seed %d, entry %d", seed, i), got[i], want[seed][i])
		}
		equal(t, "entries", len(got), len(want[seed]))
		background.Wait()
	}
	if freed := ebb.ReadStats().CollectedTensors - before; freed < 10*int64(seeds) {
		t.Fatalf("only %d tensors were collected, so the programs test little", freed)
	}
}

func TestRandomProgramsLeakNothingWhenAllocationsFail(t *testing.T) {
	root := newScope(t)
	calls := 0
	defer mem.InjectFault(func() error {
		if calls++; calls%7 == 0 {
			return errors.New("injected")
		}
		return nil
	})()
	for seed := range uint64(150) {
		s := root.Child()
		p := randprog.Program{Width: 4}
		p.Run(s, seed, 150)
		_ = s.Close()
		equal(t, "what is left", holdings(root.Stats()), ebb.Stats{})
	}
	if calls < 1000 {
		t.Fatalf("only %d allocations", calls)
	}
}
