package mem

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/ebbml/ebb/internal/list"
)

// A waiter wants a whole reservation. Nothing is taken until all of it can be,
// so two half-served requests cannot block each other.
type waiter struct {
	from    *budget
	bytes   int64
	granted chan struct{}
	ticket  uint64             // the order of arrival; 0 once it has left
	link    list.Link[*waiter] // in from.queue
}

// waiting guards the waiters of all budgets. The waiters on one budget all need the same enclosing
// budgets, so only the first of them can be served next, and admit need not visit the rest.
var waiting struct {
	sync.Mutex
	firsts  []*waiter // oldest first
	tickets uint64
	round   uint64 // of admit
	granted uint64
}

// Reserve waits until the budgets that limit a have this much, first come first
// served, and takes it from them. The caller passes it on with SetReserved.
func (a *Account) Reserve(ctx context.Context, bytes int64) error {
	if bytes > a.space.Limit() {
		return a.space.refusal(bytes)
	}
	for b := a.budget; b != nil; b = b.enclosing() {
		if bytes > b.limit {
			return b.refusal(bytes)
		}
	}
	if a.budget == nil {
		return nil
	}
	w := &waiter{from: a.budget, bytes: bytes, granted: make(chan struct{})}
	waiting.Lock()
	w.join()
	admit()
	waiting.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	waiting.Lock()
	defer waiting.Unlock()
	if w.ticket == 0 {
		return nil
	}
	w.leave()
	admit()
	return context.Cause(ctx)
}

// SetReserved is SetBudget with bytes that the parent's Reserve took. They go
// back with EndReservation.
func (a *Account) SetReserved(bytes int64) {
	a.SetBudget(bytes)
	a.budget.reserved = true
}

// EndReservation gives back what the account's reservation, if it has one, is not
// using. The rest follows as it is freed. Call it once.
func (a *Account) EndReservation() {
	if b := a.budget; b != nil && b.owner == a && b.reserved {
		// With the whole limit counted as used, every later change is passed on.
		used := b.used.Add(b.limit) - b.limit
		b.parent.add(used-max(used, b.limit), nil)
	}
}

// Granted returns the number of reservations that have ever been served.
func Granted() uint64 {
	waiting.Lock()
	defer waiting.Unlock()
	return waiting.granted
}

// Waiting returns the number of reservations that wait on the account's own budget.
func (a *Account) Waiting() int {
	if _, ok := a.Budget(); !ok {
		return 0
	}
	return int(a.budget.waiters.Load())
}

func (w *waiter) join() {
	w.count(1)
	waiting.tickets++
	w.ticket = waiting.tickets
	if w.from.queue.Add(&w.link, w); w.link.Prev() == nil {
		waiting.firsts = append(waiting.firsts, w)
	}
}

func (w *waiter) leave() {
	if w.link.Prev() == nil {
		i := w.place()
		waiting.firsts = slices.Delete(waiting.firsts, i, i+1)
		if next := w.link.Next(); next != nil {
			waiting.firsts = slices.Insert(waiting.firsts, next.Item.place(), next.Item)
		}
	}
	w.from.queue.Remove(&w.link)
	w.ticket = 0
	w.count(-1)
}

// place returns where w is in waiting.firsts, or would be.
func (w *waiter) place() int {
	i, _ := slices.BinarySearchFunc(waiting.firsts, w, func(a, b *waiter) int { return cmp.Compare(a.ticket, b.ticket) })
	return i
}

func (w *waiter) count(by int32) {
	for b := w.from; b != nil; b = b.enclosing() {
		b.waiters.Add(by)
	}
}

func (b *budget) wake() {
	if b.waiters.Load() > 0 {
		waiting.Lock()
		defer waiting.Unlock()
		admit()
	}
}

// admit serves the waiters in order. One that must go on waiting holds back only
// those that need the budget that it is short of.
func admit() {
	waiting.round++
	for i := 0; i < len(waiting.firsts); {
		if w := waiting.firsts[i]; w.tryServe() {
			w.leave()
			waiting.granted++
			close(w.granted)
		} else {
			i++
		}
	}
}

func (w *waiter) tryServe() bool {
	for b := w.from; b != nil; b = b.enclosing() {
		if b.shortIn == waiting.round {
			return false
		}
	}
	short := w.from.tryTake(w.bytes)
	if short != nil {
		short.shortIn = waiting.round
	}
	return short == nil
}
