package encoder

import (
	"sync"

	"github.com/ebbml/ebb"
)

// A Batch describes sequences that are packed end to end along the first axis of a tensor, with
// no padding. Products then cost only what the tokens need.
type Batch struct {
	// Mask, unless it is the zero Tensor, is Bool [tokens], and false for a token that no other may see.
	Mask ebb.Tensor

	groups []Group
	parts  []ebb.Tensor // for Map
}

// A Group is some neighbouring sequences of one length.
type Group struct {
	First, Count int // the sequences
	Start        int // the first token
	Length       int
}

// Batches are reused, so that a warm prediction makes no Go allocation.
var batches = sync.Pool{New: func() any { return new(Batch) }}

// NewBatch returns an empty batch. Call Recycle after its last use.
func NewBatch() *Batch { return batches.Get().(*Batch) }

// Recycle gives the batch up.
func (b *Batch) Recycle() {
	b.Mask, b.groups = ebb.Tensor{}, b.groups[:0]
	batches.Put(b)
}

// Add appends count sequences of a length.
func (b *Batch) Add(count, length int) {
	if last := len(b.groups) - 1; last >= 0 && b.groups[last].Length == length {
		b.groups[last].Count += count
		return
	}
	b.groups = append(b.groups, Group{b.Sequences(), count, b.Tokens(), length})
}

func (b *Batch) last() Group {
	if len(b.groups) == 0 {
		return Group{}
	}
	return b.groups[len(b.groups)-1]
}

// Sequences returns how many there are.
func (b *Batch) Sequences() int { g := b.last(); return g.First + g.Count }

// Tokens returns the sum of their lengths.
func (b *Batch) Tokens() int { g := b.last(); return g.Start + g.Count*g.Length }

// Longest returns the greatest of their lengths.
func (b *Batch) Longest() (length int) {
	for _, g := range b.groups {
		length = max(length, g.Length)
	}
	return length
}

// Map joins the results of f for each group along their first axis.
func (b *Batch) Map(s ebb.Scope, f func(ebb.Scope, Group) ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		if len(b.groups) == 1 {
			return f(s, b.groups[0])
		}
		from := len(b.parts)
		defer func() { clear(b.parts[from:]); b.parts = b.parts[:from] }()
		for _, g := range b.groups {
			part := s.Tidy(func(s ebb.Scope) ebb.Tensor { return f(s, g) })
			b.parts = append(b.parts, part)
		}
		return s.Concat(0, b.parts[from:]...)
	})
}

// Pack turns padded sequences, [sequences, time] or [sequences, time, width], into [tokens] or
// [tokens, width]. The zero Tensor stays as it is.
func (b *Batch) Pack(s ebb.Scope, padded ebb.Tensor) ebb.Tensor {
	if padded == none {
		return none
	}
	return b.Map(s, func(s ebb.Scope, g Group) ebb.Tensor {
		rows := s.Slice(g.Rows(s, padded), 1, 0, g.Length)
		if padded.Rank() == 2 {
			return s.Reshape(rows, g.Count*g.Length)
		}
		return s.Reshape(rows, g.Count*g.Length, padded.Dim(2))
	})
}

// Firsts turns [tokens, width] into [sequences, width], with the first token of each.
func (b *Batch) Firsts(s ebb.Scope, packed ebb.Tensor) ebb.Tensor {
	return b.Map(s, func(s ebb.Scope, g Group) ebb.Tensor { return s.Select(g.Of(s, packed), 1, 0) })
}

// Rows returns the group's part of a tensor that has a row for each sequence.
func (g Group) Rows(s ebb.Scope, t ebb.Tensor) ebb.Tensor {
	return s.Slice(t, 0, g.First, g.First+g.Count)
}

// Of returns the group's part of [tokens, width] or [tokens], as [count, length, width or 1].
func (g Group) Of(s ebb.Scope, packed ebb.Tensor) ebb.Tensor {
	width := 1
	if packed.Rank() > 1 {
		width = packed.Dim(1)
	}
	return s.Reshape(s.Slice(packed, 0, g.Start, g.Start+g.Count*g.Length), g.Count, g.Length, width)
}
