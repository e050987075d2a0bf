package onnx_test

import (
	"context"
	"errors"
	"math"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/test/resident"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

// spread runs a model that fills a matrix inside the runtime, and returns its sum.
func spread(s ebb.Scope, m *engine.Model, rows, columns int64) (sum float32, err error) {
	err = s.Do(func(s ebb.Scope) error {
		sum, err = ebb.Item[float32](m.Forward(s, ebb.FromSlice(s, []int64{rows, columns}, 2)))
		return err
	})
	return sum, err
}

func TestWorkingMemoryIsChargedToTheCaller(t *testing.T) {
	s := start(t)
	m, caller, pooled := load(t, s, "spread"), s.Child(), mem.ReadUsage().InUse
	if sum, err := spread(caller, m, 1024, 1024); sum != 1<<20 || err != nil {
		t.Fatal(sum, err)
	}
	if stats := caller.Stats(); stats.PeakBytes < 4<<20 || stats.PeakBytes > 5<<20 || stats.LiveBytes != 0 {
		t.Errorf("a matrix of 4 MiB gave %+v", stats)
	}
	if now := mem.ReadUsage().InUse; now != pooled {
		t.Errorf("the runtime kept %d bytes", now-pooled)
	}
}

func TestABudgetStopsARun(t *testing.T) {
	s := start(t)
	m, caller := load(t, s, "spread"), s.Child(ebb.WithBudget(1<<20))
	ebb.Trim()
	inUse, taken := mem.ReadUsage().InUse, ebb.ReadStats().SystemBytes
	// The first is stopped after its node, and the others within theirs.
	for _, rows := range []int64{1 << 10, 1 << 18, 1 << 40} {
		if _, err := spread(caller, m, rows, 1024); !errors.Is(err, ebb.ErrOutOfMemory) {
			t.Errorf("%d rows gave %v", rows, err)
		}
		if sum, err := spread(caller, m, 10, 10); sum != 100 || err != nil {
			t.Errorf("the next run gave %v, %v", sum, err)
		}
	}
	if grown := ebb.ReadStats().SystemBytes - taken; grown > 5<<20 || mem.ReadUsage().InUse != inUse {
		t.Errorf("the runs took %d bytes from the system, and kept %d", grown, mem.ReadUsage().InUse-inUse)
	}
	if _, err := spread(s, m, 1<<40, 1024); !errors.Is(err, ebb.ErrOutOfMemory) {
		t.Errorf("with no budget but the process's limit, 4 PiB gave %v", err)
	}
}

func TestRunsAtOnceEachHaveTheirOwnBudget(t *testing.T) {
	s := start(t)
	m := load(t, s, "spread")
	var group sync.WaitGroup
	for i := range 6 {
		group.Go(func() {
			fits := i%2 == 0
			caller := s.Child(ebb.WithBudget(map[bool]int64{true: 300 << 10, false: 200 << 10}[fits]))
			for range 100 {
				if _, err := spread(caller, m, 256, 256); fits && err != nil || !fits && !errors.Is(err, ebb.ErrOutOfMemory) {
					t.Errorf("goroutine %d: %v", i, err)
					return
				}
			}
		})
	}
	group.Wait()
}

func TestWeightsAreChargedToTheLoadingScope(t *testing.T) {
	s, size := start(t), must(os.Stat("testdata/layers.onnx")).Size()
	owner, inUse := s.Child(), mem.ReadUsage().InUse
	load(t, owner, "layers")
	if live := owner.Stats().LiveBytes; live < size || live > 4*size {
		t.Errorf("a file of %d bytes is charged as %d", size, live)
	}
	if err := owner.Close(); err != nil || mem.ReadUsage().InUse != inUse {
		t.Errorf("closing gave %v, and left %d bytes", err, mem.ReadUsage().InUse-inUse)
	}
	if _, err := onnx.Load(s.Child(ebb.WithBudget(size/2)), "testdata/layers.onnx"); !errors.Is(err, ebb.ErrOutOfMemory) {
		t.Errorf("half the budget gave %v", err)
	}
	if _, err := onnx.Load(owner, "testdata/layers.onnx"); !errors.Is(err, ebb.ErrClosed) {
		t.Errorf("a closed scope gave %v", err)
	}
}

func TestAnAdoptedResultIsNotCopiedAndOutlivesItsModel(t *testing.T) {
	s := start(t)
	const n = 1 << 16
	owner, caller, x := s.Child(), s.Child(), s.Ones(ebb.Float32, n)
	kept := load(t, owner, "positive").Forward(caller, x)
	if err := owner.Close(); err != nil {
		t.Fatal(err)
	}
	if stats := caller.Stats(); stats.LiveBytes != 4*n || stats.CopiedBytes != 0 {
		t.Errorf("a result of %d bytes gave %+v", 4*n, stats)
	}
	wantNear(t, s, []ebb.Tensor{kept}, []ebb.Tensor{x})
}

func TestAWarmRunAllocatesAndCopiesNothing(t *testing.T) {
	need(t)
	plain := ebb.NewScope() // start would track tensors, which allocates
	defer plain.Close()
	model := must(infer.NewNetworkModel(plain, func(s ebb.Scope) (infer.Network, error) { return onnx.Load(s, "testdata/layers.onnx") }))
	inputs, want := sample(plain, "layers")
	outputs := []ebb.Tensor{plain.ZerosLike(want[0]), plain.ZerosLike(want[1])}
	run := func() { must(model.Run(t.Context(), inputs, outputs)) }
	run()
	before := plain.Stats()
	allocations := testalloc.PerRun(100, run)
	if after := plain.Stats(); after.Allocations != before.Allocations || after.CopiedBytes != before.CopiedBytes {
		t.Errorf("went from %+v to %+v", before, after)
	}
	if allocations > 0 && !testalloc.UnderRace() {
		t.Errorf("%v Go allocations", allocations)
	}
	wantNear(t, plain, outputs, want)
}

func TestMemoryLevelsOffOverManyLengthsAndGoesBack(t *testing.T) {
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("reads the resident size from Linux, in a long run")
	}
	s := start(t)
	m := load(t, s, "layers")
	run := func(rows int) {
		if err := s.Do(func(s ebb.Scope) error {
			return m.ForwardAll(s, []ebb.Tensor{s.Ones(ebb.Float32, rows, 8), s.Ones(ebb.Float32, rows, 3)}, nil)[0].Err()
		}); err != nil {
			t.Fatal(err)
		}
	}
	settled := func() int64 {
		ebb.Trim()
		return must(resident.InUse())
	}
	for rows := 6100; rows > 6000; rows-- {
		run(rows)
	}
	// A cache by shape would grow with each set of new lengths, and the Go runtime only now and then.
	least := int64(math.MaxInt64)
	for set := 0; set < 3 && least > 512<<10; set++ {
		before := settled()
		for rows := range 2000 {
			run(set*2000 + rows + 1)
		}
		least = min(least, settled()-before)
	}
	if least > 512<<10 {
		t.Errorf("2,000 lengths added at least %d bytes", least)
	}
	before := settled()
	run(1 << 18)
	if grown := settled() - before; s.Stats().PeakBytes < 64<<20 || grown > 2<<20 {
		t.Errorf("a spike of %d bytes left %d", s.Stats().PeakBytes, grown)
	}
}

func TestCancellingStopsAnEndlessRun(t *testing.T) {
	s := start(t)
	m := load(t, s, "loop")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	count := func(s ebb.Scope, turns float64) (float32, error) {
		return ebb.Item[float32](m.Forward(s, s.Full(ebb.Int64, turns)))
	}
	var other sync.WaitGroup
	other.Go(func() {
		for stopped := false; !stopped; {
			stopped = ctx.Err() != nil
			if n, err := count(s, 1000); n != 1000 || err != nil {
				t.Errorf("a run beside the cancelled one gave %v, %v", n, err)
			}
		}
	})
	if _, err := count(s.Child(ebb.WithContext(ctx)), 1<<50); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	other.Wait()
}

func TestClosingDuringARunFreesTheModelAfterIt(t *testing.T) {
	s := start(t)
	owner := s.Child()
	m, handles := load(t, owner, "loop"), ebb.ReadStats().NativeHandles
	ctx, cancel := context.WithCancel(t.Context())
	caller, done := s.Child(ebb.WithContext(ctx)), make(chan error)
	go func() { done <- m.Forward(caller, caller.Full(ebb.Int64, 1<<50)).Err() }()
	for caller.Stats().NativeOps == 0 {
		time.Sleep(time.Millisecond)
	}
	err := owner.Close()
	time.Sleep(20 * time.Millisecond)
	cancel()
	if err := errors.Join(err, <-done); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	_ = caller.Close()
	if now := ebb.ReadStats().NativeHandles; now != handles-1 {
		t.Errorf("native handles went from %d to %d, and the model's should have gone", handles, now)
	}
}
