// Package kernelop makes operations out of kernels that the root package does not link, for
// packages linalg and fft. They are queued, charged and cancelled as any other operation is, and
// run in Go whatever the scope's engine and device.
package kernelop

import (
	"errors"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// A Result is the type and shape of an output.
type Result struct {
	DType ebb.DType
	Shape []int
}

// Run calls a kernel on one or more inputs, and returns a tensor for each result. No gradient
// flows through it. s must be a region.
func Run(s ebb.Scope, name string, kernel op.Kernel, inputs []ebb.Tensor, results ...Result) []ebb.Tensor {
	fail := func(err error) []ebb.Tensor {
		return slices.Repeat([]ebb.Tensor{s.Fail(name, err, inputs...)}, len(results))
	}
	outs := make([]op.Array, len(results))
	for i, r := range results {
		outs[i].DType = op.DType(r.DType)
		if err := outs[i].SetDense(r.Shape...); err != nil {
			return fail(err)
		}
	}
	run := func(inputs []ebb.Tensor) ([]ebb.Tensor, error) {
		return ebb.Internal(op.Key{}).Run(s, name, kernel, inputs[0], inputs, outs, nil)
	}
	// Gradients are stopped only if a tape is following them. Otherwise the results would forget
	// which parameters they came from, and a forward pass outside Backward would go unnoticed.
	made, err := run(inputs)
	if errors.Is(err, ebb.ErrNoGradient) {
		constants := make([]ebb.Tensor, len(inputs))
		for i, t := range inputs {
			constants[i] = s.StopGradient(t)
		}
		made, err = run(constants)
	}
	if err != nil {
		return fail(err)
	}
	return made
}

// Check returns an error unless the tensors can be used, and are all Float32 or all Float64.
func Check(ts ...ebb.Tensor) error {
	const wide op.TypeSet = 1<<op.Float32 | 1<<op.Float64
	for _, t := range ts {
		a, err := ebb.Internal(op.Key{}).Describe(t)
		switch {
		case err != nil:
			return err
		case !wide.Has(a.DType):
			return op.Errorf(op.ErrDType, "got %v, need %v", a.DType, wide)
		case t.DType() != ts[0].DType():
			return op.Errorf(op.ErrDType, "%v and %v differ; Cast one of them", ts[0].DType(), a.DType)
		}
	}
	return nil
}
