package serve

import (
	"context"
	"time"

	"github.com/ebbml/ebb/internal/list"
)

// A job is a request's place in the scheduler. One goroutine calls its methods, and outside
// them the job is running or away, from the first call of wait until end.
type job struct {
	scheduler *scheduler
	share     *share
	// budget is the server's when the request came. Loading another model may lower that.
	budget  int64
	decided chan error // nil when it may run
	resumed time.Time

	// The scheduler's mutex guards changes to the rest.
	demand
	started, running bool
	away             bool // it keeps its place, but neither runs nor waits
	arrival          uint64
	link             list.Link[*job]
}

// A demand is what a job waits with.
type demand struct {
	// work is what is left to do, in a unit that all jobs of the model use.
	work int64
	// bytes is the most memory that it needs while it runs, of which it already has held.
	bytes, held int64
}

func (s *scheduler) newJob(sh *share, budget int64) *job {
	return &job{scheduler: s, share: sh, budget: budget, decided: make(chan error, 1)}
}

func (j *job) takes() int64 {
	if j.running {
		return j.bytes
	}
	return j.held
}

// wait returns when the job may run. After an error it runs with no more than it held.
func (j *job) wait(ctx context.Context, d demand) error {
	return j.waitAfter(ctx, func() { j.scheduler.enqueue(j, d) })
}

// waitAfter is wait for a caller that has more to change as it enqueues the job.
func (j *job) waitAfter(ctx context.Context, enqueue func()) (err error) {
	s := j.scheduler
	s.change(enqueue)
	select {
	case err = <-j.decided:
	case <-ctx.Done():
		err = ctx.Err()
		s.change(func() {
			if !j.running {
				s.withdraw(j)
			}
		})
		select {
		case <-j.decided: // it came at the same time, and must not answer the next wait
		default:
		}
	}
	j.resumed = time.Now()
	return err
}

// sliceEnded reports whether a job that can pause should now call wait.
func (j *job) sliceEnded() bool { return time.Since(j.resumed) >= timeSlice }

// widen raises a running job's memory towards the given bytes, as far as there is room to
// spare, and returns what it then has.
func (j *job) widen(bytes int64) int64 {
	s := j.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	spare := s.free(j, (*job).takes) - j.budget/spareShare
	if s.blocked != nil {
		spare -= s.blocked.bytes - s.blocked.held
	}
	j.bytes = max(j.bytes, min(bytes, spare))
	return j.bytes
}

// leave gives up the job's processor and memory until it waits again.
func (j *job) leave() {
	if j.running {
		j.scheduler.change(func() {
			j.scheduler.stop(j)
			j.away, j.demand = true, demand{work: j.work}
		})
	}
}

// end may be called on a nil job, and more than once.
func (j *job) end() {
	if j != nil && (j.running || j.away) {
		j.scheduler.change(func() { j.scheduler.remove(j) })
	}
}
