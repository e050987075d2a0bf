package queue

import (
	"cmp"
	"unsafe"

	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// An Access lets Go code read or write some of a storage's bytes, in order with the operations on it.
// Later operations wait for it, so no user code may run before End.
type Access struct {
	Bytes []byte
	node  *Node
	// On a device, Bytes lie in copied, and go back to target if that is not nil.
	space  *mem.Space
	copied *mem.Block
	target unsafe.Pointer
	known  []byte // all of the storage, if the host remembers it
}

// An Intent says what Go code will do with the bytes of an Access.
type Intent uint8

// The intents.
const (
	Read Intent = iota
	Update
	Overwrite // all of them, without looking
)

// Begin waits until the earlier operations that conflict with the intent have run, and runs
// their queues if need be. It takes over a hold, and takes the lock itself. After an error there is
// no Access to end.
func (st *Storage) Begin(intent Intent, offset, size int) (Access, error) {
	r := writing
	if intent == Read {
		r = reading
	}
	return st.begin(r, intent, offset, size)
}

func (st *Storage) begin(r role, intent Intent, offset, size int) (Access, error) {
	n := nodes.Get().(*Node)
	// The operation code is arbitrary, but must not be Copy, which would look like an assignment.
	n.Call.Op, n.uses = op.Fill, append(n.uses, use{storage: st, role: r})
	n.link(nil)
	n.await()
	err := st.err
	if err == nil && r != reading {
		err = st.unshare()
	}
	st.mu.Lock()
	a := Access{node: n, space: st.Space()}
	if err == nil {
		a.known = st.remembered()
	}
	st.mu.Unlock()
	if err == nil {
		err = a.open(st, intent, offset, size)
	}
	if err != nil {
		a.target = nil
		_ = a.End() // it has nothing to write back
		return Access{}, err
	}
	return a, nil
}

// open sets Bytes.
func (a *Access) open(st *Storage, intent Intent, offset, size int) (err error) {
	switch {
	case a.space == nil:
		a.Bytes = st.bytes()[offset:][:size]
		return nil
	case size == 0:
		err = a.space.Err()
	case st.mirror() != nil:
		a.Bytes = st.mirror()[offset:][:size]
	case intent == Overwrite:
		a.copied, err = mem.Alloc(size)
	case a.known != nil && a.space.Err() == nil:
		if a.copied, err = mem.Alloc(size); err == nil {
			copy(a.copied.Bytes(), a.known[offset:][:size])
		}
	default:
		a.copied, err = download(a.space, unsafe.Add(st.data, offset), size)
	}
	if a.copied != nil {
		if a.Bytes = a.copied.Bytes()[:size]; intent != Read {
			a.target = unsafe.Add(st.data, offset)
		}
	}
	if err == nil && st.remote != nil {
		err = st.remote.checks.Wait()
	}
	return err
}

func (st *Storage) bytes() []byte {
	if st.data == nil {
		return nil
	}
	return unsafe.Slice((*byte)(st.data), st.size)
}

// End lets later operations go on. It fails only if a device does not take what was written.
func (a Access) End() (err error) {
	if a.target != nil {
		err = a.space.Upload(a.target, a.Bytes)
	}
	if a.copied != nil {
		a.copied.Free()
	}
	a.node.unlink(nil)
	a.node.recycle()
	return err
}

// Pin waits as Begin does for a write, then keeps all the bytes where they are, and
// exposed, until Unpin. On a device they are a copy, which operations keep current. It also
// returns Traced.
func (st *Storage) Pin() (bytes []byte, traced bool, err error) {
	a, err := st.begin(pinning, Read, 0, st.size)
	if err != nil {
		return nil, false, err
	}
	st.mu.Lock()
	st.pins++
	st.bound = 0
	if a.copied != nil {
		st.remote, a.copied = &remote{mirror: a.copied}, nil
	}
	traced = st.Traced
	st.mu.Unlock()
	return a.Bytes, traced, a.End()
}

// Unpin ends a pin. It takes the lock itself, and fails as End does.
func (st *Storage) Unpin(changed bool) error {
	st.mu.Lock()
	if changed {
		st.version++
	}
	if st.mirror() == nil {
		st.pins--
		st.UnlockOrFree()
		return nil
	}
	st.holds++
	st.mu.Unlock()
	a, err := st.begin(pinning, Read, 0, st.size)
	st.mu.Lock()
	if st.pins--; err != nil {
		st.UnlockOrFree()
		return err
	}
	if st.pins == 0 {
		// Even if the pin has changed nothing in the end, operations may have sent what it held meanwhile.
		a.target, a.copied, st.remote = st.data, st.remote.mirror, nil
	}
	st.mu.Unlock()
	return a.End()
}

// Settled returns the bytes if no operation is pending that conflicts, so that they can be used as
// long as the storage stays locked. It is a shortcut for single elements.
func (st *Storage) Settled(write bool) ([]byte, bool) {
	if !st.IsReadable() || write && (st.uses.Len() > 0 || !st.ownsBlock() || st.inFile()) {
		return nil, false
	}
	if write {
		st.version++
		st.bound = 0
	}
	return st.bytes(), true
}

// InspectInput calls f with the values of input i of a node that is being built. If limit is not 0
// and the values are known to be indices below it, it neither calls f nor waits for them.
func (n *Node) InspectInput(i, limit int, f func(bytes []byte) error) error {
	u := &n.uses[i]
	if u.isBelow(limit) {
		return nil
	}
	u.storage.mu.Lock()
	u.storage.holds++
	u.storage.mu.Unlock()
	a, err := u.storage.Begin(Read, u.offset, u.storage.size-u.offset)
	if err != nil {
		return nil // the node passes that error on when it runs
	}
	return cmp.Or(f(a.Bytes), a.End())
}

func (u *use) isBelow(limit int) bool { return u.bound > 0 && u.bound <= limit }

// SetBound notes that every element of a storage that nothing else can reach yet, or whose Access
// to write is open, is an index below bound. 0 says nothing. It takes the lock itself.
func (st *Storage) SetBound(bound int) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.writes <= 1 && st.pins == 0 {
		st.bound = bound
	}
}

// A WeakRef refers to a storage without keeping it alive. Each open View has one. The storage's lock
// guards it.
type WeakRef struct {
	// BeforeFree is called just before the bytes are freed. The weak references to one
	// storage get the same Remains, through which they can share what they copy.
	BeforeFree func(*Remains)
	// Dropped reports whether the program can no longer reach the reference.
	Dropped func() bool
	link    list.Link[*WeakRef]
	open    bool
}

// Remains are a storage that is about to be freed.
type Remains struct {
	// Copies holds the elements that weak references have copied from it.
	Copies  map[Part][]byte
	storage *Storage
}

// Read calls f with some of the bytes.
func (r *Remains) Read(offset, size int, f func([]byte)) error {
	if r.storage.err != nil {
		return r.storage.err
	}
	a := Access{space: r.storage.Space()}
	err := a.open(r.storage, Read, offset, size)
	if err == nil {
		f(a.Bytes)
	}
	if a.copied != nil {
		a.copied.Free()
	}
	return err
}

// A Part is some elements of a storage.
type Part struct {
	Layout op.Layout
	Offset int
}

// Open points the reference at a locked storage.
func (m *WeakRef) Open(st *Storage) {
	st.weakRefs.Add(&m.link, m)
	m.open = true
}

// IsOpen reports whether the storage that m was opened on is still there.
func (m *WeakRef) IsOpen() bool { return m.open }

// Close removes the reference from the locked storage that it was opened on.
func (m *WeakRef) Close(st *Storage) {
	if m.open {
		st.weakRefs.Remove(&m.link)
		m.open = false
	}
}

// hasWeakRefs reports whether the storage has a weak reference in use. It closes the dropped ones
// that it meets.
func (st *Storage) hasWeakRefs() bool {
	for st.weakRefs.Len() > 0 && st.weakRefs.First().Item.Dropped() {
		st.weakRefs.First().Item.Close(st)
	}
	return st.weakRefs.Len() > 0
}

func (st *Storage) closeWeakRefs() {
	remains := &Remains{map[Part][]byte{}, st}
	for st.weakRefs.Len() > 0 {
		m := st.weakRefs.First().Item
		m.BeforeFree(remains)
		m.Close(st)
	}
}
