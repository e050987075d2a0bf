package queue

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/internal/op"
)

// An Access lets Go code read or write a storage's bytes, in order with the operations on it. Later
// operations wait for it, so no user code may run before End.
type Access struct {
	Bytes []byte
	node  *Node
}

// Begin waits until the earlier operations that conflict with a read or write have run, and runs
// their queues if need be. It takes over a hold, and takes the lock itself. After an error there is
// no Access to end.
func (st *Storage) Begin(write bool) (Access, error) {
	if write {
		return st.begin(writing)
	}
	return st.begin(reading)
}

func (st *Storage) begin(r role) (Access, error) {
	n := nodes.Get().(*Node)
	// The operation code is arbitrary, but must not be Copy, which would look like an assignment.
	n.Call.Op, n.uses = op.Fill, append(n.uses, use{storage: st, role: r})
	n.link(nil)
	n.await()
	err := st.err
	if err == nil && r != reading {
		err = st.unshare()
	}
	a := Access{st.bytes(), n}
	if err != nil {
		a.End()
		return Access{}, err
	}
	return a, nil
}

func (st *Storage) bytes() []byte {
	if st.data == nil {
		return nil
	}
	return unsafe.Slice((*byte)(st.data), st.size)
}

// End lets later operations go on.
func (a Access) End() {
	a.node.unlink(nil)
	a.node.recycle()
}

// Pin waits as Begin does for a write, then keeps the bytes where they are, and
// exposed, until Unpin. It also returns Traced.
func (st *Storage) Pin() (bytes []byte, traced bool, err error) {
	a, err := st.begin(pinning)
	if err != nil {
		return nil, false, err
	}
	defer a.End()
	st.mu.Lock()
	defer st.mu.Unlock()
	st.pins++
	st.bound = 0
	return a.Bytes, st.Traced, nil
}

// Unpin ends a pin. It takes the lock itself.
func (st *Storage) Unpin(changed bool) {
	st.mu.Lock()
	if st.pins--; changed {
		st.version++
	}
	st.UnlockOrFree()
}

// Settled returns the bytes if no operation is pending that conflicts, so that they can be used as
// long as the storage stays locked. It is a shortcut for single elements.
func (st *Storage) Settled(write bool) ([]byte, bool) {
	if st.err != nil || st.writes > 0 || write && (st.uses.Len() > 0 || !st.ownsBlock() || st.inFile()) {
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
	if u.bound > 0 && u.bound <= limit {
		return nil
	}
	u.storage.mu.Lock()
	u.storage.holds++
	u.storage.mu.Unlock()
	a, err := u.storage.Begin(false)
	if err != nil {
		return nil // the node passes that error on when it runs
	}
	defer a.End()
	return f(a.Bytes[u.offset:])
}

// A WeakRef refers to a storage without keeping it alive. Each open View has one. The storage's lock
// guards it.
type WeakRef struct {
	// BeforeFree is called with the bytes just before they are freed. The weak references to one
	// storage get the same map, through which they can share what they copy.
	BeforeFree func(bytes []byte, copies Copies)
	// Dropped reports whether the program can no longer reach the reference.
	Dropped func() bool
	link    list.Link[*WeakRef]
	open    bool
}

// Copies holds the elements that weak references have copied from a storage.
type Copies map[Part][]byte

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
	copies := Copies{}
	for st.weakRefs.Len() > 0 {
		m := st.weakRefs.First().Item
		m.BeforeFree(st.bytes(), copies)
		m.Close(st)
	}
}
