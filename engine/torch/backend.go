package torch

import (
	"runtime"
	"sync"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

var wrapper = &native.Wrapper{Kind: tensors, Wrap: func(a *op.Array) (uintptr, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c := callers.Get().(*caller)
	defer callers.Put(c)
	return c.wrap(a), c.end()
}}

// A backend is libtorch with a number of threads.
type backend struct {
	threads int // for one operation
	callers int // in the pool
	pool    *native.Threads
	// These shims borrow their arguments, and cost less than the dispatcher. They may be 0.
	addShim, mulShim, mmShim uintptr
}

var pools sync.Map // by threads for one operation

func newBackend(threads int) *backend {
	if threads == 0 {
		threads = api.threads
	}
	// Two callers keep one long run from holding up all others.
	callers := max(2, runtime.GOMAXPROCS(0)/threads)
	pool, _ := pools.LoadOrStore(threads, native.NewThreads(callers))
	shim := func(name string) uintptr { return api.symbols.Optional("aoti_torch_cpu_" + name) }
	return &backend{
		threads: threads, callers: callers, pool: pool.(*native.Threads),
		addShim: shim("add_Tensor"), mulShim: shim("mul_Tensor"), mmShim: shim("mm_out"),
	}
}

func (b *backend) eager() *native.Eager {
	e := &native.Eager{Library: library, Threads: b.pool, Inline: func(c *op.Call) bool { return sizeOf(c) != large }}
	for code, run := range kernels {
		if run != nil {
			e.Kernels[code] = func(c native.Call) error { return b.run(run, c) }
		}
	}
	return e
}

func (b *backend) run(run kernel, c native.Call) error {
	if !suits(c.In, takesUnaligned(c.Op)) || !suits(c.Out, false) || !hasPlainWindow(c.Call) {
		return native.ErrFallback
	}
	f := b.newFrame(c)
	switch sizeOf(c.Call) {
	case small:
		f.useThreads(1)
	case large:
		f.useThreads(b.threads)
	case tiny:
	}
	run(f)
	return f.end()
}

// suits rejects calls that libtorch may get wrong: those with unaligned elements, and those with
// empty operands, for which its rules differ from one operator to the next.
func suits(arrays []op.Array, unaligned bool) bool {
	for i := range arrays {
		if a := &arrays[i]; a.Len() == 0 || !unaligned && uintptr(a.Data)&uintptr(a.DType.Size()-1) != 0 {
			return false
		}
	}
	return true
}

// takesUnaligned names the operations that read weights. PyTorch gives them those of a
// mapped safetensors file as they lie, and GPT-2's lie at odd addresses.
func takesUnaligned(code op.Code) bool {
	return code == op.MatMul || code == op.Add || code == op.Mul || code == op.LayerNorm || code == op.Take || code == op.Copy
}

// OpenMP gives each thread that starts a parallel loop a team of its own, so only the
// pool's threads may start one. Changing threads costs more than a small operation.
type size int

const (
	tiny  size = iota // libtorch would not share it out
	small             // it runs on its caller's thread, with a team of one
	large
)

func sizeOf(c *op.Call) size {
	const (
		leastGrain = 2048     // of libtorch's elementwise loops
		worthTeam  = 32 << 10 // elements
	)
	work := c.Out[0].Len()
	for i := range c.In {
		work = max(work, c.In[i].Len())
	}
	// oneDNN may run GeluTanh, by rules of its own.
	if work < leastGrain && c.Op >= op.Neg && c.Op <= op.Min && c.Op != op.GeluTanh {
		return tiny
	}
	if c.Op >= op.MatMul && c.Op < op.SGDUpdate {
		work *= 4 // each element is used many times
	}
	if work <= worthTeam && api.setThreads != 0 {
		return small
	}
	return large
}

// useThreads sets the size of the calling thread's team.
func (c *caller) useThreads(n int) {
	// A thread's first question makes libtorch set its default, over any other.
	if c.invoke(api.getThreads, c.result()); int(uint32(c.returned)) == n {
		return
	}
	for _, set := range [...]uintptr{api.setThreads, api.setMKLThreads} {
		if set != 0 {
			raw(set, uintptr(n))
		}
	}
}
