package queue

import (
	"cmp"
	"slices"
	"sync"
)

// link converts the node's holds to uses and adds it to q, if there is one, all in one atomic step.
// It reports whether q may have to run now.
func (n *Node) link(q *Queue) (due bool) {
	locked := n.locked[:0]
	for i := range n.uses {
		if n.uses[i].role != producing {
			locked = append(locked, n.uses[i].storage)
		}
	}
	if len(locked) > 1 {
		slices.SortFunc(locked, func(a, b *Storage) int { return cmp.Compare(a.id, b.id) })
		locked = slices.Compact(locked)
	}
	n.locked, n.queue = locked, q
	for _, st := range locked {
		st.mu.Lock()
	}
	for i := range n.uses {
		u := &n.uses[i]
		u.node = n
		n.contended = u.storage.addUse(u, q) || n.contended
	}
	if q != nil {
		due = q.add(n)
	}
	for _, st := range locked {
		st.mu.Unlock()
	}
	return due
}

// addUse reports whether u may have to wait for a use outside its own queue.
func (st *Storage) addUse(u *use, q *Queue) (contended bool) {
	if st.uses.Len() == 0 {
		st.queue, st.mixed = q, false
	} else if q == nil || q != st.queue {
		st.mixed = true
	}
	contended = st.mixed && (u.role != reading || st.writes > 0)
	st.holds--
	st.uses.Add(&u.link, u)
	if u.role != reading {
		st.writes++
	}
	if u.role == producing && q != nil {
		st.pendingIn = q
		q.pending.Add(int64(st.size))
	}
	if u.role == writing {
		st.version++
		st.bound = 0
		st.takeSources(u)
	}
	return contended
}

// await returns once every earlier use that conflicts with the node has ended.
func (n *Node) await() {
	if !n.contended {
		return
	}
	for i := range n.uses {
		u := &n.uses[i]
		st := u.storage
		st.mu.Lock()
		for earlier := u.blocker(); earlier != nil; earlier = u.blocker() {
			if q, position := earlier.queue, earlier.position; q != nil {
				st.mu.Unlock()
				q.runFor(n, position)
				st.mu.Lock()
			} else {
				if st.finished == nil {
					st.finished = sync.NewCond(&st.mu)
				}
				st.finished.Wait()
			}
		}
		st.mu.Unlock()
	}
}

// blocker returns the latest earlier node that u must follow, or nil.
func (u *use) blocker() *Node {
	if u.storage.writes == 0 {
		return nil
	}
	for l := u.link.Prev(); l != nil; l = l.Prev() {
		if earlier := l.Item; earlier.node != u.node && (u.role != reading || earlier.role != reading) {
			return earlier.node
		}
	}
	return nil
}

// unlink ends the node's uses, which frees each input that it was the last to read.
func (n *Node) unlink(err error) {
	for i := range n.uses {
		u := &n.uses[i]
		st := u.storage
		st.mu.Lock()
		st.uses.Remove(&u.link)
		if u.role != reading {
			st.writes--
		}
		if u.role != reading && st.oldBytes != nil {
			st.oldFile.Evict(st.oldBytes)
			st.oldBytes = nil
		}
		if u.role == producing {
			st.endPending()
		}
		if u.role == writing && st.IsGradient && (err != nil || u.overwritesAll()) {
			st.Incomplete = err != nil
		}
		if err != nil && (u.role == producing || u.role == writing && st.IsSum && st.err == nil) {
			st.err = err
			st.dropMemory()
		}
		if st.finished != nil {
			st.finished.Broadcast()
		}
		st.UnlockOrFree()
	}
}
