package op

import (
	"sync/atomic"
	"unsafe"
)

// A HandleKind is one type of object in a native engine.
type HandleKind struct {
	// Free may run on any goroutine, with the lock of the handle's storage held.
	Free func(value uintptr)
}

// A Handle is a native object that ebb must free exactly once.
type Handle struct {
	Kind  *HandleKind
	Value uintptr
}

var liveHandles atomic.Int64

// Own starts counting an object that the engine has just made.
func (k *HandleKind) Own(value uintptr) Handle {
	liveHandles.Add(1)
	return Handle{k, value}
}

// Free frees the object. The zero Handle has none.
func (h Handle) Free() {
	if h.Kind != nil {
		h.Kind.Free(h.Value)
		liveHandles.Add(-1)
	}
}

// LiveHandles returns the number of handles that are owned and not yet freed.
func LiveHandles() int64 { return liveHandles.Load() }

// A Native engine decides where its results go: the Data of a new output is nil
// until the engine has asked the call's Host, a NativeHost, for a place.
type Native interface {
	Engine
	IsNative()
}

// AlignmentOf returns the number of bytes at a multiple of which e can read a type.
func AlignmentOf(e Engine, d DType) int {
	if picky, ok := e.(interface{ Alignment(DType) int }); ok {
		return picky.Alignment(d)
	}
	return 1
}

// A ModelRunner runs a Model call, and places its results as a Native engine does.
type ModelRunner interface{ RunModel(c *Call) error }

// A Kernel is Go code that runs a Model call. It fills the outputs, which are dense, overlap no input
// and may be empty. On a device, it gets copies in the host's memory.
type Kernel func(*Call) error

// RunModel implements ModelRunner.
func (k Kernel) RunModel(c *Call) error {
	if err := c.Host.(NativeHost).Allocate(); err != nil {
		return err
	}
	return k(c)
}

// A NativeHost ties an engine's objects and memory to storage. Only one goroutine
// at a time may use it.
type NativeHost interface {
	Host
	// Handle returns an object that was kept for exactly this array, or 0.
	Handle(kind *HandleKind, a *Array) uintptr
	// Keep takes over an object that describes a. It lives at least until the call
	// ends, and at most as long as the memory.
	Keep(h Handle, a *Array)

	// Reuse places the outputs that need no allocation, and reports whether all have a place.
	Reuse() bool
	// Place gives every output a place.
	Place() error
	// Allocate is Place for a kernel that may refuse its inputs part of the way through. It
	// gives new memory, so that the destination of an assignment stays as it was.
	Allocate() error
	// Charge charges the budget for the outputs that have no place, before the engine allocates them.
	Charge() error
	// Adopt makes dense memory, which owner keeps alive, the value of output i of c.
	// It copies only if the output has a place already, or the memory is an input's.
	// It takes over owner even if it fails.
	Adopt(c *Call, i int, data unsafe.Pointer, owner Handle) error

	// Count notes that the call ran natively, or on the built-in engine.
	Count(native bool)
}

// Overlaps reports whether the stretches of memory that a and b span meet.
func (a *Array) Overlaps(b *Array) bool {
	aFrom, aBytes := uintptr(a.Data), uintptr(a.Span()*a.DType.Size())
	bFrom, bBytes := uintptr(b.Data), uintptr(b.Span()*b.DType.Size())
	return aBytes > 0 && bBytes > 0 && aFrom < bFrom+bBytes && bFrom < aFrom+aBytes
}

// Bytes returns the memory from the first element to the last.
func (a *Array) Bytes() []byte {
	if a.Data == nil {
		return nil
	}
	return unsafe.Slice((*byte)(a.Data), a.Span()*a.DType.Size())
}
