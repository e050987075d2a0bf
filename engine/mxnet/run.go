package mxnet

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// smallModel is the most bytes of parameters for which a team may cost more than it saves.
const smallModel = 64 << 10

func (m *model) run(c native.Call) error {
	p, err := m.plan(c.In)
	if err == nil {
		err = c.Place()
	}
	if err != nil {
		return err
	}
	return worker.DoUnlessCancelled(c.NativeHost, func() error {
		defer m.enter()()
		return m.invoke(c, p)
	})
}

func (m *model) invoke(c native.Call, p *plan) (err error) {
	var fed, bound []uintptr
	handles := make([]uintptr, len(m.variables))
	for i, name := range m.variables {
		if handles[i] = m.parameters[name].handle; handles[i] != 0 {
			continue
		}
		if handles[i], err = m.feed(c, p, name); err != nil {
			return err
		}
		fed = append(fed, handles[i])
	}
	for i := range c.Out {
		handle, err := c.Operand(&arrays, &c.Out[i])
		if err != nil {
			return err
		}
		bound = append(bound, handle)
	}
	// MXNet allocates the results if it is given none.
	results := list[uintptr]{uint32(len(m.Outputs)), unsafe.SliceData(bound)}
	useTeam(m.Bytes > smallModel || !native.IsSmall(c.Call))
	err = check(mx.invokeCachedOp.Call(m.cachedOp, uintptr(len(handles)), uintptr(unsafe.Pointer(unsafe.SliceData(handles))),
		uintptr(unsafe.Pointer(&results.count)), uintptr(unsafe.Pointer(&results.first))))
	if err = native.ClassifyByText(err); err == nil && !c.Bound() {
		err = adopt(c, slices.Clone(results.all()))
	}
	// oneDNN may have reordered even an input, if it served as a weight.
	for _, handle := range fed {
		_, failed := settle(handle)
		err = errors.Join(err, failed)
	}
	for i := 0; i < len(bound) && err == nil; i++ {
		var data unsafe.Pointer
		if data, err = settle(bound[i]); err == nil && data != c.Out[i].Data {
			err = library.Errorf("the output %q was not written where it was asked for", m.Outputs[i].Name)
		}
	}
	return err
}

// feed returns the handle for an input, or for zeros in place of a label.
func (m *model) feed(c native.Call, p *plan, name string) (uintptr, error) {
	a, isLabel := p.labels[name]
	if isLabel {
		zeros, err := c.Temp(a.Len() * a.DType.Size())
		if err != nil {
			return 0, err
		}
		clear(zeros)
		a.Data = unsafe.Pointer(&zeros[0])
		return c.Operand(&arrays, &a)
	}
	in := &c.In[slices.IndexFunc(m.Inputs, func(port native.Port) bool { return port.Name == name })]
	a, err := c.Dense(in, uintptr(in.DType.Size()))
	if err != nil {
		return 0, err
	}
	return c.Operand(&arrays, &a)
}

// adopt takes over the results that MXNet allocated, even if it fails.
func adopt(c native.Call, results []uintptr) (err error) {
	for i, handle := range results {
		var a op.Array
		owner := arrays.Kind.Own(handle)
		if err == nil {
			a, err = describe(handle)
		}
		if err == nil && a.Len() > 0 {
			a.Data, err = settle(handle)
		}
		if err != nil {
			owner.Free()
			continue
		}
		err = c.Adopt(i, a, owner)
	}
	return err
}
