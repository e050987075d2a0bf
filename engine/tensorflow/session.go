package tensorflow

import (
	"runtime"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// sessionThreads bounds the threads that wait in TF_SessionRun, which leaves the
// work to TensorFlow's own.
var sessionThreads = native.NewThreads(4 * runtime.GOMAXPROCS(0))

func (m *model) run(c native.Call) error {
	if err := c.Charge(); err != nil {
		return err
	}
	fed := make([]uintptr, len(c.In))
	for i := range c.In {
		var err error
		if fed[i], err = m.feed(c, &c.In[i]); err != nil {
			return err
		}
	}
	fetched := make([]uintptr, len(m.outputs))
	err := sessionThreads.DoUnlessCancelled(c.NativeHost, func() error {
		s := takeStatus()
		defer s.giveBack()
		tf.runSession.Call(m.session, 0,
			uintptr(unsafe.Pointer(unsafe.SliceData(m.inputs))), uintptr(unsafe.Pointer(unsafe.SliceData(fed))), uintptr(len(fed)),
			uintptr(unsafe.Pointer(&m.outputs[0])), uintptr(unsafe.Pointer(&fetched[0])), uintptr(len(fetched)),
			0, 0, 0, uintptr(s))
		return s.err()
	})
	for i, tensor := range fetched {
		if tensor == 0 {
			continue
		}
		if owner := tensors.Kind.Own(tensor); err != nil {
			owner.Free()
		} else {
			err = adopt(c, i, owner)
		}
	}
	return err
}

// feed returns the TF_Tensor for an input, which lasts at least until the call ends.
func (m *model) feed(c native.Call, a *op.Array) (uintptr, error) {
	if m.keepsInputs {
		tensor, err := copyTensor(a)
		if err == nil {
			c.Keep(tensors.Kind.Own(tensor), &op.Array{})
			countCopy(c, a)
		}
		return tensor, err
	}
	dense, err := c.Dense(a, alignment)
	if err != nil {
		return 0, err
	}
	return c.Operand(&tensors, &dense)
}

func countCopy(c native.Call, a *op.Array) {
	c.Account().Tally(mem.Copied, int64(a.Len()*a.DType.Size()))
}

// adopt makes a TF_Tensor the value of output i, and takes it over even if it fails.
func adopt(c native.Call, i int, owner op.Handle) error {
	result, err := arrayOf(owner.Value)
	if err != nil {
		owner.Free()
		return err
	}
	// A result can be a variable, a constant, an input or another result, and the
	// caller is free to write to it.
	if result.Len() > 0 && tf.maybeMove.Call(owner.Value) == 0 {
		tensor, err := copyTensor(&result)
		if owner.Free(); err != nil {
			return err
		}
		owner = tensors.Kind.Own(tensor)
		result, _ = arrayOf(tensor) // as before, at a new address
		countCopy(c, &result)
	}
	return c.Adopt(i, result, owner)
}
