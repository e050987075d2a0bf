package enginetest

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/conformance"
	"github.com/ebbml/ebb/internal/test/resident"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// Eager tests an engine that runs operations.
func Eager(t *testing.T, e ebb.Engine) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, ebb.Engine)
	}{
		{"conformance", conforms}, {"native", runsNatively}, {"lifetimes", freesTemporaries},
		{"destination", keepsDestination}, {"budget", keepsBudget}, {"cancel", survivesInterruption},
		{"threads", boundsThreads}, {"gpt2", writesSameText}, {"million", staysFlat}, {"orphans", freesOrphans},
	} {
		t.Run(test.name, func(t *testing.T) {
			testkit.CheckHoldings(t)
			test.run(t, e)
		})
	}
}

func conforms(t *testing.T, e ebb.Engine) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // the harness makes much garbage
	conformance.RunMain(t, e)
}

//ebbvet:ignore the loop leaves its tensors to collection on purpose
func freesOrphans(t *testing.T, e ebb.Engine) {
	testkit.AutoCollect(t)
	for _, c := range []struct{ budget, peak int64 }{{1 << 40, 32 << 20}, {8 * matrixBytes, 8 * matrixBytes}} {
		s := newScope(t, ebb.WithEngine(e), ebb.WithBudget(c.budget))
		x, one := s.Zeros(ebb.Float32, side, side), s.Ones(ebb.Float32, side, side)
		for range 200 {
			x = s.Add(s.Transpose(x), one)
		}
		if least, err := ebb.Item[float32](s.Min(x)); least != 200 || s.Stats().PeakBytes > c.peak {
			t.Errorf("got %v, %v with a peak of %d bytes", least, err, s.Stats().PeakBytes)
		}
		ebb.Collect()
		if left := ebb.ReadStats(); left.NativeHandles != 0 || left.LiveBytes != 0 {
			t.Errorf("a collection left %+v", left)
		}
		must(t, s.Close())
	}
}

const (
	side        = 256
	matrixBytes = side * side * 4
)

func matrix(s ebb.Scope, seed uint64) ebb.Tensor {
	return s.Uniform(ebb.NewGenerator(seed), ebb.Float32, 0.01, 0.1, side, side)
}

type formula func(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor

var essentials = map[string]formula{
	"MatMul":  ebb.Scope.MatMul,
	"Add":     ebb.Scope.Add,
	"Sub":     ebb.Scope.Sub,
	"Mul":     ebb.Scope.Mul,
	"Div":     ebb.Scope.Div,
	"Exp":     func(s ebb.Scope, a, _ ebb.Tensor) ebb.Tensor { return s.Exp(a) },
	"Tanh":    func(s ebb.Scope, a, _ ebb.Tensor) ebb.Tensor { return s.Tanh(a) },
	"Relu":    func(s ebb.Scope, a, _ ebb.Tensor) ebb.Tensor { return s.Relu(a) },
	"Sum":     func(s ebb.Scope, a, _ ebb.Tensor) ebb.Tensor { return s.Sum(a, 1) },
	"Mean":    func(s ebb.Scope, a, _ ebb.Tensor) ebb.Tensor { return s.Mean(a, 0) },
	"Max":     func(s ebb.Scope, a, _ ebb.Tensor) ebb.Tensor { return s.Max(a) },
	"Softmax": func(s ebb.Scope, a, _ ebb.Tensor) ebb.Tensor { return s.Softmax(a, -1) },
}

func runsNatively(t *testing.T, e ebb.Engine) {
	builtIn := newScope(t)
	a, b := matrix(builtIn, 1), matrix(builtIn, 2)
	for name, f := range essentials {
		s := builtIn.Child(ebb.WithEngine(e))
		result, want := f(s, a, b), f(builtIn, a, b)
		if err := compare(result, want); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		stats, bytes := s.Stats(), int64(max(result.Len()*4, 64))
		if stats.NativeOps != 1 || stats.FallbackOps != 0 || stats.CopiedBytes != 0 || stats.LiveBytes != bytes {
			t.Errorf("%s did not run natively, with no copy, into %d bytes: %+v", name, bytes, stats)
		}
	}
}

func freesTemporaries(t *testing.T, e ebb.Engine) {
	const steps = 50
	inputs := newScope(t)
	a, b := matrix(inputs, 1), matrix(inputs, 2)
	chain := func(s ebb.Scope) ebb.Tensor {
		x := a
		for range steps {
			x = s.Tanh(s.Add(s.MatMul(x, b), a))
		}
		return x
	}
	s, before := newScope(t, ebb.WithEngine(e)), held()
	result := s.Tidy(chain)
	if stats := s.Stats(); stats.LiveBytes != matrixBytes || stats.PeakBytes > 3*matrixBytes {
		t.Errorf("a chain of matrices of %d bytes gave %+v", matrixBytes, stats)
	}
	// Only the inputs and the result are left to own a handle.
	if handles := held().NativeHandles - before.NativeHandles; handles > 3*4 {
		t.Errorf("%d handles are left", handles)
	}
	must(t, compare(result, inputs.Tidy(chain)))
	must(t, s.Close())
	must(t, inputs.Close())
	if left := held().NativeHandles - before.NativeHandles; left != 0 {
		t.Errorf("%d handles outlive their storage", left)
	}
}

func keepsDestination(t *testing.T, e ebb.Engine) {
	builtIn := newScope(t)
	s, a, b := builtIn.Child(ebb.WithEngine(e)), matrix(builtIn, 1), matrix(builtIn, 2)
	for name, f := range essentials {
		want := f(builtIn, a, b)
		dst := builtIn.ZerosLike(want)
		address := addressOf(t, dst)
		for range 2 {
			s.Into(dst, func(s ebb.Scope) ebb.Tensor { return f(s, a, b) })
		}
		if err := compare(dst, want); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if addressOf(t, dst) != address {
			t.Errorf("%s moved its destination", name)
		}
	}
}

func keepsBudget(t *testing.T, e ebb.Engine) {
	builtIn := newScope(t)
	a, b := matrix(builtIn, 1), matrix(builtIn, 2)
	for _, name := range []string{"Add", "MatMul", "Softmax"} {
		s := builtIn.Child(ebb.WithEngine(e), ebb.WithBudget(matrixBytes*3/2))
		first := essentials[name](s, a, b)
		must(t, first.Err())
		if err := essentials[name](s, a, b).Err(); !errors.Is(err, ebb.ErrOutOfMemory) {
			t.Errorf("%s past the budget gave %v", name, err)
		}
		first.Release()
		must(t, essentials[name](s, a, b).Err())
	}
}

// interrupt calls run until it fails, while another goroutine calls stop after a moment.
func interrupt(turn int, run func() error, stop func()) error {
	stopped := make(chan struct{})
	time.AfterFunc(time.Duration(turn)*300*time.Microsecond, func() {
		stop()
		close(stopped)
	})
	for last := false; ; {
		select {
		case <-stopped:
			last = true
		default:
		}
		if err := run(); err != nil || last {
			<-stopped
			return err
		}
	}
}

func isClosed(err error) bool {
	return errors.Is(err, ebb.ErrClosed) || errors.Is(err, ebb.ErrReleased)
}

func survivesInterruption(t *testing.T, e ebb.Engine) {
	for turn := range 20 {
		ctx, cancel := context.WithCancel(t.Context())
		s := newScope(t, ebb.WithEngine(e), ebb.WithContext(ctx))
		a := matrix(s, 1)
		run := func() error {
			return s.Do(func(s ebb.Scope) error { return s.Softmax(s.Add(s.MatMul(a, a), a), -1).Err() })
		}
		if turn%2 == 0 {
			if err := interrupt(turn, run, cancel); !errors.Is(err, context.Canceled) {
				t.Errorf("cancelling gave %v", err)
			}
		} else if err := interrupt(turn, run, func() { _ = s.Close() }); !isClosed(err) {
			t.Errorf("closing gave %v", err)
		}
		cancel()
	}
}

// checkThreads runs f on many goroutines, each on a thread of its own, which must not
// each get a team from the engine.
func checkThreads(t *testing.T, f func() error) {
	const goroutines = 64
	must(t, f())
	before, unknown := resident.Threads()
	ready, finish := make(chan error), make(chan struct{})
	defer close(finish)
	for range goroutines {
		go func() {
			runtime.LockOSThread() // and never unlocked, so the thread ends too
			ready <- f()
			<-finish
		}()
	}
	for range goroutines {
		if err := <-ready; err != nil {
			t.Error(err)
		}
	}
	after, _ := resident.Threads()
	if limit := int64(goroutines + 16 + 4*runtime.NumCPU()); unknown == nil && after-before > limit {
		t.Errorf("%d callers took the process from %d threads to %d", goroutines, before, after)
	}
}

func boundsThreads(t *testing.T, e ebb.Engine) {
	builtIn := newScope(t)
	large := matrix(builtIn, 1)
	work := func(s ebb.Scope) ebb.Tensor {
		sum := s.Zeros(ebb.Float32)
		for _, size := range []int{4, 40, 80, side} {
			a := s.Clone(s.Slice(s.Slice(large, 0, 0, size), 1, 0, size))
			x := s.LayerNorm(s.Gelu(s.Exp(s.Softmax(s.MatMul(a, a), -1))), ebb.Tensor{}, ebb.Tensor{}, 1)
			sum = s.Add(sum, s.Mean(s.Add(x, a)))
		}
		return sum
	}
	want := builtIn.Tidy(work)
	checkThreads(t, func() error {
		s := ebb.NewScope(ebb.WithEngine(e))
		defer s.Close()
		return compare(s.Tidy(work), want)
	})
}

func staysFlat(t *testing.T, e ebb.Engine) {
	const perTurn = 10
	operations := 1_000_000
	if testing.Short() {
		operations = 20_000
	}
	builtIn := newScope(t)
	s := builtIn.Child(ebb.WithEngine(e))
	a := builtIn.Uniform(ebb.NewGenerator(1), ebb.Float32, 0, 1, 4, 4)
	// A leak of 8 bytes in each operation would show.
	checkFlat(t, operations/perTurn, 4<<20, func() {
		s.Tidy(func(s ebb.Scope) ebb.Tensor {
			x := s.Tanh(s.Add(s.MatMul(a, a), a))
			x = s.Softmax(s.Relu(s.Sub(s.Mul(x, a), a)), -1)
			return s.Sum(s.Div(s.Exp(x), x), 0)
		}).Release()
	})
	must(t, s.Err())
	if stats := s.Stats(); stats.NativeOps != int64(operations) {
		t.Errorf("%d of %d operations ran natively", stats.NativeOps, operations)
	}
}
