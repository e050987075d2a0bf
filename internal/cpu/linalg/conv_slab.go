package linalg

import "unsafe"

const (
	// hotSlabBytes is the size of a slab that fits the level 1 cache beside its results.
	hotSlabBytes = 12 << 10
	// maxSlabTaps bounds the taps of all the channels of a group, which are summed in one go.
	maxSlabTaps = 2400
)

// A slabConv is the plan of a conv that reads its windows from slabs. That is faster than
// packing them wherever few filters share a window, and most of all in a depthwise convolution.
// A task takes some filters, of one group or of several whole ones, through one area.
type slabConv struct {
	conv *conv
	slab

	offsets           []int // for the channels of a group
	taskGroups, parts int   // a group's filters are shared among parts tasks
	sumRows, sumBytes int   // of the runs of results that are stored at once
	tasks, chunkTasks int

	slabScratch, sumScratch int // offsets
}

// makePlan reports whether c gains from slabs, and if so cuts its work.
func (b *slabConv) makePlan(c *conv) bool {
	w, lanes := &c.images, c.vector/c.size
	depthwise := c.channels == 1 && c.filters < tileRows
	if c.channels*w.taps() > maxSlabTaps || !depthwise && (w.taps() == 1 || c.table.sumTaps == nil || c.size != 4) {
		return false
	}
	hot := c.filters < tileRows && b.plan(w, c.size, hotSlabBytes/c.channels, 4096) &&
		b.y.windows >= min(2*b.y.reach, w.y.count) && b.x.windows >= min(2*b.x.reach, w.x.count)
	if !hot && !b.plan(w, c.size, maxSlabBytes/c.channels, 1024) {
		return false
	}
	// Both estimates count multiply-adds for each tap of an area.
	run := roundUp(b.runLength(b.y.windows, b.x.windows), lanes)
	if !depthwise && run*(c.filters+2) > b.y.windows*b.x.windows*(c.filters+2*readCost) {
		return false
	}

	b.conv, b.sumBytes = c, c.rowBytes(run)
	b.taskGroups = evenStep(c.groups, max(1, hotSlabBytes/(c.channels*b.plane)), 1)
	b.sumRows = min(b.taskGroups*c.filters, max(1, hotSlabBytes/(tileRows*b.sumBytes))*tileRows)
	b.tasks, b.parts = c.batch*b.areas()*ceilDiv(c.groups, b.taskGroups), 1
	if b.taskGroups == 1 && b.tasks%c.width != 0 && b.tasks < 8*c.width {
		b.parts = max(1, min(c.width, c.filters/(2*tileRows)))
	}
	b.tasks *= b.parts
	cost := b.taskGroups * (c.filters/b.parts + readCost) * c.channels * w.taps() * run
	b.chunkTasks = max(ceilDiv(b.tasks, maxChunks), min(4*c.table.threadCost/cost, b.tasks/(4*c.width)))
	b.slabScratch, b.sumScratch = c.reserve(b.bytes(b.taskGroups*c.channels, c.size)), c.reserve(b.sumRows*b.sumBytes)
	return true
}

// run needs shared memory for an offset for each weight of a filter.
func (b *slabConv) run(shared unsafe.Pointer) error {
	c := b.conv
	b.offsets = unsafe.Slice((*int)(shared), c.weight.cols)
	b.listOffsets(b.offsets, &c.images, c.size)
	return c.run(ceilDiv(b.tasks, b.chunkTasks), b)
}

// Do runs the tasks of one chunk.
func (b *slabConv) Do(worker, chunk int) {
	c := b.conv
	th, w, blocks := c.thread(worker), &c.images, ceilDiv(c.groups, b.taskGroups)
	memory, cleared := th.scratch(b.slabScratch), area{}
	for task := chunk * b.chunkTasks; task < min((chunk+1)*b.chunkTasks, b.tasks); task++ {
		rest, part := task/b.parts, task%b.parts
		rest, p := rest/b.areas(), b.area(w, rest%b.areas())
		image, group := rest/blocks, rest%blocks*b.taskGroups
		groups := min(b.taskGroups, c.groups-group)
		if p != cleared && (w.padded() || cleared == area{}) {
			clear(unsafe.Slice((*byte)(memory), b.bytes(b.taskGroups*c.channels, c.size)))
			cleared = p
		}
		c.fillSlab(memory, &b.slab, w, unsafe.Add(w.data, image*w.image+group*c.channels*w.channel), groups*c.channels, p)
		first, filters := share(groups*c.filters, tileRows, part, b.parts)
		if !b.runFilters(&th, image, group*c.filters, first, first+filters, p) {
			return
		}
	}
}

// noBias has room for the starts of a tapSum in any type.
var noBias [tileRows]float64

// runFilters computes an area for the filters [first, end), which count from base, the first
// filter of the slab's first group. It reports whether it finished.
func (b *slabConv) runFilters(th *thread, image, base, first, end int, p area) bool {
	c := b.conv
	position, run := p.y*c.images.x.count+p.x, b.runLength(p.rows, p.cols)
	direct := run == p.rows*p.cols && c.native() && run*c.size >= c.vector
	s := tapSum{offsets: &b.offsets[0], starts: unsafe.Pointer(&noBias), taps: len(b.offsets), n: run, weightRow: c.weight.down}
	group, left := first/c.filters, c.filters-first%c.filters
	for ; first < end; first += b.sumRows {
		rows, filter := min(b.sumRows, end-first), base+first
		if !th.proceed(rows*s.taps*run + callCost) {
			return false
		}
		to := unsafe.Add(c.result.data, image*c.result.image+filter*c.result.channel+position*c.stored.Size())
		sums := matrix{to, rows, run, c.result.channel, c.size}
		if !direct {
			sums.data, sums.down, s.n = th.scratch(b.sumScratch), b.sumBytes, roundUp(run, c.vector/c.size)
		}
		s.dstRow = sums.down
		for i := 0; i < rows; i += s.rows {
			s.rows = min(tileRows, rows-i, left)
			s.dst, s.weights = unsafe.Add(sums.data, i*sums.down), unsafe.Add(c.weight.data, (filter+i)*s.weightRow)
			if s.src = th.scratch(b.slabScratch + group*c.channels*b.plane); c.bias != nil {
				s.starts = unsafe.Add(c.bias, (filter+i)*c.size)
			}
			c.sumTaps(&s)
			if left -= s.rows; left == 0 {
				group, left = group+1, c.filters
			}
		}
		if !direct {
			c.storeRuns(to, &c.result, sums, &b.slab, p)
		}
		c.finishImages(th.worker, &c.result, place{filter, image*c.images.positions() + position}, rows, p.rows*p.cols)
	}
	return true
}
