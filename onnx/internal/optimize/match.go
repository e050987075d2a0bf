package optimize

import (
	"iter"
	"slices"

	"github.com/ebbml/ebb/internal/files/onnxfile"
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

// holds reports whether e is a constant of one of the types, and returns its shape.
func holds(e *graph.Edge, types ...graph.Type) (shape []int, ok bool) {
	t, shape, _ := e.Describe()
	return shape, e.IsConstant() && slices.Contains(types, t)
}

func floatConstant(e *graph.Edge) (shape []int, ok bool) { return holds(e, onnxfile.Float32) }

// keptAxes returns the axes of a reduction, if they are known and it keeps them.
func keptAxes(n *graph.Node) []int {
	if n == nil || !n.Flag("keepdims", true) {
		return nil
	} else if n.Input(1) == nil {
		return n.Ints("axes")
	}
	axes, _ := n.Input(1).Small().Known()
	return graph.ToInts(axes)
}

// isPlainProduct reports whether n is a MatMul, or a Gemm that scales nothing and takes its left side as it is.
func isPlainProduct(n *graph.Node) bool {
	return n.Op == "MatMul" || n.Op == "Gemm" && !n.Flag("transA", false) && n.Float("alpha", 1) == 1 && n.Float("beta", 1) == 1
}
