package cpu

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/op"
)

// Work is counted in units of the time to add one pair of floats.
const (
	// chunkWork is done between polls for cancellation, and by one thread.
	chunkWork = 1 << 15
	// With fewer chunks, waking a worker costs more than it saves.
	minParallelChunks = 4
	// pieceLen is how much of one long line is done between polls.
	pieceLen = 1 << 16
	// maxWorkspace is the most that a thread borrows without charging a budget.
	maxWorkspace = 1 << 20
)

// scratch is the memory of one thread.
type scratch struct {
	in          [3]buffer
	out, halves buffer
}

// A job is the state of one call. Jobs are pooled, and their bodies are plain
// functions, because closures and stack variables would escape to the workers.
type job struct {
	*op.Call
	walk     walk
	dst, src operand

	loop      loop
	reduction reductionState
	lines     lineState
	generator generatorState
	constant  uint64 // the source of a fill

	plan
	grain   int // units in a chunk
	scratch []byte
	extra   []byte
	failed  atomic.Bool
	err     error

	epilogue epilogue
	chain    chain // last, because it is large
}

var jobs = sync.Pool{New: func() any { return new(job) }}

// withJob lends run a job.
func withJob(c *op.Call, run func(*job) error) error {
	j := newJob(c)
	err := run(j)
	j.end()
	return err
}

func newJob(c *op.Call) *job {
	j := jobs.Get().(*job)
	j.Call = c
	return j
}

// end makes the job forget the call's memory, and gives it back.
func (j *job) end() {
	j.Call, j.dst, j.src, j.scratch, j.extra = nil, operand{}, operand{}, nil, nil
	j.lines.weight, j.lines.bias, j.reduction.partials = nil, nil, nil
	jobs.Put(j)
}

// A plan describes work as units that are independent of each other.
type plan struct {
	units    int
	cost     int  // of one unit
	together int  // if not 0, chunks start at multiples of it
	buffered bool // whether the body needs scratch
	extra    int  // bytes that each thread needs beyond that
	body     func(j *job, t thread, from, to int) error
}

// A thread is what a body may use without locking.
type thread struct {
	*scratch
	extra unsafe.Pointer
}

const scratchBytes = int(unsafe.Sizeof(scratch{}))

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// run does the work of a plan, on the pool if there is enough of it.
func (j *job) run(p plan) (err error) {
	if p.units == 0 {
		return nil
	}
	j.plan, j.grain = p, max(chunkWork/p.cost, 1)
	if p.together > 1 {
		j.grain = ceilDiv(j.grain, p.together) * p.together
	}
	chunks, width := ceilDiv(p.units, j.grain), 1
	if chunks >= minParallelChunks || p.cost >= minParallelChunks*chunkWork/p.units {
		width = min(parallel.Threads(), chunks)
	}
	if p.buffered {
		if j.scratch, err = j.Host.Workspace(width * scratchBytes); err != nil {
			return err
		}
	}
	if p.extra > 0 {
		j.plan.extra = ceilDiv(p.extra, 64) * 64
		if j.extra, err = j.borrow(width, j.plan.extra); err != nil {
			return err
		}
	}
	if chunks == 1 {
		return p.body(j, j.thread(0), 0, p.units)
	}
	parallel.Run(width, chunks, j)
	if err, j.err = j.err, nil; err != nil {
		j.failed.Store(false)
	}
	return err
}

// borrow returns count pieces of memory, and charges the budget if they are large.
func (j *job) borrow(count, bytes int) ([]byte, error) {
	if bytes <= maxWorkspace {
		return j.Host.Workspace(count * bytes)
	}
	// A product that overflows is still more than any host will lend.
	return j.Host.Temp(min(bytes, maxBytes/count) * count)
}

const maxBytes = int(^uint(0) >> 2)

func (j *job) thread(worker int) (t thread) {
	if j.buffered {
		t.scratch = (*scratch)(unsafe.Pointer(&j.scratch[worker*scratchBytes]))
	}
	if j.plan.extra > 0 {
		t.extra = unsafe.Pointer(&j.extra[worker*j.plan.extra])
	}
	return t
}

// Do runs one chunk, for the pool.
func (j *job) Do(worker, chunk int) {
	if j.failed.Load() {
		return
	}
	err := j.Host.Err()
	if from := chunk * j.grain; err == nil {
		err = j.body(j, j.thread(worker), from, min(from+j.grain, j.units))
	}
	if err != nil && j.failed.CompareAndSwap(false, true) {
		j.err = err
	}
}

// A pacer polls for cancellation inside one long unit of work.
type pacer struct {
	host op.Host
	done int
}

// did records that n elements were done, and polls if it is time to.
func (p *pacer) did(n int) error {
	if p.done += n; p.done < pieceLen {
		return nil
	}
	p.done = 0
	return p.host.Err()
}
