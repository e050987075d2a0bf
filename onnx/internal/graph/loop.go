package graph

import (
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// A Loop is a kernel written in Go, for what no operation does. It reads dense inputs in place, and
// must write all of its output. It may run after the call that queued it has returned, so it must
// not use that [Call]. A long one polls k.Host.Err. No gradient flows through it.
type Loop func(k *op.Call) error

// Loop queues f as an operation on at least one input, and returns its result.
func (c *Call) Loop(f Loop, dt ebb.DType, shape []int, in ...ebb.Tensor) ebb.Tensor {
	var inputs [4]ebb.Tensor
	var result [1]ebb.Tensor
	out := []op.Array{{DType: op.DType(dt)}}
	c.Check(out[0].SetDense(shape...))
	if out[0].Len() == 0 {
		return c.Zeros(dt, shape...)
	}
	in = append(inputs[:0], in...)
	for i, t := range in {
		if !c.checked(t).IsDense() {
			in[i] = c.Contiguous(t)
		}
	}
	results, err := ebb.Internal(op.Key{}).Run(c.Scope, "its loop", op.Kernel(f), in[0], in, out, result[:0])
	c.Check(err)
	return results[0]
}

// Elements returns those of an operand of a [Loop], which has T's type.
func Elements[T ebb.Element](a *op.Array) []T {
	if a.Len() == 0 {
		return nil
	}
	return unsafe.Slice((*T)(a.Data), a.Len())
}
