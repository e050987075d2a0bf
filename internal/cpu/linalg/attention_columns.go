package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
)

// asColumns computes up to count queries, from first on, of one head. It keeps
// each query, its scores and its result as a column. So keys and values are the A
// of both products, which needs no packing, and softmax never adds across a vector.
func (a *attention[T]) asColumns(th *thread, item, first, count int) {
	q := a.q.item(item).rowRange(first, count).transposed()
	cols := roundUp(q.cols, 16)
	columns := func(offset, rows int) matrix {
		return matrix{th.scratch(offset), rows, cols, queryBlock * a.size, a.size}
	}
	queries, results := columns(a.offsets.queries, q.rows), columns(a.offsets.results, a.v.cols)
	s := a.newSoftmax(th, cols)
	if q.cols < cols {
		queries.zero()
	}
	a.load(queries.colRange(0, q.cols), q)
	for j := range cols {
		s.factors[j] = a.scale
	}
	a.scaleColumns(queries, &s.factors)

	begin, end := a.firstSeen(first), a.keysSeen(first+q.cols-1)
	if end == 0 {
		results.zero()
	}
	unit := tileRows
	if a.table.transposeValues {
		unit = 8 // which weighColumns transposes at once
	}
	step := min(a.keyBlock, evenStep(end, a.keyBlock, unit))
	for key, n := begin, 0; key < end; key += n {
		n = a.withinPage(key, min(step, end-key))
		if !th.proceed(n * cols * (a.k.cols + a.v.cols + readCost)) {
			return
		}
		scores := columns(a.offsets.scores, n)
		keys, values := a.rowsOf(&a.k, item, key, n), a.rowsOf(&a.v, item, key, n)
		a.scoreColumns(th, scores, queries, keys, values)
		a.maskColumns(th, scores, q.cols, item, first, key)
		a.hideFromColumns(lines[T](scores), first, key)
		a.softmaxColumns(scores, s)
		if key > begin {
			a.scaleColumns(results, &s.factors)
		}
		a.weighColumns(th, results, scores, values, key > begin)
	}

	for j := range cols {
		s.factors[j] = s.normaliser(j)
	}
	a.scaleColumns(results, &s.factors)
	out := a.out.item(item).rowRange(first, count)
	rows := out
	if !a.native() {
		rows = dense(th.scratch(a.offsets.spare), out.rows, out.cols, a.size)
	}
	a.move(rows, results.colRange(0, q.cols).transposed())
	if !a.native() {
		a.store(out, rows)
	}

	totals := &s.factors // which recompute does not use
	a.sumRows(unsafe.Pointer(totals), results)
	for j, total := range totals[:q.cols] {
		if a.needsRecompute(total) {
			a.recompute(th, item, first+j)
		}
	}
}

// scoreColumns sets scores to keys·queries. In a cache, the rows of one head lie
// too far apart for the processor to predict, so between strips this prefetches the
// keys and values that come next.
func (a *attention[T]) scoreColumns(th *thread, scores, queries, keys, values matrix) {
	const keysAhead, mostBytes = 3 * tileRows, 8 * cacheLine
	size, read := a.stored.Size(), a.computable(th, keys)
	var s strip
	outerStrip(&s, &scores, &read, a.inPlace(queries))
	s.start = uintptr(s.b)
	for i := 0; i < keys.rows; i += tileRows {
		s.a, s.c = unsafe.Add(read.data, i*read.down), unsafe.Add(scores.data, i*scores.down)
		s.m = min(tileRows, keys.rows-i)
		prefetch(uintptr(keys.data)+uintptr((i+keysAhead)*keys.down), s.m, min(keys.cols*size, mostBytes), keys.down)
		prefetch(uintptr(values.data)+uintptr(i*values.down), s.m, min(values.cols*size, mostBytes), values.down)
		a.multiply(&s, tile)
	}
}

// weighColumns sets results to the transpose of values times scores, or adds that.
func (a *attention[T]) weighColumns(th *thread, results, scores, values matrix, add bool) {
	if !a.table.transposeValues {
		a.outer(results, a.computable(th, values).transposed(), a.inPlace(scores), add, a.alongPanels(scores))
		return
	}
	// The rows of one head compete for a few sets of the level 1 cache, and with narrow
	// panels they would be read again for each.
	transposed := a.loadDense(th.scratch(a.offsets.spare), values.transposed())
	a.outer(results, transposed, a.inPlace(scores), add, lookahead{start: uintptr(scores.data)})
}

// computable returns keys or values in the computed type.
func (a *attention[T]) computable(th *thread, m matrix) matrix {
	if a.native() {
		return m
	}
	return a.loadDense(th.scratch(a.offsets.spare), m)
}

func (a *attention[T]) scaleColumns(x matrix, factors *line[T]) {
	if run := a.table.scaleColumns; run != nil && a.size == 4 && x.rows > 0 {
		run((*float32)(x.data), float32s(factors), x.rows, x.cols)
	} else {
		scaleColumnsGo(lines[T](x), factors, x.cols)
	}
}

func (a *attention[T]) softmaxColumns(x matrix, s *softmax[T]) {
	if run := a.table.softmaxColumns; run != nil && a.size == 4 {
		run((*float32)(x.data), float32s(&s.peaks), float32s(&s.sums), float32s(&s.factors), x.rows, x.cols)
	} else {
		softmaxColumnsGo(lines[T](x), &s.peaks, &s.sums, &s.factors, x.cols)
	}
}

func lines[T vec.Float](x matrix) []line[T] { return unsafe.Slice((*line[T])(x.data), x.rows) }
