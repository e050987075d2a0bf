package native

import "github.com/ebitengine/purego"

// A Function is the address of a C function whose arguments are integers and pointers.
type Function uintptr

// Call calls the function. A pointer that is converted in the call stays valid until it returns.
//
//go:uintptrescapes
func (f Function) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}

// Bind sets f to the function with a name, as Need finds it.
func (s *Symbols) Bind(f *Function, name string) { *f = Function(s.Need(name)) }
