package optimize

import (
	"slices"

	"github.com/ebbml/ebb/onnx/internal/graph"
)

// fuseSoftmax matches exp(z) / sum(exp(z)) and z - log(sum(exp(z))), where z is x - max(x). The one
// operation is faster, and keeps the log-probability of a likely class from rounding to 0.
func fuseSoftmax(n *graph.Node) {
	total, isLog := n.Input(1), n.Op == "Sub"
	if isLog {
		total = input(from(total, "Log"), 0)
	}
	sum := from(total, "ReduceSum")
	powers := input(sum, 0)
	z := input(from(powers, "Exp"), 0)
	x, peak := input(from(z, "Sub"), 0), from(input(from(z, "Sub"), 1), "ReduceMax")
	ends := isLog && n.Input(0) == z || n.Op == "Div" && n.Input(0) == powers
	if !ends || x == nil || input(peak, 0) != x {
		return
	}
	axes := keptAxes(sum)
	if len(axes) != 1 || !slices.Equal(axes, keptAxes(peak)) {
		return
	}
	n.Fuse("ebb.Softmax", func(c *graph.Call) bool {
		suits := areFloats(c.In...) && c.Rank(0) > 0 && c.In[0].Len() > 0
		if suits && isLog {
			c.Return(c.LogSoftmax(c.Tensor(0), axes[0]))
		} else if suits {
			c.Return(c.Softmax(c.Tensor(0), axes[0]))
		}
		return suits
	}, x)
}
