//go:build unix

package vk

import (
	"runtime"

	"github.com/ebitengine/purego"
)

// Load opens the Vulkan loader, and returns its vkGetInstanceProcAddr.
func Load(path string) (*Function, error) {
	// The system keeps its last error for each thread, and purego reads that in a second call.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	library, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	f := &Function{Name: "vkGetInstanceProcAddr"}
	f.Address, err = purego.Dlsym(library, f.Name)
	return f, err
}
