// Package gputest gives tests a GPU, under Vulkan's validation layer. Any message from the layer stops
// the device, and so fails the test.
//
// EBB_VULKAN_SDK names a folder with a loader, lavapipe and the layer, as .ci/install makes. Without
// it the tests are skipped or, if EBB_REQUIRE_GPU is set, fail. To test a real card too, leave it
// unset and set EBB_GPU.
package gputest

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// Configure sets the environment with which gpu.Open, here and in child processes, finds the device
// to test. If there is none, it ends the test.
func Configure(t testing.TB) {
	t.Helper()
	testkit.Must(t, configure())
	switch {
	case os.Getenv("EBB_GPU") != "":
	case os.Getenv("EBB_REQUIRE_GPU") != "":
		t.Fatal("EBB_REQUIRE_GPU is set, and neither EBB_VULKAN_SDK nor EBB_GPU is")
	default:
		t.Skip("set EBB_VULKAN_SDK or EBB_GPU to test on a GPU")
	}
}

var configure = sync.OnceValue(func() error {
	sdk := os.Getenv("EBB_VULKAN_SDK")
	if sdk == "" {
		return nil
	}
	drivers, err := filepath.Glob(filepath.Join(sdk, "share/vulkan/icd.d/lvp_icd.*.json"))
	if err != nil || len(drivers) == 0 {
		return &os.PathError{Op: "finding lavapipe in", Path: sdk, Err: os.ErrNotExist}
	}
	for name, value := range map[string]string{
		"EBB_GPU":                             "software",
		"EBB_VULKAN_LOADER":                   filepath.Join(sdk, "lib/libvulkan.so.1"),
		"EBB_VULKAN_VALIDATE":                 "1",
		"VK_DRIVER_FILES":                     drivers[0],
		"VK_LAYER_PATH":                       filepath.Join(sdk, "share/vulkan/explicit_layer.d"),
		"VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
	} {
		if _, isSet := os.LookupEnv(name); !isSet {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
})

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
