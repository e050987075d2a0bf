package mem

import (
	"sync"
	"sync/atomic"
)

// Credit spares an independent account from writing to its ancestors' counters on every allocation,
// where it would contend with its siblings. The account keeps what it frees as credit, which its
// ancestors go on counting as held, and spends that first. An ancestor takes all credit back before
// it reports a figure, raises its peak or refuses a request, so those stay exact.
type creditState struct {
	credit         atomic.Int64
	listed         atomic.Bool
	index          int          // in creditors.accounts
	creditorsBelow atomic.Int32 // descendants that are listed
}

// creditors lists the accounts that may have credit.
var creditors struct {
	sync.Mutex
	accounts []*Account
}

func (a *Account) spendCredit(bytes int64) bool {
	for {
		credit := a.credit.Load()
		if credit < bytes {
			return false
		}
		if a.credit.CompareAndSwap(credit, credit-bytes) {
			return true
		}
	}
}

func (a *Account) addCredit(bytes int64) {
	a.credit.Add(bytes)
	if a.listed.Load() {
		return
	}
	creditors.Lock()
	defer creditors.Unlock()
	if a.listed.Swap(true) {
		return
	}
	a.index = len(creditors.accounts)
	creditors.accounts = append(creditors.accounts, a)
	for up := a.parent; up != nil; up = up.parent {
		up.creditorsBelow.Add(1)
	}
}

func reclaimCredit() {
	creditors.Lock()
	defer creditors.Unlock()
	for len(creditors.accounts) > 0 {
		creditors.accounts[len(creditors.accounts)-1].returnCredit()
	}
}

func (a *Account) endCredit() {
	creditors.Lock()
	defer creditors.Unlock()
	if a.listed.Load() {
		a.returnCredit()
	}
}

// returnCredit needs the lock on creditors.
func (a *Account) returnCredit() {
	last := len(creditors.accounts) - 1
	moved := creditors.accounts[last]
	creditors.accounts[a.index], moved.index = moved, a.index
	creditors.accounts[last] = nil
	creditors.accounts = creditors.accounts[:last]

	a.listed.Store(false)
	credit := a.credit.Swap(0)
	for up := a.parent; up != nil; up = up.parent {
		up.held.Add(-credit)
		up.creditorsBelow.Add(-1)
	}
}
