package mem

import (
	"sync"
	"sync/atomic"
)

// A holder has one account for each space in which it or a descendant has held memory. The accounts
// of a space form a tree of their own, with its own budgets. Only the host's account counts
// references, and the others last as long as it does.
type spaceState struct {
	space *Space
	// In the host's account, others heads a list of the others, and spare is one to use again.
	others atomic.Pointer[Account]
	spare  *Account
	host   *Account // of the others
	next   *Account
}

var addingAccount sync.Mutex

// Space returns the space whose bytes the account counts.
func (a *Account) Space() *Space { return a.space }

func (a *Account) onHost() *Account {
	if a.space != nil {
		return a.host
	}
	return a
}

// In returns the holder's account for a space. The caller needs a reference.
func (a *Account) In(s *Space) *Account {
	if a.space == s {
		return a
	}
	return a.onHost().in(s)
}

func (a *Account) in(s *Space) *Account {
	if found := a.Find(s); found != nil {
		return found
	}
	parent := a.parent.in(s)
	addingAccount.Lock()
	defer addingAccount.Unlock()
	if found := a.Find(s); found != nil {
		return found
	}
	added := a.spare
	if a.spare = nil; added == nil {
		added = new(Account)
	}
	*added = Account{Holder: a.Holder, parent: parent, depth: a.depth, budget: parent.budget}
	added.space, added.host, added.next = s, a, a.others.Load()
	a.others.Store(added)
	return added
}

// Find is In for a host's account, but returns nil if it has none in the space yet.
func (a *Account) Find(s *Space) *Account {
	switch {
	case s == nil:
		return a
	case a == Process:
		return &s.root
	}
	other := a.others.Load()
	for other != nil && other.space != s {
		other = other.next
	}
	return other
}

// OnDevices visits the accounts that the holder of a host's account has in other spaces.
func (a *Account) OnDevices(yield func(*Account) bool) {
	if a == Process {
		for _, s := range openSpaces() {
			if !yield(&s.root) {
				return
			}
		}
	}
	for other := a.others.Load(); other != nil && yield(other); {
		other = other.next
	}
}

func (a *Account) forgetOthers() {
	if other := a.others.Load(); other != nil {
		a.spare = other
		a.others.Store(nil)
	}
}
