package linalg

import "unsafe"

// prefetchBytes is how far ahead a sequential read must prefetch to hide the latency of memory.
const prefetchBytes = 3 << 10

// block sets c, of the computed type, to a·b, and reports whether it finished.
func (p *product) block(th *thread, c, a, b matrix) bool {
	if p.method == paired {
		return p.streamPairs(th, &c, &a, &b)
	}
	if p.method == streamed && p.native() {
		return p.stream(th, &c, &a, &b)
	}
	for i := 0; i < a.cols; i += p.depth {
		last, next := i+p.depth >= a.cols, th.upcoming
		if !last {
			next = b.rowRange(i+p.depth, p.depth)
		}
		a, b := a.colRange(i, p.depth), b.rowRange(i, p.depth)
		var finished bool
		switch {
		case p.method == dotted:
			finished = p.dotLayer(th, c, a, b, i > 0)
		case p.keptCols > 0:
			finished = p.keptLayer(th, c, a, b, &next, i > 0, last)
		default:
			finished = p.tileLayer(th, c, a, b, &next, i > 0, last)
		}
		if !finished {
			return false
		}
	}
	return true
}

// stream is block for a B that is read from memory once, where it lies.
func (p *product) stream(th *thread, c, a, b *matrix) bool {
	var s strip
	outerStrip(&s, c, a, p.inPlace(*b))
	s.lookahead = p.alongPanels(*b)
	layer := p.depth * b.down
	if b.down == b.cols*p.size {
		// Memory is fastest when read sequentially. So each strip prefetches its share of
		// the next layer in address order, whatever order it reads this layer in.
		strips := ceilDiv(a.rows, tileRows)
		s.step = ceilDiv(p.panelBytes(), strips)
		s.panel, s.strip = p.depth*s.step, layer/strips
	}
	for i := 0; i < a.cols; i += p.depth {
		s.a, s.b, s.k = unsafe.Add(a.data, i*a.across), unsafe.Add(b.data, i*b.down), min(p.depth, a.cols-i)
		s.start = uintptr(s.b)
		if i+p.depth < a.cols {
			s.start += uintptr(layer)
		}
		if !th.proceed((s.m + readCost) * s.k * s.n) {
			return false
		}
		p.multiply(&s, tile)
		s.add = 1
	}
	return true
}

// streamPairs is stream for a single row of A. It goes through both halves of B at
// once, each in order, which reads memory faster than adjacent rows at once do.
func (p *product) streamPairs(th *thread, c, a, b *matrix) bool {
	half := ceilDiv(a.cols, 2)
	var s strip
	outerStrip(&s, c, a, p.inPlace(*b))
	s.aStep, s.bRow = half*a.across, half*b.down
	s.step, s.panel = s.bRow, s.bPanel
	distance := b.down
	if b.down == b.cols*p.size {
		distance = prefetchBytes
	}
	for i := range half {
		s.a, s.b = unsafe.Add(a.data, i*a.across), unsafe.Add(b.data, i*b.down)
		s.k, s.start = min(2, a.cols-half-i+1), uintptr(s.b)+uintptr(distance)
		if !th.proceed(2 * (1 + readCost) * s.n) {
			return false
		}
		p.multiply(&s, tile)
		s.add = 1
	}
	return true
}

// tileLayer is block for one layer, which it adds to c if asked.
func (p *product) tileLayer(th *thread, c, a, b matrix, next *matrix, add, last bool) bool {
	var from panels
	var s strip
	s.setAdd(add)
	if p.method == packed {
		s.prefetcher = p.prefetcherFor(next, &a, b.cols)
		from = p.packPanels(th.scratch(p.bScratch), b)
	} else {
		from = p.inPlace(p.contiguous(th.scratch(p.bScratch), b))
	}
	for i := 0; i < a.rows; i += groupRows {
		group := a.rowRange(i, groupRows)
		s.lookahead = p.nextOfA(&group, b.cols)
		if p.copyA {
			group = p.loadDense(th.scratch(p.aScratch), group)
		}
		if !th.proceed((group.rows + readCost) * b.rows * b.cols) {
			return false
		}
		part := c.rowRange(i, groupRows)
		outerStrip(&s, &part, &group, from)
		if last && p.reads != nil && p.finishesGroups() {
			p.multiplyPrefetching(&s, p.readFor(part))
		} else {
			p.multiply(&s, tile)
		}
		if last && p.finishesGroups() {
			p.finish(th.worker, part)
		}
	}
	return true
}

// nextOfA has tile prefetch A, since B is in the cache, while it multiplies group
// by cols columns.
func (p *product) nextOfA(group *matrix, cols int) lookahead {
	start := uintptr(group.data)
	if p.copyA && group.down < group.across {
		// Each strip prefetches its part of every column of the next group. Its
		// panels share the columns out, and prefetch one every four steps.
		return lookahead{
			start: start + uintptr(groupRows*group.down), strip: tileRows * group.down,
			step: group.across / 4, panel: group.cols / ceilDiv(cols, p.panel) * group.across,
		}
	}
	next := tileRows * group.down
	if count := ceilDiv(cols, p.panel); p.table.blockPrefetch && count < tileRows && group.down == group.cols*group.across {
		// There are fewer panels than rows, so each prefetches an equal part of the next strip.
		return lookahead{start: start + uintptr(next), strip: next, step: tileRows * group.across / count, panel: next / count}
	}
	// Each panel prefetches a row of the next strip.
	return lookahead{start: start + uintptr(next), strip: next, step: group.across, panel: group.down}
}

// dotLayer is tileLayer for the dotted method.
func (p *product) dotLayer(th *thread, c, a, b matrix, add bool) bool {
	a = p.contiguous(th.scratch(p.aScratch), a)
	strips, cols, read := ceilDiv(a.rows, p.table.dotRows), dotCols, b
	if !p.native() {
		read = dense(th.scratch(p.bScratch), cols, b.rows, p.size).transposed()
	}
	var s strip
	innerStrip(&s, &c, &a, &read)
	s.setAdd(add)
	s.lookahead = p.alongColumns(b)
	if b.across == b.rows*p.stored.Size() {
		// As in stream.
		s.line = p.vector * p.stored.Size() / p.size / strips
		s.step, s.panel, s.strip = 4*s.line, 4*b.across/strips, cols*b.across/strips
	}
	distance := cols * b.across
	if strips == 1 && p.native() {
		// Nothing is read twice, so one call can go far.
		cols, distance = roundUp(1<<16/b.rows, dotCols), max(4*b.across, prefetchBytes)
	}
	for j := 0; j < b.cols; j += cols {
		s.b, s.c, s.n = unsafe.Add(b.data, j*b.across), unsafe.Add(c.data, j*p.size), min(cols, b.cols-j)
		s.start = uintptr(s.b) + uintptr(distance)
		if !p.native() {
			s.b = p.loadDense(read.data, matrix{s.b, s.n, b.rows, b.across, b.down}).data
		}
		if !th.proceed((s.m + readCost) * s.k * s.n) {
			return false
		}
		p.multiply(&s, dots)
	}
	return true
}

// smallItems computes a range of the matrices of a small product.
func (p *product) smallItems(th *thread, first, end int) {
	var s strip
	which := tile
	if p.method == dotted {
		which = dots
		innerStrip(&s, &p.c, &p.a.matrix, &p.b.matrix)
	} else {
		outerStrip(&s, &p.c, &p.a.matrix, p.inPlace(p.b.matrix))
	}
	for item := first; item < end; item++ {
		if !th.proceed(s.m*s.k*s.n + callCost) {
			return
		}
		s.a, s.b, s.c = p.a.start(item), p.b.start(item), unsafe.Add(p.c.data, item*s.m*s.cRow)
		if p.method == packed {
			b := p.packPanels(th.scratch(p.bScratch), matrix{s.b, s.k, s.n, p.b.down, p.b.across})
			s.b, s.bRow, s.bPanel = b.data, b.row, b.panel
		}
		s.start = uintptr(s.b)
		if p.method == packed && p.table.blockPrefetch && (s.n >= p.panel || s.m >= groupRows) {
			// Smaller products end too soon to repay setting this up.
			a, next := p.a.item(item), p.firstLayer(item+1)
			s.lookahead, s.prefetcher = p.nextOfA(&a, s.n), p.prefetcherFor(&next, &a, s.n)
		}
		p.multiply(&s, which)
	}
	p.finish(th.worker, dense(p.c.denseItem(first).data, (end-first)*s.m, s.n, p.size))
}
