package optimize

import (
	"slices"

	"github.com/ebbml/ebb/onnx/internal/graph"
)

func foldConstants(n *graph.Node) {
	if n.Op != "If" {
		n.Fold()
	} else if condition, known := n.Input(0).Small().Scalar(); known && condition != 0 {
		n.Inline(n.Graph("then_branch"))
	} else if known {
		n.Inline(n.Graph("else_branch"))
	}
}

// dropNeutral drops a product or a quotient by 1, which exporters write for a scale that a model lacks.
func dropNeutral(n *graph.Node) {
	if n.Op != "Mul" && n.Op != "Div" {
		return
	}
	for x, factor := range operands(n) {
		if equals(factor, 1) && factor.Small().Rank() == 0 {
			n.Forward(x)
			return
		}
	}
}

// types holds the element types that are known at load.
type types map[*graph.Edge]graph.Type

func typesOf(g *graph.Graph) types {
	known := types{}
	for i, p := range g.Ports {
		if p.Type != nil && p.Type.Item == nil {
			known[g.Inputs[i]] = p.Type.Element
		}
	}
	return known
}

func (t types) of(e *graph.Edge) graph.Type {
	if element, _, ok := e.Describe(); ok {
		return element
	}
	return t[e]
}

var (
	// These give the type of their first input.
	likeFirst = []string{
		"Concat", "Expand", "Flatten", "Gather", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
		"Erf", "Gelu", "Neg", "Pow", "Reciprocal", "Relu", "Sigmoid", "Softmax", "Sqrt", "Tanh", "ReduceMean", "LayerNormalization",
	}
	// These give the type that all their inputs have.
	likeAll = []string{"Add", "Sub", "Mul", "Div", "MatMul", "Gemm", "Conv"}
)

// dropCast notes the type of each node's result, and drops a cast that changes nothing. Models cast
// to float32 around their softmax and their norms, which would hide those patterns.
func (t types) dropCast(n *graph.Node) {
	var result graph.Type
	switch {
	case n.Op == "Cast":
		if result = n.Type("to", 0); result == t.of(n.Input(0)) && !graph.IsMinifloat(result) {
			n.Forward(n.In[0])
		}
	case n.Op == "Where":
		result = max(t.of(n.Input(1)), t.of(n.Input(2)))
	case slices.Contains(likeFirst, n.Op):
		result = t.of(n.Input(0))
	case slices.Contains(likeAll, n.Op):
		result = max(t.of(n.Input(0)), t.of(n.Input(1)))
	}
	if result != 0 && n.Wants(0) {
		t[n.Out[0]] = result
	}
}
