// Package track remembers where tensors were made and released while tracking
// is on. Leak reports, profiles and timelines are all drawn from it.
package track

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// An Origin describes how one tensor handle was made.
type Origin struct {
	Serial uint64 // counts up across the process
	Op     string
	Tensor string // type and shape
	Device string
	Root   string // the name of the outermost scope
	Stack  Stack
	// CollectedDetached says that a collection freed the handle while no scope owned it.
	CollectedDetached atomic.Bool

	period    uint64 // between two calls of Serial
	released  atomic.Pointer[Stack]
	collected atomic.Bool
	others    atomic.Int64 // see Orphans
}

// An Observer hears of each change in the bytes that tracked tensors hold. Calls
// come one at a time, with locks of the core held.
type Observer interface{ Observe(o *Origin, by int64) }

var (
	serial, period atomic.Uint64
	// everywhere counts the requests to track all scopes.
	everywhere atomic.Int64

	mu        sync.Mutex
	handles   = map[*Origin]struct{}{}
	holdings  = map[*Origin]int64{}
	observers []Observer
)

func init() {
	if value := os.Getenv("EBB_TRACK"); value != "" && value != "0" {
		everywhere.Add(1)
	}
}

// Everywhere reports whether every scope is tracked.
func Everywhere() bool { return everywhere.Load() > 0 }

// Start tracks every scope until stop is called.
func Start() (stop func()) {
	everywhere.Add(1)
	return sync.OnceFunc(func() { everywhere.Add(-1) })
}

// Serial returns the serial of the latest origin.
func Serial() uint64 {
	period.Add(1)
	return serial.Load()
}

// Made records a new handle.
func Made(op, tensor, root, device string) *Origin {
	o := &Origin{Serial: serial.Add(1), Op: op, Tensor: tensor, Root: root, Device: device, Stack: Here(), period: period.Load()}
	mu.Lock()
	defer mu.Unlock()
	handles[o] = struct{}{}
	return o
}

// Release records that the handle has gone.
func (o *Origin) Release() {
	stack := Here()
	o.released.Store(&stack)
	o.forget()
}

// Count returns the number of handles that o stands for.
func (o *Origin) Count() int64 { return 1 + o.others.Load() }

// Collected reports whether a collection freed the handle.
func (o *Origin) Collected() bool { return o.collected.Load() }

func (o *Origin) forget() {
	mu.Lock()
	defer mu.Unlock()
	delete(handles, o)
}

// Released returns the stack that released the handle, or nil.
func (o *Origin) Released() Stack {
	if stack := o.released.Load(); stack != nil {
		return *stack
	}
	return nil
}

// Changed records a change in the bytes of the storage that was made with the handle.
func (o *Origin) Changed(by int64) {
	mu.Lock()
	defer mu.Unlock()
	if holdings[o] += by; holdings[o] == 0 {
		delete(holdings, o)
	}
	for _, observer := range observers {
		observer.Observe(o, by)
	}
}

// Handles returns the tracked handles that nobody has released, oldest first.
func Handles() []*Origin {
	mu.Lock()
	live := slices.Collect(maps.Keys(handles))
	mu.Unlock()
	slices.SortFunc(live, func(a, b *Origin) int { return cmp.Compare(a.Serial, b.Serial) })
	return live
}

// Holdings returns the bytes of each tracked storage that is live.
func Holdings() map[*Origin]int64 {
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(holdings)
}

// Watch tells the observer what is held now, and then of every change until stop
// is called.
func Watch(observer Observer) (stop func()) {
	mu.Lock()
	defer mu.Unlock()
	for o, bytes := range holdings {
		observer.Observe(o, bytes)
	}
	observers = append(observers, observer)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		observers = slices.DeleteFunc(observers, func(other Observer) bool { return other == observer })
	}
}
