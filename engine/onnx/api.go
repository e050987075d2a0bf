package onnx

import (
	"errors"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// A function is a place in the table OrtApi of onnxruntime_c_api.h, and has that
// field's name. Releases only ever append to the table.
type function uintptr

const (
	getErrorCode                   function = 1
	getErrorMessage                function = 2
	createEnv                      function = 3
	createSession                  function = 7
	runSession                     function = 9 // Run
	createSessionOptions           function = 10
	disableMemPattern              function = 17
	disableCPUMemArena             function = 19
	setIntraOpNumThreads           function = 24
	sessionGetInputCount           function = 30
	sessionGetOutputCount          function = 31
	sessionGetInputTypeInfo        function = 33
	sessionGetOutputTypeInfo       function = 34
	sessionGetInputName            function = 36
	sessionGetOutputName           function = 37
	createRunOptions               function = 39
	runOptionsSetTerminate         function = 46
	createTensorWithDataAsOrtValue function = 49
	getTensorMutableData           function = 51
	castTypeInfoToTensorInfo       function = 55
	getOnnxTypeFromTypeInfo        function = 56
	getTensorElementType           function = 60
	getDimensionsCount             function = 61
	getDimensions                  function = 62
	getSymbolicDimensions          function = 63
	getTensorTypeAndShape          function = 65
	createCPUMemoryInfo            function = 69
	allocatorFree                  function = 76
	getAllocatorWithDefaultOptions function = 78
	releaseStatus                  function = 93
	releaseSession                 function = 95
	releaseValue                   function = 96
	releaseRunOptions              function = 97
	releaseTypeInfo                function = 98
	releaseTensorTypeAndShapeInfo  function = 99
	releaseSessionOptions          function = 100
	addSessionConfigEntry          function = 130
	registerAllocator              function = 176
	tensorTypeAndShapeHasShape     function = 390 // since hasShapeRelease
)

// Releases, by their minor numbers, which are also the versions of their tables.
const (
	oldestRelease       = 20
	hasShapeRelease     = 24
	spinDurationRelease = 26
)

// table is the OrtApi.
var table unsafe.Pointer

func entry(table unsafe.Pointer, i function) uintptr {
	return *(*uintptr)(unsafe.Add(table, uintptr(i)*unsafe.Sizeof(uintptr(0))))
}

// A frame holds what a call points to. It is pooled, since arguments that are listed
// in a call of SyscallN, and the variables that they point to, go on the heap.
type frame struct {
	args   [8]uintptr
	shape  [op.MaxRank]int64
	result uintptr
}

var frames = sync.Pool{New: func() any { return new(frame) }}

// syscall calls a C function. An argument that is the address of Go memory must be
// on the heap, and be kept alive by the caller.
func syscall(function uintptr, args ...uintptr) uintptr {
	f := frames.Get().(*frame)
	defer frames.Put(f)
	return native.Function(function).Call(f.args[:copy(f.args[:], args)]...)
}

// invoke is syscall for a function of the table.
func (f function) invoke(args ...uintptr) uintptr { return syscall(entry(table, f), args...) }

// call invokes a function that returns a status, and may be given any Go memory.
//
//go:uintptrescapes
func (f function) call(args ...uintptr) error { return check(f.invoke(args...)) }

// get invokes a function whose last argument, after args, is where it puts one word.
func (f function) get(args ...uintptr) (uintptr, error) {
	out := frames.Get().(*frame)
	defer frames.Put(out)
	out.result = 0 // some write only half of it
	err := check(f.invoke(append(append(out.args[:0], args...), uintptr(unsafe.Pointer(&out.result)))...))
	return out.result, err
}

// check frees an OrtStatus, and returns what it said.
func check(status uintptr) error {
	if status == 0 {
		return nil
	}
	defer releaseStatus.invoke(status)
	return &runtimeError{int32(getErrorCode.invoke(status)), strings.TrimSpace(native.GoString(getErrorMessage.invoke(status)))}
}

// A runtimeError is an OrtStatus.
type runtimeError struct {
	code    int32
	message string
}

// Values of OrtErrorCode.
const (
	codeInvalidArgument = 2
	codeInvalidProtobuf = 7
	codeNotImplemented  = 9
)

func (e *runtimeError) Error() string { return e.message }

// Is lets a model that needs a kernel which the runtime lacks be told from a bad one.
func (e *runtimeError) Is(target error) bool {
	return e.code == codeNotImplemented && target == errors.ErrUnsupported
}
