package ebb

import (
	"fmt"
	"sync"

	"github.com/ebbml/ebb/internal/idset"
	"github.com/ebbml/ebb/internal/queue"
)

// These flags say what has happened to a gradient since it was last zeroed.
const (
	reached        = 1 << iota // a backward pass reached it
	bypassed                   // its tensor fed a loss through work that was not recorded
	bypassedDuring             // and that work was done during the Backward, on another scope
	skipped                    // a Backward that used its tensor failed before the backward pass
	partial                    // a Backward failed where it may have added to some gradients
)

var (
	errPartial = fmt.Errorf("%w: a Backward failed part of the way through, so the gradient may be incomplete; "+
		"call ZeroGrad and run it again", ErrNoGradient)
	errSkipped  = fmt.Errorf("%w: every Backward that used the tensor since ZeroGrad has failed", ErrNoGradient)
	errBypassed = fmt.Errorf("%w: the tensor fed the loss only through operations outside Backward, which are not recorded; "+
		"run the whole forward pass inside Backward, on the scope that it passes in, or use StopGradient if its result is a constant", ErrNoGradient)
	errOtherScope = fmt.Errorf("%w: during Backward, part of the loss was computed from a parameter on a scope outside it, such as one "+
		"kept in a struct; use the scope that Backward passes in, or StopGradient if that part is a constant", ErrNoGradient)
)

// GradErr returns why an optimizer should not apply the gradient of t, or nil. Besides
// the errors of [Tensor.Grad], it gives [ErrNoGradient] in these cases, until [Scope.ZeroGrad]:
//
//   - a Backward ran out of memory, was cancelled or failed in a rule, so the gradient may be incomplete;
//   - every Backward that used t has failed;
//   - t fed a loss only through work that its Backward did not record, with no [Scope.StopGradient].
//
// A tensor that no loss used has a gradient of zeros, and no error.
func (t Tensor) GradErr() error {
	grad := t.Grad()
	if err := grad.Err(); err != nil {
		return err
	}
	g, err := t.gradient()
	if err == nil {
		err = g.check(grad)
	}
	return explain("GradErr", err, t)
}

func (g *gradient) check(values Tensor) error {
	st, err := values.lock()
	if err != nil {
		return err
	}
	defer st.Unlock()
	switch status := g.status.Load(); {
	case status&partial != 0 || st.Incomplete:
		return errPartial
	case status&bypassedDuring != 0:
		return errOtherScope
	case status&reached != 0:
		return nil
	case status&bypassed != 0:
		return errBypassed
	case status&skipped != 0:
		return errSkipped
	}
	return nil
}

// gradients maps ids to the gradients that exist. A queue.Sources holds only ids.
var gradients = struct {
	sync.Mutex
	byID   map[uint64]*gradient
	lastID uint64
}{byID: map[uint64]*gradient{}}

func newGradient(t Tensor) *gradient {
	gradients.Lock()
	defer gradients.Unlock()
	gradients.lastID++
	g := &gradient{id: gradients.lastID, tensor: t.bare()}
	gradients.byID[g.id] = g
	return g
}

func (g *gradient) unregister() {
	gradients.Lock()
	defer gradients.Unlock()
	delete(gradients.byID, g.id)
}

// eachGradient visits those of the ids that still exist. visit must take no lock.
func eachGradient(ids *idset.Set, visit func(*gradient)) {
	gradients.Lock()
	defer gradients.Unlock()
	// The set stores ranges, which may span more ids than are still in use.
	if ids.Len() > len(gradients.byID) {
		for id, g := range gradients.byID {
			if ids.Has(id) {
				visit(g)
			}
		}
		return
	}
	for id := range ids.All {
		if g := gradients.byID[id]; g != nil {
			visit(g)
		}
	}
}

// markBypassed marks the gradients that a tape's loss depends on through a constant.
func markBypassed(sources *queue.Sources, serial uint64) {
	eachGradient(&sources.Set, func(g *gradient) {
		if g.status.Or(bypassed); g.wasReadOutside(sources, serial) {
			g.status.Or(bypassedDuring)
		}
	})
}

// wasReadOutside reports whether the constant with these sources read the tensor of g on another
// scope while the tape with this serial was recording.
func (g *gradient) wasReadOutside(sources *queue.Sources, serial uint64) bool {
	return sources.Since() >= serial && g.readOutside.Load() >= serial && sources.Has(g.id)
}

// A bypass is a constant operand of an entry that was computed from parameters.
type bypass struct {
	entry   int32
	sources queue.Sources
}

// enroll adds a gradient, which may be nil, to a locked tape. Its tensor is not collected until the
// tape is finished.
func (tp *tape) enroll(g *gradient, serial uint64) {
	if g != nil && g.enrolledIn.Swap(serial) != serial {
		g.tapes.Add(1)
		tp.leaves = append(tp.leaves, g)
	}
}

// enrollOperands enrolls the gradients of an operation's inputs when the operation itself is not
// recorded, as after a failure.
func (s Scope) enrollOperands(ins ...Tensor) {
	p, err := s.enter()
	if err != nil {
		return
	}
	defer p.leave()
	t := &p.taping
	if t.tape == nil || t.fixesParameters {
		return
	}
	t.tape.mu.Lock()
	defer t.tape.mu.Unlock()
	for i := 0; i < len(ins) && t.isRecording(); i++ {
		if st := ins[i].tryLock(); st != nil {
			if leaf := ins[i].h.leafHandle(); leaf != nil {
				t.tape.enroll(leaf.gradient, t.serial)
			}
			st.Unlock()
		}
	}
}

// checkBypasses runs after plan. It fails if the loss depends on a parameter both through the tape
// and through unrecorded work that was done meanwhile, whose share of the gradient would be lost.
func (tp *tape) checkBypasses(serial uint64) error {
	for i := range tp.bypasses.len {
		b := tp.bypasses.at(i)
		if b.sources.Since() < serial || !tp.entry(b.entry).reached {
			continue
		}
		for _, g := range tp.reached {
			if g.wasReadOutside(&b.sources, serial) {
				return errOtherScope
			}
		}
	}
	return nil
}

// markGradients flags the gradients that the backward pass will reach, and those that it will miss
// because of a constant.
func (tp *tape) markGradients(serial uint64) {
	for _, g := range tp.reached {
		g.status.Or(reached)
	}
	var done queue.Sources
	for i := range tp.bypasses.len {
		if b := tp.bypasses.at(i); b.sources != done && tp.entry(b.entry).reached {
			done = b.sources
			markBypassed(&done, serial)
		}
	}
}

// reach lists a gradient, which may be nil, that the loss leads to.
func (tp *tape) reach(g *gradient, serial uint64) {
	if g != nil && g.reachedIn.Swap(serial) != serial {
		tp.reached = append(tp.reached, g)
	}
}

// isConstant reports whether h is known not to depend on any parameter. Most handles do not.
func (h *handle) isConstant(st *queue.Storage) bool {
	return h.gradient == nil && h.leaf.h == nil && st.Sources.IsEmpty()
}

// addSources adds to a result's sources the parameters that its input h depends on. It needs the
// storage locked. A recorded result keeps only the parameters that the tape can reach.
func (t *taping) addSources(to *queue.Sources, h *handle, st *queue.Storage) {
	leaf := h.leafHandle()
	if leaf == nil && (h.stopped || st.Sources.IsEmpty()) {
		return
	}
	recording, onTape := t.isRecording(), h.trace.entry != 0 && h.trace.isLive()
	switch {
	case t.tape != nil && !t.paused && !recording:
		// This is the backward pass.
		return
	case t.fixesParameters:
		// To a later Backward, an outermost Gradient is work that was not recorded.
		recording, onTape = false, onTape && h.trace.serial != t.serial
	}
	switch {
	case recording && (onTape || leaf != nil):
		if !to.IsRecorded() {
			*to = queue.RecordedBy(t.serial)
		}
		if onTape {
			to.Merge(&st.Sources.Set)
		} else {
			to.Add(leaf.gradient.id)
		}
	case leaf != nil:
		g, newest := leaf.gradient, tapeSerials.Load()
		to.Add(g.id)
		if to.ReadAt(newest); g.readOutside.Load() != newest {
			g.readOutside.Store(newest)
		}
	case !onTape && !to.IsRecorded():
		to.Include(t.constantSources(st))
	}
}

// constantSources returns the parameters that a constant was computed from, whose gradients
// therefore lack its contribution. For a value that an earlier tape recorded, those are the
// parameters that the earlier backward pass did not reach.
func (t *taping) constantSources(st *queue.Storage) *queue.Sources {
	if from := st.Sources; from.IsRecorded() && from.Since() != t.serial {
		st.Sources = queue.Sources{}
		eachGradient(&from.Set, func(g *gradient) {
			if g.reachedIn.Load() < from.Since() {
				st.Sources.Add(g.id)
			}
		})
	} else if from.IsRecorded() {
		return &noSources
	}
	return &st.Sources
}

var noSources queue.Sources
