package queue_test

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// Most vectors have width elements, which fill one block of vectorBytes.
const (
	vectorBytes = mem.Align
	width       = vectorBytes / 8
)

var errBroken = errors.New("broken")

// A fixture stands in for the root package. When the test ends, it runs what is queued,
// releases the handles that are left, and checks that nothing has leaked.
type fixture struct {
	*engine
	t       *testing.T
	account mem.Account
	fuses   bool
	owners  []*owner
	handles sync.Map // the vectors that have not been released
}

type holder struct{}

func (holder) Describe() string { return "a test" }
func (holder) Idle()            {}

func newFixture(t *testing.T) *fixture {
	f := &fixture{engine: new(engine), t: t}
	f.account.Holder = holder{}
	f.account.Open(mem.Process, false)
	watchdog := time.AfterFunc(2*time.Minute, func() {
		debug.SetTraceback("all")
		panic(t.Name() + " is deadlocked")
	})
	t.Cleanup(func() {
		defer watchdog.Stop()
		f.checkForLeaks()
	})
	return f
}

func newFusingFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.fuses = true
	return f
}

func (f *fixture) checkForLeaks() {
	for _, o := range f.owners {
		if o.Queue != nil {
			o.Close()
		}
	}
	for v := range f.handles.Range {
		v.(*vector).release()
	}
	for _, o := range f.owners {
		equal(f.t, "pending bytes at the end", o.Pending(), 0)
		equal(f.t, "queue-only bytes at the end", o.QueueOnly(), 0)
		o.account.Release()
	}
	equal(f.t, "live bytes at the end", f.account.Live(), 0)
	equal(f.t, "references to the account at the end", f.account.Refs(), 1)
	f.account.Release()
}

// wantRan checks the log of the engine since the last check.
func (f *fixture) wantRan(want string) {
	f.t.Helper()
	equal(f.t, "ran", strings.Join(f.takeLog(), " "), want)
}

// wantValues reads v, and compares it with a pattern that repeats.
func (f *fixture) wantValues(v *vector, pattern ...int64) {
	f.t.Helper()
	got, err := v.read()
	if want := slices.Repeat(pattern, v.array.Len()/len(pattern)); err != nil || !slices.Equal(got, want) {
		f.t.Errorf("read %v and %v, want repeats of %v", got[:min(len(got), 32)], err, pattern)
	}
}

func (f *fixture) wantError(v *vector, want error) {
	f.t.Helper()
	if _, err := v.read(); !errors.Is(err, want) {
		f.t.Errorf("the read gave the error %v, want %v", err, want)
	}
}

// failOn makes the engine fail the node or chain with a name.
func (f *fixture) failOn(failing string) {
	f.before = func(name string, _ *op.Call) error {
		if name == failing {
			return errBroken
		}
		return nil
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// An owner submits nodes as a scope does. With no queue, they run at once.
type owner struct {
	*queue.Queue
	fixture   *fixture
	account   mem.Account
	cancelled error

	mu        sync.Mutex
	recorded  []string // each a position and an error
	expected  []int64
	earlyRuns []int64
}

func (f *fixture) newOwner(q *queue.Queue) *owner {
	o := &owner{Queue: q, fixture: f}
	o.account.Holder = holder{}
	o.account.Open(&f.account, false)
	f.owners = append(f.owners, o)
	return o
}

func (f *fixture) newQueue() *owner {
	q := new(queue.Queue)
	q.Open()
	return f.newOwner(q)
}

func (o *owner) Account() *mem.Account              { return &o.account }
func (o *owner) Cancelled() error                   { return o.cancelled }
func (o *owner) CancelsWith(other queue.Owner) bool { return other == o }

func (o *owner) HostEngine() op.Engine { return o.Engine() }
func (o *owner) Watch(queue.Checks)    {}

func (o *owner) Engine() op.Engine {
	if o.fixture.fuses {
		return fuser{o.fixture.engine}
	}
	return o.fixture.engine
}

func (o *owner) Explain(n *queue.Node, cause error) error { return fmt.Errorf("%s: %w", n.Name, cause) }

func (o *owner) Record(err error, position uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recorded = append(o.recorded, fmt.Sprint(position, " ", err))
}

func (o *owner) Expect(bytes int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.expected = append(o.expected, bytes)
}

func (o *owner) BeforeEarlyRun(bytes int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.earlyRuns = append(o.earlyRuns, bytes)
}

func (o *owner) wantRecorded(want ...string) {
	o.fixture.t.Helper()
	equal(o.fixture.t, "recorded", strings.Join(o.recorded, "; "), strings.Join(want, "; "))
}

// A vector is a handle on some elements of a storage.
type vector struct {
	fixture *fixture
	storage *queue.Storage
	ref     queue.Ref
	array   op.Array
	offset  int // in bytes
}

func dense(length int) op.Array {
	a := op.Array{DType: op.Int64}
	a.Rank, a.Shape[0], a.Strides[0] = 1, length, 1
	return a
}

func int64s(bytes []byte) []int64 {
	return unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/8)
}

func (o *owner) attach(st *queue.Storage, offset, length int) *vector {
	v := &vector{fixture: o.fixture, storage: st, array: dense(length), offset: offset}
	st.Lock()
	st.Attach(&v.ref, &o.account)
	st.Unlock()
	o.fixture.handles.Store(v, nil)
	return v
}

// input returns a vector that has its values already: a pattern that repeats.
func (o *owner) input(length int, pattern ...int64) *vector {
	st, bytes, err := queue.Allocate(8*length, &o.account, nil)
	if err != nil {
		panic(err)
	}
	copy(int64s(bytes), slices.Repeat(pattern, length/len(pattern)))
	return o.attach(st, 0, length)
}

func (o *owner) slice(v *vector, from, to int) *vector {
	return o.attach(v.storage, v.offset+8*from, to-from)
}

func (o *owner) start(name string, code op.Code, scalar int64, ins ...*vector) *queue.Node {
	o.account.Retain()
	n := queue.NewNode(o, code, name)
	if n.Call.Args = op.Scalar(float64(scalar)); code == op.Concat {
		n.Call.Args = op.Along(0)
	}
	for _, v := range ins {
		v.storage.Lock()
		n.Read(v.storage, v.offset, &v.array)
		v.storage.Unlock()
	}
	return n
}

func (o *owner) submit(n *queue.Node) {
	if o.Queue == nil || n.Exposed() {
		_ = n.Run() // Record has the error
	} else {
		o.Push(n)
	}
}

func (o *owner) produce(name string, code op.Code, scalar int64, length int, ins ...*vector) *vector {
	n := o.start(name, code, scalar, ins...)
	n.Call.Out = append(n.Call.Out, dense(length))
	v := o.attach(n.Produce(nil), 0, length)
	o.submit(n)
	return v
}

func (o *owner) write(name string, code op.Code, scalar int64, dst *vector, ins ...*vector) {
	n := o.start(name, code, scalar, ins...)
	dst.storage.Lock()
	n.Write(dst.storage, dst.offset, &dst.array)
	dst.storage.Unlock()
	o.submit(n)
}

func (o *owner) full(name string, length int, value int64) *vector {
	return o.produce(name, op.Fill, value, length)
}

func (o *owner) plus(name string, v *vector, scalar int64) *vector {
	return o.produce(name, op.AddScalar, scalar, v.array.Len(), v)
}

func (o *owner) add(name string, a, b *vector) *vector {
	return o.produce(name, op.Add, 0, a.array.Len(), a, b)
}

func (o *owner) flip(name string, v *vector) *vector {
	return o.produce(name, op.Flip, 0, v.array.Len(), v)
}

func (o *owner) concat(name string, a, b *vector) *vector {
	return o.produce(name, op.Concat, 0, a.array.Len()+b.array.Len(), a, b)
}

func (o *owner) fill(name string, dst *vector, value int64) { o.write(name, op.Fill, value, dst) }
func (o *owner) assign(name string, dst, src *vector)       { o.write(name, op.Copy, 0, dst, src) }

func (v *vector) release() {
	v.fixture.handles.Delete(v)
	v.storage.Lock()
	v.storage.Detach(&v.ref)
	v.storage.UnlockOrFree()
}

func release(vs ...*vector) {
	for _, v := range vs {
		v.release()
	}
}

// hold keeps the storage alive for one call of Begin or Pin.
func (v *vector) hold() *queue.Storage {
	v.storage.Lock()
	defer v.storage.Unlock()
	v.storage.Hold()
	return v.storage
}

func (v *vector) read() ([]int64, error) {
	all, err := readHeld(v.hold())
	if err != nil {
		return nil, err
	}
	return all[v.offset/8:][:v.array.Len()], nil
}

func readHeld(st *queue.Storage) ([]int64, error) {
	a, err := st.Begin(queue.Read, 0, st.Size())
	if err != nil {
		return nil, err
	}
	return slices.Clone(int64s(a.Bytes)), a.End()
}

// set writes one element from Go.
func (v *vector) set(i int, value int64) {
	a, err := v.hold().Begin(queue.Update, 0, v.storage.Size())
	if err != nil {
		v.fixture.t.Error(err)
		return
	}
	int64s(a.Bytes[v.offset:])[i] = value
	equal(v.fixture.t, "the error of End", a.End(), nil)
}

// address returns where the storage lies, without running anything.
func (v *vector) address() unsafe.Pointer { return v.storage.Data() }
