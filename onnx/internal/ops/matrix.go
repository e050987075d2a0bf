package ops

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var matrixOps = table{
	"MatMul": plain(runMatMul),
	"Gemm":   buildGemm,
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
	if other.DType() == 0 {
		c.Check(other.Err())
	}
	for axis := -t.Rank(); axis < 0; axis++ {
		if t.Rank() > other.Rank() || t.Dim(axis) != 1 && t.Dim(axis) != other.Dim(axis) {
			c.Stop(ebb.ErrShape, "%v does not broadcast to %v", t.Shape(), other.Shape())
		}
	}
	return t
}
