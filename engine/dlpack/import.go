package dlpack

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// Import returns a tensor on the memory of a DLManagedTensorVersioned*, which counts
// towards the budgets of s. It takes over the pointer even if it fails, and calls the
// deleter once, when the storage goes. It copies only memory that is read-only or has a
// negative stride, and reports a failure as operations do.
func Import(s ebb.Scope, managed uintptr) ebb.Tensor {
	if managed == 0 {
		return s.Fail(name, errNull)
	}
	m := (*versioned)(native.Pointer(managed))
	owner := own(managed, m.deleter)
	if m.major != majorVersion {
		err := fmt.Errorf("the tensor follows DLPack %d.%d, not %d; a DLManagedTensor goes to ImportLegacy", m.major, m.minor, majorVersion)
		owner.Free()
		return s.Fail(name, err)
	}
	return adopt(s, &m.tensor, owner, m.flags&readOnly != 0)
}

// ImportLegacy is [Import] for a DLManagedTensor*.
func ImportLegacy(s ebb.Scope, managed uintptr) ebb.Tensor {
	if managed == 0 {
		return s.Fail(name, errNull)
	}
	m := (*legacy)(native.Pointer(managed))
	return adopt(s, &m.tensor, own(managed, m.deleter), false)
}

const name = "dlpack.Import"

var errNull = errors.New("the pointer is null")

func own(managed, deleter uintptr) op.Handle {
	kind := &op.HandleKind{Free: func(managed uintptr) {
		if deleter != 0 {
			purego.SyscallN(deleter, managed)
		}
	}}
	return kind.Own(managed)
}

func adopt(s ebb.Scope, t *tensor, owner op.Handle, mustCopy bool) ebb.Tensor {
	a, reversed, err := t.describe()
	if err = cmp.Or(err, native.CheckDevice(s)); err != nil {
		owner.Free()
		return s.Fail(name, err)
	}
	if !mustCopy && reversed == 0 && a.Len() > 0 {
		return native.Core.Adopt(s, name, a, len(a.Bytes()), owner)
	}
	defer owner.Free()
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		x := native.Core.Copy(s, name, a)
		for axis := range a.Rank {
			if reversed.Has(axis) {
				x = s.Flip(x, axis)
			}
		}
		return x
	})
}

// describe gives an axis with a negative stride in reverse.
func (t *tensor) describe() (a op.Array, reversed op.AxisSet, err error) {
	switch {
	case t.deviceType != deviceCPU && t.deviceType != deviceCUDAHost && t.deviceType != deviceROCMHost:
		return a, 0, op.Errorf(errors.ErrUnsupported, "the tensor is on a device of type %d; move it to the host first", t.deviceType)
	case t.rank < 0 || t.rank > op.MaxRank:
		return a, 0, op.Errorf(op.ErrShape, "%d axes, and the limit is %d", t.rank, op.MaxRank)
	case t.rank > 0 && t.shape == 0:
		return a, 0, op.Errorf(op.ErrShape, "the tensor's shape is null")
	}
	dtype := op.Float32
	for dataTypeOf(dtype) != t.dtype {
		if dtype++; dtype == op.NumDTypes {
			return a, 0, op.Errorf(op.ErrDType, "ebb has no type with code %d, %d bits and %d lanes", t.dtype.code, t.dtype.bits, t.dtype.lanes)
		}
	}
	if a, err = native.Array(nil, dtype, t.list(t.shape)); err != nil || a.Len() == 0 {
		return a, 0, err
	}
	if t.data == 0 {
		return a, 0, errNull
	}
	first := t.data + uintptr(t.byteOffset)
	for axis, stride := range t.list(t.strides) {
		steps := int64(a.Shape[axis] - 1)
		if steps == 0 {
			continue
		}
		const maxReach = math.MaxInt64 >> 8 // so that the bytes of all axes add up within an int
		if stride > maxReach/steps || stride < -maxReach/steps {
			return a, 0, op.Errorf(op.ErrShape, "the stride of axis %d, %d, overflows", axis, stride)
		}
		if stride < 0 {
			stride, reversed = -stride, reversed|1<<axis
			first -= uintptr(stride*steps) * uintptr(dtype.Size())
		}
		a.Strides[axis] = int(stride)
	}
	a.Data = native.Pointer(first)
	return a, reversed, nil
}

// list returns the shape or the strides. Null strides are those of row-major order.
func (t *tensor) list(address uintptr) []int64 {
	if address == 0 {
		return nil
	}
	return unsafe.Slice((*int64)(native.Pointer(address)), t.rank)
}
