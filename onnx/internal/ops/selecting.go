package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// The size of these results depends on the values of an input.
var selectingOps = table{
	"NonZero":  plain(runNonZero),
	"Compress": buildCompress,
	"Unique":   buildUnique,
}

func runNonZero(c *graph.Call) {
	x := c.Tensor(0)
	if c.Type(0) == onnxfile.String {
		var filled []bool
		for _, text := range c.StringsOf(c.In[0]) {
			filled = append(filled, text != "")
		}
		x = ebb.FromSlice(c.Scope, filled, c.Shape(0)...)
	}
	c.Set(0, c.Transpose(c.NonZero(x)))
}

// alongAxis reads the axis of an operator that flattens its input if it has none.
func alongAxis(n *graph.Node) func(c *graph.Call, x ebb.Tensor) (ebb.Tensor, int) {
	flatten, axis := !n.Has("axis"), n.Int("axis", 0)
	return func(c *graph.Call, x ebb.Tensor) (ebb.Tensor, int) {
		if flatten {
			return c.Reshape(x, x.Len()), 0
		}
		return x, c.Axis(axis, x.Rank())
	}
}

func buildCompress(n *graph.Node) graph.Kernel {
	along := alongAxis(n)
	return func(c *graph.Call) {
		x, axis := along(c, c.Tensor(0))
		mask := c.Tensor(1)
		c.Need(mask.Rank() == 1, "its condition is %v, not a vector", c.In[1])
		// What lies beyond the end of either is left out, as in ONNX Runtime.
		size := min(mask.Len(), healthy(c, x).Dim(axis))
		c.Return(c.Compress(c.Slice(x, axis, 0, size), axis, c.Slice(mask, 0, 0, size)))
	}
}

// sortKeys returns numbers that sort as the elements of the first input do.
func sortKeys(c *graph.Call) ebb.Tensor {
	if c.Type(0) != onnxfile.String {
		return signedOrder(c, c.Tensor(0), c.Type(0))
	}
	texts := c.StringsOf(c.In[0])
	sorted, keys := slices.Sorted(slices.Values(texts)), make([]int64, len(texts))
	for i, text := range texts {
		at, _ := slices.BinarySearch(sorted, text)
		keys[i] = int64(at)
	}
	return ebb.FromSlice(c.Scope, keys, c.Shape(0)...)
}

func buildUnique(n *graph.Node) graph.Kernel {
	along, sorted := alongAxis(n), n.Flag("sorted", true)
	return func(c *graph.Call) {
		_, inverse, counts, first := c.UniqueAlong(along(c, sortKeys(c)))
		if !sorted {
			var order ebb.Tensor
			first, order = c.Sort(first, 0, ebb.Ascending)
			inverse, counts = c.Take(c.ArgSort(order, 0, ebb.Ascending), 0, inverse), c.Take(counts, 0, order)
		}
		x, axis := along(c, c.Tensor(0))
		c.Return(c.Take(x, axis, first))
		c.Set(1, first)
		c.Set(2, inverse)
		c.Set(3, counts)
	}
}
