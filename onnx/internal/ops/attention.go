package ops

import (
	"cmp"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var attentionOps = table{
	"Attention":       buildAttention,
	"RotaryEmbedding": buildRotaryEmbedding,
	"TensorScatter":   buildTensorScatter,
	"LinearAttention": buildLinearAttention,

	"ai.onnx.preview.FlexAttention": buildFlexAttention,
}

// splitHeads views [batch, time, heads·width] as [batch, heads, time, width].
func splitHeads(c *graph.Call, t ebb.Tensor, heads int) ebb.Tensor {
	if healthy(c, t).Rank() != 3 || heads < 1 || t.Dim(2)%heads != 0 {
		c.Stop(ebb.ErrShape, "%v does not hold %d heads", t.Shape(), heads)
	}
	return c.SwapAxes(c.Reshape(t, t.Dim(0), t.Dim(1), heads, t.Dim(2)/heads), 1, 2)
}

// mergeHeads undoes splitHeads.
func mergeHeads(c *graph.Call, t ebb.Tensor) ebb.Tensor {
	return c.Reshape(c.SwapAxes(t, 1, 2), t.Dim(0), t.Dim(2), t.Dim(1)*t.Dim(3))
}

// A headAttention is attention over [batch, heads, time, width], where neighbouring heads of the
// queries may share one of the keys and values. A query that sees no key gives zeros.
type headAttention struct {
	scale   float64 // 0 means 1 / sqrt(width)
	softcap float64
	// mask is the zero Tensor, or broadcasts to [batch, heads, queries, keys]. It holds bools that allow, or numbers to add.
	mask ebb.Tensor

	// offsets gives the position of the first query among the keys, and lengths the keys that are not
	// padding. Each has an entry for each sample, or one for all, or none for 0 and for all the keys.
	offsets, lengths []int
	causal           bool
	// left and right count the keys that a query sees on each side, its own included. 0 means all.
	left, right int

	// inspect, unless it is nil, is given the scores [batch, heads, queries, keys] at each stage, and may replace them.
	inspect func(stage scoreStage, scores ebb.Tensor) ebb.Tensor
}

// The stages are numbered as in the attribute qk_matmul_output_mode.
type scoreStage int

const (
	scaledScores scoreStage = iota
	cappedScores
	maskedScores
	probabilities
)

func (a headAttention) run(c *graph.Call, q, k, v ebb.Tensor) ebb.Tensor {
	if healthy(c, q).Rank() != 4 || healthy(c, k).Rank() != 4 || healthy(c, v).Rank() != 4 ||
		k.Dim(1) == 0 || q.Dim(1)%k.Dim(1) != 0 || v.Dim(1) != k.Dim(1) || v.Dim(2) != k.Dim(2) {
		c.Stop(ebb.ErrShape, "the queries %v, keys %v and values %v do not fit together", q.Shape(), k.Shape(), v.Shape())
	}
	batch, heads, queries, keys, groups := q.Dim(0), q.Dim(1), q.Dim(2), k.Dim(2), k.Dim(1)
	if a.scale = cmp.Or(a.scale, 1/math.Sqrt(float64(max(q.Dim(3), 1)))); len(a.offsets) == 0 {
		a.offsets = []int{0}
	}
	if a.causal {
		a.right = 1
	}
	if a.mask != (ebb.Tensor{}) {
		if healthy(c, a.mask).DType() != ebb.Bool && a.mask.DType() != q.DType() {
			a.mask = c.Cast(a.mask, q.DType())
		}
		healthy(c, c.BroadcastTo(a.mask, batch, heads, queries, keys))
	}
	if seen := a.keysSeen(queries, keys); seen < keys && a.inspect == nil {
		if keys, k, v = seen, c.Slice(k, 2, 0, seen), c.Slice(v, 2, 0, seen); a.mask.Dim(-1) > 1 {
			a.mask = c.Slice(a.mask, -1, 0, seen)
		}
	}
	isPlain := a.softcap == 0 && a.inspect == nil
	linesUp := isPlain && a.right == 1 && !slices.ContainsFunc(a.offsets, func(at int) bool { return at != keys-queries })
	if linesUp {
		a.right = 0
	}
	a.hide(c, queries, keys)
	if !isPlain {
		return a.stepByStep(c, q, k, v)
	}

	opts := ebb.AttentionOptions{Scale: a.scale, Causal: linesUp && queries > 1, Mask: a.mask}
	if groups == heads {
		return c.Attention(q, k, v, opts)
	}
	// The heads of a group act as the queries of one head if they can, so that its keys are read once.
	shape := []int{batch, groups, heads / groups, -1}
	if queries != 1 {
		shape, k, v = slices.Insert(shape, 3, queries), c.Unsqueeze(k, 2), c.Unsqueeze(v, 2)
	}
	regroup := func(t ebb.Tensor) ebb.Tensor {
		shape[len(shape)-1] = t.Dim(3)
		return c.Reshape(t, shape...)
	}
	if opts.Mask != (ebb.Tensor{}) {
		opts.Mask = regroup(c.BroadcastTo(opts.Mask, batch, heads, queries, keys))
	}
	return c.Reshape(c.Attention(regroup(q), k, v, opts), batch, heads, queries, v.Dim(-1))
}

// keysSeen returns how many keys come before those that no query sees.
func (a *headAttention) keysSeen(queries, keys int) int {
	if len(a.lengths) > 0 {
		keys = min(keys, slices.Max(a.lengths))
	}
	if a.right > 0 && a.right <= keys { // which keeps the sum in range
		keys = min(keys, slices.Max(a.offsets)+queries+a.right-1)
	}
	return max(keys, 0)
}

// hide adds the window and the padding to the mask.
func (a *headAttention) hide(c *graph.Call, queries, keys int) {
	var allowed ebb.Tensor
	allow := func(also ebb.Tensor) {
		if allowed != (ebb.Tensor{}) {
			also = c.And(allowed, also)
		}
		allowed = also
	}
	perSample := func(list []int) ebb.Tensor {
		wide := make([]int64, len(list))
		for i, n := range list {
			wide[i] = int64(n)
		}
		return ebb.FromSlice(c.Scope, wide, len(wide), 1, 1, 1)
	}
	positions := func(shift int) ebb.Tensor {
		return c.Add(perSample(a.offsets), c.Unsqueeze(c.AddScalar(countTo(c, queries), float64(shift)), 1))
	}
	if a.left > 0 && a.left < slices.Max(a.offsets)+queries {
		allow(c.Greater(countTo(c, keys), positions(-a.left)))
	}
	if a.right > 0 && a.right < keys-slices.Min(a.offsets) {
		allow(c.Less(countTo(c, keys), positions(a.right)))
	}
	if len(a.lengths) > 0 && slices.Min(a.lengths) < keys {
		allow(c.Less(countTo(c, keys), perSample(a.lengths)))
	}
	switch {
	case allowed == ebb.Tensor{}:
	case a.mask == ebb.Tensor{}:
		a.mask = allowed
	case a.mask.DType() == ebb.Bool:
		a.mask = c.And(a.mask, allowed)
	default:
		a.mask = c.Where(allowed, a.mask, c.Full(a.mask.DType(), math.Inf(-1)))
	}
}

// stepByStep stores all the scores.
func (a *headAttention) stepByStep(c *graph.Call, q, k, v ebb.Tensor) ebb.Tensor {
	batch, heads, queries, groups, dt := q.Dim(0), q.Dim(1), q.Dim(2), k.Dim(1), q.DType()
	times := func(t, shared ebb.Tensor) ebb.Tensor {
		t = c.Reshape(t, batch, groups, heads/groups*queries, t.Dim(3))
		return c.Reshape(c.MatMul(t, c.Cast(shared, healthy(c, t).DType())), batch, heads, queries, shared.Dim(3))
	}
	show := func(stage scoreStage, scores ebb.Tensor) ebb.Tensor {
		if a.inspect != nil {
			scores = a.inspect(stage, scores)
		}
		return healthy(c, scores)
	}
	scores := show(scaledScores, c.Scale(times(widened(c, q), c.SwapAxes(k, 2, 3)), a.scale))
	if a.softcap != 0 {
		scores = c.Scale(c.Tanh(c.Scale(scores, 1/a.softcap)), a.softcap)
	}
	never := c.Full(scores.DType(), math.Inf(-1))
	if scores = show(cappedScores, scores); a.mask.DType() == ebb.Bool {
		scores = c.Where(a.mask, scores, never)
	} else if a.mask != (ebb.Tensor{}) {
		scores = c.Add(scores, widened(c, a.mask))
	}
	if scores = show(maskedScores, scores); scores.Len() > 0 {
		seesNone := c.Unsqueeze(c.Equal(c.Max(scores, 3), never), 3)
		scores = c.MaskedFill(c.Softmax(c.MaskedFill(scores, seesNone, 0), 3), seesNone, 0)
	}
	return c.Cast(times(show(probabilities, scores), v), dt)
}

// scaleOf reads an attribute for which 0 means 0, as a scale that is too small to tell from that.
func scaleOf(n *graph.Node) float64 {
	if !n.Has("scale") {
		return 0
	}
	return cmp.Or(n.Float("scale", 0), math.SmallestNonzeroFloat64)
}

// inPrecision converts an operand of attention to the type of its first input, or to a wider one that the
// node asks for. ebb's own softmax never has less than float32.
func inPrecision(c *graph.Call, t ebb.Tensor, precision graph.Type) ebb.Tensor {
	dt := c.Tensor(0).DType()
	if precision == onnxfile.Float64 {
		dt = ebb.Float64
	}
	if t.DType() == dt {
		return t
	}
	return c.Cast(t, dt)
}

func buildAttention(n *graph.Node) graph.Kernel {
	window := func(name string) int {
		size := n.Int(name, -1)
		n.Need(size >= -1, "its %s is %d", name, size)
		return min(size, math.MaxInt32-1) + 1
	}
	base := headAttention{
		scale: scaleOf(n), softcap: max(n.Float("softcap", 0), 0), causal: n.Flag("is_causal", false),
		left: window("left_window_size"), right: window("right_window_size"),
	}
	heads, groups, precision := n.Int("q_num_heads", 0), n.Int("kv_num_heads", 0), n.Type("softmax_precision", 0)
	shown := scoreStage(n.Int("qk_matmul_output_mode", 0))
	n.Need(shown >= scaledScores && shown <= probabilities, "its qk_matmul_output_mode is %d", shown)
	n.Need((n.Input(4) == nil) == (n.Input(5) == nil), "it has only one of past_key and past_value")
	n.Need(n.Input(4) == nil || n.Input(6) == nil, "it has both past_key and nonpad_kv_seqlen")
	return func(c *graph.Call) {
		a, q, k, v := base, c.Tensor(0), c.Tensor(1), c.Tensor(2)
		if q.Rank() == 3 {
			q, k, v = splitHeads(c, q, heads), splitHeads(c, k, groups), splitHeads(c, v, groups)
		}
		if c.Has(4) {
			a.offsets = []int{c.Tensor(4).Dim(2)}
			k, v = c.Concat(2, c.Tensor(4), k), c.Concat(2, c.Tensor(5), v)
		}
		c.Set(1, k)
		c.Set(2, v)
		if a.lengths = c.Ints(6); c.Has(6) {
			c.Need(len(a.lengths) == q.Dim(0), "it has %d lengths for %d samples", len(a.lengths), q.Dim(0))
			for _, length := range a.lengths {
				if a.offsets = append(a.offsets, length-q.Dim(2)); length < 0 || length > k.Dim(2) {
					c.Stop(ebb.ErrIndex, "the length %d is outside [0, %d]", length, k.Dim(2))
				}
			}
		}
		if c.Has(3) {
			a.mask = paddedMask(c, 3, k.Dim(2))
		}
		if c.Wants(3) {
			a.inspect = func(stage scoreStage, scores ebb.Tensor) ebb.Tensor {
				if stage == shown {
					c.Set(3, c.Cast(scores, q.DType()))
				}
				return scores
			}
		}
		y := a.run(c, inPrecision(c, q, precision), inPrecision(c, k, precision), inPrecision(c, v, precision))
		if c.Rank(0) == 3 {
			y = mergeHeads(c, y)
		}
		returnAs(c, y)
	}
}

// paddedMask hides the keys that a mask is too short for.
func paddedMask(c *graph.Call, i, keys int) ebb.Tensor {
	mask, hidden := c.Tensor(i), 0.0
	if graph.IsInteger(c.Type(i)) {
		mask = floatInput(c, i)
	}
	if mask.Rank() == 0 || mask.Dim(-1) >= keys {
		return mask
	} else if mask.DType() != ebb.Bool {
		hidden = math.Inf(-1)
	}
	return c.Pad(mask, -1, 0, keys-mask.Dim(-1), hidden)
}

func buildFlexAttention(n *graph.Node) graph.Kernel {
	scale, precision, bodies := scaleOf(n), n.Type("softmax_precision", 0), map[scoreStage]*graph.Graph{}
	for stage, name := range map[scoreStage]string{maskedScores: "score_mod", probabilities: "prob_mod"} {
		if n.Has(name) {
			bodies[stage] = n.Graph(name)
			n.Need(len(bodies[stage].Outputs()) == 1, "its %s does not have one output", name)
		}
	}
	return func(c *graph.Call) {
		a := headAttention{scale: scale}
		if len(bodies) > 0 {
			a.inspect = func(stage scoreStage, scores ebb.Tensor) ebb.Tensor {
				if bodies[stage] == nil {
					return scores
				}
				as := cmp.Or(precision, graph.TypeOf(scores.DType()))
				result := c.Run(bodies[stage], c.NewValue(as, c.Cast(scores, graph.Carrier(as))))[0]
				defer c.Drop(result)
				c.Need(result != nil && slices.Equal(c.TensorOf(result).Shape(), scores.Shape()), "a modifier changes the shape of the scores")
				return c.Cast(c.TensorOf(result), scores.DType())
			}
		}
		returnAs(c, a.run(c, inPrecision(c, c.Tensor(0), precision), inPrecision(c, c.Tensor(1), precision), inPrecision(c, c.Tensor(2), precision)))
	}
}

func buildRotaryEmbedding(n *graph.Node) graph.Kernel {
	heads, turned := n.Int("num_heads", 0), n.Int("rotary_embedding_dim", 0)
	opts := ebb.RotaryOptions{Interleaved: n.Flag("interleaved", false)}
	return func(c *graph.Call) {
		x, headAxis := c.Tensor(0), 1
		if x.Rank() != 4 {
			x, headAxis = c.SwapAxes(splitHeads(c, x, heads), 1, 2), 2
		}
		angles := func(i int) ebb.Tensor {
			t := c.Tensor(i)
			if c.Has(3) {
				t = healthy(c, c.Take(t, 0, c.Tensor(3)))
			}
			c.Need(t.Rank() == 3 && t.Dim(2) == cmp.Or(turned, x.Dim(3))/2, "its cache %v does not fit %v", c.In[i], c.In[0])
			return c.Unsqueeze(t, headAxis)
		}
		c.Return(c.Reshape(c.Rotary(x, angles(1), angles(2), opts), c.Shape(0)...))
	}
}

func buildTensorScatter(n *graph.Node) graph.Kernel {
	given, wraps := n.Int("axis", -2), n.Choice("mode", "linear", "circular") == "circular"
	return func(c *graph.Call) {
		commonType(c, 0, 1)
		axis, shape, update := c.Axis(given, c.Rank(0)), c.Shape(0), c.Tensor(1)
		size := shape[axis]
		shape[axis] = min(update.Dim(axis), size)
		c.Need(axis > 0 && slices.Equal(shape, c.Shape(1)), "%v cannot be written into %v along axis %d", c.In[1], c.In[0], axis)
		along := func(t ebb.Tensor, axis int) ebb.Tensor {
			ones := slices.Repeat([]int{1}, len(shape))
			ones[axis] = t.Len()
			return c.Reshape(t, ones...)
		}
		at := along(countTo(c, shape[axis]), axis)
		if c.Has(2) {
			at = c.Add(at, along(c.Tensor(2), 0))
		}
		if wraps && size > 0 {
			at = c.Mod(at, exactInt64(c, int64(size)))
		}
		c.Return(c.Scatter(c.Tensor(0), axis, at, update))
	}
}
