package ops

import (
	"cmp"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These are ONNX Runtime's forms of attention. They differ from ONNX's in how they pack their
// inputs, masks and caches.
var fusedAttentionOps = table{
	"com.microsoft.Attention":           buildProjectedAttention,
	"com.microsoft.QAttention":          buildQuantizedAttention,
	"com.microsoft.MultiHeadAttention":  buildMultiHeadAttention,
	"com.microsoft.GroupQueryAttention": buildGroupQueryAttention,
	"com.microsoft.RotaryEmbedding":     buildFusedRotary,
}

// refuseFlags refuses a node that sets any of some attributes.
func refuseFlags(n *graph.Node, names ...string) {
	for _, name := range names {
		if n.Flag(name, false) {
			n.Refuse("with %s", name)
		}
	}
}

// A paddedAttention takes a mask of the keys that are not padding, and a bias for the scores.
type paddedAttention struct {
	headAttention
	heads      int
	filter     float64 // which is added to the scores of padding
	mask, bias int     // positions among the inputs
}

func readPaddedAttention(n *graph.Node, mask, bias int) paddedAttention {
	n.Require("num_heads")
	core := headAttention{scale: n.Float("scale", 0), causal: n.Flag("unidirectional", false)}
	return paddedAttention{core, readGroups(n, "num_heads"), n.Float("mask_filter_value", -10000), mask, bias}
}

// attend sets the first output. past counts the keys that come before the first query.
func (p paddedAttention) attend(c *graph.Call, q, k, v ebb.Tensor, past int) {
	a := p.headAttention
	if a.offsets, a.mask = []int{past}, optionalFloats(c, p.bias); c.Has(p.mask) {
		if a.mask == (ebb.Tensor{}) {
			a.mask = c.Zeros(ebb.Float32)
		}
		a.mask = c.Where(p.allowed(c, q.Dim(0), q.Dim(2), healthy(c, k).Dim(2)), a.mask, c.AddScalar(a.mask, p.filter))
	}
	returnAs(c, mergeHeads(c, healthy(c, a.run(c, q, k, v))))
}

// allowed returns the mask as bools that broadcast to [batch, heads, queries, keys].
func (p paddedAttention) allowed(c *graph.Call, batch, queries, keys int) ebb.Tensor {
	mask := numberInput(c, p.mask)
	switch mask.Rank() {
	case 1: // the end of each sample, and then its start if there are twice as many
		c.Need(slices.Contains([]int{batch, 2 * batch, 3*batch + 2}, mask.Len()), "its mask has %d lengths for %d samples", mask.Len(), batch)
		bounds := c.Reshape(c.Cast(mask, ebb.Int64), mask.Len(), 1, 1, 1)
		allowed := c.Less(countTo(c, keys), c.Slice(bounds, 0, 0, batch))
		if mask.Len() == 2*batch {
			allowed = c.And(allowed, c.GreaterEqual(countTo(c, keys), c.Slice(bounds, 0, batch, 2*batch)))
		}
		return allowed
	case 2:
		mask = c.Reshape(mask, mask.Dim(0), 1, 1, mask.Dim(1))
	case 3:
		mask = c.Unsqueeze(mask, 1)
	default: // for the longest sequence
		mask = c.Slice(c.Slice(mask, 2, keys-queries, keys), 3, 0, keys)
	}
	return c.Greater(mask, c.Zeros(healthy(c, mask).DType()))
}

// selfAttention returns the kernel whose first input has the queries, keys and values side by side,
// and whose cache stacks the keys on the values.
func selfAttention(n *graph.Node, p paddedAttention, sizes []int, past int) graph.Kernel {
	refuseFlags(n, "do_rotary", "past_present_share_buffer")
	n.Ignore("rotary_embedding_dim")
	n.Need(len(sizes) == 0 || len(sizes) == 3, "its qkv_hidden_sizes are %v", sizes)
	return func(c *graph.Call) {
		all, sizes := c.Tensor(0), sizes
		if len(sizes) == 0 {
			sizes = slices.Repeat([]int{all.Dim(-1) / 3}, 3)
		}
		parts := c.Split(all, -1, sizes...)
		q, k, v := splitHeads(c, parts[0], p.heads), splitHeads(c, parts[1], p.heads), splitHeads(c, parts[2], p.heads)
		if c.Has(past) || c.Wants(1) {
			present := c.Stack(0, k, v)
			if c.Has(past) {
				present = c.Concat(3, c.Tensor(past), present)
			}
			c.Set(1, present)
			k, v = c.Select(present, 0, 0), c.Select(present, 0, 1)
		}
		p.attend(c, q, k, v, k.Dim(2)-q.Dim(2))
	}
}

func buildProjectedAttention(n *graph.Node) graph.Kernel {
	if multiplyBefore(n); n.Input(2) != nil {
		n.SetInput(0, n.Before("Add", runAdd, n.In[0], n.In[2]))
		n.SetInput(2, nil)
	}
	return selfAttention(n, readPaddedAttention(n, 3, 5), n.Ints("qkv_hidden_sizes"), 4)
}

func buildQuantizedAttention(n *graph.Node) graph.Kernel {
	const name = "com.microsoft.MatMulIntegerToFloat"
	product, operands := IntegerProducts[name], []int{0, 1, 3, 4, 6, 7, 2}
	n.Need(n.Input(3) != nil && n.Input(4) != nil, "it lacks its scales")
	var in []*graph.Edge
	for _, i := range operands {
		in = append(in, n.Input(i))
	}
	projected := n.Before(name, product.Run, in...)
	for _, i := range operands {
		n.SetInput(i, nil)
	}
	n.SetInput(0, projected)
	return selfAttention(n, readPaddedAttention(n, 5, noInput), nil, 8)
}

func buildMultiHeadAttention(n *graph.Node) graph.Kernel {
	const bias, pastKeys, pastValues = 3, 6, 7
	if n.Input(8) != nil || n.Input(9) != nil {
		n.Refuse("with a shared cache")
	}
	base := readPaddedAttention(n, 4, 5)
	return func(c *graph.Call) {
		var qkv [3]ebb.Tensor
		start := 0 // of the part of the bias
		for i := range qkv {
			var t ebb.Tensor
			switch {
			case c.Rank(0) == 5: // [batch, time, heads, 3, width]
				t = c.SwapAxes(c.Select(c.Tensor(0), 3, i), 1, 2)
			case i > 0 && c.Rank(1) == 5:
				t = c.SwapAxes(c.Select(c.Tensor(1), 3, i-1), 1, 2)
			case i > 0 && c.Rank(1) == 4: // from an earlier step, so with their bias already
				qkv[i] = c.Tensor(i)
				continue
			default:
				t = splitHeads(c, c.Tensor(i), base.heads)
			}
			if size := healthy(c, t).Dim(1) * t.Dim(3); c.Has(bias) {
				t = c.Add(t, c.Reshape(c.Slice(c.Tensor(bias), 0, start, start+size), t.Dim(1), 1, t.Dim(3)))
				start += size
			}
			qkv[i] = t
		}
		p, q, k, v, past := base, healthy(c, qkv[0]), qkv[1], qkv[2], 0
		if c.Has(pastKeys) {
			k, v, past = c.Concat(2, c.Tensor(pastKeys), k), c.Concat(2, c.Tensor(pastValues), v), c.Tensor(pastKeys).Dim(2)
		}
		c.Set(1, k)
		c.Set(2, v)
		if c.Wants(3) {
			p.inspect = func(stage scoreStage, scores ebb.Tensor) ebb.Tensor {
				if stage == maskedScores {
					setLike(c, 3, 0, scores)
				}
				return scores
			}
		}
		p.causal = p.causal && q.Dim(2) > 1
		p.attend(c, q, k, v, past)
	}
}

// The positions of GroupQueryAttention's inputs after the queries, keys and values.
const (
	gqaPastKeys = 3 + iota
	gqaPastValues
	gqaLastPositions
	gqaTotal
	gqaCos
	gqaSin
	gqaPositions
	gqaBias
	gqaSinks
	gqaInputs
)

func buildGroupQueryAttention(n *graph.Node) graph.Kernel {
	n.Require("num_heads", "kv_num_heads")
	refuseFlags(n, "sliding_window_cache", "qk_output", "kv_cache_bit_width")
	n.Choice("k_quant_type", "NONE")
	n.Choice("v_quant_type", "NONE")
	for i := gqaInputs; i < len(n.In); i++ {
		if n.In[i] != nil {
			n.Refuse("with a quantised cache, norms of its heads or query_seqlens")
		}
	}
	n.Ignore("qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon")
	base := headAttention{
		scale: n.Float("scale", 0), softcap: max(n.Float("softcap", 0), 0), causal: n.Flag("causal", true), left: max(n.Int("local_window_size", -1), 0),
	}
	heads, groups, isSmooth := readGroups(n, "num_heads"), readGroups(n, "kv_num_heads"), n.Flag("smooth_softmax", false)
	rotates, rotary := n.Flag("do_rotary", false), ebb.RotaryOptions{Interleaved: n.Flag("rotary_interleaved", false)}
	return func(c *graph.Call) {
		var q, k, v ebb.Tensor
		if c.Has(1) {
			q, k, v = splitHeads(c, c.Tensor(0), heads), splitHeads(c, c.Tensor(1), groups), splitHeads(c, c.Tensor(2), groups)
		} else {
			parts := c.Split(splitHeads(c, c.Tensor(0), heads+2*groups), 1, heads, groups, groups)
			q, k, v = healthy(c, parts[0]), parts[1], parts[2]
		}
		c.Need(k.Dim(2) == q.Dim(2), "it has %d queries and %d new keys", q.Dim(2), k.Dim(2))
		a, total := base, c.Int(gqaTotal)
		a.offsets, a.lengths = cachePositions(c, q.Dim(0), q.Dim(2), total)
		places := func() ebb.Tensor { // [batch, queries]
			starts := make([]int64, len(a.offsets))
			for i, at := range a.offsets {
				starts[i] = int64(at)
			}
			return c.Add(ebb.FromSlice(c.Scope, starts, len(starts), 1), countTo(c, q.Dim(2)))
		}
		if rotates {
			positions := c.Optional(gqaPositions)
			if !c.Has(gqaPositions) {
				positions = places()
			} else if total == q.Dim(2) { // a prompt counts on from the first position
				positions = c.Add(places(), c.Slice(c.Reshape(positions, -1), 0, 0, 1))
			}
			cos, sin := anglesAt(c, gqaCos, positions, 1), anglesAt(c, gqaSin, positions, 1)
			q, k = c.Rotary(q, cos, sin, rotary), c.Rotary(k, cos, sin, rotary)
		}
		k, v = extendCache(c, gqaPastKeys, k, a.offsets, total, places), extendCache(c, gqaPastValues, v, a.offsets, total, places)
		c.Set(1, k)
		c.Set(2, v)
		if k, v = c.Slice(k, 2, 0, total), c.Slice(v, 2, 0, total); c.Has(gqaBias) {
			a.mask = c.Slice(c.Tensor(gqaBias), -1, 0, total)
		}
		if c.Has(gqaSinks) {
			a.inspect = withSinks(c, c.Reshape(floatInput(c, gqaSinks), heads, 1))
		} else if isSmooth {
			a.inspect = withSinks(c, c.Zeros(ebb.Float32))
		}
		returnAs(c, mergeHeads(c, healthy(c, a.run(c, q, k, v))))
	}
}

// cachePositions returns where each sample's new tokens go, and how many tokens it then has. A
// prompt may be padded on the right.
func cachePositions(c *graph.Call, batch, queries, total int) (offsets, lengths []int) {
	lengths = c.Ints(gqaLastPositions)
	c.Need(batch > 0 && len(lengths) == batch, "it has %d lengths for %d samples", len(lengths), batch)
	cached := 0
	if c.Has(gqaPastKeys) {
		cached = c.Tensor(gqaPastKeys).Dim(2)
	}
	c.Need(total >= queries && total <= cached+queries, "its total length is %d, with %d new tokens and a cache of %d", total, queries, cached)
	offsets = make([]int, batch)
	for i, last := range lengths {
		if lengths[i]++; last < 0 || last >= total || total > queries && lengths[i] < queries {
			c.Stop(ebb.ErrIndex, "a sample ends at position %d, with %d new tokens of %d in all", last, queries, total)
		} else if total > queries {
			offsets[i] = lengths[i] - queries
		}
	}
	return offsets, lengths
}

// extendCache writes new keys or values after those of each sample. The cache keeps its size if it has room.
func extendCache(c *graph.Call, input int, added ebb.Tensor, offsets []int, total int, places func() ebb.Tensor) ebb.Tensor {
	past := c.Optional(input)
	cached, count := past.Dim(2), healthy(c, added).Dim(2)
	switch {
	case past.Len() == 0 || !c.Has(input):
		return added
	case !slices.ContainsFunc(offsets, func(at int) bool { return at != cached }):
		return c.Concat(2, past, added)
	case cached < total:
		past = c.Pad(past, 2, 0, total-cached, 0)
	}
	return c.Scatter(past, 2, c.Reshape(places(), len(offsets), 1, count, 1), added)
}

// withSinks gives the softmax of each head one more score, whose value is zero.
func withSinks(c *graph.Call, sinks ebb.Tensor) func(scoreStage, ebb.Tensor) ebb.Tensor {
	var share ebb.Tensor
	return func(stage scoreStage, scores ebb.Tensor) ebb.Tensor {
		switch stage {
		case maskedScores:
			share = c.Unsqueeze(c.Sigmoid(c.Sub(c.LogSumExp(scores, 3), sinks)), 3)
		case probabilities:
			return c.Mul(scores, share)
		}
		return scores
	}
}

// anglesAt returns the rows of a table for positions [batch, time], with an axis for the heads.
func anglesAt(c *graph.Call, table int, positions ebb.Tensor, headAxis int) ebb.Tensor {
	c.Need(c.Rank(table) == 2 && healthy(c, positions).Rank() == 2, "its positions and its table of angles must be matrices")
	return c.Unsqueeze(c.Take(c.Tensor(table), 0, positions), headAxis)
}

func buildFusedRotary(n *graph.Node) graph.Kernel {
	if scale := n.Float("scale", 1); scale != 1 {
		n.Refuse("with scale %v", scale)
	}
	n.Ignore("is_packed_batching") // which only lets a sequence be longer than the table
	heads, turned, opts := n.Int("num_heads", 0), n.Int("rotary_embedding_dim", 0), ebb.RotaryOptions{Interleaved: n.Flag("interleaved", false)}
	return func(c *graph.Call) {
		x, positions, pairs, headAxis := c.Tensor(0), c.Tensor(1), c.Tensor(2).Dim(-1), 1
		c.Need(pairs > 0 && (turned == 0 || turned == 2*pairs), "its table of angles is %v, and it turns %d features", c.In[2], turned)
		if x.Rank() != 4 {
			x, headAxis = c.SwapAxes(splitHeads(c, x, cmp.Or(heads, x.Dim(-1)/(2*pairs))), 1, 2), 2
		}
		if positions.Rank() < 2 && positions.Len() == 1 { // that of the first token
			positions = c.Add(c.Reshape(positions, 1, 1), countTo(c, x.Dim(3-headAxis)))
		}
		c.Return(c.Reshape(c.Rotary(x, anglesAt(c, 2, positions, headAxis), anglesAt(c, 3, positions, headAxis), opts), c.Shape(0)...))
	}
}
