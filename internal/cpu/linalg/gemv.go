package linalg

import (
	"sync"

	"github.com/ebbml/ebb/internal/op"
)

const (
	// gemvBytes is the size of a B that is unlikely to be in the level 2 cache.
	gemvBytes = 512 << 10
	// maxGEMVCols bounds the partial results of a B that is read by rows.
	maxGEMVCols = 8192
	// rereadBytes is how much of B stays in that cache for further rows of A.
	rereadBytes = 192 << 10
	// maxRowsByColumns is the most rows that one call of gemvColumns takes.
	maxRowsByColumns = len(columnStreams) - 1
	// columnUnit is a multiple of every count in columnStreams and wideStreams.
	columnUnit = 12
	// blockBytes is the most of B in a task that reads it by columns.
	blockBytes = 1 << 20
)

// A gemv is a float32 product with one row of A or a few, as in decoding, whose speed is
// set by how fast B comes from memory. It reads several distant parts of B at once, each in
// order. The processor prefetches each of these streams, which is about 1.5 times as fast
// as reading one.
type gemv struct {
	kernelSet
	team
	epilogueRunner
	weights op.DType // of B
	a       stack
	b       matrix
	c       matrix // the first of a dense stack

	// Tasks take blocks of C and, if B is read by rows, slices of the inner axis.
	rowBlocks, colBlocks, slices, tasks int
	method                              method
	partials                            matrix // like c, with an item for each slice
}

var gemvs = sync.Pool{New: func() any { return new(gemv) }}

// suitsGEMV reports whether a float32 product is faster as a gemv.
func (k *kernelSet) suitsGEMV(a, b *matrix) bool {
	if !k.hasGEMV() || a.across != 4 || b.rows*b.cols < gemvBytes/4 || min(b.rows, b.cols) < 128 {
		return false
	}
	if b.down == 4 {
		return a.rows <= maxRowsByColumns
	}
	return b.across == 4 && a.rows <= k.table.gemvMaxRows && b.cols <= maxGEMVCols
}

// runGEMV sets c to a·b, of which none is empty.
func runGEMV(host op.Host, e epilogueRunner, c matrix, a *stack, b matrix, weights op.DType) error {
	g := gemvs.Get().(*gemv)
	g.kernelSet, g.epilogueRunner, g.weights, g.a, g.b, g.c = newKernelSet(op.Float32), e, weights, *a, b, c
	g.sizeTeam(host, &g.kernelSet, float64(a.len())*(float64(b.rows*b.cols)*float64(a.rows+readCost)+callCost))
	var err error
	switch {
	case weights != op.Float32 && !g.suitsColumns():
		err = g.byPanels()
	case b.down == weights.Size():
		err = g.byColumns()
	default:
		err = g.byRows()
	}
	*g = gemv{}
	gemvs.Put(g)
	return err
}

func (g *gemv) runTasks(tasks int, m method) error {
	g.tasks, g.method = tasks, m
	return g.run(min(tasks, maxChunks), g)
}

// Do runs the tasks of one chunk.
func (g *gemv) Do(worker, chunk int) {
	th := g.thread(worker)
	first, n := share(g.tasks, 1, chunk, min(g.tasks, maxChunks))
	for task := first; task < first+n && th.proceed(callCost); task++ {
		switch g.method {
		case dotted:
			g.takeColumns(&th, task)
		case streamed:
			g.takeRows(&th, task)
		default:
			g.takePanels(&th, task)
		}
	}
}

// byColumns computes a product whose B has contiguous columns.
func (g *gemv) byColumns() error {
	bytes := g.b.rows * g.b.cols * g.weights.Size()
	most := blockBytes
	if g.a.rows > g.rowsAtOnce() {
		most = rereadBytes
	}
	g.colBlocks = min(roundUp(max(2*g.width, ceilDiv(bytes, most)), g.width), ceilDiv(g.b.cols, columnUnit))
	return g.runTasks(g.a.len()*g.colBlocks, dotted)
}

// rowsAtOnce returns the most rows of A that dotColumns takes.
func (g *gemv) rowsAtOnce() int {
	if g.table.gemvWide[g.weights] != nil && g.b.rows%16 == 0 {
		return len(wideStreams) - 1
	}
	return maxRowsByColumns
}

func (g *gemv) takeColumns(th *thread, task int) {
	item := task / g.colBlocks
	j, cols := share(g.b.cols, columnUnit, task%g.colBlocks, g.colBlocks)
	a, b, c := g.a.item(item), g.b.colRange(j, cols), g.c.denseItem(item).colRange(j, cols)
	for i, rows := 0, g.rowsAtOnce(); i < a.rows; i += rows {
		if !th.proceed((rows + readCost) * b.rows * cols) {
			return
		}
		g.dotColumns(c.rowRange(i, rows), a.rowRange(i, rows), b)
	}
	g.finish(th.worker, c)
}

// dotColumns sets c to a·b. The columns of b are contiguous, and at least 8 long.
func (g *gemv) dotColumns(c, a, b matrix) {
	var streams int
	whole := b.rows &^ 7
	run := func(p *gemvArgs) { g.gemvColumns(p, g.weights) }
	if a.rows >= leastWideRows && g.rowsAtOnce() > maxRowsByColumns {
		streams, run = wideStreams[a.rows], g.table.gemvWide[g.weights]
	} else {
		streams = columnStreams[a.rows]
	}
	steps := b.cols / streams
	p := gemvArgs{
		a: a.data, b: b.data, c: c.data, m: a.rows, length: whole, steps: steps,
		aRow: a.down, cRow: c.down, bStep: b.across, cStep: 4, bStream: steps * b.across, cStream: 4 * steps,
	}
	if steps > 0 {
		run(noescape(&p))
	}
	if done := steps * streams; done < b.cols {
		// All the streams take the same columns.
		p.b, p.c, p.steps, p.bStream, p.cStream = b.at(0, done), c.at(0, done), b.cols-done, 0, 0
		run(noescape(&p))
	}
	var buffer [7]float32
	for j, rest := 0, buffer[:b.rows-whole]; j < b.cols && len(rest) > 0; j++ {
		g.widenWeights(rest, b.at(whole, j), g.weights)
		for i := range a.rows {
			for k, x := range row[float32](a, i)[whole:] {
				row[float32](c, i)[j] += x * rest[k]
			}
		}
	}
}

// byRows computes a single product whose B is float32, with contiguous rows. Whole
// rows come from memory faster than parts do, so threads share out the inner axis first.
func (g *gemv) byRows() error {
	m, n := g.c.rows, g.c.cols
	g.slices = sliceLimit(m)
	g.colBlocks = min(ceilDiv(g.width, g.slices), ceilDiv(n, 256))
	// The gap stops the rows from mapping to the same cache sets.
	down := roundUp(4*n, cacheLine) + 17*cacheLine
	memory, err := g.borrow(g.slices * m * down)
	if err != nil {
		return err
	}
	g.partials = matrix{memory, m, n, down, 4}
	if err := g.runTasks(g.slices*g.colBlocks, streamed); err != nil {
		return err
	}
	for i := range m {
		g.sumRows(g.c.at(i, 0), matrix{g.partials.at(i, 0), g.slices, n, m * down, 4})
	}
	g.finish(0, g.c)
	return nil
}

func (g *gemv) takeRows(th *thread, task int) {
	slice := task / g.colBlocks
	first, depth := share(g.b.rows, rowStreams, slice, g.slices)
	j, cols := share(g.b.cols, 16, task%g.colBlocks, g.colBlocks)
	a, b := g.a.colRange(first, depth), g.b.rowRange(first, depth).colRange(j, cols)
	c := g.partials.denseItem(slice).colRange(j, cols)
	c.zero()
	steps, whole, strips := depth/rowStreams, cols&^15, ceilDiv(a.rows, maxRowsByRows)
	p := gemvArgs{length: whole, aRow: a.down, cRow: c.down, aStep: 4, bStep: b.down, aStream: 4 * steps, bStream: steps * b.down}
	for step := 0; step < steps; step += p.steps {
		if p.b, p.steps = b.at(step, 0), min(steps-step, pollCost/whole); strips > 1 {
			p.steps = 1 // so that later strips find it in the cache
		}
		if !th.proceed((a.rows + readCost) * p.steps * rowStreams * whole) {
			return
		}
		for strip := range strips {
			i, rows := share(a.rows, 1, strip, strips)
			p.a, p.c, p.m = a.at(i, step), c.at(i, 0), rows
			g.gemvRows(&p)
		}
	}
	if done := steps * rowStreams; done < depth {
		g.addProduct(c.colRange(0, whole), a.colRange(done, depth), b.rowRange(done, depth))
	}
	if whole < b.cols {
		g.addProduct(c.colRange(whole, b.cols), a, b.colRange(whole, b.cols))
	}
}

func (g *gemv) addProduct(c, a, b matrix) { g.outer(c, a, g.inPlace(b), true, g.alongPanels(b)) }
