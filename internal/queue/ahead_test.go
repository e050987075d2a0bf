package queue_test

import (
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

func TestAReadRunsOnlyWhatItDependsOn(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	q.full("before", width, 0)
	a := q.full("a", width, 1)
	sibling := q.plus("sibling", a, 5)
	b := q.full("b", width, 2)
	sum := q.add("sum", b, a)
	q.plus("after", sum, 1)

	f.wantValues(sum, 3)
	f.wantRan("a b sum")
	equal(t, "pending bytes", q.Pending(), 3*vectorBytes)
	q.Flush()
	f.wantRan("before sibling after")
	f.wantValues(sibling, 6)
}

func TestNodesJoinAQueueWhoseLastNodeRanAhead(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	q.full("skipped", width, 0)
	f.wantValues(q.full("a", width, 1), 1)
	q.full("b", width, 2)
	q.Flush()
	f.wantRan("a skipped b")
}

func TestAWriteThatRunsAheadFollowsEarlierUses(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	x := q.input(width, 1)
	q.full("skipped", width, 0)
	first := q.plus("first", x, 10)
	q.fill("write", x, 2)
	second, third := q.plus("second", x, 10), q.plus("third", x, 20)
	q.fill("rewrite", x, 3)
	last := q.plus("last", x, 10)

	f.wantValues(x, 3)
	f.wantRan("first write second third rewrite")
	x.set(0, 99)
	f.wantRan("last")
	for v, want := range map[*vector]int64{first: 11, second: 12, third: 22, last: 13} {
		f.wantValues(v, want)
	}
	f.wantRan("")
}

func TestEveryKindOfWaiterRunsAhead(t *testing.T) {
	for name, wait := range map[string]func(*fixture, *vector){
		"a read":                  func(f *fixture, x *vector) { f.wantValues(x, 7) },
		"a node that runs now":    func(f *fixture, x *vector) { f.wantValues(f.newOwner(nil).plus("waiter", x, 1), 8) },
		"a node in another queue": func(f *fixture, x *vector) { f.wantValues(f.newQueue().plus("waiter", x, 1), 8) },
		"a check of indices": func(f *fixture, x *vector) {
			n := f.newOwner(nil).start("waiter", op.Take, 0, x, x)
			defer n.Abandon()
			equal(f.t, "the check's error", n.InspectInput(1, 5, func(bytes []byte) error {
				equal(f.t, "the index", int64s(bytes)[0], 7)
				return errBroken
			}), errBroken)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			q := f.newQueue()
			q.full("skipped", width, 0)
			wait(f, q.full("x", width, 7))
			f.takeLog()
			q.Flush()
			f.wantRan("skipped")
		})
	}
}

// Were c to run ahead, it would wait for b, which waits for a in the queue that c is holding up.
func TestANodeThatWaitsForAnotherQueueDoesNotRunAhead(t *testing.T) {
	f := newFixture(t)
	p, q := f.newQueue(), f.newQueue()
	a := p.full("a", width, 1)
	p.full("between", width, 0)
	c := p.plus("c", q.plus("b", a, 1), 1)
	d := p.plus("d", c, 1)
	p.full("after", width, 0)
	f.wantValues(d, 4)
	f.wantRan("a between b c d")
}

func TestResultsThatWouldWaitForSkippedReadersAreBounded(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	round := func(want string) {
		t.Helper()
		large := q.full("large", queue.MaxKept/2/8, 1)
		corner := q.slice(large, 0, width)
		q.plus("reader", corner, 1)
		wanted := q.plus("wanted", corner, 2)
		f.wantValues(wanted, 3)
		f.wantRan(want)
	}
	// The count starts again each time the queue is empty.
	for range 2 {
		round("large wanted")
		round("large wanted")
		round("reader reader large reader wanted")
	}
}

func TestALargeResultWithNoSkippedReaderRunsAhead(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	q.full("skipped", width, 0)
	corner := q.slice(q.full("large", 2*queue.MaxKept/8, 1), 0, width)
	wanted := q.plus("wanted", corner, 2)
	q.plus("after", corner, 1) // running in order would not have reached this either
	f.wantValues(wanted, 3)
	f.wantRan("large wanted")
}

func TestNothingRunsAheadIntoMostOfABudget(t *testing.T) {
	for length, want := range map[int]string{4 * width: "wanted", 6 * width: "skipped wanted"} {
		f := newFixture(t)
		f.account.SetBudget(10 * vectorBytes)
		q := f.newQueue()
		q.full("skipped", width, 0)
		f.wantValues(q.full("wanted", length, 1), 1)
		f.wantRan(want)
	}
}

// An owner that expected the whole queue's results would collect orphans for nothing.
func TestTheOwnerExpectsOnlyTheResultsThatRunAhead(t *testing.T) {
	const v = vectorBytes
	// Under the smaller budget the queue runs in order, and each node announces all that is left.
	for budget, want := range map[int64][]int64{100 * v: {6 * v, 3 * v, 3 * v}, 10 * v: {8 * v, 7 * v, 4 * v}} {
		f := newFixture(t)
		f.account.SetBudget(budget)
		q := f.newQueue()
		q.full("skipped", width, 0)
		b := q.plus("b", q.full("a", 3*width, 1), 1)
		q.full("after", width, 0)
		f.wantValues(b, 2)
		if !slices.Equal(q.expected, want) {
			t.Errorf("under a budget of %d the owner expected %v bytes, want %v", budget, q.expected, want)
		}
	}
}

func TestNothingRunsAheadOfNodesThatWouldFreeMuch(t *testing.T) {
	for length, want := range map[int]string{width: "wanted", queue.ShortestLong / 8: "freeing wanted"} {
		f := newFixture(t)
		q := f.newQueue()
		x := q.input(length, 1)
		release(q.plus("freeing", x, 1), x)
		f.wantValues(q.full("wanted", width, 1), 1)
		f.wantRan(want)
	}
}

func TestALongSearchGivesWayToRunningInOrder(t *testing.T) {
	// Each reader of x looks back over all the earlier ones, so the search is quadratic.
	long := 2 * int(math.Sqrt(queue.MaxSearch))
	for readers, skips := range map[int]bool{long / 4: true, long: false} {
		f := newFixture(t)
		q := f.newQueue()
		q.full("unrelated", width, 0)
		x := q.full("x", width, 1)
		sum := x
		for range readers {
			sum = q.add("sum", sum, x)
		}
		f.wantValues(sum, int64(readers+1))
		equal(t, "skipped", !slices.Contains(f.takeLog(), "unrelated"), skips)
	}
}

func TestNeighboursThatRunAheadAreFused(t *testing.T) {
	f := newFusingFixture(t)
	q := f.newQueue()
	x := q.input(width, 1)
	q.full("skipped", width, 0)
	a := q.plus("a", x, 1)
	b := q.plus("b", a, 1)
	q.plus("between", x, 1)
	c := q.plus("c", b, 1)
	d := q.plus("d", c, 1)
	release(a, b, c)
	f.wantValues(d, 5)
	f.wantRan("a+b c+d")
}

func TestAChainDoesNotSpanANodeThatRanAhead(t *testing.T) {
	f := newFusingFixture(t)
	q := f.newQueue()
	x := q.input(width, 1)
	a := q.plus("a", x, 1)
	f.wantValues(q.plus("ahead", x, 5), 6)
	f.wantRan("ahead")
	// The successor of a is gone, and b is the next in the list.
	b := q.plus("b", a, 1)
	a.release()
	q.Flush()
	f.wantRan("a b")
	f.wantValues(b, 3)
}

func TestRunningAheadDoesNotForwardPastASkippedReader(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	dst, x := q.input(width, 1), q.input(width, 5)
	old := q.plus("old", dst, 10)
	// The write to x needs sum, which reads x, but not the assignment of sum.
	sum := q.plus("sum", x, 1)
	q.assign("assign", dst, sum)
	sum.release()
	x.set(0, 0)
	f.wantRan("sum")
	f.wantValues(old, 11)
	f.wantValues(dst, 6)
}

func TestAFailureThatRunsAheadKeepsItsPosition(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	f.failOn("bad")
	skipped := q.full("skipped", width, 1)
	f.wantError(q.full("bad", width, 0), errBroken)
	f.wantRan("bad")
	q.wantRecorded("2 bad: broken")
	f.wantValues(skipped, 1)
}

func TestOthersWaitWhileAGoroutineRunsAhead(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	entered, resume := make(chan struct{}), make(chan struct{})
	f.before = func(name string, _ *op.Call) error {
		if name == "slow" {
			close(entered)
			<-resume
		}
		return nil
	}
	skipped := q.full("skipped", width, 1)
	slow := q.full("slow", width, 2)
	var group sync.WaitGroup
	group.Go(func() { f.wantValues(slow, 2) })
	<-entered
	pushed := q.plus("pushed", slow, 1)
	group.Go(func() { f.wantValues(skipped, 1) })
	group.Go(func() { f.wantValues(slow, 2) })
	group.Go(q.Flush)
	time.Sleep(10 * time.Millisecond) // time for a goroutine that does not wait to show
	f.wantRan("slow")
	close(resume)
	group.Wait()
	f.wantRan("skipped pushed")
	f.wantValues(pushed, 3)
}
