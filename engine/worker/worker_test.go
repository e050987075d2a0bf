//go:build linux

package worker

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/enginetest"
)

func TestResultsCrossWhole(t *testing.T) {
	for _, name := range []string{"layers", "types", "positive", "unranked", "constant", "passed", "misnamed"} {
		t.Run(name, func(t *testing.T) {
			f := launch(t, Spec{Path: onnx + name + ".onnx"})
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					for range 5 {
						if err := enginetest.MatchesReference(f.s, f.model.Model, onnx+name+".npz"); err != nil {
							t.Error(err)
						}
					}
				})
			}
			callers.Wait()
			if want := map[string][]int{"positive": {}, "unranked": nil}; name == "positive" || name == "unranked" {
				if outputs := f.model.Outputs(); !reflect.DeepEqual(outputs[len(outputs)-1].Shape, want[name]) {
					t.Errorf("the outputs are %#v", outputs)
				}
			}
		})
	}
}

func TestStridedAndEmptyTensors(t *testing.T) {
	f := launch(t, Spec{Path: onnx + "unranked.onnx"})
	x := f.s.Transpose(ebb.FromSlice(f.s, []float32{1, 2, 3, 4}, 2, 2))
	if got, err := ebb.ToSlice[float32](f.model.Forward(f.s, x)); !reflect.DeepEqual(got, []float32{-1, -3, -2, -4}) {
		t.Errorf("got %v: %v", got, err)
	}
	if y := f.model.Forward(f.s, f.s.Zeros(ebb.Float32, 0, 3)); !reflect.DeepEqual(y.Shape(), []int{0, 3}) {
		t.Errorf("got %v: %v", y.Shape(), y.Err())
	}
}

func TestErrorsKeepTheirKind(t *testing.T) {
	f := launch(t, Spec{Path: onnx + "lookup.onnx"})
	if _, err := f.ints([][]int64{{99}}); !errors.Is(err, op.ErrInputs) || strings.Count(err.Error(), "lookup.onnx") != 1 {
		t.Errorf("an id outside the table gave %v", err)
	}
	must(t, enginetest.MatchesReference(f.s, f.model.Model, onnx+"lookup.npz"))
	if _, err := Load(t.Context(), f.s, Spec{Path: onnx + "string.onnx"}, slog.New(f)); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a model of strings gave %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Load(cancelled, f.s, Spec{Path: onnx + "lookup.onnx"}, slog.New(f)); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled load gave %v", err)
	}
	if f.starts() != 1 {
		t.Errorf("it started %d workers", f.starts())
	}
}

func TestOnlyTheRunThatCrashesFails(t *testing.T) {
	f := launch(t, Spec{Path: onnx + "divide.onnx"})
	ctx, stop := context.WithCancel(t.Context())
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	for range 4 {
		others.Go(func() {
			for ctx.Err() == nil {
				if got, err := f.ints([][]int64{{42, -9}, {7, 3}}); got != "[6 -3]" {
					t.Errorf("another run gave %s: %v", got, err)
				}
			}
		})
	}
	for range 3 {
		_, err := f.ints([][]int64{{math.MinInt64}, {-1}})
		if err == nil {
			t.Skip("this processor does not trap the overflow")
		} else if !errors.Is(err, op.ErrInputs) || !strings.Contains(err.Error(), "integer division") {
			t.Errorf("the overflow gave %v", err)
		}
	}
}

func TestNoRunFailsForASignal(t *testing.T) {
	f := launch(t, Spec{Path: onnx + "lookup.onnx"})
	for _, c := range []struct {
		signal syscall.Signal
		starts int
	}{{syscall.SIGTERM, 1}, {syscall.SIGINT, 1}, {syscall.SIGHUP, 1}, {syscall.SIGKILL, 2}, {syscall.SIGABRT, 3}} {
		must(t, syscall.Kill(f.pid(), c.signal))
		await(t, c.signal.String(), func() bool {
			must(t, enginetest.MatchesReference(f.s, f.model.Model, onnx+"lookup.npz"))
			return f.starts() == c.starts
		})
	}
}

func TestWorkspaceFromThePoolIsRefusedWithNoRestart(t *testing.T) {
	f := launch(t, Spec{Path: onnx + "spread.onnx"})
	spread := [][]int64{{40, 1 << 18}} // 40 MiB
	_, err := f.ints(spread, ebb.WithBudget(20*mib))
	if refusal, ok := errors.AsType[*mem.Refusal](err); !ok || refusal.Limit != 20*mib || refusal.Bytes < 40*mib {
		t.Errorf("a small budget gave %v", err)
	}
	if _, err := f.ints(spread, ebb.WithBudget(41*mib)); err != nil || f.starts() != 1 {
		t.Errorf("a larger one gave %v, after %d starts", err, f.starts())
	}
}

func TestBothCopiesOfATensorAreCharged(t *testing.T) {
	f := launch(t, Spec{Path: onnx + "unranked.onnx"})
	x := f.s.Ones(ebb.Float32, mib/4)
	for budget, fits := range map[int64]bool{mib / 2: false, 3 * mib / 2: false, 3 * mib: true} {
		s := f.s.Child(ebb.WithBudget(budget))
		if err := f.model.Forward(s, x).Err(); fits && (err != nil || s.Stats().PeakBytes < 2*mib) || !fits && !errors.Is(err, ebb.ErrOutOfMemory) {
			t.Errorf("a budget of %d gave %v, with a peak of %d", budget, err, s.Stats().PeakBytes)
		}
		_ = s.Close()
	}
}

func TestGrowthIsChargedAndGivenBack(t *testing.T) {
	f, reference := startTrouble(t)
	must(t, enginetest.MatchesReference(f.s, f.model.Model, reference))
	loaded := f.status("RssAnon") << 10
	const ids, scores = 6000, 4 * 6000 * 6000
	if peak, err := f.trouble(ids, 2, ebb.WithBudget(1<<30)); err != nil || peak < scores/2 || peak > 3*scores {
		t.Errorf("a run that takes at least %d bytes was charged %d: %v", scores, peak, err)
	}
	await(t, "the memory to go back", func() bool { return f.status("RssAnon")<<10 < loaded+slack })
	if f.starts() != 1 {
		t.Errorf("it restarted: %q", f.causes)
	}
}

func TestOnlyTheRunThatOutgrowsItsBudgetFails(t *testing.T) {
	f, reference := startTrouble(t)
	overrun := func() {
		_, err := f.trouble(12000, 2, ebb.WithBudget(16*mib))
		if refusal, ok := errors.AsType[*mem.Refusal](err); !ok || refusal.Limit != 16*mib {
			t.Errorf("it gave %v", err)
		}
	}
	overrun()
	must(t, enginetest.MatchesReference(f.s, f.model.Model, reference))
	if f.starts() != 2 {
		t.Errorf("one overrun alone took %d starts: %q", f.starts(), f.causes)
	}

	ctx, stop := context.WithCancel(t.Context())
	var other sync.WaitGroup
	other.Go(func() {
		for ctx.Err() == nil {
			if _, err := f.trouble(2, 2000, ebb.WithBudget(mib)); err != nil {
				t.Errorf("another run gave %v", err)
			}
		}
	})
	f.awaitBusy()
	overrun()
	stop()
	other.Wait()
}

func TestARunThatCanBeGivenMoreGoesOn(t *testing.T) {
	f, _ := startTrouble(t)
	const ids, scores = 6000, 4 * 6000 * 6000
	var room int64
	network := f.model.Within(mib, func(bytes int64) int64 {
		room = bytes
		return room
	})
	err := network.ForwardAll(f.s, []ebb.Tensor{f.s.Zeros(ebb.Int64, ids), f.s.Ones(ebb.Float32, 2)}, nil)[0].Err()
	if err != nil || f.starts() != 1 || room < scores/2 || room > 2*scores {
		t.Errorf("a run that takes %d bytes asked for %d, in %d starts: %v", scores, room, f.starts(), err)
	}
}

func TestCancellingStopsARun(t *testing.T) {
	f := launch(t, Spec{Path: onnx + "loop.onnx", Threads: 1})
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := f.ints([][]int64{{math.MaxInt64}}, ebb.WithContext(ctx))
		done <- err
	}()
	f.awaitBusy()
	if got, err := f.ints([][]int64{{3}}); got != "[3]" {
		t.Errorf("a short run beside it gave %s: %v", got, err)
	}
	if cancel(); !errors.Is(<-done, context.Canceled) {
		t.Error("it was not cancelled")
	}
	if got, err := f.ints([][]int64{{5}}); got != "[5]" || f.starts() != 1 {
		t.Errorf("the next run gave %s, after %d starts: %v", got, f.starts(), err)
	}
}

func TestCancellingEndsAnEngineThatCannotStop(t *testing.T) {
	f, reference := startTrouble(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := f.trouble(2, 2_000_000, ebb.WithContext(ctx)) // hours
		done <- err
	}()
	f.awaitBusy()
	f.kill() // which makes it a repeat, and those are spared only while they are wanted
	await(t, "a restart", func() bool { return f.starts() == 2 })
	f.awaitBusy()
	cancel()
	for cancelled := false; !cancelled; {
		select {
		case err := <-done:
			if cancelled = true; !errors.Is(err, context.Canceled) {
				t.Errorf("it gave %v", err)
			}
		default:
			if _, err := f.trouble(2, 2000); err != nil {
				t.Errorf("another run gave %v", err)
			}
		}
	}
	must(t, enginetest.MatchesReference(f.s, f.model.Model, reference))
	if f.starts() != 3 {
		t.Errorf("it took %d starts: %q", f.starts(), f.causes)
	}
}

func TestARunIsInterruptedOnlyOnceForOthersThatLeave(t *testing.T) {
	f := launch(t, Spec{Path: onnx + "loop.onnx", Threads: 1})
	wanted, leaveWanted := context.WithCancel(t.Context())
	defer leaveWanted()
	var runs sync.WaitGroup
	endless := func(ctx context.Context) {
		runs.Go(func() {
			if _, err := f.ints([][]int64{{math.MaxInt64}}, ebb.WithContext(ctx)); !errors.Is(err, context.Canceled) {
				t.Errorf("it gave %v", err)
			}
		})
	}
	// A worker that is stopped ignores a cancellation, as other engines do.
	abandon := func() {
		f.awaitBusy()
		must(t, syscall.Kill(f.pid(), syscall.SIGSTOP))
		ctx, cancel := context.WithCancel(t.Context())
		endless(ctx)
		await(t, "both runs", func() bool {
			p, err := f.model.supervisor.worker(ctx)
			must(t, err)
			p.mu.Lock()
			defer p.mu.Unlock()
			return len(p.running) == 2
		})
		cancel()
	}
	endless(wanted)
	abandon()
	await(t, "a restart", func() bool { return f.starts() == 2 })
	abandon()
	p, err := f.model.supervisor.worker(wanted)
	must(t, err)
	if time.Sleep(p.grace() + leastGrace); p.isDead() {
		t.Error("it was interrupted again")
	}
	leaveWanted()
	runs.Wait()
}

func TestARestartGivesTheSameModelOrSaysWhyNot(t *testing.T) {
	for _, c := range []struct{ engine, files, path, weights, reference string }{
		{"onnx", "external.onnx*", "external.onnx", "external.onnx_data", "external.npz"},
		{"tensorflow", "keras", "keras", "keras/variables/variables.data-00000-of-00001", "keras.npz"},
		{"mxnet", "gluon-*", "gluon-symbol.json", "gluon-0000.params", "gluon.npz"},
	} {
		t.Run(c.engine, func(t *testing.T) {
			if testing.Short() && c.engine != "onnx" {
				t.Skip("-short: loads a large library")
			}
			from := engines + c.engine + "/testdata/"
			folder := copyOf(t, from+c.files)
			f := launch(t, Spec{Path: filepath.Join(folder, c.path)})
			check := func() error { return enginetest.MatchesReference(f.s, f.model.Model, from+c.reference) }
			must(t, check())
			weights := filepath.Join(folder, c.weights)
			original, err := os.ReadFile(weights)
			must(t, err)
			changed := append(original[:len(original)/2:len(original)/2], make([]byte, len(original)-len(original)/2)...)

			must(t, os.WriteFile(weights, changed, 0o600))
			f.kill()
			if err := check(); err == nil || !strings.Contains(err.Error(), filepath.Base(weights)+" was overwritten") {
				t.Errorf("after the weights were overwritten: %v", err)
			}
			must(t, os.WriteFile(weights, original, 0o600))
			await(t, "the weights to be found again", func() bool { return check() == nil })

			must(t, errors.Join(os.WriteFile(weights+"~", changed, 0o600), os.Rename(weights+"~", weights)))
			f.kill()
			must(t, check())
			if c.engine == "onnx" {
				must(t, os.RemoveAll(folder))
				f.kill()
				must(t, check())
			}
		})
	}
}

func TestAWorkerThatKeepsMemorySaysSo(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: waits for seconds")
	}
	notices := make(chan notice, 1)
	m := newMeter(0, func(n notice) { notices <- n })
	m.end(m.begin(&request{Room: 1 << 30}))
	run := m.begin(&request{Room: 1 << 30, Alone: true})
	kept, err := syscall.Mmap(-1, 0, 2*mostKept, syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE)
	must(t, err)
	defer syscall.Munmap(kept) //nolint:errcheck // it was just mapped
	m.end(run)
	select {
	case n := <-notices:
		if !n.Bloated {
			t.Errorf("it said %+v", n)
		}
	case <-time.After(time.Minute):
		t.Error("it said nothing")
	}
}

func TestNothingPilesUp(t *testing.T) {
	f := launch(t, Spec{Path: onnx + "lookup.onnx", Threads: 1})
	// Good, bad and cancelled runs, which each leave their lane in another state.
	turns := func(n int) {
		for i := range n {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%8)*50*time.Microsecond)
			_, _ = f.ints([][]int64{make([]int64, 1+i%500)}, ebb.WithContext(ctx))
			cancel()
			_, _ = f.ints([][]int64{{int64(i % 12)}})
		}
	}
	turns(500)
	size, open := f.status("RssAnon"), descriptors(t)
	turns(1500)
	if grown := f.status("RssAnon") - size; grown > 6<<10 || descriptors(t) > open+1 || f.starts() != 1 {
		t.Errorf("the worker grew by %d KiB in %d starts, and %d more descriptors are open", grown, f.starts(), descriptors(t)-open)
	}
}
