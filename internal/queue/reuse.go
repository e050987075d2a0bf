package queue

import (
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// reuse finds memory for output i that needs no allocation, if there is any.
func (n *Node) reuse(i int) bool {
	// A node that runs at once has no successor, and its inputs have handles.
	return n.queue != nil && (n.forward(i, n.assignment(i)) || n.overwriteInput(i, n))
}

// onlyQueued reports whether nothing but operations can see the storage.
func (st *Storage) onlyQueued() bool {
	return st.refs.Len()+int(st.holds+st.pins)+st.weakRefs.Len() == 0
}

// coincide reports whether each element of a has the same address and type as that of b.
func coincide(a, b *op.Array) bool {
	return a.Data == b.Data && a.DType == b.DType && a.SameShape(&b.Layout) && a.SameOrder(&b.Layout)
}

// canWrite reports whether n, and the nodes fused with it, give the right result with output i at an
// address.
func (n *Node) canWrite(i int, data unsafe.Pointer) bool {
	if n.fused == nil {
		return n.keepsInputs(i, data, n.Call.Op.Spec().InPlace)
	}
	inPlace := n.fused[0].Call.Op.Spec().InPlace
	for _, m := range n.fused {
		if !m.keepsInputs(i, data, inPlace) {
			return false
		}
	}
	return true
}

// keepsInputs reports whether output i, at an address, is safe for each input: either the two do not
// overlap, or they coincide and the operation works in place.
func (n *Node) keepsInputs(i int, data unsafe.Pointer, inPlace bool) bool {
	out := n.Call.Out[i]
	out.Data = data
	for i := range n.Call.In {
		if in := &n.Call.In[i]; in.Data != nil && out.Overlaps(in) && (!inPlace || !coincide(&out, in)) {
			return false
		}
	}
	return true
}

// runsWith reports whether m is n, or is fused with it.
func (n *Node) runsWith(m *Node) bool { return m == n || slices.Contains(n.fused, m) }

// assignment returns the assignment that is the only reader of output i, or nil.
func (n *Node) assignment(i int) *Node {
	st := n.output(i)
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.onlyQueued() && st.uses.Len() == 2 {
		// A node behind this one in its queue stays as it is while this one runs.
		if u := st.uses.Last().Item; u.role == reading && u.node.queue == n.queue && u.node.assigns() {
			return u.node
		}
	}
	return nil
}

// forward sends output i straight into the destination of its assignment, if it has one.
func (n *Node) forward(i int, assign *Node) bool {
	if assign == nil || !n.isCertain() {
		return false
	}
	out := &n.Call.Out[i]
	src, dst := &assign.Call.In[0], &assign.Call.Out[0]
	if assign.uses[0].offset != 0 || src.DType != out.DType || src.Len() != out.Len() || !src.IsDense() || !dst.IsDense() {
		return false
	}

	write := &assign.uses[1]
	write.storage.mu.Lock()
	ready := write.followsOnly(n) && write.storage.err == nil && write.storage.remote == nil && write.storage.ownsBlock() && write.storage.leaveFile() == nil
	write.storage.mu.Unlock()
	if !ready || assign.owner.Cancelled() != nil {
		return false
	}
	if !n.canWrite(i, write.address()) {
		return false
	}
	out.Data, n.output(i).forwarded = write.address(), true
	return true
}

// followsOnly reports whether every earlier use of the storage is a read by n.
func (u *use) followsOnly(n *Node) bool {
	for l := u.storage.uses.First(); l != &u.link; l = l.Next() {
		if !n.runsWith(l.Item.node) || l.Item.role != reading {
			return false
		}
	}
	return true
}

// overwriteInput gives output i the block of an input that has no reader after this node. It looks
// among the inputs of reader, which is n or is fused with it.
func (n *Node) overwriteInput(i int, reader *Node) bool {
	if !reader.Call.Op.Spec().InPlace {
		return false
	}
	st, out := n.output(i), reader.Call.Out[i]
	for j := range reader.Call.In {
		in, donor := &reader.Call.In[j], reader.uses[j].storage
		if out.Data = in.Data; in.Data == nil || !coincide(&out, in) || !n.canWrite(i, in.Data) {
			continue
		}
		lockBoth(donor, st)
		gives := donor.diesWith(n) && donor.block.Data() == in.Data && donor.block.Size() == mem.RoundUp(st.size)
		if gives {
			donor.watch(-donor.block.Size())
			st.install(donor.block, donor.payer)
			donor.block, donor.data = nil, nil
		}
		donor.mu.Unlock()
		st.mu.Unlock()
		if gives {
			n.Call.Out[i].Data = out.Data
			return true
		}
	}
	return false
}

// diesWith reports whether the storage has a block to itself, within n's budget,
// that nothing will look at after n.
func (st *Storage) diesWith(n *Node) bool {
	if st.block == nil || !st.onlyQueued() || !st.payer.SharesBudget(n.owner.Account()) {
		return false
	}
	for u := range st.uses.All {
		if !n.runsWith(u.node) {
			return false
		}
	}
	return st.ownsBlock()
}
