package mxnet

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// mx holds the functions of mxnet/c_api.h.
var mx struct {
	version, lastError, setThreads, setNumPy, operator, invoke native.Function
	fromDLPack, freeArray, loadArrays, data, shape, dtype      native.Function
	parseSymbol, freeSymbol, inferShapes, inferTypes           native.Function
	listInputs, listArguments, listOutputs                     native.Function
	newSymbol, compose                                         native.Function
	newCachedOp, invokeCachedOp, freeCachedOp                  native.Function
}

func bind(s *native.Symbols) (string, error) {
	s.Bind(&mx.version, "MXGetVersion")
	s.Bind(&mx.lastError, "MXGetLastError")
	s.Bind(&mx.setThreads, "MXSetNumOMPThreads")
	s.Bind(&mx.setNumPy, "MXSetIsNumpyShape")
	s.Bind(&mx.operator, "NNGetOpHandle")
	s.Bind(&mx.invoke, "MXImperativeInvoke")
	s.Bind(&mx.fromDLPack, "MXNDArrayFromDLPackEx")
	s.Bind(&mx.freeArray, "MXNDArrayFree")
	s.Bind(&mx.loadArrays, "MXNDArrayLoad")
	s.Bind(&mx.data, "MXNDArrayGetData")
	s.Bind(&mx.shape, "MXNDArrayGetShapeEx")
	s.Bind(&mx.dtype, "MXNDArrayGetDType")
	s.Bind(&mx.parseSymbol, "MXSymbolCreateFromJSON")
	s.Bind(&mx.newSymbol, "MXSymbolCreateAtomicSymbol")
	s.Bind(&mx.compose, "MXSymbolCompose")
	s.Bind(&mx.freeSymbol, "MXSymbolFree")
	s.Bind(&mx.inferShapes, "MXSymbolInferShapePartialEx")
	s.Bind(&mx.inferTypes, "MXSymbolInferType")
	s.Bind(&mx.listInputs, "NNSymbolListInputNames")
	s.Bind(&mx.listArguments, "MXSymbolListArguments")
	s.Bind(&mx.listOutputs, "MXSymbolListOutputs")
	s.Bind(&mx.newCachedOp, "MXCreateCachedOp")
	s.Bind(&mx.invokeCachedOp, "MXInvokeCachedOp")
	s.Bind(&mx.freeCachedOp, "MXFreeCachedOp")
	if err := s.Err(); err != nil {
		return "", err
	}
	var n int32
	mx.version.Call(uintptr(unsafe.Pointer(&n)))
	version := fmt.Sprintf("%d.%d.%d", n/10000, n/100%100, n%100)
	if n/100 != 109 {
		return "", fmt.Errorf("it is version %s, and ebb needs 1.9", version)
	}
	return version, nil
}

// check turns a call's result into an error. It must run on the thread that made the call.
func check(result uintptr) error {
	if int32(result) == 0 {
		return nil
	}
	var lines []string
	for line := range strings.Lines(native.GoString(mx.lastError.Call())) {
		line = strings.TrimSpace(line)
		if line != "" && !slices.ContainsFunc([]string{"Traceback", "Stack trace", "[bt]", "File "}, func(noise string) bool { return strings.HasPrefix(line, noise) }) {
			lines = append(lines, strings.TrimPrefix(line, "MXNetError: "))
		}
	}
	return fmt.Errorf("mxnet: %s", strings.Join(lines, " "))
}

func cStrings(list ...string) []*byte {
	pointers := make([]*byte, len(list))
	for i, s := range list {
		pointers[i] = native.CString(s)
	}
	return pointers
}

// A list is an array that MXNet lends until the thread's next call.
type list[T any] struct {
	count uint32
	first *T
}

func (l *list[T]) all() []T { return unsafe.Slice(l.first, l.count) }

func goStrings(l *list[uintptr]) (names []string) {
	for _, name := range l.all() {
		names = append(names, native.GoString(name))
	}
	return names
}

// dtypes is indexed by MXNet's type flags.
var dtypes = []op.DType{op.Float32, op.Float64, op.Float16, op.Uint8, op.Int32, op.Int8, op.Int64, op.Bool, 12: op.BFloat16}

func dtypeOf(flag int32) (op.DType, error) {
	if flag < 0 || int(flag) >= len(dtypes) || dtypes[flag] == 0 {
		return 0, op.Errorf(op.ErrDType, "ebb lacks MXNet's type %d", flag)
	}
	return dtypes[flag], nil
}

var arrays = native.Wrapper{Kind: &op.HandleKind{Free: func(h uintptr) { mx.freeArray.Call(h) }}, Wrap: wrap}

// A managedTensor is a DLManagedTensor of DLPack 0.2, in which a bool has one bit.
type managedTensor struct {
	data                              uintptr
	device, deviceID, rank            int32
	code, bits                        uint8
	lanes                             uint16
	shape                             *[op.MaxRank]int64
	strides, offset, context, deleter uintptr
}

// fits reports whether MXNet, which counts elements in 32 bits, can take a.
func fits(a *op.Array) bool { return a.Len() < math.MaxInt32 }

func wrap(a *op.Array) (uintptr, error) {
	const cpu, signed, unsigned, float, bfloat = 1, 0, 1, 2, 4
	if !a.IsDense() || !fits(a) || uintptr(a.Data)%uintptr(a.DType.Size()) != 0 {
		return 0, op.Errorf(op.ErrShape, "MXNet reads only dense, aligned tensors, such as Clone makes, of fewer than 2³¹ elements")
	}
	var t struct {
		managedTensor
		dims   [op.MaxRank]int64
		handle uintptr
	}
	t.managedTensor = managedTensor{data: uintptr(a.Data), device: cpu, rank: int32(a.Rank), code: float, bits: uint8(8 * a.DType.Size()), lanes: 1, shape: &t.dims}
	switch a.DType {
	case op.Int8, op.Int32, op.Int64:
		t.code = signed
	case op.Uint8:
		t.code = unsigned
	case op.Bool:
		t.code, t.bits = unsigned, 1
	case op.BFloat16:
		t.code = bfloat
	}
	for axis, size := range a.Dims() {
		t.dims[axis] = int64(size)
	}
	// A transient description is copied.
	const transient = 1
	err := check(mx.fromDLPack.Call(uintptr(unsafe.Pointer(&t)), transient, uintptr(unsafe.Pointer(&t.handle))))
	return t.handle, err
}

// describe returns the type and shape of an NDArray.
func describe(handle uintptr) (op.Array, error) {
	var dims list[int32]
	var flag int32
	mx.dtype.Call(handle, uintptr(unsafe.Pointer(&flag)))
	if err := check(mx.shape.Call(handle, uintptr(unsafe.Pointer(&dims.count)), uintptr(unsafe.Pointer(&dims.first)))); err != nil {
		return op.Array{}, err
	}
	dtype, err := dtypeOf(flag)
	if err != nil {
		return op.Array{}, err
	}
	if dims.count > op.MaxRank {
		return op.Array{}, op.Errorf(op.ErrShape, "an array has %d axes, and the limit is %d", int32(dims.count), op.MaxRank)
	}
	a := op.Array{DType: dtype}
	return a, a.SetDense(widen(dims.all())...)
}

func widen(sizes []int32) []int {
	shape := make([]int, len(sizes))
	for axis, size := range sizes {
		shape[axis] = int(size)
	}
	return shape
}

// settle returns the address of an NDArray's elements, having put them in row-major
// order if oneDNN left them in a layout of its own.
func settle(handle uintptr) (unsafe.Pointer, error) {
	var address uintptr
	err := check(mx.data.Call(handle, uintptr(unsafe.Pointer(&address))))
	return native.Pointer(address), err
}
