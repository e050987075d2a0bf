package ops

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These combine or order the elements along axes.
var reduceOps = table{
	"ReduceSum":  reducing(func(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor { return c.Sum(t, axes...) }),
	"ReduceProd": reducing(func(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor { return c.Prod(t, axes...) }),
	"ReduceL1":   reducing(func(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor { return c.Sum(magnitudes(c, t), axes...) }),
	"ReduceL2": reducing(func(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor {
		return c.Norm(inFloat(c, t, c.Type(0)), axes...)
	}),
	"ReduceLogSum": reducing(func(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor {
		return c.Log(c.Sum(inFloat(c, t, c.Type(0)), axes...))
	}),
	"ReduceLogSumExp": reducing(func(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor {
		return c.LogSumExp(inFloat(c, t, c.Type(0)), axes...)
	}),
	"ReduceSumSquare": reducing(sumOfSquares),
	"ReduceMean":      reducing(meanAlong),
	"ReduceMax":       reducing(func(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor { return extremeAlong(c, t, axes, true) }),
	"ReduceMin":       reducing(func(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor { return extremeAlong(c, t, axes, false) }),

	"ArgMax": locating(true),
	"ArgMin": locating(false),
	"TopK":   buildTopK,

	"CumSum":       cumulative(0, func(c *graph.Call, t ebb.Tensor, axis int) ebb.Tensor { return c.CumSum(t, axis) }),
	"CumProd":      cumulative(1, runningProduct),
	"LogCumSumExp": buildLogCumSumExp,
}

// reducing takes a function that removes axes from a tensor of the first input's type. It may give any wider type.
func reducing(reduce func(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		given, keeps, mayDoNothing := n.Ints("axes"), n.Flag("keepdims", true), n.Flag("noop_with_empty_axes", false)
		return func(c *graph.Call) {
			as, shape, axes := numericType(c, 0, 0), c.Shape(0), slices.Clone(given)
			if c.Has(1) {
				axes = c.Ints(1)
			}
			if !sortAxes(axes, max(len(shape), 1)) {
				c.Stop(ebb.ErrShape, "%v lacks one of the axes %v", c.In[0], axes)
			}
			t := c.Tensor(0)
			if len(shape) == 0 || len(axes) == 0 && mayDoNothing {
				// Each element is reduced by itself, which may still square it.
				t = c.Reshape(reduce(c, c.Reshape(t, t.Len(), 1), []int{1}), shape...)
			} else {
				if axes = slices.Compact(axes); len(axes) == 0 {
					axes = axesBetween(0, len(shape))
				}
				if t = reduce(c, t, axes); keeps {
					t = withAxesKept(c, t, shape, axes)
				}
			}
			if t.DType().IsFloat() && graph.IsInteger(as) {
				returnAs(c, t)
			} else {
				returnWrapped(c, t)
			}
		}
	}
}

func axesBetween(first, end int) []int {
	axes := make([]int, end-first)
	for i := range axes {
		axes[i] = first + i
	}
	return axes
}

// withAxesKept gives the result of a reduction the rank of its input, which had the given shape.
func withAxesKept(c *graph.Call, t ebb.Tensor, shape, axes []int) ebb.Tensor {
	shape = slices.Clone(shape)
	for _, axis := range axes {
		shape[axis] = 1
	}
	return c.Reshape(t, shape...)
}

func countAlong(t ebb.Tensor, axes []int) int {
	count := 1
	for _, axis := range axes {
		count *= t.Dim(axis)
	}
	return count
}

func sumOfSquares(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor {
	return c.Sum(c.Square(widened(c, t)), axes...)
}

func meanAlong(c *graph.Call, t ebb.Tensor, axes []int) ebb.Tensor {
	count := countAlong(t, axes)
	switch {
	case count == 0:
		return c.Sum(t, axes...) // ONNX leaves it open, and ONNX Runtime gives 0
	case t.DType().IsFloat():
		return c.Mean(t, axes...)
	}
	// The sum may overflow where the mean does not, so quotients and remainders are summed apart.
	t, n := c.Cast(t, ebb.Int64), exactInt64(c, int64(count))
	quotients := floorQuotient(c, t, n, c.Type(0))
	rest := c.Sum(c.Sub(t, c.Mul(quotients, n)), axes...)
	mean := c.Add(c.Sum(quotients, axes...), c.FloorDiv(rest, n))
	if !graph.IsSigned(c.Type(0)) {
		return mean
	}
	return c.Add(mean, c.Cast(c.And(isNegative(c, mean), c.Cast(c.Mod(rest, n), ebb.Bool)), ebb.Int64))
}

func extremeAlong(c *graph.Call, t ebb.Tensor, axes []int, isMax bool) ebb.Tensor {
	as := c.Type(0)
	switch {
	case countAlong(t, axes) == 0:
		return c.BroadcastTo(endOfRange(c, as, !isMax), c.Sum(t, axes...).Shape()...)
	case isMax:
		return signedOrder(c, c.Max(signedOrder(c, t, as), axes...), as)
	}
	return signedOrder(c, c.Min(signedOrder(c, t, as), axes...), as)
}

// endOfRange returns the least or the greatest value of a type.
func endOfRange(c *graph.Call, as graph.Type, greatest bool) ebb.Tensor {
	dt := graph.Carrier(as)
	if dt.IsFloat() {
		return c.Full(dt, math.Inf(int(2*oneIf(greatest)-1)))
	}
	var end int64
	if graph.IsSigned(as) {
		end = -1 << (as.Bits() - 1)
	}
	if greatest {
		end = ^end
	}
	return wrapAround(c, c.Cast(exactInt64(c, end), dt), as)
}

func locating(isMax bool) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		given, keeps, takesLast := n.Int("axis", 0), n.Flag("keepdims", true), n.Flag("select_last_index", false)
		return func(c *graph.Call) {
			t := signedOrder(c, c.Tensor(0), numericType(c, 0, 0))
			axis := c.Axis(given, t.Rank())
			if takesLast {
				t = c.Flip(t, axis)
			}
			var at ebb.Tensor
			if isMax {
				at = c.ArgMax(t, axis)
			} else {
				at = c.ArgMin(t, axis)
			}
			if takesLast {
				at = c.AddScalar(c.Neg(at), float64(t.Dim(axis)-1))
			}
			if keeps {
				at = c.Unsqueeze(at, axis)
			}
			c.Set(0, at)
		}
	}
}

func buildTopK(n *graph.Node) graph.Kernel {
	given, largest, count := n.Int("axis", -1), n.Flag("largest", true), func(c *graph.Call) int { return c.Int(1) }
	n.Ignore("sorted") // which only allows any order
	if n.Opset < 10 {
		n.Require("k")
		k := n.Int("k", 0)
		count = func(*graph.Call) int { return k }
	}
	return func(c *graph.Call) {
		t, as := c.Tensor(0), numericType(c, 0, 0)
		axis, keys := c.Axis(given, t.Rank()), signedOrder(c, t, as)
		if !largest && t.DType().IsFloat() {
			keys = c.MaskedFill(c.Neg(t), c.IsNaN(t), math.Inf(-1))
		} else if !largest {
			keys = c.Not(keys)
		}
		values, at := c.TopK(keys, axis, count(c))
		if !largest || as == onnxfile.Uint64 {
			values = c.Gather(t, axis, at)
		}
		c.Return(values)
		c.Set(1, at)
	}
}

func cumulative(neutral float64, accumulate func(c *graph.Call, t ebb.Tensor, axis int) ebb.Tensor) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		exclusive, reverse := n.Flag("exclusive", false), n.Flag("reverse", false)
		return func(c *graph.Call) {
			numericType(c, 0, 0)
			t := c.Tensor(0)
			axis := c.Axis(c.Int(1), t.Rank())
			if reverse {
				t = c.Flip(t, axis)
			}
			if size := t.Dim(axis); exclusive && size > 0 {
				t = c.Pad(c.Slice(t, axis, 0, size-1), axis, 1, 0, neutral)
			}
			if t = accumulate(c, t, axis); reverse {
				t = c.Flip(t, axis)
			}
			returnWrapped(c, t)
		}
	}
}

// prefixes combines each element with all those before it along an axis, in log₂(size) steps.
// combine is given the elements that lie a distance apart, and returns the zero Tensor if nothing is left to do.
func prefixes(c *graph.Call, t ebb.Tensor, axis int, combine func(earlier, later ebb.Tensor, distance int) ebb.Tensor) ebb.Tensor {
	for distance, size := 1, t.Dim(axis); distance < size && t.Len() > 0; distance *= 2 {
		rest := combine(c.Slice(t, axis, 0, size-distance), c.Slice(t, axis, distance, size), distance)
		if rest == (ebb.Tensor{}) {
			break
		}
		t = c.Concat(axis, c.Slice(t, axis, 0, distance), rest)
	}
	return t
}

func runningProduct(c *graph.Call, t ebb.Tensor, axis int) ebb.Tensor {
	if t.DType().IsFloat() {
		t = c.Cast(t, ebb.Float64) // since a run in the middle may overflow where no prefix does
	}
	return prefixes(c, t, axis, func(a, b ebb.Tensor, _ int) ebb.Tensor { return c.Mul(a, b) })
}

func buildLogCumSumExp(n *graph.Node) graph.Kernel {
	axis := n.Int("axis", 0)
	return func(c *graph.Call) {
		returnAs(c, prefixes(c, floatInput(c, 0), c.Axis(axis, c.Rank(0)), func(a, b ebb.Tensor, _ int) ebb.Tensor {
			return c.Reshape(c.LogSumExp(c.Stack(0, c.Reshape(a, -1), c.Reshape(b, -1)), 0), a.Shape()...)
		}))
	}
}
