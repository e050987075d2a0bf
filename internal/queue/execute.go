package queue

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

func (n *Node) execute() (err error) {
	defer catchFault(&err)
	c := &n.Call
	if n.assigns() && n.uses[0].storage.forwarded {
		return nil
	}
	if err := n.owner.Cancelled(); err != nil {
		return err
	}
	outputs := n.uses[len(c.In):]
	for i := 0; i < len(outputs) && outputs[i].role == writing; i++ {
		if err := outputs[i].storage.unshare(); err != nil {
			return err
		}
		c.Out[i].Data = outputs[i].address()
	}
	for i := range c.In {
		c.In[i].Data = n.uses[i].address()
	}
	if n.owner.Account().Space() != nil {
		return n.computeOn(n.owner.Engine().(op.Device))
	}
	return n.compute()
}

// compute runs a call whose inputs and destinations have their addresses.
func (n *Node) compute() error {
	c := &n.Call
	if n.model != nil {
		return n.runModel()
	}
	if c.Out[0].Len() == 0 {
		return nil
	}
	if n.assigns() {
		return n.assign()
	}
	if c.Op == op.Concat {
		return n.concat()
	}
	if _, places := n.owner.Engine().(op.Native); !places || c.Op == op.Copy || c.Op == op.Pad {
		if err := n.Place(); err != nil {
			return err
		}
	}
	switch c.Op {
	case op.Copy:
		return n.copy(&c.Out[0], &c.In[0])
	case op.Pad:
		return n.pad()
	}
	return n.runCall(c)
}

// catchFault converts a panic to an error. A panic that escaped would leave the queue marked as
// running, and every later caller would wait for ever.
func catchFault(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("a fault in ebb or its engine: %v", p)
	}
}

func (u *use) address() unsafe.Pointer {
	if u.offset == 0 {
		return u.storage.data
	}
	return unsafe.Add(u.storage.data, u.offset)
}

// assigns reports whether n copies into a tensor that exists already.
func (n *Node) assigns() bool { return n.Call.Op == op.Copy && n.uses[1].role == writing }

func (n *Node) output(i int) *Storage { return n.uses[len(n.Call.In)+i].storage }

// allocate gives output i a new block.
func (n *Node) allocate(i int) error {
	b, err := n.owner.Account().Alloc(n.output(i).size)
	if err == nil {
		n.give(i, b)
	}
	return err
}

// tryAllocate is allocate with spare bytes after the output's own. It is for callers that have a
// fallback, so it starts no collection.
func (n *Node) tryAllocate(i, spare int) bool {
	b, err := n.owner.Account().TryAlloc(n.output(i).size + spare)
	if err == nil {
		n.give(i, b)
	}
	return err == nil
}

// give makes a block that the owner is charged for the memory of output i.
func (n *Node) give(i int, b *mem.Block) {
	st := n.output(i)
	st.mu.Lock()
	st.install(b, n.owner.Account())
	st.mu.Unlock()
	n.Call.Out[i].Data = st.data
}

func (n *Node) assign() error {
	dst, src := &n.Call.Out[0], &n.Call.In[0]
	if !dst.Overlaps(src) || coincide(dst, src) {
		return n.copy(dst, src)
	}
	aside := *dst
	if err := aside.SetDense(dst.Dims()...); err != nil {
		return err
	}
	bytes, err := n.Temp(dst.Len() * dst.DType.Size())
	if err != nil {
		return err
	}
	aside.Data = unsafe.Pointer(&bytes[0])
	if err := n.copy(&aside, src); err != nil {
		return err
	}
	return n.copy(dst, &aside)
}

// copy has the engine copy or convert src to dst, which has the same shape.
func (n *Node) copy(dst, src *op.Array) error {
	if dst.Len() == 0 || coincide(dst, src) {
		return nil
	}
	if dst.DType == src.DType {
		n.owner.Account().Tally(mem.Copied, int64(dst.Len()*dst.DType.Size()))
	}
	return n.runPart(op.Copy, op.Args{}, src, dst)
}

// A part is one step of an operation that the core splits up.
type part struct {
	op.Call
	in, out [1]op.Array
}

var parts = sync.Pool{New: func() any { return new(part) }}

// runPart runs an operation with one input, or with none if in is nil.
func (n *Node) runPart(code op.Code, args op.Args, in, out *op.Array) error {
	p := parts.Get().(*part)
	p.Call, p.out[0] = op.Call{Op: code, Args: args, Host: n, Out: p.out[:]}, *out
	if in != nil {
		p.in[0], p.In = *in, p.in[:]
	}
	err := n.runCall(&p.Call)
	p.Host, p.in[0].Data, p.out[0].Data = nil, nil, nil
	parts.Put(p)
	return err
}

// outputSlice returns count indices of the output along the call's axis.
func (n *Node) outputSlice(axis, from, count int) op.Array {
	part := n.Call.Out[0]
	if part.Shape[axis] = count; count > 0 {
		part.Data = unsafe.Add(part.Data, from*part.Strides[axis]*part.DType.Size())
	}
	return part
}

func (n *Node) pad() error {
	c, pad := &n.Call, n.Call.Args.Pad()
	end := pad.Before + c.In[0].Shape[pad.Axis]
	for _, margin := range [...]op.Array{n.outputSlice(pad.Axis, 0, pad.Before), n.outputSlice(pad.Axis, end, c.Out[0].Shape[pad.Axis]-end)} {
		if margin.Len() > 0 {
			if err := n.runPart(op.Fill, op.Scalar(pad.Value), nil, &margin); err != nil {
				return err
			}
		}
	}
	middle := n.outputSlice(pad.Axis, pad.Before, end-pad.Before)
	return n.copy(&middle, &c.In[0])
}
