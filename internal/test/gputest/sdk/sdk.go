// Package sdk finds the Vulkan driver for tests. It is apart from gputest so that the packages under
// gpu can use it.
package sdk

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// Configure sets the environment with which gpu.Open, here and in child processes, finds the device
// to test. If there is none, it ends the test.
func Configure(t testing.TB) {
	t.Helper()
	if err := configure(); err != nil {
		t.Fatal(err)
	}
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
