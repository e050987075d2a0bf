package pace

import (
	"runtime"
	"testing"
)

// noRoom keeps the margin at its least, whatever the size of the test's own heap.
const noRoom = 0

func reset(t *testing.T) {
	Reset()
	t.Cleanup(Reset)
}

func wantMark(t *testing.T, want int64) {
	t.Helper()
	if at, above := Exceeds(want), Exceeds(want+1); at || !above {
		t.Errorf("the threshold is %d, want %d; Exceeds gave %v there and %v above", threshold.Load(), want, at, above)
	}
}

func TestTheMarkFollowsWhatSurvives(t *testing.T) {
	reset(t)
	wantMark(t, leastMargin)
	Collected(0, 90<<20, noRoom)
	wantMark(t, 120<<20+leastMargin)
	// A program that frees its own tensors keeps the threshold of its peak.
	Collected(0, 9<<20, noRoom)
	wantMark(t, 120<<20+leastMargin)
	Collected(1, 9<<20, noRoom)
	wantMark(t, 12<<20+leastMargin)
}

func TestTheMarkFollowsTheFootprintDownOnlyAfterOrphans(t *testing.T) {
	for freed, want := range []int64{120 << 20, 12 << 20} {
		reset(t)
		Collected(freed, 90<<20, noRoom)
		Exceeds(9 << 20)
		wantMark(t, want+leastMargin)
	}
}

func TestHandlesAddToTheFootprintAndTapesToTheMark(t *testing.T) {
	reset(t)
	CountHandles(10)
	defer CountHandles(-10)
	CountEntries(1000)
	defer CountEntries(-1000)
	if got := Footprint(5); got != 5+10*handleWeight {
		t.Errorf("the footprint is %d", got)
	}
	Collected(1, 0, noRoom)
	wantMark(t, leastMargin+1000*entryWeight)
}

func TestALargeGoHeapDelaysCollectionWithinTheRoom(t *testing.T) {
	reset(t)
	const heap, ample = 16 << 20, 1 << 40
	pointers := make([]*int, heap/8)
	defer runtime.KeepAlive(pointers)
	runtime.GC()
	if got := Margin(ample); got < marginPerHeapByte*(heap-smallHeap) {
		t.Errorf("with ample room the margin is %d", got)
	}
	if got := Margin(128 << 20); got <= leastMargin || got > 64<<20-heap {
		t.Errorf("with 128 MiB of room the margin is %d", got)
	}
	if !Due(2*leastMargin, noRoom) || Due(2*leastMargin, ample) {
		t.Error("a collection must be due with no room, and not with ample room")
	}
}

func TestOwnObjectsAreNotTheProgramsHeap(t *testing.T) {
	own := make([]*[128]*int, 16<<10) // 16 MiB of pointers
	for i := range own {
		own[i] = New[[128]*int]()
	}
	runtime.GC()
	if got := Margin(1 << 40); got != leastMargin {
		t.Errorf("the margin is %d, want %d", got, leastMargin)
	}
	// Until their cleanups have run, the objects would hide the heap of a later test.
	clear(own)
	for ownMade.Load()-ownFreed.Load() >= ownSample {
		runtime.GC()
	}
}

func TestGrowthStopsTheReuseOfTokensForAWhile(t *testing.T) {
	reset(t)
	newTokens := func() (count int) {
		for !ReuseToken() {
			count++
		}
		return count
	}
	for _, step := range []struct {
		footprint int64
		want      int
	}{{0, 0}, {100, newTokensPerPause}, {100, 0}, {50, 0}, {101, newTokensPerPause}} {
		Exceeds(step.footprint)
		if got := newTokens(); got != step.want {
			t.Errorf("at a footprint of %d, %d handles got new tokens, want %d", step.footprint, got, step.want)
		}
	}
}
