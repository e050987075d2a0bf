package optimize

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A norm is a layer norm, or without centring an RMS norm. Its inputs are the tensor, and then maybe
// a weight, and then maybe a bias.
type norm struct {
	axis    int
	epsilon float64
	centres bool
}

const normOp = "ebb.Norm"

// fuseNorm matches d / sqrt(mean(d²) + epsilon), where d may be x - mean(x).
func fuseNorm(n *graph.Node) {
	if n.Op != "Div" && n.Op != "Mul" {
		return
	}
	for d, by := range operands(n) {
		if n.Op == "Mul" {
			by = inverted(by)
		}
		variance, epsilon, _ := withScalar(from(input(from(by, "Sqrt"), 0), "Add"))
		squares, axis, ok := meanOf(variance)
		base := squared(squares)
		if !ok || base == nil || !(epsilon > 0) {
			continue
		}
		// Some exporters subtract the mean twice.
		if x := centred(d, axis); x != nil && x == centred(base, axis) {
			norm{axis, epsilon, true}.fuse(n, x)
			return
		} else if d == base {
			norm{axis, epsilon, false}.fuse(n, d)
			return
		}
	}
}

// inverted returns x for 1 / x.
func inverted(e *graph.Edge) *graph.Edge {
	if quotient := from(e, "Div"); equals(input(quotient, 0), 1) {
		return quotient.Input(1)
	}
	return input(from(e, "Reciprocal"), 0)
}

// squared returns x for x².
func squared(e *graph.Edge) *graph.Edge {
	n := from(e, "Pow", "Mul")
	if power, ok := input(n, 1).Small().Scalar(); ok && n.Op == "Pow" && power == 2 && n.In[1].Small().Rank() <= 1 || e.Is("Mul") && n.Input(0) == n.Input(1) {
		return n.Input(0)
	}
	return nil
}

// meanOf matches a mean over one axis, which it keeps.
func meanOf(e *graph.Edge) (x *graph.Edge, axis int, ok bool) {
	n := from(e, "ReduceMean")
	axes := keptAxes(n)
	if len(axes) != 1 {
		return nil, 0, false
	}
	return n.Input(0), axes[0], true
}

// centred returns x for x - mean(x).
func centred(e *graph.Edge, axis int) *graph.Edge {
	n := from(e, "Sub")
	if x, over, ok := meanOf(input(n, 1)); ok && over == axis && x == n.Input(0) {
		return x
	}
	return nil
}

// fuseNormWeights adds to a norm the product and the sum that follow it.
func fuseNormWeights(n *graph.Node) {
	for x, weight := range operands(n) {
		before := x.Only(normOp)
		if _, shape, _ := weight.Describe(); before == nil || len(shape) != 1 {
			continue
		}
		if f := before.Note.(norm); n.Op == "Mul" && len(before.In) == 1 || n.Op == "Add" && len(before.In) == 2 && f.centres {
			f.fuse(n, append(slices.Clone(before.In), weight)...)
			return
		}
	}
}

func (f norm) fuse(n *graph.Node, in ...*graph.Edge) {
	if n.Fuse(normOp, f.run, in...) {
		n.Note = f
	}
}

func (f norm) run(c *graph.Call) bool {
	if !areFloats(c.In...) || c.Rank(0) == 0 || f.axis != -1 && f.axis != c.Rank(0)-1 || c.In[0].Len() == 0 {
		return false
	}
	x := c.Tensor(0)
	if slices.ContainsFunc(c.In[1:], func(v *graph.Value) bool { return v.Len() != x.Dim(-1) }) {
		return false
	}
	var y ebb.Tensor
	if f.centres {
		y = c.LayerNorm(x, c.Optional(1), c.Optional(2), f.epsilon)
	} else {
		y = c.RMSNorm(x, c.Optional(1), f.epsilon)
	}
	c.Return(y)
	return true
}
