// Package pace decides when ebb asks Go's collector which tensors the program has
// dropped. The root package does the collecting.
//
// The footprint is the bytes of all tensors, plus a weight for each handle. A collection is due when
// the footprint would exceed a threshold, and each collection sets the threshold a little above what
// survived. If it found orphans, the threshold also falls with the footprint afterwards, since some
// survivors were only waiting for a queue. Otherwise it stays, so a program that frees its own
// tensors causes no more collections once it has reached its peak.
package pace

import "sync/atomic"

const (
	// handleWeight covers a handle, its storage and its queued operation in the Go heap,
	// with the room that Go's collector adds.
	handleWeight = 3 << 10
	// entryWeight is the margin that each entry of a tape adds. Collections cost more as a tape
	// grows, so they must come less often for recording to take linear time.
	entryWeight = 128

	// followStep is the least fall of the footprint that lowers the threshold.
	followStep  = 1 << 20
	leastMargin = 22 << 20
	// Scanning one byte of the Go heap takes about as long as arithmetic on several bytes of
	// tensors, so the margin grows with that heap. leastMargin already covers a heap of
	// smallHeap.
	marginPerHeapByte = 8
	smallHeap         = 2 << 20
)

var (
	threshold atomic.Int64
	high      atomic.Int64 // the greatest footprint under the threshold since the last collection
	survived  atomic.Int64 // the footprint that the threshold was set from
	follows   atomic.Bool  // whether the threshold goes down with the footprint
	handles   atomic.Int64
	entries   atomic.Int64
)

func init() { Reset() }

// Reset forgets the peaks that the program has reached.
func Reset() {
	survived.Store(0)
	high.Store(0)
	follows.Store(false)
	threshold.Store(leastMargin)
	newTokensLeft.Store(0)
	waitDelay.Store(int64(minWaitDelay))
}

// CountHandles adds to the number of handles, which may be approximate.
func CountHandles(n int) { handles.Add(int64(n)) }

// CountEntries adds to the number of entries on all tapes, which may be approximate.
func CountEntries(n int) { entries.Add(int64(n)) }

// Footprint adds the weight of all handles to the bytes of all tensors.
func Footprint(bytes int64) int64 { return bytes + handles.Load()*handleWeight }

// Exceeds records a footprint, and reports whether it is above the threshold.
func Exceeds(footprint int64) bool {
	if footprint <= high.Load() {
		if base := survived.Load(); footprint < base-followStep && follows.Load() && survived.CompareAndSwap(base, footprint) {
			threshold.Add(withGrowth(footprint) - withGrowth(base))
			high.Store(footprint)
		}
		return false
	}
	if footprint > threshold.Load() {
		return true
	}
	PauseTokenReuse()
	high.Store(footprint)
	return false
}

// Due is Exceeds after raising the threshold for a Go heap that has grown. room is what the
// process limit leaves. Calls to Due and Collected must not overlap.
func Due(footprint, room int64) bool {
	base := survived.Load()
	threshold.Store(max(threshold.Load(), thresholdAbove(base, room+footprint-base)))
	return Exceeds(footprint)
}

// Collected moves the threshold after a collection that freed some handles and left a footprint.
func Collected(freed int, footprint, room int64) {
	follows.Store(freed > 0)
	if next := thresholdAbove(footprint, room); freed > 0 || next > threshold.Load() {
		survived.Store(footprint)
		threshold.Store(next)
		high.Store(footprint)
	}
}

func thresholdAbove(footprint, room int64) int64 {
	return withGrowth(footprint) + entries.Load()*entryWeight + Margin(room)
}

func withGrowth(footprint int64) int64 { return footprint + footprint/3 }

// Margin returns how far the footprint must grow for a collection to be worth its time.
func Margin(room int64) int64 {
	// Go's heap may double before its own collector runs, and the limit does not count it.
	heap := programHeap()
	return max(leastMargin, min(marginPerHeapByte*(heap-smallHeap), room/2-heap))
}
