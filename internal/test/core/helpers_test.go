package core_test

import (
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/internal/test/testkit"
)

var (
	must       = testkit.Must
	wantError  = testkit.WantError
	wantValues = testkit.WantValues[float32]
	newScope   = testkit.Scope
	holdings   = testkit.Holdings
)

const (
	KiB = 1 << 10
	MiB = 1 << 20
)

func vector(s ebb.Scope, values ...float32) ebb.Tensor { return ebb.FromSlice(s, values, len(values)) }

// ones returns a vector of the given size in bytes.
func ones(s ebb.Scope, bytes int) ebb.Tensor { return s.Ones(ebb.Float32, bytes/4) }

// wantAll checks that every element of x is want.
func wantAll(t testing.TB, x ebb.Tensor, want float32) {
	t.Helper()
	wantValues(t, x, slices.Repeat([]float32{want}, max(x.Len(), 1))...)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// memoryStats leaves out the count of operations, which only some engines keep.
func memoryStats(s ebb.Scope) ebb.Stats {
	stats := s.Stats()
	stats.NativeOps = 0
	return stats
}

// address returns 0 on a GPU, where With shows a copy that may lie anywhere.
func address(t testing.TB, x ebb.Tensor) (at uintptr) {
	t.Helper()
	if x.Device() != ebb.CPU() {
		return 0
	}
	must(t, ebb.With(x, func(data []float32) { at = uintptr(unsafe.Pointer(&data[0])) }))
	return at
}

func eventually(t testing.TB, what string, within time.Duration, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(within); !cond(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("after %v, still not: %s", within, what)
		}
	}
}

// bothModes runs a test with regions that queue, and with eager ones.
func bothModes(t *testing.T, test func(*testing.T, ebb.Scope)) {
	t.Run("queued", func(t *testing.T) { test(t, newScope(t)) })
	t.Run("eager", func(t *testing.T) { test(t, newScope(t, ebb.Eager())) })
}

func skipUnderRace(t testing.TB, why string) {
	t.Helper()
	if testalloc.UnderRace() {
		t.Skip("under the race detector, " + why)
	}
}
