package mem

import "os"

var pageSize = os.Getpagesize()

// hugePagesAreSmall reports whether a huge page is 2 MiB. Where pages are 16 or 64 KiB, as
// on some arm64 systems, it is 32 or 512 MiB, all of which one byte would make resident.
func hugePagesAreSmall() bool { return pageSize == 4<<10 }

// An arena is one reservation of address space.
type arena struct {
	heap   *heap
	memory []byte
	first  *Block
	sealed int // bytes at the end that cannot be written yet
	// onGoHeap lets the race detector, which ignores other memory, watch small tensors.
	onGoHeap  bool
	hugePages bool
	grew      bool // since the last call of trimIdle
}

func newArena(h *heap, want, need int) (*arena, error) {
	a := &arena{heap: h, onGoHeap: raceEnabled && h.arenaSize == smallArena}
	sealed := h.arenaSize == growingArena
	want, err := affordable(h, want, need)
	if err != nil {
		return nil, err
	}
	if a.onGoHeap {
		a.memory = make([]byte, want)
	} else if a.memory, err = reserve(want, sealed); err != nil {
		if a.memory, err = reserve(pageCeil(need), sealed); err != nil {
			return nil, err
		}
	}
	if !a.onGoHeap {
		useHugePages(a.memory, false)
	}
	if sealed {
		a.sealed = len(a.memory)
	}
	a.first = &Block{arena: a, size: len(a.memory)}
	return a, nil
}

// affordable returns the size for a new arena. Under a limit on address space, spare room has a
// cost, so an arena gets little of it. The arenas of growing blocks, which are optional, get a third
// of the space between them.
func affordable(h *heap, want, need int) (int, error) {
	spare := spareAddressSpace()
	if spare == maxInt {
		return want, nil
	}
	size := pageCeil(max(need, int(min(int64(want), spare/32))))
	if h.arenaSize == growingArena {
		spare = (spare+int64(h.space))/3 - int64(h.space)
	}
	if int64(size) > spare {
		return 0, errNoAddressSpace
	}
	return size, nil
}

func pageFloor(n int) int { return n &^ (pageSize - 1) }
func pageCeil(n int) int  { return pageFloor(n + pageSize - 1) }

// occupy makes a range ready to be written.
func (a *arena) occupy(offset, size int) error {
	if a.onGoHeap {
		return nil
	}
	if kind := a.heap.arenaSize; !a.hugePages && hugePagesAreSmall() &&
		(kind == largeArena || kind == growingArena && offset+size >= hugeGrowing) {
		a.hugePages = true
		useHugePages(a.memory, true)
	}
	if open := len(a.memory) - a.sealed; offset+size > open {
		end := min(pageCeil(2*(offset+size)), len(a.memory))
		if err := unseal(a.memory[open:end]); err != nil {
			return err
		}
		a.sealed = len(a.memory) - end
	}
	a.grew = true
	return commit(a.memory[pageFloor(offset):pageCeil(offset+size)])
}

// vacate gives back the pages that lie wholly within a vacant block.
func (a *arena) vacate(b *Block) {
	if from, to := pageCeil(b.offset), pageFloor(b.offset+b.size); from < to && !a.onGoHeap {
		decommit(a.memory[from:to])
	}
}

// endHugePages gives back the memory that huge pages made resident between the blocks in use, and
// stops the kernel from filling those gaps again in the background.
func (a *arena) endHugePages() {
	if !a.hugePages {
		return
	}
	a.hugePages = false
	useHugePages(a.memory, false)
	for b := a.first; b != nil; b = b.after {
		if b.state == vacant {
			a.vacate(b)
		}
	}
}

func (a *arena) unmap() {
	if !a.onGoHeap {
		release(a.memory)
	}
}
