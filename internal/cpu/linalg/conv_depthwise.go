package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// depthwiseRows is how many rows of results a depthwise kernel computes at once. It divides the
// heights that images of 224 pixels pass through. The assembly generator repeats it.
const depthwiseRows = 7

// A depthwiseRun is the argument of a depthwise kernel, which computes depthwiseRows rows of
// each of some planes, each with its own square filter. It reads the pixels where they lie. Its
// twin is slabConv. Strides count bytes, and the assembly generator repeats the order of the fields.
type depthwiseRun struct {
	dst, src, weights, bias unsafe.Pointer
	size, stride            int // 3, 5 or 7; and 1 or 2
	planes, cols            int // a row of results is at least half a vector
	top                     int // from src to the first row that the windows cover, which may be padding
	inside                  int // has a bit for each of those rows that is not
	left, length            int // the padding before a row of pixels, and its length
	srcRow, srcPlane        int
	dstPlane, biasStride    int
}

// A depthwise is the plan of a conv that has a depthwise kernel. A task takes a few channels
// of one image.
type depthwise struct {
	conv              *conv
	kernel            func(*depthwiseRun)
	taskPlanes        int
	tasks, chunkTasks int
}

// makePlan reports whether a kernel suits c, and if so cuts its work.
func (d *depthwise) makePlan(c *conv) bool {
	y, x := &c.images.y, &c.images.x
	if c.stored != op.Float32 || c.channels != 1 || c.filters != 1 || c.groups < 2 || c.table.depthwise[0] == nil ||
		x.size != y.size || x.size != 3 && x.size != 5 && x.size != 7 || x.stride != y.stride || x.stride > 2 ||
		x.dilation != 1 || y.dilation != 1 || x.step != 4 || x.length > 1<<30 || x.count < 4 || y.count < depthwiseRows {
		return false
	}
	d.conv, d.kernel = c, c.table.depthwise[0]
	if x.count > 8 {
		d.kernel = c.table.depthwise[1]
	}
	d.taskPlanes = evenStep(c.groups, max(1, 2048/c.images.positions()), 1)
	d.tasks = c.batch * ceilDiv(c.groups, d.taskPlanes)
	d.chunkTasks = max(ceilDiv(d.tasks, maxChunks), d.tasks/(8*c.width))
	return true
}

// Do runs the tasks of one chunk.
func (d *depthwise) Do(worker, chunk int) {
	c := d.conv
	th, w, blocks := c.thread(worker), &c.images, ceilDiv(c.groups, d.taskPlanes)
	s := depthwiseRun{
		bias: unsafe.Pointer(&noBias), size: w.x.size, stride: w.x.stride, cols: w.x.count, left: w.x.padding,
		length: w.x.length, srcRow: w.y.step, srcPlane: w.channel, dstPlane: c.result.channel,
	}
	for task := chunk * d.chunkTasks; task < min((chunk+1)*d.chunkTasks, d.tasks); task++ {
		image, first := task/blocks, task%blocks*d.taskPlanes
		s.planes, s.weights = min(d.taskPlanes, c.groups-first), c.weight.at(first, 0)
		if s.src = unsafe.Add(w.data, image*w.image+first*w.channel); c.bias != nil {
			s.bias, s.biasStride = unsafe.Add(c.bias, first*c.size), c.size
		}
		for y := 0; y < w.y.count; y += depthwiseRows {
			if !th.proceed(s.planes*depthwiseRows*s.cols*w.taps() + callCost) {
				return
			}
			row := min(y, w.y.count-depthwiseRows) // the last rows overlap those before
			top := row*s.stride - w.y.padding
			s.top, s.inside = top*s.srcRow, 1<<min(max(w.y.length-top, 0), 30)-1
			s.inside &^= 1<<min(max(-top, 0), 30) - 1
			s.dst = unsafe.Add(c.result.data, image*c.result.image+first*s.dstPlane+row*s.cols*c.size)
			d.kernel(noescape(&s))
		}
		c.finishImages(worker, &c.result, place{first, image * w.positions()}, s.planes, w.positions())
	}
}
