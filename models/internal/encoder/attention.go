package encoder

import (
	"math"

	"github.com/ebbml/ebb"
)

// windowQueries is how many queries attend at once under a sliding window, so that time and
// memory grow in proportion to the sequence.
const windowQueries = 128

// attention returns a row for each token of x [tokens, width], or for each sequence's first.
func (p pass) attention(s ebb.Scope, l *Layer, x ebb.Tensor, firsts bool) ebb.Tensor {
	width := x.Dim(1)
	var q, k, v ebb.Tensor
	if l.QKV != nil {
		all := l.QKV.Forward(s, x)
		if q, k, v = s.Slice(all, 1, 0, width), s.Slice(all, 1, width, 2*width), s.Slice(all, 1, 2*width, 3*width); firsts {
			q = p.batch.Firsts(s, q)
		}
	} else if k, v = l.Key.Forward(s, x), l.Value.Forward(s, x); firsts {
		q = l.Query.Forward(s, p.batch.Firsts(s, x))
	} else {
		q = l.Query.Forward(s, x)
	}
	return l.Output.Forward(s, p.batch.Map(s, func(s ebb.Scope, g Group) ebb.Tensor {
		queries := g
		if firsts {
			queries.Start, queries.Length = g.First, 1
		}
		byHead := func(g Group, t ebb.Tensor, rotaryBase float64) ebb.Tensor {
			t = s.Reshape(part(s, t, 0, g.Start, g.Start+g.Count*g.Length), g.Count, g.Length, p.Heads, width/p.Heads)
			return s.SwapAxes(rotate(s, t, rotaryBase), 1, 2)
		}
		h := heads{p, g, l.Window, byHead(queries, q, l.RotaryBase), byHead(g, k, l.RotaryBase), byHead(g, v, 0)}
		return s.Reshape(h.attend(s, 0, queries.Length), g.Count*queries.Length, width)
	}))
}

// heads is the attention of one group. Its tensors are [count, heads, length, width/heads].
type heads struct {
	pass
	group   Group
	window  int
	q, k, v ebb.Tensor
}

// attend returns the results of a range of queries, as [count, queries, heads, width/heads].
func (h *heads) attend(s ebb.Scope, from, to int) ebb.Tensor {
	if h.window > 0 && to-from > windowQueries {
		middle := (from + to) / 2
		return s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Concat(1, h.attend(s, from, middle), h.attend(s, middle, to)) })
	}
	first, end := 0, h.group.Length // of the keys
	if h.window > 0 {
		first, end = max(from-h.window, 0), min(to+h.window, end)
	}
	if h.Causal {
		end = to // Attention lines the last query up with the last key
	}
	var mask ebb.Tensor
	if h.batch.Mask != none {
		mask = s.Slice(s.Reshape(h.group.Of(s, h.batch.Mask), h.group.Count, 1, 1, -1), 3, first, end)
	}
	if h.window > 0 && max(to-1-first, end-1-from) > h.window {
		near := s.Triu(s.Tril(s.Ones(ebb.Bool, to-from, end-first), from-first+h.window), from-first-h.window)
		if mask != none {
			near = s.And(near, mask)
		}
		mask = near
	}
	if h.bias != none {
		bias := part(s, part(s, h.bias, 1, from, to), 2, first, end)
		if mask != none {
			bias = s.Where(mask, bias, s.Full(ebb.Float32, math.Inf(-1)))
		}
		mask = bias
	}
	y := s.Attention(part(s, h.q, 2, from, to), part(s, h.k, 2, first, end), part(s, h.v, 2, first, end),
		ebb.AttentionOptions{Mask: mask, Causal: h.Causal})
	return s.SwapAxes(y, 1, 2)
}

// part is Slice that makes no view of a whole tensor. That counts for a short text.
func part(s ebb.Scope, t ebb.Tensor, axis, start, end int) ebb.Tensor {
	if start == 0 && end == t.Dim(axis) {
		return t
	}
	return s.Slice(t, axis, start, end)
}

// rotate applies rotary position embeddings to x [count, length, heads, width], unless base is 0.
func rotate(s ebb.Scope, x ebb.Tensor, base float64) ebb.Tensor {
	if base == 0 {
		return x
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		length, half := x.Dim(1), x.Dim(3)/2
		var few [128]float32
		values := few[:0]
		for i := range half {
			values = append(values, float32(math.Pow(base, -float64(i)/float64(half))))
		}
		frequencies := ebb.FromSlice(s, values, half)
		angles := s.Mul(s.Reshape(s.Arange(ebb.Float32, 0, float64(length), 1), length, 1, 1), frequencies)
		return s.Rotary(x, s.Cos(angles), s.Sin(angles), ebb.RotaryOptions{})
	})
}
