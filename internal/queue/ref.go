package queue

import (
	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/internal/mem"
)

// A Ref is a handle's reference to a storage. The references decide which account pays for it: the
// one that allocated it, until its last handle leaves, and then the owner of the oldest handle left.
type Ref struct {
	link    list.Link[*Ref]
	account *mem.Account
}

// Attach adds a reference from an account, which the caller keeps alive until Detach.
func (st *Storage) Attach(r *Ref, account *mem.Account) {
	account = account.In(st.Space())
	r.account = account
	st.refs.Add(&r.link, r)
	st.joinedBy(account)
	if account == st.payer {
		st.payerRefs++
	} else if st.payerRefs == 0 {
		st.choosePayer()
	}
}

// Detach removes a reference. Follow it with UnlockOrFree.
func (st *Storage) Detach(r *Ref) {
	st.refs.Remove(&r.link)
	st.left(r.account)
	r.account = nil
	if st.refs.Len() > 0 || st.uses.Len() == 0 {
		return
	}
	st.endPending()
	if q := st.uses.Last().Item.node.queue; q != nil && st.shared == nil && st.isMade() {
		st.markQueueOnly(q)
	}
}

// Depends reports whether the program could notice the removal of r: if the charge would move to
// another account, or a View might lose the memory sooner.
func (st *Storage) Depends(r *Ref) bool {
	if r.account == st.payer && st.payerRefs == 1 && st.refs.Len() > 1 {
		return true
	}
	return st.hasWeakRefs() && st.countRefs(r.account) == 1
}

// IsShared reports whether the storage has several references, or Go code can see its memory.
func (st *Storage) IsShared() bool { return st.refs.Len() > 1 || st.Exposed() }

// FreedWith returns about how many bytes go when the storage loses one reference.
func (st *Storage) FreedWith() int64 {
	if st.refs.Len() > 1 || st.uses.Len() > 0 {
		return 0
	}
	bytes, _ := st.Occupied()
	return bytes
}

// Occupied returns the bytes of ebb's memory that the elements take by now, and whether
// budgets count them. It leaves out the room to grow into, which may be as much again.
func (st *Storage) Occupied() (bytes int64, charged bool) {
	if !st.isMade() || st.kind == mem.Borrowed {
		return 0, false
	}
	return int64(mem.RoundUp(st.size)), st.kind == mem.Allocated
}

func (st *Storage) endPending() {
	if st.pendingIn != nil {
		st.pendingIn.pending.Add(-int64(st.size))
		st.pendingIn = nil
	}
}

// Payer returns the account that is charged for the storage.
func (st *Storage) Payer() *mem.Account { return st.payer }

// Transfer gives a reference to another account.
func (st *Storage) Transfer(r *Ref, to *mem.Account) {
	from, to := r.account, to.In(st.Space())
	st.joinedBy(to)
	if r.account = to; to == st.payer {
		st.payerRefs++
	}
	st.left(from)
}

func (st *Storage) joinedBy(account *mem.Account) {
	if st.refsBy != nil {
		st.refsBy[account]++
	}
}

func (st *Storage) left(account *mem.Account) {
	if st.refsBy != nil {
		if st.refsBy[account]--; st.refsBy[account] == 0 {
			delete(st.refsBy, account)
		}
	}
	if account != st.payer {
		return
	}
	if st.payerRefs--; st.payerRefs == 0 && st.refs.Len() > 0 {
		st.choosePayer()
	}
}

func (st *Storage) choosePayer() {
	old, payer := st.payer, st.refs.First().Item.account
	st.payerRefs = int32(st.countRefs(payer))
	payer.Retain()
	if st.shared != nil {
		st.shared.mu.Lock()
	}
	if st.shared == nil || st.shared.members.First() == &st.member {
		bytes, kind := st.capacity()
		old.Move(payer, kind, bytes)
	}
	st.payer = payer
	if st.shared != nil {
		st.shared.mu.Unlock()
	}
	old.Release()
}

// When many scopes share one storage, the payer may change often, and each change counts the
// references. After a few long counts, the storage keeps a table of them.
const (
	manyRefs       = 64
	mostLongCounts = 8
)

func (st *Storage) countRefs(account *mem.Account) (count int) {
	if st.refsBy == nil && st.refs.Len() > manyRefs {
		if st.longCounts++; st.longCounts > mostLongCounts {
			st.refsBy = map[*mem.Account]int{}
			for r := range st.refs.All {
				st.refsBy[r.account]++
			}
		}
	}
	if st.refsBy != nil {
		return st.refsBy[account]
	}
	for r := range st.refs.All {
		if r.account == account {
			count++
		}
	}
	return count
}
