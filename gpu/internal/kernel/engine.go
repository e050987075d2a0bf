// Package kernel runs operations on a Vulkan device, by choosing shaders and their parameters.
//
// Kernels compute in float32, and count elements in 32 bits. A kernel that cannot take a call, such as
// one in float64, refuses it before it has written to an output, and the core runs it on the host.
package kernel

import (
	"math"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/gpu/internal/driver"
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// An Engine is an op.Device.
type Engine struct {
	op.Seal
	// Features are those that kernels use. A test may hide some before the first call.
	Features driver.Features
	device   *driver.Device
	space    *mem.Space
}

// New returns the engine of a device and its memory.
func New(d *driver.Device, space *mem.Space) *Engine {
	return &Engine{Features: d.Features, device: d, space: space}
}

// Name returns the name of the device.
func (e *Engine) Name() string { return e.space.String() }

// Space implements op.Device.
func (e *Engine) Space() *mem.Space { return e.space }

// Submit implements op.Device.
func (e *Engine) Submit() { e.device.Submit() }

// Run records one operation.
func (e *Engine) Run(c *op.Call) error {
	if kernels[c.Op] == nil {
		return op.ErrNoKernel
	}
	return e.with(c, kernels[c.Op])
}

// A job is one call of a kernel. After its first error, its methods do nothing.
type job struct {
	*op.Call
	*Engine
	err error
}

var jobs = sync.Pool{New: func() any { return new(job) }}

func (e *Engine) with(c *op.Call, kernel func(*job)) error {
	if !fits(c) {
		return op.ErrNoKernel
	}
	j := jobs.Get().(*job)
	defer jobs.Put(j)
	*j = job{Call: c, Engine: e}
	kernel(j)
	err := j.err
	*j = job{}
	return err
}

// fits reports whether 32 bits can count the elements of each operand. Products and attention walk their
// batches apart from their matrices, so there a broadcast input may have more.
func fits(c *op.Call) bool {
	batched := c.Op == op.MatMul || c.Op == op.MixedMatMul || c.Op == op.Attention
	for i := range c.In {
		if a := &c.In[i]; a.Span() > math.MaxInt32 || !batched && a.Len() > math.MaxInt32 {
			return false
		}
	}
	for i := range c.Out {
		if c.Out[i].Span() > math.MaxInt32 {
			return false
		}
	}
	return true
}

// refuse leaves the call to the host.
func (j *job) refuse() {
	if j.err == nil {
		j.err = op.ErrNoKernel
	}
}

// dispatch records a run of a shader on so many workgroups, which may be none.
func (j *job) dispatch(p shader.Program, groups int) { j.dispatchLong(p, groups, 0) }

// dispatchLong is for a shader that takes longer than a pass over its operands, by so many multiply-adds.
func (j *job) dispatchLong(p shader.Program, groups, work int) {
	if j.err == nil && groups > 0 {
		j.err = j.device.Dispatch(p, groups, work)
	}
}

// threads is the size of a workgroup, for kernels that have no reason to choose another.
const threads = 256

// groupsOf returns how many groups of a size cover n.
func groupsOf(n, size int) int { return (n + size - 1) / size }

// temp returns a dense array of garbage that lasts for the call. The budget is charged for it.
func (j *job) temp(dt op.DType, shape ...int) op.Array { return j.borrow(j.Host.Temp, dt, shape) }

// workspace is temp for an array whose size has a small, fixed bound. No budget is charged.
func (j *job) workspace(dt op.DType, shape ...int) op.Array {
	return j.borrow(j.Host.Workspace, dt, shape)
}

func (j *job) borrow(lend func(int) ([]byte, error), dt op.DType, shape []int) op.Array {
	a := op.Array{DType: dt}
	if a.SetDense(shape...) != nil || a.Len() > math.MaxInt32 {
		j.refuse()
	}
	if j.err == nil {
		var bytes []byte
		bytes, j.err = lend(a.Len() * dt.Size())
		a.Data = unsafe.Pointer(unsafe.SliceData(bytes))
	}
	return a
}

// dense returns a if it is dense and starts at a multiple of so many bytes, and otherwise such a copy.
func (j *job) dense(a *op.Array, bytes int) op.Array {
	if a.IsDense() && isAligned(a, bytes) {
		return *a
	}
	copied := j.temp(a.DType, a.Dims()...)
	j.copy(&copied, a)
	return copied
}

// isAligned reports whether an array starts at a multiple of so many bytes, up to mem.Align, on the
// device as on the host.
func isAligned(a *op.Array, bytes int) bool { return uintptr(a.Data)%uintptr(bytes) == 0 }
