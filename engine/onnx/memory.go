package onnx

import (
	"runtime"
	"sync"
	"time"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// overdraft is how far a job may exceed its budget before it stops, at the graph's next node.
	// Kernels ask for small buffers inside parallel loops, and an exception there would unwind a
	// stack that other threads still use.
	overdraft = 16 << 20
	// maxRequest keeps a size from overflowing. It is more than any machine has.
	maxRequest = 1 << 56

	pollInterval = 10 * time.Millisecond
)

// A job is a load or a run. It pays for what the runtime allocates on its thread. The
// buffers that kernels take on other threads are free, as ebb's own workspace is.
type job struct {
	account *mem.Account
	host    op.Host // says if a run is cancelled; nil for a load
	options uintptr // the run's OrtRunOptions

	thread  uintptr
	charged int64 // the most that live has been, within the budget
	refusal error

	// The pool's lock guards these.
	serial uint64 // tells the job's blocks from those of earlier ones
	live   int64
}

// A loan is a block that the runtime holds.
type loan struct {
	block  *mem.Block
	job    *job
	serial uint64
}

// A lender gives the runtime its memory, from ebb's pool.
type lender struct {
	mu      sync.Mutex
	loans   map[uintptr]loan // by address
	jobs    map[uintptr]*job // by thread
	timer   *time.Timer
	polling bool
}

var pool = lender{loans: map[uintptr]loan{}, jobs: map[uintptr]*job{}}

// begin ties j to the calling thread until end.
func (l *lender) begin(j *job) {
	runtime.LockOSThread()
	j.thread, j.charged, j.refusal = syscall(theAllocator.pthreadSelf), 0, nil
	l.mu.Lock()
	defer l.mu.Unlock()
	j.serial++
	j.live, l.jobs[j.thread] = 0, j
	if j.host == nil || l.polling {
		return
	}
	if l.polling = true; l.timer == nil {
		l.timer = time.AfterFunc(pollInterval, l.poll)
	} else {
		l.timer.Reset(pollInterval)
	}
}

// end ends j's charge, and returns the bytes that it leaves behind for a new owner
// to pay for: a session's weights, or a run's results.
func (l *lender) end(j *job) int64 {
	l.mu.Lock()
	delete(l.jobs, j.thread)
	left := j.live
	l.mu.Unlock()
	runtime.UnlockOSThread()
	if j.charged > 0 {
		j.account.Uncharge(j.charged)
	}
	return left
}

// poll stops the runs that are cancelled. They share a timer, since to start one for
// each would cost more than a small run does.
func (l *lender) poll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.polling = false
	for _, j := range l.jobs {
		if j.host != nil {
			if l.polling = true; j.host.Err() != nil {
				j.stop()
			}
		}
	}
	if l.polling {
		l.timer.Reset(pollInterval)
	}
}

// stop makes a run fail before its next node.
func (j *job) stop() {
	if j.options != 0 {
		_ = runOptionsSetTerminate.call(j.options) // it only sets a flag
	}
}

// alloc returns 0 to refuse.
func (l *lender) alloc(bytes, thread uintptr) uintptr {
	size := int64(mem.RoundUp(int(min(max(bytes, 1), maxRequest))))
	l.mu.Lock()
	j, live := l.jobs[thread], size
	if j != nil {
		live += j.live
	}
	l.mu.Unlock()
	if j != nil && !j.cover(live) {
		return 0
	}
	block, err := mem.Alloc(int(size))
	if err != nil {
		if j != nil {
			j.refusal = err
		}
		return 0
	}
	address, lent := uintptr(block.Data()), loan{block: block, job: j}
	l.mu.Lock()
	defer l.mu.Unlock()
	if j != nil {
		lent.serial = j.serial
		j.live += size
	}
	l.loans[address] = lent
	return address
}

// cover reports whether the job may hold so many bytes.
func (j *job) cover(live int64) bool {
	more := live - j.charged
	if more <= 0 {
		return true
	}
	if j.refusal == nil {
		if j.refusal = j.account.Charge(more); j.refusal == nil {
			j.account.Tally(mem.Allocations, -1) // which counts only the buffers of tensors
			j.charged = live
			return true
		}
		j.stop()
	}
	return more <= overdraft
}

func (l *lender) free(address uintptr) {
	l.mu.Lock()
	lent, found := l.loans[address]
	delete(l.loans, address)
	if j := lent.job; j != nil && j.serial == lent.serial {
		j.live -= int64(lent.block.Size())
	}
	l.mu.Unlock()
	if found {
		lent.block.Free()
	}
}

// madeBy reports whether address starts a block that j's latest run allocated.
func (l *lender) madeBy(j *job, address uintptr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	lent := l.loans[address]
	return lent.job == j && lent.serial == j.serial
}
