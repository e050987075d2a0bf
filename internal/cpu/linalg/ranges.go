package linalg

import (
	"sync/atomic"

	"github.com/ebbml/ebb/internal/cpu/parallel"
)

// maxRanges is the most ranges into which chunks are divided. Further workers share them.
const maxRanges = 16

// A rangedJob gives each worker a contiguous range of a job's chunks, and has it help with the
// others' once that is done. A worker then tends to find in its own cache what the last layer
// of a network wrote, and its prefetches do not take lines that a neighbour is writing.
type rangedJob struct {
	job           parallel.Job
	chunks, count int
	ranges        [maxRanges]struct {
		taken atomic.Int64 // from the front, plus 1<<32 for each from the back
		_     [2*cacheLine - 8]byte
	}
}

// run is team.run. r must be zero.
func (r *rangedJob) run(t *team, chunks int, job parallel.Job) error {
	r.job, r.chunks, r.count = job, chunks, min(t.width, maxRanges)
	return t.run(chunks, r)
}

// Do runs some chunk that has not yet been taken. There is one, since it is called once for each.
func (r *rangedJob) Do(worker, _ int) {
	for i := range r.count {
		which, fromBack := (worker+i)%r.count, int64(min(i, 1))
		first, n := share(r.chunks, 1, which, r.count)
		taken := r.ranges[which].taken.Add(1 << (32 * fromBack))
		if front, back := int(uint32(taken)), int(taken>>32); front+back > n {
			continue
		} else if i == 0 {
			r.job.Do(worker, first+front-1)
		} else {
			r.job.Do(worker, first+n-back)
		}
		return
	}
}
