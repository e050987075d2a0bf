package torch

import (
	"bytes"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/enginetest"
)

func TestEager(t *testing.T) { enginetest.Eager(t, open(t)) }

// checkLikeBuiltIn requires that f runs with no fallback, and that its results are the built-in engine's.
func checkLikeBuiltIn(t *testing.T, e ebb.Engine, tolerance float64, f func(s ebb.Scope, draw func(ebb.DType, ...int) ebb.Tensor) []ebb.Tensor) {
	t.Helper()
	builtIn := ebbtest.Scope(t)
	run := func(s ebb.Scope) (values []float64) {
		random := ebb.NewGenerator(1)
		for _, result := range f(s, func(dtype ebb.DType, shape ...int) ebb.Tensor {
			return builtIn.Cast(builtIn.Uniform(random, ebb.Float32, 0, 4, shape...), dtype)
		}) {
			each, err := ebb.ToSlice[float64](builtIn.Cast(result, ebb.Float64))
			must(t, err)
			values = append(values, each...)
		}
		return values
	}
	s := builtIn.Child(ebb.WithEngine(e))
	got, want := run(s), run(builtIn.Child())
	if !slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g-w) <= tolerance*max(1, math.Abs(w)) }) {
		t.Errorf("got %v, want %v", got[:min(len(got), 40)], want[:min(len(want), 40)])
	}
	if stats := s.Stats(); stats.FallbackOps != 0 || stats.NativeOps == 0 {
		t.Errorf("%d operations ran natively, and %d fell back", stats.NativeOps, stats.FallbackOps)
	}
}

func TestLayersAndTheirGradientsRunNatively(t *testing.T) {
	e := open(t)
	enginetest.Check(t)
	checkLikeBuiltIn(t, e, 1e-9, func(s ebb.Scope, draw func(ebb.DType, ...int) ebb.Tensor) []ebb.Tensor {
		images, filters := draw(ebb.Float64, 2, 3, 8, 8).RequireGrad(), draw(ebb.Float64, 4, 3, 3, 3).RequireGrad()
		indices, weights := draw(ebb.Int32, 3), draw(ebb.Float64, 3)
		loss := s.Backward(func(s ebb.Scope) ebb.Tensor {
			x := s.Conv2D(images, filters, ebb.Tensor{}, ebb.ConvOptions{})
			x = s.Add(s.MaxPool2D(x, ebb.PoolOptions{Size: [2]int{2, 2}}), s.AvgPool2D(x, ebb.PoolOptions{Size: [2]int{2, 2}}))
			x = s.Gelu(s.LayerNorm(x, weights, weights, 1e-5))
			x = s.Take(s.Attention(x, x, x, ebb.AttentionOptions{}), 1, indices)
			sorted, _ := s.Sort(s.LogSoftmax(x, 0), -1, ebb.Ascending)
			return s.Mean(s.CumSum(sorted, -1))
		})
		return []ebb.Tensor{loss, images.Grad(), filters.Grad()}
	})
}

// The shims take small sums, so the conformance suite sees few that lie over an input.
func TestLargeSumsRunInPlace(t *testing.T) {
	e := open(t)
	enginetest.Check(t)
	checkLikeBuiltIn(t, e, 0, func(s ebb.Scope, draw func(ebb.DType, ...int) ebb.Tensor) []ebb.Tensor {
		a, b := draw(ebb.Float32, worthPlace), draw(ebb.Float32, worthPlace)
		result := s.Tidy(func(s ebb.Scope) ebb.Tensor {
			x := s.AddScalar(s.Sub(s.Add(a, s.Sub(a, s.Neg(b))), a), 0.3)
			return s.Add(x, x)
		})
		if stats := s.Stats(); stats.Allocations != 1 {
			t.Errorf("a chain of sums gave %+v", stats)
		}
		return []ebb.Tensor{result}
	})
}

func TestAnErrorOfTheLibraryIsAGoError(t *testing.T) {
	open(t)
	enginetest.Check(t)
	b := newBackend(0)
	e := b.eager()
	e.Kernels[op.Neg] = func(c native.Call) error {
		return b.run(func(f *frame) { f.write("mm.out", f.call("clone", f.in(0), nil), f.in(0)) }, c)
	}
	s := ebbtest.Scope(t, ebb.WithEngine(e))
	for _, size := range []int{3, 300} { // on the caller's thread, and on the pool's
		x := s.Ones(ebb.Float32, size, size+1)
		err := s.Neg(x).Err()
		if err == nil || api.lastError != 0 && !strings.Contains(err.Error(), "cannot be multiplied") {
			t.Errorf("got %v", err)
		}
		must(t, s.Abs(x).Err())
	}
}

func TestWithThreads(t *testing.T) {
	open(t)
	for _, want := range []int{1, 3} {
		b := newBackend(want)
		e, got := b.eager(), 0
		e.Kernels[op.Neg] = func(c native.Call) error {
			return b.run(func(f *frame) {
				f.invoke(api.getThreads, f.result())
				got = int(f.returned)
				f.write("neg.out", f.in(0))
			}, c)
		}
		s := ebbtest.Scope(t, ebb.WithEngine(e))
		if must(t, s.Neg(s.Ones(ebb.Float32, 1<<17)).Err()); got != want {
			t.Errorf("libtorch has %d threads, want %d", got, want)
		}
	}
}

func TestLend(t *testing.T) {
	open(t)
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	data := []float32{1, 2, 3, 4}
	x := ebb.Borrow(s, data, 2, 2)
	column, failure := s.Select(x, 1, 1), errors.New("the borrower's")
	err := Lend(column, func(handle uintptr) error {
		x.Release()
		column.Release()
		c := callers.Get().(*caller)
		if a := c.describe(tensor(handle)); a.Data != unsafe.Pointer(&data[1]) || s.Stats().BorrowedBytes != 16 {
			t.Errorf("the handle is %+v, with %+v", a, s.Stats())
		}
		c.call("neg_", tensor(handle))
		return errors.Join(c.end(), failure)
	})
	if !errors.Is(err, failure) || !slices.Equal(data, []float32{1, -2, 3, -4}) {
		t.Errorf("got %v and %v", err, data)
	}
	if err := Lend(column, func(uintptr) error { return nil }); !errors.Is(err, ebb.ErrReleased) {
		t.Errorf("a released tensor gave %v", err)
	}
}

// A process loads one library, so this runs in its own.
func TestALibraryThatIsMissingOrTooOld(t *testing.T) {
	other := os.Getenv("EBB_TEST_OTHER_LIBRARY")
	if other == "" {
		info, err := Find()
		enginetest.Need(t, err)
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "EBB_TEST_OTHER_LIBRARY="+strings.Replace(info.Path, "libtorch_cpu.", "libc10.", 1))
		if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS")) {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	if _, err := Open(engine.WithLibrary(filepath.Join(t.TempDir(), "none"))); !errors.Is(err, engine.ErrNotFound) || !strings.Contains(err.Error(), "pip install torch") {
		t.Errorf("a missing library gave %v", err)
	}
	if _, err := Open(engine.WithLibrary(other)); !errors.Is(err, engine.ErrVersion) || !strings.Contains(err.Error(), "too old") {
		t.Errorf("a library without the stable interface gave %v", err)
	}
}
