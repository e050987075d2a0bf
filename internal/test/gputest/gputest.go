// Package gputest gives tests a GPU, under Vulkan's validation layer. Any message from the layer stops
// the device, and so fails the test.
//
// EBB_VULKAN_SDK names a folder with a loader, lavapipe and the layer, as .ci/install makes. Without
// it the tests are skipped or, if EBB_REQUIRE_GPU is set, fail. To test a real card too, leave it
// unset and set EBB_GPU.
package gputest

import (
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/internal/test/gputest/sdk"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// Configure is sdk.Configure, for tests that open a device themselves or start a program that does.
func Configure(t testing.TB) {
	t.Helper()
	sdk.Configure(t)
}

// shared stays open, so that each shader is compiled only once.
var shared = sync.OnceValues(gpu.Open)

// Device returns the device that the tests of a process share. When the test ends, the device must
// still work, and hold what it holds now.
func Device(t testing.TB) gpu.Device {
	t.Helper()
	Configure(t)
	d, err := shared()
	testkit.Must(t, err)
	before := testkit.Holdings(ebb.ReadStatsOn(d))
	t.Cleanup(func() {
		t.Helper()
		if err := d.Wait(); err != nil {
			t.Error(err)
		}
		if after := testkit.Holdings(ebb.ReadStatsOn(d)); after != before {
			t.Errorf("leak: %s held %+v, and now holds %+v", d.Name(), before, after)
		}
	})
	return d
}

// Scope is testkit.Scope on that device.
func Scope(t testing.TB, opts ...ebb.Option) ebb.Scope {
	t.Helper()
	return testkit.Scope(t, append([]ebb.Option{ebb.WithDevice(Device(t))}, opts...)...)
}

// WantNoFallback fails the test if an operation of s or its descendants has run on the CPU.
func WantNoFallback(t testing.TB, s ebb.Scope) {
	t.Helper()
	if stats := s.Stats(); stats.FallbackOps != 0 || stats.NativeOps == 0 {
		t.Errorf("%d operations ran on %s, and %d on the cpu", stats.NativeOps, s.Device().Name(), stats.FallbackOps)
	}
}
