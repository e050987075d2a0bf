// Package work gives the kernels of packages factor and fourier their threads and their memory.
package work

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/op"
)

// chunkCost is the work, in multiply-adds of Go code, that is worth giving to another thread.
const chunkCost = 1 << 14

// Width returns how many threads are worth using for n items of the given cost.
func Width(n int, cost float64) int {
	return int(max(1, min(float64(n)*cost/(2*chunkCost), float64(min(n, parallel.Threads())))))
}

// Each calls f for each of n items of the given cost, on up to width threads. It polls the host
// between items. It returns the host's error, or else that of the first item that failed.
func Each(host op.Host, width, n int, cost float64, f func(worker, item int) error) error {
	const maxChunks = 1 << 20
	l := &loop{host: host, f: f, n: n, grain: max(int(chunkCost/max(cost, 1)), n/maxChunks, 1)}
	l.failed.Store(math.MaxInt64)
	parallel.Run(width, (n+l.grain-1)/l.grain, l)
	return cmp.Or(host.Err(), l.err)
}

type loop struct {
	host     op.Host
	f        func(worker, item int) error
	n, grain int

	mu     sync.Mutex
	failed atomic.Int64 // the item that gave err
	err    error
}

// Do implements parallel.Job.
func (l *loop) Do(worker, chunk int) {
	first := chunk * l.grain
	if int64(first) > l.failed.Load() || l.host.Err() != nil {
		return
	}
	for item := first; item < min(first+l.grain, l.n); item++ {
		if err := l.f(worker, item); err != nil {
			l.fail(item, err)
			return
		}
	}
}

func (l *loop) fail(item int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if int64(item) < l.failed.Load() {
		l.failed.Store(int64(item))
		l.err = err
	}
}

// An Arena hands out parts of one block of work space.
type Arena struct {
	memory []byte
	used   int
}

// Carve calls layout twice: to add up what it takes, and then with that much memory, which the
// budget is charged for until the call ends. The memory holds garbage.
func Carve(host op.Host, layout func(*Arena)) (err error) {
	var a Arena
	layout(&a)
	if a.memory, err = host.Temp(a.used); err == nil {
		a.used = 0
		layout(&a)
	}
	return err
}

// Take returns n elements that start on a cache line, or nil while Carve is adding up. T must
// hold no pointers.
func Take[T any](a *Arena, n int) (part []T) {
	// Sizes stop at one that no host lends, so that they cannot overflow.
	const line, most = 64, math.MaxInt >> 2
	size := int(unsafe.Sizeof(*new(T)))
	if a.memory != nil && n > 0 {
		part = unsafe.Slice((*T)(unsafe.Pointer(&a.memory[a.used:][:n*size][0])), n)
	}
	a.used = min(a.used+(min(n, most/size)*size+line-1)&^(line-1), most)
	return part
}

// Elements returns the memory of an operand as values of T, which may each hold several elements.
func Elements[T any](a *op.Array) []T {
	if a.Len() == 0 {
		return nil
	}
	return Cast[T](a.Bytes())
}

// Cast returns the memory of a slice as another type. Neither may hold pointers.
func Cast[To, From any](from []From) []To {
	n := uintptr(len(from)) * unsafe.Sizeof(*new(From)) / unsafe.Sizeof(*new(To))
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(&from[0])), n)
}
