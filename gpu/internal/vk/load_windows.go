package vk

import (
	"path/filepath"

	"golang.org/x/sys/windows"
)

// Load opens the Vulkan loader, and returns its vkGetInstanceProcAddr.
func Load(path string) (*Function, error) {
	// A bare name must not be found in the working folder.
	flags := uintptr(windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if filepath.IsAbs(path) {
		flags |= windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
	}
	library, err := windows.LoadLibraryEx(path, 0, flags)
	if err != nil {
		return nil, err
	}
	f := &Function{Name: "vkGetInstanceProcAddr"}
	f.Address, err = windows.GetProcAddress(library, f.Name)
	return f, err
}
