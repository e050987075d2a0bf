package queue

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// A remote is the state that only some storages on a device have. As with the storage's data, only a
// use that writes can change it.
type remote struct {
	checks Checks
	// mirror is the copy that Go code sees while the storage is pinned. Operations keep it current.
	mirror *mem.Block
	// uploaded is a copy of the bytes, which is good until the first write.
	uploaded []byte
}

// maxRemembered is the size of the Int64 ids of 256 texts of 512 tokens.
const maxRemembered = 1 << 20

// Remember keeps the values that a new storage on a device was given, if they are a few indices.
// Go code often reads labels and masks back, and then need not wait for the device.
func (st *Storage) Remember(dt op.DType, bytes []byte) {
	if op.Indices.Has(dt) && len(bytes) <= maxRemembered {
		st.remote = &remote{uploaded: slices.Clone(bytes)}
	}
}

// remembered returns the bytes of a locked storage, or nil if they have to be downloaded.
func (st *Storage) remembered() []byte {
	if st.version > 0 || st.remote == nil {
		return nil
	}
	return st.remote.uploaded
}

func (st *Storage) mirror() []byte {
	if st.remote == nil || st.remote.mirror == nil {
		return nil
	}
	return st.remote.mirror.Bytes()[:st.size]
}

// Space returns where the bytes lie.
func (st *Storage) Space() *mem.Space { return st.payer.Space() }

// download returns a copy on the host of a positive number of a device's bytes.
func download(space *mem.Space, src unsafe.Pointer, size int) (*mem.Block, error) {
	b, err := mem.Alloc(size)
	if err != nil {
		return nil, err
	}
	if err := space.Download(b.Bytes()[:size], src); err != nil {
		b.Free()
		return nil, err
	}
	return b, nil
}

// computeOn is compute on a device.
func (n *Node) computeOn(d op.Device) error {
	n.inheritChecks(n)
	if err := n.syncMirrors(d.Space(), false); err != nil {
		return err
	}
	if n.unchecked {
		// An operation that is too large to check is too large to run there, and is checked on the host.
		if err := n.addCheck(d); err != nil && !errors.Is(err, op.ErrNoKernel) {
			return err
		}
	}
	if len(n.uses) > 0 && n.uses[len(n.uses)-1].role == writing {
		if err := n.checks.Wait(); err != nil {
			return err
		}
	}
	if err := n.compute(); err != nil {
		return err
	}
	return n.syncMirrors(d.Space(), true)
}

// syncMirrors sends the device what Go code may have written to the pinned operands or, afterwards,
// fetches what n has written to them.
func (n *Node) syncMirrors(space *mem.Space, after bool) (err error) {
	for i := 0; err == nil && i < len(n.uses); i++ {
		u := &n.uses[i]
		mirror := u.storage.mirror()
		if mirror == nil {
			continue
		}
		a := n.operand(i)
		if part := mirror[u.offset:][:a.Span()*a.DType.Size()]; !after {
			err = space.Upload(u.address(), part)
		} else if u.role == writing {
			err = space.Download(part, u.address())
		}
	}
	return err
}

func (n *Node) operand(i int) *op.Array {
	if i < len(n.Call.In) {
		return &n.Call.In[i]
	}
	return &n.Call.Out[i-len(n.Call.In)]
}

// runCall has the owner's engine run the node's call, or a part of it.
func (n *Node) runCall(c *op.Call) error {
	engine := n.owner.Engine()
	err := engine.Run(c)
	switch {
	case n.owner.Account().Space() == nil:
		return err
	case errors.Is(err, op.ErrNoKernel):
		return n.runOnHost(c, n.owner.HostEngine().Run)
	case err == nil && c.Op == op.PeakLogit:
		err = n.addCheck(engine.(op.Device))
	}
	n.Count(true)
	return err
}

var errModelOnDevice = errors.New("a model that a native engine has loaded runs only on the cpu")

func (n *Node) runModel() error {
	if n.owner.Account().Space() == nil {
		return n.model.RunModel(&n.Call)
	}
	kernel, ok := n.model.(op.Kernel)
	if !ok {
		return errModelOnDevice
	}
	if err := n.Allocate(); err != nil {
		return err
	}
	return n.runOnHost(&n.Call, kernel)
}

// A hostCall is a device's call on copies of its operands. No budget on the device is charged for them.
type hostCall struct {
	op.Call
	node *Node
}

func (h *hostCall) Workspace(bytes int) ([]byte, error) {
	return h.node.lend(h.node.owner.Account().In(nil), bytes, false)
}

func (h *hostCall) Temp(bytes int) ([]byte, error) { return h.Workspace(bytes) }
func (h *hostCall) Err() error                     { return h.node.Err() }

func (n *Node) runOnHost(c *op.Call, run op.Kernel) error {
	n.Count(false)
	space := n.owner.Account().Space()
	h := &hostCall{op.Call{Op: c.Op, Args: c.Args, In: slices.Clone(c.In), Out: slices.Clone(c.Out)}, n}
	h.Host = h
	for i := range h.In {
		if err := h.stage(space, &h.In[i], true); err != nil {
			return err
		}
	}
	for i := range h.Out {
		// An update reads its outputs, and the gaps in a strided one must stay as they are.
		if err := h.stage(space, &h.Out[i], !h.Out[i].IsDense() || c.Op == op.SGDUpdate || c.Op == op.AdamUpdate); err != nil {
			return err
		}
	}
	err := n.checks.Wait()
	if err == nil && n.unchecked {
		err = op.CheckValues(&h.Call, h.In[1].Bytes())
	}
	if err == nil {
		err = run(&h.Call)
	}
	for i := 0; err == nil && i < len(h.Out); i++ {
		err = space.Upload(c.Out[i].Data, h.Out[i].Bytes())
	}
	return err
}

// stage moves an operand to the host's memory, with its values if fetch is set.
func (h *hostCall) stage(space *mem.Space, a *op.Array, fetch bool) error {
	bytes, err := h.Workspace(a.Span() * a.DType.Size())
	if err == nil && fetch {
		err = space.Download(bytes, a.Data)
	}
	a.Data = unsafe.Pointer(unsafe.SliceData(bytes))
	return err
}
