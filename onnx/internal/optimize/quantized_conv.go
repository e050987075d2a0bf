package optimize

import (
	"slices"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
	"github.com/ebbml/ebb/onnx/internal/ops"
)

// A quantised convolution becomes a product of its windows by its packed filters, which has the
// channels last. A view puts them first again. Elementwise nodes then move in front of that view, so
// that they fuse with the product, and the next convolution finds its channels last already.

const (
	channelsFirst = "ebb.ChannelsFirst"
	// maxUnfolding is the most bytes in a window, for each channel of the input and the result.
	maxUnfolding = 12
)

// fuseStaticConv is fuseStaticProduct for a Conv. One with groups is faster in floats.
func fuseStaticConv(n *graph.Node) {
	if n.Op != "Conv" {
		return
	}
	x, isLevels := activation(n.Input(0))
	w, shape, ok := weight(n.Input(1), 0)
	if !ok || !isLevels || len(shape) < 3 || len(shape) > 5 || slices.Contains(shape, 0) {
		return
	}
	conv, filters, depth := ops.ReadIntegerConv(n), shape[0], op.Count(shape[1:])
	if conv.Groups > 1 || depth > min(maxUnfolding*(filters+shape[1]), op.MaxScaledDepth) {
		return
	}
	columns := n.Compute(func(c *graph.Call) {
		c.Return(c.Transpose(c.Reshape(ops.ChannelsLast(c.Scope, c.Tensor(0)), filters, depth)))
	}, w.levels)
	windows, product := n.Before("ebb.Windows", conv.Windows(slices.Clone(shape)), x.levels, x.zero), ops.IntegerProducts[staticProduct]
	putChannelsFirst(n, n.Before(staticProduct, product.Run, windows, columns, x.scale, w.scale, x.zero, w.zero, n.Input(2)), len(shape))
}

// putChannelsFirst makes n a view of e, which has so many axes.
func putChannelsFirst(n *graph.Node, e *graph.Edge, rank int) {
	n.Become(channelsFirst, func(c *graph.Call) { c.Return(ops.ChannelsFirst(c.Scope, c.Tensor(0))) }, e)
	n.Note = rank
}

// anyLayout lists operators that treat every element alike, given that their constants are single values.
var anyLayout = []string{
	"QuantizeLinear", "DequantizeLinear", roundTrip, "Add", "Sub", "Mul", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish",
}

// keepChannelsLast moves an elementwise node in front of the views that it reads.
func keepChannelsLast(n *graph.Node) {
	if !slices.Contains(anyLayout, n.Op) || len(n.Out) != 1 {
		return
	}
	in, rank := slices.Clone(n.In), 0
	for i, e := range in {
		if view := from(e, channelsFirst); view != nil && (rank == 0 || view.Note == rank) {
			in[i], rank = view.In[0], view.Note.(int)
		} else if _, isSingle := e.Small().Scalar(); e != nil && (!isSingle || e.Small().Rank() > 1) {
			return
		}
	}
	if rank > 0 {
		putChannelsFirst(n, n.CopyBefore(in...), rank)
	}
}
