package ebb

import (
	"math"
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/pace"
	"github.com/ebbml/ebb/internal/queue"
)

// A collection runs Go's collector, and then frees the orphans that it found. This file decides when
// to collect, with package pace. orphan.go does the freeing.

var collector struct {
	// mu lets one collection run at a time. It is taken before every other lock, though a running
	// operation may wait for it.
	mu       sync.Mutex
	last     time.Time // when the latest one ended
	off      atomic.Bool
	count    atomic.Int64
	duration atomic.Int64 // of all of them, in nanoseconds
	watching sync.Once
}

// Collect frees every tensor and scope that the program can no longer reach. It runs Go's
// collector, and so takes as long as runtime.GC. ebb collects by itself when memory grows
// or runs short, so a program seldom needs this.
func Collect() {
	collector.mu.Lock()
	defer collector.mu.Unlock()
	collect(demand{})
}

// SetAutoCollect says whether ebb frees unreachable tensors by itself, as it does by
// default, and returns the earlier setting. While it is off, ebb runs Go's collector only
// in [Collect], and a dropped tensor stays until then or until its scope closes.
func SetAutoCollect(on bool) (was bool) { return !collector.off.Swap(!on) }

// A demand is memory that is about to be used.
type demand struct {
	bytes  int64
	queue  *queue.Queue // the queue that will make them; may be nil
	within *mem.Account // whose freed bytes to count; may be nil
}

// estimate is cheap enough for every operation, and is never below footprint.
func (d demand) estimate() int64 { return pace.Footprint(mem.Held()) + d.bytes }

func (d demand) footprint() int64 {
	mem.Process.Live() // returns the credit that Held would count as used
	return d.estimate()
}

func (d demand) mayBeDue() bool { return !collector.off.Load() && pace.Exceeds(d.estimate()) }

func (d demand) collectIfDue() (collected bool) {
	collector.mu.Lock()
	defer collector.mu.Unlock()
	if collected = pace.Exceeds(d.footprint()) && pace.Due(d.estimate(), mem.LeastRoom()); collected {
		collect(d)
	}
	return collected
}

// collect needs the collector locked.
func collect(d demand) (freed freedCounts, took time.Duration) {
	start := time.Now()
	pending := d.queue.Pending()
	parallel.Rest(runtime.GC)
	freed = freeOrphans(d.within)
	// Queued results whose handles were just freed will be temporaries, so they no longer count.
	d.bytes = max(d.bytes-(pending-d.queue.Pending()), 0)
	pace.Collected(freed.handles, d.footprint(), mem.LeastRoom())
	collector.last = time.Now()
	took = collector.last.Sub(start)
	collector.count.Add(1)
	collector.duration.Add(int64(took))
	return freed, took
}

// Expect implements queue.Owner.
func (p *scope) Expect(bytes int64) {
	if d := (demand{bytes: bytes, queue: p.queue}); d.mayBeDue() {
		d.collectIfDue()
	}
}

// expect is Expect for a call that holds no lock, and so can run the queue too.
func (p *scope) expect(bytes int64) {
	d := demand{bytes: bytes}
	switch collected := d.mayBeDue() && d.collectIfDue(); {
	case p.queue == nil:
	case collected:
		p.queue.FlushIfLong(p.home)
	default:
		p.queue.Relieve(p.home, !collector.off.Load())
	}
}

// allocate calls ask, which takes bytes at once, after making room for them.
func (p *scope) allocate(bytes int, ask func() error) error {
	p.expect(int64(bytes))
	err := p.home.Retry(ask)
	for outer := p; err != nil && outer != nil; outer = outer.parent {
		if outer.queue.QueueOnly() > 0 {
			outer.queue.Flush()
			err = ask()
		}
	}
	return err
}

// BeforeEarlyRun implements queue.Owner. The cost of a collection is spread over the thousands of
// operations in a long queue, so it pays for far fewer bytes than usual.
func (*scope) BeforeEarlyRun(bytes int64) {
	if !collector.off.Load() && bytes > pace.Margin(mem.LeastRoom())/64 {
		Collect()
	}
}

// orphanScanInterval bounds how often we look for orphans after Go's own collections, which may be
// frequent.
const orphanScanInterval = time.Second

// followGoCollector frees the orphans that Go's own collections find, which is how a
// program that has gone idle gets its memory back.
func followGoCollector() {
	runtime.AddCleanup(new(token), func(struct{}) {
		time.AfterFunc(orphanScanInterval, func() {
			followGoCollector()
			collector.mu.Lock()
			defer collector.mu.Unlock()
			if !collector.off.Load() {
				freeOrphans(nil)
			}
		})
	}, struct{}{})
}

// forgetPeaks resets the pacing of collections once the program has freed nearly everything.
func forgetPeaks() {
	if (demand{}).estimate() < 1<<20 {
		pace.Reset()
	}
}

// Before a request for memory is refused or kept waiting, a collection looks for orphans that would
// make room. The rest of this file keeps requests that really are too large from causing a
// collection each.

// Reclaim implements mem.Reclaimer.
func (p *scope) Reclaim(r *mem.Refusal) bool {
	if r.By == nil && r.Space != nil {
		return p.collectFor(r) || r.Space.Root().EvictCaches(math.MaxInt64)
	}
	return p.collectFor(r) || r.By != nil && r.Bytes <= r.Limit && r.By.EvictCaches(r.Bytes)
}

func (p *scope) collectFor(r *mem.Refusal) bool {
	if collector.off.Load() || r.By != nil && r.Bytes > r.Limit {
		return false
	}
	top, before := refuser(r), collector.count.Load()
	scope := pace.Refusal{Scope: top.id}
	if top.holderReport.Load().isFresh(r.Space) && scope.IsBackingOff() {
		return false // the scope has too many handles to count again so soon
	}
	// A tensor that survived the last collection is probably still in use. Newer ones are assumed to
	// be in use only after several collections have failed to help the same kind of request.
	found := top.survey(r.Space, before)
	request := pace.Refusal{Limit: r.Limit, Used: r.Used, Bytes: bits.Len64(uint64(r.Bytes)), Storages: found.storages}
	// Another goroutine's collection may have made room since the refusal.
	short := shortOf(r)
	if short <= 0 {
		return true
	}
	if 2*found.collectable < short || found.newBytes < short && scope.IsBackingOff() || request.IsBackingOff() {
		r.Survey = found // so that the error's message needs no second walk
		return false
	}
	collector.mu.Lock()
	defer collector.mu.Unlock()
	if collector.count.Load() != before {
		return true
	}
	freed, took := collect(demand{within: top.accountIn(r.Space)})
	scope.Note(freed.bytes > 0, took)
	request.Note(freed.bytes > 0, took)
	r.Used = max(r.Used-freed.bytes, 0)
	// Other goroutines may take or free memory meanwhile, so retry if either figure shows room.
	return freed.bytes >= short || shortOf(r) <= 0
}

// shortOf returns the bytes that a refused request still lacks.
func shortOf(r *mem.Refusal) int64 {
	if r.By == nil {
		return r.Bytes
	}
	mem.Process.Live() // returns the credit that Room would count as used
	return r.Bytes - r.By.Room()
}

// collectWhileWaiting runs a collection now and then until stop is called, in case orphans or caches
// hold the bytes that a reservation in an account waits for.
func collectWhileWaiting(account *mem.Account, bytes int64) (stop func()) {
	var stopped atomic.Bool
	var timer *time.Timer
	ready := make(chan struct{})
	timer = time.AfterFunc(pace.WaitDelay(), func() {
		if <-ready; !stopped.Load() {
			account.EvictCaches(bytes)
		}
		collector.mu.Lock()
		defer collector.mu.Unlock()
		if stopped.Load() || collector.off.Load() {
			return
		}
		if time.Since(collector.last) >= pace.WaitDelay() {
			granted := mem.Granted()
			freed, took := collect(demand{})
			pace.NoteWait(freed.handles+freed.scopes > 0 && mem.Granted() > granted, took)
		}
		timer.Reset(pace.WaitDelay() - time.Since(collector.last))
	})
	close(ready)
	return func() {
		stopped.Store(true)
		timer.Stop()
	}
}
