package ebb

import (
	"slices"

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
			// The result gets a handle of its own, whatever Forward returns.
			return s.view(name, f.Forward(s, slices.Clone(own)), sameView)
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
