package ebb

import (
	"fmt"
	"os"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// An Engine runs operations on ebb's storage. It comes from [CPU], or from the Open
// function of a package under engine: no other package can implement it.
type Engine interface {
	// Name returns the name that the command's --engine flag takes, such as "torch".
	Name() string
	op.Sealed
}

// CPU returns the built-in engine, which is the default. It is also the default [Device].
func CPU() Engine { return cpu.Engine{} }

// WithEngine chooses the engine that runs the scope's operations.
func WithEngine(e Engine) Option {
	return func(o *options) {
		if o.givenEngine, _ = e.(op.Engine); o.givenEngine == nil {
			o.err = invalid(fmt.Sprintf("WithEngine was given %T, which is not one of ebb's engines", e))
		}
	}
}

// SetThreads sets how many threads the built-in engine computes on, its callers
// included. The default, which a value below 1 restores, is GOMAXPROCS.
//
// One operation can use them all. Operations that run at the same time get equal
// shares, and one that cannot use its share leaves the rest to the others. A
// goroutine never waits for a share: with n callers or more, each computes alone.
func SetThreads(n int) { parallel.SetThreads(n) }

// Threads returns the number that [SetThreads] describes.
func Threads() int { return parallel.Threads() }

// A Port describes a tensor that a model takes or gives. The packages under engine
// report them, and package serve checks requests against them.
type Port struct {
	Name  string
	DType DType
	// Shape has -1 where a size varies, and is nil if the number of axes does.
	Shape []int
}

// Internal is for ebb's own engines and optimizers, which need the memory behind a
// tensor. Other modules cannot name its argument, so they cannot call it.
func Internal(op.Key) internals { return internals{} }

type internals struct{}

// Adopt returns a tensor laid out as a, on size bytes at a.Data that owner keeps
// alive. It takes over owner even if it fails.
func (internals) Adopt(s Scope, name string, a op.Array, size int, owner op.Handle) Tensor {
	p, err := s.enter()
	if err != nil {
		owner.Free()
		return s.fail(name, err)
	}
	defer p.leave()
	p.expect(int64(size))
	origin := p.trackIn(nil, name, &a)
	st, err := queue.Adopt(a.Data, size, owner, p.account, watcher(origin))
	if err != nil {
		if origin != nil {
			origin.Release()
		}
		return s.fail(name, err)
	}
	a.Data = nil
	t := p.newHandle(st, &a, 0, origin)
	if err := p.list(t); err != nil {
		return s.fail(name, err)
	}
	return t
}

// Copy returns a dense tensor with the values of a.
func (internals) Copy(s Scope, name string, a op.Array) Tensor {
	t, err := s.copyOf(name, &a, a.Bytes())
	if err != nil {
		return s.fail(name, err)
	}
	return t
}

// Pin keeps the memory of t alive and in place until unpin is called, once, from any
// goroutine. Until then, operations on t are not deferred.
func (internals) Pin(t Tensor) (a op.Array, unpin func(), err error) {
	h, err := t.hold()
	if err != nil {
		return op.Array{}, nil, err
	}
	if h.space != nil {
		h.storage.Drop()
		return op.Array{}, nil, fmt.Errorf("%w: the tensor is on %v, and only memory of the cpu can be shared", ErrDevice, h.space)
	}
	bytes, _, err := h.storage.Pin()
	if err != nil {
		return op.Array{}, nil, err
	}
	h.Data = unsafe.Pointer(unsafe.SliceData(bytes[h.offset:]))
	return h.Array, func() { _ = h.storage.Unpin(true) }, nil
}

// View returns a view of t with any layout that stays within its elements. No gradient flows through it.
func (internals) View(s Scope, name string, t Tensor, layout op.Layout) Tensor {
	constant := s.StopGradient(t)
	defer constant.Release()
	return s.view(name, constant, func(op.Layout) (op.Layout, int, error) { return layout, 0, nil })
}

// Describe returns the type and layout of t, with no address.
func (internals) Describe(t Tensor) (op.Array, error) { return t.array() }

// ReadTables is [ReadFile] for tensors of which only a few rows are ever read. It keeps the copies in
// temporary files if it can, so that the other rows are not resident.
func (internals) ReadTables(s Scope, f *os.File, parts ...FileTensor) ([]Tensor, error) {
	return s.fromFile("ReadFile", f, parts, copiedToDisk)
}

// IsShared reports whether writing to t could change anything else: another handle, a value that a
// tape has saved, or a Go slice.
func (internals) IsShared(t Tensor) bool {
	st := t.tryLock()
	if st == nil {
		return false
	}
	defer st.Unlock()
	return st.IsShared()
}

// IsBuiltIn reports whether the operations of s run on the built-in engine.
func (internals) IsBuiltIn(s Scope) bool {
	p, err := s.enter()
	if err != nil {
		return false
	}
	defer p.leave()
	_, builtIn := p.engine.(cpu.Engine)
	return builtIn
}

// IsRecording reports whether the operations of s go on a tape.
func (internals) IsRecording(s Scope) bool {
	p, err := s.enter()
	if err != nil {
		return false
	}
	defer p.leave()
	return p.taping.isRecording()
}

// Ties reports which of the tensors are views of others among them. It also returns the
// indices of two that cover the same memory though neither is such a view, or nil.
func (internals) Ties(ts []Tensor) (isView []bool, twins []int) {
	listed, firsts := map[Tensor]bool{}, map[extent]int{}
	for _, t := range ts {
		listed[t.bare()] = true
	}
	views := map[Tensor]bool{}
	for t := range listed {
		if st := t.tryLock(); st != nil {
			t.h.visitViews(func(h *handle) bool {
				view := Tensor{h: h, gen: h.gen.Load()}
				if listed[view] {
					views[view] = true
				}
				return !listed[view]
			})
			st.Unlock()
		}
	}
	isView = make([]bool, len(ts))
	for i, t := range ts {
		isView[i] = views[t.bare()]
		if e := t.extent(); !isView[i] && e.from < e.to {
			if first, seen := firsts[e]; seen {
				twins = []int{first, i}
			}
			firsts[e] = i
		}
	}
	return isView, twins
}

// Run calls a model as one operation, and appends a result for each of outs. The model
// lives as long as the storage of anchor. With no outs, it has finished when Run returns.
func (internals) Run(s Scope, name string, model op.ModelRunner, anchor Tensor, ins []Tensor, outs []op.Array, results []Tensor) ([]Tensor, error) {
	p, n, err := s.start(name, op.Model, op.Args{}, ins)
	if err != nil {
		return results, err
	}
	if err := p.attachModel(n, model, anchor, ins); err != nil {
		n.Abandon()
		return results, err
	}
	first := len(results)
	n.Call.Out = append(n.Call.Out, outs...)
	for range outs {
		results = append(results, Tensor{})
	}
	p.account.Retain()
	defer p.leave()
	return results, p.submitFor(n, results[first:])
}

func (p *scope) attachModel(n *queue.Node, model op.ModelRunner, anchor Tensor, ins []Tensor) error {
	for i := 0; i < len(ins) && p.taping.isRecording(); i++ {
		if o, err := p.taping.inspect(ins[i]); err == nil && o.wantsGradient() {
			return fmt.Errorf("%w: none flows through an exported model; give it StopGradient of its input", ErrNoGradient)
		}
	}
	st, err := anchor.lock()
	if err != nil {
		return fmt.Errorf("%w: the model went with the scope that loaded it", ErrClosed)
	}
	defer st.Unlock()
	n.RunBy(model, st)
	return nil
}
