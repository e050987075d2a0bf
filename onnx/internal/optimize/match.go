package optimize

import (
	"iter"
	"slices"

	"github.com/ebbml/ebb/onnx/internal/graph"
)

// This file holds what the patterns are written with. Each function takes nil, and matches nothing there.

// from returns the node that gives e if that is one of the operators, however many uses e has.
func from(e *graph.Edge, ops ...string) *graph.Node {
	if !e.Is(ops...) {
		return nil
	}
	return e.From
}

func input(n *graph.Node, i int) *graph.Edge {
	if n == nil {
		return nil
	}
	return n.Input(i)
}

// operands yields the two inputs of a node in both orders, or in the one that they have unless its
// operator commutes.
func operands(n *graph.Node) iter.Seq2[*graph.Edge, *graph.Edge] {
	return func(yield func(a, b *graph.Edge) bool) {
		if n != nil && len(n.In) == 2 && !slices.Contains(n.In, nil) && yield(n.In[0], n.In[1]) && (n.Op == "Add" || n.Op == "Mul") {
			yield(n.In[1], n.In[0])
		}
	}
}

// scalar returns a float constant that has one element and at most one axis, and so changes the shape of
// nothing that has an axis.
func scalar(e *graph.Edge) (float64, bool) {
	v := e.Small()
	if v == nil || v.Rank() > 1 || !graph.Carrier(v.Type).IsFloat() {
		return 0, false
	}
	return v.Scalar()
}

func equals(e *graph.Edge, want float64) bool {
	x, ok := scalar(e)
	return ok && x == want
}

// withScalar returns the operands of a node whose second is a scalar.
func withScalar(n *graph.Node) (other *graph.Edge, x float64, ok bool) {
	for a, b := range operands(n) {
		if x, ok := scalar(b); ok {
			return a, x, true
		}
	}
	return nil, 0, false
}

// areFloats reports whether the inputs are all tensors of one of ebb's float types.
func areFloats(in ...*graph.Value) bool {
	return !slices.ContainsFunc(in, func(v *graph.Value) bool {
		return v.Kind != graph.Tensor || v.Type != in[0].Type || !graph.Carrier(v.Type).IsFloat() || graph.IsMinifloat(v.Type)
	})
}
