// Package enginetest holds the tests that every native engine must pass: [Eager] for
// one that runs operations, and [Model] for one that runs exported models.
package enginetest

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/resident"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/npy"
)

var must = testkit.Must

// Need takes the error from opening an engine. It skips the test if the library is
// missing, unless EBB_REQUIRE_ENGINES is set.
func Need(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, engine.ErrNotFound) && os.Getenv("EBB_REQUIRE_ENGINES") == "" {
		t.Skipf("%v (set EBB_REQUIRE_ENGINES to fail instead)", err)
	}
	must(t, err)
}

// Check is ebbtest.Check, for native handles and bytes too. Call it first.
func Check(t testing.TB) {
	t.Helper()
	testkit.CheckHoldings(t)
	ebbtest.Check(t)
}

// Scope is Check, with a scope on an engine that closes with the test.
func Scope(t testing.TB, e ebb.Engine) ebb.Scope {
	t.Helper()
	Check(t)
	return newScope(t, ebb.WithEngine(e))
}

// BenchmarkAdd times the least that an operation costs on an engine.
func BenchmarkAdd(b *testing.B, e ebb.Engine) {
	s := newScope(b, ebb.WithEngine(e))
	x := s.Ones(ebb.Float32, 16)
	for b.Loop() {
		s.Add(x, x).Release()
	}
}

// WantReference checks a model on in0 against out0, both from an .npz file.
func WantReference(t *testing.T, s ebb.Scope, m *engine.Model, path string) (input ebb.Tensor) {
	t.Helper()
	arrays, err := npy.LoadNPZ(s, path)
	must(t, err)
	got, want := m.Forward(s, arrays["in0"]), arrays["out0"]
	worst, err := ebb.Item[float32](s.Max(s.Abs(s.Sub(got, want))))
	if err != nil || !(worst < 1e-5) || !slices.Equal(got.Shape(), want.Shape()) {
		t.Errorf("for %s the model gave %v, which is off by %v: %v", path, got, worst, err)
	}
	return arrays["in0"]
}

// MatchesReference runs a model on in0, in1 and so on from an .npz file, and compares its
// results with out0, out1 and so on.
func MatchesReference(s ebb.Scope, m *engine.Model, path string) error {
	s = s.Child()
	defer s.Close()
	arrays, err := npy.LoadNPZ(s, path)
	if err != nil {
		return err
	}
	var inputs []ebb.Tensor
	for i := range m.Inputs() {
		inputs = append(inputs, arrays[fmt.Sprint("in", i)])
	}
	for i, got := range m.ForwardAll(s, inputs, nil) {
		if err := compare(got, arrays[fmt.Sprint("out", i)]); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

func held() ebb.Stats { return testkit.Holdings(ebb.ReadStats()) }

func newScope(t testing.TB, opts ...ebb.Option) ebb.Scope {
	s := ebb.NewScope(opts...)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// checkFlat calls turn count times. After the first quarter, which fills the engine's
// caches, the process must hold the same, and its resident size grow by less than slack.
func checkFlat(t *testing.T, count int, slack int64, turn func()) {
	t.Helper()
	for range count / 4 {
		turn()
	}
	before := held()
	ebb.Trim()
	from, unknown := resident.Bytes()
	for range count - count/4 {
		turn()
	}
	if after := held(); after != before {
		t.Errorf("the process held %+v, and now holds %+v", before, after)
	}
	if unknown != nil || testalloc.UnderRace() {
		return
	}
	ebb.Trim()
	to, err := resident.Bytes()
	must(t, err)
	t.Logf("resident size went from %d to %d KiB", from>>10, to>>10)
	if to-from > slack {
		t.Errorf("resident size grew by %d KiB", (to-from)>>10)
	}
}

func together(goroutines int, f func()) {
	var group sync.WaitGroup
	for range goroutines {
		group.Go(f)
	}
	group.Wait()
}

func addressOf(t testing.TB, x ebb.Tensor) uintptr {
	t.Helper()
	a, unpin, err := ebb.Internal(op.Key{}).Pin(x)
	must(t, err)
	unpin()
	return uintptr(a.Data)
}

func values(x ebb.Tensor) ([]float64, error) {
	s := ebb.NewScope()
	defer s.Close()
	return ebb.ToSlice[float64](s.Cast(x, ebb.Float64))
}

// compare allows for the rounding of float32 in another order.
func compare(got, want ebb.Tensor) error {
	const tolerance = 1e-4
	g, err := values(got)
	if err != nil {
		return err
	}
	w, err := values(want)
	if err != nil {
		return err
	}
	if got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		return fmt.Errorf("got %v%v, want %v%v", got.DType(), got.Shape(), want.DType(), want.Shape())
	}
	for i := range w {
		if !(math.Abs(g[i]-w[i]) <= tolerance*max(1, math.Abs(w[i]))) {
			return fmt.Errorf("element %d is %v, want %v", i, g[i], w[i])
		}
	}
	return nil
}
