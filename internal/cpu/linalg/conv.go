package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// A conv is one call of Conv2D. Each task computes a block of the result of one
// group, and packs its windows from the images a layer of channels at a time.
type conv struct {
	convBase
	epilogueRunner
	bias unsafe.Pointer // of the computed type, or nil

	depth                int // channels in a layer
	spans                int // the images, or 1 if blocks run on through the batch
	rowBlocks, colBlocks int // of a span
	tasks, chunkTasks    int

	bScratch, tailScratch, stageScratch, cScratch int // offsets

	// The plans of the other methods, if one is taken.
	pixel   pixelConv
	patches winograd
	planes  depthwise
	slabs   slabConv
}

var convs = sync.Pool{New: func() any { return new(conv) }}

// Conv runs op.Conv2D.
func Conv(call *op.Call) error { return ConvThen(call, nil) }

// ConvThen runs op.Conv2D, and then e, unless nil, on each part of the result.
func ConvThen(call *op.Call, e Epilogue) error {
	c := convs.Get().(*conv)
	c.epilogueRunner = newEpilogueRunner(e, &call.Out[0])
	err := c.compute(call)
	*c = conv{}
	convs.Put(c)
	return err
}

func (c *conv) compute(call *op.Call) error {
	if suitsPixelConv(call) {
		return c.pixel.run(call, c.epilogue)
	}
	c.set(call, &call.In[0], &call.In[1], &call.Out[0])
	if err := c.loadWeight(&call.In[1]); err != nil {
		return err
	}
	biasBytes, sharedBytes := roundUp(c.weight.rows*c.size, cacheLine), 0
	switch {
	case c.suitsWinograd():
		sharedBytes = c.patches.makePlan(c)
	case c.planes.makePlan(c):
	case c.slabs.makePlan(c):
		sharedBytes = 8 * c.weight.cols
	default:
		c.makePlan()
	}
	biases, err := c.borrow(biasBytes + sharedBytes)
	if err != nil {
		return err
	}
	if len(call.In) > 2 {
		bias := &call.In[2]
		c.bias = c.loadDense(biases, matrix{bias.Data, 1, c.weight.rows, 0, bias.Strides[0] * c.stored.Size()}).data
	}
	switch {
	case c.patches.conv != nil:
		c.patches.pixels.data = unsafe.Add(biases, biasBytes)
		return c.patches.run()
	case c.planes.conv != nil:
		return c.run(ceilDiv(c.planes.tasks, c.planes.chunkTasks), &c.planes)
	case c.slabs.conv != nil:
		return c.slabs.run(unsafe.Add(biases, biasBytes))
	}
	return c.run(ceilDiv(c.tasks, c.chunkTasks), c)
}

// makePlan divides the work into tasks. Only the depth affects the order of summation.
func (c *conv) makePlan() {
	taps := c.images.taps()
	c.depth = c.layerDepth()
	maxRows, maxCols := 2048, c.table.packedRowBytes/c.size
	if c.table.smallCache && c.native() && taps == 1 && c.images.positions() > maxCols {
		// This block and the next must fit the level 2 cache together. A shallow block spends
		// most of its time writing the result, which is faster in long rows.
		maxCols = min(max(128<<10/(c.depth*c.size), 4*c.panel), 4*maxCols)
	}
	if c.hasFewFilters() {
		// Longer rows are copied more efficiently, and these still fit the level 1 cache.
		maxCols = max(maxCols, cachedBytes/(c.depth*taps*c.size))
	}

	// Small images share panels. Their results then pass through scratch.
	c.spans = c.batch
	if positions := c.images.positions(); c.batch > 1 && positions < 4*c.panel && positions%c.panel != 0 {
		c.spans = 1
	}
	direct := c.spans == c.batch && c.native()
	if !direct {
		maxRows = 512
	}
	p := product{kernelSet: c.kernelSet, c: matrix{rows: c.filters, cols: c.columns() / c.spans}}
	p.width = c.width
	p.cut(c.groups*c.spans, maxRows, maxCols)
	c.rowBlocks, c.colBlocks, c.tasks = p.rowBlocks, p.colBlocks, p.tasks
	cost := (p.blockRows + readCost) * max(p.blockCols, readCost) * min(c.channels*taps, pollCost)
	c.chunkTasks = max(ceilDiv(c.tasks, maxChunks), c.table.threadCost/(cost+callCost))

	c.reserveWindows(p.blockCols)
	if !direct {
		c.cScratch = c.reserve(p.blockRows * roundUp(p.blockCols*c.size, cacheLine))
	}
}

func (c *conv) layerDepth() int {
	depth := c.table.packedDepth
	if c.table.smallCache && c.columns() <= 4*c.panel {
		depth *= 2 // the block stays small, and the weights come in longer runs
	}
	return evenStep(c.channels, max(1, (depth+depth/8)/c.images.taps()), 1)
}

// reserveWindows reserves the scratch for a layer of the given number of windows.
func (c *conv) reserveWindows(cols int) {
	rows := c.depth * c.images.taps()
	c.bScratch = c.reserve(c.packedBytes(rows, cols))
	c.tailScratch = c.reserve(rows * c.vector / 4)
	if c.staged() {
		c.stageScratch = c.reserve(stageChannels * roundUp(cols, c.panel) * c.size)
	}
}

// hasFewFilters reports whether the windows are read too few times to be worth
// packing into panels.
func (c *conv) hasFewFilters() bool { return c.filters <= groupRows && c.channels <= 4 }

// staged reports whether to unfold windows with unfoldStaged.
func (c *conv) staged() bool {
	x := &c.images.x
	// Panels cut short rows of windows into pieces, unless they hold a whole number of rows.
	// With the very shortest rows, or a single panel, staging saves too few copies to pay.
	fragmented := (x.stride > 1 || x.count < c.panel/2 && c.panel%x.count != 0) && x.count >= 12 && c.columns() > c.panel
	return c.stored == op.Float32 && (c.table.staging == stageAll || c.table.staging == stageFragmented && fragmented)
}

// Do runs the tasks of one chunk.
func (c *conv) Do(worker, chunk int) {
	th := c.thread(worker)
	for task := chunk * c.chunkTasks; task < min((chunk+1)*c.chunkTasks, c.tasks); task++ {
		th.upcoming = matrix{}
		if next := task + 1; next < c.tasks {
			to, _, cols := c.locate(next)
			th.upcoming = c.plainLayer(to.channel/c.filters*c.channels, 0, to.column, cols)
		}
		to, rows, cols := c.locate(task)
		if !th.proceed(callCost) || !c.block(&th, to, rows, cols, &c.epilogueRunner) {
			return
		}
	}
}

// locate returns the block of the result that a task computes.
func (c *conv) locate(task int) (to place, rows, cols int) {
	task, j := task/c.colBlocks, task%c.colBlocks
	task, i := task/c.rowBlocks, task%c.rowBlocks
	span, group := task/c.groups, task%c.groups
	spanCols := c.columns() / c.spans
	i, rows = share(c.filters, tileRows, i, c.rowBlocks)
	j, cols = share(spanCols, c.panel, j, c.colBlocks)
	return place{group*c.filters + i, span*spanCols + j}, rows, cols
}
