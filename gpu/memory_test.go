package gpu_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbdebug"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/randprog"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

func TestAPlainLoopStaysFlat(t *testing.T) {
	testkit.AutoCollect(t)
	for name, opts := range map[string][]ebb.Option{"by pacing": nil, "under a budget": {ebb.WithBudget(4 * mebibyte)}} {
		t.Run(name, func(t *testing.T) {
			s := gputest.Scope(t, opts...)
			ebb.Trim()
			x, step := onesOf(s, mebibyte), onesOf(s, 4)
			for range 300 {
				x = s.Add(x, step) //ebbvet:ignore the loop under test
			}
			testkit.WantValues[float32](t, s.Slice(x, 0, 0, 1), 301)
			if peak, reserved := s.Stats().PeakBytes, s.Device().(gpu.Device).Counters().ReservedBytes; max(peak, reserved) > 100*mebibyte {
				t.Errorf("the loop peaked at %d MiB, and has %d MiB reserved", peak/mebibyte, reserved/mebibyte)
			}
		})
	}
}

func TestATrainingLoopStaysFlat(t *testing.T) {
	s, g := gputest.Scope(t), ebb.NewGenerator(1)
	x, w := s.Normal(g, ebb.Float32, 0, 1, 64, 16), s.Zeros(ebb.Float32, 16, 1)
	y := s.MatMul(x, s.Normal(g, ebb.Float32, 0, 1, 16, 1))
	adam, err := optim.New(s, []nn.Parameter{{Name: "w", Tensor: w}}, optim.Adam{LR: 0.1})
	testkit.Must(t, err)
	var warm ebb.Stats
	var loss float32
	for i, s := range s.Steps(150) {
		adam.ZeroGrad(s)
		loss, err = ebb.Item[float32](s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Mean(s.Square(s.Sub(s.MatMul(x, w), y))) }))
		testkit.Must(t, errors.Join(err, adam.Step(s), s.Err()))
		now := ebb.ReadStatsOn(s.Device())
		if i == 5 {
			warm = now
		} else if i > 5 {
			wantEqual(t, "the holdings", testkit.Holdings(now), testkit.Holdings(warm))
			wantEqual(t, "the memory ever taken from the driver", now.SystemBytes, warm.SystemBytes)
		}
	}
	if gputest.WantNoFallback(t, s); loss > 0.01 {
		t.Errorf("the loss is still %v", loss)
	}
}

func TestIdleMemoryGoesBack(t *testing.T) {
	s := gputest.Scope(t)
	d := s.Device().(gpu.Device)
	ebb.Trim()
	idle := d.Counters().ReservedBytes
	onesOf(s, 20*mebibyte).Release()
	wantEqual(t, "the pooled bytes", ebb.ReadStatsOn(d).PooledBytes, 20*mebibyte)
	for deadline := time.Now().Add(time.Minute); d.Counters().ReservedBytes > idle; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are still reserved", d.Counters().ReservedBytes)
		}
	}
}

func TestLimitsRefuseAndLeaveTheDeviceWorking(t *testing.T) {
	s := gputest.Scope(t)
	d := s.Device().(gpu.Device)
	kept := onesOf(s, mebibyte)
	refused := func(bytes int, opts ...ebb.Option) error {
		child := s.Child(opts...)
		onesOf(child, bytes)
		return child.Close()
	}
	testkit.WantError(t, refused(2*mebibyte, ebb.WithBudget(mebibyte), ebb.WithName("small")), ebb.ErrOutOfMemory, "on "+d.Name(), `the budget of scope "small"`)
	testkit.WantError(t, refused(1<<40), ebb.ErrOutOfMemory, "on "+d.Name(), "the device's limit")

	defer d.SetMemoryLimit(0)
	d.SetMemoryLimit(2 * mebibyte)
	wantEqual(t, "the limit and the room", [2]int64{s.MemoryLimit(), s.Room()}, [2]int64{2 * mebibyte, mebibyte})
	testkit.WantError(t, refused(mebibyte+64), ebb.ErrOutOfMemory, "the device's limit is 2 MiB, with 1 MiB in use", "1 × float32[262144]")
	// Some drivers would grant this.
	d.SetMemoryLimit(1 << 50)
	testkit.WantError(t, refused(1<<40), ebb.ErrOutOfMemory, "its memory is full")
	testkit.WantValues[float32](t, s.Slice(kept, 0, 0, 1), 1)
}

func TestReservationsWaitForTheDevicesBudget(t *testing.T) {
	root := gputest.Scope(t, ebb.WithBudget(3*mebibyte))
	first := root.Child(ebb.WithReservation(2 * mebibyte))
	testkit.Must(t, root.Child(ebb.WithDevice(ebb.CPU()), ebb.WithReservation(8*mebibyte)).Close())
	done := make(chan error)
	go func() {
		second := root.Child(ebb.WithReservation(2 * mebibyte))
		onesOf(second, 2*mebibyte)
		done <- second.Close()
	}()
	for root.Stats().Waiting == 0 {
		time.Sleep(time.Millisecond)
	}
	testkit.Must(t, errors.Join(first.Close(), <-done))
}

func TestInterruptionsLeakNothing(t *testing.T) {
	root := gputest.Scope(t)
	run := func(s ebb.Scope, started func()) error {
		x := onesOf(s, kibibyte)
		for i, s := range s.Steps(100_000, &x) {
			if x = s.Flip(s.Softmax(s.Add(x, x), 0), 0); i == 20 {
				started()
			}
		}
		return errors.Join(s.Err(), s.Close(), x.Err())
	}
	t.Run("cancellation", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		testkit.WantError(t, run(root.Child(ebb.WithContext(ctx)), func() { go cancel() }), context.Canceled)
	})
	t.Run("a closed scope", func(t *testing.T) {
		s := root.Child()
		var closing sync.WaitGroup
		defer closing.Wait()
		testkit.WantError(t, run(s, func() { closing.Go(func() { _ = s.Close() }) }), ebb.ErrClosed)
	})
	t.Run("a failed allocation", func(t *testing.T) {
		stop := func() {}
		defer func() { stop() }()
		err := run(root.Child(), func() { stop = mem.InjectFault(func() error { return errors.New("injected") }) })
		testkit.WantError(t, err, ebb.ErrOutOfMemory, "injected", root.Device().Name())
	})
	wantEqual(t, "the bytes in blocks", root.Device().(interface{ Space() *mem.Space }).Space().Usage().InUse, 0)
}

func TestRandomProgramsLeakNothingWhenAllocationsFail(t *testing.T) {
	root, calls := gputest.Scope(t), 0
	onHost := mem.ReadUsage().InUse
	defer mem.InjectFault(func() error {
		if calls++; calls%7 == 0 {
			return errors.New("injected")
		}
		return nil
	})()
	for seed := range uint64(40) {
		s := root.Child()
		(&randprog.Program{Width: 4}).Run(s, seed, 150)
		_ = s.Close()
		wantEqual(t, "what is left", testkit.Holdings(root.Stats()), ebb.Stats{})
		wantEqual(t, "the host's bytes in blocks", mem.ReadUsage().InUse, onHost)
	}
}

// Several programs share the device's queue, and each must see what it sees alone and without regions.
func TestRandomProgramsMatchEager(t *testing.T) {
	root := gputest.Scope(t)
	run := func(seed uint64, opts ...ebb.Option) (log []string) {
		s := root.Child(opts...)
		defer s.Close()
		p := randprog.Program{Width: 4, Log: func(what string, seen ...any) { log = append(log, fmt.Sprintln(what, seen)) }}
		p.Run(s, seed, 150)
		return log
	}
	const programs, together = 60, 4
	var logs [programs][]string
	var running sync.WaitGroup
	for first := range together {
		running.Go(func() {
			for seed := first; seed < programs; seed += together {
				logs[seed] = run(uint64(seed))
			}
		})
	}
	running.Wait()
	for seed, got := range logs {
		want := run(uint64(seed), ebb.Eager())
		for i := range min(len(got), len(want)) {
			wantEqual(t, fmt.Sprintf("seed %d, entry %d", seed, i), got[i], want[i])
		}
		wantEqual(t, "the entries", len(got), len(want))
	}
}

func TestTheTimelineHasEachDevice(t *testing.T) {
	g, c := gpuAndCPU(t)
	var trace bytes.Buffer
	stop := ebbdebug.StartTimeline(&trace)
	onesOf(c, 128)
	onesOf(g, 4096).Release()
	onesOf(g, 256)
	testkit.Must(t, stop())
	var events []struct {
		Ph   string
		Pid  int
		Args struct {
			Name  string
			Bytes int64
		}
	}
	testkit.Must(t, json.Unmarshal(trace.Bytes(), &events))
	names, counts := map[int]string{}, map[string][]int64{}
	for _, e := range events {
		switch e.Ph {
		case "M":
			names[e.Pid] = e.Args.Name
		case "C":
			counts[names[e.Pid]] = append(counts[names[e.Pid]], e.Args.Bytes)
		}
	}
	name := g.Device().Name()
	wantEqual(t, "the counters", fmt.Sprint(counts), "map[cpu:[0 128 128] "+name+":[0 4096 0 256 256]]")
	wantEqual(t, "expvar has the device", strings.Contains(ebbdebug.Expvar().String(), `"`+name+`":{"LiveTensors":2,"LiveBytes":256,`), true)
}

// Small and large blocks lie in different arenas. Needing one kind must not evict the other.
func TestAlternatingSizesTakeMemoryOnce(t *testing.T) {
	s := gputest.Scope(t)
	ebb.Trim()
	alternate := func() int64 {
		onesOf(s, kibibyte).Release()
		onesOf(s, mebibyte).Release()
		return ebb.ReadStatsOn(s.Device()).SystemBytes
	}
	warm := alternate()
	wantEqual(t, "the memory ever taken from the driver", alternate(), warm)
}
