package ebb

import (
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/pace"
)

// A tape may list a million tiny operations, so its records are small, share their
// layouts and arguments, and are never copied.

// With its header, a chunk of this many small records nearly fills a size class of Go's heap.
const slabChunk = 127

// A slab is a list that grows without moving its items, and keeps its memory when reset.
type slab[T any] struct {
	chunks []*[slabChunk]T
	len    int
}

func (s *slab[T]) at(i int) *T { return &s.chunks[i/slabChunk][i%slabChunk] }

// take returns n zero items in a row. It may skip some, which stay zero.
func (s *slab[T]) take(n int) []T {
	if n > slabChunk {
		return make([]T, n)
	}
	if used := s.len % slabChunk; used+n > slabChunk {
		s.len += slabChunk - used
	}
	chunk, from := s.len/slabChunk, s.len%slabChunk
	if chunk == len(s.chunks) {
		s.chunks = append(s.chunks, pace.New[[slabChunk]T]())
	}
	s.len += n
	return s.chunks[chunk][from : from+n]
}

func (s *slab[T]) add(item T) *T {
	p := &s.take(1)[0]
	*p = item
	return p
}

func (s *slab[T]) reset() {
	for from := 0; from < s.len; from += slabChunk {
		clear(s.chunks[from/slabChunk][:min(s.len-from, slabChunk)])
	}
	s.len = 0
}

// An interner stores values, and shares one that it stored lately if that is the same.
type interner[T any] struct {
	slab[T]
	recent [64]*T
}

func (in *interner[T]) slot(hash uint64) **T { return &in.recent[hash*0x9e3779b97f4a7c15>>58] }

func (in *interner[T]) reset() {
	in.slab.reset()
	clear(in.recent[:])
}

func (tp *tape) internArray(a *op.Array) *op.Array {
	hash, same := uint64(a.DType), true
	for i, size := range a.Dims() {
		hash = hash*31 + uint64(size)*7 + uint64(a.Strides[i])
	}
	slot := tp.arrays.slot(hash)
	b := *slot
	for i := 0; b != nil && i < a.Rank; i++ {
		same = same && a.Shape[i] == b.Shape[i] && a.Strides[i] == b.Strides[i]
	}
	if b == nil || !same || a.Rank != b.Rank || a.DType != b.DType {
		*slot = tp.arrays.add(*a)
	}
	return *slot
}

var noArgs op.Args

func (tp *tape) internArgs(code op.Code, a *op.Args) *op.Args {
	if a.IsEmpty() {
		return &noArgs
	}
	// The code keeps apart arguments whose types differ and whose bits do not.
	slot := tp.args.slot(a.Hash() + uint64(code)<<16)
	if b := *slot; b == nil || *a != *b {
		*slot = tp.args.add(*a)
	}
	return *slot
}
