package tensorflow

import (
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// alignment is what TensorFlow's kernels need. TF_NewTensor copies other memory
// without a word, and the copy would not see later writes.
const alignment = 64

// dataTypes holds the values of TF_DataType.
var dataTypes = [op.NumDTypes]uintptr{
	op.Float32: 1, op.Float64: 2, op.Int32: 3, op.Uint8: 4, op.Int8: 6, op.Int64: 9, op.Bool: 10, op.BFloat16: 14, op.Float16: 19,
}

// dtypeOf returns 0 for a type that ebb lacks.
func dtypeOf(dataType int32) op.DType {
	return op.DType(max(slices.Index(dataTypes[:], uintptr(dataType)), 0))
}

// Sessions take TF_Tensors, and eager operations take TFE_TensorHandles.
var (
	tensors = native.Wrapper{Kind: &op.HandleKind{Free: func(t uintptr) { tf.deleteTensor.Call(t) }}, Wrap: wrapTensor}
	handles = native.Wrapper{Kind: &op.HandleKind{Free: func(h uintptr) { tf.deleteHandle.Call(h) }}, Wrap: wrapHandle}
)

func isAligned(a *op.Array) bool { return uintptr(a.Data)%alignment == 0 }

func dimsOf(a *op.Array) *[op.MaxRank]int64 {
	var dims [op.MaxRank]int64
	for axis, size := range a.Dims() {
		dims[axis] = int64(size)
	}
	return &dims
}

// wrapTensor makes a tensor that does not own its memory. TensorFlow writes a result
// over an input only if the input does, so ebb's memory is never changed.
func wrapTensor(a *op.Array) (uintptr, error) {
	if a.Len() == 0 {
		return copyTensor(a)
	}
	if !a.IsDense() || !isAligned(a) {
		return 0, op.Errorf(op.ErrShape, "TensorFlow reads only dense memory at a multiple of %d bytes; Clone the tensor", alignment)
	}
	// The deallocator cannot be NULL, and TF_Version does nothing with its arguments.
	return made(a, tf.newTensor.Call(dataTypes[a.DType], uintptr(unsafe.Pointer(dimsOf(a))), uintptr(a.Rank),
		uintptr(a.Data), uintptr(len(a.Bytes())), uintptr(tf.version), 0))
}

// copyTensor makes a tensor with memory of its own.
func copyTensor(a *op.Array) (uintptr, error) {
	size := a.Len() * a.DType.Size()
	t, err := made(a, tf.allocateTensor.Call(dataTypes[a.DType], uintptr(unsafe.Pointer(dimsOf(a))), uintptr(a.Rank), uintptr(size)))
	if err == nil && size > 0 {
		a.Gather(unsafe.Slice((*byte)(native.Pointer(tf.tensorData.Call(t))), size), a.Bytes(), 0)
	}
	return t, err
}

func made(a *op.Array, tensor uintptr) (uintptr, error) {
	if tensor == 0 {
		return 0, op.Errorf(op.ErrShape, "TensorFlow made no tensor of %s", op.Describe(a.DType, &a.Layout))
	}
	return tensor, nil
}

func wrapHandle(a *op.Array) (uintptr, error) {
	t, err := wrapTensor(a)
	if err != nil {
		return 0, err
	}
	defer tf.deleteTensor.Call(t)
	s := takeStatus()
	defer s.giveBack()
	if h := tf.newHandle.Call(t, uintptr(s)); h != 0 {
		return h, nil
	}
	return 0, s.err()
}

// arrayOf describes the memory of a TF_Tensor.
func arrayOf(tensor uintptr) (op.Array, error) {
	shape := make([]int64, int32(tf.numDims.Call(tensor)))
	for axis := range shape {
		shape[axis] = int64(tf.dim.Call(tensor, uintptr(axis)))
	}
	dataType := int32(tf.tensorType.Call(tensor))
	if dtypeOf(dataType) == 0 {
		return op.Array{}, op.Errorf(op.ErrDType, "TensorFlow returned %s, which ebb lacks", typeName(dataType))
	}
	a, err := native.Array(nil, dtypeOf(dataType), shape)
	if err == nil && a.Len() > 0 {
		a.Data = native.Pointer(tf.tensorData.Call(tensor))
	}
	return a, err
}
