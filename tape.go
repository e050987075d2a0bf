package ebb

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/pace"
	"github.com/ebbml/ebb/internal/queue"
)

// A tape lists the operations of one Backward that gradients flow through.
type tape struct {
	// serial is not 0 while the tape records, and is new for each Backward.
	serial atomic.Uint64

	// mu is taken before any storage's lock.
	mu       sync.Mutex
	entries  slab[entry]
	operands slab[operand]
	values   interner[savedValue]
	bypasses slab[bypass]
	arrays   interner[op.Array]
	args     interner[op.Args]
	leaves   []*gradient // that it has seen
	reached  []*gradient // that the loss leads to
	segments int32

	step step
}

// taping is how a scope takes part in a tape. Descendants inherit it.
type taping struct {
	tape    *tape
	serial  uint64
	region  *scope // of the Backward, which pays for what the tape saves
	segment int32  // the Checkpoint that it is in, or 0
	paused  bool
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

// A recipe says which entry of a checkpoint can make a storage again.
type recipe struct {
	segment, entry int32
	output         int8
}

// An entry is one operation. Its operands are its inputs and then, if they are needed, its
// outputs. The output of a view says where its elements lie in a dense copy of its input.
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
	gradIsOwn         bool // and dense, so that it can be added to in place
}

type entryKind uint8

const (
	byRule entryKind = iota
	byFunction
	throughView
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
	// A value that is needed later has this, or is saved.
	recipe recipe
}

func (f *flow) wantsGradient() bool { return f.entry != 0 || f.leaf != nil }

// A savedValue refers to a storage as a handle does, in far less memory.
type savedValue struct {
	storage *queue.Storage // nil once it is released
	ref     queue.Ref
	version uint64
	users   int32
	isCopy  bool // and so dense, unlike its operand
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
		v.storage.Collect()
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

	errOutside = fmt.Errorf("%w: a value from inside Backward was used on a scope outside it; "+
		"use the scope that Backward passes in, or StopGradient", ErrNoGradient)
	errWritten     = fmt.Errorf("%w: the tensor was written to after it was computed inside Backward", ErrModified)
	errEarlierView = fmt.Errorf("%w: this view of a broadcast parameter was made outside Backward; make it inside", ErrNoGradient)
	errAliased     = fmt.Errorf("%w: a value that needs a gradient was assigned to this memory through another "+
		"handle; build the tensor with Concat or Scatter, or use StopGradient", ErrModified)
)

func (t *trace) isLive() bool { return t.tape != nil && t.tape.serial.Load() == t.serial }

func (t *taping) isRecording() bool {
	return t.tape != nil && !t.paused && t.tape.serial.Load() == t.serial
}

// admits refuses a value of another tape, whose gradient would be silently lost.
func (t *taping) admits(tr *trace) error {
	if tr.entry != 0 && tr.serial != t.serial && tr.isLive() {
		return errOutside
	}
	return nil
}

// constant returns the trace of a handle that shares storage with one traced as of.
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
	if t.isLive() {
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
	defer tp.mu.Unlock()
	tp.serial.Store(0)
}

// dropValues releases what the backward pass has not.
func (tp *tape) dropValues() {
	tp.stop()
	for i := range tp.values.len {
		tp.values.at(i).release()
	}
}

// finish sets a status, which may be 0, on every gradient that the tape has seen.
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
	activeTapes.Add(-1)
	tapes.Put(tp)
}

// entry counts from 1.
func (tp *tape) entry(index int32) *entry { return tp.entries.at(int(index) - 1) }
