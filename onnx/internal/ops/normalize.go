package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var normalizeOps = table{
	"LayerNormalization":        buildLayerNormalization,
	"RMSNormalization":          buildRMSNormalization,
	"BatchNormalization":        buildBatchNormalization,
	"MeanVarianceNormalization": buildMeanVarianceNormalization,
	"LpNormalization":           buildLpNormalization,
}

// A rowNorm normalises the first input over all its axes from one on.
type rowNorm struct {
	axis    int
	epsilon float64
	// stash is the least precision of the statistics. ebb never uses less than float32.
	stash graph.Type
}

func rowNormOf(n *graph.Node) rowNorm {
	norm := rowNorm{n.Int("axis", -1), n.Float("epsilon", 1e-5), n.Type("stash_type", onnxfile.Float32)}
	n.Need(graph.Carrier(norm.stash).IsFloat(), "its stash_type is %v", norm.stash)
	return norm
}

// rows returns the first input with the normalised axes merged into its last.
func (norm rowNorm) rows(c *graph.Call) ebb.Tensor {
	x := c.Tensor(0)
	if axis := c.Axis(norm.axis, x.Rank()); axis < x.Rank()-1 {
		shape := x.Shape()
		x = c.Reshape(x, op.Count(shape[:axis]), op.Count(shape[axis:]))
	}
	if norm.stash == onnxfile.Float64 {
		return c.Cast(x, ebb.Float64)
	}
	return x
}

// vector returns a scale or a bias as ebb's norms take it, or the zero Tensor if they cannot.
func (norm rowNorm) vector(c *graph.Call, i int, rows ebb.Tensor) ebb.Tensor {
	t := c.Optional(i)
	if t.DType() != rows.DType() || !slices.Equal(t.Shape(), c.Shape(0)[c.Axis(norm.axis, c.Rank(0)):]) {
		return ebb.Tensor{}
	} else if t.Rank() > 1 {
		return c.Reshape(t, t.Len())
	}
	return t
}

// shapedLikeInput undoes the merging of axes.
func shapedLikeInput(c *graph.Call, y ebb.Tensor, axis int) ebb.Tensor {
	if c.Axis(axis, c.Rank(0)) == c.Rank(0)-1 {
		return y
	}
	return c.Reshape(y, c.Shape(0)...)
}

func buildLayerNormalization(n *graph.Node) graph.Kernel {
	norm := rowNormOf(n)
	return func(c *graph.Call) {
		x := norm.rows(c)
		scale, bias := norm.vector(c, 1, x), norm.vector(c, 2, x)
		if none := (ebb.Tensor{}); scale != none && (bias != none || !c.Has(2)) {
			returnAs(c, shapedLikeInput(c, c.LayerNorm(x, scale, bias, norm.epsilon), norm.axis))
		} else {
			y := shapedLikeInput(c, c.LayerNorm(widened(c, x), none, none, norm.epsilon), norm.axis)
			if y = c.Mul(y, stretchedTo(c, c.Cast(c.Tensor(1), y.DType()), y)); c.Has(2) {
				y = c.Add(y, stretchedTo(c, c.Cast(c.Tensor(2), y.DType()), y))
			}
			returnAs(c, y)
		}
		if c.Wants(1) || c.Wants(2) {
			x, axes := widened(c, x), axesBetween(c.Axis(norm.axis, c.Rank(0)), c.Rank(0))
			for i, t := range []ebb.Tensor{c.Mean(x, -1), c.Rsqrt(c.AddScalar(c.Var(x, 0, -1), norm.epsilon))} {
				c.Set(1+i, withAxesKept(c, c.Cast(t, graph.Carrier(norm.stash)), c.Shape(0), axes))
			}
		}
	}
}

func buildRMSNormalization(n *graph.Node) graph.Kernel {
	norm := rowNormOf(n)
	return func(c *graph.Call) {
		x, dt := norm.rows(c), c.Tensor(1).DType()
		scale := norm.vector(c, 1, x)
		if scale != (ebb.Tensor{}) {
			c.Set(0, shapedLikeInput(c, c.RMSNorm(x, scale, norm.epsilon), norm.axis))
			return
		}
		y := c.Cast(shapedLikeInput(c, c.RMSNorm(widened(c, x), scale, norm.epsilon), norm.axis), dt)
		c.Set(0, c.Mul(y, stretchedTo(c, c.Tensor(1), y)))
	}
}

func buildBatchNormalization(n *graph.Node) graph.Kernel {
	epsilon, momentum, isSpatial := n.Float("epsilon", 1e-5), n.Float("momentum", 0.9), n.Flag("spatial", true)
	// Before opset 14, asking for the statistics was the way to ask for training.
	trains := n.Flag("training_mode", n.Opset < 14 && len(n.Out) > 1 && n.Out[1] != nil)
	if n.Wants(3) || n.Wants(4) {
		n.Refuse("with the outputs saved_mean and saved_var")
	}
	return func(c *graph.Call) {
		x := floatInput(c, 0)
		c.Need(x.Rank() > 0, "its input is a scalar")
		shape, axes := x.Shape(), []int{0}
		if isSpatial && len(shape) > 2 {
			axes = append(axes, axesBetween(2, len(shape))...)
		}
		operand := func(i int) ebb.Tensor { return withAxesKept(c, c.Cast(c.Tensor(i), x.DType()), shape, axes) }
		mean, variance := operand(3), operand(4)
		if trains {
			running := []ebb.Tensor{mean, variance}
			mean, variance = withAxesKept(c, c.Mean(x, axes...), shape, axes), withAxesKept(c, c.Var(x, 0, axes...), shape, axes)
			for i, now := range []ebb.Tensor{mean, variance} {
				next := c.Add(c.Scale(running[i], momentum), c.Scale(now, 1-momentum))
				c.Set(1+i, c.Cast(c.Reshape(next, c.Shape(3+i)...), c.Tensor(3+i).DType()))
			}
		}
		factor := c.Mul(operand(1), c.Rsqrt(c.AddScalar(variance, epsilon)))
		shift := c.Sub(operand(2), c.Mul(mean, factor))
		returnAs(c, c.Add(c.Mul(x, factor), shift))
	}
}

func buildMeanVarianceNormalization(n *graph.Node) graph.Kernel {
	given, epsilon := n.Ints("axes"), n.Float("epsilon", 1e-9)
	if !n.Has("axes") {
		given = []int{0, 2, 3}
	}
	return func(c *graph.Call) {
		x, axes := floatInput(c, 0), slices.Clone(given)
		c.Need(sortAxes(axes, x.Rank()), "%v lacks one of the axes %v", c.In[0], given)
		if axes = slices.Compact(axes); len(axes) == 0 {
			axes = axesBetween(0, x.Rank())
		}
		mean, deviation := withAxesKept(c, c.Mean(x, axes...), x.Shape(), axes), withAxesKept(c, c.Std(x, 0, axes...), x.Shape(), axes)
		returnAs(c, c.Div(c.Sub(x, mean), c.AddScalar(deviation, epsilon)))
	}
}

func buildLpNormalization(n *graph.Node) graph.Kernel {
	given, p := n.Int("axis", -1), n.Int("p", 2)
	n.Need(p == 1 || p == 2, "its p is %d, not 1 or 2", p)
	return func(c *graph.Call) {
		x := floatInput(c, 0)
		axis := c.Axis(given, x.Rank())
		if x.Len() == 0 {
			c.Return(c.Tensor(0))
			return
		}
		divide := func(by ebb.Tensor) {
			x = c.Div(x, c.Unsqueeze(c.MaskedFill(by, c.Equal(by, c.Zeros(x.DType())), 1), axis))
		}
		// The norm itself may overflow, unless the greatest element is 1.
		peak := c.StopGradient(c.Max(c.Abs(x), axis))
		if divide(c.MaskedFill(peak, c.IsInf(peak), 1)); p == 1 {
			divide(c.Sum(c.Abs(x), axis))
		} else {
			divide(c.Norm(x, axis))
		}
		returnAs(c, x)
	}
}
