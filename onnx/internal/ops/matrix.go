package ops

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var matrixOps = table{
	"MatMul":        plain(runMatMul),
	"Gemm":          buildGemm,
	"GroupedMatMul": buildGroupedMatMul,
}

func runMatMul(c *graph.Call) {
	numericType(c, 0, 1)
	returnWrapped(c, c.MatMul(c.Tensor(0), c.Tensor(1)))
}

func buildGemm(n *graph.Node) graph.Kernel {
	alpha, beta := n.Float("alpha", 1), n.Float("beta", 1)
	transA, transB := n.Flag("transA", false), n.Flag("transB", false)
	return func(c *graph.Call) {
		a, b, as := c.Tensor(0), c.Tensor(1), numericType(c, 0, 1)
		c.Need(b.Rank() == 2, "its second input is %v, not a matrix", c.In[1])
		if transA && a.Rank() > 1 {
			a = c.SwapAxes(a, -1, -2)
		}
		if transB {
			b = c.Transpose(b)
		}
		y, bias := c.MatMul(a, b), c.Optional(2)
		if graph.IsInteger(as) && (alpha != math.Trunc(alpha) || beta != math.Trunc(beta)) {
			if y = inFloat(c, y, as); c.Has(2) {
				bias = floatInput(c, 2)
			}
		}
		if y = scaled(c.Scope, y, alpha); c.Has(2) && beta != 0 {
			commonType(c, 0, 2)
			y = c.Add(y, stretchedTo(c, scaled(c.Scope, bias, beta), y))
		}
		if y.DType().IsFloat() {
			returnAs(c, y)
		} else {
			returnWrapped(c, y)
		}
	}
}

// stretchedTo stops the run unless t broadcasts to the shape of another tensor, and not that to t's.
func stretchedTo(c *graph.Call, t, other ebb.Tensor) ebb.Tensor {
	healthy(c, other)
	for axis := -t.Rank(); axis < 0; axis++ {
		if t.Rank() > other.Rank() || t.Dim(axis) != 1 && t.Dim(axis) != other.Dim(axis) {
			c.Stop(ebb.ErrShape, "%v does not broadcast to %v", t.Shape(), other.Shape())
		}
	}
	return t
}

// The rows that choose one matrix are multiplied by it together.
func buildGroupedMatMul(n *graph.Node) graph.Kernel {
	transB := n.Flag("transB", false)
	return func(c *graph.Call) {
		x, weights, chosen := c.Tensor(0), c.Tensor(1), c.Tensor(2)
		c.Need(x.Rank() == 2 && weights.Rank() == 3 && chosen.Rank() == 2 && chosen.Dim(0) == x.Dim(0),
			"%v, %v and the indices %v do not fit together", c.In[0], c.In[1], c.In[2])
		if transB {
			weights = c.SwapAxes(weights, 1, 2)
		}
		groups, width := weights.Dim(0), weights.Dim(2)
		c.Need(!c.Has(3) || slices.Equal(c.Shape(3), []int{groups, width}), "its bias is not [%d %d]", groups, width)
		needWithin(c, "group", chosen, 0, groups-1)
		sorted, order := c.Sort(c.Cast(c.Reshape(chosen, chosen.Len()), ebb.Int64), 0, ebb.Ascending)
		list, rows := graph.Read[int64](c, sorted), c.FloorDiv(order, exactInt64(c, int64(max(chosen.Dim(1), 1))))
		parts := []ebb.Tensor{c.Zeros(x.DType(), 0, width)}
		for start := 0; start < len(list); {
			group := int(list[start])
			end, _ := slices.BinarySearch(list, list[start]+1)
			y := c.MatMul(c.Take(x, 0, c.Slice(rows, 0, start, end)), c.Select(weights, 0, group))
			if c.Has(3) {
				y = c.Add(y, c.Select(c.Tensor(3), 0, group))
			}
			parts, start = append(parts, y), end
		}
		c.Return(c.Take(c.Concat(0, parts...), 0, c.Reshape(c.ArgSort(order, 0, ebb.Ascending), chosen.Shape()...)))
	}
}
