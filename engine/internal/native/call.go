package native

import (
	"context"
	"sync"
	"time"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// Core gives the engines access to the memory behind tensors.
var Core = ebb.Internal(op.Key{})

// A Wrapper makes an engine's tensors on ebb's memory.
type Wrapper struct {
	Kind *op.HandleKind
	// Wrap describes a to the engine, with no copy.
	Wrap func(a *op.Array) (uintptr, error)
}

// Lend calls f with the engine's tensor on the memory of t, which stays until f returns.
func (w *Wrapper) Lend(t ebb.Tensor, f func(handle uintptr) error) error {
	a, unpin, err := Core.Pin(t)
	if err != nil {
		return err
	}
	defer unpin()
	value, err := w.Wrap(&a)
	if err != nil {
		return err
	}
	defer w.Kind.Own(value).Free()
	return f(value)
}

// A Call is an operation or a model's run, as a native engine sees it. A new output
// has no Data until Reuse or Place gives it some, or Adopt gives it the engine's.
type Call struct {
	*op.Call
	op.NativeHost
	// unbound takes the results of a model whose shapes were not known beforehand.
	unbound func(i int, result op.Array, owner op.Handle) error
}

func newCall(c *op.Call) Call { return Call{Call: c, NativeHost: c.Host.(op.NativeHost)} }

// Operand returns the engine's tensor for a, which is an operand or any other layout
// of its memory. The storage owns it: the caller neither frees nor changes it.
func (c Call) Operand(w *Wrapper, a *op.Array) (uintptr, error) {
	if value := c.Handle(w.Kind, a); value != 0 {
		return value, nil
	}
	value, err := w.Wrap(a)
	if err == nil {
		c.Keep(w.Kind.Own(value), a)
	}
	return value, err
}

// Account returns the account that pays for the call, for an engine's working memory.
func (c Call) Account() *mem.Account {
	return c.NativeHost.(interface{ Account() *mem.Account }).Account()
}

// ContextOf returns a context that ends when a call is cancelled, which takes polling.
// Call stop before the call ends.
func ContextOf(host op.Host) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	// A timer, since to start a goroutine would wake a thread for even the shortest call.
	const interval = 10 * time.Millisecond
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(interval, func() {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() != nil || host.Err() != nil {
			cancel()
		} else {
			timer.Reset(interval)
		}
	})
	return ctx, func() {
		mu.Lock()
		defer mu.Unlock()
		cancel()
		timer.Stop()
	}
}

// Bound reports whether the outputs were laid out before the run, and are listed in Out. If not, the
// model must Adopt each.
func (c Call) Bound() bool { return c.unbound == nil }

// Adopt makes a dense result that the engine allocated the value of output i, with
// no copy unless the output has a place already. It takes over owner even if it fails.
func (c Call) Adopt(i int, result op.Array, owner op.Handle) error {
	if !c.Bound() {
		return c.unbound(i, result, owner)
	}
	// An eager engine may drop or keep axes of size 1 where ebb does not.
	out := &c.Out[i]
	if result.DType != out.DType || result.Len() != out.Len() || !result.IsDense() || c.Op == op.Model && !result.SameShape(&out.Layout) {
		owner.Free()
		return op.Errorf(op.ErrShape, "the engine returned %s for result %d, which was declared as %s",
			op.Describe(result.DType, &result.Layout), i, op.Describe(out.DType, &out.Layout))
	}
	return c.NativeHost.Adopt(c.Call, i, result.Data, owner)
}

// Dense returns a, or a dense copy of it that is charged until the call ends. It is
// for engines that have no strides, or that need memory aligned to some bytes.
func (c Call) Dense(a *op.Array, align uintptr) (op.Array, error) {
	if a.IsDense() && uintptr(a.Data)%align == 0 {
		return *a, nil
	}
	return c.Copy(a)
}

// Copy returns a dense copy of a that is charged until the call ends.
func (c Call) Copy(a *op.Array) (op.Array, error) {
	if a.Len() == 0 {
		return *a, nil
	}
	dense := op.Array{DType: a.DType}
	_ = dense.SetDense(a.Dims()...) // as large as a shape that exists
	bytes, err := c.Temp(dense.Len() * dense.DType.Size())
	if err != nil {
		return dense, err
	}
	dense.Data = unsafe.Pointer(&bytes[0])
	return dense, builtIn.Run(&op.Call{Op: op.Copy, In: []op.Array{*a}, Out: []op.Array{dense}, Host: c.NativeHost})
}
