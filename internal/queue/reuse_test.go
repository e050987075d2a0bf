package queue_test

import (
	"testing"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/queue"
)

func TestAResultGoesStraightToItsAssignment(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	x := q.input(width, 1, 2)
	next := q.plus("next", x, 10)
	q.assign("assign", x, next)
	next.release()
	q.Flush()
	f.wantRan("next")
	equal(t, "peak bytes", f.account.Peak(), vectorBytes)
	f.wantValues(x, 11, 12)
}

func TestAResultIsCopiedWhereForwardingWouldShow(t *testing.T) {
	t.Run("it has a handle", func(t *testing.T) {
		f := newFixture(t)
		q := f.newQueue()
		x := q.input(width, 1)
		next := q.plus("next", x, 10)
		q.assign("assign", x, next)
		q.fill("fill", x, 0)
		q.Flush()
		f.wantRan("next assign fill")
		f.wantValues(next, 11)
	})
	t.Run("the destination is read in between", func(t *testing.T) {
		f := newFixture(t)
		q := f.newQueue()
		x := q.input(width, 1)
		next, old := q.plus("next", x, 10), q.plus("old", x, 0)
		q.assign("assign", x, next)
		next.release()
		q.Flush()
		f.wantRan("next old assign")
		f.wantValues(old, 1)
		f.wantValues(x, 11)
	})
	t.Run("the operation cannot run in place", func(t *testing.T) {
		f := newFixture(t)
		q := f.newQueue()
		x := q.input(width, 1, 2)
		flipped := q.flip("flip", x)
		q.assign("assign", x, flipped)
		flipped.release()
		f.wantValues(x, 2, 1)
		f.wantRan("flip assign")
	})
}

func TestAnAssignmentBetweenOverlappingSlices(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	x := q.input(4, 1, 2, 3, 4)
	q.assign("shift", q.slice(x, 1, 4), q.slice(x, 0, 3))
	f.wantValues(x, 1, 1, 2, 3)
}

func TestAResultOverwritesAnInputOnlyIfThatDies(t *testing.T) {
	for _, c := range []struct {
		name       string
		overwrites bool
		run        func(q *owner, x *vector) *vector
	}{
		{"it dies", true, func(q *owner, x *vector) *vector {
			defer x.release()
			return q.plus("y", x, 0)
		}},
		{"it has a handle", false, func(q *owner, x *vector) *vector { return q.plus("y", x, 0) }},
		{"it has a later reader", false, func(q *owner, x *vector) *vector {
			defer x.release()
			defer q.flip("later", x)
			return q.plus("y", x, 0)
		}},
		{"the operation cannot run in place", false, func(q *owner, x *vector) *vector {
			defer x.release()
			return q.flip("y", x)
		}},
		{"its block is too large", false, func(q *owner, x *vector) *vector {
			half := q.slice(x, 0, width)
			defer release(x, half)
			return q.plus("y", half, 0)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			q := f.newQueue()
			x := q.input(2*width, 5)
			address := x.address()
			y := c.run(q, x)
			q.Flush()
			equal(t, "overwrites", y.address() == address, c.overwrites)
			f.wantValues(y, 5)
		})
	}
}

func TestAMirrorGetsTheValuesThatWouldBeOverwritten(t *testing.T) {
	f := newFixture(t)
	q := f.newQueue()
	x := q.input(width, 1)
	var seen int64
	mirror := queue.WeakRef{
		BeforeFree: func(r *queue.Remains) { _ = r.Read(0, 8, func(bytes []byte) { seen = int64s(bytes)[0] }) },
		Dropped:    func() bool { return false },
	}
	x.storage.Lock()
	mirror.Open(x.storage)
	x.storage.Unlock()
	y := q.plus("y", x, 1)
	x.release()
	f.wantValues(y, 2)
	equal(t, "the mirror's element", seen, 1)
}

func TestAppendingCopiesEachElementAFewTimes(t *testing.T) {
	// The result passes the size from which it widens in place of doubling.
	const rounds = 4 * mem.MinGrowing / vectorBytes / 16
	f := newFixture(t)
	o := f.newOwner(nil)
	piece := o.input(16*width, 1, 2)
	all := o.concat("start", piece, piece)
	for range rounds - 2 {
		longer := o.concat("append", all, piece)
		all.release()
		all = longer
	}
	f.wantValues(all, 1, 2)
	if copied, size := f.account.Total(mem.Copied), int64(all.storage.Size()); copied > 2*size {
		t.Errorf("%d bytes were copied to build %d", copied, size)
	}
}

func TestVectorsThatShareABlockStayIndependent(t *testing.T) {
	f := newFixture(t)
	o := f.newOwner(nil)
	one, two := o.input(1, 1), o.input(1, 2)
	prefix := o.concat("prefix", one, one)
	left, right := o.concat("left", prefix, one), o.concat("right", prefix, two)
	equal(t, "the first append is in place", left.address() == prefix.address(), true)
	equal(t, "the second append is in place", right.address() == prefix.address(), false)
	o.fill("fill", prefix, 9)
	f.wantValues(prefix, 9, 9)
	f.wantValues(left, 1, 1, 1)
	f.wantValues(right, 1, 1, 2)
}

func TestTheOldestHandleLeftPays(t *testing.T) {
	f := newFixture(t)
	maker, older, younger := f.newOwner(nil), f.newOwner(nil), f.newOwner(nil)
	x := maker.input(width, 1)
	older.slice(x, 0, 1)
	younger.slice(x, 0, 1)
	live := func() [3]int64 { return [3]int64{maker.account.Live(), older.account.Live(), younger.account.Live()} }
	equal(t, "live bytes", live(), [3]int64{vectorBytes, 0, 0})
	x.release()
	equal(t, "live bytes after the release", live(), [3]int64{0, vectorBytes, 0})
}
