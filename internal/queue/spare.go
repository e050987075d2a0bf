package queue

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/mem"
)

// A spare is a storage that a scope keeps, with its handle, for the next result of the short path.
// It keeps its block too, but no account is charged for that. Only that scope can reach a spare, so
// it need not be locked.

// NewSpare returns a spare with no block yet.
func NewSpare(payer *mem.Account) *Storage { return newStorage(0, payer, nil) }

// Revive puts a spare back to use with a positive size, and reports whether it could.
func (st *Storage) Revive(size int) bool {
	st.madeAt = clock.Load()
	if st.block != nil && st.block.Size() == mem.RoundUp(size) {
		st.size = size
		return st.payer.TryCharge(int64(st.block.Size())) == nil
	}
	b, err := st.payer.TryAlloc(size)
	if err != nil {
		return false
	}
	if st.block != nil {
		st.block.Free()
	}
	st.size, st.block, st.data = size, b, b.Data()
	return true
}

// CanRetire reports whether a storage that was revived is as it was then, with one
// handle, and is paid for by the given account.
func (st *Storage) CanRetire(payer *mem.Account) bool {
	return st.refs.Len()+int(st.holds+st.pins)+st.weakRefs.Len()+st.uses.Len()+len(st.attached) == 1 &&
		st.payer == payer && st.shared == nil && !st.Traced && !st.IsGradient && st.AssignedIn == 0 && st.Sources.IsEmpty()
}

// Retire makes the storage a spare.
func (st *Storage) Retire() {
	st.block.Poison()
	st.payer.Uncharge(int64(st.block.Size()))
}

// Discard frees a spare, given its reference. It takes the lock itself.
func (st *Storage) Discard(r *Ref) {
	st.mu.Lock()
	if st.block != nil {
		st.block.Free()
		st.block = nil
	}
	st.Detach(r)
	st.UnlockOrFree()
}

// TryLock locks the storage if that needs no waiting.
func (st *Storage) TryLock() bool { return st.mu.TryLock() }

// IsReadable reports whether the bytes are on the host and no write is pending, so that Go can read
// them as long as the storage stays locked.
func (st *Storage) IsReadable() bool { return st.writes == 0 && st.err == nil && st.Space() == nil }

// Data returns the address of a storage that is readable or has just been revived.
func (st *Storage) Data() unsafe.Pointer { return st.data }
