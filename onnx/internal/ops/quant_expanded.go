package ops

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These have no kernel of their own. Each is a float operator, after a node that expands its weights.

func buildQuantizedLSTM(n *graph.Node) graph.Kernel {
	for i, weight := range []int{rnnW, rnnR} {
		scale := rnnPeepholes + 1 + 2*i
		n.SetInput(weight, n.Before("ebb.Expand", expandGates, n.Input(weight), n.Input(scale), n.Input(scale+1)))
		n.SetInput(scale, nil)
		n.SetInput(scale+1, nil)
	}
	return recurrentOps["LSTM"](n)
}

// expandGates takes levels [directions, inputs, gates], with a scale and a zero point for each direction or each gate.
func expandGates(c *graph.Call) {
	c.Need(c.Rank(0) == 3, "its weights are %v, and need 3 axes", c.In[0])
	spread := func(i int) ebb.Tensor { return c.Reshape(c.Tensor(i), c.Shape(0)[0], 1, -1) }
	c.Set(0, c.SwapAxes(c.Mul(centered(c, c.Tensor(0), spread(2), ebb.Float32), spread(1)), 1, 2))
}

// fourBitFloats has the values of the codes of bitsandbytes's FP4 and NF4.
var fourBitFloats = [][]float32{
	{0, 1. / 192, 2. / 3, 1, 1. / 3, 1. / 2, 1. / 6, 1. / 4, 0, -1. / 192, -2. / 3, -1, -1. / 3, -1. / 2, -1. / 6, -1. / 4},
	{
		-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
		0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
	},
}

func buildMatMulBnb4(n *graph.Node) graph.Kernel {
	n.Require("K", "N", "block_size", "quant_type")
	n.Ignore("training_mode")
	k, cols, block, kind := n.Int("K", 0), n.Int("N", 0), n.Int("block_size", 0), n.Int("quant_type", 0)
	n.Need(min(k, cols, block) > 0 && block%2 == 0, "its K, N and block_size are %d, %d and %d", k, cols, block)
	if kind < 0 || kind >= len(fourBitFloats) {
		n.Refuse("with quant_type %d", kind)
	} else if !n.Flag("transB", true) {
		n.Refuse("with transB 0")
	}
	var pairs []float32
	for both := range 256 {
		pairs = append(pairs, fourBitFloats[kind][both>>4], fourBitFloats[kind][both&15])
	}
	values := graph.Table(n, pairs, 256, 2)
	n.SetInput(1, n.Before("ebb.Expand", func(c *graph.Call) {
		codes, peaks, size := c.Tensor(0), c.Tensor(1), k*cols
		c.Need(c.Type(0) == onnxfile.Uint8 && size/k == cols && codes.Len() == (size+1)/2 && peaks.Len() == (size-1)/block+1,
			"%v and %v do not hold %d rows of %d", c.In[0], c.In[1], cols, k)
		block := min(block, 2*codes.Len())
		codes = c.Pad(c.Reshape(codes, -1), 0, 0, peaks.Len()*block/2-codes.Len(), 0)
		w := c.Reshape(c.Take(inType(c, values, peaks.DType()), 0, c.Cast(codes, ebb.Int32)), -1, block)
		w = c.Reshape(c.Slice(c.Reshape(c.Mul(w, c.Reshape(peaks, -1, 1)), -1), 0, 0, size), cols, k)
		c.Set(0, c.Transpose(w))
	}, n.Input(1), n.Input(2)))
	n.SetInput(2, nil)
	return runMatMul
}
