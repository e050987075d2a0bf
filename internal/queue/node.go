package queue

import (
	"math"
	"runtime"
	"sync"

	"github.com/ebbml/ebb/internal/list"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/pace"
)

// An Owner is the scope that an operation was called on.
type Owner interface {
	// Account is in the space of Engine.
	Account() *mem.Account
	Engine() op.Engine
	// HostEngine runs what a device has no kernel for.
	HostEngine() op.Engine
	Cancelled() error
	// CancelsWith reports whether the same contexts cancel another owner of its queue.
	CancelsWith(other Owner) bool
	// Explain makes the error that users see from the cause of a node's failure.
	Explain(n *Node, cause error) error
	// Record notes the error of the node at a position in the owner's queue, or
	// at 0 if it ran at once.
	Record(err error, position uint64)
	// Watch says that an operation has failed if one of the checks fails.
	Watch(Checks)
	// Expect says that about this many more bytes will soon be in use. It may run a collection.
	Expect(bytes int64)
	// BeforeEarlyRun says that a long queue may be about to compute this many bytes of results that
	// still have handles. The owner may have ended by then.
	BeforeEarlyRun(bytes int64)
}

// A Node is one operation, from its call until it has run. Build it with Read,
// then Write or Produce, and end with Run, Queue.Push or Abandon.
type Node struct {
	Call op.Call
	// Name is what the user called, which several codes may serve.
	Name string
	// Sources are given to the float outputs.
	Sources Sources
	job

	uses        []use // for Call.In, then for Call.Out
	locked      []*Storage
	scratches   []scratch
	callHandles []op.Handle // native objects that end with the call
	pinner      runtime.Pinner

	// Nodes are pooled, so each has inline room for the operands of any common operation.
	room struct {
		in        [4]op.Array
		out       [1]op.Array
		uses      [5]use
		locked    [4]*Storage
		scratches [2]scratch
	}
	wide *wideRoom // nil unless it has more inputs than that
	_    mem.Padding
}

// A wideRoom holds the operands of an operation with many, such as attention over pages. It has a
// pool of its own, or every pooled node would in time have grown to the widest operation.
type wideRoom struct {
	in     []op.Array
	uses   []use
	locked []*Storage
}

var wideRooms = sync.Pool{New: func() any { return new(wideRoom) }}

type job struct {
	owner      Owner
	queue      *Queue
	position   uint64
	prev, next *Node
	gapAfter   bool // its successor ran ahead
	needed     bool // by a waiter; see ahead.go
	model      op.ModelRunner
	anchor     *Storage
	fused      []*Node // that run as one with it, itself last; nil if it runs alone
	checks     Checks  // that its results depend on
	unchecked  bool    // the device is to test In[1]
	exposed    bool
	contended  bool // some use may have to wait for another queue
}

type role uint8

const (
	reading   role = iota
	writing        // a storage that exists already
	producing      // a new one
	pinning        // a write that may change nothing
)

// A use is a node's reference to one operand's storage.
type use struct {
	link    list.Link[*use]
	node    *Node
	storage *Storage
	offset  int // in bytes
	role    role
	bound   int // the storage's, at the call
}

var nodes = sync.Pool{New: func() any {
	n := pace.New[Node]()
	n.Call.Host = n
	r := &n.room
	n.Call.In, n.Call.Out, n.uses, n.locked, n.scratches = r.in[:0], r.out[:0], r.uses[:0], r.locked[:0], r.scratches[:0]
	return n
}}

// NewNode starts an operation. It takes over one reference to the owner's account.
func NewNode(owner Owner, code op.Code, name string) *Node {
	n := nodes.Get().(*Node)
	n.owner, n.Call.Op, n.Name = owner, code, name
	return n
}

// Read adds an input, at an offset in bytes into a locked storage.
func (n *Node) Read(st *Storage, offset int, array *op.Array) {
	if len(n.Call.In) == len(n.room.in) {
		w := wideRooms.Get().(*wideRoom)
		n.wide, n.Call.In, n.uses, n.locked = w, append(w.in, n.Call.In...), append(w.uses, n.uses...), w.locked
		clear(n.room.in[:])
	}
	n.Call.In = append(n.Call.In, *array)
	n.hold(st, offset, reading)
}

// Write adds an output that lies in a locked storage.
func (n *Node) Write(st *Storage, offset int, array *op.Array) {
	n.Call.Out = append(n.Call.Out, *array)
	n.hold(st, offset, writing)
}

func (n *Node) hold(st *Storage, offset int, r role) {
	st.holds++
	n.exposed = n.exposed || st.Exposed()
	n.uses = append(n.uses, use{storage: st, offset: offset, role: r, bound: st.bound})
}

// Produce returns a new storage for the next of Call.Out. It gets its memory when the node runs, and
// need not be locked until the node is run or pushed.
func (n *Node) Produce(w Watcher) *Storage {
	i := len(n.uses) - len(n.Call.In)
	out := &n.Call.Out[i]
	st := newStorage(out.Len()*out.DType.Size(), n.owner.Account(), w)
	st.joined = n.Call.Op == op.Concat
	if !n.Sources.IsEmpty() && op.Floats.Has(out.DType) {
		st.Sources = n.Sources
	}
	if bound := n.Call.Op.Spec().PositionBound; bound != nil && i == len(n.Call.Out)-1 {
		st.bound = bound(&n.Call)
	} else if n.keepsValues() {
		st.bound = n.uses[0].bound
	} else if n.Call.Op == op.Concat && op.Indices.Has(out.DType) {
		st.bound = n.joinedBound()
	}
	st.holds++
	n.uses = append(n.uses, use{storage: st, role: producing})
	return st
}

// joinedBound returns a bound that holds for all the inputs, or 0.
func (n *Node) joinedBound() (bound int) {
	for i := range n.Call.In {
		if n.uses[i].bound == 0 {
			return 0
		}
		bound = max(bound, n.uses[i].bound)
	}
	return bound
}

// keepsValues reports whether each element of the result is one of In[0].
func (n *Node) keepsValues() bool {
	c := &n.Call
	return c.Op == op.Take || c.Op == op.Gather || c.Op == op.Copy && op.Indices.Has(c.Out[0].DType) && n.uses[0].bound <= math.MaxInt32
}

// Exposed reports whether Go code can reach an operand's memory, so that n must have run by the time
// its call returns.
func (n *Node) Exposed() bool { return n.exposed }

// Queued reports whether n runs later than its call.
func (n *Node) Queued() bool { return n.queue != nil }

// Run runs n at once, after the earlier operations that it depends on.
func (n *Node) Run() error {
	n.link(nil)
	n.await()
	n.owner.Expect(n.newBytes())
	return n.run()
}

// newBytes returns the size of the results that need a place.
func (n *Node) newBytes() (bytes int64) {
	for i := len(n.uses) - 1; i >= 0 && n.uses[i].role == producing; i-- {
		bytes += int64(n.uses[i].storage.size)
	}
	return bytes
}

// Abandon ends a node that will not run.
func (n *Node) Abandon() {
	for i := range n.uses {
		n.uses[i].storage.Drop()
	}
	n.recycle()
}

// run needs every earlier use that conflicts with n to have ended.
func (n *Node) run() error {
	err := n.inputError()
	if err == nil {
		if err = n.execute(); err != nil {
			err = n.owner.Explain(n, err)
		}
	}
	n.finish(err)
	return err
}

func (n *Node) finish(err error) {
	if err != nil {
		n.owner.Record(err, n.position)
	} else if len(n.checks) > 0 {
		n.passChecks()
	}
	n.endHandles(err != nil)
	n.freeScratch()
	n.unlink(err)
	n.recycle()
}

func (n *Node) inputError() error {
	for i := range n.uses {
		if err := n.uses[i].storage.err; err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) recycle() {
	owner := n.owner
	if n.anchor != nil {
		n.anchor.Drop()
	}
	// Borrowed slices must not stay reachable from the pool.
	for i := range n.Call.In {
		n.Call.In[i].Data = nil
	}
	for i := range n.Call.Out {
		n.Call.Out[i].Data = nil
	}
	if w, r := n.wide, &n.room; w != nil {
		w.in, w.uses, w.locked = n.Call.In[:0], n.uses[:0], n.locked[:0]
		n.wide, n.Call.In, n.uses, n.locked = nil, r.in[:], r.uses[:], r.locked[:0]
		wideRooms.Put(w)
	}
	n.Call.In, n.Call.Out, n.Call.Args = n.Call.In[:0], n.Call.Out[:0], op.Args{}
	n.uses, n.job, n.Sources = n.uses[:0], job{}, Sources{}
	nodes.Put(n)
	if owner != nil {
		owner.Account().Release()
	}
}
