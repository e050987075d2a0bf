package onnx

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// elementTypes is in the order of ONNXTensorElementDataType.
var elementTypes = []elementType{
	{"undefined", 0}, {"float32", op.Float32}, {"uint8", op.Uint8}, {"int8", op.Int8}, {"uint16", 0}, {"int16", 0},
	{"int32", op.Int32}, {"int64", op.Int64}, {"string", 0}, {"bool", op.Bool}, {"float16", op.Float16},
	{"float64", op.Float64}, {"uint32", 0}, {"uint64", 0}, {"complex64", 0}, {"complex128", 0}, {"bfloat16", op.BFloat16},
}

type elementType struct {
	name  string
	dtype op.DType // 0 if ebb has none like it
}

// values makes OrtValues on ebb's memory.
var values = &native.Wrapper{
	Kind: &op.HandleKind{Free: func(value uintptr) { releaseValue.invoke(value) }},
	Wrap: wrap,
}

func wrap(a *op.Array) (uintptr, error) {
	if a.Len() > 0 && !a.IsDense() {
		return 0, op.Errorf(op.ErrShape, "ONNX Runtime has no strides: give it Contiguous of the tensor")
	}
	v := frames.Get().(*frame)
	defer frames.Put(v)
	for axis, size := range a.Dims() {
		v.shape[axis] = int64(size)
	}
	code := slices.IndexFunc(elementTypes, func(t elementType) bool { return t.dtype == a.DType })
	return createTensorWithDataAsOrtValue.get(cpuMemory, uintptr(a.Data), uintptr(a.Len()*a.DType.Size()),
		uintptr(unsafe.Pointer(&v.shape)), uintptr(a.Rank), uintptr(code))
}

// unwrap describes an OrtValue that the runtime made.
func unwrap(value uintptr) (op.Array, error) {
	info, err := getTensorTypeAndShape.get(value)
	if err != nil {
		return op.Array{}, err
	}
	defer releaseTensorTypeAndShapeInfo.invoke(info)
	dtype, shape, err := describe(info)
	if err != nil {
		return op.Array{}, err
	}
	data, err := getTensorMutableData.get(value)
	if err != nil {
		return op.Array{}, err
	}
	return native.Array(native.Pointer(data), dtype, shape)
}

// describe reads an OrtTensorTypeAndShapeInfo.
func describe(info uintptr) (op.DType, []int64, error) {
	code, err := getTensorElementType.get(info)
	if err != nil {
		return 0, nil, err
	}
	t := elementType{name: fmt.Sprint("ONNX's type ", code)}
	if code < uintptr(len(elementTypes)) {
		t = elementTypes[code]
	}
	if t.dtype == 0 {
		return 0, nil, unsupported("its elements are %s, which ebb lacks", t.name)
	}
	rank, err := getDimensionsCount.get(info)
	if err != nil {
		return 0, nil, err
	}
	if rank > op.MaxRank {
		return 0, nil, unsupported("it has %d axes, and a tensor has at most %d", rank, op.MaxRank)
	}
	shape := new([op.MaxRank]int64)
	return t.dtype, shape[:rank], getDimensions.call(info, uintptr(unsafe.Pointer(shape)), rank)
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}
