package ops

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// Each node has a generator of its own. With a seed, every load of a model draws the same sequence,
// and each run takes the next part of it.
var randomOps = table{
	"RandomNormal":      drawing(normalOf),
	"RandomNormalLike":  drawing(normalOf),
	"RandomUniform":     drawing(uniformOf),
	"RandomUniformLike": drawing(uniformOf),
	"Bernoulli":         buildBernoulli,
	"Multinomial":       buildMultinomial,
	"Dropout":           buildDropout,
}

func generatorOf(n *graph.Node) *ebb.Generator {
	if n.Varies = true; n.Has("seed") {
		return ebb.NewGenerator(math.Float64bits(n.Float("seed", 0)))
	}
	return ebb.NewGenerator(rand.Uint64())
}

type distribution func(c *graph.Call, g *ebb.Generator, dt ebb.DType, shape []int) ebb.Tensor

func drawing(build func(*graph.Node) distribution) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		draw, g, as := build(n), generatorOf(n), n.Type("dtype", 0)
		if n.Op == "RandomNormalLike" || n.Op == "RandomUniformLike" {
			return func(c *graph.Call) { c.Set(0, draw(c, g, graph.Carrier(cmp.Or(as, c.Type(0))), c.Shape(0))) }
		}
		n.Require("shape")
		shape := n.Ints("shape")
		return func(c *graph.Call) { c.Set(0, draw(c, g, graph.Carrier(cmp.Or(as, onnxfile.Float32)), shape)) }
	}
}

func normalOf(n *graph.Node) distribution {
	mean, deviation := n.Float("mean", 0), n.Float("scale", 1)
	return func(c *graph.Call, g *ebb.Generator, dt ebb.DType, shape []int) ebb.Tensor {
		return c.Normal(g, dt, mean, deviation, shape...)
	}
}

func uniformOf(n *graph.Node) distribution {
	low, high := n.Float("low", 0), n.Float("high", 1)
	return func(c *graph.Call, g *ebb.Generator, dt ebb.DType, shape []int) ebb.Tensor {
		if low == high {
			return c.Full(dt, low, shape...)
		}
		return c.Uniform(g, dt, low, high, shape...)
	}
}

func buildBernoulli(n *graph.Node) graph.Kernel {
	g, given := generatorOf(n), n.Type("dtype", 0)
	return func(c *graph.Call) {
		p, as := floatInput(c, 0), cmp.Or(given, c.Type(0))
		c.SetAs(0, as, Convert(c, c.Less(c.Uniform(g, p.DType(), 0, 1, p.Shape()...), p), onnxfile.Bool, as, Rounding{}))
	}
}

func buildMultinomial(n *graph.Node) graph.Kernel {
	g, as, count := generatorOf(n), n.Type("dtype", onnxfile.Int32), n.Int("sample_size", 1)
	n.Need(as == onnxfile.Int32 || as == onnxfile.Int64, "its dtype is %v", as)
	return func(c *graph.Call) {
		logits := c.Tensor(0)
		c.Need(logits.Rank() == 2, "its input is %v, not a matrix", c.In[0])
		logits = c.BroadcastTo(c.Unsqueeze(logits, 1), logits.Dim(0), count, logits.Dim(1))
		c.Set(0, c.Cast(c.Categorical(g, logits), graph.Carrier(as)))
	}
}

func buildDropout(n *graph.Node) graph.Kernel {
	n.Ignore("ratio") // before opset 12, nothing turns training on
	n.Varies = n.Input(2) != nil
	g, masksInFloats := ebb.NewGenerator(rand.Uint64()), n.Opset < 10
	draw := func(c *graph.Call, ratio float64) ebb.Tensor { return c.Bernoulli(g, 1-ratio, c.Shape(0)...) }
	if n.Has("seed") {
		draw = newTwister(uint32(n.Int("seed", 0))).mask
	}
	return func(c *graph.Call) {
		ratio := 0.0
		if c.Has(2) && truth(c, c.Value(2, graph.Tensor)) {
			if ratio = 0.5; c.Has(1) {
				ratio = c.Float(1)
			}
		}
		if !(ratio >= 0 && ratio < 1) {
			c.Stop(ebb.ErrIndex, "its ratio is %v, and must lie in [0, 1)", ratio)
		} else if ratio > 0 {
			kept, x := draw(c, ratio), floatInput(c, 0)
			returnAs(c, c.Scale(c.Mul(x, c.Cast(kept, x.DType())), 1/(1-ratio)))
			c.Set(1, kept)
			return
		}
		if c.SetValue(0, c.Value(0, graph.Tensor)); c.Wants(1) && masksInFloats {
			c.Set(1, c.OnesLike(c.Tensor(0)))
		} else if c.Wants(1) {
			c.Set(1, c.Ones(ebb.Bool, c.Shape(0)...))
		}
	}
}
