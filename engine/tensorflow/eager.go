package tensorflow

import (
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// eagerContext is the process's TFE_Context.
var eagerContext uintptr

func startContext(threads int) error {
	s, options, config := takeStatus(), tf.newContextOptions.Call(), configProto(threads)
	defer s.giveBack()
	defer tf.deleteContextOptions.Call(options)
	tf.setContextConfig.Call(options, uintptr(unsafe.Pointer(&config[0])), uintptr(len(config)), uintptr(s))
	if err := s.err(); err != nil {
		return err
	}
	eagerContext = tf.newContext.Call(options, uintptr(s))
	return s.err()
}

// An operator is one of TensorFlow's operations, with its attributes set.
type operator struct {
	name  *byte
	flags []*byte // the attributes that are true
}

func newOperator(name string, flags ...string) operator {
	o := operator{name: native.CString(name)}
	for _, flag := range flags {
		o.flags = append(o.flags, native.CString(flag))
	}
	return o
}

// A run is one call on its way through TensorFlow. After an error its methods do
// nothing, and finish returns the error.
type run struct {
	native.Call
	status status
	err    error
}

// start charges the budget for the result, unless TensorFlow cannot read an input in place.
func start(c native.Call) run {
	r := run{Call: c, status: takeStatus()}
	for i := range c.In {
		if !isAligned(&c.In[i]) {
			r.err = native.ErrFallback
			return r
		}
	}
	r.err = c.Charge()
	return r
}

// operand returns the handle for a dense layout of an input's memory.
func (r *run) operand(a *op.Array) (handle uintptr) {
	if r.err == nil {
		handle, r.err = r.Operand(&handles, a)
	}
	return handle
}

// constant returns a handle on a small array, which lasts until the call ends.
func constant[T int32 | int64 | float32 | float64](r *run, dtype op.DType, rank int, values ...T) uintptr {
	var memory []byte
	if r.err == nil {
		memory, r.err = r.Workspace(len(values) * dtype.Size())
	}
	if r.err != nil {
		return 0
	}
	a := op.Array{Data: unsafe.Pointer(&memory[0]), DType: dtype}
	copy(unsafe.Slice((*T)(a.Data), len(values)), values)
	a = native.Shaped(&a, []int{len(values)}[:rank]...)
	return r.operand(&a)
}

func (r *run) vector(values ...int32) uintptr { return constant(r, op.Int32, 1, values...) }

// scalar takes one of the wide types.
func (r *run) scalar(dtype op.DType, v float64) uintptr {
	switch dtype {
	case op.Float32:
		return constant(r, dtype, 0, float32(v))
	case op.Int32:
		return constant(r, dtype, 0, int32(int64(v)))
	case op.Int64:
		return constant(r, dtype, 0, int64(v))
	}
	return constant(r, dtype, 0, v)
}

func (r *run) ok() bool {
	r.err = r.status.err()
	return r.err == nil
}

// execute returns the result of an operator, which the caller must free.
func (r *run) execute(o operator, inputs []uintptr) op.Handle {
	if r.err != nil {
		return op.Handle{}
	}
	s := uintptr(r.status)
	operation := tf.newOp.Call(eagerContext, uintptr(unsafe.Pointer(o.name)), s)
	if operation == 0 {
		r.ok()
		return op.Handle{}
	}
	defer tf.deleteOp.Call(operation)
	for _, input := range inputs {
		if tf.addInput.Call(operation, input, s); !r.ok() {
			return op.Handle{}
		}
	}
	for _, flag := range o.flags {
		tf.setBool.Call(operation, uintptr(unsafe.Pointer(flag)), 1)
	}
	results := &struct {
		handle uintptr
		count  int32
	}{count: 1}
	tf.execute.Call(operation, uintptr(unsafe.Pointer(&results.handle)), uintptr(unsafe.Pointer(&results.count)), s)
	if !r.ok() {
		return op.Handle{}
	}
	return handles.Kind.Own(results.handle)
}

// step runs an operator whose result is as large as the call's, and lasts until it ends.
func (r *run) step(o operator, inputs ...uintptr) uintptr {
	if r.err == nil {
		// This memory is never touched. It stands for TensorFlow's in the budget.
		_, r.err = r.Temp(r.Out[0].Len() * r.Out[0].DType.Size())
	}
	result := r.execute(o, inputs)
	if r.err == nil {
		r.Keep(result, &op.Array{})
	}
	return result.Value
}

// finish runs the last operator, and adopts its result.
func (r *run) finish(o operator, inputs ...uintptr) error {
	defer r.status.giveBack()
	owner := r.execute(o, inputs)
	if r.err != nil {
		return r.err
	}
	result := op.Array{DType: dtypeOf(int32(tf.handleType.Call(owner.Value)))}
	result = native.Shaped(&result, int(tf.handleLen.Call(owner.Value, uintptr(r.status))))
	if result.Data = native.Pointer(tf.handleData.Call(owner.Value, uintptr(r.status))); !r.ok() {
		owner.Free()
		return r.err
	}
	return r.Adopt(0, result, owner)
}
