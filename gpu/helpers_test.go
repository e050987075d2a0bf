package gpu_test

import (
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

const (
	kibibyte = 1 << 10
	mebibyte = 1 << 20
)

// gpuAndCPU returns two scopes that close together.
func gpuAndCPU(t testing.TB) (g, c ebb.Scope) {
	t.Helper()
	d, root := gputest.Device(t), testkit.Scope(t)
	return root.Child(ebb.WithDevice(d)), root.Child()
}

// onesOf returns a float32 vector of the given size in bytes.
func onesOf(s ebb.Scope, bytes int) ebb.Tensor { return s.Ones(ebb.Float32, bytes/4) }

func wantEqual[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// traffic returns the submissions and waits of f, which starts on an idle device.
func traffic(t testing.TB, s ebb.Scope, f func()) [2]int64 {
	t.Helper()
	d := s.Device().(gpu.Device)
	if err := d.Wait(); err != nil {
		t.Fatal(err)
	}
	before := d.Counters()
	f()
	after := d.Counters()
	return [2]int64{after.Submissions - before.Submissions, after.Waits - before.Waits}
}
