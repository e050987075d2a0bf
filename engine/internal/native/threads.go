package native

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/ebbml/ebb/internal/op"
)

// Threads runs calls on a few threads of its own, because an engine may start a
// team of threads, and keep state, for every thread that calls it.
type Threads struct {
	permits *semaphore.Weighted
	mu      sync.Mutex
	idle    []*thread
}

type thread struct {
	work chan func() error
	done chan error
}

// NewThreads returns a pool that starts up to n threads as it needs them.
func NewThreads(n int) *Threads { return &Threads{permits: semaphore.NewWeighted(int64(n))} }

// Do runs f on the thread that was used last among those that are free.
func (p *Threads) Do(f func() error) error {
	_ = p.permits.Acquire(context.Background(), 1) // which nothing cancels
	return p.inTurn(f)
}

// DoUnlessCancelled is Do for a call that may wait behind long ones. Most engines cannot
// stop once they have begun, so that wait is the last chance to cancel it.
func (p *Threads) DoUnlessCancelled(call op.Host, f func() error) error {
	if !p.permits.TryAcquire(1) {
		ctx, stop := ContextOf(call)
		err := p.permits.Acquire(ctx, 1)
		if stop(); err != nil {
			return call.Err()
		}
	}
	if err := call.Err(); err != nil {
		p.permits.Release(1)
		return err
	}
	return p.inTurn(f)
}

func (p *Threads) inTurn(f func() error) error {
	t := p.take()
	t.work <- f
	err := <-t.done
	p.mu.Lock()
	p.idle = append(p.idle, t)
	p.mu.Unlock()
	p.permits.Release(1)
	return err
}

func (p *Threads) take() (t *thread) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		t, p.idle = p.idle[last], p.idle[:last]
		return t
	}
	t = &thread{make(chan func() error), make(chan error)}
	go t.serve()
	return t
}

func (t *thread) serve() {
	runtime.LockOSThread()
	for f := range t.work {
		t.done <- guarded(f)
	}
}

// guarded keeps a panic from ending the process, as the queue does on its own goroutine.
func guarded(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a fault in ebb or its engine: %v", p)
		}
	}()
	return f()
}

// IsSmall reports whether a call is over too soon to be worth handing to another thread.
func IsSmall(c *op.Call) bool {
	const elements = 1 << 15
	for i := range c.In {
		if c.In[i].Len() > elements {
			return false
		}
	}
	return len(c.Out) == 0 || c.Out[0].Len() <= elements
}
