package ebb

import (
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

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

// storeAll queues the assignments even if a tensor is exposed, so that they run
// after the region has dropped its handles. It reports whether one is.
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

// cloneShared swaps for copies the sources that writing to the destinations could change.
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
