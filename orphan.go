package ebb

import (
	"cmp"
	"log/slog"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/pace"
	"github.com/ebbml/ebb/internal/queue"
	"github.com/ebbml/ebb/internal/track"
)

// A token is reachable only from the program's copies of one Tensor value. Its handle
// points to it weakly, so Go's collector can tell when the program has dropped them all.
// The storage's lock guards what changes.
type token struct {
	err     error         // of a failed tensor, which has no handle
	origin  *track.Origin // if it is tracked
	leaf    *token        // that a view passes its gradient to, and keeps alive
	watched bool          // for being dropped while detached
	// weak.Make searches the other weak pointers into the same page of Go's heap, so
	// larger tokens are quicker to make.
	_ [88]byte
}

// A released handle keeps its token for its next use: see pace.ReuseToken. A released Tensor value
// that the program keeps then stops that next tensor from being collected. There is a pool for each
// power of two of size, so that tensor is less than twice as large.
var handlePools [bits.UintSize]sync.Pool

func sizeClass(bytes int) uint8 { return uint8(bits.Len(uint(max(bytes-1, 0) / smallBytes))) }

func takeHandle(class uint8) *handle {
	h, _ := handlePools[class].Get().(*handle)
	if h == nil {
		h = pace.New[handle]()
		h.class = class
	}
	return h
}

func (h *handle) recycle() { handlePools[h.class].Put(h) }

// issue returns the Tensor value of a handle that is not listed yet.
func (h *handle) issue() Tensor {
	t := Tensor{h: h, gen: h.gen.Load()}
	h.collections = uint32(collector.count.Load())
	if h.origin == nil && !h.isStale && pace.ReuseToken() {
		if t.token = h.spareToken; t.token == nil {
			t.token = h.weakToken.Value()
		}
	}
	if h.spareToken, h.isStale = nil, false; t.token == nil || t.token.origin != nil {
		t.token = h.newToken()
	}
	return t
}

func (h *handle) newToken() *token {
	k := &token{origin: h.origin}
	h.weakToken = weak.Make(k)
	return k
}

// bare returns t without its token, for ebb to hold without keeping t alive.
func (t Tensor) bare() Tensor { return Tensor{h: t.h, gen: t.gen} }

// An orphan is a handle whose token Go's collector has found unreachable. Freeing one
// must change nothing that the program can still see.

const (
	// A scope reports its handles to package pace in batches, and leaves out its first few, so that
	// goroutines seldom write to the shared counter.
	uncountedHandles = 64
	handleBatch      = 32
	// scopeWeight is the number of handles that a plain scope counts as. It covers the scope itself
	// and its uncounted handles.
	scopeWeight = 24
)

var collectedTensors atomic.Int64

// addHandle and removeHandle need p locked.
func (p *scope) addHandle(h *handle) {
	if p.handles.Add(&h.link, h); p.handles.Len() > p.counted+uncountedHandles {
		p.counted += handleBatch
		pace.CountHandles(handleBatch)
	}
}

func (p *scope) removeHandle(h *handle) {
	if p.handles.Remove(&h.link); p.handles.Len() < p.counted {
		p.counted -= handleBatch
		pace.CountHandles(-handleBatch)
	}
}

// freedCounts says what one collection freed.
type freedCounts struct {
	handles, scopes int
	bytes           int64
	within          *mem.Account
}

// freeOrphans needs the collector locked. The result counts only the bytes that were charged to
// within or its descendants, and none if within is nil.
func freeOrphans(within *mem.Account) freedCounts {
	var orphans []Tensor
	var dropped []*scope
	process.walk(func(p *scope) {
		for h := range p.handles.All {
			if h.weakToken.Value() == nil {
				orphans = append(orphans, Tensor{h: h, gen: h.listedGen})
			}
		}
		if p.hasToken() && p.weakToken.Value() == nil {
			dropped = append(dropped, p)
		}
	})
	// Views go before their bases, and children before their parents.
	slices.Reverse(orphans)
	slices.Reverse(dropped)
	freed := freedCounts{within: within}
	// An orphan may have to wait for another on the same storage, so those left get a second try.
	for range 2 {
		orphans = slices.DeleteFunc(orphans, freed.take)
	}
	for _, p := range dropped {
		if p.closeIfUnused() {
			freed.scopes++
		}
	}
	collectedTensors.Add(int64(freed.handles))
	return freed
}

// take frees an orphan, and reports whether it is gone.
func (freed *freedCounts) take(o Tensor) bool {
	st := o.tryLock()
	if st == nil {
		return true
	}
	if !o.h.canCollect(st) {
		st.Unlock()
		return false
	}
	if freed.handles++; freed.within != nil && st.Payer().IsWithin(freed.within) {
		if freed.bytes += st.FreedWith(); o.h.gradient != nil {
			freed.bytes += int64(o.h.array.Len() * o.h.array.DType.Size())
		}
	}
	if grad := o.h.release(st, nil, true).leaveBehind(); grad.h != nil {
		freed.take(grad)
	}
	return true
}

// canCollect needs the storage locked. The handle that Grad returned is kept as long as its tensor
// is, and a tensor is kept while a tape may still add to its gradient.
func (h *handle) canCollect(st *queue.Storage) bool {
	return h.gradientOf == nil && (h.gradient == nil || h.gradient.tapes.Load() == 0) && !st.Depends(&h.ref) && h.weakToken.Value() == nil
}

// closeIfUnused closes a dropped scope once nothing is left in it.
func (p *scope) closeIfUnused() bool {
	if !p.account.TryRetain() {
		return false
	}
	defer p.leave()
	p.mu.Lock()
	// The other references would be those of calls in progress, children and storages.
	unused := p.handles.Len() == 0 && p.account.Refs() == 2+p.spares.count && !p.closed.Load() && !p.awaitsWarning
	orphans := p.orphans
	if unused {
		p.orphans = nil
	}
	p.mu.Unlock()
	if unused {
		p.parent.inherit(orphans)
		p.close()
	}
	return unused
}

func (p *scope) isTracked() bool { return p.tracked || track.Everywhere() }

// track records a handle that is about to be made, if p is tracked.
func (p *scope) track(name string, a *op.Array) *track.Origin { return p.trackIn(p.space, name, a) }

// trackIn is track for a tensor that need not be on the scope's device.
func (p *scope) trackIn(space *mem.Space, name string, a *op.Array) *track.Origin {
	if !p.isTracked() {
		return nil
	}
	root := p
	for root != process && root.parent != process {
		root = root.parent
	}
	return track.Made(name, op.Describe(a.DType, &a.Layout), root.name, space.String())
}

// watcher converts an origin to an interface that is nil if the origin is.
func watcher(origin *track.Origin) queue.Watcher {
	if origin == nil {
		return nil
	}
	return origin
}

// A scopeToken is to a plain Scope what a token is to a Tensor.
type scopeToken struct{ opened track.Stack }

// watchForDrop warns if the program drops a tracked scope while it is open. A collection does not
// close the scope until the warning has been given.
func (p *scope) watchForDrop(w *scopeToken) {
	if !p.awaitsWarning {
		return
	}
	w.opened = track.Here()
	runtime.AddCleanup(w, func(opened track.Stack) {
		stats := p.stats(p.space)
		p.walk(func(each *scope) {
			if each.orphans != nil {
				stats.LiveTensors += each.orphans.Tensors
				stats.LiveBytes += each.orphans.Bytes
			}
		})
		// An empty child is left to its parent.
		if !p.closed.Load() && (p.parent == process || stats.LiveTensors > 0) {
			slog.Warn("ebb: a scope was dropped without Close", "scope", p.Describe(), "opened", cmp.Or(opened.UserLine(), opened.Line()),
				"tensors", stats.LiveTensors, "bytes", stats.LiveBytes)
		}
		p.mu.Lock()
		p.awaitsWarning = false
		p.mu.Unlock()
	}, w.opened)
}

// watchForDrop warns of a tracked tensor that is dropped while detached.
func (t Tensor) watchForDrop() {
	st := t.tryLock()
	if st == nil {
		return
	}
	defer st.Unlock()
	o := t.h.origin
	if o == nil || t.token.watched {
		return
	}
	t.token.watched = true
	runtime.AddCleanup(t.token, func(t Tensor) {
		detached := false
		if st := t.tryLock(); st != nil {
			detached = t.h.owner == process
			st.Unlock()
		} else {
			// A collection marks it before it unlocks the storage.
			detached = o.CollectedDetached.Load()
		}
		if detached {
			slog.Warn("ebb: a detached tensor was dropped without Release", "tensor", o.Tensor, "op", o.Op, "made", o.Stack.Line())
		}
	}, t.bare())
}

// noteOrphan keeps a tracked handle that was collected in leak reports until p closes, since the
// program never released it. It needs p locked.
func (p *scope) noteOrphan(o *track.Origin, bytes int64) {
	o.CollectedDetached.Store(p == process)
	p.orphans = p.orphans.Add(o, bytes)
}

// inherit takes over the collected handles of a child that the program dropped.
func (p *scope) inherit(orphans *track.Orphans) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		orphans.Release()
	} else {
		p.orphans = p.orphans.Merge(orphans)
	}
}
