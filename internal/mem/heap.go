package mem

import (
	"math/bits"
	"slices"
	"sync"
)

// maxSpareBlocks bounds the descriptors kept to spare the Go heap.
const maxSpareBlocks = 4096

// A heap cuts blocks from arenas. Its methods need mu held, and those that shrink the pool may
// release it for a while.
type heap struct {
	mu        sync.Mutex
	device    *Space // if it has one, that keeps the arenas and the lock; see space.go
	arenaSize int
	arenas    []*arena
	space     int      // of all the arenas
	idle      []*arena // of growing blocks that were freed, the latest last

	inUse, pooled               int
	leastPooled, mostPooled     int // since the last call of trimIdle
	mostInUse, earlierMostInUse int // since the last call of trimIdle, and in the interval before
	taken                       int64

	leaving int       // bytes on their way from the pool to the system
	left    sync.Cond // tells that leaving has fallen

	spare  *Block
	spares int

	pooledBins, vacantBins bins
}

// alloc reports whether it had to make more memory resident.
func (h *heap) alloc(size int) (b *Block, grew bool, err error) {
	if b = h.pooledBins.fit(size); b != nil {
		h.removeFree(b)
		if b.size > size {
			h.addFree(h.split(b, size), pooled)
		}
	} else if b, err = h.grow(size); err != nil {
		return nil, false, err
	} else {
		grew = true
	}
	b.state = inUse
	h.inUse += size
	h.noteUse()
	return b, grew, nil
}

func (h *heap) noteUse() {
	h.leastPooled, h.mostInUse = min(h.leastPooled, h.pooled), max(h.mostInUse, h.inUse)
}

// grow makes a block that no pooled one is large enough for.
func (h *heap) grow(size int) (*Block, error) {
	b, err := h.widenLargestPooled(size)
	if b == nil && err == nil {
		b, err = h.claimVacant(size)
	}
	h.limitPool(h.inUse + size)
	return b, err
}

// limitPool shrinks the pool after the heap has grown. What is still pooled did not fit the request,
// so it must not add much to the peak. But memory up to a recent peak stays, since a loop that
// reached that peak will need it again.
func (h *heap) limitPool(inUse int) {
	peak := max(inUse, h.mostInUse, h.earlierMostInUse)
	h.shrinkTo(peak - inUse + max(h.arenaSize/16, peak/4))
}

// widenLargestPooled extends the largest pooled block into the vacant space beside it, so that a
// size that keeps growing does not fault in all its pages each time. It returns nil if there is not
// enough room.
func (h *heap) widenLargestPooled(size int) (*Block, error) {
	b := h.pooledBins.largest()
	if b == nil || b.size >= size {
		return nil, nil
	}
	after := min(vacantSize(b.after), size-b.size)
	before := size - b.size - after
	if before > vacantSize(b.before) {
		return nil, nil
	}
	if err := b.arena.occupy(b.offset-before, size); err != nil {
		return nil, err
	}
	h.taken += int64(before + after)
	h.removeFree(b)
	if after > 0 {
		h.cutFront(b.after, after)
		h.absorbNext(b)
	}
	if before > 0 {
		b = h.cutBack(b.before, before)
		h.absorbNext(b)
	}
	return b, nil
}

func vacantSize(b *Block) int {
	if b == nil || b.state != vacant {
		return 0
	}
	return b.size
}

func (h *heap) claimVacant(size int) (*Block, error) {
	b := h.vacantBins.fit(size)
	if b == nil {
		// Address space is cheap, and spare room lets a growing size stay in place.
		a, err := h.addArena(1<<bits.Len(uint(size-1)), size)
		if err != nil {
			return nil, err
		}
		b = a.first
	}
	if err := b.arena.occupy(b.offset, size); err != nil {
		return nil, err
	}
	h.taken += int64(size)
	h.cutFront(b, size)
	return b, nil
}

// addArena returns a vacant arena of the size wanted, or failing that of the size needed.
func (h *heap) addArena(want, need int) (*arena, error) {
	a, err := newArena(h, pageCeil(max(h.arenaSize, want, need)), need)
	if err != nil {
		return nil, err
	}
	h.arenas, h.space = append(h.arenas, a), h.space+len(a.memory)
	h.addFree(a.first, vacant)
	return a, nil
}

func (h *heap) free(b *Block) {
	if h.arenaSize == growingArena && b.offset == 0 {
		h.idle = append(h.idle, b.arena)
	}
	h.inUse -= b.size
	h.addFree(h.merge(b, pooled), pooled)
	if bound := h.poolBound(); h.pooled > bound {
		h.shrinkTo(bound - bound/4)
	}
	if h.arenaSize == smallArena && h.pooled > smallPool && !hasSurplus.Load() {
		hasSurplus.Store(true)
	}
	h.mostPooled = max(h.mostPooled, h.pooled)
}

// trimIdle gives back the pooled memory that nobody has needed since its last call. A loop that is
// still running keeps twice the amount that it cycles through, to allow for the gaps between its
// blocks.
func (h *heap) trimIdle() {
	h.shrinkTo(h.pooled - h.leastPooled + (h.mostPooled - h.leastPooled))
	h.leastPooled, h.mostPooled = h.pooled, h.pooled
	h.earlierMostInUse, h.mostInUse = h.mostInUse, h.inUse
}

// poolBound gives an eighth of the process limit to large blocks, one to growing
// blocks, and one to all the small heaps together.
func (h *heap) poolBound() int {
	share := Limit() / 8
	if h.arenaSize == smallArena {
		share /= int64(len(smallHeaps))
	}
	return int(min(share, maxInt))
}

const maxInt = int64(^uint(0) >> 1)

// shrinkTo gives pooled memory back, the largest blocks first.
func (h *heap) shrinkTo(keep int) {
	excess := h.cutExcess(keep)
	if excess != nil && h.arenaSize == largeArena {
		// Freeing a GiB of pages can take 100 ms, and every goroutine needs this heap.
		h.mu.Unlock()
		for b := excess; b != nil; b = b.next {
			b.arena.vacate(b)
		}
		h.mu.Lock()
	}
	h.retire(excess)
}

// cutExcess returns a list of blocks from the pool, which pass for being in use until they retire.
func (h *heap) cutExcess(keep int) (list *Block) {
	for h.pooled > keep {
		b := h.pooledBins.largest()
		// Blocks are cut from the front, so the back is the part not in use.
		b = h.cutBack(b, min(b.size, RoundUp(h.pooled-keep)))
		h.leaving += b.size
		b.next, list = list, b
	}
	h.leastPooled = min(h.leastPooled, h.pooled)
	return list
}

// retire makes a list of blocks vacant, and gives back whatever pages they still have.
func (h *heap) retire(list *Block) {
	for list != nil {
		b := list
		list, h.leaving = b.next, h.leaving-b.size
		h.left.Broadcast()
		if b = h.merge(b, vacant); b.size < len(b.arena.memory) {
			b.arena.vacate(b)
			h.addFree(b, vacant)
			continue
		}
		gone := func(a *arena) bool { return a == b.arena }
		h.arenas, h.idle = slices.DeleteFunc(h.arenas, gone), slices.DeleteFunc(h.idle, gone)
		h.space -= b.size
		b.arena.unmap()
	}
}

// endHugePages ends huge pages in the arenas that have stopped growing, or in all of them, and
// reports whether any arena still has them.
func (h *heap) endHugePages(all bool) (hasHugePages bool) {
	for _, a := range h.arenas {
		if all || !a.grew {
			a.endHugePages()
		}
		a.grew = false
		hasHugePages = hasHugePages || a.hugePages
	}
	return hasHugePages
}

func (h *heap) addFree(b *Block, state blockState) {
	if b.state = state; state == pooled {
		h.pooled += b.size
		h.pooledBins.add(b)
	} else {
		h.vacantBins.add(b)
	}
}

func (h *heap) removeFree(b *Block) {
	if b.state == pooled {
		h.pooled -= b.size
		h.pooledBins.remove(b)
	} else {
		h.vacantBins.remove(b)
	}
	b.state = inUse
}

// cutFront takes the first size bytes of a free block, which b becomes.
func (h *heap) cutFront(b *Block, size int) {
	state := b.state
	h.removeFree(b)
	if b.size > size {
		h.addFree(h.split(b, size), state)
	}
}

// cutBack takes the last size bytes of a free block.
func (h *heap) cutBack(b *Block, size int) *Block {
	state := b.state
	h.removeFree(b)
	if b.size == size {
		return b
	}
	back := h.split(b, b.size-size)
	h.addFree(b, state)
	return back
}

// split shortens b to size bytes and returns the rest.
func (h *heap) split(b *Block, size int) *Block {
	rest := h.spare
	if rest == nil {
		rest = new(Block)
	} else {
		h.spare, h.spares = rest.next, h.spares-1
	}
	*rest = Block{arena: b.arena, offset: b.offset + size, size: b.size - size, before: b, after: b.after}
	if b.after != nil {
		b.after.before = rest
	}
	b.size, b.after = size, rest
	return rest
}

// merge joins b with those of its neighbours that are in the given state.
func (h *heap) merge(b *Block, state blockState) *Block {
	if b.after != nil && b.after.state == state {
		h.removeFree(b.after)
		h.absorbNext(b)
	}
	if b.before != nil && b.before.state == state {
		b = b.before
		h.removeFree(b)
		h.absorbNext(b)
	}
	return b
}

func (h *heap) absorbNext(b *Block) {
	gone := b.after
	b.size, b.after = b.size+gone.size, gone.after
	if b.after != nil {
		b.after.before = b
	}
	*gone = Block{state: vacant}
	if h.spares < maxSpareBlocks {
		gone.next, h.spare, h.spares = h.spare, gone, h.spares+1
	}
}
