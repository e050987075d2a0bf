package ebb

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/pace"
	"github.com/ebbml/ebb/internal/queue"
)

// A tape lists the operations that gradients flow through, in one Backward or outermost Gradient.
type tape struct {
	// serial identifies the Backward while the tape records, and is 0 otherwise. Tapes are pooled,
	// so the pointer alone does not.
	serial    atomic.Uint64
	nested    atomic.Int32 // how many calls of Gradient are recording to it
	hasPruned atomic.Bool  // some entries; see prune

	// mu is taken before any storage's lock.
	mu       sync.Mutex
	entries  slab[entry]
	operands slab[operand]
	values   interner[savedValue]
	bypasses slab[bypass]
	arrays   interner[op.Array]
	args     interner[op.Args]
	leaves   []*gradient // of the parameters that the forward pass used
	reached  []*gradient // that the loss leads to
	segments int32

	// visitors counts the backward passes of nested calls of Gradient, which another goroutine may
	// have left running.
	visitors sync.WaitGroup

	step step
}

// taping says which tape a scope records to, and how. Descendants inherit it.
type taping struct {
	tape    *tape
	serial  uint64
	region  *scope // of the Backward, which pays for what the tape saves
	segment int32  // the Checkpoint that it is in, or 0
	paused  bool
	// fixesParameters makes parameters constants, on the tape of an outermost Gradient.
	fixesParameters bool
	rule            *ruleWatch // inside the rule of a Function, if that is being recorded
}

// A trace is what a tape knows of a handle. It means nothing once the tape has
// stopped recording, which makes the handle a constant.
type trace struct {
	tape    *tape
	serial  uint64
	version uint64 // of the storage, when the handle got its value
	// Entries count from 1. entry is 0 for a constant.
	entry   int32
	stopped bool // by StopGradient
	recipe  recipe
}

// A recipe names the entry, inside a Checkpoint, whose output can be computed again in place of a
// saved value.
type recipe struct {
	segment, entry int32
	output         int8
}

// An entry is one recorded operation. Its operands are its inputs, followed by its outputs if the
// backward pass needs them. For a view, the output's layout says where the view's elements lie in a
// dense copy of its input.
type entry struct {
	name     string
	args     *op.Args
	operands []operand
	function *Function
	kept     *gradient // if RequireGrad was called on the result
	grad     Tensor

	ins  int32
	code op.Code
	kind entryKind

	reached, replayed bool
	gradIsOwn         bool // grad is dense and unshared, so it can be added to in place
	bypassed          bool // it has a bypass
	used              bool // it is a variable, and the input of a later entry
	pruned            bool // no gradient flows through it any more
}

func (e *entry) dropGrad() {
	e.grad.Release()
	e.grad, e.gradIsOwn = Tensor{}, false
}

func (e *entry) isReplayable() bool {
	return len(e.operands) > int(e.ins) && e.operands[e.ins].recipe.entry != 0
}

type entryKind uint8

const (
	byRule entryKind = iota
	byFunction
	throughView
	// isVariable is an argument of a Gradient that is running. Its gradient stays in the entry.
	isVariable
	passedOn // its gradient is that of its input
	// intoView adds its second input to part of its first. Its argument is the index of the view's
	// entry, which says what part.
	intoView
	refused // it is a result of a Function's rule that cannot be differentiated
)

type operand struct {
	array  *op.Array // shared with others
	offset int
	flow
	saved *savedValue
}

// A flow says where an operand's gradient goes, and where its value comes from.
type flow struct {
	// The gradient goes to one of these, or to neither.
	leaf  *gradient
	entry int32
	// A value that the backward pass needs either has a recipe or is saved.
	recipe recipe
}

func (f *flow) wantsGradient() bool { return f.entry != 0 || f.leaf != nil }

// A savedValue refers to a storage as a handle does, in far less memory.
type savedValue struct {
	storage *queue.Storage // nil once it is released
	ref     queue.Ref
	version uint64
	users   int32
}

// save needs the tape locked, or stopped.
func (tp *tape) save(x Tensor, version uint64, payer *scope) (*savedValue, error) {
	st, err := x.lock()
	if err != nil {
		return nil, err
	}
	defer st.Unlock()
	slot := tp.values.slot(st.ID())
	if v := *slot; v == nil || v.storage != st || v.version != version {
		*slot = tp.values.add(savedValue{storage: st, version: version})
		st.Attach(&(*slot).ref, payer.account)
	}
	(*slot).users++
	return *slot, nil
}

// leave ends one operand's use of a value, which may be nil.
func (v *savedValue) leave() {
	if v != nil {
		if v.users--; v.users == 0 {
			v.release()
		}
	}
}

func (v *savedValue) release() {
	if v.storage != nil {
		v.storage.Lock()
		v.storage.Detach(&v.ref)
		v.storage.UnlockOrFree()
		v.storage = nil
	}
}

func (v *savedValue) isModified() bool {
	if v == nil {
		return false
	}
	v.storage.Lock()
	defer v.storage.Unlock()
	return v.storage.Version() != v.version
}

var (
	tapes       = sync.Pool{New: func() any { return new(tape) }}
	tapeSerials atomic.Uint64
	activeTapes atomic.Int64

	errOutside = fmt.Errorf("%w: a value from inside Backward or Gradient was used on a scope outside it; "+
		"use the scope that it passes in, or StopGradient", ErrNoGradient)
	errWritten     = fmt.Errorf("%w: the tensor was written to after it was computed inside Backward", ErrModified)
	errEarlierView = fmt.Errorf("%w: this view of a broadcast parameter was made outside Backward; make it inside", ErrNoGradient)
	errAliased     = fmt.Errorf("%w: a value that needs a gradient was assigned to this memory through another "+
		"handle; build the tensor with Concat or Scatter, or use StopGradient", ErrModified)
)

func (t *trace) isLive() bool { return t.tape != nil && t.tape.serial.Load() == t.serial }

func (t *taping) isRecording() bool {
	return t.tape != nil && !t.paused && t.tape.serial.Load() == t.serial
}

// admits returns an error for a value that another tape is recording, whose gradient would otherwise
// be lost silently.
func (t *taping) admits(tr *trace) error {
	if tr.entry == 0 || tr.serial == t.serial || !tr.isLive() {
		return nil
	}
	// A Gradient in the Forward of a Function has a tape of its own, inside one that is paused.
	for t.region != nil {
		if t = &t.region.parent.taping; t.serial == tr.serial {
			return nil
		}
	}
	return errOutside
}

// constant returns the trace for a handle that StopGradient makes from one whose trace is of.
func (t *taping) constant(of trace) trace {
	if of.serial != t.serial {
		of.recipe = recipe{}
	}
	return trace{tape: t.tape, serial: t.serial, stopped: true, recipe: of.recipe}
}

// keepGradient sends the gradient of a value on a tape to g as well.
func (t *trace) keepGradient(g *gradient) {
	if t.entry == 0 {
		return
	}
	t.tape.mu.Lock()
	defer t.tape.mu.Unlock()
	if t.isLive() && !t.tape.entry(t.entry).pruned {
		t.tape.entry(t.entry).kept = g
		t.tape.enroll(g, t.serial)
	}
}

func startTape(region *scope) *tape {
	tp := tapes.Get().(*tape)
	region.taping = taping{tape: tp, serial: tapeSerials.Add(1), region: region}
	tp.serial.Store(region.taping.serial)
	activeTapes.Add(1)
	return tp
}

// stop ends the recording. The tape then belongs to the goroutine of its Backward.
func (tp *tape) stop() {
	tp.mu.Lock()
	tp.serial.Store(0)
	tp.mu.Unlock()
	tp.visitors.Wait()
}

// visit keeps the tape from being used up until the caller is done with visitors. It reports false if
// the tape has stopped.
func (t *taping) visit() bool {
	t.tape.mu.Lock()
	defer t.tape.mu.Unlock()
	if t.isRecording() {
		t.tape.visitors.Add(1)
	}
	return t.isRecording()
}

// dropValues releases what the backward pass has not.
func (tp *tape) dropValues() {
	tp.stop()
	for i := range tp.values.len {
		tp.values.at(i).release()
	}
}

// finish adds the status flags, if any, to every gradient that the tape has seen, and returns the
// tape to its pool.
func (tp *tape) finish(status uint32) {
	for _, g := range tp.leaves {
		g.status.Or(status)
		g.tapes.Add(-1)
	}
	pace.CountEntries(-tp.entries.len / slabChunk * slabChunk)
	tp.entries.reset()
	tp.operands.reset()
	tp.values.reset()
	tp.bypasses.reset()
	tp.arrays.reset()
	tp.args.reset()
	clear(tp.leaves)
	clear(tp.reached)
	tp.leaves, tp.reached, tp.segments, tp.step = tp.leaves[:0], tp.reached[:0], 0, step{}
	tp.hasPruned.Store(false)
	tp.nested.Store(0)
	activeTapes.Add(-1)
	tapes.Put(tp)
}

// entry counts from 1.
func (tp *tape) entry(index int32) *entry { return tp.entries.at(int(index) - 1) }

// A tape may list a million tiny operations, so its records are small, share their
// layouts and arguments, and are never copied.

// With its header, a chunk of this many small records nearly fills a size class of Go's heap.
const slabChunk = 127

// A slab is a list that grows without moving its items, and keeps its memory when reset.
type slab[T any] struct {
	chunks []*[slabChunk]T
	len    int
}

func (s *slab[T]) at(i int) *T { return &s.chunks[i/slabChunk][i%slabChunk] }

// take returns n zero items in a row. It may skip some, which stay zero.
func (s *slab[T]) take(n int) []T {
	if n > slabChunk {
		return make([]T, n)
	}
	if used := s.len % slabChunk; used+n > slabChunk {
		s.len += slabChunk - used
	}
	chunk, from := s.len/slabChunk, s.len%slabChunk
	if chunk == len(s.chunks) {
		s.chunks = append(s.chunks, pace.New[[slabChunk]T]())
	}
	s.len += n
	return s.chunks[chunk][from : from+n]
}

func (s *slab[T]) add(item T) *T {
	p := &s.take(1)[0]
	*p = item
	return p
}

func (s *slab[T]) reset() {
	for from := 0; from < s.len; from += slabChunk {
		clear(s.chunks[from/slabChunk][:min(s.len-from, slabChunk)])
	}
	s.len = 0
}

// An interner stores values. It reuses one that it stored recently if that is equal.
type interner[T any] struct {
	slab[T]
	recent [64]*T
}

func (in *interner[T]) slot(hash uint64) **T { return &in.recent[hash*0x9e3779b97f4a7c15>>58] }

func (in *interner[T]) reset() {
	in.slab.reset()
	clear(in.recent[:])
}

func (tp *tape) internArray(a *op.Array) *op.Array {
	hash, same := uint64(a.DType), true
	for i, size := range a.Dims() {
		hash = hash*31 + uint64(size)*7 + uint64(a.Strides[i])
	}
	slot := tp.arrays.slot(hash)
	b := *slot
	for i := 0; b != nil && i < a.Rank; i++ {
		same = same && a.Shape[i] == b.Shape[i] && a.Strides[i] == b.Strides[i]
	}
	if b == nil || !same || a.Rank != b.Rank || a.DType != b.DType {
		*slot = tp.arrays.add(*a)
	}
	return *slot
}

var noArgs op.Args

func (tp *tape) internArgs(code op.Code, a *op.Args) *op.Args {
	if a.IsEmpty() {
		return &noArgs
	}
	// The code keeps apart arguments whose types differ and whose bits do not.
	slot := tp.args.slot(a.Hash() + uint64(code)<<16)
	if b := *slot; b == nil || *a != *b {
		*slot = tp.args.add(*a)
	}
	return *slot
}
