package queue

import (
	"math/bits"
	"sync"

	"github.com/ebbml/ebb/internal/op"
)

// A chain is consecutive nodes of a queue that an engine runs as one fused operation. Only the last
// result can be seen from outside, so only that one gets memory. All the results have one size, so a
// chain never holds more than its first node would by itself.
type chain struct {
	engine op.Fuser
	nodes  []*Node
	ends   uint // has bit i set if the first i nodes are a chain too
	links  [op.MaxChain]op.Link
	room   [op.MaxChain]*Node
}

var chains = sync.Pool{New: func() any { return new(chain) }}

// runFrom runs n, which has left the queue, and maybe some of its successors up to a
// position. It returns how many nodes ran. They fail together or not at all.
func (q *Queue) runFrom(n *Node, through uint64) (count int, err error) {
	n.await()
	if n.needed {
		n.owner.Expect(n.newBytes())
	} else {
		// Freeing orphans before their results pile up lets those be fused and reused.
		n.owner.Expect(max(n.newBytes(), q.pending.Load()))
	}
	engine := n.fuser(through)
	if engine == nil {
		return 1, n.run()
	}
	c := chains.Get().(*chain)
	defer chains.Put(c)
	if c.gather(engine, n, through); !c.place() {
		return 1, n.run()
	}
	q.mu.Lock()
	q.remove(c.nodes[1], c.nodes[len(c.nodes)-1])
	q.mu.Unlock()
	if err = c.execute(); err != nil {
		err = n.owner.Explain(n, err)
	}
	for _, m := range c.nodes {
		m.finish(err)
	}
	return len(c.nodes), err
}

// fuser returns n's engine if n may start a chain. The nodes up to position through were queued
// before n started, and cannot change while it runs.
func (n *Node) fuser(through uint64) op.Fuser {
	engine, ok := n.owner.Engine().(op.Fuser)
	if !ok || !n.hasSuccessor(through) || n.next.roleOn(engine) != op.Following || n.roleOn(engine) == op.Alone {
		return nil
	}
	// A node that is sure to fail runs alone, so that the error is its own.
	if n.Call.Out[0].Len() == 0 || n.inputError() != nil || n.owner.Cancelled() != nil {
		return nil
	}
	return engine
}

// hasSuccessor reports whether the node that was queued right after n is still there,
// and is not past a position.
func (n *Node) hasSuccessor(through uint64) bool {
	return n.position < through && !n.gapAfter
}

func (n *Node) roleOn(engine op.Fuser) op.Role {
	if len(n.Call.Out) != 1 || n.unchecked || n.uses[len(n.Call.In)].role != producing {
		return op.Alone
	}
	return engine.Role(&n.Call)
}

// gather takes as many successors of n as it can, and notes where a chain could end.
func (c *chain) gather(engine op.Fuser, n *Node, through uint64) {
	c.engine, c.nodes, c.ends = engine, c.room[:0], 0
	c.add(n)
	var reach uint64 // the position of the last reader of any result so far
	for m := n; m.hasSuccessor(through) && len(c.nodes) < op.MaxChain && c.admits(m.next); m = m.next {
		last, private := m.output(0).lastUseIn(n.queue)
		if !private || !c.add(m.next) {
			return
		}
		if reach = max(reach, last); reach <= m.next.position {
			c.ends |= 1 << len(c.nodes)
		}
	}
}

// admits reports whether m could run now, and is cancelled by the same contexts as the first node. A
// node that is not contended waits only for its own queue.
func (c *chain) admits(m *Node) bool {
	first := c.nodes[0]
	if m.contended || m.roleOn(c.engine) != op.Following {
		return false
	}
	out, like := &m.Call.Out[0], &first.Call.Out[0]
	return out.DType == like.DType && out.Len() == like.Len() && m.owner.CancelsWith(first.owner) && m.inputError() == nil
}

// lastUseIn returns the position of the storage's last use, and whether nothing can
// ever see it but the nodes that are in q now. It takes the lock itself.
func (st *Storage) lastUseIn(q *Queue) (position uint64, private bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.onlyQueued() || st.mixed || st.queue != q {
		return 0, false
	}
	return st.uses.Last().Item.node.position, true
}

// add appends m, unless it reads a result of the chain in part or out of order.
func (c *chain) add(m *Node) bool {
	link := op.Link{Call: &m.Call, From: [2]int{op.Outside, op.Outside}}
	for k := range m.Call.In {
		u, in := &m.uses[k], &m.Call.In[k]
		for i, earlier := range c.nodes {
			if u.storage == earlier.output(0) {
				if u.offset != 0 || !in.IsDense() {
					return false
				}
				link.From[k] = i
			}
		}
		in.Data = u.address()
	}
	c.links[len(c.nodes)] = link
	c.nodes = append(c.nodes, m)
	return true
}

// place picks the longest chain whose result it can find memory for. If it reports false, no node
// has changed.
func (c *chain) place() bool {
	for c.ends != 0 {
		length := bits.Len(c.ends) - 1
		c.nodes, c.ends = c.nodes[:length], c.ends&^(1<<length)
		last := c.nodes[length-1]
		last.fused = c.nodes
		assign := last.assignment(0)
		if last.forward(0, assign) || assign == nil && (c.overwriteInput() || last.tryAllocate(0, 0)) {
			return true
		}
		// By itself, the last node may still reach its destination with no copy.
		if last.fused = nil; assign == nil {
			break
		}
	}
	return false
}

func (c *chain) overwriteInput() bool {
	for _, m := range c.nodes {
		if c.nodes[len(c.nodes)-1].overwriteInput(0, m) {
			return true
		}
	}
	return false
}

func (c *chain) execute() (err error) {
	defer catchFault(&err)
	links := c.links[:len(c.nodes)]
	if last := c.nodes[len(c.nodes)-1]; last.owner.Account().Space() != nil {
		for _, m := range c.nodes {
			last.inheritChecks(m)
			m.Count(true)
		}
	}
	if c.engine.Role(links[0].Call) == op.Leading {
		links[0].Out[0].Data = links[len(links)-1].Out[0].Data
	}
	return c.engine.RunChain(links)
}
