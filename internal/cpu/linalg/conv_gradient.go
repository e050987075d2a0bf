package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// gradientBytes is the length of the rows that the gradients work on at once.
	gradientBytes = 1 << 10
	// gradientRows is about how many rows of the windows, or filters, those are.
	gradientRows = 288
	// spreadCols is how many windows spread works on at once.
	spreadCols = 8 * tileRows
	// maxPartialBytes bounds the partial sums of a weight's gradient.
	maxPartialBytes = 4 << 20
)

// A convGradient is one call of either gradient. A task takes some channels of one
// group through one slice of the columns, a block at a time. Shapes alone decide
// the slices and blocks, which fix the order of summation.
type convGradient struct {
	convBase
	ofWeight bool

	depth, depths     int // channels in a task, and such parts in a group
	slices, sliceCols int
	blockCols         int
	tasks, chunkTasks int
	partials          matrix // like the weight, with an item for each slice

	gScratch, winScratch, weightScratch int // offsets

	mirrored op.Call // see mirror
	operands [2]op.Array
}

var convGradients = sync.Pool{New: func() any { return new(convGradient) }}

// ConvInputGradient runs op.Conv2DInputGradient.
func ConvInputGradient(call *op.Call) error { return withConvGradient(call, (*convGradient).ofImages) }

// ConvWeightGradient runs op.Conv2DWeightGradient.
func ConvWeightGradient(call *op.Call) error {
	return withConvGradient(call, (*convGradient).ofFilters)
}

func withConvGradient(call *op.Call, compute func(*convGradient, *op.Call) error) error {
	c := convGradients.Get().(*convGradient)
	err := compute(c, call)
	*c = convGradient{}
	convGradients.Put(c)
	return err
}

func (c *convGradient) ofImages(call *op.Call) error {
	c.set(call, &call.Out[0], &call.In[1], &call.In[0])
	if err := c.loadWeight(&call.In[1]); err != nil {
		return err
	}
	if c.images.y.canMirror() && c.images.x.canMirror() && c.native() {
		return c.mirror(call)
	}
	// Windows overlap, so a slice has whole images.
	positions := c.images.positions()
	c.blockCols = gradientBytes / c.size
	c.makePlan(max(1, c.blockCols/positions) * positions)
	if _, err := c.borrow(0); err != nil {
		return err
	}
	return c.run(ceilDiv(c.tasks, c.chunkTasks), c)
}

// canMirror reports whether the windows that hold a pixel are themselves a window of the result.
func (s *windowAxis) canMirror() bool {
	reach := (s.size - 1) * s.dilation
	return s.stride == 1 && max(s.padding, s.after) <= reach && reach <= op.MaxWindow
}

// mirror computes the gradient of the images as a convolution, which has faster methods. Its
// filters are reversed, and trade places with the channels.
func (c *convGradient) mirror(call *op.Call) error {
	weight, args := call.In[1], *call.Args.Conv()
	memory, err := borrowSized(c.host, weight.Len()*c.size)
	if err != nil {
		return err
	}
	if weight.Data = memory; c.size == 4 {
		mirrorFilters[float32](&c.convBase, memory)
	} else {
		mirrorFilters[float64](&c.convBase, memory)
	}
	_ = weight.SetDense(c.groups*c.channels, c.filters, weight.Shape[2], weight.Shape[3]) // as many elements as before
	for i := range args.Size {
		args.Padding[i], args.Extra[i] = (args.Size[i]-1)*args.Dilation[i]-args.Padding[i], -args.Extra[i]
	}
	c.operands = [2]op.Array{call.In[0], weight}
	c.mirrored = op.Call{Op: op.Conv2D, In: c.operands[:], Out: call.Out, Args: op.Pack(args), Host: call.Host}
	return Conv(&c.mirrored)
}

func mirrorFilters[T vec.Float](c *convBase, memory unsafe.Pointer) {
	taps, dst := c.images.taps(), unsafe.Slice((*T)(memory), c.weight.rows*c.weight.cols)
	for i := range c.weight.rows {
		src, at := row[T](c.weight, i), (i/c.filters*c.channels*c.filters+i%c.filters)*taps
		for ; len(src) > 0; src, at = src[taps:], at+c.filters*taps {
			for tap, v := range src[:taps] {
				dst[at+taps-1-tap] = v
			}
		}
	}
}

// borrowSized borrows memory that grows with an operand, and charges the budget if it is large.
func borrowSized(host op.Host, bytes int) (unsafe.Pointer, error) {
	var memory []byte
	var err error
	if bytes <= maxWorkspace {
		memory, err = host.Workspace(bytes)
	} else {
		memory, err = host.Temp(bytes)
	}
	return unsafe.Pointer(unsafe.SliceData(memory)), err
}

func (c *convGradient) ofFilters(call *op.Call) error {
	out := &call.Out[0]
	c.set(call, &call.In[1], out, &call.In[0])
	c.ofWeight, c.partials = true, dense(out.Data, out.Shape[0], out.Len()/out.Shape[0], c.size)
	bytes := out.Len() * c.size
	if c.batch == 0 {
		clear(unsafe.Slice((*byte)(out.Data), bytes))
		return nil
	}
	c.blockCols = 2 * gradientBytes / c.size
	slices := max(1, min(16, maxPartialBytes/bytes))
	c.makePlan(roundUp(ceilDiv(c.columns(), slices), c.blockCols))
	shared := 0
	if c.slices > 1 {
		shared = c.slices * bytes
	}
	memory, err := c.borrow(shared)
	if err != nil {
		return err
	}
	if c.slices > 1 {
		c.partials.data = memory
	}
	if err = c.run(ceilDiv(c.tasks, c.chunkTasks), c); err == nil && c.slices > 1 {
		c.sumRows(out.Data, dense(memory, c.slices, out.Len(), c.size))
	}
	return err
}

func (c *convGradient) makePlan(sliceCols int) {
	taps := c.images.taps()
	c.sliceCols, c.slices = sliceCols, ceilDiv(c.columns(), sliceCols)
	c.depth = evenStep(c.channels, max(1, gradientRows/taps), 1)
	if !c.ofWeight {
		// Here the depth has no part in the order of summation, so it can give each thread a task.
		c.depth = min(c.depth, ceilDiv(c.channels, ceilDiv(c.width, c.slices*c.groups)))
	}
	c.depths = ceilDiv(c.channels, c.depth)
	c.tasks = c.slices * c.groups * c.depths
	cost := (c.filters + readCost) * min(c.depth*taps, pollCost) * min(sliceCols, pollCost)
	c.chunkTasks = max(ceilDiv(c.tasks, maxChunks), c.table.threadCost/(cost+callCost))
	if c.spreadsWindows() {
		c.gScratch, c.winScratch = c.reserve(c.filters*c.rowBytes(spreadCols)), c.reserve(spreadCols*c.rowBytes(c.depth*taps))
		c.weightScratch = c.reserve(c.packedBytes(c.filters, c.depth*taps))
		return
	}
	cols := min(c.blockCols, c.columns())
	c.gScratch = c.reserve(c.packedBytes(min(c.filters, gradientRows), cols+c.panel))
	c.winScratch = c.reserve(c.depth * taps * c.rowBytes(cols))
}

// rowBytes spaces rows of scratch so that they do not compete for a set of the cache.
func (k *kernelSet) rowBytes(cols int) int { return roundUp(cols*k.size, cacheLine) | cacheLine }

// Do runs the tasks of one chunk.
func (c *convGradient) Do(worker, chunk int) {
	th := c.thread(worker)
	for task := chunk * c.chunkTasks; task < min((chunk+1)*c.chunkTasks, c.tasks); task++ {
		if !th.proceed(callCost) || !c.runTask(&th, task) {
			return
		}
	}
}

func (c *convGradient) runTask(th *thread, task int) bool {
	task, first := task/c.depths, task%c.depths*c.depth
	slice, group := task/c.groups, task%c.groups
	taps, channels := c.images.taps(), min(c.depth, c.channels-first)
	start, end := slice*c.sliceCols, min((slice+1)*c.sliceCols, c.columns())
	from := place{group*c.channels + first, start}
	weight := c.weight
	if c.ofWeight {
		weight = c.partials.denseItem(slice)
	} else {
		c.images.zero(from, channels, end-start)
	}
	weight = weight.rowRange(group*c.filters, c.filters).colRange(first*taps, channels*taps)
	if c.spreadsWindows() {
		return c.spread(th, weight, group, from)
	}

	for ; from.column < end; from.column += c.blockCols {
		cols := min(c.blockCols, end-from.column)
		block := matrix{th.scratch(c.winScratch), weight.cols, cols, c.rowBytes(cols), c.size}
		if c.ofWeight {
			c.unfold(block, &c.images, from)
		}
		for i := 0; i < c.filters; i += gradientRows {
			part, at := weight.rowRange(i, gradientRows), place{group*c.filters + i, from.column}
			if !th.proceed((part.rows + readCost) * part.cols * cols) {
				return false
			}
			if c.ofWeight {
				c.correlate(th, part, at, block, from.column > start)
			} else {
				g := c.unfoldPanels(th.scratch(c.gScratch), part.rows, cols, &c.result, at)
				c.outer(block, part.transposed(), g, i > 0, lookahead{start: uintptr(g.data)})
			}
		}
		for tap := 0; tap < taps && !c.ofWeight; tap++ {
			c.exchange(addToImages, tapRows(block, tap, taps), &c.images, from, tap)
		}
	}
	return true
}

// correlate sets sums to the result's gradient from a place on, times the
// transpose of block, or adds that to it.
func (c *convGradient) correlate(th *thread, sums matrix, at place, block matrix, add bool) {
	g := matrix{th.scratch(c.gScratch), sums.rows, block.cols, block.down, c.size}
	c.unfold(g, &c.result, at)
	b := block.transposed()
	s := strip{lookahead: lookahead{start: uintptr(g.data)}}
	innerStrip(&s, &sums, &g, &b)
	s.setAdd(add)
	c.multiply(&s, dots)
}

// zero clears some channels of the dense images that have the given columns.
func (w *windows) zero(from place, channels, cols int) {
	for image := from.column / w.positions(); image*w.positions() < from.column+cols; image++ {
		clear(unsafe.Slice((*byte)(unsafe.Add(w.data, image*w.image+from.channel*w.channel)), channels*w.channel))
	}
}
