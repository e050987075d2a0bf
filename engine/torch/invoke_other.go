//go:build !amd64 || noasm || windows

package torch

import (
	"sync"

	"github.com/ebbml/ebb/engine/internal/native"
)

// raw calls a C function.
func raw(function uintptr, args ...uintptr) uintptr {
	return native.Function(function).Call(args...)
}

type alphaShim func(a, b tensor, alpha float64, result uintptr) int32

var alphaShims sync.Map // by address

// rawWithAlpha calls a shim that takes two tensors, a double and a place for its result.
func rawWithAlpha(function uintptr, a, b tensor, alpha float64, result uintptr) int32 {
	shim, ok := alphaShims.Load(function)
	if !ok {
		var registered alphaShim
		native.Function(function).Register(&registered)
		shim, _ = alphaShims.LoadOrStore(function, registered)
	}
	return shim.(alphaShim)(a, b, alpha, result)
}
