package mxnet

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// An operator is one of MXNet's operations, with the names of its parameters.
type operator struct {
	handle func() (uintptr, error)
	keys   []*byte
}

func newOperator(name string, keys ...string) *operator {
	return &operator{sync.OnceValues(func() (uintptr, error) { return findOperator(name) }), cStrings(keys...)}
}

func findOperator(name string) (handle uintptr, err error) {
	err = check(mx.operator.Call(uintptr(unsafe.Pointer(native.CString(name))), uintptr(unsafe.Pointer(&handle))))
	return handle, err
}

// accepts reports whether MXNet can read the inputs of a call.
func accepts(c native.Call, types op.TypeSet) bool {
	for i := range c.In {
		if in := &c.In[i]; !types.Has(in.DType) || !fits(in) || uintptr(in.Data)%uintptr(in.DType.Size()) != 0 {
			return false
		}
	}
	return fits(&c.Out[0])
}

// isInline reports whether a call runs on its caller's thread. A reduction asks for
// scratch memory, and MXNet then keeps 5 MB of random generators for the thread.
func isInline(c *op.Call) bool { return native.IsSmall(c) && (c.Op < op.Sum || c.Op > op.ArgMin) }

// inline lets one such call run at a time. OpenBLAS ends the process if too many threads are inside it.
var inline sync.Mutex

// useTeam sets how many threads share the calling thread's next call.
func useTeam(large bool) {
	threads := 1
	if large {
		threads = team
	}
	mx.setThreads.Call(uintptr(threads))
}

// run writes the result of the operator into the call's output, which it sees as out.
// That has no address yet, and starts offset elements in.
func (o *operator) run(c native.Call, ins []op.Array, out op.Array, offset int, values ...string) error {
	handle, err := o.handle()
	if err == nil {
		err = c.Place()
	}
	if err != nil {
		return err
	}
	out.Data = unsafe.Add(c.Out[0].Data, offset*out.DType.Size())
	var call struct {
		inputs  [2]uintptr
		output  uintptr
		outputs *uintptr
		count   int32
	}
	call.outputs, call.count = &call.output, 1
	for i := range ins {
		if call.inputs[i], err = c.Operand(&arrays, &ins[i]); err != nil {
			return err
		}
	}
	if call.output, err = c.Operand(&arrays, &out); err != nil {
		return err
	}
	if isInline(c.Call) {
		inline.Lock()
		defer inline.Unlock()
	}
	useTeam(!native.IsSmall(c.Call))
	return check(mx.invoke.Call(handle, uintptr(len(ins)), uintptr(unsafe.Pointer(&call.inputs)),
		uintptr(unsafe.Pointer(&call.count)), uintptr(unsafe.Pointer(&call.outputs)),
		uintptr(len(values)), uintptr(unsafe.Pointer(unsafe.SliceData(o.keys))), uintptr(unsafe.Pointer(unsafe.SliceData(cStrings(values...))))))
}
