package serve

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/ebbml/ebb/internal/list"
)

const (
	// A job that can pause runs for at least timeSlice before others are considered.
	timeSlice = 10 * time.Millisecond
	// One amount of work or memory is much less than another if it is this many times less.
	muchLess = 4
	// A model's other jobs get this many times the running time of its oldest.
	shortWeight = 3
	// These bound the running time that the oldest job can be ahead or behind by.
	maxOldestAhead, maxOldestBehind = time.Second, 300 * time.Millisecond
	// maxModelBehind bounds the running time that a model can save up.
	maxModelBehind = 10 * time.Second
	// Jobs that start beside others leave one part in spareShare of the budget for short ones.
	spareShare = 8
)

// A scheduler decides which jobs run, so that the number of running jobs and their memory
// are both bounded.
//
//   - The model that has had the least running time goes first.
//   - Within a model, the job with the least work left goes first, except that the oldest
//     gets a quarter of the time. So short jobs end soon, equal ones end in the order that
//     they came, and none starves.
//   - A running job counts as all the memory that it may need, and a paused one as what it
//     holds. The job that ran last can always run again and finish, so they cannot deadlock.
type scheduler struct {
	slots    int // how many jobs run at once, not counting express ones
	maxQueue int

	mu      sync.Mutex
	shares  []*share // those with jobs
	active  []*job   // those that run, or hold memory
	running int
	queued  int
	// blocked is the job for which memory is being freed.
	blocked *job
	// tickets has the generations that are queued, oldest first.
	tickets []*ticket
	// resting has the language models that have no job, but keep pages for reuse.
	resting  []*host
	arrivals uint64
	charged  time.Time
}

// A share has the jobs of one model. The scheduler's mutex guards it.
type share struct {
	jobs    list.List[*job] // oldest first
	waiting []*job          // least work first
	queued  int             // those that have not yet run
	// A language model runs all its requests in one job, which is not itself a request. hosts
	// counts those jobs, tickets the requests that have no token yet, and generating the others.
	hosts, tickets, generating int
	// served is the running time of all its jobs, and owed is positive while the oldest
	// has had less than its part of that.
	served, owed time.Duration
}

func (sh *share) oldest() *job { return sh.jobs.First().Item }

func leastServed(a, b *share) int { return cmp.Compare(a.served, b.served) }

func leastWork(a, b *job) int {
	return cmp.Or(cmp.Compare(a.work, b.work), cmp.Compare(a.arrival, b.arrival))
}

// count returns how many of a share's requests have not run yet, and how many have.
func (s *scheduler) count(sh *share) (queued, started int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return sh.queued + sh.tickets, sh.jobs.Len() - sh.queued - sh.hosts + sh.generating
}

// change calls f, and then starts the jobs that may run.
func (s *scheduler) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chargeTime()
	f()
	slices.SortStableFunc(s.shares, leastServed)
	for j := s.next(); j != nil; j = s.next() {
		s.start(j)
		j.decided <- nil
	}
	if s.queued > s.maxQueue {
		s.refuseOne()
	}
	s.recallPages()
}

func (s *scheduler) chargeTime() {
	now := time.Now()
	took, most := now.Sub(s.charged), time.Duration(0)
	s.charged = now
	for _, j := range s.active {
		if sh := j.share; j.running {
			if sh.served += took; j == sh.oldest() {
				sh.owed -= shortWeight * took
			} else {
				sh.owed += took
			}
			most = max(most, sh.served)
		}
	}
	for _, sh := range s.shares {
		sh.served = max(sh.served, most-maxModelBehind)
		sh.owed = min(max(sh.owed, -maxOldestAhead), maxOldestBehind)
	}
}

// next returns a waiting job that may run now, or nil.
func (s *scheduler) next() *job {
	if j := s.blocked; j != nil && s.hasSlot(j) && s.fits(j) {
		return j
	}
	for i, sh := range s.shares {
		if len(sh.waiting) == 0 {
			continue
		}
		favoured := [...]*job{s.shortest(sh), sh.oldest()}
		if favoured[1].away {
			favoured[1] = favoured[0]
		} else if sh.owed > 0 {
			slices.Reverse(favoured[:])
		}
		due := i == 0 || sh.owed == maxOldestBehind
		if j := favoured[0]; due && s.blocked == nil && !j.running && s.hasSlot(j) && !s.fits(j) {
			s.blocked = j
		}
		for _, j := range favoured {
			if s.mayRun(j) {
				return j
			}
		}
		// Other jobs use what is left over. They start only beside the whole reservations
		// of paused jobs, which they would otherwise keep from going on.
		for _, j := range s.active {
			if j.share == sh && s.mayRun(j) {
				return j
			}
		}
		if j := sh.waiting[0]; s.mayRun(j) && j.bytes <= s.free(j, func(other *job) int64 { return other.bytes }) {
			return j
		}
	}
	return nil
}

func (s *scheduler) shortest(sh *share) *job {
	shortest := sh.waiting[0]
	for _, j := range s.active {
		if j.share == sh && leastWork(j, shortest) < 0 {
			shortest = j
		}
	}
	return shortest
}

func (s *scheduler) mayRun(j *job) bool {
	return !j.running && s.hasSlot(j) && s.fits(j) && s.mayPassBlocked(j)
}

// express reports whether j has much less work than every running job of its model. Those
// may be unable to pause, so j waits for no slot of theirs.
func (s *scheduler) express(j *job) bool {
	return !slices.ContainsFunc(s.active, func(other *job) bool {
		return other.running && other.share == j.share && muchLess*j.work >= other.work
	})
}

// hasSlot counts a much shorter job of the same model twice, so that it has a second
// processor for its operations. That yields to the oldest job's part of the time.
func (s *scheduler) hasSlot(j *job) bool {
	taken := s.running
	if sh := j.share; j != sh.oldest() || sh.owed <= 0 {
		for _, other := range s.active {
			if other.running && other.share == sh && muchLess*other.work < j.work {
				taken++
			}
		}
	}
	return taken < s.slots || s.running < 4*s.slots && s.express(j)
}

// free returns what is left of j's budget, if each other job takes what the function says.
func (s *scheduler) free(j *job, takes func(*job) int64) int64 {
	free := j.budget
	for _, other := range s.active {
		if other != j {
			free -= takes(other)
		}
	}
	for _, h := range s.resting {
		free -= h.kept
	}
	return free
}

// room returns the most memory that j could run with now.
func (s *scheduler) room(j *job) int64 {
	if s.express(j) {
		return s.free(j, (*job).takes)
	}
	return s.free(j, (*job).takes) - j.budget/spareShare
}

func (s *scheduler) fits(j *job) bool { return j.bytes == 0 || j.bytes <= s.room(j) }

// mayPassBlocked reports whether j, which fits, may run before the blocked job. It may if it
// leaves that its memory, or is much smaller than a job that is in its way. The jobs in its
// way therefore get smaller as they end, until it fits.
func (s *scheduler) mayPassBlocked(j *job) bool {
	b := s.blocked
	if b == nil || b == j || j.bytes == 0 || b.bytes+j.bytes-j.held <= s.room(b) {
		return true
	}
	// If pausing the others would not be enough, those that hold memory must run to their end.
	mustEnd := b.bytes > s.free(b, func(other *job) int64 { return other.held })
	return mustEnd && j.held > 0 || slices.ContainsFunc(s.active, func(other *job) bool {
		return other != b && (other.running || mustEnd) && muchLess*j.bytes <= other.bytes
	})
}

// refuseOne makes room in the queue. It refuses the newest job of the model with the most,
// so that a flood of requests for one model does not shut out the others.
func (s *scheduler) refuseOne() {
	var refused *job
	for _, sh := range s.shares {
		if sh.queued == 0 {
			continue
		}
		newest := sh.jobs.Last()
		for newest.Item.started {
			newest = newest.Prev()
		}
		if j := newest.Item; refused == nil || refusedBefore(sh, j.arrival, refused.share, refused.arrival) {
			refused = j
		}
	}
	if t := s.lastTicket(); t != nil && (refused == nil || refusedBefore(t.share, t.arrival, refused.share, refused.arrival)) {
		s.dropTicket(t)
		t.refuse(errQueueFull)
		return
	}
	s.withdraw(refused)
	refused.decided <- errQueueFull
}

func refusedBefore(a *share, arrivalA uint64, b *share, arrivalB uint64) bool {
	return cmp.Or(cmp.Compare(a.queued+a.tickets, b.queued+b.tickets), cmp.Compare(arrivalA, arrivalB)) > 0
}

// add makes a new job count against the queue.
func (s *scheduler) add(j *job) {
	sh := j.share
	if len(s.shares) > 0 {
		// An idle model saves up no time. And a small job that needs another to pause does
		// not wait while that catches up with the long jobs that its own model has run.
		least := slices.MinFunc(s.shares, leastServed).served
		if sh.served < least || j.bytes <= j.budget/spareShare && !s.fits(j) {
			sh.served = least
		}
	}
	if sh.jobs.Len() == 0 {
		s.shares = append(s.shares, sh)
	}
	s.arrivals++
	j.arrival = s.arrivals
	sh.jobs.Add(&j.link, j)
	if !j.started {
		sh.queued++
		s.queued++
	}
}

// enqueue makes a job wait, which is new, running or away.
func (s *scheduler) enqueue(j *job, d demand) {
	if j.demand = d; j.running {
		s.stop(j)
	} else if !j.away {
		s.add(j)
	}
	if j.away = false; j.held > 0 {
		s.active = append(s.active, j)
	}
	place, _ := slices.BinarySearchFunc(j.share.waiting, j, leastWork)
	j.share.waiting = slices.Insert(j.share.waiting, place, j)
}

func (s *scheduler) start(j *job) {
	sh := j.share
	place, _ := slices.BinarySearchFunc(sh.waiting, j, leastWork)
	sh.waiting = slices.Delete(sh.waiting, place, place+1)
	if !j.started {
		sh.queued--
		s.queued--
	}
	if j.held == 0 {
		s.active = append(s.active, j)
	}
	if s.blocked == j {
		s.blocked = nil
	}
	j.started, j.running = true, true
	s.running++
}

// withdraw lets a waiting job run with no more than it holds, so that it can free that and end.
func (s *scheduler) withdraw(j *job) {
	j.bytes = j.held
	s.start(j)
}

func (s *scheduler) stop(j *job) {
	s.active = slices.DeleteFunc(s.active, func(other *job) bool { return other == j })
	j.running = false
	s.running--
}

func (s *scheduler) remove(j *job) {
	if !j.away {
		s.stop(j)
	}
	j.away = false
	if j.share.jobs.Remove(&j.link); j.share.jobs.Len() == 0 {
		s.shares = slices.DeleteFunc(s.shares, func(sh *share) bool { return sh == j.share })
	}
}
