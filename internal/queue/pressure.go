package queue

import (
	"sync/atomic"

	"github.com/ebbml/ebb/internal/mem"
)

// A queue keeps its operands alive until it runs. A loop that feeds it new ones, from Go
// or from another scope, must not be able to fill memory that way.

// clock is a logical clock. It shows whether a storage was made after a queue under a budget got its
// first node.
var clock atomic.Uint64

// markQueueOnly notes that the storage has no handle left, and only q keeps it alive.
func (st *Storage) markQueueOnly(q *Queue) {
	st.keptBy = q
	q.queueOnly.Add(int64(st.size))
}

func (st *Storage) endQueueOnly() {
	if st.keptBy != nil {
		st.keptBy.queueOnly.Add(-int64(st.size))
	}
}

// isMade reports whether the storage takes up memory by now. It need not wait for the producer.
func (st *Storage) isMade() bool {
	return st.block != nil || st.adopted || st.kind != mem.Allocated && !st.inFile()
}

// keepsMemory reports whether q alone keeps so much memory alive that it should run now.
func (q *Queue) keepsMemory(a *mem.Account) bool {
	queueOnly := q.queueOnly.Load()
	return queueOnly > 0 && (q.outweighsResults(queueOnly) || queueOnly >= min(a.Room()/4, maxQueueOnly))
}

// start needs q locked.
func (q *Queue) start(a *mem.Account) {
	if q.started = 0; a.IsBudgeted() {
		q.started = clock.Add(1)
	}
}

// countNewInputs counts the inputs of n that were allocated after q started. It needs q and the
// storages of n locked.
func (q *Queue) countNewInputs(n *Node) {
	for i := 0; q.started != 0 && i < len(n.uses); i++ {
		if u := &n.uses[i]; u.storage.madeAt >= q.started && u.link.Prev() == nil && u.role != producing && u.storage.block != nil {
			q.newInputs.Add(int64(u.storage.size))
		}
	}
}

// Relieve runs the queue if that frees much memory. If collecting is set, it also runs it once new
// inputs have taken a third of the room in the budget, since the queue may need the rest.
func (q *Queue) Relieve(a *mem.Account, collecting bool) {
	if newInputs := q.newInputs.Load(); q.keepsMemory(a) || collecting && newInputs > 0 && 2*newInputs >= a.Room() {
		q.Flush()
	}
}

// QueueOnly returns the bytes that only the queue keeps alive, which running it is sure to free. q
// may be nil.
func (q *Queue) QueueOnly() int64 {
	if q == nil {
		return 0
	}
	return q.queueOnly.Load()
}
