package queue

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/internal/mem"
)

// A sharedBlock lists the storages that appending in place has left on one block. Each ends after
// the one before it, and the first pays for the block. A member is copied out before it is written.
// The lock also guards the members' payers and the block's size.
type sharedBlock struct {
	mu      sync.Mutex
	members list.List[*Storage]
}

var sharedBlocks = sync.Pool{New: func() any { return new(sharedBlock) }}

func (n *Node) concat() error {
	c := &n.Call
	placed, err := n.placeConcat()
	if err != nil {
		return err
	}
	from := 0
	for i := range c.In {
		count := c.In[i].Shape[c.Args.Axis()]
		if i >= placed {
			part := n.outputSlice(c.Args.Axis(), from, count)
			if err := n.copy(&part, &c.In[i]); err != nil {
				return err
			}
		}
		from += count
	}
	return nil
}

// placeConcat chooses the output's memory, and returns how many operands already lie in it.
func (n *Node) placeConcat() (placed int, err error) {
	if n.reuse(0) {
		return 0, nil
	}
	if !n.appends() {
		return 0, n.allocate(0)
	}
	first, result := n.uses[0].storage, n.output(0)
	if first.extend(result, n.uses[0].offset, n.owner.Account()) {
		n.Call.Out[0].Data = result.data
		return 1, nil
	}
	// A first operand that is most of the result looks like the start of a loop.
	mostly := first.size-n.uses[0].offset >= result.size/4*3
	if result.size >= mem.MinGrowing && (first.joined || mostly) {
		if b, err := n.owner.Account().AllocGrowing(result.size); err == nil {
			n.give(0, b)
			return 0, nil
		}
	}
	if first.joined {
		// Doubling keeps appends linear, but leave room for the rest of the work.
		size := int64(result.size)
		if spare := min(size, (n.owner.Account().Room()-size)/2); spare > 0 && n.tryAllocate(0, int(spare)) {
			return 0, nil
		}
	}
	return 0, n.allocate(0)
}

// appends reports whether the result starts with the bytes of the first operand,
// and those end where their storage does.
func (n *Node) appends() bool {
	first, u := &n.Call.In[0], &n.uses[0]
	for _, size := range first.Shape[:n.Call.Args.Axis()] {
		if size != 1 {
			return false
		}
	}
	bytes := first.Len() * first.DType.Size()
	return bytes > 0 && first.IsDense() && u.offset+bytes == u.storage.size
}

// extend places longer at an offset into st, if the block has room that nothing
// uses and is within the budget of the account that asks. It takes the locks itself.
func (st *Storage) extend(longer *Storage, offset int, asker *mem.Account) bool {
	lockBoth(st, longer)
	defer st.mu.Unlock()
	defer longer.mu.Unlock()
	if st.block == nil || st.pins > 0 || !st.payer.SharesBudget(asker) {
		return false
	}
	// A sliding window must not keep more dead bytes before it than its own length.
	start := st.start() + offset
	if start > longer.size {
		return false
	}
	if st.shared == nil {
		if !st.makeRoom(start, longer.size, asker) {
			return false
		}
		st.shared = sharedBlocks.Get().(*sharedBlock)
		st.shared.members.Add(&st.member, st)
	}
	st.shared.mu.Lock()
	defer st.shared.mu.Unlock()
	if st.shared.members.Last() != &st.member || !st.shared.members.First().Item.makeRoom(start, longer.size, asker) {
		return false
	}
	st.shared.members.Add(&longer.member, longer)
	longer.shared, longer.block, longer.data = st.shared, st.block, unsafe.Add(st.data, offset)
	return true
}

// makeRoom reports whether the block that st pays for holds size bytes from start, and widens it if
// need be. It needs the sharedBlock of st locked, or st itself if it has none.
func (st *Storage) makeRoom(start, size int, asker *mem.Account) bool {
	before := st.block.Size()
	if start+size <= before {
		return true
	}
	if !st.payer.SharesBudget(asker) || !st.payer.Widen(st.block, start+size) {
		return false
	}
	st.watch(st.block.Size() - before)
	return true
}

// giveBackAfter frees the part of the block that lies past the end of a member, if it can. st pays
// for the block, and their sharedBlock must be locked.
func (st *Storage) giveBackAfter(member *Storage) {
	before := st.block.Size()
	st.payer.Narrow(st.block, member.start()+member.size)
	st.watch(st.block.Size() - before)
}

// start returns where the storage lies in its block.
func (st *Storage) start() int { return int(uintptr(st.data) - uintptr(st.block.Data())) }

// leaveSharedBlock reports whether st was the last member, and so still pays for the block.
func (st *Storage) leaveSharedBlock() (last bool) {
	sh := st.shared
	sh.mu.Lock()
	if next := st.member.Next(); next != nil && st.member.Prev() == nil {
		size := st.block.Size()
		st.payer.Move(next.Item.payer, mem.Allocated, int64(size))
		st.watch(-size)
		next.Item.watch(size)
	} else if prev := st.member.Prev(); prev != nil && next == nil {
		// A short prefix that lives on must not keep all that was appended to it.
		sh.members.First().Item.giveBackAfter(prev.Item)
	}
	sh.members.Remove(&st.member)
	last = sh.members.Len() == 0
	sh.mu.Unlock()
	if st.shared = nil; last {
		sharedBlocks.Put(sh)
	}
	return last
}

// ownsBlock reports whether no other storage shares the memory.
func (st *Storage) ownsBlock() bool {
	if st.shared == nil {
		return true
	}
	st.shared.mu.Lock()
	alone := st.shared.members.Len() == 1
	st.shared.mu.Unlock()
	return alone && st.leaveSharedBlock()
}

// unshare copies a storage that shares its block or lies in a file, before it is
// written. It takes the lock itself.
func (st *Storage) unshare() error {
	if st.tryUnshare() == nil {
		return nil
	}
	st.mu.Lock()
	payer := st.payer
	payer.Retain()
	st.mu.Unlock()
	defer payer.Release()
	return payer.Retry(st.tryUnshare)
}

func (st *Storage) tryUnshare() error {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.ownsBlock() {
		return st.leaveFile()
	}
	b, err := st.payer.TryAlloc(st.size)
	if err != nil {
		return err
	}
	if space := st.Space(); space == nil {
		copy(b.Bytes(), st.bytes())
	} else if err := space.Copy(b.Data(), st.data, st.size); err != nil {
		st.payer.Free(b)
		return err
	}
	st.payer.Tally(mem.Copied, int64(st.size))
	st.dropMemory()
	st.install(b, st.payer)
	return nil
}
