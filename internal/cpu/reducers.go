package cpu

import (
	"bytes"
	"math"
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// A partial is the result of reducing some of the elements for one output.
type partial struct {
	x float64 // the result on floats, the mean for Var and Std, or the peak for LogSumExp
	y float64 // what x lost in a sum, the sum of squares, or the sum of exponentials
	i int64   // the result on integers
	// at is the position of an extreme.
	at int
}

// A reducer defines a reduction.
type reducer struct {
	fold  func(block unsafe.Pointer, n int) partial
	merge func(a, b partial, aLen, bLen int) partial // a came before b
	empty float64                                    // the result for no elements
}

var reducers = [op.NumDTypes]*[op.NumCodes]reducer{
	op.Float32: floatReducers[float32](),
	op.Float64: floatReducers[float64](),
	op.Int32:   integerReducers[int32](), // only for extremes
	op.Int64:   integerReducers[int64](),
	op.Uint8:   boolReducers(),
}

// halfSums add up long dense lines of 16-bit floats where they lie.
var halfSums = [...]reducer{
	vec.Float16:  {fold: folding(func(x []uint16) partial { return partial{x: vec.Float16.Sum(x)} }), merge: mergeSums},
	vec.BFloat16: {fold: folding(func(x []uint16) partial { return partial{x: vec.BFloat16.Sum(x)} }), merge: mergeSums},
}

func folding[T any](f func([]T) partial) func(unsafe.Pointer, int) partial {
	return func(block unsafe.Pointer, n int) partial { return f(slice[T](block, n)) }
}

func floatReducers[T float]() *[op.NumCodes]reducer {
	sum := folding(func(x []T) partial { return partial{x: vec.Sum(x)} })
	greatest := reducer{
		fold:  folding(func(x []T) partial { return partial{x: float64(vec.Max(x))} }),
		merge: func(a, b partial, _, _ int) partial { return partial{x: max(a.x, b.x)} },
	}
	moments := reducer{folding(foldMoments[T]), mergeMoments, math.NaN()}
	return &[op.NumCodes]reducer{
		op.Sum:  {sum, mergeSums, 0},
		op.Mean: {sum, mergeSums, math.NaN()},
		op.Prod: {
			folding(func(x []T) partial { return partial{x: vec.Product(x)} }),
			func(a, b partial, _, _ int) partial { return partial{x: a.x * b.x} }, 1,
		},
		op.Max:       greatest,
		op.PeakLogit: greatest,
		op.Min: {
			fold:  folding(func(x []T) partial { return partial{x: float64(vec.Min(x))} }),
			merge: func(a, b partial, _, _ int) partial { return partial{x: min(a.x, b.x)} },
		},
		op.Var:       moments,
		op.Std:       moments,
		op.Norm:      {folding(func(x []T) partial { return partial{x: vec.SumSquares(x, 0)} }), mergeSums, 0},
		op.LogSumExp: {folding(foldExponentials[T]), mergeExponentials, math.Inf(-1)},
		op.ArgMax:    {fold: folding(func(x []T) partial { return locate(x, vec.Max(x), 1) }), merge: mergePositions},
		op.ArgMin:    {fold: folding(func(x []T) partial { return locate(x, vec.Min(x), -1) }), merge: mergePositions},
	}
}

func integerReducers[T integer]() *[op.NumCodes]reducer {
	greatest := reducer{
		folding(func(x []T) partial { return partial{i: int64(vec.FoldIntegers(vec.Greatest, x))} }),
		func(a, b partial, _, _ int) partial { return partial{i: max(a.i, b.i)} }, 0,
	}
	least := reducer{
		folding(func(x []T) partial { return partial{i: int64(vec.FoldIntegers(vec.Least, x))} }),
		func(a, b partial, _, _ int) partial { return partial{i: min(a.i, b.i)} }, 1,
	}
	return &[op.NumCodes]reducer{
		op.Sum: {
			folding(func(x []T) partial { return partial{i: int64(vec.FoldIntegers(vec.Plus, x))} }),
			func(a, b partial, _, _ int) partial { return partial{i: a.i + b.i} }, 0,
		},
		op.Prod: {
			folding(func(x []T) partial { return partial{i: product(x)} }),
			func(a, b partial, _, _ int) partial { return partial{i: a.i * b.i} }, 1,
		},
		op.Max: greatest,
		op.Min: least,
		op.ArgMax: {merge: mergePositions, fold: folding(func(x []T) partial {
			best := vec.FoldIntegers(vec.Greatest, x)
			return partial{i: int64(best), at: slices.Index(x, best)}
		})},
		op.ArgMin: {merge: mergePositions, fold: folding(func(x []T) partial {
			best := vec.FoldIntegers(vec.Least, x)
			return partial{i: ^int64(best), at: slices.Index(x, best)}
		})},
	}
}

// boolReducers relies on load, which makes every bool 0 or 1.
func boolReducers() *[op.NumCodes]reducer {
	t := integerReducers[uint8]()
	t[op.Sum].fold = folding(func(x []byte) partial { return partial{i: int64(bytes.Count(x, []byte{1}))} })
	t[op.Max].fold = folding(func(x []byte) partial { return partial{i: int64(bit(bytes.IndexByte(x, 1) >= 0))} })
	t[op.Min].fold = folding(func(x []byte) partial { return partial{i: int64(bit(bytes.IndexByte(x, 0) < 0))} })
	t[op.Any], t[op.All] = t[op.Max], t[op.Min]
	return t
}

func product[T integer](x []T) int64 {
	result := int64(1)
	for _, v := range x {
		result *= int64(v)
	}
	return result
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// mergeSums keeps what rounding lost, by Knuth's two-sum.
func mergeSums(a, b partial, _, _ int) partial {
	sum := a.x + b.x
	ofB := sum - a.x
	if lost := (a.x - (sum - ofB)) + (b.x - ofB); isFinite(lost) {
		return partial{x: sum, y: a.y + b.y + lost}
	}
	return partial{x: sum}
}

func foldMoments[T float](x []T) partial {
	if unsafe.Sizeof(x[0]) == 4 {
		mean, squares := vec.Moments(slice[float32](unsafe.Pointer(&x[0]), len(x)))
		return partial{x: mean, y: squares}
	}
	mean := vec.Sum(x) / float64(len(x))
	squares := vec.SumSquares(x, mean)
	if meanIsTooRough[T](mean, squares) {
		mean = float64(x[0]) + sumOfGaps(x, x[0])/float64(len(x))
		squares = vec.SumSquares(x, mean)
	}
	return partial{x: mean, y: squares}
}

// meanIsTooRough reports whether the squared deviations from a mean may come from its
// own rounding or overflow, which would give equal values a spread. Narrower types
// are summed in float64, where equal values add up exactly.
func meanIsTooRough[T float](mean, squares float64) bool {
	rounding := mean * 0x1p-40
	return unsafe.Sizeof(T(0)) == 8 && (squares < rounding*rounding || !isFinite(squares))
}

// sumOfGaps returns the sum of x - from. Close values differ exactly.
func sumOfGaps[T float](x []T, from T) (sum float64) {
	for _, v := range x {
		sum += float64(v - from)
	}
	return sum
}

// mergeMoments is the update of Chan, Golub and LeVeque.
func mergeMoments(a, b partial, aLen, bLen int) partial {
	gap, share := b.x-a.x, float64(bLen)/float64(aLen+bLen)
	return partial{x: a.x + gap*share, y: a.y + b.y + gap*gap*float64(aLen)*share}
}

func foldExponentials[T float](x []T) partial {
	peak := vec.Max(x)
	if !isFinite(float64(peak)) {
		return partial{x: float64(peak), y: 1}
	}
	return partial{x: float64(peak), y: vec.SumExp(x, peak)}
}

func mergeExponentials(a, b partial, _, _ int) partial {
	peak := max(a.x, b.x)
	if !isFinite(peak) {
		return partial{x: peak, y: 1}
	}
	if a.x < b.x {
		a, b = b, a
	}
	return partial{x: peak, y: a.y + b.y*math.Exp(b.x-peak)}
}

// locate finds an extreme. The sign makes the better of two partials the greater.
func locate[T float](x []T, extreme T, sign float64) partial {
	return partial{x: sign * float64(extreme), at: vec.Index(x, extreme)}
}

func mergePositions(a, b partial, aLen, _ int) partial {
	if b.i > a.i || b.x > a.x || math.IsNaN(b.x) && !math.IsNaN(a.x) {
		b.at += aLen
		return b
	}
	return a
}

// finishFloats turns partials that each cover count elements into results.
func finishFloats(results []float64, partials []partial, c *op.Call, count int) {
	code, freedom := c.Op, max(float64(count)-c.Args.Reduce().Correction, 0)
	for i := range results {
		switch p := &partials[i]; code {
		case op.Sum:
			results[i] = p.x + p.y
		case op.Mean:
			results[i] = (p.x + p.y) / float64(count)
		case op.Var:
			results[i] = p.y / freedom
		case op.Std:
			results[i] = math.Sqrt(p.y / freedom)
		case op.Norm:
			results[i] = math.Sqrt(p.x + p.y)
		case op.LogSumExp:
			results[i] = p.x + math.Log(p.y)
		default:
			results[i] = p.x
		}
	}
}

// checkPeaks explains the first line of logits whose greatest is not finite. The
// partials are those of the lines from first on.
func checkPeaks(partials []partial, first int) error {
	for i, p := range partials {
		if err := op.CheckPeak(first+i, p.x); err != nil {
			return err
		}
	}
	return nil
}

func finishIntegers(results []int64, partials []partial, c *op.Call) {
	positions := c.Op.Spec().PositionBound != nil
	for i := range results {
		if results[i] = partials[i].i; positions {
			results[i] = int64(partials[i].at)
		}
	}
}
