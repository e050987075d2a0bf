package serve

import (
	"context"
	"slices"

	"github.com/ebbml/ebb/generate"
)

// A host runs a language model's generate.Scheduler as one job, which pauses between steps.
//
// The job reserves what its oldest sequence needs to end, as a request of any other model does,
// so it cannot deadlock with those. The other sequences, and the pages that are kept for reuse,
// have only the memory that no other job has asked for.
type host struct {
	scheduler *scheduler
	share     *share
	budget    func() int64
	recall    chan struct{}

	job    *job // nil while it rests
	oldest uint64
	// kept is what it holds while it rests. The scheduler's mutex guards it.
	kept int64
}

func (h *host) Budget() int64 { return h.budget() }

func (h *host) Grant(ctx context.Context, d generate.Demand) (int64, bool) {
	s, fresh := h.scheduler, h.job == nil || d.Oldest != h.oldest
	if fresh && d.Held > 0 && !h.mayKeep(d) {
		return 0, false
	}
	h.oldest = d.Oldest
	// A request was checked against the budget when it came, and that may have shrunk since.
	want := demand{work: d.Work, bytes: max(d.Least, d.Held), held: d.Held}
	budget := max(h.budget(), want.bytes)
	if fresh || h.job.sliceEnded() {
		if h.job == nil {
			h.job = s.newJob(h.share, budget)
			h.job.started = true // or it would count as a queued request
		}
		err := h.job.waitAfter(ctx, func() {
			if !h.job.running {
				h.wake()
				h.share.hosts++
			}
			h.job.budget = budget
			s.enqueue(h.job, want)
		})
		if err != nil {
			return 0, false
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	spare := h.job.budget - h.job.budget/spareShare - h.claimed(func(other *job) int64 { return other.bytes })
	if spare < d.Wanted {
		s.recallAll() // since the sequences that are under way have more use for the memory
	}
	granted := min(spare, d.Wanted)
	h.job.bytes = max(granted, want.bytes)
	return granted, true
}

// claimed adds up the memory of the other jobs, with all that the blocked one needs. The
// scheduler's mutex must be held.
func (h *host) claimed(takes func(*job) int64) (bytes int64) {
	s := h.scheduler
	for _, other := range s.active {
		if other != h.job && other != s.blocked {
			bytes += takes(other)
		}
	}
	if s.blocked != nil && s.blocked != h.job {
		bytes += s.blocked.bytes
	}
	for _, other := range s.resting {
		if other != h {
			bytes += other.kept
		}
	}
	return bytes
}

// mayKeep reports whether a sequence that has just become the oldest could end beside the
// paused jobs and the blocked one. If not, it must wait with no memory.
func (h *host) mayKeep(d generate.Demand) bool {
	h.scheduler.mu.Lock()
	defer h.scheduler.mu.Unlock()
	return max(d.Least, d.Held)+h.claimed(func(other *job) int64 { return other.held }) <= h.budget()
}

func (h *host) Rest(held int64) <-chan struct{} {
	s := h.scheduler
	s.change(func() {
		if h.job != nil {
			s.remove(h.job)
			h.share.hosts--
			h.job = nil
		}
		if h.wake(); held > 0 {
			h.kept, s.resting = held, append(s.resting, h)
		}
	})
	return h.recall
}

// wake stops counting h as resting.
func (h *host) wake() {
	h.scheduler.resting = slices.DeleteFunc(h.scheduler.resting, func(other *host) bool { return other == h })
	select {
	case <-h.recall:
	default:
	}
}

// recallPages tells the resting models to free their pages, if a job waits for memory.
func (s *scheduler) recallPages() {
	waits := func(sh *share) bool { return len(sh.waiting) > 0 && !s.fits(sh.waiting[0]) }
	if len(s.resting) > 0 && (s.blocked != nil || slices.ContainsFunc(s.shares, waits)) {
		s.recallAll()
	}
}

func (s *scheduler) recallAll() {
	for _, h := range s.resting {
		select {
		case h.recall <- struct{}{}:
		default:
		}
	}
}

// kept returns the bytes that a share's resting models hold.
func (s *scheduler) kept(sh *share) (bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.resting {
		if h.share == sh {
			bytes += h.kept
		}
	}
	return bytes
}
