//go:build !noengines

package native

import "github.com/ebitengine/purego"

// Call calls the function. A pointer that is converted in the call stays valid until it returns.
//
//go:uintptrescapes
func (f Function) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}

// Register makes the Go function that target points to call f, which may take floats.
func (f Function) Register(target any) { purego.RegisterFunc(target, uintptr(f)) }
