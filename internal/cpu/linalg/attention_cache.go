package linalg

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// A time-major cache is read fastest in order, all heads together. So for a few
// queries, threads divide its keys rather than its heads, and use the GEMV kernels.

// leastPartKeys is the fewest keys in a part. Fewer would not repay merging the results.
const leastPartKeys = 12

// isCache reports whether keys and values are float32 with their heads side by side.
func (a *attention[T]) isCache() bool {
	sideBySide := func(s *stack) bool {
		return s.axes > 0 && s.across == 4 && s.cols%16 == 0 && s.cols > 0 && s.strides[s.axes-1] == 4*s.cols
	}
	return a.stored == op.Float32 && a.hasGEMV() && sideBySide(&a.k) && sideBySide(&a.v)
}

// keyParts returns how many tasks share the keys of each sequence. It fixes the order
// of summation, so it does not depend on the number of threads.
func (a *attention[T]) keyParts(sequences int) int {
	switch keys := a.k.rows - a.firstKey; {
	case !a.usesGEMV || sequences >= 4 || keys < 2*leastPartKeys || a.crowded && keys < 256:
		return 1
	case keys < 256:
		return 2
	case keys < 768:
		return 4
	}
	return 8
}

// gemvKeys is eachBand for the keys of a cache.
func (a *attention[T]) gemvKeys(t *rowTask[T], first, n int) {
	keys := a.rowsOf(&a.k, t.item, first, n)
	for i := 0; i < t.queries.rows; i += maxRowsByColumns {
		m := min(maxRowsByColumns, t.queries.rows-i)
		each := n / columnStreams[m]
		p := gemvArgs{
			a: t.queries.at(i, 0), m: m, length: keys.cols, steps: t.heads, aRow: t.queries.down, cRow: t.scores.down,
			aStep: t.queries.rows * t.queries.down, bStep: 4 * keys.cols, cStep: t.scores.rows * t.scores.down,
			bStream: each * keys.down, cStream: 4 * each,
		}
		for key := range each {
			p.b, p.c = keys.at(key, 0), t.scores.at(i, key)
			a.gemvColumns(&p, op.Float32)
		}
		// All the streams take each key that is left.
		p.bStream, p.cStream = 0, 0
		for key := each * columnStreams[m]; key < n; key++ {
			p.b, p.c = keys.at(key, 0), t.scores.at(i, key)
			a.gemvColumns(&p, op.Float32)
		}
	}
}

// gemvValues is eachBand for the values of a cache.
func (a *attention[T]) gemvValues(t *rowTask[T], first, n int) {
	values, each := a.rowsOf(&a.v, t.item, first, n), n/rowStreams
	p := gemvArgs{
		length: values.cols, steps: t.heads, aRow: t.scores.down, cRow: t.results.down,
		aStep: t.scores.rows * t.scores.down, bStep: 4 * values.cols, cStep: t.results.rows * t.results.down,
		aStream: 4 * each, bStream: each * values.down,
	}
	for key := range each {
		for i := 0; i < t.scores.rows; i += maxRowsByRows {
			p.a, p.b, p.c, p.m = t.scores.at(i, key), values.at(key, 0), t.results.at(i, 0), min(maxRowsByRows, t.scores.rows-i)
			a.gemvRows(&p)
		}
	}
	for head, done := 0, each*rowStreams; head < t.heads && done < n; head++ {
		rest := a.rowsOf(&a.v, t.item+head, first+done, n-done)
		a.outer(t.results.denseItem(head), t.scores.denseItem(head).colRange(done, n-done), a.inPlace(rest), true, a.alongPanels(rest))
	}
}

// partOf returns where one part of the keys leaves its state for a query of an item:
// the peak, the sum, and then the result.
func (a *attention[T]) partOf(item, query, part int) []T {
	size := 2 + a.v.cols
	index := (part*a.q.len()+item)*a.q.rows + query
	return unsafe.Slice((*T)(unsafe.Add(a.partials, index*size*a.size)), size)
}

func (a *attention[T]) savePart(t *rowTask[T], part int) {
	for i := range t.heads * a.q.rows {
		state := a.partOf(t.item, i, part)
		state[0], state[1] = t.peaks[i], t.sums[i]
		copy(state[2:], row[T](t.results, i))
	}
}

// mergeParts finishes the given heads from what each part left.
func (a *attention[T]) mergeParts(th *thread, item, heads int) {
	t := a.newRowTask(th, item, heads, 0, a.q.rows)
	for i := range heads * a.q.rows {
		for part := range a.parts {
			t.peaks[i] = max(t.peaks[i], a.partOf(item, i, part)[0])
		}
		result := row[T](t.results, i)
		for part := range a.parts {
			state := a.partOf(item, i, part)
			factor := T(math.Exp(float64(state[0] - t.peaks[i])))
			vec.MulScalar(state[1:], state[1:], factor)
			vec.Add(result, result, state[2:])
			t.sums[i] += state[1]
		}
	}
	a.finishTask(th, &t)
}
