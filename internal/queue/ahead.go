package queue

import (
	"cmp"
	"slices"
	"sync"
)

// A read, a check of indices or an operation on a borrowed slice needs only some of
// what is queued. Running those nodes ahead of the others leaves the rest to run when
// their region has dropped its handles.

const (
	// maxSearch bounds the uses that the search for needed nodes visits. Past it, the queue runs in
	// order instead.
	maxSearch = 1 << 14
	// maxKept bounds the bytes of results that ran ahead and now wait for readers that did not. The
	// count restarts when the queue is empty.
	maxKept = 2 << 20
)

// neededLists holds the room for Queue.needed. Every pooled region has a queue, so a list that stayed with
// its queue would have to grow again in each of them.
var neededLists = sync.Pool{New: func() any { return new([]*Node) }}

// runFor runs what the waiter needs from q. Its latest blocker there has the given position.
func (q *Queue) runFor(waiter *Node, position uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running || q.head == nil || q.head.position >= position || q.keepsMemory(q.head.owner.Account()) {
		q.runLocked(position)
		return
	}
	q.running = true
	q.mu.Unlock()
	list := neededLists.Get().(*[]*Node)
	q.needed = *list
	made, ahead := q.findNeeded(waiter, position)
	if ahead {
		q.needed[0].owner.Expect(min(made, q.pending.Load()))
	}
	q.mu.Lock()
	for i := 0; ahead && i < len(q.needed); {
		// Only neighbours can run as a chain.
		last := i
		for last+1 < len(q.needed) && q.needed[last].next == q.needed[last+1] {
			last++
		}
		for through := q.needed[last].position; i <= last; {
			i += q.runNode(q.needed[i], through)
		}
	}
	for i := 0; !ahead && i < len(q.needed); i++ {
		q.needed[i].needed = false
	}
	clear(q.needed)
	*list, q.needed, q.running = q.needed[:0], nil, false
	neededLists.Put(list)
	q.progress.Broadcast()
	if !ahead {
		q.runLocked(position)
	}
}

// findNeeded lists, in order, the nodes of q that the waiter depends on. It returns the bytes of
// their results, and whether they can run before the others. The caller has set q.running.
func (q *Queue) findNeeded(waiter *Node, position uint64) (made int64, ok bool) {
	steps := q.addBlockers(waiter)
	for i := 0; i < len(q.needed); i++ { //nolint:intrange // The list grows meanwhile.
		// A node that waits for another queue may depend, through that queue, on a node that we
		// would skip.
		if q.needed[i].contended || steps > maxSearch {
			return 0, false
		}
		steps += q.addBlockers(q.needed[i])
	}
	for _, n := range q.needed {
		for i := len(n.Call.In); i < len(n.uses); i++ {
			if u := &n.uses[i]; u.role == producing {
				if made += int64(u.storage.size); u.hasSkippedReader(q, position) {
					q.kept += int64(u.storage.size)
				}
			}
		}
	}
	slices.SortFunc(q.needed, func(a, b *Node) int { return cmp.Compare(a.position, b.position) })
	// If memory is tight, run in order: the skipped nodes may free the room that these need.
	return made, len(q.needed) > 0 && q.kept <= maxKept && made <= q.needed[0].owner.Account().Room()/2
}

// addBlockers adds the nodes of q that n must follow directly, and returns how many uses it looked at.
func (q *Queue) addBlockers(n *Node) (steps int) {
	for i := range n.uses {
		u := &n.uses[i]
		u.storage.mu.Lock()
		for l := u.link.Prev(); l != nil && (u.role != reading || u.storage.writes > 0); l = l.Prev() {
			earlier := l.Item
			if steps++; earlier.node == n || earlier.node.queue != q || u.role == reading && earlier.role == reading {
				continue
			}
			if !earlier.node.needed {
				earlier.node.needed = true
				q.needed = append(q.needed, earlier.node)
			}
			if earlier.role != reading {
				break // a write already follows all the earlier uses
			}
		}
		u.storage.mu.Unlock()
	}
	return steps
}

// hasSkippedReader reports whether a node of q before a position uses what u makes, and is not needed.
func (u *use) hasSkippedReader(q *Queue, position uint64) bool {
	u.storage.mu.Lock()
	defer u.storage.mu.Unlock()
	for l := u.link.Next(); l != nil; l = l.Next() {
		if m := l.Item.node; m.queue == q && m.position < position && !m.needed {
			return true
		}
	}
	return false
}
