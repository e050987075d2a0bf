package parallel

import "sync/atomic"

// Each caller takes the place of one worker, so with n callers only the first Threads-n workers
// may work. Each job is owed an equal share of those, for its lowest seats. A worker that nobody
// is owed goes to any job that has a seat for it, until another job claims it as part of its share.
//
// Only callers move workers, and they take no lock. A worker reads its own offer between chunks.

// census counts the callers in its low half. Its high half counts the events after which they
// should recruit again.
var census struct {
	_ cacheGap
	atomic.Uint64
	_ cacheGap
}

const event = 1 << 32

func callersIn(count uint64) int { return int(uint32(count)) }

// arrive counts a caller, and dismisses the worker whose place it takes.
func arrive() {
	callers := callersIn(census.Add(event + 1))
	if last := Threads() - callers; callers > 1 && last >= 0 {
		(*pool.Load())[last].dismiss()
	}
}

func leave() { census.Add(event - 1) }

// holdTask returns a task that nobody else has, or nil if the callers leave no core for a worker.
func holdTask() *task {
	if callersIn(census.Load()) >= Threads() {
		return nil
	}
	for _, w := range *pool.Load() {
		if t := &w.task; !t.held.Load() && t.held.CompareAndSwap(false, true) {
			return t
		}
	}
	return nil
}

// recruit fills the empty seats of t's job, as far as its share and the idle workers allow.
func (t *task) recruit() {
	t.counted = census.Load()
	callers := callersIn(t.counted)
	usable := max(Threads()-callers, 0) // read first: the pool has grown by the time it changes
	share := usable / callers
	mayBeIdle := (*pool.Load())[:usable]
	mayBeSpare := mayBeIdle
	for seat := 1; seat < len(t.crew); seat++ {
		o := newOffer(t.generation, t.id, seat)
		// The seat's last worker comes first, since its cache has that part of the tensors.
		switch w := t.crew[seat]; {
		case w == nil:
		case w.id >= usable:
			if w.loadOffer() == o {
				w.dismiss()
			}
		case w.loadOffer() == o || w.hire(o, MaxThreads):
			continue
		}
		w := hireFrom(&mayBeIdle, o, MaxThreads)
		if w == nil && seat <= share {
			w = hireFrom(&mayBeSpare, o, share)
		}
		if w != nil {
			t.crew[seat] = w
		}
	}
}

// hireFrom hires the first of the workers that it can, and drops those that it has tried.
func hireFrom(workers *[]*worker, o offer, share int) *worker {
	for len(*workers) > 0 {
		w := (*workers)[0]
		if *workers = (*workers)[1:]; w.hire(o, share) {
			return w
		}
	}
	return nil
}

// hire gives w the offer if it is idle or has a seat above share, and reports whether it did.
func (w *worker) hire(o offer, share int) bool {
	for {
		old := w.loadOffer()
		busy := old.stands()
		if busy && old.seat() <= share {
			return false
		}
		if w.offer.CompareAndSwap(uint64(old), uint64(o)) {
			if w.rouse(); busy {
				census.Add(event)
			}
			return true
		}
	}
}

// dismiss has w sleep once it has finished its chunk.
func (w *worker) dismiss() {
	if w.loadOffer() != dismissed && offer(w.offer.Swap(uint64(dismissed))).stands() {
		census.Add(event)
	}
}
