package torch

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// A tensor is an AtenTensorHandle.
type tensor uintptr

var tensors = &op.HandleKind{Free: func(handle uintptr) { raw(api.free, handle) }}

// A caller calls libtorch from one thread. After its first error its methods do nothing,
// so a formula needs one check. It comes from a pool, and so lies on the heap, where the
// fields that it lends to C stay put.
type caller struct {
	err   error
	temps []tensor // freed by end

	returned       uintptr
	stack          [16]uintptr // of StableIValues
	handles        []uintptr   // of a model's inputs and results
	name           []byte
	sizes, strides [op.MaxRank]int
}

var callers = sync.Pool{New: func() any { return new(caller) }}

func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// invoke calls a function that returns a status.
func (c *caller) invoke(function uintptr, args ...uintptr) {
	if c.err == nil {
		c.check(int32(raw(function, args...)))
	}
}

func (c *caller) check(status int32) {
	if status == 0 {
		return
	}
	text := "an operation failed; this version of libtorch writes why to standard error"
	if api.lastError != 0 {
		text = strings.TrimSpace(native.GoString(raw(api.lastError)))
	}
	c.err = errors.New("torch: " + text)
}

func (c *caller) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// result is where a function may write a value of up to 8 bytes.
func (c *caller) result() uintptr {
	c.returned = 0
	return address(&c.returned)
}

// get returns what a function writes to its last parameter.
func (c *caller) get(function, arg uintptr) uintptr {
	c.invoke(function, arg, c.result())
	return c.returned
}

// temp has end free a new handle.
func (c *caller) temp(handle uintptr) tensor {
	if c.err != nil {
		return 0
	}
	c.temps = append(c.temps, tensor(tensors.Own(handle).Value))
	return tensor(handle)
}

// keep takes a handle back from end.
func (c *caller) keep(t tensor) op.Handle {
	last := len(c.temps) - 1
	c.temps[slices.Index(c.temps, t)] = c.temps[last]
	c.temps = c.temps[:last]
	return op.Handle{Kind: tensors, Value: uintptr(t)}
}

// end frees the temporary handles, and returns the first error.
func (c *caller) end() error {
	for _, t := range c.temps {
		op.Handle{Kind: tensors, Value: uintptr(t)}.Free()
	}
	err := c.err
	c.temps, c.err = c.temps[:0], nil
	return err
}

// some is an optional argument that is present. An absent one is nil.
type some struct{ value any }

// A spent handle is an argument that the dispatcher may consume.
type spent uintptr

// call runs an operator of ATen, as in "mul.out", and returns its first result. It
// takes every argument of the schema, none of which can be a Scalar.
func (c *caller) call(operator string, args ...any) tensor {
	return c.callFor(1, operator, args...)[0]
}

// callFor is call for an operator with up to three results.
func (c *caller) callFor(count int, operator string, args ...any) (results [3]tensor) {
	if c.err != nil {
		return results
	}
	for i, arg := range args {
		c.stack[i] = c.box(arg)
	}
	name, overload, _ := strings.Cut(operator, ".")
	c.name = append(append(append(c.name[:0], "aten::"...), name...), 0)
	second := len(c.name)
	c.name = append(append(c.name, overload...), 0)
	c.invoke(api.dispatch, address(&c.name[0]), address(&c.name[second]), address(&c.stack), schemaVersion)
	for i := range count {
		results[i] = c.temp(c.stack[i])
	}
	return results
}

// box makes a StableIValue, which the dispatcher consumes.
func (c *caller) box(arg any) uintptr {
	switch v := arg.(type) {
	case nil:
		return 0
	case tensor:
		return c.get(api.share, uintptr(v))
	case spent:
		return uintptr(v)
	case int:
		return uintptr(v)
	case float64:
		return uintptr(math.Float64bits(v))
	case bool:
		if v {
			return 1
		}
		return 0
	case op.DType:
		return uintptr(api.dtypes[v])
	case string:
		c.name = append(c.name[:0], v...)
		c.invoke(api.newString, address(&c.name[0]), uintptr(len(v)), c.result())
		return c.returned
	case []int:
		list := c.get(api.newList, uintptr(len(v)))
		for _, item := range v {
			c.invoke(api.pushBack, list, uintptr(item))
		}
		return list
	case []tensor:
		list := c.get(api.newList, uintptr(len(v)))
		for _, item := range v {
			c.invoke(api.pushBack, list, c.get(api.share, uintptr(item)))
		}
		return list
	case some:
		return c.optional(c.box(v.value))
	}
	panic("torch: an argument's type has no StableIValue")
}

func (c *caller) optional(value uintptr) (box uintptr) {
	if api.newBox == 0 {
		box = raw(api.operatorNew, unsafe.Sizeof(value))
	} else {
		c.invoke(api.newBox, c.result())
		box = c.returned
	}
	if box != 0 {
		*(*uintptr)(native.Pointer(box)) = value
	}
	return box
}

// noIndex is the device index -1, which the processor has.
const noIndex = ^uintptr(0)

// wrap returns a new handle on memory that libtorch does not own.
func (c *caller) wrap(a *op.Array) uintptr {
	c.sizes, c.strides = a.Shape, a.Strides
	// Kernels choose their path by strides that mean nothing to ebb.
	for axis, next := a.Rank-1, 1; axis >= 0; axis-- {
		if c.sizes[axis] == 1 {
			c.strides[axis] = next
		}
		next = max(c.sizes[axis]*c.strides[axis], 1)
	}
	c.invoke(api.fromBlob, uintptr(a.Data), uintptr(a.Rank), address(&c.sizes), address(&c.strides), 0,
		uintptr(api.dtypes[a.DType]), uintptr(api.cpu), noIndex, c.result())
	return c.returned
}

// allocate returns a dense temporary that holds garbage.
func (c *caller) allocate(dtype op.DType, shape ...int) tensor {
	var l op.Layout
	c.fail(l.SetDense(shape...))
	c.sizes, c.strides = l.Shape, l.Strides
	c.invoke(api.empty, uintptr(l.Rank), address(&c.sizes), address(&c.strides),
		uintptr(api.dtypes[dtype]), uintptr(api.cpu), noIndex, c.result())
	return c.temp(c.returned)
}

func (c *caller) copy(dst, src tensor) { c.invoke(api.copy, uintptr(dst), uintptr(src), 0) }

// cast returns t itself, under a new handle, if it has the type already.
func (c *caller) cast(t tensor, dtype op.DType) tensor {
	return c.call("to.dtype", t, dtype, false, false, nil)
}

func (c *caller) isDense(t tensor) bool { return c.get(api.isContiguous, uintptr(t))&0xff != 0 }

// describe returns the address, type and shape of a tensor, as if it were dense.
func (c *caller) describe(t tensor) (a op.Array) {
	code, rank := int32(c.get(api.dtype, uintptr(t))), c.get(api.rank, uintptr(t))
	data, sizes := c.get(api.data, uintptr(t)), c.get(api.sizes, uintptr(t))
	if c.err != nil {
		return a
	}
	dtype := slices.Index(api.dtypes[op.Float32:], code)
	if dtype < 0 {
		c.fail(fmt.Errorf("torch: %w: ebb has none for libtorch's number %d", op.ErrDType, code))
		return a
	}
	a, c.err = native.Array(native.Pointer(data), op.Float32+op.DType(dtype), unsafe.Slice((*int64)(native.Pointer(sizes)), rank))
	return a
}
