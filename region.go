package ebb

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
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
	p.home = p.account.In(p.space)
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
			q.FlushIfLong(p.home)
		}
	}
	if p.containsErrors {
		p.awaitChecks()
	}
	err := p.firstError()
	p.leave()
	return err
}

// Idle implements mem.Holder.
func (p *scope) Idle() {
	if p.isRegion() {
		p.gen.Add(1)
		p.settings, p.parent, p.first, p.closing, p.ownContext = nil, nil, scopeError{}, closeState{}, contextLink{}
		p.checks = nil
		regions.Put(p)
	}
}

// Tidy runs f in a region and returns its result, which s owns. Everything else
// that f makes is freed after its last use. A tensor from outside the region comes
// back as a new handle, and the zero Tensor as it is.
func (s Scope) Tidy(f func(Scope) Tensor) Tensor { return s.tidy("Tidy", calledFrom(1), f) }

// Tidy2 is [Scope.Tidy] for two results.
func (s Scope) Tidy2(f func(Scope) (Tensor, Tensor)) (a, b Tensor) {
	var results [2]Tensor
	err := errNilFunc
	if f != nil {
		err = s.tidyAll("Tidy2", calledFrom(1), func(s Scope) []Tensor {
			results[0], results[1] = f(s)
			return results[:]
		})
	}
	if err != nil {
		fillWith(results[:], s.fail("Tidy2", err))
	}
	return results[0], results[1]
}

// TidyAll is [Scope.Tidy] for any number of results. If f cannot be called, as on a closed
// scope, it returns a single failed tensor.
func (s Scope) TidyAll(f func(Scope) []Tensor) (results []Tensor) {
	err := errNilFunc
	if f != nil {
		err = s.tidyAll("TidyAll", calledFrom(1), func(s Scope) []Tensor {
			results = slices.Clone(f(s))
			return results
		})
	}
	if err != nil {
		return []Tensor{s.fail("TidyAll", err)}
	}
	return results
}

// tidyAll replaces each tensor that f returns with a handle of its own in s. It returns an error if
// it could not call f.
func (s Scope) tidyAll(name string, from opener, f func(Scope) []Tensor) error {
	r, err := s.open(from, false)
	if err != nil {
		return err
	}
	var results []Tensor
	defer func() {
		if r.end(false) != nil {
			for i, t := range results {
				results[i] = t.orItsError()
			}
		}
	}()
	results = f(r)
	for i, t := range results {
		results[i] = s.takeResult(name, r, t)
	}
	return nil
}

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

// Into runs f in a region and stores its result in dst, which has the same shape
// and type. The last operation writes straight into dst, unless dst is not dense
// or that would change the result. If f fails, dst is unchanged.
func (s Scope) Into(dst Tensor, f func(Scope) Tensor) {
	if r, ok := s.openInto("Into", calledFrom(1), f == nil); ok {
		exposed := false
		defer func() { _ = r.end(exposed) }()
		exposed = r.storeAll("Into", []Tensor{dst}, []Tensor{f(r)})
	}
}

// IntoAll is [Scope.Into] for several results, which are stored as if all at once.
// If one does not fit, or has failed by the time f returns, none is stored.
func (s Scope) IntoAll(dsts []Tensor, f func(Scope) []Tensor) {
	if r, ok := s.openInto("IntoAll", calledFrom(1), f == nil); ok {
		exposed := false
		defer func() { _ = r.end(exposed) }()
		exposed = r.storeAll("IntoAll", dsts, f(r))
	}
}

func (s Scope) openInto(name string, from opener, nilFunc bool) (r Scope, ok bool) {
	err := errNilFunc
	if !nilFunc {
		r, err = s.open(from, false)
	}
	if err != nil {
		s.fail(name, err)
	}
	return r, err == nil
}

// storeAll queues the assignments, so that they run after the region has dropped its handles. It
// reports whether Go code can see the memory of one of the tensors, in which case the caller must
// run the queue before it returns.
func (s Scope) storeAll(name string, dsts, results []Tensor) (exposed bool) {
	if len(dsts) != len(results) {
		s.fail(name, op.Errorf(ErrShape, "%d results for %d destinations", len(results), len(dsts)))
		return false
	}
	var buf [8]Tensor
	sources := append(buf[:0], results...)
	if len(dsts) > 1 {
		s.cloneShared(sources, dsts)
	}
	for i, dst := range dsts {
		if err := checkFits(dst, sources[i]); err != nil {
			s.fail(name, err, dst, sources[i])
			return false
		}
	}
	for i, dst := range dsts {
		if p, n := s.startWrite(name, op.Copy, op.Args{}, dsts[i:i+1], sources[i:i+1]); n != nil {
			exposed = exposed || n.Exposed()
			p.submitAssign(n, dst, sources[i], p.queue != nil)
		}
	}
	return exposed
}

func checkFits(dst, result Tensor) error {
	src, err := result.array()
	if err != nil {
		return err
	}
	out, err := dst.array()
	if err != nil {
		return err
	}
	if err := checkWritable(&out, src.DType); err != nil {
		return err
	}
	if !out.SameShape(&src.Layout) {
		return op.Errorf(ErrShape, "the result does not have the shape of its destination")
	}
	return nil
}

// cloneShared replaces with a copy each source that writing to the destinations could change.
func (s Scope) cloneShared(sources, dsts []Tensor) {
	written := map[*queue.Storage]bool{}
	for _, dst := range dsts {
		if st := dst.tryLock(); st != nil {
			written[st] = true
			st.Unlock()
		}
	}
	for i, src := range sources {
		if src.mayShareWith(written) {
			sources[i] = s.Clone(src)
		}
	}
}

// mayShareWith reports whether writing to one of the others could change t.
func (t Tensor) mayShareWith(others map[*queue.Storage]bool) bool {
	st, err := t.lock()
	if err != nil {
		return false
	}
	defer st.Unlock()
	return others[st] || st.Exposed()
}

// Steps is a loop of n iterations, or until break if n is negative. Each iteration is a region, and
// carry lists the variables that live from one iteration to the next:
//
//	for i, s := range s.Steps(n, &x) {
//		x = s.Concat(0, x, delta)
//	}
//
// After each iteration, s adopts the carried tensors that the iteration owns, and releases those
// that this loop adopted earlier and no carry now holds. Tensors from outside keep their owners, so
// the first x above stays for as long as the program can reach it. The loop stops after an iteration
// with an error, and when the scope's context is done: check [Scope.Err].
func (s Scope) Steps(n int, carry ...*Tensor) iter.Seq2[int, Scope] {
	return func(yield func(int, Scope) bool) { s.steps(n, carry, nil, yield) }
}

// StepsFunc is [Scope.Steps] for state that changes form, such as a slice that grows. It ranges over
// carry after each iteration.
func (s Scope) StepsFunc(n int, carry iter.Seq[Tensor]) iter.Seq2[int, Scope] {
	return func(yield func(int, Scope) bool) { s.steps(n, nil, carry, yield) }
}

// A loop is the state of one run of Steps.
type loop struct {
	id     uint64
	from   opener
	index  int
	region Scope
	// carried lists the tensors that the loop has adopted and this iteration carries. earlier is
	// that list for the iteration before.
	carried, earlier []Tensor
	// visit is the method carry, bound once so that an iteration allocates nothing.
	visit func(Tensor) bool
}

var (
	loopIDs atomic.Uint64
	loops   = sync.Pool{New: func() any {
		// Each pooled loop has a range of ids of its own, so that a run needs no shared counter.
		l := &loop{id: loopIDs.Add(1) << 32}
		l.visit = l.carry
		return l
	}}
)

func (s Scope) steps(n int, vars []*Tensor, seq iter.Seq[Tensor], yield func(int, Scope) bool) {
	if s.retain() {
		defer s.p.leave()
	}
	l := loops.Get().(*loop)
	l.id++
	l.from = calledFrom(2)
	for l.index = 0; l.index != n && l.runIteration(s, vars, seq, yield); {
		l.index++
	}
	clear(l.earlier)
	l.earlier = l.earlier[:0]
	loops.Put(l)
}

func (l *loop) runIteration(s Scope, vars []*Tensor, seq iter.Seq[Tensor], yield func(int, Scope) bool) (more bool) {
	r, err := s.open(l.from, false)
	if err != nil {
		s.fail("Steps", err)
		return false
	}
	r.p.isIteration = true
	// In a queue that is shared with an outer region, an iteration's operations may fail during a
	// later iteration.
	q, failures := r.p.queue, uint64(0)
	if q == &r.p.ownQueue {
		q = nil
	} else if q != nil {
		failures = q.Failures()
	}
	onDevice := r.p.space != nil
	defer func() {
		if r.end(false) != nil || q != nil && q.Failures() != failures && s.p.firstError() != nil || onDevice && s.p.checkHasFailed() {
			more = false
		}
	}()
	if err := r.p.Cancelled(); err != nil {
		r.fail("Steps", err)
		return false
	}
	l.region = r
	defer l.endIteration(vars, seq)
	return yield(l.index, r)
}

func (l *loop) endIteration(vars []*Tensor, seq iter.Seq[Tensor]) {
	for _, v := range vars {
		if v != nil {
			l.carry(*v)
		}
	}
	if seq != nil {
		seq(l.visit)
	}
	for _, t := range l.earlier {
		t.releaseIf(func() bool { return t.h.loop == l.id && t.h.iteration != uint32(l.index) })
	}
	clear(l.earlier)
	l.earlier, l.carried = l.carried, l.earlier[:0]
}

func (l *loop) carry(t Tensor) bool {
	if t.h == nil {
		return true
	}
	st, err := t.lock()
	if err != nil {
		return true
	}
	if p := l.region.p; t.h.owner == p && t.h.move(st, p.parent) == nil {
		t.h.loop = l.id
		defer t.h.gradient.follow()
	}
	if t.h.loop == l.id {
		t.h.iteration, l.carried = uint32(l.index), append(l.carried, t)
	}
	st.Unlock()
	return true
}
