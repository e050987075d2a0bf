package mem

import (
	"sync/atomic"

	"github.com/ebbml/ebb/internal/pace"
)

// A Kind says where bytes came from.
type Kind uint8

// The kinds. Only allocated bytes count towards peaks and limits.
const (
	Allocated Kind = iota
	Mapped
	Borrowed
)

// A Holder is what an account counts for: a scope.
type Holder interface {
	Describe() string
	// Idle is called when the last reference has gone. The account may be
	// opened again afterwards.
	Idle()
}

// An Account counts the bytes that one holder and its descendants have. It is
// kept by references: from its holder, its children, and whatever is charged to it.
type Account struct {
	Holder      Holder
	parent      *Account
	depth       int
	independent bool
	budget      *budget // the nearest, which may be an ancestor's
	refs        atomic.Int64
	spaceState

	held, peak       atomic.Int64 // allocated bytes; held includes the credit of descendants
	mapped, borrowed atomic.Int64
	creditState
	// These leave out independent descendants until those are idle.
	totals [numTotals]atomic.Int64
}

// A Total is something that an account adds up.
type Total uint8

// The totals.
const (
	Copied Total = iota // bytes
	Allocations
	NativeOps
	FallbackOps
	numTotals
)

// Process is the ancestor of every account on the host, and is never idle.
var Process = new(Account)

// Open starts an unused or idle account under parent, with one reference. An
// independent account is one whose goroutines should not contend with others.
func (a *Account) Open(parent *Account, independent bool) {
	parent.Retain()
	a.parent, a.depth, a.budget, a.independent = parent, parent.depth+1, parent.budget, independent
	a.forgetOthers()
	reset(&a.peak)
	for i := range a.totals {
		reset(&a.totals[i])
	}
	a.refs.Store(1)
}

func reset(count *atomic.Int64) {
	if count.Load() != 0 {
		count.Store(0)
	}
}

// Depth returns the number of ancestors.
func (a *Account) Depth() int { return a.depth }

// IsWithin reports whether a is outer or a descendant of it.
func (a *Account) IsWithin(outer *Account) bool {
	for a.depth > outer.depth {
		a = a.parent
	}
	return a == outer
}

// Retain adds a reference to an account that has one.
func (a *Account) Retain() {
	if a = a.onHost(); a != Process {
		a.refs.Add(1)
	}
}

// TryRetain adds a reference unless the account is idle.
func (a *Account) TryRetain() bool {
	for a = a.onHost(); ; {
		refs := a.refs.Load()
		if refs == 0 {
			return false
		}
		if a.refs.CompareAndSwap(refs, refs+1) {
			return true
		}
	}
}

// Release drops a reference.
func (a *Account) Release() {
	for a = a.onHost(); a != Process && a.refs.Add(-1) == 0; {
		if Checked {
			a.checkIdle()
		}
		parent := a.parent
		if a.independent {
			a.endCredit()
			for total := range numTotals {
				parent.Tally(total, a.Total(total))
			}
		}
		a.Holder.Idle()
		a = parent
	}
}

func (a *Account) checkIdle() {
	Check(a.held.Load()|a.mapped.Load()|a.borrowed.Load() == 0, "an idle account still holds memory")
	for other := range a.OnDevices {
		other.checkIdle()
	}
}

// TryAlloc returns a block whose size is charged to a.
func (a *Account) TryAlloc(bytes int) (*Block, error) {
	size := int64(RoundUp(bytes))
	if err := a.TryCharge(size); err != nil {
		return nil, err
	}
	b, err := a.space.Alloc(bytes)
	if err != nil {
		a.Uncharge(size)
	}
	return b, err
}

// TryCharge counts one allocation, here or in an engine, if every limit allows it.
func (a *Account) TryCharge(size int64) error {
	err := a.charge(size)
	if err == nil {
		a.Tally(Allocations, 1)
	}
	return err
}

func (a *Account) charge(size int64) error {
	if err := a.budget.take(size); err != nil {
		return err
	}
	if !a.grow(size) {
		a.budget.add(-size, nil)
		return a.space.refusal(size)
	}
	return nil
}

// Tally adds to a total of a and its ancestors, up to an independent one.
func (a *Account) Tally(total Total, n int64) {
	for ; a != nil && n != 0; a = a.parent {
		if a.totals[total].Add(n); a.independent {
			return
		}
	}
}

// Total returns what was tallied for a and its descendants, other than the
// independent ones that are not yet idle.
func (a *Account) Total(total Total) int64 { return a.totals[total].Load() }

// Free frees a block that is charged to a.
func (a *Account) Free(b *Block) {
	size := int64(b.size)
	b.Free()
	a.Uncharge(size)
}

// Uncharge is the reverse of Charge.
func (a *Account) Uncharge(size int64) {
	a.shrink(size)
	a.budget.add(-size, nil)
}

// Count adds to the mapped or borrowed bytes.
func (a *Account) Count(kind Kind, bytes int64) {
	for ; a != nil; a = a.parent {
		a.counter(kind).Add(bytes)
	}
}

// Move charges bytes to another account instead. It is never refused, since
// the memory exists already: a budget that it overdraws refuses later requests.
func (a *Account) Move(to *Account, kind Kind, bytes int64) {
	if a == to || bytes == 0 {
		return
	}
	if kind == Allocated {
		a.budget.move(to.budget, bytes)
	}
	for a != to {
		if a.depth >= to.depth {
			a.counter(kind).Add(-bytes)
			a = a.parent
		} else {
			if held := to.counter(kind).Add(bytes); kind == Allocated {
				to.notePeak(held)
			}
			to = to.parent
		}
	}
}

func (a *Account) counter(kind Kind) *atomic.Int64 {
	switch kind {
	case Mapped:
		return &a.mapped
	case Borrowed:
		return &a.borrowed
	}
	return &a.held
}

// grow adds to a and its ancestors, unless that would pass the limit of their space.
func (a *Account) grow(bytes int64) bool {
	if a.parent == nil {
		return a.growRoot(bytes)
	}
	if !a.spendCredit(bytes) && !a.parent.grow(bytes) {
		return false
	}
	a.notePeak(a.held.Add(bytes))
	return true
}

func (a *Account) growRoot(bytes int64) bool {
	for {
		held := a.held.Load()
		if bytes > a.space.allowance()-held {
			if held = a.Live(); bytes > a.space.allowance()-held {
				return false
			}
		}
		if a.held.CompareAndSwap(held, held+bytes) {
			a.notePeak(held + bytes)
			return true
		}
	}
}

func (a *Account) shrink(bytes int64) {
	for ; a != nil; a = a.parent {
		held := a.held.Add(-bytes)
		Check(held >= 0, "an account holds less than nothing")
		if a.independent {
			a.addCredit(bytes)
			return
		}
	}
}

func (a *Account) notePeak(held int64) {
	if held <= a.peak.Load() {
		return
	}
	if a.creditorsBelow.Load() > 0 {
		held = a.Live()
	}
	// A reused token can hide an orphan from collection, so stop reusing them as a budget fills.
	if limit, ok := a.Budget(); ok && held > max(limit/4, a.peak.Load()) {
		pace.PauseTokenReuse()
	}
	for peak := a.peak.Load(); held > peak && !a.peak.CompareAndSwap(peak, held); {
		peak = a.peak.Load()
	}
}

// Live returns the allocated bytes that a and its descendants hold.
func (a *Account) Live() int64 {
	if a.creditorsBelow.Load() > 0 {
		reclaimCredit()
	}
	return a.held.Load()
}

// Peak returns the most that Live has been.
func (a *Account) Peak() int64 { return a.peak.Load() }

// External returns the mapped or borrowed bytes that a and its descendants hold.
func (a *Account) External(kind Kind) int64 { return a.counter(kind).Load() }

// Room returns about how much more could be allocated now.
func (a *Account) Room() int64 {
	return min(a.space.allowance()-a.space.Root().held.Load(), a.budget.room())
}

// SharesBudget reports whether the same budgets limit both accounts.
func (a *Account) SharesBudget(other *Account) bool { return a.budget == other.budget }
