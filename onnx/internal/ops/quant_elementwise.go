package ops

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// This file holds ONNX Runtime's operators that dequantize their inputs, compute in floats, and
// quantize the result. An input is followed by its scale and its zero point.

// oneFloat returns an input that has a single value as a Float32 scalar. It may be left out.
func oneFloat(c *graph.Call, i int) ebb.Tensor {
	if !c.Has(i) {
		return ebb.Tensor{}
	}
	c.Need(c.Tensor(i).Len() == 1, "its input %d is %v, and not a single value", i, c.In[i])
	return c.Reshape(inType(c, c.Tensor(i), ebb.Float32))
}

func dequantized(c *graph.Call, i int) ebb.Tensor {
	c.Value(i+1, graph.Tensor)
	scale := oneFloat(c, i+1)
	return c.Mul(centered(c, c.Tensor(i), oneFloat(c, i+2), ebb.Float32), scale)
}

// returnLevels sets the output to f's result, on the grid at input i and in the type of input like.
// It reads the grid first, so that the rounding fuses with f.
func returnLevels(c *graph.Call, i, like int, f func() ebb.Tensor) {
	t := c.Type(like)
	if c.Value(i, graph.Tensor); !graph.IsInteger(t) {
		c.Stop(ebb.ErrDType, "its input %d is %v, and not quantized", like, t)
	}
	scale, zero := oneFloat(c, i), oneFloat(c, i+1)
	c.SetAs(0, t, levelsOf(c, c.Div(f(), scale), zero, t))
}

func qlinearUnary(f func(*graph.Call, ebb.Tensor) ebb.Tensor) graph.Kernel {
	return func(c *graph.Call) { returnLevels(c, 3, 0, func() ebb.Tensor { return f(c, dequantized(c, 0)) }) }
}

func qlinearBinary(f func(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor) graph.Builder {
	return plain(func(c *graph.Call) {
		returnLevels(c, 6, 0, func() ebb.Tensor { return f(c.Scope, dequantized(c, 0), dequantized(c, 3)) })
	})
}

func qlinearWhere(c *graph.Call) {
	returnLevels(c, 7, 1, func() ebb.Tensor { return c.Where(c.Tensor(0), dequantized(c, 1), dequantized(c, 4)) })
}

func buildQLinearLeakyRelu(n *graph.Node) graph.Kernel {
	alpha := n.Float("alpha", 0.01)
	return qlinearUnary(func(c *graph.Call, x ebb.Tensor) ebb.Tensor { return c.LeakyRelu(x, alpha) })
}

func buildQLinearSoftmax(n *graph.Node) graph.Kernel {
	n.Require("opset")
	along, flattens := n.Int("axis", -1), n.Int("opset", 0) < 13
	return qlinearUnary(func(c *graph.Call, x ebb.Tensor) ebb.Tensor {
		shape, axis := x.Shape(), c.Axis(along, x.Rank())
		if !flattens {
			return c.Softmax(x, axis)
		}
		return c.Reshape(c.Softmax(c.Reshape(x, op.Count(shape[:axis]), op.Count(shape[axis:])), 1), shape...)
	})
}

func buildQLinearConcat(n *graph.Node) graph.Kernel {
	n.Require("axis")
	n.Need(len(n.In) > 2 && len(n.In)%3 == 2, "it has %d inputs, and not 2 and then 3 for each part", len(n.In))
	axis := n.Int("axis", 0)
	return func(c *graph.Call) {
		returnLevels(c, 0, 2, func() ebb.Tensor {
			var parts []ebb.Tensor
			for i := 2; i < len(c.In); i += 3 {
				parts = append(parts, dequantized(c, i))
			}
			return c.Concat(axis, parts...)
		})
	}
}

func qlinearPool(build graph.Builder) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		pool, channelsLast := build(n), n.Flag("channels_last", false)
		return qlinearUnary(func(c *graph.Call, x ebb.Tensor) ebb.Tensor {
			if !channelsLast {
				return c.Apply(pool, x)
			}
			return ChannelsLast(c.Scope, c.Apply(pool, ChannelsFirst(c.Scope, x)))
		})
	}
}
