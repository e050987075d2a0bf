package ebb

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/pace"
	"github.com/ebbml/ebb/internal/queue"
	"github.com/ebbml/ebb/internal/track"
)

// maxDepth bounds the nesting of scopes and regions, to stop a runaway recursion.
const maxDepth = 10_000

// A Scope owns tensors, and releases them when it closes. It is a small value
// whose copies are all the same scope. The zero Scope is closed.
type Scope struct {
	p *scope
	// gen distinguishes a region from later ones that reuse p. It is 0 for plain scopes, which are
	// never reused, so their error and statistics can be read after they close.
	gen   uint64
	token *scopeToken // nil for regions
}

// A scope lives while its account has references. It holds one itself until it closes, and so does
// each call in progress and each queued operation. The methods retain and enter take a reference,
// and leave drops it.
type scope struct {
	id           uint64
	account      *mem.Account // on the host
	gen          atomic.Uint64
	closed       atomic.Bool
	holderReport atomic.Pointer[holderReport]

	// These are fixed while the scope lives.
	*settings
	home           *mem.Account // on its device
	parent         *scope
	queue          *queue.Queue // nil if operations run at once
	containsErrors bool
	hasShortPath   bool // see shortpath.go
	isIteration    bool // of Steps
	weakToken      weak.Pointer[scopeToken]
	opener         opener
	taping         taping
	regionContext  *contextLink // of the innermost DoContext below the nearest plain scope

	// mu is taken after a storage's lock. To lock two scopes, use lockScopes.
	mu            sync.Mutex
	handles       list.List[*handle]
	counted       int // see addHandle
	children      list.List[*scope]
	sibling       list.Link[*scope] // guarded by the parent's mu
	spares        spares
	first         scopeError
	checks        queue.Checks // that its operations depend on
	closing       closeState
	orphans       *track.Orphans
	awaitsWarning bool // see watchForDrop

	ownAccount mem.Account
	ownQueue   queue.Queue
	ownContext contextLink

	_ mem.Padding
}

// A closeState records how a scope closed.
type closeState struct {
	done        bool
	hasCaches   bool
	result      error              // what Close returns
	refusal     error              // why the scope never opened
	stopWaiting context.CancelFunc // for its reservation
}

var (
	scopeIDs atomic.Uint64
	// process is the parent of all root scopes, and owns the detached tensors.
	process = &scope{account: mem.Process, home: mem.Process, settings: &settings{engine: cpu.Engine{}}, containsErrors: true}

	errZeroScope = fmt.Errorf("%w: it is the zero Scope; use NewScope", ErrClosed)
	errEnded     = fmt.Errorf("%w: its region has ended", ErrClosed)
	errTooDeep   = fmt.Errorf("%w: scopes and regions nest more than %d deep", ErrOutOfMemory, maxDepth)
)

func init() { mem.Process.Holder = process }

func newScope() *scope {
	p := pace.New[scope]()
	p.id, p.account, p.home = scopeIDs.Add(1), &p.ownAccount, &p.ownAccount
	p.account.Holder = p
	return p
}

// NewScope returns a scope with no parent. Closing it frees its tensors at once. If the
// program drops it instead, it goes with the last of them.
func NewScope(opts ...Option) Scope {
	collector.watching.Do(followGoCollector)
	return Scope{p: process}.child("NewScope", opts)
}

// Child returns a plain scope that closes with s at the latest, and keeps its
// errors to itself. If it cannot be opened, because s is closed or a reservation
// fails, its Err says why and so does every operation on it.
func (s Scope) Child(opts ...Option) Scope { return s.child("Child", opts) }

func (s Scope) child(name string, opts []Option) Scope {
	parent, err := s.enter()
	if err != nil {
		return refusedScope(name, err)
	}
	defer parent.leave()
	parent.expect(0)
	o := options{settings: *parent.settings}
	o.name = ""
	for link := parent.regionContext; link != nil; link = link.outer {
		WithContext(link.ctx)(&o)
	}
	for _, apply := range opts {
		if apply != nil {
			apply(&o)
		}
	}
	if o.err == nil {
		o.err = o.chooseEngine()
	}
	if o.err != nil {
		return refusedScope(name, o.err)
	}
	if o.reserved {
		if err := parent.reserve(&o); err != nil {
			return refusedScope(name, err)
		}
	}
	p := newScope()
	p.settings, p.taping, p.containsErrors = &o.settings, parent.taping, true
	_, builtIn := o.engine.(cpu.Engine)
	p.hasShortPath = builtIn && !o.tracked && p.taping.tape == nil
	p.account.Open(parent.account, true)
	if p.home = p.account.In(o.space); o.reserved {
		p.home.SetReserved(o.budget)
	} else if o.budgeted {
		p.home.SetBudget(o.budget)
	}
	w := new(scopeToken)
	p.weakToken, p.awaitsWarning = weak.Make(w), p.isTracked()
	if err := parent.addChild(p); err != nil {
		return refusedScope(name, err)
	}
	pace.CountHandles(scopeWeight)
	p.watchForDrop(w)
	return Scope{p: p, token: w}
}

// reserve waits for the reservation that o asks for. Meanwhile p has a placeholder child, so that
// closing p closes that child and ends the wait.
func (p *scope) reserve(o *options) error {
	for outer := p; outer != nil; outer = outer.parent {
		if outer.queue != nil {
			outer.queue.Flush() // the queue may hold the memory that we would wait for
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for _, other := range o.contexts {
		defer context.AfterFunc(other, cancel)()
	}
	placeholder := newScope()
	placeholder.settings, placeholder.containsErrors, placeholder.closing.stopWaiting = &o.settings, true, cancel
	placeholder.account.Open(p.account, false)
	if err := p.addChild(placeholder); err != nil {
		return err
	}
	defer func() { _ = Scope{p: placeholder}.Close() }()

	if err := o.cancelled(); err != nil {
		return err
	}
	defer collectWhileWaiting(p.account.In(o.space), o.budget)()
	err := p.account.In(o.space).Reserve(ctx, o.budget)
	if err == nil || ctx.Err() == nil {
		return err
	}
	if err = o.cancelled(); err == nil {
		err = ErrClosed
	}
	return fmt.Errorf("while waiting for %s: %w", mem.FormatBytes(o.budget), err)
}

func refusedScope(name string, cause error) Scope {
	p, err := newScope(), explain(name, cause)
	p.settings, p.containsErrors = process.settings, true
	p.first.err, p.closing = err, closeState{done: true, result: err, refusal: err}
	p.closed.Store(true)
	return Scope{p: p}
}

// addChild adds a scope whose account is open to the children of p. If it cannot, it drops the
// child's reference.
func (p *scope) addChild(child *scope) (err error) {
	child.parent = p
	p.mu.Lock()
	if p.closed.Load() {
		err = ErrClosed
	} else if child.account.Depth() > maxDepth {
		err = errTooDeep
	} else {
		p.children.Add(&child.sibling, child)
	}
	p.mu.Unlock()
	if err != nil {
		child.home.EndReservation()
		child.leave()
	}
	return err
}

func (s Scope) isRegion() bool  { return s.gen != 0 }
func (p *scope) isRegion() bool { return p.gen.Load() != 0 }

// hasToken reports whether the program was given p as a plain Scope.
func (p *scope) hasToken() bool { return p.weakToken != weak.Pointer[scopeToken]{} }

// retain takes a reference that keeps s.p from being reused. It reports false if s has already
// ended.
func (s Scope) retain() bool {
	if s.p == process {
		return true
	}
	if s.p == nil || !s.p.account.TryRetain() {
		return false
	}
	if s.p.gen.Load() != s.gen {
		s.p.leave()
		return false
	}
	// With a reference, the scope is safe from collection even if this was its last use.
	runtime.KeepAlive(s.token)
	return true
}

// enter starts a call on an open scope. It ends with leave.
func (s Scope) enter() (*scope, error) {
	if s.retain() {
		if !s.p.closed.Load() {
			return s.p, nil
		}
		s.p.leave()
	}
	switch {
	case s.p == nil:
		return nil, errZeroScope
	case s.isRegion():
		return nil, errEnded
	case s.p.closing.refusal != nil:
		return nil, s.p.closing.refusal
	}
	return nil, ErrClosed
}

func (p *scope) leave() { p.account.Release() }

// Account implements queue.Owner.
func (p *scope) Account() *mem.Account { return p.home }

// lockScopes locks two different scopes, ancestors first as a walk down the tree does.
func lockScopes(a, b *scope) {
	if da, db := a.account.Depth(), b.account.Depth(); da > db || da == db && a.id > b.id {
		a, b = b, a
	}
	a.mu.Lock()
	b.mu.Lock()
}

func unlockScopes(a, b *scope) {
	a.mu.Unlock()
	b.mu.Unlock()
}

// Err runs what is queued, then returns the first error of the operations that
// were called on s and on the regions that pass their errors to it.
func (s Scope) Err() error {
	if s.p != nil && !s.isRegion() {
		s.p.awaitChecks()
		return s.p.firstError()
	}
	p, err := s.enter()
	if err != nil {
		return explain("Err", err)
	}
	defer p.leave()
	if p.queue != nil {
		p.queue.Flush()
	}
	p.awaitChecks()
	return p.firstError()
}

// Close closes the scope's descendants, releases its tensors and returns its first
// error. Closing again returns the same. A region closes by itself.
func (s Scope) Close() error {
	if s.retain() {
		if s.p.parent == process {
			defer forgetPeaks()
		}
		defer s.p.leave()
		s.p.close()
	} else if s.p == nil || s.isRegion() {
		return nil
	}
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	return s.p.closing.result
}

// close needs the caller to hold a reference. Goroutines that call it at once share the work.
func (p *scope) close() {
	p.mu.Lock()
	p.closed.Store(true)
	if p.closing.stopWaiting != nil {
		p.closing.stopWaiting()
	}
	if p.closing.hasCaches {
		p.home.RemoveCaches()
	}
	p.empty()
	p.dropSpares()
	p.mu.Unlock()
	if p.queue == &p.ownQueue {
		p.queue.Close()
		p.startDevice()
	}
	if !p.isRegion() {
		p.awaitChecks()
	}

	lockScopes(p.parent, p)
	p.pollChecks()
	first := !p.closing.done
	if first {
		p.closing.done, p.closing.result = true, p.first.err
		p.parent.children.Remove(&p.sibling)
	}
	unlockScopes(p.parent, p)
	if first {
		if p.hasToken() {
			pace.CountHandles(-scopeWeight)
		}
		p.home.EndReservation()
		p.leave()
	}
}

// empty releases the handles and closes the children. It needs p locked.
func (p *scope) empty() {
	// Handles go first, so that they keep nothing alive while a child runs its queue.
	for p.handles.Len() > 0 {
		h := p.handles.Last().Item
		t := Tensor{h: h, gen: h.listedGen}
		p.mu.Unlock()
		t.releaseIf(func() bool {
			// A value that held the scope's tensors, such as a model, often outlives Close. If their
			// tokens were reused, that value would keep later tensors from being collected.
			h.isStale = h.owner == p && p.hasToken() && h.class > sizeClass(4<<10)
			return h.owner == p
		})
		p.mu.Lock()
	}
	for p.children.Len() > 0 {
		child := p.children.Last().Item
		child.account.Retain()
		p.mu.Unlock()
		child.close()
		child.leave()
		p.mu.Lock()
	}
	if p.orphans != nil {
		p.orphans.Release()
		p.orphans = nil
	}
}
