package queue

import (
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// maxAttached bounds the native objects that a storage keeps for its views. A loop over slices would
// otherwise add one in every iteration.
const maxAttached = 4

// An attachment is a native object on a storage's memory.
type attachment struct {
	op.Handle
	array op.Array
}

// Adopt returns a new storage on memory that owner keeps alive, charged as
// allocated bytes are. It takes over owner even if it fails.
func Adopt(data unsafe.Pointer, size int, owner op.Handle, payer *mem.Account, w Watcher) (*Storage, error) {
	if err := payer.Charge(int64(mem.RoundUp(size))); err != nil {
		owner.Free()
		return nil, err
	}
	st := newStorage(size, payer, w)
	st.data, st.adopted = data, true
	st.attached = append(st.attached, attachment{Handle: owner})
	st.watch(mem.RoundUp(size))
	return st, nil
}

// dropHandles frees the native objects, the one that owns adopted memory last.
func (st *Storage) dropHandles() {
	for i := len(st.attached) - 1; i >= 0; i-- {
		st.attached[i].Free()
	}
	clear(st.attached)
	st.attached = st.attached[:0]
	st.dropCharge()
}

func (st *Storage) dropCharge() {
	if st.adopted {
		st.watch(-mem.RoundUp(st.size))
		st.payer.Uncharge(int64(mem.RoundUp(st.size)))
		st.adopted = false
	}
}

// storageOf returns the operand's storage that a lies in, or nil if there is none that native
// objects can stay attached to.
func (n *Node) storageOf(a *op.Array) *Storage {
	from := uintptr(a.Data)
	end := from + uintptr(a.Span()*a.DType.Size())
	for i := range n.uses {
		st := n.uses[i].storage
		if start := uintptr(st.data); start != 0 && start <= from && end <= start+uintptr(st.size) && st.kind != mem.Borrowed {
			return st
		}
	}
	return nil
}

// Handle implements op.NativeHost.
func (n *Node) Handle(kind *op.HandleKind, a *op.Array) uintptr {
	st := n.storageOf(a)
	if st == nil {
		return 0
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	for i := range st.attached {
		at := &st.attached[i]
		if b := &at.array; at.Kind == kind && b.Data == a.Data && b.DType == a.DType && b.SameShape(&a.Layout) && b.SameOrder(&a.Layout) {
			return at.Value
		}
	}
	return 0
}

// Keep implements op.NativeHost.
func (n *Node) Keep(h op.Handle, a *op.Array) {
	if st := n.storageOf(a); st != nil {
		st.mu.Lock()
		defer st.mu.Unlock()
		if len(st.attached) < maxAttached {
			st.attached = append(st.attached, attachment{h, *a})
			return
		}
	}
	if a.Data != nil {
		n.pinner.Pin(a.Data)
	}
	n.callHandles = append(n.callHandles, h)
}

// endHandles frees the objects that were made for this call alone. After an error
// an engine may have left those of a destination in any state, so they go too.
func (n *Node) endHandles(failed bool) {
	if len(n.callHandles) > 0 {
		for _, h := range n.callHandles {
			h.Free()
		}
		n.callHandles = n.callHandles[:0]
		n.pinner.Unpin()
	}
	for i := 0; failed && i < len(n.uses); i++ {
		if st := n.uses[i].storage; n.uses[i].role == writing {
			st.mu.Lock()
			st.attached = slices.DeleteFunc(st.attached, func(at attachment) bool {
				if at.array.Data != nil {
					at.Free()
				}
				return at.array.Data != nil
			})
			st.mu.Unlock()
		}
	}
}

// needsMemory reports whether output i still needs memory.
func (n *Node) needsMemory(i int) bool {
	return n.Call.Out[i].Data == nil && n.Call.Out[i].Len() > 0
}

// Reuse implements op.NativeHost.
func (n *Node) Reuse() bool {
	all := true
	for i := range n.Call.Out {
		all = (!n.needsMemory(i) || !n.output(i).adopted && n.reuse(i)) && all
	}
	return all
}

// Place implements op.NativeHost.
func (n *Node) Place() error {
	for i := range n.Call.Out {
		if err := n.place(i); err != nil {
			return err
		}
	}
	return nil
}

// Allocate implements op.NativeHost.
func (n *Node) Allocate() (err error) {
	for i := 0; err == nil && i < len(n.Call.Out); i++ {
		if n.needsMemory(i) {
			err = n.allocate(i)
		}
	}
	return err
}

func (n *Node) place(i int) error {
	if !n.needsMemory(i) {
		return nil
	}
	if st := n.output(i); st.adopted {
		st.mu.Lock()
		st.dropCharge()
		st.mu.Unlock()
	}
	if n.reuse(i) {
		return nil
	}
	return n.allocate(i)
}

// Charge implements op.NativeHost.
func (n *Node) Charge() error {
	for i := range n.Call.Out {
		st, account := n.output(i), n.owner.Account()
		if !n.needsMemory(i) || st.adopted {
			continue
		}
		size := mem.RoundUp(st.size)
		if err := account.Charge(int64(size)); err != nil {
			return err
		}
		st.mu.Lock()
		account.Move(st.payer, mem.Allocated, int64(size))
		st.adopted = true
		st.watch(size)
		st.mu.Unlock()
	}
	return nil
}

// Adopt implements op.NativeHost.
func (n *Node) Adopt(c *op.Call, i int, data unsafe.Pointer, owner op.Handle) error {
	out := &c.Out[i]
	result := op.Array{Data: data, DType: out.DType}
	_ = result.SetDense(out.Dims()...) // as large as a shape that exists
	if out.Data == nil && out.Len() > 0 && !n.isShared(&result) {
		if err := n.Charge(); err != nil {
			owner.Free()
			return err
		}
		st := n.output(i)
		st.mu.Lock()
		st.data, out.Data = data, data
		st.attached = append(st.attached, attachment{Handle: owner})
		st.mu.Unlock()
		return nil
	}
	defer owner.Free()
	if c == &n.Call {
		if err := n.place(i); err != nil {
			return err
		}
	}
	if out.Len() > 0 && !coincide(out, &result) {
		out.Scatter(out.Bytes(), result.Bytes(), 0)
		n.owner.Account().Tally(mem.Copied, int64(len(result.Bytes())))
	}
	return nil
}

// isShared reports whether an engine has returned the memory of another operand.
func (n *Node) isShared(result *op.Array) bool {
	for _, operands := range [...][]op.Array{n.Call.In, n.Call.Out} {
		for i := range operands {
			if a := &operands[i]; a.Data != nil && result.Overlaps(a) {
				return true
			}
		}
	}
	return false
}

// Account returns the account that pays for the node.
func (n *Node) Account() *mem.Account { return n.owner.Account() }

// Count implements op.NativeHost.
func (n *Node) Count(native bool) {
	if native {
		n.owner.Account().Tally(mem.NativeOps, 1)
	} else {
		n.owner.Account().Tally(mem.FallbackOps, 1)
	}
}

// RunBy has a model run the node in place of its owner's engine. The node keeps a
// locked storage, whose handle is the model, alive until it ends.
func (n *Node) RunBy(model op.ModelRunner, anchor *Storage) {
	anchor.holds++
	n.model, n.anchor = model, anchor
}
