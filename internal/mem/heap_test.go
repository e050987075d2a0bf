package mem

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

func lockedHeap(arenaSize int) *heap {
	h := &heap{arenaSize: arenaSize}
	h.mu.Lock()
	return h
}

// checkHeap verifies that blocks tile their arenas, have merged, and are counted and filed.
func checkHeap(t *testing.T, h *heap) {
	t.Helper()
	var bytes [vacant + 1]int
	for _, a := range h.arenas {
		end := 0
		for b := a.first; b != nil; b = b.after {
			if b.offset != end || b.size <= 0 || b.size%Align != 0 || b.after != nil && b.after.before != b {
				t.Fatalf("block %+v does not start at %d", b, end)
			}
			if b.state != inUse && b.after != nil && b.after.state == b.state {
				t.Fatalf("free blocks at %d have not merged", end)
			}
			if filed := map[blockState]*bins{pooled: &h.pooledBins, vacant: &h.vacantBins}[b.state]; filed != nil {
				other := filed.first[binOf(b.size)]
				for other != nil && other != b {
					other = other.next
				}
				if other == nil {
					t.Fatalf("the free block at %d is not in its bin", end)
				}
			}
			end += b.size
			bytes[b.state] += b.size
		}
		if end != len(a.memory) {
			t.Fatalf("blocks cover %d of %d bytes", end, len(a.memory))
		}
	}
	if bytes[inUse] != h.inUse+h.leaving || bytes[pooled] != h.pooled {
		t.Fatalf("found %v, but counted %d in use and %d pooled", bytes, h.inUse, h.pooled)
	}
}

func TestPagesLargerThan4KiB(t *testing.T) {
	Trim() // so that no timed trim meets an arena of the real page size
	defer func(size int) { pageSize = size }(pageSize)
	for _, size := range []int{16 << 10, 64 << 10} {
		pageSize = max(pageSize, size)
		h := lockedHeap(largeArena)
		b, _, err := h.alloc(largeBlock)
		if err != nil {
			t.Fatal(err)
		}
		if b.arena.hugePages {
			t.Errorf("with pages of %d bytes, a block of %d asks for a huge page of %d", pageSize, b.size, pageSize*pageSize/8)
		}
		h.free(b)
		h.shrinkTo(0)
	}
	TestRandomUseKeepsBlocksIntact(t)
}

func TestRandomUseKeepsBlocksIntact(t *testing.T) {
	rng, h := rand.New(rand.NewPCG(1, 2)), lockedHeap(smallArena)
	type marked struct {
		*Block
		mark byte
	}
	var live []marked
	free := func(i int) {
		if b := live[i]; slices.ContainsFunc(b.Bytes(), func(v byte) bool { return v != b.mark }) {
			t.Fatalf("a block of %d bytes was overwritten or given back", b.size)
		}
		h.free(live[i].Block)
		live = slices.Delete(live, i, i+1)
	}
	for step := range 3000 {
		switch n := rng.IntN(100); {
		case n < 52 || len(live) == 0:
			size := RoundUp(1 + rng.IntN(1<<rng.IntN(19)))
			b, _, err := h.alloc(size)
			if err != nil || b.Size() != size || uintptr(b.Data())%Align != 0 {
				t.Fatalf("asked for %d bytes: %+v, %v", size, b, err)
			}
			mark := byte(1 + step%255)
			copy(b.Bytes(), slices.Repeat([]byte{mark}, size))
			live = append(live, marked{b, mark})
		case n < 98:
			free(rng.IntN(len(live)))
		default:
			h.shrinkTo(rng.IntN(h.pooled + 1))
		}
		checkHeap(t, h)
	}
	for len(live) > 0 {
		free(0)
	}
	if h.shrinkTo(0); len(h.arenas) != 0 {
		t.Fatalf("%d arenas are still mapped", len(h.arenas))
	}
}

func TestSteadyLoopTakesNoNewMemoryAndThenGivesAllBack(t *testing.T) {
	h := lockedHeap(largeArena)
	iterate := func() {
		rng := rand.New(rand.NewPCG(3, 4))
		var live []*Block
		for step := 0; step < 200 || len(live) > 0; step++ {
			if step < 200 && len(live) < 6+rng.IntN(6) {
				b, _, err := h.alloc(RoundUp(largeBlock + rng.IntN(3<<20)))
				if err != nil {
					t.Fatal(err)
				}
				live = append(live, b)
			} else {
				i := rng.IntN(len(live))
				h.free(live[i])
				live = slices.Delete(live, i, i+1)
			}
		}
	}
	var warm int64
	for i := range 30 {
		if iterate(); i == 5 {
			warm = h.taken
		}
		h.trimIdle()
	}
	if h.taken != warm {
		t.Errorf("%d bytes were taken when warm, and %d in the end", warm, h.taken)
	}
	if h.trimIdle(); len(h.arenas) != 0 {
		t.Errorf("%d bytes are pooled after an idle interval", h.pooled)
	}
}

func TestPoolIsBounded(t *testing.T) {
	SetLimit(256 << 20)
	defer SetLimit(0)
	defer Trim()
	for _, size := range []int{100 << 10, 1 << 20} {
		var blocks []*Block
		for range 200 << 20 / size {
			b, err := Alloc(size)
			if err != nil {
				t.Fatal(err)
			}
			blocks = append(blocks, b)
		}
		for _, b := range blocks {
			b.Free()
		}
		if u := ReadUsage(); u.InUse != 0 || u.Pooled == 0 || u.Pooled > 64<<20 {
			t.Fatalf("%+v", u)
		}
	}
}

func TestMemoryOnItsWayBackIsCountedAndAwaited(t *testing.T) {
	Trim()
	b, err := Alloc(4 << 20)
	if err != nil {
		t.Fatal(err)
	}
	b.Free()
	h := largeHeap
	h.mu.Lock()
	excess := h.cutExcess(0)
	checkHeap(t, h)
	h.mu.Unlock()
	if u := ReadUsage(); u.InUse != 0 || u.Pooled != 4<<20 {
		t.Errorf("%+v", u)
	}
	var (
		trimming sync.WaitGroup
		retired  atomic.Bool
	)
	trimming.Go(func() {
		if Trim(); !retired.Load() {
			t.Error("Trim returned while memory was still resident")
		}
	})
	for range 1000 {
		runtime.Gosched()
	}
	h.mu.Lock()
	h.retire(excess)
	retired.Store(true)
	h.mu.Unlock()
	trimming.Wait()
}

func TestLargeBlocksStayIntactWhileOthersAreReturned(t *testing.T) {
	var users sync.WaitGroup
	for i := range 8 {
		users.Go(func() {
			rng, mark := rand.New(rand.NewPCG(7, uint64(i))), byte(i+1)
			for range 40 {
				b, err := Alloc(largeBlock + rng.IntN(largeBlock))
				if err != nil {
					t.Error(err)
					return
				}
				// Blocks share pages at their ends.
				bytes := b.Bytes()
				first, middle, last := &bytes[0], &bytes[len(bytes)/2], &bytes[len(bytes)-1]
				*first, *middle, *last = mark, mark, mark
				if rng.IntN(2) == 0 {
					Trim()
				}
				if runtime.Gosched(); *first != mark || *middle != mark || *last != mark {
					t.Errorf("a block of %d bytes was overwritten or given back", len(bytes))
				}
				b.Free()
			}
		})
	}
	users.Wait()
	Trim()
	largeHeap.mu.Lock()
	defer largeHeap.mu.Unlock()
	if len(largeHeap.arenas) != 0 || largeHeap.leaving != 0 {
		t.Errorf("%d arenas are still mapped, and %d bytes are leaving", len(largeHeap.arenas), largeHeap.leaving)
	}
}

func TestSystemRefusalEmptiesThePoolFirst(t *testing.T) {
	b, err := Alloc(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	b.Free()
	if _, err = Alloc(int(maxInt >> 2)); !errors.Is(err, ErrOutOfMemory) {
		t.Fatalf("got %v", err)
	}
	if u := ReadUsage(); u.Pooled != 0 {
		t.Fatalf("%+v", u)
	}
}

func TestCheckedBuildPoisonsAndCatchesADoubleFree(t *testing.T) {
	if !Checked {
		t.Skip("needs the ebbcheck tag")
	}
	b, err := Alloc(128)
	if err != nil {
		t.Fatal(err)
	}
	bytes := b.Bytes()
	clear(bytes)
	if b.Free(); bytes[127] != 0xff {
		t.Error("freed memory was not poisoned")
	}
	defer func() {
		if recover() == nil {
			t.Error("a double free went unnoticed")
		}
	}()
	b.Free()
}

func TestGrowingBlocksKeepTheirPlaceAndBytes(t *testing.T) {
	rng, h := rand.New(rand.NewPCG(5, 6)), lockedHeap(growingArena)
	var live [6]*Block
	mark := func(i, from int) {
		copy(live[i].Bytes()[from:], slices.Repeat([]byte{byte(i + 1)}, live[i].size-from))
	}
	for range 1000 {
		i, more := rng.IntN(len(live)), RoundUp(1+rng.IntN(1<<rng.IntN(18)))
		var err error
		switch b, n := live[i], rng.IntN(10); {
		case b == nil:
			live[i], _, err = h.allocGrowing(more)
			mark(i, 0)
		case n < 7:
			size, data := b.size, b.Data()
			if _, err = h.widen(b, size+more); b.size != size+more || b.Data() != data {
				t.Fatalf("%d bytes and %d more gave %+v", size, more, b)
			}
			mark(i, size)
		case n < 9:
			if slices.ContainsFunc(b.Bytes(), func(v byte) bool { return v != byte(i+1) }) {
				t.Fatalf("a block of %d bytes was overwritten or given back", b.size)
			}
			h.free(b)
			live[i] = nil
		default:
			h.shrinkTo(rng.IntN(h.pooled + 1))
		}
		if checkHeap(t, h); err != nil || len(h.arenas) > len(live) {
			t.Fatalf("%d arenas, %v", len(h.arenas), err)
		}
	}
	for _, b := range live {
		if b != nil {
			h.free(b)
		}
	}
	if h.shrinkTo(0); len(h.arenas)+len(h.idle)+h.space != 0 {
		t.Fatalf("%d arenas are still mapped", len(h.arenas))
	}
}

func TestSmallBlocksStayPooledUntilAHeapGrows(t *testing.T) {
	const size, total = 64 << 10, 2 * smallPool
	if smallHeaps[0].poolBound() < total {
		t.Skip("the process limit leaves a small heap too little")
	}
	Trim()
	defer Trim()
	cycle := func(count, size int) {
		blocks := make([]*Block, count)
		for i := range blocks {
			var err error
			if blocks[i], err = Alloc(size); err != nil {
				t.Fatal(err)
			}
		}
		for _, b := range blocks {
			b.Free()
		}
	}
	cycle(total/size, size)
	if pooled := ReadUsage().Pooled; pooled < total {
		t.Errorf("%d of %d bytes are pooled", pooled, total)
	}
	cycle(1, largeBlock)
	for _, h := range smallHeaps {
		h.mu.Lock()
		if h.pooled > smallPool {
			t.Errorf("a small heap keeps %d bytes after another heap has grown", h.pooled)
		}
		h.mu.Unlock()
	}
}
