package optimize

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// foldIntoConv moves a batch norm, or a product or sum with a constant for each channel, into the
// weights of the convolution before it.
func foldIntoConv(n *graph.Node) {
	if n.Op == "BatchNormalization" {
		foldBatchNorm(n)
	} else if n.Op == "Mul" || n.Op == "Add" {
		for x, constant := range operands(n) {
			conv, filters := constantConv(x)
			if conv == nil || !isPerChannel(constant, filters) {
				continue
			}
			weight, bias := conv.In[1], conv.Input(2)
			if n.Op == "Mul" {
				weight = n.Compute(scaleFilters, weight, constant)
			}
			if n.Op == "Add" {
				bias = n.Compute(shiftBias, constant, bias)
			} else if bias != nil {
				bias = n.Compute(scaleFilters, bias, constant)
			}
			n.Absorb(conv, conv.In[0], weight, bias)
			return
		}
	}
}

// constantConv returns the convolution that alone gives e, if its weights are Float32 constants, and
// their shape.
func constantConv(e *graph.Edge) (*graph.Node, []int) {
	conv := e.Only("Conv")
	shape, ok := floatConstant(input(conv, 1))
	if !ok || len(shape) < 3 || conv.Input(2) != nil && !isVector(conv.In[2], shape[0]) {
		return nil, nil
	}
	return conv, shape
}

func isVector(e *graph.Edge, length int) bool {
	shape, ok := floatConstant(e)
	return ok && slices.Equal(shape, []int{length})
}

func isPerChannel(e *graph.Edge, filters []int) bool {
	want := slices.Repeat([]int{1}, len(filters))
	want[1] = filters[0]
	shape, ok := floatConstant(e)
	return ok && (slices.Equal(shape, want) || slices.Equal(shape, want[1:]))
}

func scaleFilters(c *graph.Call) {
	shape := slices.Repeat([]int{1}, c.Rank(0))
	shape[0] = c.In[1].Len()
	c.Return(c.Mul(c.Tensor(0), c.Reshape(c.Tensor(1), shape...)))
}

func shiftBias(c *graph.Call) {
	shift := c.Reshape(c.Tensor(0), c.In[0].Len())
	if c.Has(1) {
		shift = c.Add(shift, c.Tensor(1))
	}
	c.Return(shift)
}

func foldBatchNorm(n *graph.Node) {
	conv, filters := constantConv(n.Input(0))
	if conv == nil || len(n.In) != 5 || len(n.Out) != 1 || n.Flag("training_mode", false) ||
		slices.ContainsFunc(n.In[1:], func(e *graph.Edge) bool { return !isVector(e, filters[0]) }) {
		return
	}
	epsilon, gamma, beta, mean, variance := n.Float("epsilon", 1e-5), n.In[1], n.In[2], n.In[3], n.In[4]
	factor := func(c *graph.Call) ebb.Tensor { return c.Div(c.Tensor(0), c.Sqrt(c.AddScalar(c.Tensor(1), epsilon))) }
	weight := n.Compute(func(c *graph.Call) {
		shape := slices.Repeat([]int{1}, len(filters))
		shape[0] = filters[0]
		c.Return(c.Mul(c.Tensor(2), c.Reshape(factor(c), shape...)))
	}, gamma, variance, conv.In[1])
	bias := n.Compute(func(c *graph.Call) {
		centred := c.Neg(c.Tensor(2))
		if c.Has(4) {
			centred = c.Add(centred, c.Tensor(4))
		}
		c.Return(c.Add(c.Mul(centred, factor(c)), c.Tensor(3)))
	}, gamma, variance, mean, beta, conv.Input(2))
	n.Absorb(conv, conv.In[0], weight, bias)
}
