// Package queue runs operations on storage, at once or later, and chooses which
// buffer each result goes into.
//
// A Node is one operation. It joins the list of uses of all its storages in one
// atomic step, which puts every node in a single order. Before it runs, it waits
// for the earlier uses that conflict with it, running their queues if need be.
// It never waits for a later one, so nothing can deadlock. Neighbours in a queue whose
// values nothing else sees may run as one chain.
//
// Locks nest in this order: storages by id, then a sharedBlock or a queue, then those
// of package mem. None is held here while a kernel, another queue or user code runs.
package queue

import (
	"sync"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/mem"
)

// While a queue waits, it holds its nodes and the storage that only they keep alive. If it runs
// early, it must allocate every result that still has a handle, though that might have been a
// temporary. A queue is long once the first cost outweighs the second.
const (
	nodeBytes    = 2048
	minLongBytes = 1024 * nodeBytes
	maxQueueOnly = 64 << 20
	// When a queue reaches this length, and each time that it doubles, it asks for a collection to
	// release the results that the program has dropped. It then runs if it is long.
	firstCheck   = 6000
	cheapResults = 256 << 10
)

// A Queue holds nodes and runs them, on whichever goroutine first needs them. They run in order,
// except as ahead.go describes. Each node has a position, which counts from 1. A queue may be opened
// again after Close, but positions never restart, so a wait for a node from before that returns at
// once.
type Queue struct {
	mu         sync.Mutex
	progress   sync.Cond
	head, tail *Node
	length     int
	nextCheck  int
	pushed     uint64
	done       uint64 // every node up to this position has run
	started    uint64 // the clock when it last ceased to be empty, or 0 with no budget
	running    bool
	closed     bool
	ranEarly   bool
	// These belong to whoever is running; see ahead.go.
	needed []*Node
	kept   int64

	pending   atomic.Int64 // bytes of the queued results that have handles
	queueOnly atomic.Int64 // bytes that have no handle, and that only this queue keeps alive
	newInputs atomic.Int64 // bytes that were allocated after it started, and that it uses
	failures  atomic.Uint64
}

// Open readies a queue that nobody pushes to.
func (q *Queue) Open() {
	q.mu.Lock()
	q.progress.L, q.closed, q.ranEarly = &q.mu, false, false
	q.mu.Unlock()
}

// Close runs what is queued. A node that another goroutine pushes later runs at once.
func (q *Queue) Close() {
	q.mu.Lock()
	q.closed = true
	q.runLocked(q.pushed)
	q.mu.Unlock()
}

// Flush runs what is queued.
func (q *Queue) Flush() {
	q.mu.Lock()
	q.runLocked(q.pushed)
	q.mu.Unlock()
}

// FlushIfLong runs what is queued if it has grown long, or if it keeps memory that
// the account is about to need.
func (q *Queue) FlushIfLong(a *mem.Account) {
	q.mu.Lock()
	if q.outweighsResults(int64(q.length)*nodeBytes+q.queueOnly.Load()) || q.keepsMemory(a) {
		q.runLocked(q.pushed)
	}
	q.mu.Unlock()
}

func (q *Queue) outweighsResults(waiting int64) bool {
	return waiting >= max(q.pending.Load(), minLongBytes)
}

// Pending returns the bytes of the queued results that have handles. q may be nil.
func (q *Queue) Pending() int64 {
	if q == nil {
		return 0
	}
	return q.pending.Load()
}

// Position returns the position of the latest node. The first is 1.
func (q *Queue) Position() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.pushed
}

// Failures returns the number of nodes that have failed.
func (q *Queue) Failures() uint64 { return q.failures.Load() }

// Push queues n, which the caller must not touch again.
func (q *Queue) Push(n *Node) {
	owner := n.owner
	if due := n.link(q); !due {
		return
	}
	owner.BeforeEarlyRun(q.pending.Load())
	q.mu.Lock()
	if q.closed || int64(q.length)*nodeBytes >= q.pending.Load() {
		q.ranEarly = true
		q.runLocked(q.pushed)
	}
	q.nextCheck = 2 * q.length
	q.mu.Unlock()
}

// add reports whether the queue may have to run now.
func (q *Queue) add(n *Node) (due bool) {
	q.mu.Lock()
	q.pushed++
	q.length++
	n.position, n.prev = q.pushed, q.tail
	if q.tail == nil {
		q.head = n
		q.start(n.owner.Account())
	} else {
		q.tail.next = n
		q.countNewInputs(n)
	}
	q.tail = n
	// Once a region's queue has had to run early, it may as well stay short.
	due = q.closed || q.length >= max(firstCheck, q.nextCheck) || q.ranEarly && q.length >= firstCheck/8 && q.pending.Load() <= cheapResults
	q.mu.Unlock()
	return due
}

func (q *Queue) runLocked(through uint64) {
	if q.queueOnly.Load() >= minLongBytes {
		// Live takes back the accounts' credit, so that package pace sees how much was freed.
		defer mem.Process.Live()
	}
	for q.done < through {
		if q.running {
			q.progress.Wait()
			continue
		}
		q.running = true
		q.runNode(q.head, through)
		q.running = false
		q.progress.Broadcast()
	}
}

// runNode runs n and maybe some of its successors up to a position, and returns how many
// ran. It needs q locked and running, and unlocks it meanwhile.
func (q *Queue) runNode(n *Node, through uint64) int {
	q.remove(n, n)
	q.mu.Unlock()
	count, err := q.runFrom(n, through)
	if err != nil {
		q.failures.Add(uint64(count))
	}
	q.mu.Lock()
	if q.length -= count; q.head == nil {
		if q.done, q.kept, q.nextCheck = q.pushed, 0, 0; q.newInputs.Load() != 0 {
			q.newInputs.Store(0)
		}
	} else {
		q.done = q.head.position - 1
	}
	return count
}

// remove takes out the nodes from first to last, and leaves them linked to their successors.
func (q *Queue) remove(first, last *Node) {
	if first.prev == nil {
		q.head = last.next
	} else {
		first.prev.next, first.prev.gapAfter = last.next, true
	}
	if last.next == nil {
		q.tail = first.prev
	} else {
		last.next.prev = first.prev
	}
}
