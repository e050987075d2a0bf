package ops

import (
	"cmp"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These are the layers that ONNX Runtime's optimisers fuse. The queue fuses their steps again, so they are
// formulas. One with a matrix puts a MatMul in front of itself, which is then packed like any other.
var fusedLayerOps = table{
	"SimplifiedLayerNormalization":                   buildSimplifiedNorm,
	"com.microsoft.SkipLayerNormalization":           skipNorm(false),
	"com.microsoft.SkipSimplifiedLayerNormalization": skipNorm(true),
	"com.microsoft.EmbedLayerNormalization":          buildEmbedNorm,
	"com.microsoft.QEmbedLayerNormalization":         buildEmbedNorm,
	"com.microsoft.GroupNorm":                        buildFusedGroupNorm,
	"com.microsoft.SkipGroupNorm":                    buildFusedGroupNorm,

	"com.microsoft.Gelu":          plain(afterBias(ebb.Scope.Gelu)),
	"com.microsoft.BiasGelu":      plain(afterBias(ebb.Scope.Gelu)),
	"com.microsoft.FastGelu":      plain(afterBias(ebb.Scope.GeluTanh)),
	"com.microsoft.QuickGelu":     withAlpha(1.702, swish),
	"com.microsoft.BiasSplitGelu": plain(afterBias(splitGelu)),
	"com.microsoft.BiasAdd":       plain(func(c *graph.Call) { returnAs(c, plus(c, floatInput(c, 0), 1, 2)) }),

	"com.microsoft.FusedMatMul":     buildFusedMatMul,
	"com.microsoft.TransposeMatMul": buildFusedMatMul,
	"com.microsoft.FusedGemm":       buildFusedGemm,
	"com.microsoft.GemmFastGelu":    buildGemmFastGelu,
	"com.microsoft.FusedConv":       buildFusedConv,
	"com.microsoft.NhwcConv":        buildNhwcConv,
}

// optionalFloats is [floatInput], or the zero Tensor if the input is left out.
func optionalFloats(c *graph.Call, i int) ebb.Tensor {
	if !c.Has(i) {
		return ebb.Tensor{}
	}
	return floatInput(c, i)
}

// plus adds those of some inputs that are given, which must broadcast to x.
func plus(c *graph.Call, x ebb.Tensor, inputs ...int) ebb.Tensor {
	for _, i := range inputs {
		if c.Has(i) {
			x = c.Add(x, stretchedTo(c, floatInput(c, i), x))
		}
	}
	return x
}

func afterBias(f unaryOp) graph.Kernel {
	return func(c *graph.Call) { returnAs(c, f(c.Scope, plus(c, floatInput(c, 0), 1))) }
}

func splitGelu(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	halves := s.Split(x, -1, x.Dim(-1)/2, x.Dim(-1)/2)
	return s.Mul(s.Gelu(halves[1]), halves[0])
}

// refuseTrainingOutputs refuses the statistics that only a backward pass would use.
func refuseTrainingOutputs(n *graph.Node, outputs ...int) {
	if slices.ContainsFunc(outputs, n.Wants) {
		n.Refuse("with its statistics as outputs")
	}
}

func buildSimplifiedNorm(n *graph.Node) graph.Kernel {
	refuseTrainingOutputs(n, 1)
	return buildRMSNormalization(n)
}

// setLike sets an output to floats, in the type of an input.
func setLike(c *graph.Call, output, input int, t ebb.Tensor) {
	if c.Wants(output) {
		c.Set(output, inType(c, t, c.Tensor(input).DType()))
	}
}

func skipNorm(isRMS bool) graph.Builder {
	return func(n *graph.Node) graph.Kernel {
		refuseTrainingOutputs(n, 1, 2)
		epsilon := n.Float("epsilon", 1e-12)
		return func(c *graph.Call) {
			c.Value(1, graph.Tensor)
			var sum ebb.Tensor
			if isRMS {
				sum = plus(c, floatInput(c, 0), 1, 3)
				returnAs(c, c.RMSNorm(sum, floatInput(c, 2), epsilon))
			} else {
				sum = plus(c, floatInput(c, 0), 1, 4)
				returnAs(c, c.LayerNorm(sum, floatInput(c, 2), optionalFloats(c, 3), epsilon))
			}
			setLike(c, 3, 0, sum)
		}
	}
}

func buildEmbedNorm(n *graph.Node) graph.Kernel {
	// In the quantised form, each of the inputs from words to beta has a scale and a zero point further on.
	const ids, segmentIDs, words, positions, segments, gamma, beta, mask, positionIDs, toScale, toZero = 0, 1, 2, 3, 4, 5, 6, 7, 8, 6, 11
	n.Ignore("mask_index_type") // which is for shape inference
	epsilon, isQuantized := n.Float("epsilon", 1e-12), n.Op == "com.microsoft.QEmbedLayerNormalization"
	n.Need(n.Input(ids) != nil && n.Input(words) != nil, "it lacks its ids or its table of words")
	// As the table of a Gather, the largest one may stay in its file.
	n.SetInput(words, n.Before("Gather", func(c *graph.Call) { c.Return(c.Take(c.Tensor(0), 0, c.Tensor(1))) }, n.In[words], n.In[ids]))
	return func(c *graph.Call) {
		c.Need(c.Rank(ids) == 2 && c.Rank(words) == 3, "its ids and its table of words must be matrices")
		batch, length := c.Tensor(ids).Dim(0), c.Tensor(ids).Dim(1)
		read := func(i int, rows ebb.Tensor) ebb.Tensor {
			t := c.Tensor(i)
			if rows != (ebb.Tensor{}) {
				t = c.Take(t, 0, rows)
			}
			if !isQuantized {
				return widened(c, t)
			}
			return c.Mul(c.Sub(c.Cast(t, ebb.Float32), c.Cast(c.Tensor(i+toZero), ebb.Float32)), c.Tensor(i+toScale))
		}
		var all ebb.Tensor
		sum, places, like := read(words, all), c.Optional(positionIDs), gamma
		if isQuantized {
			like = gamma + toScale
		}
		if isQuantized || !c.Has(positionIDs) {
			places = countTo(c, length)
		}
		if sum = c.Add(sum, stretchedTo(c, read(positions, places), sum)); c.Has(segmentIDs) {
			sum = c.Add(sum, stretchedTo(c, read(segments, c.Tensor(segmentIDs)), sum))
		}
		setLike(c, 0, like, c.LayerNorm(sum, read(gamma, all), read(beta, all), epsilon))
		if setLike(c, 2, like, sum); c.Wants(1) && c.Has(mask) {
			c.Set(1, c.Cast(c.Sum(c.Tensor(mask), 1), ebb.Int32))
		} else if c.Wants(1) {
			c.Set(1, c.Zeros(ebb.Int32, batch))
		}
	}
}

func buildFusedGroupNorm(n *graph.Node) graph.Kernel {
	n.Require("groups")
	groups, epsilon, hasSilu, isChannelsLast := readGroups(n, "groups"), n.Float("epsilon", 1e-5), n.Flag("activation", false), n.Flag("channels_last", true)
	if !isChannelsLast && n.Input(3) != nil {
		n.Refuse("with its channels first")
	}
	return func(c *graph.Call) {
		x := floatInput(c, 0)
		c.Need(x.Rank() == 4, "its input is %v, and needs 4 axes", c.In[0])
		if skip := optionalFloats(c, 3); c.Has(3) {
			if skip.Rank() == 2 {
				skip = c.Reshape(skip, skip.Dim(0), 1, 1, skip.Dim(1))
			}
			x = plus(c, c.Add(x, stretchedTo(c, skip, x)), 4)
			setLike(c, 1, 0, x)
		}
		if isChannelsLast {
			x = c.Transpose(x, 0, 3, 1, 2)
		}
		if x = c.GroupNorm(x, groups, floatInput(c, 1), floatInput(c, 2), epsilon); hasSilu {
			x = c.Silu(x)
		}
		if isChannelsLast {
			x = c.Transpose(x, 0, 2, 3, 1)
		}
		returnAs(c, x)
	}
}

// multiplyBefore makes the first input the product of the first two, and leaves out the second.
func multiplyBefore(n *graph.Node) {
	n.SetInput(0, n.Before("MatMul", runMatMul, n.Input(0), n.Input(1)))
	n.SetInput(1, nil)
}

// transposeBefore rearranges an operand of a product. If batchFirst is set, its first axis becomes its rows.
func transposeBefore(n *graph.Node, i int, swaps, batchFirst bool) {
	if !swaps && !batchFirst {
		return
	}
	n.SetInput(i, n.Before("ebb.Transpose", func(c *graph.Call) {
		t, rank := c.Tensor(0), c.Rank(0)
		if batchFirst && rank > 2 {
			t = c.Transpose(t, append(axesBetween(1, rank-1), 0, rank-1)...)
		}
		if swaps && rank > 1 {
			t = c.SwapAxes(t, -1, -2)
		}
		c.Return(t)
	}, n.Input(i)))
}

func buildFusedMatMul(n *graph.Node) graph.Kernel {
	transposeBefore(n, 0, n.Flag("transA", false), n.Flag("transBatchA", false))
	transposeBefore(n, 1, n.Flag("transB", false), n.Flag("transBatchB", false))
	multiplyBefore(n)
	alpha := n.Float("alpha", 1)
	return func(c *graph.Call) { c.Return(scaled(c.Scope, c.Tensor(0), alpha)) }
}

func buildFusedGemm(n *graph.Node) graph.Kernel {
	transposeBefore(n, 0, n.Flag("transA", false), false)
	transposeBefore(n, 1, n.Flag("transB", false), false)
	multiplyBefore(n)
	alpha, beta, second := n.Float("alpha", 1), n.Float("beta", 1), n.Float("activation_beta", 0)
	activate := fusedActivation(n, n.Float("activation_alpha", 0), cmp.Or(n.Float("activation_gamma", 0), second))
	return func(c *graph.Call) {
		y := scaled(c.Scope, floatInput(c, 0), alpha)
		if c.Has(2) && beta != 0 {
			y = c.Add(y, stretchedTo(c, scaled(c.Scope, floatInput(c, 2), beta), y))
		}
		returnAs(c, activate(c.Scope, y))
	}
}

func buildGemmFastGelu(n *graph.Node) graph.Kernel {
	multiplyBefore(n)
	return func(c *graph.Call) { returnAs(c, c.GeluTanh(plus(c, floatInput(c, 0), 2))) }
}

// fusedActivation returns the function that a node names, given its first two parameters.
func fusedActivation(n *graph.Node, a, b float64) unaryOp {
	name := n.Text("activation", "")
	f, known := map[string]unaryOp{
		"":                func(_ ebb.Scope, x ebb.Tensor) ebb.Tensor { return x },
		"Relu":            ebb.Scope.Relu,
		"Tanh":            ebb.Scope.Tanh,
		"Sigmoid":         ebb.Scope.Sigmoid,
		"Softplus":        ebb.Scope.Softplus,
		"Softsign":        func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Div(x, s.AddScalar(s.Abs(x), 1)) },
		"LeakyRelu":       func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.LeakyRelu(x, a) },
		"Elu":             func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Elu(x, a) },
		"Selu":            func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Scale(s.Elu(x, a), b) },
		"ThresholdedRelu": func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return thresholdedRelu(s, x, a) },
		"Clip":            func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Clamp(x, math.Min(a, b), b) },
		"HardSigmoid":     func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return hardSigmoid(s, x, a, b) },
		"HardSwish":       func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Mul(hardSigmoid(s, x, 1.0/6, 0.5), x) },
	}[name]
	if !known {
		n.Refuse("with the activation %.100q", name)
	}
	return f
}

func buildFusedConv(n *graph.Node) graph.Kernel {
	parameters := append(slices.Clone(n.Floats("activation_params")), 0, 0)
	activate := fusedActivation(n, float64(parameters[0]), float64(parameters[1]))
	y := n.Before("ebb.Conv", buildConv(n), n.Input(0), n.Input(1), n.Input(2))
	for i, e := range []*graph.Edge{y, nil, nil} {
		n.SetInput(i, e)
	}
	return func(c *graph.Call) { returnAs(c, activate(c.Scope, plus(c, floatInput(c, 0), 3))) }
}

func buildNhwcConv(n *graph.Node) graph.Kernel {
	channelsFirst := func(c *graph.Call) { c.Return(c.Contiguous(c.Transpose(c.Tensor(0), 0, 3, 1, 2))) }
	x, w := n.Before("ebb.Transpose", channelsFirst, n.Input(0)), n.Before("ebb.Transpose", channelsFirst, n.Input(1))
	for i, e := range []*graph.Edge{n.Before("ebb.Conv", buildConv(n), x, w, n.Input(2)), nil, nil} {
		n.SetInput(i, e)
	}
	return func(c *graph.Call) { c.Return(c.Transpose(c.Tensor(0), 0, 2, 3, 1)) }
}
