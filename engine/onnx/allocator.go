package onnx

import (
	"errors"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
)

// allocator is an OrtAllocator, followed by what its functions need.
//
// They are in assembly, because the runtime crashes on a null result and expects
// std::bad_alloc, which cannot be thrown through Go's frames. So alloc asks Go, and if
// refused it takes down its frame and jumps to operator new with an impossible size.
type allocator struct {
	version           uint32
	alloc, free, info uintptr

	onAlloc, onFree func(*request)
	memoryInfo      uintptr
	pthreadSelf     uintptr
	operatorNew     uintptr
}

// A request lies on the C stack.
type request struct{ size, thread, address uintptr }

var theAllocator allocator

// entryPoints has the addresses of alloc, free and info, on systems that have them.
var entryPoints [3]uintptr

func installAllocator(s *native.Symbols) error {
	if entryPoints[0] == 0 {
		return errors.New("ebb runs ONNX Runtime only on amd64 and arm64")
	}
	theAllocator = allocator{
		version: 17, // the last whose struct ends after info
		alloc:   entryPoints[0], free: entryPoints[1], info: entryPoints[2],
		onAlloc:     func(r *request) { r.address = pool.alloc(r.size, r.thread) },
		onFree:      func(r *request) { pool.free(r.address) },
		memoryInfo:  cpuMemory,
		pthreadSelf: s.Need("pthread_self"),
		operatorNew: s.Need("_Znwm"),
	}
	if err := s.Err(); err != nil {
		return err
	}
	return registerAllocator.call(env, uintptr(unsafe.Pointer(&theAllocator)))
}
