package ops

import (
	"math"
	"math/big"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These make a tensor from a few numbers.
var createOps = table{
	"ConstantOfShape": buildConstantOfShape,
	"Range":           buildRange,
	"EyeLike":         buildEyeLike,
	"OneHot":          buildOneHot,
}

// The result is a view of one element, so it takes no memory.
func buildConstantOfShape(n *graph.Node) graph.Kernel {
	value := n.Tensor("value")
	if value == nil {
		value = n.Prepare(func(c *graph.Call) { c.Set(0, c.Zeros(ebb.Float32)) })
	}
	n.Need(value.Len() == 1, "its value has %d elements, not 1", value.Len())
	return func(c *graph.Call) {
		c.Value(0, graph.Tensor)
		c.SetAs(0, value.Type, c.BroadcastTo(c.Reshape(c.TensorOf(value)), c.Ints(0)...))
	}
}

// countTo returns the int64 numbers from 0 to n - 1.
func countTo(c *graph.Call, n int) ebb.Tensor { return c.Arange(ebb.Int64, 0, float64(n), 1) }

func buildRange(n *graph.Node) graph.Kernel {
	n.Ignore("stash_type") // the steps are taken in float64
	return func(c *graph.Call) {
		numericType(c, 0, 1)
		if graph.IsInteger(numericType(c, 0, 2)) {
			integerRange(c)
			return
		}
		start, limit, step := c.Float(0), c.Float(1), c.Float(2)
		count := math.Ceil((limit - start) / step)
		c.Need(step != 0 && count < 1<<53, "steps of %v from %v to %v cannot be counted", step, start, limit)
		returnAs(c, c.AddScalar(c.Scale(c.Arange(ebb.Float64, 0, max(count, 0), 1), step), start))
	}
}

func integerRange(c *graph.Call) {
	var numbers [3]int64
	for i := range numbers {
		c.Int(i)
		numbers[i] = c.Int64sOf(c.In[i])[0]
	}
	start, limit, step := numbers[0], numbers[1], numbers[2]
	c.Need(step != 0, "its step is 0")
	count := 0
	if start != limit && start < limit == (step > 0) {
		span := new(big.Int).Sub(big.NewInt(limit), big.NewInt(start))
		steps := span.Quo(span.Sub(span.Abs(span), big.NewInt(1)), new(big.Int).Abs(big.NewInt(step)))
		c.Need(steps.IsInt64() && steps.Int64() < min(math.MaxInt, 1<<53), "steps of %d from %d to %d are too many", step, start, limit)
		count = int(steps.Int64()) + 1
	}
	if count > graph.MaxHost {
		returnWrapped(c, c.Add(c.Mul(countTo(c, count), exactInt64(c, step)), exactInt64(c, start)))
		return
	}
	elements := make([]int64, count)
	for i := range elements {
		elements[i] = start + int64(i)*step
	}
	c.SetValue(0, graph.Host(c.Type(0), elements, count))
}

func buildEyeLike(n *graph.Node) graph.Kernel {
	given, k := n.Type("dtype", 0), n.Int("k", 0)
	return func(c *graph.Call) {
		as, shape := given, c.Shape(0)
		c.Need(len(shape) == 2, "its input is %v, not a matrix", c.In[0])
		if as == 0 {
			as = c.Type(0)
		}
		k := min(max(k, -shape[0]), shape[1])
		isOne := c.Equal(c.Unsqueeze(c.AddScalar(countTo(c, shape[0]), float64(k)), 1), countTo(c, shape[1]))
		c.SetAs(0, as, Convert(c, isOne, onnxfile.Bool, as, Rounding{}))
	}
}

func buildOneHot(n *graph.Node) graph.Kernel {
	given := n.Int("axis", -1)
	return func(c *graph.Call) {
		axis, depth, values := c.Axis(given, c.Rank(0)+1), c.Int(1), c.Tensor(2)
		c.Need(depth >= 0 && values.Len() == 2, "its depth is %d, and it has %d values, not 2", depth, values.Len())
		at := inputAs(c, 0, onnxfile.Int64)
		if c.Type(0) != onnxfile.Uint64 {
			at = fromEnd(c, at, depth)
		}
		shape := slices.Repeat([]int{1}, c.Rank(0)+1-axis)
		shape[0], values = depth, c.Reshape(values, 2)
		isOn := c.Equal(c.Unsqueeze(at, axis), c.Reshape(countTo(c, depth), shape...))
		c.SetAs(0, c.Type(2), c.Where(isOn, c.Select(values, 0, 1), c.Select(values, 0, 0)))
	}
}
