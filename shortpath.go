package ebb

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
	"github.com/ebbml/ebb/internal/track"
)

// An elementwise operation on a few numbers costs far less than ordering it among the
// other users of its operands, so a plain scope has a short path for it. That holds the
// operands' locks for the few nanoseconds of arithmetic, and reuses the handle and memory
// of a released result. Whatever is unusual, or could fail, takes the long path.
const (
	smallBytes = 1024
	maxSpares  = 8
)

// spares holds a scope's released small results, which are charged to nobody. The
// scope's lock guards it.
type spares struct {
	count   int
	handles [maxSpares]*handle
	args    op.Args // of the running operation; on the stack, they would escape
}

// elementwise calls an operation on one or two tensors.
func (s Scope) elementwise(code op.Code, ins ...Tensor) Tensor {
	if p := s.p; p != nil && !s.isRegion() && p.hasShortPath && !track.Everywhere() && p.cancelled() == nil {
		if result := p.runSmall(code, 0, ins[0], ins[len(ins)-1]); result.h != nil {
			return result
		}
	}
	return s.apply(code, op.Args{}, ins...)
}

// withScalar calls an elementwise operation on a tensor and a number.
func (s Scope) withScalar(code op.Code, t Tensor, scalar float64) Tensor {
	if p := s.p; p != nil && !s.isRegion() && p.hasShortPath && !track.Everywhere() && p.cancelled() == nil {
		if result := p.runSmall(code, scalar, t, t); result.h != nil {
			return result
		}
	}
	return s.apply(code, op.Scalar(scalar), t)
}

// runSmall returns the zero Tensor if it has done nothing.
func (p *scope) runSmall(code op.Code, scalar float64, a, b Tensor) (result Tensor) {
	if b.h == nil {
		return result
	}
	first := a.tryLock()
	if first == nil {
		return result
	}
	// Not waiting for the second lock makes their order no matter.
	if second := b.h.storage.Load(); second == first || second.TryLock() {
		if b.h.gen.Load() == b.gen && a.h.suits(first) && b.h.suits(second) {
			result = p.runLocked(code, scalar, a.h, b.h)
		}
		if second != first {
			second.Unlock()
		}
	}
	first.Unlock()
	return result
}

func (h *handle) suits(st *queue.Storage) bool {
	return h.trace.entry == 0 && st.IsReadable() && h.isConstant(st)
}

func (h *handle) data() unsafe.Pointer { return unsafe.Add(h.storage.Load().Data(), h.offset) }

func (p *scope) runLocked(code op.Code, scalar float64, a, b *handle) (result Tensor) {
	dtype := a.array.DType
	n := a.array.DenseLenLike(&b.array.Layout)
	bytes := n * dtype.Size()
	if bytes == 0 || bytes > smallBytes || b.array.DType != dtype || !code.Spec().Unchecked.Has(dtype) || !cpu.ComputesIn(dtype) {
		return result
	}
	// While p is locked and open it cannot go, so it need not be entered.
	p.mu.Lock()
	if h := p.takeSpare(bytes); h != nil {
		p.spares.args.SetScalar(scalar)
		cpu.RunDense(code, dtype, h.data(), a.data(), b.data(), n, &p.spares.args)
		h.array.DType, h.array.Rank, h.array.Shape = dtype, a.array.Rank, a.array.Shape
		h.array.Pack()
		result = h.issue()
		h.owner, h.listedGen, h.loop = p, result.gen, 0
		p.addHandle(h)
	}
	p.mu.Unlock()
	return result
}

// takeSpare returns an unlisted handle with memory that is charged to p, or nil.
func (p *scope) takeSpare(bytes int) *handle {
	if p.closed.Load() {
		return nil
	}
	s := &p.spares
	if s.count == 0 {
		if (demand{}).mayBeDue() {
			return nil
		}
		h := p.attach(queue.NewSpare(p.account), new(op.Array), 0, nil)
		h.small, s.handles[0], s.count = true, h, 1
	}
	h := s.handles[s.count-1]
	if !h.storage.Load().Revive(bytes) {
		return nil
	}
	s.count--
	return h
}

// retire makes a spare of a small result that has just been released, if nothing
// else knows of it. It needs the storage locked.
func (h *handle) retire(st *queue.Storage) bool {
	p := h.owner
	if p == nil || !p.hasShortPath || h.gradient != nil || h.gradientOf != nil || h.trace.tape != nil || !st.CanRetire(p.account) {
		return false
	}
	p.mu.Lock()
	s := &p.spares
	room := s.count < maxSpares && !p.closed.Load()
	if room {
		p.removeHandle(h)
		st.Retire()
		s.handles[s.count] = h
		s.count++
	}
	p.mu.Unlock()
	return room
}

// dropSpares needs p closed and locked, and unlocks it meanwhile.
func (p *scope) dropSpares() {
	for s := &p.spares; s.count > 0; {
		s.count--
		h := s.handles[s.count]
		p.mu.Unlock()
		h.storage.Load().Discard(&h.ref)
		h.owner, h.small = nil, false
		h.recycle()
		p.mu.Lock()
	}
}
