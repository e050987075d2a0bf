// Package testkit holds the assertions that the tests of many packages share. Importing it
// turns automatic collection off.
package testkit

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ebbml/ebb"
)

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err is of a kind, or any if that is nil, and mentions each text.
func WantError(t testing.TB, err, kind error, mentions ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v that mentions %q", err, kind, mentions)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("error %q does not mention %q", err, text)
		}
	}
}

// WantValues ends the test unless x holds these elements.
func WantValues[T ebb.Element](t testing.TB, x ebb.Tensor, want ...T) {
	t.Helper()
	if got, err := ebb.ToSlice[T](x); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

// Holdings keeps the figures that come back to where they were if nothing leaks.
func Holdings(s ebb.Stats) ebb.Stats {
	return ebb.Stats{
		LiveTensors: s.LiveTensors, LiveBytes: s.LiveBytes,
		MappedBytes: s.MappedBytes, BorrowedBytes: s.BorrowedBytes, NativeHandles: s.NativeHandles,
	}
}

// ebb's own packages must free everything themselves, and a collection would hide it if they did not.
func init() { ebb.SetAutoCollect(false) }

// AutoCollect turns automatic collection back on for a test that does not run in parallel.
func AutoCollect(t testing.TB) {
	was := ebb.SetAutoCollect(true)
	t.Cleanup(func() { ebb.SetAutoCollect(was) })
}

// KeepCollecting runs collections back to back until the test ends, so that they fall
// at every moment of its work.
func KeepCollecting(t testing.TB) {
	var done atomic.Bool
	var collecting sync.WaitGroup
	collecting.Go(func() {
		for !done.Load() {
			ebb.Collect()
		}
	})
	t.Cleanup(func() {
		done.Store(true)
		collecting.Wait()
	})
}

// CheckHoldings fails the test if, after its later cleanups, the process holds other than it does now.
func CheckHoldings(t testing.TB) {
	t.Helper()
	before := Holdings(ebb.ReadStats())
	t.Cleanup(func() {
		t.Helper()
		if after := Holdings(ebb.ReadStats()); after != before {
			t.Errorf("leak: the process held %+v, and now holds %+v", before, after)
		}
	})
}

// Scope is CheckHoldings with a scope that closes with the test. Unlike ebbtest's, it is
// not tracked, so it is fast and its allocation counts are real.
func Scope(t testing.TB, opts ...ebb.Option) ebb.Scope {
	t.Helper()
	CheckHoldings(t)
	s := ebb.NewScope(opts...)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// IsAlone reports whether RunAlone started this process.
func IsAlone() bool { return os.Getenv("EBB_TEST_ALONE") != "" }

// RunAlone runs the test again in a process of its own, with more environment
// variables, and fails unless it passes there.
func RunAlone(t *testing.T, environment ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = slices.Concat(os.Environ(), []string{"EBB_TEST_ALONE=1", "GORACE=atexit_sleep_ms=0"}, environment)
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); strings.Contains(string(out), "--- SKIP: "+t.Name()+" ") {
		t.Skip("skipped in its own process")
	}
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("it did not pass in its own process: %v", err)
	}
}
