package ebb

import (
	"fmt"
	"hash/maphash"
	"math"
	"runtime"
	"slices"
	"unsafe"
	"weak"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// FromSlice copies data, in row-major order, into a new tensor. No shape means a
// scalar, and one size may be -1.
func FromSlice[T Element](s Scope, data []T, shape ...int) Tensor {
	a := op.Array{DType: dtypeOf[T]()}
	if err := a.SetDenseFor(len(data), shape...); err != nil {
		return s.fail("FromSlice", err)
	}
	t, err := s.filled("FromSlice", &a, func(bytes []byte) error {
		copy(bytes, asBytes(data))
		return nil
	})
	if err != nil {
		return s.fail("FromSlice("+op.Describe(a.DType, &a.Layout)+")", err)
	}
	return t
}

// filled allocates a tensor at once, and has fill write its bytes.
func (s Scope) filled(name string, a *op.Array, fill func([]byte) error) (Tensor, error) {
	return s.filledInParts(name, a, math.MaxInt, fill)
}

// filledInParts is filled for a fill that can write one part after another. For a device, the host
// then holds only so many bytes at a time.
func (s Scope) filledInParts(name string, a *op.Array, most int, fill func([]byte) error) (Tensor, error) {
	p, err := s.enter()
	if err != nil {
		return Tensor{}, err
	}
	defer p.leave()
	if err := p.Cancelled(); err != nil {
		return Tensor{}, err
	}
	origin := p.track(name, a)
	var st *queue.Storage
	var bytes []byte
	size := a.Len() * a.DType.Size()
	err = p.allocate(size, func() (err error) {
		st, bytes, err = queue.Allocate(size, p.home, watcher(origin))
		return err
	})
	if err != nil {
		if origin != nil {
			origin.Release()
		}
		return Tensor{}, err
	}
	t, done := p.newHandle(st, a, 0, origin), false
	defer func() {
		if !done {
			t.Release()
		}
	}()
	if p.space == nil || size == 0 {
		err = fill(bytes)
	} else {
		err = upload(p.space, st, a.DType, min(most, size), fill)
	}
	if err != nil {
		return Tensor{}, err
	}
	done = true
	return t, p.list(t)
}

// upload has fill write the bytes of a new storage on a device.
func upload(space *mem.Space, st *queue.Storage, dt op.DType, part int, fill func([]byte) error) error {
	block, err := mem.Alloc(part)
	if err != nil {
		return err
	}
	defer block.Free()
	for done := 0; err == nil && done < st.Size(); done += part {
		bytes := block.Bytes()[:min(part, st.Size()-done)]
		if err := fill(bytes); err != nil {
			return err
		}
		if part == st.Size() {
			// Indices that are checked now need no check on the device, which the host might wait for.
			st.SetBound(op.BoundOf(dt, bytes))
			st.Remember(dt, bytes)
		}
		err = space.Upload(unsafe.Add(st.Data(), done), bytes)
	}
	return err
}

// copyOf returns a dense tensor with the values that a describes in memory.
func (s Scope) copyOf(name string, a *op.Array, memory []byte) (Tensor, error) {
	dense := op.Array{DType: a.DType}
	_ = dense.SetDense(a.Dims()...) // as large as a shape that exists
	return s.filled(name, &dense, func(bytes []byte) error {
		a.Gather(bytes, memory, 0)
		return nil
	})
}

// Borrow returns a tensor on the memory of data, with no copy. Writes to either
// show in the other, and an operation on it has finished with data when its call
// returns. ebb never reuses that memory for a result. The tensor is on the CPU, whatever
// the device of s.
func Borrow[T Element](s Scope, data []T, shape ...int) Tensor {
	a := op.Array{DType: dtypeOf[T]()}
	p, err := s.enter()
	if err != nil {
		return s.fail("Borrow", err)
	}
	defer p.leave()
	if err := a.SetDenseFor(len(data), shape...); err != nil {
		return s.fail("Borrow", err)
	}
	p.expect(int64(len(data) * a.DType.Size()))
	t := p.newHandle(queue.Borrow(asBytes(data), p.account), &a, 0, p.trackIn(nil, "Borrow", &a))
	if err := p.list(t); err != nil {
		return s.fail("Borrow", err)
	}
	return t
}

// A held tensor is kept alive for Go code, even if its handle is released.
type held struct {
	op.Array
	storage *queue.Storage
	space   *mem.Space
	offset  int
}

// hold keeps the storage of t alive until the caller calls Drop or Begin on it.
func (t Tensor) hold() (held, error) { return t.holdFor(true) }

// holdFor is hold, for code that may not look at the elements.
func (t Tensor) holdFor(elements bool) (held, error) {
	st, err := t.lockHealthy()
	if err != nil {
		return held{}, err
	}
	defer st.Unlock()
	if elements && t.h.trace.tape != nil {
		t.h.noteRead()
	}
	st.Hold()
	return held{t.h.array, st, st.Space(), t.h.offset}, nil
}

// holdAs is hold for a tensor of T that passes a check.
func holdAs[T Element](t Tensor, check func(op.Array) error) (held, error) {
	h, err := t.hold()
	if err != nil {
		return h, err
	}
	if err = checkElement[T](h.DType); err == nil {
		err = check(h.Array)
	}
	if err != nil {
		h.storage.Drop()
	}
	return h, err
}

// use waits for the earlier operations on the storage, calls f with the bytes from the tensor's
// first element to its last, and ends the hold. f must not run user code.
func (h *held) use(intent queue.Intent, f func([]byte)) error {
	return usePart(h.storage, intent, h.offset, h.Span()*h.DType.Size(), f)
}

// await is use with no bytes.
func (h *held) await() error { return usePart(h.storage, queue.Read, 0, 0, func([]byte) {}) }

func usePart(st *queue.Storage, intent queue.Intent, offset, size int, f func([]byte)) (err error) {
	access, err := st.Begin(intent, offset, size)
	if err != nil {
		return err
	}
	defer func() { err = access.End() }()
	f(access.Bytes)
	return nil
}

// CopyFrom refills dst with data, in row-major order.
func CopyFrom[T Element](dst Tensor, data []T) error {
	h, err := holdAs[T](dst, func(a op.Array) error {
		if a.Len() != len(data) {
			return op.Errorf(ErrShape, "%d elements do not fit", len(data))
		}
		return checkWritable(&a, a.DType)
	})
	if err == nil {
		intent := queue.Update
		if h.IsDense() {
			intent = queue.Overwrite
		}
		err = h.use(intent, func(bytes []byte) {
			src := asBytes(data)
			if !h.IsDense() && bytesOverlap(src, bytes) {
				src = slices.Clone(src)
			}
			h.Scatter(bytes, src, 0)
			if h.storage.Lock(); len(src) == h.storage.Size() {
				h.storage.Sources = queue.Sources{}
			}
			h.storage.Unlock()
			if h.space != nil && len(src) == h.storage.Size() {
				h.storage.SetBound(op.BoundOf(h.DType, src))
			}
		})
	}
	return explain("CopyFrom", err, dst)
}

// ToSlice returns a copy of the elements in row-major order.
func ToSlice[T Element](t Tensor) ([]T, error) { return toSlice[T](t, nil) }

// Int64sIn is [ToSlice], but uses room for the copy if that is long enough.
func (internals) Int64sIn(room []int64, t Tensor) ([]int64, error) { return toSlice(t, room) }

func toSlice[T Element](t Tensor, room []T) ([]T, error) {
	var data []T
	h, err := holdAs[T](t, func(a op.Array) error {
		// A broadcast view can be far larger than its storage.
		if bytes := int64(a.Len() * a.DType.Size()); bytes > mem.Limit() {
			return &mem.Refusal{Bytes: bytes, By: mem.Process, Limit: mem.Limit(), Used: mem.Process.Live()}
		}
		return nil
	})
	if err == nil {
		err = h.use(queue.Read, func(bytes []byte) {
			if n := h.Len(); n < len(room) {
				data = room[:n]
			} else {
				data = make([]T, n)
			}
			h.Gather(asBytes(data), bytes, 0)
		})
	}
	return data, explain("ToSlice", err, t)
}

// Item returns the only element of t, whatever its rank.
func Item[T Element](t Tensor) (T, error) {
	var item [1]T
	h, err := holdAs[T](t, func(a op.Array) error {
		if a.Len() != 1 {
			return op.Errorf(ErrShape, "the tensor has %d elements, not 1", a.Len())
		}
		return nil
	})
	if err == nil {
		err = h.use(queue.Read, func(bytes []byte) { copy(asBytes(item[:]), bytes) })
	}
	return item[0], explain("Item", err, t)
}

// With lends f the elements of a dense tensor, to read or write with no copy. The
// storage stays until f returns, even if t is released. f must not keep the slice.
//
// With counts as a write, so it first copies a tensor that shares memory with an earlier
// one through [Scope.Concat]. In a loop that appends, read with [Item], [ToSlice] or [ViewOf].
// On a GPU, it copies the whole storage to the host and back.
func With[T Element](t Tensor, f func([]T)) (err error) {
	h, err := holdAs[T](t, func(a op.Array) error {
		if f == nil {
			return errNilFunc
		}
		if !a.IsDense() {
			return op.Errorf(ErrShape, "the tensor is not dense; use Contiguous, ToSlice or ViewOf")
		}
		return nil
	})
	if err != nil {
		return explain("With", err, t)
	}
	bytes, traced, err := h.storage.Pin()
	if err != nil {
		return explain("With", err, t)
	}
	bytes = bytes[h.offset:][:h.Len()*h.DType.Size()]
	// Looking at a value that a tape needs must not count as changing it.
	compare, before := traced && activeTapes.Load() > 0, uint64(0)
	if compare {
		before = maphash.Bytes(hashSeed, bytes)
	}
	defer func() {
		err = explain("With", h.storage.Unpin(!compare || maphash.Bytes(hashSeed, bytes) != before), t)
	}()
	f(asElements[T](bytes))
	return nil
}

var hashSeed = maphash.MakeSeed()

// A View reads and writes single elements of a tensor, and never dangles. It
// shares the tensor's memory, and keeps it from collection but not from release: if it
// is still open when the storage goes, it takes a copy on the Go heap. Views of the same tensor share
// that copy, but views that only overlap each get their own. It is safe for concurrent use.
type View[T Element] struct{ state *viewState }

// A viewState is guarded by the storage's lock, even after the storage has gone.
type viewState struct {
	held
	weakRef queue.WeakRef
	copied  []byte
	ended   error // why there are no elements any more
	err     error
}

var errViewClosed = fmt.Errorf("%w: the view was closed", ErrClosed)

// ViewOf returns a view of t, which need not be dense. Close the view when you are
// done, so that it takes no copy when t goes.
func ViewOf[T Element](t Tensor) (*View[T], error) {
	return openView[T]("ViewOf", t, (*viewState).copyOut)
}

// WeakViewOf is [ViewOf] for tensors too large to copy. Once the storage has gone,
// the view's At gives zero and its Err gives [ErrReleased].
func WeakViewOf[T Element](t Tensor) (*View[T], error) {
	return openView[T]("WeakViewOf", t, func(v *viewState, _ *queue.Remains) { v.ended = ErrReleased })
}

func openView[T Element](name string, t Tensor, beforeFree func(*viewState, *queue.Remains)) (*View[T], error) {
	h, err := holdAs[T](t, func(op.Array) error { return nil })
	if err != nil {
		return nil, explain(name, err, t)
	}
	v := &viewState{held: h}
	view := &View[T]{v}
	reached := weak.Make(view)
	v.weakRef.Dropped = func() bool { return reached.Value() == nil }
	v.weakRef.BeforeFree = func(r *queue.Remains) { beforeFree(v, r) }
	err = usePart(h.storage, queue.Read, 0, 0, func([]byte) {
		h.storage.Lock()
		defer h.storage.Unlock()
		v.weakRef.Open(h.storage)
	})
	if err != nil {
		return nil, explain(name, err, t)
	}
	// A view that was dropped while open needs no copy.
	runtime.AddCleanup(view, (*viewState).close, v)
	return view, nil
}

func (v *viewState) copyOut(r *queue.Remains) {
	distinct := v.Array
	distinct.DropRepeats()
	part := queue.Part{Layout: v.Layout, Offset: v.offset}
	if r.Copies[part] == nil {
		v.ended = r.Read(v.offset, v.Span()*v.DType.Size(), func(bytes []byte) {
			r.Copies[part] = make([]byte, distinct.Len()*v.DType.Size())
			distinct.Gather(r.Copies[part], bytes, 0)
		})
	}
	v.copied = r.Copies[part]
	_ = distinct.SetDense(distinct.Dims()...) // no larger than the shape it came from
	_ = distinct.BroadcastTo(v.Dims())
	v.Layout, v.offset = distinct.Layout, 0
}

// At returns the element at an index, or zero after recording an error for Err.
func (v *View[T]) At(index ...int) T {
	var value [1]T
	v.exchange("View.At", asBytes(value[:]), false, index)
	return value[0]
}

// Set writes the element at an index, or records an error for Err.
func (v *View[T]) Set(value T, index ...int) {
	v.exchange("View.Set", asBytes([]T{value}), true, index)
}

func (v *View[T]) exchange(name string, value []byte, write bool, index []int) {
	if v == nil || v.state == nil {
		return
	}
	state := v.state
	if err := state.exchange(value, write, index); err != nil {
		err = explain(name, err)
		state.storage.Lock()
		if state.err == nil {
			state.err = err
		}
		state.storage.Unlock()
	}
	runtime.KeepAlive(v)
}

func (v *viewState) exchange(value []byte, write bool, index []int) error {
	st := v.storage
	st.Lock()
	at, err := v.locate(index)
	if err != nil {
		st.Unlock()
		return err
	}
	move := func(element []byte) {
		if write {
			copy(element, value)
		} else {
			copy(value, element)
		}
	}
	bytes, ready := v.copied, true
	if v.weakRef.IsOpen() {
		bytes, ready = st.Settled(write)
	}
	if ready {
		move(bytes[at:][:len(value)])
		st.Unlock()
		return nil
	}
	st.Hold()
	st.Unlock()
	if write {
		return usePart(st, queue.Overwrite, at, len(value), move)
	}
	return usePart(st, queue.Read, at, len(value), move)
}

// locate returns the offset in bytes of an element.
func (v *viewState) locate(index []int) (int, error) {
	if v.ended != nil {
		return 0, v.ended
	}
	offset, inside := 0, len(index) == v.Rank
	for i := 0; inside && i < v.Rank; i++ {
		offset += index[i] * v.Strides[i]
		inside = index[i] >= 0 && index[i] < v.Shape[i]
	}
	if !inside {
		return 0, op.Errorf(ErrIndex, "index %s in shape %s", op.FormatShape(index), op.FormatShape(v.Dims()))
	}
	return v.offset + offset*v.DType.Size(), nil
}

// IsNative reports whether v still shares the tensor's storage.
func (v *View[T]) IsNative() bool {
	if v == nil || v.state == nil {
		return false
	}
	defer runtime.KeepAlive(v)
	v.state.storage.Lock()
	defer v.state.storage.Unlock()
	return v.state.weakRef.IsOpen()
}

// Err returns the first error of At and Set: a bad index, or use of a view that is
// closed or has lost its elements.
func (v *View[T]) Err() error {
	if v == nil || v.state == nil {
		return fmt.Errorf("%w: the view was never opened", ErrClosed)
	}
	v.state.storage.Lock()
	defer v.state.storage.Unlock()
	return v.state.err
}

// Close ends the view, so that no copy is made for it. Closing again does nothing.
func (v *View[T]) Close() {
	if v != nil && v.state != nil {
		v.state.close()
	}
}

func (v *viewState) close() {
	v.storage.Lock()
	defer v.storage.Unlock()
	v.weakRef.Close(v.storage)
	v.copied, v.ended = nil, errViewClosed
}
