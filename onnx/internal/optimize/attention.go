package optimize

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// An attention is softmax(scale · q·kᵀ + masks)·v. Its inputs are q, kᵀ and v, and then one for each term.
type attention struct {
	in    []*graph.Edge // only while it is matched
	axis  int
	scale float64
	terms []term
}

// A term is a mask, or a factor that a run works out from shapes.
type term struct {
	kind termKind
	fill float64 // for the scores that a condition hides
}

type termKind uint8

const (
	added termKind = iota
	hiddenIfTrue
	hiddenIfFalse
	factor
	divisor
)

const (
	maxTerms = 8
	// A score that is added to a fill below this changes no bit of it, so the fill can be a mask.
	absorbing = -1e30
)

func fuseAttention(n *graph.Node) {
	if n.Op != "MatMul" || len(n.In) != 2 {
		return
	}
	softmax := n.In[0].Only("Softmax")
	// PyTorch's export of its own attention gives zeros for a query that sees no key, as ebb does.
	if guard := n.In[0].Only("Where"); guard != nil && equals(guard.Input(1), 0) && guard.Input(2).Is("Softmax") &&
		input(guard.Input(0).Only("IsNaN"), 0) == guard.In[2] && guard.In[2].Uses() == 2 {
		softmax = guard.In[2].From
	}
	if softmax == nil || n.In[1] == nil {
		return
	}
	axis := -1
	if softmax.Opset < 13 {
		axis = 1
	}
	a := attention{in: []*graph.Edge{nil, nil, n.In[1]}, axis: softmax.Int("axis", axis), scale: 1}
	if a, ok := a.masked(softmax.Input(0)); ok {
		in := a.in
		a.in = nil
		n.Fuse("ebb.Attention", a.run, in...)
	}
}

func (a attention) with(t term, e *graph.Edge) attention {
	a.in, a.terms = append(slices.Clip(a.in), e), append(slices.Clip(a.terms), t)
	return a
}

// masked matches the scores, with the masks that are applied to them.
func (a attention) masked(scores *graph.Edge) (attention, bool) {
	if len(a.terms) > maxTerms {
		return a, false
	}
	for rest, mask := range operands(scores.Only("Add")) {
		if found, ok := a.with(term{kind: added}, mask).masked(rest); ok {
			return found, true
		}
	}
	// What is added after a fill would be lost in it either way.
	if where := scores.Only("Where"); input(where, 0) != nil {
		if fill, _ := scalar(where.Input(1)); fill < absorbing {
			return a.with(term{hiddenIfTrue, fill}, where.In[0]).masked(where.Input(2))
		} else if fill, _ := scalar(where.Input(2)); fill < absorbing {
			return a.with(term{hiddenIfFalse, fill}, where.In[0]).masked(where.Input(1))
		}
	}
	product := a.unscaled(scores).Only("MatMul")
	if product == nil || len(product.In) != 2 || slices.Contains(product.In, nil) {
		return a, false
	}
	q, k := a.unscaled(product.In[0]), a.unscaled(product.In[1])
	a.in = slices.Concat([]*graph.Edge{q, k}, a.in[2:])
	return a, true
}

// unscaled takes the scalar factors off e.
func (a *attention) unscaled(e *graph.Edge) *graph.Edge {
	for rest, by := range operands(e.Only("Mul", "Div")) {
		divides := e.Is("Div")
		switch x, isScalar := scalar(by); {
		case isScalar && divides:
			a.scale /= x
		case isScalar:
			a.scale *= x
		case !isOfShapes(by, 8):
			continue
		case divides:
			*a = a.with(term{kind: divisor}, by)
		default:
			*a = a.with(term{kind: factor}, by)
		}
		return rest
	}
	return e
}

// isOfShapes reports whether e is arithmetic on sizes, as 1 / sqrt(width) is. Reading such a value in
// Go waits for nothing large, and loses no gradient.
func isOfShapes(e *graph.Edge, depth int) bool {
	if e.Small() != nil || e.Is("Shape") {
		return true
	}
	n := from(e, "Sqrt", "Div", "Pow", "Reciprocal", "Cast", "Slice", "Gather", "Squeeze")
	return n != nil && depth > 0 && len(n.In) <= 5 && !slices.ContainsFunc(n.In, func(in *graph.Edge) bool { return in != nil && !isOfShapes(in, depth-1) })
}

func (a attention) run(c *graph.Call) bool {
	if !areFloats(c.In[:3]...) {
		return false
	}
	q, k, v := c.Shape(0), c.Shape(1), c.Shape(2)
	rank := len(q)
	if rank < 2 || len(k) != rank || len(v) != rank || a.axis != -1 && a.axis != rank-1 || c.In[1].Len() == 0 {
		return false
	}
	scores := slices.Clone(q)
	for i := range rank - 2 {
		scores[i] = max(q[i], k[i])
	}
	scores[rank-1] = k[rank-1]
	opts := ebb.AttentionOptions{Scale: a.scale}
	for i, t := range a.terms {
		in := c.In[3+i]
		if t.kind == hiddenIfTrue || t.kind == hiddenIfFalse {
			// A fill stops the gradient and a mask does not, which shows where a query sees no key.
			if in.Kind != graph.Tensor || in.Type != onnxfile.Bool || !math.IsInf(t.fill, 0) && ebb.Internal(op.Key{}).IsRecording(c.Scope) {
				return false
			}
		} else if !areFloats(c.In[0], in) {
			return false
		}
		if !broadcastsTo(in.Shape(), scores) || t.kind >= factor && in.Len() != 1 {
			return false
		}
	}
	for i, t := range a.terms {
		switch t.kind {
		case factor:
			opts.Scale *= c.Float(3 + i)
		case divisor:
			opts.Scale /= c.Float(3 + i)
		}
	}
	if opts.Scale == 0 || math.IsInf(opts.Scale, 0) || math.IsNaN(opts.Scale) {
		return false
	}
	for i, t := range slices.Backward(a.terms) {
		if t.kind < factor {
			opts.Mask = t.apply(c, opts.Mask, c.Tensor(3+i))
		}
	}
	c.Return(c.Attention(c.Tensor(0), c.SwapAxes(c.Tensor(1), -1, -2), c.Tensor(2), opts))
	return true
}

// apply adds a mask to those before it, which may be none.
func (t term) apply(c *graph.Call, before, mask ebb.Tensor) ebb.Tensor {
	if t.kind == added && before == (ebb.Tensor{}) {
		return mask
	} else if t.kind == added {
		return c.Add(before, mask)
	}
	fill := c.Full(c.Tensor(0).DType(), t.fill)
	if before == (ebb.Tensor{}) {
		before = c.ZerosLike(fill)
	}
	if t.kind == hiddenIfTrue {
		return c.Where(mask, fill, before)
	}
	return c.Where(mask, before, fill)
}

func broadcastsTo(shape, target []int) bool {
	if len(shape) > len(target) {
		return false
	}
	return slices.EqualFunc(shape, target[len(target)-len(shape):], func(size, want int) bool { return size == 1 || size == want })
}
