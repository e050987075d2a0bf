package linalg

import "unsafe"

// pageStreams is how many distant parts of a page are read at once, each in order. Memory serves
// that faster than one head after another.
const pageStreams = 8

// pageArgs is the argument of the kernels with which a few queries read a page. B is its float32
// keys or values, with a row of width elements for each key, and width is a multiple of 16. For
// each head, pageKeys sets C to A·Bᵀ, and pageValues adds A·B to C. A and C have m rows, up to
// dotRows. Scores are scoreStep apart, and other rows are contiguous. No count is 0, and strides
// count bytes.
//
// A page ends before the processor has learnt to prefetch it. So for each line of B that they
// read, they prefetch the same line of an array at ahead, which need not be valid.
//
// The assembly generator repeats the order of the fields.
type pageArgs struct {
	a, b, c               unsafe.Pointer
	m, width, keys, heads int
	aRow, bRow, cRow      int
	aHead, bHead, cHead   int
	scoreStep             int
	ahead                 uintptr
}

// spansPages reports whether those kernels run. A block of keys may then lie in several pages.
func (a *attention[T]) spansPages() bool {
	return a.usesGEMV && a.pages != nil && a.table.pageKeys != nil
}

// prefetchKeys asks for a task's first page, which no kernel before it has.
func (a *attention[T]) prefetchKeys(t *rowTask[T], first, n int) {
	keys := a.rowsOf(&a.k, t.item, first, a.withinPage(first, n))
	prefetch(uintptr(keys.data), keys.rows, 4*t.heads*keys.cols, keys.down)
}

// readPages is eachBand for pages. Each prefetches the next, and the last prefetches from next.
func (a *attention[T]) readPages(t *rowTask[T], from *stack, first, n int, next uintptr) {
	run, left, right := a.table.pageKeys, t.queries, t.scores
	scores := &right
	if from == &a.v {
		run, left, right, scores = a.table.pageValues, t.scores, t.results, &left
	}
	p := pageArgs{
		width: from.cols, heads: t.heads, aRow: left.down, cRow: right.down,
		aHead: left.rows * left.down, bHead: 4 * from.cols, cHead: right.rows * right.down,
	}
	rows := evenStep(left.rows, a.table.dotRows, 1)
	for key, end := first, first+n; key < end; key += n {
		n = a.withinPage(key, end-key)
		page, ahead := a.rowsOf(from, t.item, key, n).data, next
		if key+n < end {
			ahead = a.addressOf(from, t.item, key+n)
		}
		// take reads count keys of the page, which are step apart.
		take := func(start, count, step int) {
			p.b, p.ahead = unsafe.Add(page, start*from.down), ahead+uintptr(start*from.down)
			p.keys, p.bRow, p.scoreStep, scores.data = count, step*from.down, 4*step, t.scores.at(0, key-first+start)
			for i := 0; i < left.rows; i += rows {
				p.a, p.c, p.m = left.at(i, 0), right.at(i, 0), min(rows, left.rows-i)
				run(noescape(&p))
			}
		}
		each := n / pageStreams
		for start := range each {
			take(start, pageStreams, each)
		}
		if done := each * pageStreams; done < n {
			take(done, n-done, 1)
		}
	}
}
