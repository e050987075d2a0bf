//go:build (linux || darwin) && !noengines

package native

import (
	"runtime"

	"github.com/ebitengine/purego"
)

// Open loads a shared library, whose symbols others do not see.
func Open(path string) (*Symbols, error) {
	// The loader keeps its last error for each thread, and purego reads that in a second call.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	library, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	return &Symbols{Path: path, library: library}, nil
}

// Close unloads the library, unless something else has it open.
func (s *Symbols) Close() error { return purego.Dlclose(s.library) }

func lookUp(library uintptr, name string) uintptr {
	address, _ := purego.Dlsym(library, name)
	return address
}
