package onnx

import (
	"fmt"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// A side is the functions that describe a session's inputs, or its outputs.
type side struct {
	noun                  string
	count, name, typeInfo function
}

var (
	inputSide  = side{"input", sessionGetInputCount, sessionGetInputName, sessionGetInputTypeInfo}
	outputSide = side{"output", sessionGetOutputCount, sessionGetOutputName, sessionGetOutputTypeInfo}
)

func (s side) ports(session uintptr) ([]native.Port, error) {
	count, err := s.count.get(session)
	if err != nil {
		return nil, err
	}
	ports := make([]native.Port, count)
	for i := range count {
		p := &ports[i]
		if p.Name, err = s.nameOf(session, i); err != nil {
			return nil, err
		}
		if err := s.describe(session, i, p); err != nil {
			return nil, fmt.Errorf("the %s %.200q: %w", s.noun, p.Name, err)
		}
	}
	return ports, nil
}

func (s side) nameOf(session, i uintptr) (string, error) {
	allocator, err := getAllocatorWithDefaultOptions.get()
	if err != nil {
		return "", err
	}
	name, err := s.name.get(session, i, allocator)
	if err != nil {
		return "", err
	}
	return native.GoString(name), allocatorFree.call(allocator, name)
}

// valueKinds is in the order of ONNXType.
var valueKinds = []string{"of an unknown kind", "a tensor", "a sequence", "a map", "opaque", "sparse", "optional"}

func (s side) describe(session, i uintptr, p *native.Port) error {
	typeInfo, err := s.typeInfo.get(session, i)
	if err != nil {
		return err
	}
	defer releaseTypeInfo.invoke(typeInfo)
	kind, err := getOnnxTypeFromTypeInfo.get(typeInfo)
	if err != nil {
		return err
	}
	if kind >= uintptr(len(valueKinds)) {
		kind = 0
	}
	if kind != 1 {
		return unsupported("it is %s, and must be a plain tensor", valueKinds[kind])
	}
	info, err := castTypeInfoToTensorInfo.get(typeInfo)
	if err != nil {
		return err
	}
	var shape []int64
	if p.DType, shape, err = describe(info); err != nil || len(shape) == 0 && !isScalar(info) {
		return err
	}
	symbols := new([op.MaxRank]uintptr)
	if err := getSymbolicDimensions.call(info, uintptr(unsafe.Pointer(symbols)), uintptr(len(shape))); err != nil {
		return err
	}
	p.Shape, p.Symbols = make([]int, len(shape)), make([]string, len(shape))
	for axis, size := range shape {
		p.Shape[axis], p.Symbols[axis] = int(max(size, -1)), native.GoString(symbols[axis])
	}
	return nil
}

// isScalar tells a port with no axes from one with any number. Older releases cannot.
func isScalar(info uintptr) bool {
	return release >= hasShapeRelease && uint8(tensorTypeAndShapeHasShape.invoke(info)) != 0
}
