package ops

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// ONNX has dropped these, or has taken them in under its own domain. ONNX Runtime still runs them, so
// older files have them.
var retiredOps = table{
	"Affine": withAlphaAndBeta(func(s ebb.Scope, x ebb.Tensor, alpha, beta float64) ebb.Tensor {
		return s.AddScalar(s.Scale(x, alpha), beta)
	}),
	"ScaledTanh": withAlphaAndBeta(func(s ebb.Scope, x ebb.Tensor, alpha, beta float64) ebb.Tensor {
		return s.Scale(s.Tanh(s.Scale(x, beta)), alpha)
	}),
	"ParametricSoftplus": withAlphaAndBeta(func(s ebb.Scope, x ebb.Tensor, alpha, beta float64) ebb.Tensor {
		return s.Scale(softplus(s, s.Scale(x, beta)), alpha)
	}),
	"ImageScaler":  buildImageScaler,
	"Crop":         buildCrop,
	"DynamicSlice": buildSlice,

	"com.microsoft.Trilu": buildTrilu,
}

func withAlphaAndBeta(f func(s ebb.Scope, x ebb.Tensor, alpha, beta float64) ebb.Tensor) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		if n.Op != "Affine" {
			n.Require("alpha", "beta")
		}
		alpha, beta := n.Float("alpha", 1), n.Float("beta", 0)
		return composedKernel(func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return f(s, x, alpha, beta) })
	}
}

func buildImageScaler(n *graph.Node) graph.Kernel {
	n.Require("bias")
	scale, bias := n.Float("scale", 1), graph.Table(n, n.Floats("bias"), len(n.Floats("bias")), 1, 1)
	return func(c *graph.Call) {
		x := floatInput(c, 0)
		returnAs(c, c.Add(c.Scale(x, scale), stretchedTo(c, c.Cast(bias, x.DType()), x)))
	}
}

func buildCrop(n *graph.Node) graph.Kernel {
	// The borders are left, top, right and bottom, and the sizes a height and a width.
	borders, sizes := n.Ints("border"), n.Ints("scale")
	n.Need(len(borders) == 4 && min(borders[0], borders[1], borders[2], borders[3]) >= 0 &&
		(len(sizes) == 0 || len(sizes) == 2 && min(sizes[0], sizes[1]) >= 0), "its border is %v, and its scale %v", borders, sizes)
	return func(c *graph.Call) {
		t := c.Tensor(0)
		for i := range 2 {
			start, end := borders[1-i], max(c.Tensor(0).Dim(2+i)-borders[3-i], 0)
			if len(sizes) > 0 {
				end = start + sizes[i]
			}
			t = c.Slice(t, 2+i, start, end)
		}
		c.Return(t)
	}
}
