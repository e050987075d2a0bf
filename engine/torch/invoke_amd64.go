//go:build !noasm && !windows

package torch

import "unsafe"

// A small operation makes several calls into C. Through purego they take a third of its time,
// because purego copies room for 32 arguments and needs reflection for a double. The functions here
// enter C in the same way, with fewer arguments. Nothing that they call calls back into Go, so the
// invocation can lie on the stack.

type invocation struct {
	function, result uintptr
	double           float64
	args             [10]uintptr
}

// trampoline is the address of the code in invoke_amd64.s.
var trampoline uintptr

//go:linkname cgocall runtime.cgocall
//go:noescape
func cgocall(function uintptr, arg unsafe.Pointer) int32

// raw calls a C function.
func raw(function uintptr, args ...uintptr) uintptr {
	call := invocation{function: function}
	copy(call.args[:], args)
	cgocall(trampoline, unsafe.Pointer(&call))
	return call.result
}

// rawWithAlpha calls a shim that takes two tensors, a double and a place for its result.
func rawWithAlpha(function uintptr, a, b tensor, alpha float64, result uintptr) int32 {
	call := invocation{function: function, double: alpha, args: [10]uintptr{uintptr(a), uintptr(b), result}}
	cgocall(trampoline, unsafe.Pointer(&call))
	return int32(call.result)
}
