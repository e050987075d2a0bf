// Package mem is the only place that maps, pools, counts and returns memory.
//
// Blocks are cut from large arenas, so the number of mappings does not follow
// the number of tensors. Freed blocks merge with their neighbours and stay
// resident for reuse until they have been idle for a few seconds. Accounts
// count who holds what, and budgets limit it. Each device has a Space with its own.
package mem

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Align is the alignment of every block, and the unit of its size.
	Align = 64

	// Small blocks come from one of several heaps, so that goroutines doing
	// small operations share no lock. Large ones come from one heap, so that any
	// goroutine can reuse them.
	largeBlock = 256 << 10
	smallArena = 4 << 20
	largeArena = 256 << 20
	// No other heap can use a small heap's pool, so it keeps more than this only until some heap has to grow.
	smallPool = 8 * smallArena

	// Memory that stays unused for a whole interval goes back at its end.
	idleInterval = 2 * time.Second
)

var (
	heaps       = newHeaps()
	largeHeap   = heaps[0]
	growingHeap = heaps[1]
	smallHeaps  = heaps[2:]

	// nearbyHeap ties each processor to a small heap. All start on the same one, and move to another
	// only when they contend, so a lone goroutine finds its warm memory wherever it is scheduled.
	nearbyHeap = sync.Pool{New: func() any { return smallHeapAt(heapCursor.Load()) }}
	heapCursor atomic.Uint32

	hasSurplus  atomic.Bool // a small heap may have pooled more than smallPool
	trimPlanned atomic.Bool
	fault       atomic.Pointer[func() error]
)

func newHeaps() []*heap {
	all := []*heap{{arenaSize: largeArena}, {arenaSize: growingArena}}
	for range min(2*runtime.NumCPU(), 64) {
		all = append(all, &heap{arenaSize: smallArena})
	}
	for _, h := range all {
		h.left.L = &h.mu
	}
	return all
}

func smallHeapAt(index uint32) *heap { return smallHeaps[index%uint32(len(smallHeaps))] }

// Padding ends a struct whose neighbours in memory may be busy on other processors,
// so that they share no cache line.
type Padding [Align]byte

// RoundUp returns the size of the block that holds the given bytes.
func RoundUp(bytes int) int { return (bytes + Align - 1) &^ (Align - 1) }

// Alloc returns a block of RoundUp(bytes), which holds garbage. It charges no
// account, and bytes is positive.
func Alloc(bytes int) (*Block, error) {
	if err := injectedFault(); err != nil {
		return nil, &Refusal{Bytes: int64(bytes), Cause: err}
	}
	size := RoundUp(bytes)
	b, grew, err := cut(size)
	if err != nil {
		trimHost()
		if b, grew, err = cut(size); err != nil {
			return nil, &Refusal{Bytes: int64(size), Cause: err}
		}
	}
	afterAlloc(b.Bytes(), grew)
	return b, nil
}

// afterAlloc is called on memory that has just been handed out. grew says that some of it is newly
// resident.
func afterAlloc(memory []byte, grew bool) {
	if grew {
		planTrim()
		if hasSurplus.Load() && hasSurplus.Swap(false) {
			trimSurplus()
		}
		if Process.held.Load() > Limit()/2 && Process.held.Load()+ReadUsage().Pooled > Limit() {
			trimHost()
		}
	}
	poison(memory)
}

func cut(size int) (b *Block, grew bool, err error) {
	if size >= largeBlock {
		largeHeap.mu.Lock()
		defer largeHeap.mu.Unlock()
		return largeHeap.alloc(size)
	}
	h := nearbyHeap.Get().(*heap)
	if !h.mu.TryLock() {
		// Another processor may have settled here too, so move on.
		h = smallHeapAt(heapCursor.Add(1))
		h.mu.Lock()
	}
	b, grew, err = h.alloc(size)
	h.mu.Unlock()
	nearbyHeap.Put(h)
	return b, grew, err
}

// Free returns the block to the pool.
func (b *Block) Free() {
	Check(b.state == inUse, "a block was freed twice")
	if h := b.arena.heap; h.device != nil {
		h.device.free(b)
	} else {
		b.Poison()
		h.mu.Lock()
		h.free(b)
		h.mu.Unlock()
	}
	planTrim()
}

// Trim returns all pooled memory to the operating system, and to the drivers of devices.
func Trim() {
	for _, s := range openSpaces() {
		s.trim(true)
		s.Trim()
	}
	trimHost()
}

func trimSurplus() {
	for _, h := range smallHeaps {
		h.mu.Lock()
		h.shrinkTo(smallPool)
		h.mu.Unlock()
	}
}

func trimHost() {
	for _, h := range heaps {
		h.mu.Lock()
		h.shrinkTo(0)
		h.trimIdle()
		for h.leaving > 0 {
			h.left.Wait() // for what other goroutines are returning
		}
		h.endHugePages(true)
		h.mu.Unlock()
	}
}

// planTrim uses a timer, so an idle process has no goroutine of ours.
func planTrim() {
	if !trimPlanned.Load() && trimPlanned.CompareAndSwap(false, true) {
		time.AfterFunc(idleInterval, trimIdle)
	}
}

func trimIdle() {
	trimPlanned.Store(false)
	for _, s := range openSpaces() {
		if s.trim(false) {
			planTrim()
		}
	}
	for _, h := range heaps {
		h.mu.Lock()
		h.trimIdle()
		if hasHugePages := h.endHugePages(false); hasHugePages || h.pooled > 0 {
			planTrim()
		}
		h.mu.Unlock()
	}
}

// Usage describes the memory that all heaps have from the operating system.
type Usage struct {
	InUse  int64 // in blocks, charged to an account or not
	Pooled int64 // freed, and kept for reuse
	Taken  int64 // ever made resident: a warm loop adds nothing to it
}

// ReadUsage returns the current figures.
func ReadUsage() (u Usage) {
	for _, h := range heaps {
		h.mu.Lock()
		u.InUse += int64(h.inUse)
		u.Pooled += int64(h.pooled + h.leaving)
		u.Taken += h.taken
		h.mu.Unlock()
	}
	return u
}

func injectedFault() error {
	if inject := fault.Load(); inject != nil {
		return (*inject)()
	}
	return nil
}

// InjectFault makes every allocation ask inject whether to fail, until the
// returned function is called. It lets tests reach each failure path.
func InjectFault(inject func() error) (stop func()) {
	fault.Store(&inject)
	return func() { fault.Store(nil) }
}
