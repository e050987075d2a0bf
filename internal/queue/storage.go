package queue

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/pace"
)

// A Storage is reference-counted bytes. It lives while it has a handle, a hold (by a call in
// progress), a pin (by Go or C code that has its address) or a use (by a node). It is then recycled.
// So a stale pointer may still be locked, but the caller needs its own check, such as a handle's
// generation, that this is the same storage.
//
// Its methods need it locked, unless they say otherwise.
type Storage struct {
	mu       sync.Mutex
	id       uint64
	finished *sync.Cond // a use that is in no queue has ended; nil until someone waits
	state
	attached []attachment
}

// A tape keeps a storage for each saved value, so state is packed tightly. Go allocates a Storage in
// a size class that is a whole number of cache lines, so it needs no padding.
type state struct {
	// The node that is running may read these without the lock, since only a use that writes can
	// change them.
	size      int
	data      unsafe.Pointer // nil until produced
	err       error          // why it was never produced
	joined    bool           // by Concat
	forwarded bool           // its producer wrote straight into a destination

	kind    mem.Kind
	adopted bool // charged for memory that an engine allocates
	mixed   bool // its uses are not all in one queue
	// These are notes for tapes: whether one has seen the storage, whether it holds a
	// gradient, and whether a write to that failed since it was last overwritten.
	Traced, IsGradient, Incomplete bool
	// IsSum marks a gradient that is being added up in place, which fails if one addition does.
	IsSum bool

	block   *mem.Block
	mapping *mem.Mapping
	shared  *sharedBlock
	member  list.Link[*Storage]
	watcher Watcher
	remote  *remote

	oldFile  *mem.Mapping // the file that it lay in before its first write
	oldBytes []byte       // its part of that, until the write has ended

	payer      *mem.Account
	refs       list.List[*Ref]
	refsBy     map[*mem.Account]int // nil for most; see countRefs
	payerRefs  int32
	longCounts int32
	holds      int32
	pins       int32
	weakRefs   list.List[*WeakRef]

	uses      list.List[*use]
	writes    int
	queue     *Queue // that all the uses are in, unless mixed
	pendingIn *Queue // while it has a handle and waits to be produced
	keptBy    *Queue // once it has memory and no handle

	madeAt  uint64 // by the clock
	version uint64 // counts writes
	bound   int    // if not 0, every element is an index below it

	// AssignedIn is the serial of the last tape that assigned it a value which needs a gradient.
	AssignedIn uint64
	Sources    Sources
}

// A Watcher is told when the allocated bytes that a storage pays for change.
type Watcher interface{ Changed(by int64) }

var (
	storageIDs atomic.Uint64
	storages   = sync.Pool{New: func() any {
		st := pace.New[Storage]()
		st.id = storageIDs.Add(1)
		return st
	}}
)

// newStorage returns a storage with no memory and no reference. Nothing else
// can reach it yet, so it need not be locked.
func newStorage(size int, payer *mem.Account, w Watcher) *Storage {
	st := storages.Get().(*Storage)
	payer.Retain()
	st.size, st.payer, st.watcher, st.madeAt = size, payer, w, clock.Load()
	return st
}

// Allocate returns a new storage in the payer's space, whose bytes hold garbage. Until the caller
// shows it to others it need not be locked, here and in Borrow and OnMapping.
func Allocate(size int, payer *mem.Account, w Watcher) (*Storage, []byte, error) {
	if size == 0 {
		return newStorage(0, payer, w), nil, nil
	}
	b, err := payer.TryAlloc(size)
	if err != nil {
		return nil, nil, err
	}
	st := newStorage(size, payer, w)
	st.install(b, payer)
	return st, b.Bytes()[:size], nil
}

// Borrow returns a new storage on Go memory.
func Borrow(bytes []byte, payer *mem.Account) *Storage { return external(mem.Borrowed, bytes, payer) }

// OnMapping returns a new storage on part of a mapped file, or of a copy of one.
func OnMapping(m *mem.Mapping, bytes []byte, payer *mem.Account) *Storage {
	st := external(mem.Mapped, bytes, payer)
	m.Retain()
	st.mapping = m
	return st
}

func external(kind mem.Kind, bytes []byte, payer *mem.Account) *Storage {
	st := newStorage(len(bytes), payer, nil)
	st.kind, st.data = kind, unsafe.Pointer(unsafe.SliceData(bytes))
	payer.Count(kind, int64(st.size))
	return st
}

// Lock locks the storage.
func (st *Storage) Lock() { st.mu.Lock() }

// Unlock unlocks a storage whose references have not gone down.
func (st *Storage) Unlock() { st.mu.Unlock() }

// UnlockOrFree unlocks the storage, and frees it if nothing refers to it.
func (st *Storage) UnlockOrFree() {
	mem.Check(st.holds >= 0 && st.pins >= 0 && st.writes >= 0, "a storage has a negative count")
	if st.refs.Len()+int(st.holds+st.pins)+st.uses.Len() > 0 {
		st.mu.Unlock()
		return
	}
	if st.weakRefs.Len() > 0 {
		st.closeWeakRefs()
	}
	st.endQueueOnly()
	st.dropMemory()
	payer := st.payer
	st.state = state{}
	st.mu.Unlock()
	storages.Put(st)
	payer.Release()
}

// Hold keeps the storage alive until Drop, Begin or a node takes the hold over.
func (st *Storage) Hold() { st.holds++ }

// Drop ends a hold. It takes the lock itself.
func (st *Storage) Drop() {
	st.mu.Lock()
	st.holds--
	st.UnlockOrFree()
}

// ID tells the storage from all others that exist now.
func (st *Storage) ID() uint64 { return st.id }

// Size returns the bytes that the elements take.
func (st *Storage) Size() int { return st.size }

// Err returns the error of the operation that failed to produce the storage.
func (st *Storage) Err() error { return st.err }

// Version returns the number of writes that have been asked for, run or not.
func (st *Storage) Version() uint64 { return st.version }

// Exposed reports whether the program can reach the bytes directly, so that an operation on them
// cannot be deferred.
func (st *Storage) Exposed() bool { return st.kind == mem.Borrowed || st.pins > 0 }

// capacity returns the bytes that the storage occupies, and their kind.
func (st *Storage) capacity() (int64, mem.Kind) {
	if st.block != nil {
		return int64(st.block.Size()), st.kind
	}
	if st.adopted {
		return int64(mem.RoundUp(st.size)), st.kind
	}
	if st.kind == mem.Allocated {
		return 0, st.kind
	}
	return int64(st.size), st.kind
}

// install gives the storage a block that is charged to from.
func (st *Storage) install(b *mem.Block, from *mem.Account) {
	st.block, st.data = b, b.Data()
	from.Move(st.payer, mem.Allocated, int64(b.Size()))
	st.watch(b.Size())
}

func (st *Storage) watch(by int) {
	if st.watcher != nil {
		st.watcher.Changed(int64(by))
	}
}

func (st *Storage) dropMemory() {
	if st.adopted || len(st.attached) > 0 {
		st.dropHandles()
	}
	if st.kind != mem.Allocated {
		st.payer.Count(st.kind, -int64(st.size))
	} else if st.block != nil && (st.shared == nil || st.leaveSharedBlock()) {
		st.watch(-st.block.Size())
		st.payer.Free(st.block)
	}
	if st.mapping != nil {
		st.mapping.Release()
	}
	if st.oldFile != nil {
		st.oldFile.Release()
	}
	st.block, st.data = nil, nil
}

func (st *Storage) inFile() bool { return st.mapping != nil && st.mapping.IsFile() }

// leaveFile moves a storage out of a mapped file, where written values would not be safe,
// and keeps it outside budgets. The file stays mapped, for the operation that is about to
// write and for native handles, which may both still point into it.
func (st *Storage) leaveFile() error {
	if !st.inFile() || st.size == 0 {
		return nil
	}
	moved, err := mem.NewCopy(nil, st.size)
	if err != nil {
		return err
	}
	copy(moved.Bytes, st.bytes())
	st.oldBytes = st.bytes()
	st.oldFile, st.mapping, st.data = st.mapping, moved, unsafe.Pointer(&moved.Bytes[0])
	return nil
}

func lockBoth(a, b *Storage) {
	if a.id > b.id {
		a, b = b, a
	}
	a.mu.Lock()
	b.mu.Lock()
}
