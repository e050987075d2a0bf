package dlpack

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// Export returns a DLManagedTensorVersioned* on the memory of t. The storage stays, and is
// counted, until the consumer calls the deleter, from any thread: t and its scope may go
// first. If no consumer takes the pointer, call [Discard].
func Export(t ebb.Tensor) (managed uintptr, err error) {
	e, err := newExport(t)
	if err != nil {
		return 0, err
	}
	return e.publish(unsafe.Pointer(&e.versioned)), nil
}

// ExportLegacy is [Export] for a DLManagedTensor*.
func ExportLegacy(t ebb.Tensor) (managed uintptr, err error) {
	e, err := newExport(t)
	if err != nil {
		return 0, err
	}
	return e.publish(unsafe.Pointer(&e.legacy)), nil
}

// Discard is the deleter of what [Export] and [ExportLegacy] return. It ignores other pointers.
func Discard(managed uintptr) {
	if e, found := exports.LoadAndDelete(managed); found {
		op.Handle{Kind: &e.(*export).kind}.Free()
	}
}

// An export is what a consumer reads. It lies on the Go heap, pinned.
type export struct {
	versioned      versioned
	legacy         legacy
	shape, strides [op.MaxRank]int64
	pinner         runtime.Pinner
	kind           op.HandleKind
}

var (
	exports sync.Map // by the pointer that was handed out
	// A process has a fixed number of callbacks, so all exports share one.
	deleter = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(managed uintptr) uintptr { Discard(managed); return 0 })
	})
)

func newExport(t ebb.Tensor) (*export, error) {
	a, unpin, err := native.Core.Pin(t)
	if err != nil {
		return nil, fmt.Errorf("dlpack: %w", err)
	}
	e := new(export)
	e.kind.Free = func(uintptr) {
		e.pinner.Unpin()
		unpin()
	}
	if a.Len() == 0 {
		a.Data = nil
	} else {
		e.pinner.Pin(a.Data) // which may be a borrowed slice
	}
	if a.IsDense() {
		_ = a.SetDense(a.Dims()...) // some consumers compare the strides of axes of size 1 too
	}
	for axis, size := range a.Dims() {
		e.shape[axis], e.strides[axis] = int64(size), int64(a.Strides[axis])
	}
	described := tensor{
		data: uintptr(a.Data), deviceType: deviceCPU, rank: int32(a.Rank), dtype: dataTypeOf(a.DType),
		shape: uintptr(unsafe.Pointer(&e.shape)), strides: uintptr(unsafe.Pointer(&e.strides)),
	}
	e.legacy = legacy{tensor: described, deleter: deleter()}
	e.versioned = versioned{major: majorVersion, tensor: described, deleter: deleter()}
	if a.Repeats() {
		e.versioned.flags = readOnly
	}
	return e, nil
}

func (e *export) publish(managed unsafe.Pointer) uintptr {
	e.pinner.Pin(e)
	e.kind.Own(0)
	exports.Store(uintptr(managed), e)
	return uintptr(managed)
}
