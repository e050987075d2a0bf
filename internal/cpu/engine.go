// Package cpu is the built-in engine: Go and assembly kernels on a shared pool
// of workers. It allocates nothing itself.
//
// A kernel describes its operands with a walk, and its work with a plan that the
// pool shares out. Each thread cuts its share into tiles, and loads those as
// dense blocks of a compute type, so the arithmetic knows nothing of strides or
// 16-bit floats. A result depends on values and layouts alone: not on addresses,
// on running in place, or on the number of threads.
package cpu

import (
	"fmt"

	"github.com/ebbml/ebb/internal/cpu/linalg"
	"github.com/ebbml/ebb/internal/op"
)

// Engine runs every operation on the processor.
type Engine struct{ op.Seal }

// Name returns "cpu".
func (Engine) Name() string { return "cpu" }

func (e Engine) String() string { return e.Name() }

// Run runs one operation.
func (Engine) Run(c *op.Call) error {
	if run := kernels[c.Op]; run != nil {
		return run(c)
	}
	return fmt.Errorf("the cpu engine has no kernel for %v", c.Op)
}

type kernel func(*op.Call) error

var kernels = [op.NumCodes]kernel{
	op.Fill:    planned(runFill),
	op.Arange:  planned(runArange),
	op.Uniform: planned(runUniform),
	op.Normal:  planned(runNormal),
	op.RandInt: planned(runUniform),
	op.Copy:    planned(runCopy),

	op.Permutation: planned(runPermutation),

	op.CumSum:     planned(runAlongAxis),
	op.Softmax:    planned(runAlongAxis),
	op.LogSoftmax: planned(runAlongAxis),
	op.Flip:       planned(runFlip),
	op.Sort:       planned(runSort),
	op.TopK:       planned(runSort),
	op.LayerNorm:  planned(runNorm),
	op.RMSNorm:    planned(runNorm),
	op.Rotary:     planned(runRotary),
	op.Triu:       planned(runTriangle),
	op.Tril:       planned(runTriangle),

	op.Take:       planned(runTake),
	op.Gather:     planned(runGather),
	op.Scatter:    planned(runScatter),
	op.ScatterAdd: planned(runScatter),

	op.MatMul:      linalg.MatMul,
	op.MixedMatMul: linalg.MixedMatMul,
	op.Attention:   linalg.Attention,

	op.PagedAttention: linalg.PagedAttention,

	op.BlockMatMul:  linalg.BlockMatMul,
	op.DecodeBlocks: linalg.ConvertBlocks,
	op.EncodeBlocks: linalg.ConvertBlocks,

	op.PackMatrix:    linalg.PackMatrix,
	op.PackedMatMul:  linalg.PackedMatMul,
	op.IntegerMatMul: linalg.PackedMatMul,

	op.Conv2D:               linalg.Conv,
	op.Conv2DInputGradient:  linalg.ConvInputGradient,
	op.Conv2DWeightGradient: linalg.ConvWeightGradient,
	op.MaxPool2D:            linalg.Pool,
	op.AvgPool2D:            linalg.Pool,
	op.MaxPool2DGradient:    linalg.PoolGradient,
	op.AvgPool2DGradient:    linalg.PoolGradient,

	op.TakeWeighted:   linalg.Weighted,
	op.SpreadWeighted: linalg.Weighted,

	op.Recurrence:         linalg.Recurrence,
	op.RecurrenceGradient: linalg.Recurrence,

	op.SGDUpdate:  planned(runUpdate),
	op.AdamUpdate: planned(runUpdate),
}

// Elementwise operations and reductions have tables of their own.
func init() {
	for code := range op.NumCodes {
		for dtype := range op.NumDTypes {
			if table := loops[dtype]; table != nil && table[code] != nil {
				kernels[code] = runElementwise
			}
			if table := reducers[dtype]; table != nil && table[code].fold != nil {
				kernels[code] = planned(runReduction)
			}
		}
	}
}

func planned(run func(*job) error) kernel {
	return func(c *op.Call) error { return withJob(c, run) }
}
