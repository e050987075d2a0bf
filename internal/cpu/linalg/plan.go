package linalg

import "math"

// A method is a way to bring B to the kernels.
type method uint8

const (
	packed   method = iota // copied into panels that stay in the level 2 cache
	cached                 // small enough to be read again and again where it lies
	streamed               // read once, a few rows at a time, for a few rows of A
	paired                 // streamed two rows at a time, for one row of A
	dotted                 // read once, a few columns at a time, for a few rows of A
)

const (
	// maxStreamRows is the most rows of A for which B is ever streamed.
	maxStreamRows = 48
	// streamBytes is the most of a row of B that one task streams.
	streamBytes = 16 << 10
	// cachedBytes is the size of a B that fits the level 1 cache.
	cachedBytes = 32 << 10
	// groupRows is how many rows of A are copied, or multiplied between polls.
	groupRows = 8 * tileRows
	// dotCols is how many columns of B all rows of A meet before the next ones.
	dotCols = 16
)

// A plan divides a product into tasks. A task goes along the inner axis in layers of a
// fixed depth.
//
// The method, depth and slices fix the order of summation, so they must not depend on
// the number of threads.
type plan struct {
	method   method
	copyA    bool
	small    bool // each task is a whole matrix, in one layer, with no conversion
	byRows   bool // threads share out rows rather than columns
	depth    int  // of the layers in which a task goes along the inner axis
	keptCols int  // of a packed block, if a task keeps a layer of A for several
	slices   int  // of the inner axis, whose results are added at the end

	rowBlocks, colBlocks int
	blockRows, blockCols int // at most
	tasks, chunkTasks    int
}

func (p *plan) chunks() int { return ceilDiv(p.tasks, p.chunkTasks) }

func (p *product) makePlan() {
	items, m, k, n := p.a.len(), p.a.rows, p.a.cols, p.b.cols
	stored := p.stored.Size()
	p.slices, p.copyA = 1, !p.native()
	maxRows, maxCols := m, streamBytes/p.size
	switch {
	case p.suitsDots():
		p.method, p.depth = dotted, evenStep(k, min(4096, 1<<16/m&^15), 16)
		p.copyA = p.copyA || p.a.across != stored
		maxCols = 1024
	case p.b.across == stored && p.native() && k*n <= p.cachedLimit():
		p.method, p.depth = cached, evenStep(k, p.table.cachedDepth, 1)
		maxRows = 256 // a task costs nothing to set up, and small ones end more evenly
	case p.b.across == stored && m <= p.table.streamRows:
		p.method, p.depth = streamed, min(k, p.streamDepth())
		if m == 1 && p.native() && p.table.pairedRows && n*p.size >= 2<<10 && k*n >= 1<<17 {
			p.method, p.depth = paired, 2
		}
		if items == 1 && n <= maxCols {
			// Whole rows of B come from memory faster than parts of rows do.
			p.slices = max(1, min(sliceLimit(m), k*n>>15, k/p.depth))
		}
	default:
		p.method, p.depth = packed, evenStep(k, p.table.packedDepth, 8)
		maxRows, maxCols = 2048, p.table.packedRowBytes/p.size
		if !p.native() {
			maxRows = 512 // the sums lie in scratch
		}
		p.copyA = p.copyA || p.a.across > cacheLine && n > 2*p.panel
		if k <= p.table.narrowInner && p.native() && (p.copyA || p.a.across == stored) {
			maxRows, maxCols = p.planNarrow(maxRows)
		}
	}
	if items == 1 && p.slices == 1 && max(m, n) <= 128 {
		// A result this small makes few tasks, so threads split the inner axis too.
		p.slices = max(1, min(8, k/max(p.depth, 1024)))
	}
	p.cut(items*p.slices, maxRows, maxCols)
	cost := (p.blockRows + readCost) * p.blockCols * min(k, pollCost)
	p.chunkTasks = max(ceilDiv(p.tasks, maxChunks), p.table.threadCost/(cost+callCost))
	p.small = p.tasks == items && k <= p.depth && cost <= pollCost && !p.copyA && p.keptCols == 0 && p.method != streamed && p.method != paired
}

// suitsDots reports whether B's columns are contiguous, and packing them would
// cost more than adding across a vector for each result.
func (p *product) suitsDots() bool {
	m, k, n, stored := p.a.rows, p.a.cols, p.b.cols, p.stored.Size()
	switch {
	case p.b.down != stored:
		return false
	case p.b.across == stored: // the rows are contiguous too
		return n == 1 && k >= 16
	case k < 16:
		return m*n <= 64
	}
	if p.table.smallCache && m > maxStreamRows/2 && m*k > 1<<16 && n >= 2*p.panel {
		return false // every few columns would read A from beyond the level 2 cache
	}
	return m <= min(64, max(8, k/12))
}

// cachedLimit returns the most elements in a B that is read where it lies.
func (p *product) cachedLimit() int {
	spills := p.table.smallCache || p.a.len()*p.b.rows*p.b.cols*p.size > 512<<10 // from the level 2 cache
	if p.table.blockPrefetch && spills && p.a.rows >= groupRows && p.a.len() > 1 && p.b.cols >= p.panel {
		// Packing lets a prefetcher fetch the next matrix of the batch.
		return cachedBytes / 2 / p.size
	}
	return cachedBytes / p.size
}

// streamDepth trades passes over C, which grow with its rows, against the number
// of places at which B is read.
func (p *product) streamDepth() int {
	depth := 32
	switch m := p.a.rows; {
	case m <= 4:
		depth = p.table.thinDepth
	case m <= 16:
		depth = 16
	}
	return max(depth, min(256, 16<<10/(p.b.cols*p.size)))
}

// sliceLimit keeps the partial results small beside B.
func sliceLimit(rows int) int {
	switch {
	case rows <= 2:
		return 8
	case rows <= 4:
		return 4
	}
	return 2
}

// cut divides each of count matrices of the result into blocks within the given
// limits, so that the team finishes soonest.
func (p *product) cut(count, maxRows, maxCols int) {
	m, n := p.c.rows, p.c.cols
	rowUnits, colUnits := ceilDiv(m, tileRows), ceilDiv(n, p.panel)
	leastRows := ceilDiv(rowUnits, ceilDiv(maxRows, tileRows))
	leastCols := ceilDiv(colUnits, maxCols/p.panel)
	best := math.Inf(1)
	for cols := leastCols; cols < leastCols+p.width && cols <= colUnits && (cols == leastCols || !p.byRows); cols++ {
		fill := ceilDiv(p.width, count*cols)
		for _, rows := range [...]int{leastRows, fill, roundUp(leastRows, p.width)} {
			if rows < leastRows || rows > rowUnits {
				continue
			}
			height := min(m, ceilDiv(rowUnits, rows)*tileRows)
			width := min(n, ceilDiv(colUnits, cols)*p.panel)
			// With many tasks the mean size sets the time, and with few the largest does.
			tasks := count * rows * cols
			mean := float64(m/rows+2*readCost) * float64(n/cols+readCost)
			time := float64(ceilDiv(tasks, p.width)-1)*mean + float64(height+2*readCost)*float64(width+readCost)
			if time < best {
				best, p.tasks = time, tasks
				p.rowBlocks, p.colBlocks, p.blockRows, p.blockCols = rows, cols, height, width
			}
		}
	}
}

// share divides size into parts of whole units, and returns the given one.
func share(size, unit, part, parts int) (start, n int) {
	if parts == 1 {
		return 0, size
	}
	units := ceilDiv(size, unit)
	each, extra := units/parts, units%parts
	start = (part*each + min(part, extra)) * unit
	if part < extra {
		each++
	}
	return start, min(each*unit, size-start)
}
