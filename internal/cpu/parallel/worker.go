package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// Waking a parked thread takes tens of microseconds, as long as a whole
	// operation of a decoding step, so threads spin across such gaps.
	spinTime = 200 * time.Microsecond
	// Long jobs end less evenly, and have longer gaps between them. So a thread earns
	// more time to spin by working, up to this much.
	maxCredit = time.Millisecond
	// A spinning thread lets other goroutines run this often.
	yieldTime = 50 * time.Microsecond
	// A worker's goroutine ends after being parked this long.
	idleTime = 100 * time.Millisecond
)

// The states of a worker's goroutine.
const (
	absent int32 = iota
	awake
	parked
)

// An offer invites a worker to a seat in a generation of a task. It is one word, so that it is
// read whole, and so that one swap moves a worker from one job to another.
type offer uint64

// dismissed tells a worker to sleep, because a caller needs its core.
const dismissed offer = 0

func newOffer(generation uint32, taskOwner, seat int) offer {
	return offer(generation)<<32 | offer(taskOwner)<<16 | offer(seat)
}

func (o offer) generation() uint32 { return uint32(o >> 32) }
func (o offer) task() *task        { return &(*pool.Load())[uint16(o>>16)].task }
func (o offer) seat() int          { return int(uint16(o)) }

// stands reports whether the offer's job may still have chunks to claim.
func (o offer) stands() bool {
	return o != dismissed && o.task().loadLayout().generation() == o.generation()
}

// cacheGap keeps fields that different threads write off one pair of cache lines.
type cacheGap [128]byte

type worker struct {
	id int
	_  cacheGap

	offer atomic.Uint64
	state atomic.Int32
	wake  chan struct{}
	_     cacheGap

	task task // for any caller: there are as many tasks as workers
	_    cacheGap
}

func newWorker(id int) *worker {
	return &worker{id: id, wake: make(chan struct{}, 1), task: task{id: id, finished: make(chan struct{}, 1)}}
}

func (w *worker) loadOffer() offer { return offer(w.offer.Load()) }

// rouse wakes or starts the goroutine of a worker that has a new offer.
func (w *worker) rouse() {
	if w.state.Load() == awake {
		return
	}
	switch w.state.Swap(awake) {
	case parked:
		w.wake <- struct{}{}
	case absent:
		go w.serve()
	}
}

func (w *worker) serve() {
	idle := time.NewTimer(idleTime)
	defer idle.Stop()
	var (
		earned credit
		missed misses
	)
	for {
		seen, began := w.loadOffer(), time.Now()
		if seen != dismissed {
			if !seen.task().help(w, seen) {
				continue
			}
			offered := func() bool { return w.loadOffer() != seen }
			if missed.try(func() bool { return earned.spin(began, offered) }) {
				continue
			}
		}
		if !w.park(seen, idle) {
			return
		}
	}
}

// park sleeps until there is an offer other than seen, and reports whether one
// came in time.
func (w *worker) park(seen offer, idle *time.Timer) bool {
	w.state.Store(parked)
	// An offer sent just before that store woke nobody.
	if w.loadOffer() != seen && w.state.CompareAndSwap(parked, awake) {
		return true
	}
	idle.Reset(idleTime)
	select {
	case <-w.wake:
	case <-idle.C:
		if w.state.CompareAndSwap(parked, absent) {
			return false
		}
		<-w.wake
	}
	return true
}

// misses counts how many times in a row spinning has found no job. Spinning is wasted when
// jobs are far apart, and it delays the caller when the two share a core.
type misses uint

// try reports whether spin succeeds. After a few misses in a row it mostly skips the spin,
// until one succeeds again.
func (m *misses) try(spin func() bool) bool {
	const patience, retryEvery = 3, 13
	if (*m < patience || *m%retryEvery == 0) && spin() {
		*m = 0
		return true
	}
	*m++
	return false
}

var resting atomic.Bool

// Rest calls f while no thread spins, which leaves idle processors to Go's collector.
// Calls must not overlap.
func Rest(f func()) {
	resting.Store(true)
	defer resting.Store(false)
	f()
}

// A credit is the time that a thread has worked and not yet spent on spinning.
type credit time.Duration

// spin earns the time since work began, and then polls ready for about spinTime and
// the credit. It reports whether ready became true.
func (c *credit) spin(began time.Time, ready func() bool) bool {
	start, yieldAt := time.Now(), yieldTime
	earned := min(time.Duration(*c)+start.Sub(began), maxCredit)
	// Polls are counted too, because a fake clock stands still while we spin.
	const maxPolls, pollTime = 1 << 15, 8 * time.Nanosecond
	var elapsed time.Duration
	for range maxPolls + int(earned/pollTime) {
		if ready() {
			*c = credit(max(earned-elapsed, 0))
			return true
		}
		elapsed = time.Since(start) // also paces the polling
		if elapsed >= spinTime+earned || resting.Load() {
			break
		}
		if elapsed >= yieldAt {
			runtime.Gosched()
			yieldAt += yieldTime
		}
	}
	*c = 0
	return false
}
