package mem

import (
	"math"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/list"
)

// A budget limits an account and its descendants. A nil budget limits nothing.
type budget struct {
	owner  *Account
	parent *budget
	limit  int64
	// reserved says that the enclosing budgets count the whole limit as used, and
	// so need to hear only of use beyond it.
	reserved bool
	used     atomic.Int64
	waiters  atomic.Int32 // on it and on the budgets within

	// The lock of waiting guards these.
	queue   list.List[*waiter] // on it
	shortIn uint64             // the last round of admit in which it kept someone waiting
}

// SetBudget limits an account that holds nothing and has no children yet.
func (a *Account) SetBudget(bytes int64) {
	a.budget = &budget{owner: a, parent: a.budget, limit: bytes}
}

// Budget returns the account's own limit, if it has one.
func (a *Account) Budget() (bytes int64, ok bool) {
	if b := a.budget; b != nil && b.owner == a {
		return b.limit, true
	}
	return 0, false
}

// IsBudgeted reports whether any budget limits the account.
func (a *Account) IsBudgeted() bool { return a.budget != nil }

// enclosing returns the next budget that limits what b grants.
func (b *budget) enclosing() *budget {
	if b.reserved {
		return nil
	}
	return b.parent
}

func (b *budget) take(bytes int64) error {
	short := b.tryTake(bytes)
	if short == nil {
		return nil
	}
	for taken := b; taken != short; taken = taken.parent {
		taken.wake()
	}
	return short.refusal(bytes)
}

func (b *budget) refusal(bytes int64) *Refusal {
	return &Refusal{Bytes: bytes, Space: b.owner.space, By: b.owner, Limit: b.limit, Used: b.used.Load()}
}

// tryTake takes from b and the budgets around it, or from none. It returns the
// one that was short.
func (b *budget) tryTake(bytes int64) *budget {
	if b == nil {
		return nil
	}
	for {
		used := b.used.Load()
		if bytes > b.limit-used {
			return b
		}
		if b.used.CompareAndSwap(used, used+bytes) {
			break
		}
	}
	short := b.enclosing().tryTake(bytes)
	if short != nil {
		b.used.Add(-bytes)
	}
	return short
}

// add changes the use of each budget from b up to stop, whatever its limit. It
// returns the change that is left for stop.
func (b *budget) add(bytes int64, stop *budget) int64 {
	for ; b != stop && bytes != 0; b = b.parent {
		used := b.used.Add(bytes)
		if bytes < 0 {
			b.wake()
		}
		if b.reserved {
			bytes = max(used, b.limit) - max(used-bytes, b.limit)
		}
	}
	return bytes
}

// move nets the change for the budgets that b and to have in common, so that
// others never see it counted twice or not at all.
func (b *budget) move(to *budget, bytes int64) {
	common, other := b, to
	for common != other {
		if other == nil || common != nil && common.owner.depth >= other.owner.depth {
			common = common.parent
		} else {
			other = other.parent
		}
	}
	common.add(to.add(bytes, common)+b.add(-bytes, common), nil)
}

func (b *budget) room() int64 {
	room := int64(math.MaxInt64)
	for ; b != nil; b = b.enclosing() {
		room = min(room, b.limit-b.used.Load())
	}
	return room
}
