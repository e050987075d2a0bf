package ebb

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// A gradient belongs to a tensor that requires one, and follows its owner.
type gradient struct {
	// mu is taken before any other lock.
	mu     sync.Mutex
	tensor Tensor
	// values is in no scope's list, so nobody else can release it. It is made when
	// first needed, and is charged to owner, which it keeps alive.
	values Tensor
	owner  *scope
	public Tensor // what Grad last returned, but bare

	id     uint64
	status atomic.Uint32
	tapes  atomic.Int32 // that have enrolled it and are not finished
	// These are tape serials: of the last tape to enroll it, of the last to reach it, and of the
	// newest one when unrecorded work last read the tensor.
	enrolledIn, reachedIn, readOutside atomic.Uint64
}

var errNotRequired = fmt.Errorf("%w: call RequireGrad on the tensor first", ErrNoGradient)

// RequireGrad makes [Scope.Backward] add to the gradient of t, and returns t. It marks only this
// handle, and not others on the same storage. Views of t pass their gradients to it. If t does not
// hold floats, the result is a failed tensor.
func (t Tensor) RequireGrad() Tensor {
	st, err := t.lockHealthy()
	if err != nil {
		return failed(explain("RequireGrad", err, t))
	}
	h := t.h
	if !op.Floats.Has(h.array.DType) {
		st.Unlock()
		return failed(explain("RequireGrad", op.Errorf(ErrDType, "only floats have gradients"), t))
	}
	if h.gradient == nil {
		h.gradient = newGradient(t)
		t.claimViews()
	}
	g, trace := h.gradient, h.trace
	st.Unlock()
	trace.keepGradient(g)
	return t
}

// DropGrad undoes [Tensor.RequireGrad] and frees the gradient. It returns t.
func (t Tensor) DropGrad() Tensor {
	t.swapGradient(nil).abandon()
	return t
}

// SetFrozen says whether a new optimizer is to leave t without a gradient, as the weights under an
// adapter must be.
func (internals) SetFrozen(t Tensor, frozen bool) {
	if st := t.tryLock(); st != nil {
		t.h.frozen = frozen
		st.Unlock()
	}
}

// IsFrozen reports what SetFrozen said.
func (internals) IsFrozen(t Tensor) bool {
	st := t.tryLock()
	if st == nil {
		return false
	}
	defer st.Unlock()
	return t.h.frozen
}

// abandon frees a gradient that its tensor no longer points to. g may be nil.
func (g *gradient) abandon() {
	if g != nil {
		g.mu.Lock()
		g.tensor = Tensor{}
		g.mu.Unlock()
		g.follow()
	}
}

// RequiresGrad reports whether [Tensor.RequireGrad] has marked t.
func (t Tensor) RequiresGrad() bool {
	_, err := t.gradient()
	return err == nil
}

func (t Tensor) gradient() (*gradient, error) {
	st, err := t.lockHealthy()
	if err != nil {
		return nil, err
	}
	defer st.Unlock()
	if t.h.gradient == nil {
		return nil, errNotRequired
	}
	return t.h.gradient, nil
}

// Grad returns the gradient of t, which is zeros before the first [Scope.Backward].
// It is the same handle each time, has the owner of t, and is released with t.
// Releasing it, or moving it to another owner, loses nothing: the next call returns
// a new handle on the same values. To hold it independently, use [Scope.Share].
func (t Tensor) Grad() Tensor {
	g, err := t.gradient()
	var public Tensor
	if err == nil {
		public, err = g.handle()
	}
	runtime.KeepAlive(t.token)
	if err != nil {
		return failed(explain("Grad", err, t))
	}
	return public
}

func (g *gradient) handle() (Tensor, error) {
	if _, err := g.storage(); err != nil {
		return Tensor{}, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if public, ok := g.currentHandle(); ok {
		return public, nil
	}
	st, err := g.values.lock()
	if err != nil {
		return Tensor{}, err
	}
	a := &g.values.h.array
	public := g.owner.newHandle(st, a, 0, g.owner.trackIn(st.Space(), "Grad", a))
	public.h.gradientOf, g.public = g, public.bare()
	st.Unlock()
	return public, g.owner.list(public)
}

// currentHandle returns what Grad last returned, if that still belongs to g.
func (g *gradient) currentHandle() (Tensor, bool) {
	t := g.public
	st := t.tryLock()
	if st == nil {
		return t, false
	}
	defer st.Unlock()
	h := t.h
	if t.token = h.weakToken.Value(); t.token == nil && h.gradientOf == g {
		// The program has no copy left to compare with.
		h.owner.mu.Lock()
		t.token = h.newToken()
		h.owner.mu.Unlock()
	}
	return t, h.gradientOf == g
}

// storage returns the private handle on the values.
func (g *gradient) storage() (Tensor, error) {
	values, err := g.allocate()
	if errors.Is(err, ErrOutOfMemory) {
		g.mu.Lock()
		owner, _, gone := g.tensor.retainOwner()
		g.mu.Unlock()
		if gone == nil {
			defer owner.leave()
			err = owner.account.Retry(func() (err error) {
				values, err = g.allocate()
				return err
			})
		}
	}
	return values, err
}

func (g *gradient) allocate() (Tensor, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.values != (Tensor{}) {
		return g.values, nil
	}
	owner, a, err := g.tensor.retainOwner()
	if err != nil {
		return Tensor{}, err
	}
	_ = a.SetDense(a.Dims()...) // the shape is valid already
	space := spaceOf(g.tensor.Device())
	origin := owner.trackIn(space, "Grad", &a)
	if origin != nil {
		// The bytes show in profiles, but there is no handle that could leak.
		origin.Release()
	}
	st, bytes, err := queue.Allocate(a.Len()*a.DType.Size(), owner.account.In(space), watcher(origin))
	if err != nil {
		owner.leave()
		return Tensor{}, err
	}
	if space == nil {
		clear(bytes)
	} else {
		_ = space.Fill(bytes, 0) // a device that has failed says so again at its next use
	}
	st.IsGradient = true
	h := owner.attach(st, &a, 0, nil)
	g.values, g.owner = Tensor{h: h, gen: h.gen.Load()}, owner
	return g.values, nil
}

// retainOwner returns the owner, which the caller must leave, and the array.
func (t Tensor) retainOwner() (*scope, op.Array, error) {
	st, err := t.lock()
	if err != nil {
		return nil, op.Array{}, err
	}
	defer st.Unlock()
	t.h.owner.account.Retain()
	return t.h.owner, t.h.array, nil
}

// follow moves the gradient to its tensor's new owner, or frees it if the tensor has gone. g may be
// nil.
func (g *gradient) follow() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.tensor.isCurrent() {
		g.unregister()
	}
	if g.values == (Tensor{}) {
		return
	}
	isCurrent := func() bool { return g.public.h.gradientOf == g }
	old := g.owner
	defer old.leave()
	owner, _, err := g.tensor.retainOwner()
	if g.owner = owner; err != nil {
		g.public.releaseIf(isCurrent)
		g.values.Release()
		g.values, g.public = Tensor{}, Tensor{}
		return
	}
	st := g.values.tryLock()
	defer st.Unlock()
	st.Transfer(&g.values.h.ref, owner.account)
	// While it is current, the public handle is on the same storage.
	if h := g.public.h; h != nil && h.gen.Load() == g.public.gen && isCurrent() {
		_ = h.move(st, owner) // if the owner has closed, the tensor is about to go
		h.gradientOf = g
	}
}

// leaveBehind is follow for a tensor that was collected. The program may still hold what
// Grad returned, so that becomes an ordinary handle, which the caller gets. g may be nil.
func (g *gradient) leaveBehind() (public Tensor) {
	if g == nil {
		return public
	}
	g.mu.Lock()
	if st := g.public.tryLock(); st != nil {
		if g.public.h.gradientOf == g {
			g.public.h.gradientOf, public = nil, g.public
		}
		st.Unlock()
	}
	g.mu.Unlock()
	g.follow()
	return public
}

// passGradient makes t require a gradient if old does. t takes over the values too,
// if they fit it.
func passGradient(old, t Tensor) {
	g, err := old.gradient()
	if err != nil {
		return
	}
	was, _ := old.array()
	now, _ := t.array()
	if was.DType != now.DType || old.Device() != t.Device() || !was.SameShape(&now.Layout) {
		t.RequireGrad()
		return
	}
	g.mu.Lock()
	old.swapGradient(nil)
	displaced := t.swapGradient(g)
	g.tensor = t.bare()
	g.mu.Unlock()
	g.follow()
	if displaced != g {
		displaced.abandon()
	}
}

func (t Tensor) swapGradient(g *gradient) (old *gradient) {
	if st := t.tryLock(); st != nil {
		if old, t.h.gradient = t.h.gradient, g; g != nil {
			t.claimViews()
		}
		st.Unlock()
	}
	return old
}

// ZeroGrad writes zeros over the gradients of the tensors, whatever they held. It
// allocates nothing.
func (s Scope) ZeroGrad(ts ...Tensor) {
	for _, t := range ts {
		g, err := t.gradient()
		if err != nil {
			s.fail("ZeroGrad", err, t)
			continue
		}
		p, err := s.enter()
		if err == nil {
			err = p.Cancelled()
			p.leave()
		}
		if err != nil {
			s.fail("ZeroGrad", err, t)
			continue
		}
		g.mu.Lock()
		values := g.values
		g.mu.Unlock()
		if g.status.Store(0); values != (Tensor{}) {
			s.write("ZeroGrad", op.Fill, op.Scalar(0), values)
		}
		runtime.KeepAlive(t.token)
	}
}

// StopGradient returns a new handle on t through which no gradient flows. It may be
// called on a scope outside the [Scope.Backward] that t was computed in.
func (s Scope) StopGradient(t Tensor) Tensor {
	p, err := s.enter()
	if err != nil {
		return s.fail("StopGradient", err, t)
	}
	defer p.leave()
	p.expect(0)
	st, err := t.lockHealthy()
	if err != nil {
		return s.fail("StopGradient", err, t)
	}
	v := p.newHandle(st, &t.h.array, t.h.offset, p.trackIn(st.Space(), "StopGradient", &t.h.array))
	v.h.trace, v.h.stopped = p.taping.constant(t.h.trace), true
	st.Unlock()
	if err := p.list(v); err != nil {
		return s.fail("StopGradient", err, t)
	}
	return v
}
