package parallel

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A task shares out the chunks of one job after another. Each job has a new generation number.
//
// A worker may wake long after its generation is over. It then fails to claim a chunk
// and touches nothing else, so the caller never has to wait for it.
type task struct {
	layout  atomic.Uint64
	seats   atomic.Pointer[[]seat]
	pending atomic.Int64 // units not yet finished, plus sleeping

	// These may be read only while holding a claim.
	job               Job
	first, end, grain int // the chunks, and how many make a unit
	_                 cacheGap

	id       int
	finished chan struct{}
	held     atomic.Bool // by a caller, to whom the rest belongs

	generation uint32
	crew       []*worker // who was last offered each seat
	counted    uint64    // the census when it last recruited
}

// sleeping is added to pending by a caller that needs a signal on finished.
const sleeping = 1 << 40

// A seat is a worker index of a job. The caller has seat 0.
type seat struct {
	// A worker that has lost the seat keeps it locked until its chunk ends.
	sync.Mutex
	// claims describes the range with the seat's number: generation<<32 | units taken from the
	// back<<16 | units taken from the front. A range with an earlier generation is untouched,
	// which spares the caller a write to every worker's cache line.
	claims atomic.Uint64
	_      cacheGap
}

// run does chunks [first, end) of a job, and gives up the task.
func (t *task) run(job Job, first, end, width int) {
	c := t.start(job, first, end, width)
	t.recruit()
	began := time.Now()
	defer t.finish(&c, began)
	for unit, ok := c.claim(); ok; unit, ok = c.claim() {
		if census.Load() != t.counted {
			t.recruit()
		}
		t.do(0, unit)
	}
}

func (t *task) start(job Job, first, end, width int) cursor {
	t.job, t.first, t.end, t.grain = job, first, end, ceilDiv(end-first, maxUnits)
	units := ceilDiv(end-first, t.grain)
	width = min(width, units)
	// Old claims must not pass for new ones when the generations wrap around.
	if width > cap(t.crew) || t.generation == math.MaxUint32 {
		seats := make([]seat, max(width, Threads()))
		t.seats.Store(&seats)
		t.crew = make([]*worker, len(seats))
	}
	t.crew, t.generation = t.crew[:width], max(t.generation+1, 1)
	// There is a range for each thread that the job can expect.
	l := newLayout(t.generation, min(width, ceilDiv(Threads(), callersIn(census.Load()))), units)
	t.pending.Store(int64(units))
	t.layout.Store(uint64(l))
	return t.newCursor(l, 0)
}

func (t *task) loadLayout() layout { return layout(t.layout.Load()) }

func (t *task) do(seat, unit int) {
	first := t.first + unit*t.grain
	for i := range min(t.grain, t.end-first) {
		t.job.Do(seat, first+i)
	}
}

// help has w run chunks for as long as it has the offer, and reports whether they ran out first.
func (t *task) help(w *worker, o offer) (ranOut bool) {
	l := t.loadLayout()
	c := t.newCursor(l, o.seat())
	// The second look shows that the cursor has the seats of this generation.
	if l.generation() != o.generation() || t.loadLayout() != l {
		return true
	}
	s := &c.seats[o.seat()]
	s.Lock()
	for !ranOut && w.loadOffer() == o {
		unit, ok := c.claim()
		if ranOut = !ok; ok {
			t.do(o.seat(), unit)
		}
	}
	c.report()
	s.Unlock()
	return ranOut
}

// finish returns when every chunk has finished. The caller's own work began at the given time.
func (t *task) finish(c *cursor, began time.Time) {
	// Chunks are left only if one of the caller's has panicked, and those are dropped.
	for ok := true; ok; {
		_, ok = c.claim()
	}
	t.layout.Store(0) // which frees the workers for other jobs
	if t.pending.Load() != 0 {
		var earned credit
		if !earned.spin(began, func() bool { return t.pending.Load() == 0 }) && t.pending.Add(sleeping) != sleeping {
			<-t.finished
		}
	}
	t.job = nil
	t.held.Store(false)
}

func ceilDiv(a, b int) int { return (a-1)/b + 1 }
