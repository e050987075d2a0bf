package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// A product is one call of MatMul. Each task computes one block of one matrix
// of the result, over one slice of the inner axis.
type product struct {
	kernelSet
	team
	plan
	epilogueRunner
	a, b stack
	c    matrix // the first of a dense stack

	aScratch, bScratch, cScratch int    // offsets
	partials                     matrix // like c, with an item for each slice
}

var products = sync.Pool{New: func() any { return new(product) }}

// MatMul runs op.MatMul.
func MatMul(c *op.Call) error { return MatMulThen(c, nil) }

// MatMulThen runs op.MatMul, and then e, unless nil, on each part of the result.
func MatMulThen(c *op.Call, e Epilogue) error {
	p := products.Get().(*product)
	p.epilogueRunner = newEpilogueRunner(e, &c.Out[0])
	err := p.compute(c)
	*p = product{}
	products.Put(p)
	return err
}

func (p *product) compute(call *op.Call) error {
	out := &call.Out[0]
	p.kernelSet = newKernelSet(out.DType)
	p.a.set(&call.In[0])
	p.b.set(&call.In[1])
	p.simplify()
	items, m, k, n := p.a.len(), p.a.rows, p.a.cols, p.b.cols
	p.c = dense(out.Data, m, n, out.DType.Size())
	if k == 0 || items*m*n == 0 {
		clear(unsafe.Slice((*byte)(out.Data), items*m*p.c.down))
		p.finish(0, dense(out.Data, items*m, n, p.element))
		return nil
	}
	if out.DType == op.Float32 && items == 1 && p.suitsGEMV(&p.a.matrix, &p.b.matrix) {
		return runGEMV(call.Host, p.epilogueRunner, p.c, &p.a, p.b.matrix, op.Float32)
	}
	if out.DType == op.Float32 && items == 1 && p.suitsSwapping(&p.a.matrix, &p.b.matrix) {
		return runSwapped(call.Host, p.epilogueRunner, p.c, p.a.matrix, p.b.matrix)
	}
	if thin := p.table.thin; thin != nil && n*p.size == p.vector && m >= groupRows && items == 1 {
		p.useTable(thin)
	}
	p.sizeTeam(call.Host, &p.kernelSet, float64(items)*(float64(n*k)*float64(m+readCost)+callCost))
	p.makePlan()
	p.width = min(p.width, p.chunks())
	p.reserveScratch()

	shared := 0
	if p.slices > 1 {
		shared = p.slices * m * n * p.size
	}
	memory, err := p.borrow(shared)
	if err != nil {
		return err
	}
	p.partials = dense(memory, m, n, p.size)
	if err := p.run(p.chunks(), p); err != nil || p.slices == 1 {
		return err
	}
	if sums := dense(memory, p.slices, m*n, p.size); p.native() {
		p.sumRows(p.c.data, sums)
	} else {
		p.sumRows(memory, sums)
		p.store(p.c, p.partials)
	}
	p.finish(0, p.c)
	return nil
}

// simplify recasts the product so that it has more rows per pass over B.
func (p *product) simplify() {
	a, b := &p.a, &p.b
	foldBatch(a, b)
	if b.cols == 1 {
		// A column of results lies in memory as a row does.
		*a, *b = *b, *a
		a.matrix, b.matrix = a.transposed(), b.transposed()
		foldBatch(a, b)
	}
}

// foldBatch turns the last batch axes into rows of a, while they share one b and
// the rows stay evenly spaced.
func foldBatch(a, b *stack) {
	for last := a.axes - 1; last >= 0 && b.strides[last] == 0; last-- {
		if a.rows == 1 {
			a.down = a.strides[last]
		} else if a.strides[last] != a.rows*a.down {
			return
		}
		a.rows *= a.shape[last]
		a.axes, b.axes = last, last
	}
}

func (p *product) reserveScratch() {
	rows := min(p.blockRows, p.a.rows)
	if p.copyA {
		p.aScratch = p.reserve(min(rows, groupRows) * p.depth * p.size)
	}
	switch {
	case p.keptCols > 0:
		if p.a.across != p.size {
			p.aScratch = p.reserve(rows * p.depth * p.size)
		}
		p.bScratch = p.reserve(p.packedBytes(p.depth, min(p.keptCols, p.blockCols)))
	case p.method == packed || p.method == streamed && !p.native():
		p.bScratch = p.reserve(p.packedBytes(p.depth, p.blockCols))
	case !p.native():
		p.bScratch = p.reserve(p.depth * dotCols * p.size)
	}
	if !p.native() && p.slices == 1 {
		p.cScratch = p.reserve(rows * p.blockCols * p.size)
	}
}

// Do runs the tasks of one chunk.
func (p *product) Do(worker, chunk int) {
	th := p.thread(worker)
	first, end := chunk*p.chunkTasks, min((chunk+1)*p.chunkTasks, p.tasks)
	if p.small {
		p.smallItems(&th, first, end)
		return
	}
	for task := first; task < end; task++ {
		th.upcoming = p.firstLayer(task + 1)
		if !p.runTask(&th, task) {
			return
		}
	}
}

// firstLayer returns the first block of B that a task packs, if any.
func (p *product) firstLayer(task int) matrix {
	if p.method != packed || p.slices > 1 || task >= p.tasks {
		return matrix{}
	}
	j, cols := share(p.c.cols, p.panel, task%p.colBlocks, p.colBlocks)
	return p.b.item(task/p.colBlocks/p.rowBlocks).colRange(j, cols).rowRange(0, p.depth)
}

func (p *product) runTask(th *thread, task int) bool {
	task, j := task/p.colBlocks, task%p.colBlocks
	task, i := task/p.rowBlocks, task%p.rowBlocks
	i, rows := share(p.c.rows, tileRows, i, p.rowBlocks)
	j, cols := share(p.c.cols, p.panel, j, p.colBlocks)
	if p.slices > 1 {
		first, depth := share(p.a.cols, p.depth, task, p.slices)
		return p.block(th, p.partials.denseItem(task).rowRange(i, rows).colRange(j, cols),
			p.a.rowRange(i, rows).colRange(first, depth), p.b.rowRange(first, depth).colRange(j, cols))
	}
	a, b := p.a.item(task).rowRange(i, rows), p.b.item(task).colRange(j, cols)
	c := p.c.denseItem(task).rowRange(i, rows).colRange(j, cols)
	sums := c
	if !p.native() {
		sums = dense(th.scratch(p.cScratch), rows, cols, p.size)
	}
	if !p.block(th, sums, a, b) {
		return false
	}
	if !p.native() {
		p.store(c, sums)
	}
	if !p.finishesGroups() {
		p.finish(th.worker, c)
	}
	return true
}

// finishesGroups reports whether tileLayer calls the epilogue, sooner than runTask could.
func (p *product) finishesGroups() bool {
	return (p.method == packed || p.method == cached) && p.native() && p.slices == 1
}
