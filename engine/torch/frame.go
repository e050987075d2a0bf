package torch

import (
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/half"
	"github.com/ebbml/ebb/internal/op"
)

// A kernel runs one operation. It writes into out, or calls reserve and then deliver.
type kernel func(f *frame)

// A frame is a caller at work on one operation.
type frame struct {
	caller
	native.Call
	backend *backend

	layout  op.Array   // what view lends to the wrapper
	scalars [16]uint64 // the elements of the tensors that scalar made
	used    int
}

var frames = sync.Pool{New: func() any { return new(frame) }}

func (b *backend) newFrame(c native.Call) *frame {
	f := frames.Get().(*frame)
	f.Call, f.backend, f.used = c, b, 0
	return f
}

func (f *frame) end() error {
	err := f.caller.end()
	f.Call, f.layout.Data = native.Call{}, nil
	frames.Put(f)
	return err
}

// decline leaves the call to the built-in engine.
func (f *frame) decline() { f.fail(native.ErrFallback) }

// view returns a handle, which its storage owns, on any layout of an operand's memory.
func (f *frame) view(a op.Array) tensor {
	f.layout = a
	return f.operand(&f.layout)
}

func (f *frame) operand(a *op.Array) tensor {
	if f.err != nil {
		return 0
	}
	handle, err := f.Operand(wrapper, a)
	f.fail(err)
	return tensor(handle)
}

func (f *frame) in(i int) tensor { return f.operand(&f.In[i]) }

// optionalIn returns the argument for an input that may be absent.
func (f *frame) optionalIn(i int) any {
	if i >= len(f.In) {
		return nil
	}
	return some{f.in(i)}
}

func (f *frame) place() {
	if f.err == nil {
		f.fail(f.Place())
	}
}

// out returns the destination. An operator resizes one whose shape is not its result's,
// and then writes past its end.
func (f *frame) out() tensor {
	f.place()
	return f.operand(&f.Out[0])
}

// outAs is a dense destination under another shape.
func (f *frame) outAs(i int, shape ...int) tensor { return f.operand(f.shapeOut(i, shape)) }

func (f *frame) shapeOut(i int, shape []int) *op.Array {
	f.place()
	if slices.Equal(shape, f.Out[i].Dims()) {
		return &f.Out[i]
	}
	f.layout = f.Out[i]
	f.fail(f.layout.SetDenseFor(f.layout.Len(), shape...))
	return &f.layout
}

// write runs an operator whose last argument, after these, is the destination.
func (f *frame) write(operator string, args ...any) { f.writeAs(f.Out[0].Dims(), operator, args...) }

// writeAs is write for a result of another shape. A new storage keeps the handle that the
// operator returns, which saves making one more and freeing it.
func (f *frame) writeAs(shape []int, operator string, args ...any) {
	out := f.shapeOut(0, shape)
	if f.err != nil {
		return
	}
	var all [8]any
	last := len(args)
	for i := range last {
		all[i] = args[i] // copy would move them to the heap
	}
	if handle := f.Handle(tensors, out); handle != 0 {
		all[last] = tensor(handle)
		f.call(operator, all[:last+1]...)
		return
	}
	all[last] = spent(f.wrap(out))
	if result := f.call(operator, all[:last+1]...); f.err == nil {
		f.Keep(f.keep(result), out)
	}
}

// reserve charges the budget before libtorch allocates the result, unless that has a place.
func (f *frame) reserve() {
	if f.err == nil && !f.Reuse() {
		f.fail(f.Charge())
	}
}

// deliver makes a new tensor, which has the output's shape, the result.
func (f *frame) deliver(t tensor) {
	if f.Out[0].Data != nil || !f.isDense(t) {
		f.copy(f.out(), t)
		return
	}
	f.adopt(t)
}

// adopt is deliver for a dense tensor, and an output that has no place.
func (f *frame) adopt(t tensor) {
	if data := f.get(api.data, uintptr(t)); f.err == nil {
		f.fail(f.NativeHost.Adopt(f.Call.Call, 0, native.Pointer(data), f.keep(t)))
	}
}

func (f *frame) dtype() op.DType { return f.In[0].DType }

func is16Bit(dtype op.DType) bool { return dtype == op.Float16 || dtype == op.BFloat16 }

// wide is the type that computes.
func wide(dtype op.DType) op.DType {
	if is16Bit(dtype) {
		return op.Float32
	}
	return dtype
}

// wideIn returns an input in the type that computes, so that a formula rounds once.
func (f *frame) wideIn(i int) tensor {
	if is16Bit(f.In[i].DType) {
		return f.cast(f.in(i), op.Float32)
	}
	return f.in(i)
}

// wideOut has write fill the destination, or a temporary of the type that computes.
func (f *frame) wideOut(shape []int, write func(out tensor)) {
	out := f.outAs(0, shape...)
	if !is16Bit(f.Out[0].DType) {
		write(out)
		return
	}
	t := f.allocate(op.Float32, shape...)
	write(t)
	f.copy(out, t)
}

// scalar returns a number as a tensor. Integers wrap around.
func (f *frame) scalar(dtype op.DType, v float64) tensor {
	var bits uint64
	switch dtype {
	case op.Float64:
		bits = math.Float64bits(v)
	case op.Float32:
		bits = uint64(math.Float32bits(float32(v)))
	case op.Float16:
		bits = uint64(half.ToFloat16(float32(v)))
	case op.BFloat16:
		bits = uint64(half.ToBFloat16(float32(v)))
	case op.Bool:
		if v != 0 {
			bits = 1
		}
	default:
		bits = uint64(int64(v))
	}
	return f.scalarOf(dtype, 0, bits)
}

// scalarOf returns one little-endian element, with a rank of 0 or 1.
func (f *frame) scalarOf(dtype op.DType, rank int, bits uint64) tensor {
	slot := &f.scalars[f.used]
	*slot, f.used = bits, f.used+1
	f.layout = op.Array{Data: unsafe.Pointer(slot), DType: dtype, Layout: op.Layout{Rank: rank, Shape: [op.MaxRank]int{1}}}
	return f.temp(f.wrap(&f.layout))
}

// full returns a temporary with v everywhere.
func (f *frame) full(dtype op.DType, v float64, shape ...int) tensor {
	return f.call("fill_.Tensor", f.allocate(dtype, shape...), f.scalar(dtype, v))
}
