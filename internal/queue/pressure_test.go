package queue_test

import (
	"slices"
	"testing"

	"github.com/ebbml/ebb/internal/queue"
)

func TestPromisedBytesAreQueuedResultsWithHandles(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	a := q.full("a", width, 1)
	b := q.full("b", 2*width, 1)
	view := q.slice(b, 0, 1)
	q.fill("write", a, 2)
	equal(t, "pending", q.Pending(), 3*vectorBytes)
	b.release()
	equal(t, "pending while a view is left", q.Pending(), 3*vectorBytes)
	view.release()
	equal(t, "pending after the last handle", q.Pending(), vectorBytes)
	equal(t, "queue-only by a result with no memory yet", q.QueueOnly(), 0)
	q.Flush()
	equal(t, "pending after running", q.Pending(), 0)
}

func TestStrandedBytesBelongToTheQueueOfTheLastUse(t *testing.T) {
	f := newFixture(t)
	p, q := f.newQueue(), f.newQueue()
	x := p.input(width, 1)
	release(p.flip("first", x), q.flip("last", x))
	equal(t, "queue-only with a handle", q.QueueOnly(), 0)

	x.release()
	equal(t, "queue-only in the first queue", p.QueueOnly(), 0)
	equal(t, "queue-only in the last queue", q.QueueOnly(), vectorBytes)
	p.Flush()
	equal(t, "live bytes with a reader left", f.account.Live(), vectorBytes)
	q.Flush()
	equal(t, "queue-only after running", q.QueueOnly(), 0)
	equal(t, "live bytes", f.account.Live(), 0)
}

func TestRelieveRunsAQueueThatKeepsMuch(t *testing.T) {
	for _, c := range []struct {
		name                       string
		queueOnly, pending, budget int
		runs                       bool
	}{
		{"little", queue.ShortestLong / 2, 0, 0, false},
		{"much", queue.ShortestLong, 0, 0, true},
		{"less than its results", queue.ShortestLong, 2 * queue.ShortestLong, 0, false},
		{"little of a budget", vectorBytes, 0, 10 * vectorBytes, false},
		{"much of a budget", 3 * vectorBytes, 0, 10 * vectorBytes, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			if c.budget > 0 {
				f.account.SetBudget(int64(c.budget))
			}
			q := f.newQueue()
			x := q.input(c.queueOnly/8, 1)
			release(q.plus("reader", x, 1), x)
			q.full("result", c.pending/8, 1)
			q.Relieve(&q.account, false)
			equal(t, "ran", len(f.takeLog()) > 0, c.runs)
		})
	}
}

func TestRelieveRunsAQueueWhoseNewOperandsMayBeOrphans(t *testing.T) {
	f := newFixture(t)
	f.account.SetBudget(12 * vectorBytes)
	q := f.newQueue()
	old := q.input(4*width, 1)
	q.fill("first", q.input(width, 1), 0)
	q.fill("old", old, 0)
	q.Relieve(&q.account, true)
	f.wantRan("")
	q.fill("new", q.input(3*width, 1), 0)
	q.Relieve(&q.account, false)
	f.wantRan("")
	q.Relieve(&q.account, true)
	f.wantRan("first old new")
}

func TestFlushIfLongWaitsUntilTheNodesOutweighTheResults(t *testing.T) {
	const long = queue.ShortestLong / queue.NodeBytes
	for pending, want := range map[int]int{0: long, 2 * queue.ShortestLong: 2 * long} {
		f := newFixture(t)
		q := f.newQueue()
		x := q.input(width, 0)
		q.full("result", pending/8, 1)
		for f.takeLog() == nil {
			q.fill("write", x, 1)
			q.FlushIfLong(&q.account)
		}
		equal(t, "nodes", q.Position(), uint64(want))
	}
}

func TestAFullQueueRunsEarly(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	x := q.input(width, 0)
	pushUntilItRuns := func() int {
		for {
			q.fill("write", x, 1)
			if ran := len(f.takeLog()); ran > 0 {
				return ran
			}
		}
	}
	q.full("result", width, 1)
	equal(t, "nodes at first", pushUntilItRuns(), queue.FirstReview)
	equal(t, "nodes once it has been full", pushUntilItRuns(), queue.FirstReview/8)
	const costly = 2 * queue.CheapResults
	q.full("result", costly/8, 1)
	equal(t, "nodes beside a large result", pushUntilItRuns(), queue.FirstReview)
	q.Close()
	q.Open()
	equal(t, "nodes after opening again", pushUntilItRuns(), queue.FirstReview)
	if want := []int64{vectorBytes, 0, costly, 0}; !slices.Equal(q.earlyRuns, want) {
		t.Errorf("the owner was warned of %v bytes, want %v", q.earlyRuns, want)
	}
}
