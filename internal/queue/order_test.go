package queue_test

import (
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

func TestAQueueRunsInOrderWhenFlushed(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	a := q.full("a", width, 1)
	q.full("b", width, 2)
	c := q.plus("c", a, 10)
	f.wantRan("")
	equal(t, "live bytes", f.account.Live(), 0)
	q.Flush()
	f.wantRan("a b c")
	f.wantValues(c, 11)
}

func TestAClosedQueueRunsNodesAtOnceUntilItIsOpened(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	q.full("a", width, 1)
	q.Close()
	f.wantRan("a")
	q.full("b", width, 1)
	f.wantRan("b")
	q.Open()
	q.full("c", width, 1)
	f.wantRan("")
	equal(t, "position", q.Position(), 3)
}

func TestConflictsOrderNodesAcrossQueues(t *testing.T) {
	read := func(q *owner, name string, x *vector) { q.plus(name, x, 1) }
	write := func(q *owner, name string, x *vector) { q.fill(name, x, 1) }
	for _, c := range []struct {
		name          string
		first, second func(*owner, string, *vector)
		want          string
	}{
		{"read after write", write, read, "first second"},
		{"write after read", read, write, "first second"},
		{"write after write", write, write, "first second"},
		{"read after read", read, read, "second"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			p, q := f.newQueue(), f.newQueue()
			x := p.input(width, 0)
			c.first(p, "first", x)
			c.second(q, "second", x)
			write(p, "later", x)
			q.Flush()
			f.wantRan(c.want)
		})
	}
}

func TestQueuesThatFeedEachOtherAlternate(t *testing.T) {
	f := newFixture(t)
	p, q := f.newQueue(), f.newQueue()
	a := p.full("a", width, 1)
	d := q.plus("d", p.plus("c", q.plus("b", a, 1), 1), 1)
	p.plus("e", d, 1)
	p.Flush()
	f.wantRan("a b c d e")
	f.wantValues(d, 4)
}

func TestGoroutinesThatLockInOppositeOrdersLoseNoUpdate(t *testing.T) {
	const rounds = 300
	f := newFixture(t)
	shared := f.newQueue()
	owners := []*owner{shared, f.newOwner(shared.Queue), f.newQueue(), f.newOwner(nil)}
	x, y := shared.input(width, 0), shared.input(width, 0)
	var group sync.WaitGroup
	for _, o := range owners {
		group.Go(func() {
			for i := range rounds {
				// The engine ignores the second input, which is there to be locked and waited for.
				o.write("x", op.AddScalar, 1, x, x, y)
				o.write("y", op.AddScalar, 2, y, y, x)
				if i%7 != 0 {
					continue
				}
				if got, err := x.read(); err != nil || got[0] <= int64(i) || slices.Max(got) != slices.Min(got) {
					t.Errorf("after %d updates of its own, a goroutine read %v and %v", i+1, got, err)
				}
			}
		})
	}
	group.Wait()
	f.wantValues(x, int64(rounds*len(owners)))
	f.wantValues(y, int64(2*rounds*len(owners)))
}

func TestAWriteWaitsForAnAccess(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	x := q.input(width, 1)
	access, err := x.hold().Begin(queue.Read, 0, vectorBytes)
	if err != nil {
		t.Fatal(err)
	}
	q.fill("write", x, 2)
	var flushing sync.WaitGroup
	flushing.Go(q.Flush)
	time.Sleep(10 * time.Millisecond) // time for a write that does not wait to show
	f.wantRan("")
	equal(t, "the error of End", access.End(), nil)
	flushing.Wait()
	f.wantValues(x, 2)
}

func TestNodesOnExposedMemoryRunAtOnce(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	memory := make([]int64, width)
	borrowed := q.attach(queue.Borrow(unsafe.Slice((*byte)(unsafe.Pointer(&memory[0])), vectorBytes), &q.account), 0, width)
	q.fill("borrowed", borrowed, 3)
	equal(t, "the borrowed element", memory[0], 3)

	x := q.full("x", width, 1)
	bytes, _, err := x.hold().Pin()
	if err != nil {
		t.Fatal(err)
	}
	q.fill("pinned", x, 4)
	equal(t, "the pinned element", int64s(bytes)[0], 4)
	equal(t, "the error of Unpin", x.storage.Unpin(false), nil)
	q.fill("unpinned", x, 5)
	f.wantRan("borrowed x pinned")
}

func TestAnAbandonedNodeLetsGoOfItsInputs(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	x := q.input(width, 1)
	n := q.start("never", op.Add, 0, x, x)
	x.release()
	equal(t, "live bytes while the node is built", f.account.Live(), vectorBytes)
	n.Abandon()
	equal(t, "live bytes", f.account.Live(), 0)
}
