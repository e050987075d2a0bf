package kernel

import "github.com/ebbml/ebb/internal/op"

var kernels = [op.NumCodes]func(*job){
	// Moving and making elements.
	op.Fill:    runFill,
	op.Copy:    runCopy,
	op.Flip:    runFlip,
	op.Triu:    runTriangle,
	op.Tril:    runTriangle,
	op.Arange:  runArange,
	op.Uniform: runUniform,
	op.RandInt: runUniform,
	op.Normal:  runNormal,

	op.Permutation: runPermutation,

	// Elementwise operations and updates. Most of the former have tables of their own.
	op.Where:      runWhere,
	op.Rotary:     runRotary,
	op.SGDUpdate:  runUpdate,
	op.AdamUpdate: runUpdate,

	// Reductions, and work along an axis.
	op.Sum:        runReduction,
	op.Prod:       runReduction,
	op.Mean:       runReduction,
	op.Max:        runReduction,
	op.Min:        runReduction,
	op.Var:        runReduction,
	op.Std:        runReduction,
	op.Norm:       runReduction,
	op.PeakLogit:  runReduction,
	op.LogSumExp:  runReduction,
	op.Any:        runReduction,
	op.All:        runReduction,
	op.ArgMax:     runReduction,
	op.ArgMin:     runReduction,
	op.CumSum:     runCumSum,
	op.Softmax:    runSoftmax,
	op.LogSoftmax: runSoftmax,
	op.LayerNorm:  runNorm,
	op.RMSNorm:    runNorm,
	op.Sort:       runSort,
	op.TopK:       runSort,

	// Indexing.
	op.Take:           runTake,
	op.Gather:         runGather,
	op.Scatter:        runScatter,
	op.ScatterAdd:     runScatter,
	op.TakeWeighted:   runTakeWeighted,
	op.SpreadWeighted: runSpreadWeighted,

	// Products.
	op.MatMul:        runMatMul,
	op.MixedMatMul:   runMatMul,
	op.BlockMatMul:   runBlockMatMul,
	op.DecodeBlocks:  runDecodeBlocks,
	op.EncodeBlocks:  runEncodeBlocks,
	op.PackMatrix:    runPackMatrix,
	op.PackedMatMul:  runPackedMatMul,
	op.IntegerMatMul: runIntegerMatMul,

	// Attention and recurrence.
	op.Attention:          runAttention,
	op.PagedAttention:     runPagedAttention,
	op.Recurrence:         runRecurrence,
	op.RecurrenceGradient: runRecurrenceGradient,

	// Windows.
	op.Conv2D:               runConv,
	op.Conv2DInputGradient:  runConvInputGradient,
	op.Conv2DWeightGradient: runConvWeightGradient,
	op.MaxPool2D:            runPool,
	op.AvgPool2D:            runPool,
	op.MaxPool2DGradient:    runPoolGradient,
	op.AvgPool2DGradient:    runPoolGradient,
}

func init() {
	for code := range instructions {
		kernels[code] = runElementwise
	}
	for code := range relations {
		kernels[code] = runPredicate
	}
}
