package ops

import (
	"cmp"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A quantised value is a level, which stands for (level - zero)·scale.
var quantOps = table{
	"QuantizeLinear":        buildQuantize,
	"DequantizeLinear":      buildDequantize,
	"DynamicQuantizeLinear": plain(dynamicQuantize),
	"MatMulInteger":         buildIntegerProduct,
	"QLinearMatMul":         buildIntegerProduct,
	"ConvInteger":           buildConvInteger,
	"QLinearConv":           buildQLinearConv,

	"com.microsoft.QuantizeLinear":           buildQuantize,
	"com.microsoft.DequantizeLinear":         buildDequantize,
	"com.microsoft.DynamicQuantizeMatMul":    buildIntegerProduct,
	"com.microsoft.MatMulIntegerToFloat":     buildIntegerProduct,
	"com.microsoft.QGemm":                    buildIntegerProduct,
	"com.microsoft.MatMulNBits":              func(n *graph.Node) graph.Kernel { return ReadNBits(n).run },
	"com.microsoft.MatMulBnb4":               buildMatMulBnb4,
	"com.microsoft.DynamicQuantizeLSTM":      buildQuantizedLSTM,
	"com.microsoft.GatherBlockQuantized":     buildGatherBlockQuantized,
	"com.microsoft.QLinearAdd":               qlinearBinary(ebb.Scope.Add),
	"com.microsoft.QLinearMul":               qlinearBinary(ebb.Scope.Mul),
	"com.microsoft.QLinearSigmoid":           plain(qlinearUnary(func(c *graph.Call, x ebb.Tensor) ebb.Tensor { return c.Sigmoid(x) })),
	"com.microsoft.QLinearLeakyRelu":         buildQLinearLeakyRelu,
	"com.microsoft.QLinearSoftmax":           buildQLinearSoftmax,
	"com.microsoft.QLinearConcat":            buildQLinearConcat,
	"com.microsoft.QLinearWhere":             plain(qlinearWhere),
	"com.microsoft.QLinearAveragePool":       qlinearPool(buildAveragePool),
	"com.microsoft.QLinearGlobalAveragePool": qlinearPool(poolOps["GlobalAveragePool"]),
}

// A Granularity says which elements share a scale and a zero point, where there are several.
type Granularity struct {
	Axis  int
	Block int // or 0 for a scale for each index of the axis
}

// ReadGranularity takes a QuantizeLinear or a DequantizeLinear.
func ReadGranularity(n *graph.Node) Granularity {
	g := Granularity{n.Int("axis", 1), n.Int("block_size", 0)}
	n.Need(g.Block >= 0, "its block_size is negative")
	return g
}

// spread makes scales or zero points, which may be absent, broadcast over x.
func (g Granularity) spread(c *graph.Call, t, x ebb.Tensor) ebb.Tensor {
	if t == (ebb.Tensor{}) {
		return t
	} else if t.Len() == 1 {
		return c.Reshape(t)
	}
	axis := c.Axis(g.Axis, x.Rank())
	shape, size := x.Shape(), x.Dim(axis)
	if g.Block == 0 {
		c.Need(t.Rank() == 1 && t.Len() == size, "it has scales or zero points of %v for axis %d of %v", t.Shape(), axis, shape)
		return c.Reshape(t, append([]int{size}, slices.Repeat([]int{1}, x.Rank()-1-axis)...)...)
	}
	block := max(min(g.Block, size), 1)
	shape[axis] = (size + block - 1) / block
	c.Need(slices.Equal(t.Shape(), shape), "it has scales or zero points of %v for blocks of %d in %v", t.Shape(), g.Block, x.Shape())
	return c.Slice(c.Scope.Repeat(t, axis, block), axis, 0, size)
}

// inType is Cast, but copies nothing that has the type already, and passes on an absent tensor.
func inType(c *graph.Call, t ebb.Tensor, dt ebb.DType) ebb.Tensor {
	if t == (ebb.Tensor{}) || t.DType() == dt {
		return t
	}
	return c.Cast(t, dt)
}

// centered returns levels less their zero point, which may be absent.
func centered(c *graph.Call, levels, zero ebb.Tensor, dt ebb.DType) ebb.Tensor {
	zero = inType(c, zero, dt) // first, so that the subtraction starts a fused chain
	if levels = inType(c, levels, dt); zero == (ebb.Tensor{}) {
		return levels
	}
	return c.Sub(levels, zero)
}

// levelsOf rounds multiples of a scale to an integer type. The zero point is a float, or absent.
func levelsOf(c *graph.Call, steps, zero ebb.Tensor, t graph.Type) ebb.Tensor {
	if steps = c.Round(steps); zero != (ebb.Tensor{}) {
		steps = c.Add(steps, zero)
	}
	return saturated(c, steps, t)
}

func saturated(c *graph.Call, whole ebb.Tensor, t graph.Type) ebb.Tensor {
	low, high := graph.Range(t)
	return c.Cast(c.Clamp(whole, low, high), graph.Carrier(t))
}

func buildQuantize(n *graph.Node) graph.Kernel {
	g, saturate := ReadGranularity(n), n.Flag("saturate", true)
	output, precision := n.Type("output_dtype", 0), n.Type("precision", 0)
	return func(c *graph.Call) {
		to, x := cmp.Or(output, onnxfile.Uint8), c.Tensor(0)
		if c.Has(2) {
			to = c.Type(2)
		}
		if output != 0 && output != to || to.Bits() > 16 || !graph.IsInteger(to) && !graph.IsMinifloat(to) {
			c.Stop(ebb.ErrDType, "it cannot quantize to %v", to)
		}
		dt := graph.Carrier(cmp.Or(precision, c.Type(1)))
		if !dt.IsFloat() {
			dt = ebb.Float64
		}
		steps := inType(c, c.Div(inType(c, x, dt), g.spread(c, inType(c, c.Tensor(1), dt), x)), ebb.Float32)
		if c.Has(2) && graph.IsInteger(to) {
			// A zero point that is known needs no cast, which would end the chain that makes x.
			if zero, known := c.In[2].Scalar(); known {
				if steps = c.Round(steps); zero != 0 {
					steps = c.AddScalar(steps, zero)
				}
				c.SetAs(0, to, saturated(c, steps, to))
				return
			}
		}
		zero := g.spread(c, inType(c, c.Optional(2), ebb.Float32), x)
		if graph.IsInteger(to) {
			c.SetAs(0, to, levelsOf(c, steps, zero, to))
			return
		}
		if zero != (ebb.Tensor{}) && to.Bits() < 8 {
			steps = c.Add(steps, zero)
		}
		c.SetAs(0, to, Convert(c, steps, onnxfile.Float32, to, Rounding{Overflows: !saturate}))
	}
}

func buildDequantize(n *graph.Node) graph.Kernel {
	g, output := ReadGranularity(n), n.Type("output_dtype", 0)
	if _, shape, ok := n.Input(0).Describe(); ok && len(shape) > 1 {
		n.Varies = true // so that a weight stays small
	}
	return func(c *graph.Call) {
		x, dt := c.Tensor(0), graph.Carrier(cmp.Or(output, c.Type(1)))
		if !dt.IsFloat() {
			c.Stop(ebb.ErrDType, "it cannot dequantize to %v", dt)
		}
		zero := c.Optional(2)
		if c.Has(2) {
			if v, known := c.In[2].Scalar(); known && v == 0 {
				zero = ebb.Tensor{}
			}
		}
		c.Set(0, inType(c, g.dequantize(c, x, c.Tensor(1), zero), dt))
	}
}

func (g Granularity) dequantize(c *graph.Call, levels, scale, zero ebb.Tensor) ebb.Tensor {
	scale, zero = g.spread(c, inType(c, scale, ebb.Float32), levels), g.spread(c, inType(c, zero, ebb.Float32), levels)
	return c.Mul(centered(c, levels, zero, ebb.Float32), scale)
}

// RoundTrip is a kernel for QuantizeLinear and then DequantizeLinear, on one grid with a Float32
// scale. It stays in floats, so it fuses with the operations around it.
func RoundTrip(scale, zero float64, levels graph.Type) graph.Kernel {
	low, high := graph.Range(levels)
	return func(c *graph.Call) {
		c.Set(0, c.Scale(c.Clamp(c.Round(c.Div(inType(c, c.Tensor(0), ebb.Float32), c.Tensor(1))), low-zero, high-zero), scale))
	}
}

func dynamicQuantize(c *graph.Call) {
	levels, scale, zero := spanningLevels(c, c.Tensor(0))
	c.Set(0, levels)
	c.Set(1, scale)
	c.Set(2, zero)
}

// spanningLevels rounds x to Uint8, on the grid that spans its values and 0.
func spanningLevels(c *graph.Call, x ebb.Tensor) (levels, scale, zero ebb.Tensor) {
	least, most := c.Zeros(x.DType()), c.Zeros(x.DType())
	if x.Len() > 0 {
		least, most = c.Minimum(c.Min(x), least), c.Maximum(c.Max(x), most)
	}
	scale = c.Div(c.Sub(most, least), c.Full(x.DType(), math.MaxUint8))
	scale = c.Where(c.EqualScalar(scale, 0), c.OnesLike(scale), scale)
	zero = c.Clamp(c.Round(c.Div(c.Neg(least), scale)), 0, math.MaxUint8)
	return levelsOf(c, c.Div(x, scale), zero, onnxfile.Uint8), scale, c.Cast(zero, ebb.Uint8)
}
