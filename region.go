package ebb

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/ebbml/ebb/internal/track"
)

// An opener is the top of the stack that opened a region, for errors that are
// found after their call.
type opener struct {
	pcs   [2]uintptr
	depth int
	// formula is the name of the operation, if Formula opened the region. It records no stack.
	formula string
}

// calledFrom records frames that start at the caller of its own caller.
func calledFrom(frames int) (o opener) {
	o.depth = runtime.Callers(3, o.pcs[:frames])
	return o
}

func (o *opener) stack() track.Stack { return append(track.Stack(nil), o.pcs[:o.depth]...) }

var regions = sync.Pool{New: func() any {
	p := newScope()
	p.gen.Store(1)
	return p
}}

// open starts a region, which ends with end.
func (s Scope) open(from opener, containsErrors bool) (Scope, error) {
	parent, err := s.enter()
	if err != nil {
		return Scope{}, err
	}
	defer parent.leave()
	p := regions.Get().(*scope)
	p.settings, p.queue, p.opener, p.containsErrors, p.isIteration = parent.settings, parent.queue, from, containsErrors, false
	if p.taping, p.regionContext = parent.taping, parent.regionContext; p.queue == nil && !p.eager {
		p.queue = &p.ownQueue
		p.queue.Open()
	}
	p.closed.Store(false)
	p.account.Open(parent.account, false)
	// A second reference keeps p until end, even if someone closes it early.
	p.account.Retain()
	if err := parent.addChild(p); err != nil {
		p.leave()
		return Scope{}, err
	}
	return Scope{p: p, gen: p.gen.Load()}, nil
}

// end drops the region's handles, and runs the queue if the region is the
// outermost, if the queue is long, or if flush is set. It returns the first error.
func (s Scope) end(flush bool) error {
	p := s.p
	p.close()
	if q := p.queue; q != nil && q != &p.ownQueue {
		if flush {
			q.Flush()
		} else if p.opener.depth > 0 { // to its caller, a formula is no region
			q.FlushIfLong(p.account)
		}
	}
	err := p.firstError()
	p.leave()
	return err
}

// Idle implements mem.Holder.
func (p *scope) Idle() {
	if p.isRegion() {
		p.gen.Add(1)
		p.settings, p.parent, p.first, p.ending, p.ownContext = nil, nil, record{}, ending{}, contextLink{}
		regions.Put(p)
	}
}

// Tidy runs f in a region and returns its result, which s owns. Everything else
// that f makes is freed after its last use. A tensor from outside the region comes
// back as a new handle, and the zero Tensor as it is.
func (s Scope) Tidy(f func(Scope) Tensor) Tensor { return s.tidy("Tidy", calledFrom(1), f) }

var errNilFunc = invalid("the function is nil")

func (s Scope) tidy(name string, from opener, f func(Scope) Tensor) (result Tensor) {
	if f == nil {
		return s.fail(name, errNilFunc)
	}
	r, err := s.open(from, false)
	if err != nil {
		return s.fail(name, err)
	}
	defer func() {
		if r.end(false) != nil {
			result = result.orItsError()
		}
	}()
	return s.takeResult(name, r, f(r))
}

// takeResult gives s a handle for what its region r returned.
func (s Scope) takeResult(name string, r Scope, t Tensor) Tensor {
	if t == (Tensor{}) || t.moveIf(r.p.parent, func() bool { return t.h.owner == r.p && t.h.gradientOf == nil }) == nil {
		return t
	}
	return s.view(name, t, sameView)
}

// orItsError swaps a handle whose operation has failed for a plain failed tensor.
func (t Tensor) orItsError() Tensor {
	_, err := t.array()
	if !explained(err) {
		return t
	}
	t.Release()
	return failed(err)
}

// Do runs f in a region, runs the queue, and returns the region's first error and
// f's. Neither is recorded on s. Use [Scope.Keep] for tensors that outlive it.
func (s Scope) Do(f func(Scope) error) error { return s.do(context.Background(), calledFrom(1), f) }

// DoContext is [Scope.Do] with a context, which acts as [WithContext] says. Unlike a
// Child, it makes no Go allocation, so it suits a scope for each small request.
func (s Scope) DoContext(ctx context.Context, f func(Scope) error) error {
	if ctx == nil {
		return explain("DoContext", invalid("the context is nil"))
	}
	if err := contextError(ctx); err != nil {
		return explain("DoContext", err)
	}
	return s.do(ctx, calledFrom(1), f)
}

func (s Scope) do(ctx context.Context, from opener, f func(Scope) error) (err error) {
	if f == nil {
		return explain("Do", errNilFunc)
	}
	r, err := s.open(from, true)
	if err != nil {
		return explain("Do", err)
	}
	if p := r.p; ctx != context.Background() {
		p.ownContext = contextLink{ctx, p.regionContext}
		p.regionContext = &p.ownContext
	}
	defer func() {
		if first := r.end(true); err == nil {
			err = first
		} else if first != nil && !errors.Is(err, first) {
			err = errors.Join(first, err)
		}
	}()
	return f(r)
}
