package ebb

import (
	"math"
	"slices"

	"github.com/ebbml/ebb/internal/op"
)

// PagedAttentionOptions describes the sequences of [Scope.PagedAttention].
type PagedAttentionOptions struct {
	// Queries and Keys hold how many each sequence has. A sequence has at least one query,
	// and its last keys are those of its queries.
	Queries, Keys []int
	// Rivals lists the sequences, counted from 0, whose queries are all candidates for one
	// position. Each sees the earlier keys and its own, but not those of the others.
	Rivals []int
	// Window, unless it is 0, is how many of the latest keys a query sees, its own included.
	Window int
	// Scale multiplies the scores. 0 means 1 / sqrt(width).
	Scale float64
}

// PagedAttention is causal [Scope.Attention] for several sequences, whose keys and values it
// reads from separate pages with no copy. It takes their queries end to end, as q [tokens, heads,
// width], and returns [tokens, heads, any].
//
// Pages come in pairs, of keys [slots, groups, width] and values [slots, groups, any], and the heads
// of a group share them. Each sequence in turn has as many pairs as its keys need. Sequences
// may have the same page. Inside [Scope.Backward], the pages are copied.
func (s Scope) PagedAttention(q Tensor, opts PagedAttentionOptions, pages ...Tensor) Tensor {
	const name = "PagedAttention"
	table, err := opts.table(q, pages)
	if err != nil {
		return s.fail(name, err, q)
	}
	if opts.Scale == 0 {
		opts.Scale = 1 / math.Sqrt(float64(max(q.Dim(-1), 1)))
	}
	return s.Formula(name, func(s Scope) Tensor {
		ins := append(append(make([]Tensor, 0, 2+len(pages)), q, FromSlice(s, table, -1, op.PagedColumns)), pages...)
		args := op.Pack(opts.args())
		if s.p != nil && s.p.taping.isRecording() {
			if err := checkShapes(op.PagedAttention, args, ins); err != nil {
				return s.fail(name, err, q)
			}
			return opts.formula(s, q, pages)
		}
		for i, page := range pages {
			if !page.IsDense() {
				ins[2+i] = s.Contiguous(page)
			}
		}
		return s.apply(op.PagedAttention, args, ins...)
	})
}

func (o *PagedAttentionOptions) args() op.PagedArgs {
	return op.PagedArgs{
		Scale: o.Scale, Window: o.Window,
		FewestQueries: slices.Min(o.Queries), MostQueries: slices.Max(o.Queries), MostKeys: slices.Max(o.Keys),
	}
}

// table checks the counts, on which the kernel relies, and returns them as op.PagedAttention takes them.
func (o *PagedAttentionOptions) table(q Tensor, pages []Tensor) ([]int32, error) {
	if len(pages) == 0 || len(o.Keys) != len(o.Queries) || o.Window < 0 {
		return nil, op.Errorf(ErrShape, "there are %d pages, %d counts of queries, %d of keys, and a window of %d", len(pages), len(o.Queries), len(o.Keys), o.Window)
	}
	first, err := pages[0].array()
	if err == nil {
		_, err = q.array()
	}
	if err != nil {
		return nil, err
	}
	table := make([]int32, 0, op.PagedColumns*len(o.Keys))
	tokens, pairs, slots := 0, 0, max(first.Shape[0], 1)
	for i, keys := range o.Keys {
		if queries := o.Queries[i]; queries < 1 || queries > keys || keys > math.MaxInt32 {
			return nil, op.Errorf(ErrShape, "sequence %d has %d queries and %d keys", i, queries, keys)
		}
		table = append(table, int32(o.Queries[i]), int32(keys), 0, int32(tokens), int32(2*pairs))
		tokens, pairs = tokens+o.Queries[i], pairs+(keys-1)/slots+1
	}
	if tokens != q.Dim(0) || 2*pairs != len(pages) {
		return nil, op.Errorf(ErrShape, "the sequences have %d queries and need %d pages, but there are %d and %d", tokens, 2*pairs, q.Dim(0), len(pages))
	}
	for _, i := range o.Rivals {
		if i < 0 || i >= len(o.Keys) {
			return nil, op.Errorf(ErrIndex, "the rivals name sequence %d of %d", i, len(o.Keys))
		}
		table[op.PagedColumns*i+2] = 1
	}
	return table, nil
}

// checkShapes runs the shape rule of an operation that has one result.
func checkShapes(code op.Code, args op.Args, ins []Tensor) error {
	c := op.Call{Op: code, Args: args, Out: make([]op.Array, 1)}
	for _, t := range ins {
		a, err := t.array()
		if err != nil {
			return err
		}
		c.In = append(c.In, a)
	}
	return op.Infer(&c)
}

// formula is PagedAttention in operations that have gradients.
func (o *PagedAttentionOptions) formula(s Scope, q Tensor, pages []Tensor) Tensor {
	slots, groups, heads := pages[0].Dim(0), pages[0].Dim(1), q.Dim(1)
	var results []Tensor
	for i, part := range s.Split(q, 0, o.Queries...) {
		queries, keys := o.Queries[i], o.Keys[i]
		var joined [2]Tensor
		own := 2 * ((keys-1)/slots + 1)
		for kind := range joined {
			var parts []Tensor
			for page := kind; page < own; page += 2 {
				parts = append(parts, pages[page])
			}
			joined[kind] = s.Unsqueeze(s.SwapAxes(s.Slice(s.Concat(0, parts...), 0, 0, keys), 0, 1), 1)
		}
		pages = pages[own:]
		grouped := s.Transpose(s.Reshape(part, queries, groups, heads/groups, q.Dim(2)), 1, 2, 0, 3)
		y := s.Attention(grouped, joined[0], joined[1], AttentionOptions{Causal: true, Mask: o.mask(s, i), Scale: o.Scale})
		results = append(results, s.Reshape(s.Transpose(y, 2, 0, 1, 3), queries, heads, y.Dim(3)))
	}
	return s.Concat(0, results...)
}

// mask returns what the queries of a sequence see, apart from causality.
func (o *PagedAttentionOptions) mask(s Scope, sequence int) Tensor {
	queries, past := o.Queries[sequence], o.Keys[sequence]-o.Queries[sequence]
	window := o.Window
	if window == 0 || window > past+queries {
		window = past + queries
	}
	if slices.Contains(o.Rivals, sequence) {
		seen := min(past, window-1)
		return s.Pad(s.Pad(s.Eye(Bool, queries), 1, seen, 0, 1), 1, past-seen, 0, 0)
	}
	return s.Triu(s.Ones(Bool, queries, past+queries), past+1-window)
}
