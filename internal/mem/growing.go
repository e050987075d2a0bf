package mem

import "errors"

// A growing block starts an arena that it has to itself, so it can widen where it
// lies. Only its present size is charged and resident: the rest is address space.
const (
	// MinGrowing is the size from which a block is worth an arena.
	MinGrowing = 64 << 10

	// Each arena takes a sixteenth of what is left of growingSpace, or growingArena if
	// that is more. These bounds leave room in 39 bits, and in the kernel's list of mappings.
	growingSpace     = 256 << 30
	growingArena     = 64 << 20
	maxGrowingArenas = 2048

	// From this size, a huge page that is partly used wastes little.
	hugeGrowing = 32 << 20
)

var errNoGrowingArena = errors.New("too many tensors are growing at once")

// AllocGrowing is TryAlloc for a block that Widen may lengthen.
func (a *Account) AllocGrowing(bytes int) (*Block, error) {
	if a.space != nil {
		return nil, errors.ErrUnsupported // a device's address space is not ours to reserve
	}
	size := RoundUp(bytes)
	if err := a.TryCharge(int64(size)); err != nil {
		return nil, err
	}
	b, grew, err := (*Block)(nil), false, injectedFault()
	if err == nil {
		growingHeap.mu.Lock()
		b, grew, err = growingHeap.allocGrowing(size)
		growingHeap.mu.Unlock()
	}
	if err != nil {
		a.Uncharge(int64(size))
		return nil, &Refusal{Bytes: int64(size), Cause: err}
	}
	afterAlloc(b.Bytes(), grew)
	return b, nil
}

// Widen lengthens a block that is charged to a, to at least the given bytes, which
// are more than it has, and reports whether it could.
// Nothing else may ask for the block's size meanwhile.
func (a *Account) Widen(b *Block, bytes int) bool {
	if b.arena.heap != growingHeap || bytes > len(b.arena.memory) {
		return false
	}
	// Take up to 1/64 more than is needed, so that short appends seldom take the heap's lock.
	old, size := b.size, RoundUp(bytes)
	if ahead := min(RoundUp(old+old/64), len(b.arena.memory)); ahead > size && int64(ahead-old) < a.Room()/2 {
		size = ahead
	}
	if a.charge(int64(size-old)) != nil {
		return false
	}
	growingHeap.mu.Lock()
	grew, err := growingHeap.widen(b, size)
	growingHeap.mu.Unlock()
	if err != nil {
		a.Uncharge(int64(size - old))
		return false
	}
	afterAlloc(b.Bytes()[old:], grew)
	return true
}

// Narrow is the reverse of Widen: it frees what lies past the given bytes of a growing
// block. Any other block stays as it is.
func (a *Account) Narrow(b *Block, bytes int) {
	old, size := b.size, RoundUp(bytes)
	if b.arena.heap != growingHeap || size >= old {
		return
	}
	growingHeap.mu.Lock()
	rest := growingHeap.split(b, size)
	growingHeap.mu.Unlock()
	a.Free(rest)
}

func (h *heap) allocGrowing(size int) (b *Block, grew bool, err error) {
	a, err := h.idleArena(size)
	if err != nil {
		return nil, false, err
	}
	b = a.first
	if grew = b.state == vacant || b.size < size; grew {
		if err := a.occupy(0, size); err != nil {
			h.idle = append(h.idle, a)
			return nil, false, err
		}
	}
	h.take(b, min(b.size, size))
	h.lengthen(b, size, grew)
	return b, grew, nil
}

// idleArena returns an arena with no block in use, and room for a size to grow.
func (h *heap) idleArena(size int) (*arena, error) {
	if last := len(h.idle) - 1; last >= 0 && size <= len(h.idle[last].memory)/4 {
		a := h.idle[last]
		h.idle[last], h.idle = nil, h.idle[:last]
		return a, nil
	}
	if len(h.arenas) >= maxGrowingArenas {
		return nil, errNoGrowingArena
	}
	share := min((growingSpace-int64(h.space))/16, Limit())
	// Where address space is limited, an arena with no room to spare would have every
	// append copy the block.
	least := max(size, 4*min(size, int(maxInt>>4)))
	return h.addArena(max(int(share), 2*least), least)
}

// widen lengthens b into the free blocks after it, and reports whether it had to
// make more memory resident.
func (h *heap) widen(b *Block, size int) (grew bool, err error) {
	if grew = b.after.state == vacant || b.size+b.after.size < size; grew {
		if err := b.arena.occupy(b.size, size-b.size); err != nil {
			return false, err
		}
	}
	h.lengthen(b, size, grew)
	return grew, nil
}

func (h *heap) lengthen(b *Block, size int, grew bool) {
	for b.size < size {
		h.take(b.after, min(b.after.size, size-b.size))
		h.absorbNext(b)
	}
	if grew {
		h.limitPool(h.inUse)
	}
	h.noteUse()
}

// take puts the first bytes of a free block to use.
func (h *heap) take(b *Block, bytes int) {
	if b.state == vacant {
		h.taken += int64(bytes)
	}
	h.cutFront(b, bytes)
	h.inUse += bytes
}
