package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var lossOps = table{
	"NegativeLogLikelihoodLoss": buildLoss,
	"SoftmaxCrossEntropyLoss":   buildLoss,
}

func buildLoss(n *graph.Node) graph.Kernel {
	takesLogits, reduction := n.Op == "SoftmaxCrossEntropyLoss", n.Choice("reduction", "mean", "sum", "none")
	ignored := n.Int64s("ignore_index")
	n.Need(len(ignored) <= 1, "its ignore_index has %d values", len(ignored))
	return func(c *graph.Call) {
		x, labels := floatInput(c, 0), c.Cast(c.Tensor(1), ebb.Int64)
		c.Need(x.Rank() >= 2 && slices.Equal(c.Shape(1), slices.Delete(c.Shape(0), 1, 2)), "the labels %v do not fit %v", c.In[1], c.In[0])
		if takesLogits {
			if x = c.LogSoftmax(x, 1); c.Wants(1) {
				c.Set(1, c.Cast(x, c.Tensor(0).DType()))
			}
		}
		isIgnored := c.Zeros(ebb.Bool)
		if len(ignored) > 0 {
			isIgnored = c.Equal(labels, exactInt64(c, ignored[0]))
			labels = c.MaskedFill(labels, isIgnored, 0)
		}
		weights := c.Ones(x.DType(), labels.Shape()...)
		if c.Has(2) {
			c.Need(slices.Equal(c.Shape(2), []int{x.Dim(1)}), "%v is not a weight for each of %d classes", c.In[2], x.Dim(1))
			weights = c.Take(floatInput(c, 2), 0, labels)
		}
		picked := c.Squeeze(c.Gather(x, 1, c.Unsqueeze(labels, 1)), 1)
		loss := c.MaskedFill(c.Neg(c.Mul(picked, weights)), isIgnored, 0)
		switch reduction {
		case "sum":
			loss = c.Sum(loss)
		case "mean":
			loss = c.Div(c.Sum(loss), c.Sum(c.MaskedFill(weights, isIgnored, 0)))
		}
		returnAs(c, loss)
	}
}
