package pace

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"unsafe"
)

// The size of ebb's own objects is estimated by sampling: one cleanup stands for ownSample bytes.
const ownSample = 64 << 10

var (
	ownMade, ownFreed atomic.Int64

	scannable = struct {
		sync.Mutex
		samples [1]metrics.Sample
	}{samples: [1]metrics.Sample{{Name: "/gc/scan/heap:bytes"}}}
)

// New allocates a part of ebb's own bookkeeping, which must not count as the program's
// heap. If it did, orphans would raise the threshold that is meant to limit them.
func New[T any]() *T {
	p := new(T)
	size := int64(unsafe.Sizeof(*p))
	made := ownMade.Add(size)
	if samples := made/ownSample - (made-size)/ownSample; samples > 0 {
		runtime.AddCleanup(p, func(bytes int64) { ownFreed.Add(bytes) }, samples*ownSample)
	}
	return p
}

// programHeap returns about how many bytes of the program's own objects Go's collector must scan.
func programHeap() int64 {
	scannable.Lock()
	defer scannable.Unlock()
	metrics.Read(scannable.samples[:])
	// Rounding up to a size class adds up to an eighth.
	own := (ownMade.Load() - ownFreed.Load()) * 9 / 8
	return max(int64(scannable.samples[0].Value.Uint64())-own, 0)
}
