package pace

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Refusal is a class of failed requests for memory, to back off from together. It is either all
// those that one Scope refuses, or all those that agree in the other fields.
type Refusal struct {
	Scope       uint64
	Limit, Used int64
	Bytes       int // the bit length of what was asked for
	Storages    int
}

// freeTries returns how many useless collections are allowed before backing off. Requests from
// different scopes may be alike only by chance, so they are allowed more.
func (r Refusal) freeTries() int {
	if r.Limit == 0 {
		return 3
	}
	return 8
}

const (
	leastBackoff = 10 * time.Millisecond
	mostBackoff  = 250 * time.Millisecond
	// After a useless collection, the next waits at least costFactor times as long as it took.
	costFactor  = 20
	maxRefusals = 1024
)

type backoff struct {
	tries int
	pause time.Duration
	until time.Time
}

var refusals = struct {
	sync.Mutex
	backoffs map[Refusal]backoff
}{backoffs: map[Refusal]backoff{}}

// IsBackingOff reports whether collections have just failed, several times in a row, to make room
// for requests like r.
func (r Refusal) IsBackingOff() bool {
	refusals.Lock()
	defer refusals.Unlock()
	b := refusals.backoffs[r]
	return b.tries >= r.freeTries() && time.Now().Before(b.until)
}

// Note records whether a collection freed memory where r was refused, and how long it took.
func (r Refusal) Note(helped bool, took time.Duration) {
	refusals.Lock()
	defer refusals.Unlock()
	if helped {
		delete(refusals.backoffs, r)
		return
	}
	if len(refusals.backoffs) >= maxRefusals {
		clear(refusals.backoffs)
	}
	b, now := refusals.backoffs[r], time.Now()
	if now.Sub(b.until) > time.Second {
		b = backoff{}
	}
	if b.tries++; b.tries >= r.freeTries() {
		b.pause = max(min(2*b.pause, mostBackoff), leastBackoff, costFactor*took)
	}
	b.until = now.Add(b.pause)
	refusals.backoffs[r] = b
}

const (
	minWaitDelay = time.Millisecond
	maxWaitDelay = 10 * time.Second
)

var waitDelay atomic.Int64

// WaitDelay returns how long a reservation waits before a collection looks for orphans that hold its
// memory. It grows while collections find none, as in a server whose requests are just queueing.
func WaitDelay() time.Duration { return time.Duration(waitDelay.Load()) }

// NoteWait records whether a collection let a reservation through, and how long it took.
func NoteWait(helped bool, took time.Duration) {
	next := max(minWaitDelay, 2*took)
	if !helped {
		next = max(min(4*WaitDelay(), maxWaitDelay), costFactor*took)
	}
	waitDelay.Store(int64(next))
}
