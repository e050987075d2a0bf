package ebb

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/op"
)

// This file holds the two ways to make an operation out of others.

// Formula runs f as one operation with the given name. It is [Scope.Tidy] for a function
// that others will call as they call Add: an error inside f names the operation and its
// caller's line, as well as the step that failed. Gradients flow through the steps. For a
// second result, use [Scope.Keep] inside f.
func (s Scope) Formula(name string, f func(Scope) Tensor) Tensor {
	return s.tidy(name, opener{formula: name}, f)
}

// inFormula puts the name of the outermost formula that p lies in before that of a step.
func (p *scope) inFormula(step string) string {
	formula := ""
	for ; p.isRegion(); p = p.parent {
		if p.opener.formula != "" {
			formula = p.opener.formula
		}
	}
	if formula == "" || formula == step {
		return step
	}
	return formula + ", in " + step
}

var errIncomplete = invalid("a Function needs both Forward and Backward")

// A Function is an operation with a gradient rule of your own.
type Function struct {
	// Name appears in errors.
	Name string
	// Forward computes the result. Nothing that it does is recorded, so it may also
	// read values and compute in Go.
	Forward func(s Scope, inputs []Tensor) Tensor
	// Backward returns the gradient of each input, given that of the output: a tensor
	// of the input's type and shape, or the zero Tensor for none.
	//
	// If it only calls operations on its arguments, the Function has derivatives of any
	// order. If it reads floats into Go, or uses a float tensor from elsewhere, a second
	// derivative gives [ErrNoGradient]. Pass a tensor through [Scope.StopGradient] to say
	// that it is a constant. Backward must not use numbers that Forward computed from the
	// inputs and left in Go variables: ebb cannot see those, and takes them as constants.
	Backward func(s Scope, inputs []Tensor, output, grad Tensor) []Tensor
}

// Apply calls f in a region. Inside [Scope.Backward], it saves the inputs and the result.
func (s Scope) Apply(f *Function, inputs ...Tensor) Tensor {
	if f == nil || f.Forward == nil || f.Backward == nil {
		return s.fail("Apply", errIncomplete)
	}
	name := "Apply " + f.Name
	return s.tidy(name, calledFrom(1), func(r Scope) Tensor {
		own := slices.Clone(inputs)
		for i, t := range own {
			if own[i] = r.view(name, t, sameView); own[i].h == nil {
				return own[i]
			}
		}
		result := r.unrecorded(name, func(s Scope) Tensor {
			given := slices.Clone(own)
			for i := 0; s.p.taping.rule != nil && i < len(given); i++ {
				given[i] = s.StopGradient(given[i]) // Forward may read them, unlike the rule that calls it
			}
			// The result gets a handle of its own, whatever Forward returns.
			return s.view(name, f.Forward(s, given), sameView)
		})
		// A result that views an input must pass no gradient on except through the rule.
		if st := result.tryLock(); st != nil {
			result.h.dropLineage()
			st.Unlock()
		}
		if result.h == nil || !r.p.taping.isRecording() {
			return result
		}
		e := entry{name: name, function: f, kind: byFunction}
		if err := r.record(&e, &op.Args{}, own, []Tensor{result}); err != nil {
			return r.fail(name, err, inputs...)
		}
		return result
	})
}

// A ruleWatch follows the rule of a Function while that is recorded, to find steps that the tape
// cannot see. Differentiating the rule would silently leave those out.
type ruleWatch struct {
	// A foreign tensor holds floats that come neither from the rule's arguments nor from operations.
	usedForeign, read atomic.Bool
}

// isForeign needs the storage locked. A Formula answers for the constants that it makes.
func (w *ruleWatch) isForeign(h *handle, serial uint64) bool {
	return op.Floats.Has(h.array.DType) && h.trace.serial != serial && !h.stopped &&
		(h.owner == nil || h.owner.taping.rule != w || h.owner.opener.formula == "")
}

// see takes note of an operation. If its results are constants, they get a trace here.
func (w *ruleWatch) see(t *taping, ins []operandInfo, results []Tensor, constant bool) {
	if results[0].DType().IsFloat() && slices.ContainsFunc(ins, func(o operandInfo) bool { return o.foreign }) {
		w.usedForeign.Store(true)
	}
	for i := 0; constant && i < len(results); i++ {
		results[i].setTrace(trace{tape: t.tape, serial: t.serial})
	}
}

// noteRead is called when Go code gets at the elements of a traced handle. It needs the storage locked.
func (h *handle) noteRead() {
	if h.owner != nil && h.owner.taping.rule != nil && !h.stopped && op.Floats.Has(h.array.DType) {
		h.owner.taping.rule.read.Store(true)
	}
}

func (w *ruleWatch) isDifferentiable() bool { return !w.usedForeign.Load() && !w.read.Load() }

var errNoSecondDerivative = fmt.Errorf("%w: the Function has no second derivative, because its Backward reads floats into Go or uses a "+
	"tensor that it did not compute from its arguments; write it with operations, and pass true constants through StopGradient", ErrNoGradient)
