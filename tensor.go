package ebb

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"weak"

	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
	"github.com/ebbml/ebb/internal/track"
)

// A Tensor is a handle on an array. It is a small, comparable value whose copies
// are all the same handle. A failed tensor holds only an error, and needs no release.
type Tensor struct {
	h *handle
	// gen distinguishes this handle from later ones that reuse h.
	gen   uint64
	token *token
}

// A handle is guarded by the lock of its storage. Go allocates it in a size class that is a whole
// number of cache lines, so it needs no padding against false sharing.
type handle struct {
	gen     atomic.Uint64
	storage atomic.Pointer[queue.Storage]
	ref     queue.Ref

	array  op.Array // without Data
	offset int      // in bytes

	owner   *scope // nil for the private handle of a gradient
	origin  *track.Origin
	class   uint8 // of its pool
	small   bool  // made by the short path
	isStale bool  // its token must not be reused
	frozen  bool  // see SetFrozen

	collections uint32 // how many collections had run when it was made
	iteration   uint32 // the last in which its loop carried it
	loop        uint64 // the run of Steps that adopted it, or 0

	gradient   *gradient // if it requires one
	gradientOf *gradient // if it is what Grad returns
	trace      trace
	lineage

	spareToken *token // while it is released
	// weakToken changes only with the owner's lock too, if there is an owner.
	weakToken weak.Pointer[token]

	// These are guarded by the owner's lock.
	link      list.Link[*handle]
	listedGen uint64
}

var errZeroTensor = fmt.Errorf("%w, or never made: it is the zero Tensor", ErrReleased)

// newHandle attaches a handle for p to a storage that is locked or new. The caller must then pass it
// to list, or release it.
func (p *scope) newHandle(st *queue.Storage, array *op.Array, offset int, origin *track.Origin) Tensor {
	return p.attach(st, array, offset, origin).issue()
}

func (p *scope) attach(st *queue.Storage, array *op.Array, offset int, origin *track.Origin) *handle {
	h := takeHandle(sizeClass(st.Size()))
	h.array, h.offset, h.origin, h.loop = *array, offset, origin, 0
	h.storage.Store(st)
	st.Attach(&h.ref, p.account)
	return h
}

// list makes p the owner of a new handle, or releases it if p has closed. The
// caller has entered p and holds no lock.
func (p *scope) list(t Tensor) error {
	p.mu.Lock()
	open := !p.closed.Load()
	if open {
		t.h.owner, t.h.listedGen = p, t.gen
		p.addHandle(t.h)
	}
	p.mu.Unlock()
	if !open {
		t.Release()
		return ErrClosed
	}
	return nil
}

// lock locks the storage of a handle that has not been released.
func (t Tensor) lock() (*queue.Storage, error) {
	if st := t.tryLock(); st != nil {
		return st, nil
	}
	switch {
	case t.token != nil && t.token.err != nil:
		return nil, t.token.err
	case t.h == nil:
		return nil, errZeroTensor
	case t.token != nil && t.token.origin != nil:
		o := t.token.origin
		return nil, fmt.Errorf("%w: %s made this %s at %s, and it was released at %s",
			ErrReleased, o.Op, o.Tensor, o.Stack.Line(), o.Released().Line())
	}
	return nil, ErrReleased
}

func (t Tensor) tryLock() *queue.Storage {
	if t.h == nil {
		return nil
	}
	// If h has been reused this may be another storage, but then gen differs.
	st := t.h.storage.Load()
	st.Lock()
	if t.h.gen.Load() != t.gen {
		st.Unlock()
		return nil
	}
	// A collection needs the storage's lock, so the token has to stay reachable only up to here.
	runtime.KeepAlive(t.token)
	return st
}

// lockHealthy is lock for a tensor that is not known to have failed.
func (t Tensor) lockHealthy() (*queue.Storage, error) {
	st, err := t.lock()
	if err == nil {
		if err = st.Err(); err != nil {
			st.Unlock()
			return nil, err
		}
	}
	return st, err
}

// array returns the type and layout.
func (t Tensor) array() (op.Array, error) {
	st, err := t.lockHealthy()
	if err != nil {
		return op.Array{}, err
	}
	defer st.Unlock()
	return t.h.array, nil
}

func (t Tensor) describe() string {
	if a, err := t.array(); err == nil {
		return op.Describe(a.DType, &a.Layout)
	}
	if t.h == nil && t.token != nil {
		return "failed"
	}
	return "released"
}

// Release drops the handle. The storage goes with its last handle, or after the
// last operation that was already asked to read it. Releasing again does nothing.
func (t Tensor) Release() { t.releaseIf(nil) }

// releaseIf releases t if cond is nil or returns true. It calls cond with the storage locked.
func (t Tensor) releaseIf(cond func() bool) {
	st := t.tryLock()
	if st == nil {
		return
	}
	if cond != nil && !cond() {
		st.Unlock()
		return
	}
	t.h.release(st, t.token, false).follow()
}

// release needs the storage locked, and unlocks it. k is the handle's token, to be reused, or nil.
// It returns the handle's gradient, on which the caller must call follow.
func (h *handle) release(st *queue.Storage, k *token, collected bool) *gradient {
	origin := h.origin
	if origin != nil && !collected {
		origin.Release()
	}
	h.spareToken, h.frozen = k, false
	if h.isListed() || h.stopped {
		h.dropLineage()
	}
	if h.gen.Add(1); h.small && h.retire(st) {
		st.Unlock()
		return nil
	}
	var bytes int64
	if collected && origin != nil {
		bytes = st.FreedWith()
	}
	// The owner may finish closing once the handle is off its list.
	st.Detach(&h.ref)
	if p := h.owner; p != nil {
		p.mu.Lock()
		if p.removeHandle(h); collected && origin != nil {
			p.noteOrphan(origin, bytes)
		}
		p.mu.Unlock()
	}
	g := h.gradient
	h.owner, h.origin, h.gradient, h.gradientOf, h.trace, h.small = nil, nil, nil, nil, trace{}, false
	st.UnlockOrFree()
	h.recycle()
	return g
}

// Err returns why t cannot be used, or nil. It runs the operations that t waits for.
func (t Tensor) Err() error {
	h, err := t.holdFor(false)
	if err == nil {
		err = h.await()
	}
	return explain("Err", err)
}

// readArray returns what f reads of the array of t, without copying that. It returns the zero value if
// t has failed or is released.
func readArray[T any](t Tensor, f func(*op.Array) T) (result T) {
	if st := t.tryLock(); st != nil {
		if st.Err() == nil {
			result = f(&t.h.array)
		}
		st.Unlock()
	}
	return result
}

// Shape returns the size of each axis, or nil if t has failed or is released.
func (t Tensor) Shape() []int {
	return readArray(t, func(a *op.Array) []int { return slices.Clone(a.Dims()) })
}

// DType returns the element type, or 0 if t has failed or is released.
func (t Tensor) DType() DType { return readArray(t, func(a *op.Array) DType { return DType(a.DType) }) }

// Rank returns the number of axes, or 0 if t has failed or is released.
func (t Tensor) Rank() int { return readArray(t, func(a *op.Array) int { return a.Rank }) }

// Dim returns the size of one axis, or 0 if there is none. It allocates nothing.
func (t Tensor) Dim(axis int) (size int) {
	// A closure over axis would escape in the packages that inline this.
	if st := t.tryLock(); st != nil {
		if axis, err := t.h.array.Axis(axis); err == nil && st.Err() == nil {
			size = t.h.array.Shape[axis]
		}
		st.Unlock()
	}
	return size
}

// Len returns the number of elements, or 0 if t has failed or is released.
func (t Tensor) Len() int { return readArray(t, func(a *op.Array) int { return a.Len() }) }

// IsDense reports whether the elements lie in row-major order with no gaps.
func (t Tensor) IsDense() bool { return readArray(t, func(a *op.Array) bool { return a.IsDense() }) }

var errNotMoved = errors.New("the handle stays with its owner")

// moveIf gives the handle to a scope that the caller keeps alive, if cond is nil or returns true. It
// calls cond with the storage locked.
func (t Tensor) moveIf(to *scope, cond func() bool) error {
	st, err := t.lock()
	if err != nil {
		return err
	}
	if cond != nil && !cond() {
		st.Unlock()
		return errNotMoved
	}
	g, err := t.h.gradient, t.h.move(st, to)
	st.Unlock()
	g.follow()
	return err
}

// move needs the storage locked. After unlocking it, the caller must call follow on the handle's
// gradient.
func (h *handle) move(st *queue.Storage, to *scope) error {
	from := h.owner
	if from == to {
		h.loop = 0
		return nil
	}
	// Either scope may close once unlocked, but the charge is still to be moved.
	from.account.Retain()
	defer from.leave()
	lockScopes(from, to)
	open := !to.closed.Load()
	if open {
		from.removeHandle(h)
		to.addHandle(h)
		h.owner, h.loop, h.gradientOf = to, 0, nil
	}
	unlockScopes(from, to)
	if !open {
		return ErrClosed
	}
	st.Transfer(&h.ref, to.account)
	return nil
}

// Keep moves t to the parent of s, so that it outlives s, and returns it. It does
// nothing if s does not own t or has no parent.
func (s Scope) Keep(t Tensor) Tensor {
	p, err := s.enter()
	if err != nil {
		s.fail("Keep", err, t)
		return t
	}
	defer p.leave()
	if p.parent != process {
		// If the parent is closing, t goes either way.
		_ = t.moveIf(p.parent, func() bool { return t.h.owner == p })
	}
	return t
}

// Adopt moves t to s from whoever owns it, and returns it. The move is never
// refused for want of budget: if it overdraws one, later allocations fail.
func (s Scope) Adopt(t Tensor) Tensor {
	p, err := s.enter()
	if err == nil {
		defer p.leave()
		err = t.moveIf(p, nil)
	}
	if err != nil {
		return s.fail("Adopt", err, t)
	}
	return t
}

// Share returns a new handle in s on the storage of t.
func (s Scope) Share(t Tensor) Tensor { return s.view("Share", t, sameView) }

// Detach takes t from its scope and returns it. It then lives until it is released,
// adopted by a scope or unreachable. No budget is charged for it meanwhile. For PyTorch's
// detach, see [Scope.StopGradient].
func (t Tensor) Detach() Tensor {
	if t.moveIf(process, nil) == nil {
		t.watchForDrop()
	}
	return t
}

// Replace releases *x, gives t the owner that *x had, and stores t in *x. If *x holds no live
// tensor, s becomes the owner or, if s is an iteration of [Scope.Steps], the scope around the loops.
// If t has failed, *x stays as it is and s records the error. If *x requires a gradient then so does
// t, which takes over its values if the shapes and types match. Replace never runs the queue, so it
// cannot know that a queued operation will run out of memory or be cancelled, which leaves *x
// failed. Where the old value must survive that, call [Scope.Err] first.
func (s Scope) Replace(x *Tensor, t Tensor) {
	if x == nil {
		s.fail("Replace", invalid("the pointer is nil"), t)
	} else if err := s.replace(x, t); err != nil {
		s.fail("Replace", err, *x, t)
	}
}

func (s Scope) replace(x *Tensor, t Tensor) error {
	p, err := s.enter()
	if err != nil {
		return err
	}
	defer p.leave()
	old := *x
	if old == t {
		return nil
	}
	owner, loop := p, uint64(0)
	for owner.isIteration {
		owner = owner.parent
	}
	if st := old.tryLock(); st != nil {
		owner, loop = old.h.owner, old.h.loop
		owner.account.Retain()
		defer owner.leave()
		st.Unlock()
	}
	st, err := t.lockHealthy()
	if err != nil {
		return err
	}
	if err = t.h.move(st, owner); err == nil {
		t.h.loop, t.h.gradientOf = loop, nil
	}
	g := t.h.gradient
	st.Unlock()
	if err != nil {
		return err
	}
	g.follow()
	passGradient(old, t)
	if owner == process {
		t.watchForDrop()
	}
	old.Release()
	*x = t
	return nil
}
