package linalg

import (
	"bytes"
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/half"
	"github.com/ebbml/ebb/internal/op"
)

// keysSeen returns how many of the first keys causality lets a query see.
func (a *attention[T]) keysSeen(query int) int {
	if !a.causal {
		return a.k.rows
	}
	return max(0, query+1+a.k.rows-a.q.rows)
}

// firstSeen returns the first key that a query's window lets it see.
func (a *attention[T]) firstSeen(query int) int {
	if a.window == 0 {
		return a.firstKey
	}
	return max(0, a.keysSeen(query)-a.window)
}

// isRival reports whether a key is that of an earlier rival of a query.
func (a *attention[T]) isRival(query, key int) bool {
	return a.rivals && key >= a.k.rows-a.q.rows && key < a.keysSeen(query)-1
}

// applyMask applies any mask to scores, which has a row for each query and a
// column for each key, from the given ones on.
func (a *attention[T]) applyMask(scores matrix, item, query, key int) {
	if a.maskType == 0 {
		return
	}
	mask := a.mask.item(item).rowRange(query, scores.rows).colRange(key, scores.cols)
	for i := range scores.rows {
		a.maskRow(scores.at(i, 0), scores.across, mask.rowRange(i, 1))
	}
}

// maskColumns is applyMask for scores that have a row for each key, and so many queries as their first columns.
func (a *attention[T]) maskColumns(th *thread, scores matrix, queries, item, query, key int) {
	if a.maskType == 0 {
		return
	}
	mask, x := a.mask.item(item).rowRange(query, queries).colRange(key, scores.rows), lines[T](scores)
	switch {
	case a.maskType == op.Bool && mask.down == 0:
		for j := range x {
			if read[byte](mask.data, j*mask.across) == 0 {
				x[j] = a.hidden
			}
		}
	case a.maskType != a.computed:
		a.applyMask(scores.colRange(0, queries).transposed(), item, query, key)
	case mask.down == 0:
		for j := range x {
			if v := read[T](mask.data, j*mask.across); v != 0 {
				vec.AddScalar(x[j][:queries], x[j][:queries], v)
			}
		}
	default:
		terms := matrix{th.scratch(a.offsets.mask), scores.rows, queries, scores.down, a.size}
		if a.move(terms, mask.transposed()); queries == queryBlock {
			all := unsafe.Slice(&x[0][0], len(x)*queryBlock)
			vec.Add(all, all, unsafe.Slice((*T)(terms.data), len(all)))
			return
		}
		for j := range x {
			vec.Add(x[j][:queries], x[j][:queries], row[T](terms, j))
		}
	}
}

// hideFromColumns hides keys that are later, out of the window or rivals. x has a row for each
// key and a column for each query, from the given ones on.
func (a *attention[T]) hideFromColumns(x []line[T], query, key int) {
	seen := query + 1 + a.k.rows - a.q.rows - key // by the first query
	for i := max(0, seen); a.causal && i < len(x); i++ {
		copy(x[i][:i+1-seen], a.hidden[:])
	}
	for i := 0; (a.rivals || a.window > 0) && i < len(x); i++ {
		// The key is that of the query in column own, if that is not negative.
		own, span := i+1-seen, a.window
		if a.rivals {
			if span = 1; own+query < 0 {
				continue
			}
		}
		copy(x[i][min(max(own+span, 0), len(x[i])):], a.hidden[:])
	}
}

// hideFromRow is hideFromColumns for a query whose scores start at the given key.
func (a *attention[T]) hideFromRow(scores []T, query, key int) {
	for i := max(0, a.keysSeen(query)-key); i < len(scores); i++ {
		scores[i] = T(math.Inf(-1))
	}
	from, to := 0, a.firstSeen(query)-key
	if a.rivals {
		from, to = max(0, a.k.rows-a.q.rows-key), a.keysSeen(query)-1-key
	}
	for i := from; i < min(to, len(scores)); i++ {
		scores[i] = T(math.Inf(-1))
	}
}

// maskRow applies one row of the mask to scores that lie step bytes apart.
func (a *attention[T]) maskRow(scores unsafe.Pointer, step int, mask matrix) {
	score := func(j int) *T { return (*T)(unsafe.Add(scores, j*step)) }
	switch a.maskType {
	case op.Bool:
		first := 0
		if mask.across == 1 {
			if first = bytes.IndexByte(mask.rowBytes(0), 0); first < 0 {
				return
			}
		}
		hidden := T(math.Inf(-1))
		for j := first; j < mask.cols; j++ {
			if read[byte](mask.data, j*mask.across) == 0 {
				*score(j) = hidden
			}
		}
	case op.Float16:
		for j := range mask.cols {
			*score(j) += T(half.FromFloat16(read[uint16](mask.data, j*mask.across)))
		}
	case op.BFloat16:
		for j := range mask.cols {
			*score(j) += T(half.FromBFloat16(read[uint16](mask.data, j*mask.across)))
		}
	default:
		if step == a.size && mask.across == a.size {
			all := unsafe.Slice(score(0), mask.cols)
			vec.Add(all, all, row[T](mask, 0))
			return
		}
		for j := range mask.cols {
			*score(j) += read[T](mask.data, j*mask.across)
		}
	}
}

// visibleRun returns the first run of keys in [from, end), no longer than a
// block, that the query sees. It is empty if there is none.
func (a *attention[T]) visibleRun(item, query, from, end int) (start, n int) {
	mask := a.mask.item(item)
	visible := func(key int) bool {
		return key < end && !a.isRival(query, key) && (a.maskType != op.Bool || *(*byte)(mask.at(query, key)) != 0)
	}
	from = max(from, a.firstSeen(query))
	for from < end && !visible(from) {
		from++
	}
	for n < a.keyBlock && visible(from+n) {
		n++
	}
	return from, a.withinPage(from, n)
}
