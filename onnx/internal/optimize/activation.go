package optimize

import (
	"maps"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// Exporters write one activation in many ways, which differ in how products and sums are grouped. So
// each is matched as a polynomial in x and in f(u), where u is a polynomial in x.
var activations = []struct {
	op           string
	f            string
	inner, outer polynomial
	apply        func(ebb.Scope, ebb.Tensor) ebb.Tensor
}{
	{"ebb.Gelu", "Erf", polynomial{{1, 0}: 1 / math.Sqrt2}, polynomial{{1, 0}: 0.5, {1, 1}: 0.5}, ebb.Scope.Gelu},
	{"ebb.GeluTanh", "Tanh", polynomial{{1, 0}: tanhScale, {3, 0}: 0.044715 * tanhScale}, polynomial{{1, 0}: 0.5, {1, 1}: 0.5}, ebb.Scope.GeluTanh},
	{"ebb.Silu", "Sigmoid", polynomial{{1, 0}: 1}, polynomial{{1, 1}: 1}, ebb.Scope.Silu},
}

const (
	tanhScale = math.Sqrt2 / math.SqrtPi
	// maxDepth is how many nodes may lie between a polynomial and its variables.
	maxDepth = 5
)

// A polynomial holds coefficients by the powers of its two variables.
type polynomial map[[2]int]float64

// matches allows for constants that were rounded to float32, and no more.
func (p polynomial) matches(q polynomial) bool {
	return maps.EqualFunc(p, q, func(a, b float64) bool { return math.Abs(a-b) <= 4e-7*b })
}

// expand returns nil unless e is a polynomial in x and y with a few terms.
func expand(e, x, y *graph.Edge, depth int) polynomial {
	switch constant, isConstant := scalar(e); {
	case e == nil:
		return nil
	case e == x:
		return polynomial{{1, 0}: 1}
	case e == y:
		return polynomial{{0, 1}: 1}
	case isConstant:
		return polynomial{{}: constant}
	case depth == 0 || !e.Is("Add", "Mul", "Div", "Pow"):
		return nil
	}
	n := e.From
	a, b := expand(n.Input(0), x, y, depth-1), expand(n.Input(1), x, y, depth-1)
	switch constant, isConstant := scalar(n.Input(1)); {
	case a == nil || b == nil || len(a)*len(b) > 8:
	case n.Op == "Add":
		for powers, coefficient := range b {
			a[powers] += coefficient
		}
		return a
	case n.Op == "Mul":
		return a.times(b)
	case n.Op == "Div" && isConstant:
		return a.times(polynomial{{}: 1 / constant})
	case n.Op == "Pow" && constant == 3:
		return a.times(a).times(a)
	}
	return nil
}

func (p polynomial) times(q polynomial) polynomial {
	result := polynomial{}
	for i, a := range p {
		for j, b := range q {
			result[[2]int{i[0] + j[0], i[1] + j[1]}] += a * b
		}
	}
	return result
}

// terms appends the edges from which a few products and sums lead to e.
func terms(list []*graph.Edge, e *graph.Edge, depth int) []*graph.Edge {
	if n := from(e, "Add", "Mul", "Div"); n != nil && depth > 0 {
		for _, in := range n.In[:min(len(n.In), 2)] {
			if in != nil && !in.IsConstant() {
				list = terms(append(list, in), in, depth-1)
			}
		}
	}
	return list
}

func fuseActivation(n *graph.Node) {
	if n.Op != "Mul" && n.Op != "Div" || !n.Wants(0) {
		return
	}
	var candidates []*graph.Edge
	for _, in := range n.In[:min(len(n.In), 2)] {
		candidates = terms(append(candidates, in), in, 2)
	}
	for _, a := range activations {
		for _, y := range candidates {
			for _, x := range candidates {
				if y.Only(a.f) == nil || !expand(y.From.Input(0), x, nil, maxDepth).matches(a.inner) || !expand(n.Out[0], x, y, maxDepth).matches(a.outer) {
					continue
				}
				n.Fuse(a.op, func(c *graph.Call) bool {
					suits := areFloats(c.In...) && c.Rank(0) > 0
					if suits {
						c.Return(a.apply(c.Scope, c.Tensor(0)))
					}
					return suits
				}, x)
				return
			}
		}
	}
}
