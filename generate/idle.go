package generate

import (
	"time"
	"weak"
)

// A Scheduler with no Host has no goroutine while it has no sequences. This file frees the pages
// that it keeps meanwhile. It holds the scheduler weakly, so that a program can drop it.

// lastStep is how long an eviction waits for a goroutine whose sequences have all ended. It cannot
// wait for good, since that goroutine may be the one that was refused memory.
const lastStep = time.Second

// runAfter starts the goroutine later, unless the program has dropped sc by then. It needs sc locked.
func (sc *Scheduler) runAfter(wait time.Duration) {
	if sc.expiry != nil {
		sc.expiry.Reset(wait)
		return
	}
	held := weak.Make(sc)
	sc.expiry = time.AfterFunc(wait, func() {
		if sc := held.Value(); sc != nil {
			sc.mu.Lock()
			defer sc.mu.Unlock()
			sc.run()
		}
	})
}

// offerPages lets anything that shares a budget with sc have the memory of its idle pages.
func (sc *Scheduler) offerPages() {
	held := weak.Make(sc)
	sc.batch.scope.AddCache(func() bool {
		sc := held.Value()
		return sc != nil && sc.evict()
	})
}

// evict frees the idle pages and reports whether there were any, or else has the next step free them.
func (sc *Scheduler) evict() bool {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	for start := time.Now(); sc.running; {
		if sc.unfinished.Load() > 0 || time.Since(start) > lastStep {
			sc.mustEvict.Store(true)
			return false
		}
		sc.mu.Unlock()
		time.Sleep(time.Millisecond)
		sc.mu.Lock()
	}
	had := sc.batch.pool.oldestIdle() != nil
	sc.batch.clear()
	return had
}
