package linalg

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
)

// maxGroupHeads is the most heads in a task.
const maxGroupHeads = 16

// bandKeys returns how many keys of one head are read before those of the next.
// In a time-major cache, heads lie side by side, so a band is one stretch of
// memory. Thin bands are read more nearly in order, but take more calls.
func (a *attention[T]) bandKeys() int {
	if a.q.rows <= 4 && a.k.down > 2*a.k.cols*a.k.across && a.native() {
		return a.table.thinBandKeys
	}
	return 16
}

// A rowTask is a few queries of each of a few neighbouring heads, kept as rows.
type rowTask[T vec.Float] struct {
	*softmax[T]
	item, heads, query int
	// These hold the first head's part of dense stacks.
	queries, scores, results matrix
}

// asRows computes all the queries of the given heads, over one part of the keys. It
// reads each key and value once, so memory sets its speed.
func (a *attention[T]) asRows(th *thread, item, heads, part int) {
	t := a.newRowTask(th, item, heads, 0, a.q.rows)
	keys, unit := a.k.rows-a.firstKey, rowStreams
	if a.pages != nil && keys >= a.parts*a.slots {
		unit = a.slots // whole pages are prefetched best
	}
	first, n := share(keys, unit, part, a.parts)
	if a.spansPages() && n > 0 {
		a.prefetchKeys(&t, a.firstKey+first, n)
	}
	for key, end := a.firstKey+first, a.firstKey+first+n; key < end; key += n {
		if n = a.nextBlock(key, end); !a.takeKeys(th, &t, key, n) {
			return
		}
	}
	if a.parts > 1 {
		a.savePart(&t, part)
	} else {
		a.finishTask(th, &t)
	}
}

// finishTask writes the results of a task that has taken every key.
func (a *attention[T]) finishTask(th *thread, t *rowTask[T]) {
	var again uint64
	for i := range t.heads * a.q.rows {
		if a.needsRecompute(T(vec.Sum(row[T](t.results, i)))) {
			again |= 1 << i
		}
	}
	a.finishRows(t)
	for i := 0; again>>i != 0; i++ {
		if again>>i&1 != 0 {
			a.recompute(th, t.item+i/a.q.rows, i%a.q.rows)
		}
	}
}

// recompute computes one query without touching the keys that are hidden from it.
func (a *attention[T]) recompute(th *thread, item, query int) {
	t := a.newRowTask(th, item, 1, query, 1)
	end := a.keysSeen(query)
	for key, n := a.visibleRun(item, query, 0, end); n > 0; key, n = a.visibleRun(item, query, key+n, end) {
		if !a.takeKeys(th, &t, key, n) {
			return
		}
	}
	a.finishRows(&t)
}

func (a *attention[T]) newRowTask(th *thread, item, heads, query, n int) rowTask[T] {
	t := rowTask[T]{
		softmax: a.newSoftmax(th, heads*n),
		item:    item, heads: heads, query: query,
		queries: dense(th.scratch(a.offsets.queries), n, a.q.cols, a.size),
		scores:  dense(th.scratch(a.offsets.scores), n, a.keyBlock, a.size),
		results: dense(th.scratch(a.offsets.results), n, a.v.cols, a.size),
	}
	for head := range heads {
		a.load(t.queries.denseItem(head), a.q.item(item+head).rowRange(query, n))
		t.results.denseItem(head).zero()
	}
	for i := range heads * n {
		vec.MulScalar(row[T](t.queries, i), row[T](t.queries, i), a.scale)
	}
	return t
}

// takeKeys adds n keys, from first on, to the results, and reports whether it did.
func (a *attention[T]) takeKeys(th *thread, t *rowTask[T], first, n int) bool {
	if !th.proceed(t.heads * (t.queries.rows + readCost) * n * (a.k.cols + a.v.cols + readCost)) {
		return false
	}
	switch {
	case a.spansPages():
		a.readPages(t, &a.k, first, n, a.addressOf(&a.v, t.item, first))
	case a.usesGEMV:
		a.gemvKeys(t, first, n)
	default:
		a.eachBand(th, t, &a.k, first, n, a.addressOf(&a.v, t.item, first))
	}
	for head := range t.heads {
		scores := t.scores.denseItem(head).colRange(0, n)
		a.applyMask(scores, t.item+head, t.query, first)
		for i := range scores.rows {
			query, weights := head*scores.rows+i, row[T](scores, i)
			a.hideFromRow(weights, t.query+i, first)
			if peak := vec.Max(weights); peak > t.peaks[query] {
				if t.sums[query] != 0 {
					factor, result := T(math.Exp(float64(t.peaks[query]-peak))), row[T](t.results, query)
					vec.MulScalar(result, result, factor)
					t.sums[query] *= factor
				}
				t.peaks[query] = peak
			} else if peak != peak {
				t.peaks[query] = peak
			}
			t.sums[query] += T(vec.ExpSum(weights, weights, t.peaks[query]))
		}
	}
	switch {
	case a.spansPages():
		a.readPages(t, &a.v, first, n, a.addressOf(&a.k, t.item, first+n))
	case a.usesGEMV:
		a.gemvValues(t, first, n)
	default:
		a.eachBand(th, t, &a.v, first, n, a.addressOf(&a.k, t.item, first+n))
	}
	return true
}

// eachBand goes through n rows of from. Keys give scores, and values add to results.
// The last band prefetches from next.
func (a *attention[T]) eachBand(th *thread, t *rowTask[T], from *stack, first, n int, next uintptr) {
	m, nextHead := a.rowsOf(from, t.item, first, n), from.strides[max(0, from.axes-1)]
	read, direct := m, a.native() && m.across == a.size
	if !direct {
		read = dense(th.scratch(a.offsets.spare), 0, m.cols, a.size)
	}
	var s strip
	which, left, right := dots, &t.queries, &t.scores
	if from == &a.k {
		keys := read.transposed()
		innerStrip(&s, right, left, &keys)
		s.lookahead = a.alongColumns(keys)
	} else {
		which, left, right = tile, &t.scores, &t.results
		outerStrip(&s, right, left, a.inPlace(read))
		s.lookahead, s.add = a.alongPanels(read), 1
	}
	for key, band := 0, a.bandKeys(); key < n; key += band {
		count, aStart, cStart := min(band, n-key), left.data, right.data
		if which == dots {
			s.n, cStart = count, unsafe.Add(cStart, key*a.size)
		} else {
			s.k, aStart = count, unsafe.Add(aStart, key*a.size)
		}
		ahead := next
		if key+count < n {
			ahead = uintptr(m.data) + uintptr((key+count)*m.down)
		}
		for head := range t.heads {
			s.a = unsafe.Add(aStart, head*left.rows*left.down)
			s.c = unsafe.Add(cStart, head*right.rows*right.down)
			s.b = unsafe.Add(m.data, key*m.down+head*nextHead)
			s.start = ahead + uintptr(head*nextHead)
			if !direct {
				s.b = a.loadDense(read.data, matrix{s.b, count, m.cols, m.down, m.across}).data
			}
			a.multiply(&s, which)
		}
	}
}

func (a *attention[T]) finishRows(t *rowTask[T]) {
	for i := range t.heads * t.results.rows {
		if result := row[T](t.results, i); t.sums[i] == 0 {
			clear(result)
		} else {
			vec.MulScalar(result, result, t.normaliser(i))
		}
	}
	for head := range t.heads {
		a.store(a.out.item(t.item+head).rowRange(t.query, t.results.rows), t.results.denseItem(head))
	}
}
