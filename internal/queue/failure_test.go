package queue_test

import (
	"context"
	"testing"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

func TestAFailureReachesOnlyWhatDependsOnIt(t *testing.T) {
	f := newFixture(t)
	p, q := f.newQueue(), f.newQueue()
	f.failOn("bad")
	dst := p.input(width, 7)
	bad := p.full("bad", width, 0)
	good := p.full("good", width, 1)
	p.assign("assign", dst, bad)
	sum := q.add("sum", good, bad)
	p.Flush()
	q.Flush()

	f.wantRan("bad good")
	p.wantRecorded("1 bad: broken", "3 bad: broken")
	q.wantRecorded("1 bad: broken")
	equal(t, "failures", p.Failures(), 2)
	equal(t, "live bytes", f.account.Live(), 2*vectorBytes)
	f.wantError(sum, errBroken)
	f.wantValues(good, 1)
	f.wantValues(dst, 7)
}

func TestANodeThatRunsAtOnceReturnsItsError(t *testing.T) {
	f := newFixture(t)
	o := f.newOwner(nil)
	f.failOn("bad")
	n := o.start("bad", op.Fill, 0)
	n.Call.Out = append(n.Call.Out, dense(width))
	o.attach(n.Produce(nil), 0, width)
	if err := n.Run(); err == nil || err.Error() != "bad: broken" {
		t.Errorf("got the error %v", err)
	}
	o.wantRecorded("0 bad: broken")
}

func TestAPanicFailsItsNodeAndFreesItsLoans(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	f.before = func(name string, c *op.Call) error {
		if name != "bad" {
			return nil
		}
		_, err := c.Host.Temp(10 * vectorBytes)
		equal(t, "the scratch's error", err, nil)
		equal(t, "live bytes with the scratch", f.account.Live(), 11*vectorBytes)
		panic("oops")
	}
	q.full("bad", width, 0)
	good := q.full("good", width, 1)
	q.Flush()
	q.wantRecorded("1 bad: a fault in ebb or its engine: oops")
	equal(t, "live bytes", f.account.Live(), vectorBytes)
	f.wantValues(good, 1)
}

func TestAChainFailsAsAWhole(t *testing.T) {
	f := newFusingFixture(t)
	q := f.newQueue()
	f.failOn("a+b")
	a := q.plus("a", q.input(width, 1), 1)
	b := q.plus("b", a, 1)
	a.release()
	f.wantError(b, errBroken)
	q.wantRecorded("1 a: broken", "2 a: broken")
	equal(t, "failures", q.Failures(), 2)
}

func TestARefusedResultFailsAndLaterNodesRun(t *testing.T) {
	f := newFixture(t)
	f.account.SetBudget(2 * vectorBytes)
	q := f.newQueue()
	large, small := q.full("large", 3*width, 0), q.full("small", width, 1)
	q.Flush()
	f.wantRan("small")
	f.wantError(large, mem.ErrOutOfMemory)
	f.wantValues(small, 1)
}

func TestACancelledAssignmentLeavesItsDestination(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	cancelled := f.newOwner(q.Queue)
	x := q.input(width, 1)
	next := q.plus("next", x, 1)
	cancelled.assign("assign", x, next)
	next.release()
	cancelled.cancelled = context.Canceled
	q.Flush()
	f.wantRan("next")
	cancelled.wantRecorded("2 assign: context canceled")
	f.wantValues(x, 1)
}
