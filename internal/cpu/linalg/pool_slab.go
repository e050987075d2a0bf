package linalg

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// maxPoolTaps is the largest window that is pooled from slabs.
const maxPoolTaps = 256

// A slabPooling is the plan of a pooling that reads its windows from slabs. A task takes some
// channels through one area.
type slabPooling struct {
	pooling *pooling
	slab

	offsets           [maxPoolTaps]int
	channels          int // in a task
	runBytes          int
	tasks, chunkTasks int

	slabScratch, runScratch, divisorScratch int // offsets
}

// makePlan reports whether p gains from slabs, and if so cuts its work. It does where windows
// overlap, and runs are long enough to repay a call for each tap of each channel.
func (s *slabPooling) makePlan(p *pooling, batch int) bool {
	w := &p.images
	if w.taps() > maxPoolTaps || w.positions() < 128 || !s.plan(w, p.size, 2*hotSlabBytes, 2048) ||
		s.y.reach+s.x.reach == 0 || s.y.windows*s.x.windows < 128 {
		return false
	}
	s.pooling, s.runBytes = p, p.rowBytes(s.runLength(s.y.windows, s.x.windows))
	s.listOffsets(s.offsets[:w.taps()], w, p.size)
	s.channels = evenStep(p.channels, max(1, hotSlabBytes/s.plane), 1)
	s.tasks = batch * ceilDiv(p.channels, s.channels) * s.areas()
	s.chunkTasks = max(ceilDiv(s.tasks, maxChunks), s.tasks/(8*p.width))
	s.slabScratch, s.runScratch, s.divisorScratch = p.reserve(s.bytes(s.channels, p.size)), p.reserve(s.channels*s.runBytes), p.reserve(s.runBytes)
	return true
}

// Do runs the tasks of one chunk.
func (s *slabPooling) Do(worker, chunk int) {
	if th := s.pooling.thread(worker); s.pooling.size == 4 {
		poolSlabs[float32](s, &th, chunk)
	} else {
		poolSlabs[float64](s, &th, chunk)
	}
}

func poolSlabs[T vec.Float](s *slabPooling, th *thread, chunk int) {
	p := s.pooling
	w, memory, blocks := &p.images, th.scratch(s.slabScratch), ceilDiv(p.channels, s.channels)
	divisors, padding, padded := unsafe.Slice((*T)(th.scratch(s.divisorScratch)), s.runBytes/p.size), T(math.Inf(-1)), area{}
	if p.code == op.AvgPool2D {
		fill(divisors, T(w.taps()))
		padding = 0
	}
	for task := chunk * s.chunkTasks; task < min((chunk+1)*s.chunkTasks, s.tasks); task++ {
		rest, a := task/s.areas(), s.area(w, task%s.areas())
		image, first := rest/blocks, rest%blocks*s.channels
		runs := matrix{th.scratch(s.runScratch), min(s.channels, p.channels-first), s.runLength(a.rows, a.cols), s.runBytes, p.size}
		if !th.proceed(runs.rows*runs.cols*w.taps()*readCost + callCost) {
			return
		}
		if a != padded && (w.padded() || padded == area{}) {
			fill(unsafe.Slice((*T)(memory), s.bytes(s.channels, p.size)/p.size), padding)
			padded = a
		}
		p.fillSlab(memory, &s.slab, w, unsafe.Add(w.data, image*w.image+first*w.channel), runs.rows, a)
		for i := range runs.rows {
			tap := func(offset int) []T { return unsafe.Slice((*T)(unsafe.Add(memory, i*s.plane+offset)), runs.cols) }
			pooled, earlier := row[T](runs, i), tap(0)
			for _, offset := range s.offsets[1:w.taps()] {
				if p.code == op.AvgPool2D {
					vec.Add(pooled, earlier, tap(offset))
				} else {
					vec.Maximum(pooled, earlier, tap(offset))
				}
				earlier = pooled
			}
			if p.code == op.AvgPool2D {
				vec.Div(pooled, pooled, divisors[:runs.cols])
			}
		}
		at := image*p.result.image + first*p.result.channel + (a.y*w.x.count+a.x)*p.stored.Size()
		p.storeRuns(unsafe.Add(p.result.data, at), &p.result, runs, &s.slab, a)
	}
}
