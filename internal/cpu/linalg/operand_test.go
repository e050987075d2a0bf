package linalg

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/half"
	"github.com/ebbml/ebb/internal/op"
)

var floatTypes = []op.DType{op.Float32, op.Float64, op.Float16, op.BFloat16}

// eachLevel runs test at each level, or under -short at the best.
func eachLevel(t *testing.T, test func(t *testing.T)) {
	levels := isa.Available()
	if testing.Short() {
		levels = levels[len(levels)-1:]
	}
	for _, level := range levels {
		t.Run(level.String(), func(t *testing.T) {
			defer isa.Use(level)()
			test(t)
		})
	}
}

func useThreads(tb testing.TB, n int) {
	parallel.SetThreads(n)
	tb.Cleanup(func() { parallel.SetThreads(0) })
}

// A fixture makes operands and is their host. Its memory holds NaN until written,
// and lies against pages that fault.
type fixture struct {
	tb      testing.TB
	random  *rand.Rand
	atStart bool // operands touch the page before them, not the one after
	skew    int  // bytes between an operand and that page
	frees   []func()

	workspace, temp int // bytes lent
	refuse          error
	polls, failAt   atomic.Int64 // Err fails from poll failAt on, unless that is 0
}

func newFixture(tb testing.TB) *fixture {
	f := &fixture{tb: tb, random: rand.New(rand.NewPCG(1, 2))}
	tb.Cleanup(f.free)
	return f
}

func (f *fixture) free() {
	for _, free := range f.frees {
		free()
	}
	f.frees = nil
}

const poison = 0xff

func (f *fixture) bytes(n, skew int) (used, all []byte) {
	all, free := guarded(f.tb, n+skew+1)
	f.frees = append(f.frees, free)
	all[0] = poison
	for done := 1; done < len(all); done *= 2 {
		copy(all[done:], all[:done])
	}
	if f.atStart {
		return all[skew:][:n], all
	}
	return all[len(all)-skew-n:][:n], all
}

func (f *fixture) Workspace(n int) ([]byte, error) { f.workspace += n; return f.lend(n) }
func (f *fixture) Temp(n int) ([]byte, error)      { f.temp += n; return f.lend(n) }

func (f *fixture) lend(n int) ([]byte, error) {
	used, _ := f.bytes(n, 0)
	return used, f.refuse
}

func (f *fixture) Err() error {
	if n, at := f.polls.Add(1), f.failAt.Load(); at > 0 && n >= at {
		return errCancelled
	}
	return nil
}

// An order is a way to lay out the last two axes.
type order int

const (
	rowMajor order = iota
	columnMajor
	paddedRows
	paddedColumns
	scattered
	repeatedRows
	orders
)

func layoutOf(o order, shape ...int) op.Layout {
	l := op.Layout{Rank: len(shape)}
	copy(l.Shape[:], shape)
	last := l.Rank - 1
	if last == 0 {
		l.Strides[0] = 1 + int(o)%2
		return l
	}
	rows, cols := shape[last-1], shape[last]
	strides := [orders][2]int{{cols, 1}, {1, rows}, {cols + 3, 1}, {1, rows + 5}, {2*cols + 1, 2}, {0, 1}}[o]
	copy(l.Strides[last-1:], strides[:])
	next := max(rows*strides[0], cols*strides[1])
	for i := last - 2; i >= 0; i-- {
		l.Strides[i] = next
		next *= shape[i]
	}
	return l
}

// array returns random values: floats in [-1, 1), or integers that make sums wrap.
func (f *fixture) array(dtype op.DType, l op.Layout) op.Array {
	a := op.Array{DType: dtype, Layout: l}
	if l.Len() == 0 {
		return a
	}
	used, _ := f.bytes(l.Span()*dtype.Size(), f.skew)
	a.Data = unsafe.Pointer(&used[0])
	for _, p := range addresses(&a) {
		switch {
		case dtype == op.Bool:
			*(*byte)(p) = byte(f.random.IntN(3) * 7)
		case op.Integers.Has(dtype):
			bits := f.random.Uint64()
			copy(unsafe.Slice((*byte)(p), dtype.Size()), (*[8]byte)(unsafe.Pointer(&bits))[:])
		default:
			setFloat(dtype, p, 2*f.random.Float64()-1)
		}
	}
	return a
}

// addresses lists the elements in row-major order.
func addresses(a *op.Array) []unsafe.Pointer {
	if a.Len() == 0 {
		return nil
	}
	list := []unsafe.Pointer{a.Data}
	for axis, size := range a.Dims() {
		longer := make([]unsafe.Pointer, 0, len(list)*size)
		for _, p := range list {
			for i := range size {
				longer = append(longer, unsafe.Add(p, i*a.Strides[axis]*a.DType.Size()))
			}
		}
		list = longer
	}
	return list
}

func setFloat(dtype op.DType, p unsafe.Pointer, v float64) {
	switch dtype {
	case op.Float32:
		*(*float32)(p) = float32(v)
	case op.Float64:
		*(*float64)(p) = v
	case op.Float16:
		*(*uint16)(p) = half.ToFloat16(float32(v))
	case op.BFloat16:
		*(*uint16)(p) = half.ToBFloat16(float32(v))
	default:
		*(*byte)(p) = byte(v)
	}
}

// values returns the elements in row-major order.
func values[T float64 | int64](a *op.Array) []T {
	list := make([]T, a.Len())
	for i, p := range addresses(a) {
		switch a.DType {
		case op.Float32:
			list[i] = T(*(*float32)(p))
		case op.Float64:
			list[i] = T(*(*float64)(p))
		case op.Float16:
			list[i] = T(half.FromFloat16(*(*uint16)(p)))
		case op.BFloat16:
			list[i] = T(half.FromBFloat16(*(*uint16)(p)))
		case op.Int8:
			list[i] = T(*(*int8)(p))
		case op.Int32:
			list[i] = T(*(*int32)(p))
		case op.Int64:
			list[i] = T(*(*int64)(p))
		default:
			list[i] = T(*(*uint8)(p))
		}
	}
	return list
}

func (f *fixture) call(code op.Code, args op.Args, in ...op.Array) *op.Call {
	f.tb.Helper()
	c := &op.Call{Op: code, In: in, Out: make([]op.Array, 1), Args: args, Host: f}
	if err := op.Infer(c); err != nil {
		f.tb.Fatal(err)
	}
	return c
}

var kernels = [op.NumCodes]func(*op.Call) error{
	op.MatMul: MatMul, op.MixedMatMul: MixedMatMul, op.Attention: Attention, op.PagedAttention: PagedAttention,
	op.PackMatrix: PackMatrix, op.PackedMatMul: PackedMatMul, op.IntegerMatMul: PackedMatMul,
	op.BlockMatMul: BlockMatMul, op.DecodeBlocks: ConvertBlocks, op.EncodeBlocks: ConvertBlocks,
	op.Conv2D: Conv, op.Conv2DInputGradient: ConvInputGradient, op.Conv2DWeightGradient: ConvWeightGradient,
	op.MaxPool2D: Pool, op.AvgPool2D: Pool, op.MaxPool2DGradient: PoolGradient, op.AvgPool2DGradient: PoolGradient,
}

func runCall(c *op.Call) error { return kernels[c.Op](c) }

// place gives c a new output, and returns its bytes and those around them too.
func (f *fixture) place(c *op.Call) (used, all []byte) {
	out := &c.Out[0]
	used, all = f.bytes(out.Len()*out.DType.Size(), f.skew)
	out.Data = nil
	if len(used) > 0 {
		out.Data = unsafe.Pointer(&used[0])
	}
	return used, all
}

// run runs c, checks that it wrote nothing around its output, and returns that.
func (f *fixture) run(c *op.Call) []byte {
	f.tb.Helper()
	used, all := f.place(c)
	if err := f.runWitnessed(c, used); err != nil {
		f.tb.Fatal(err)
	}
	start := cap(all) - cap(used)
	for _, around := range [][]byte{all[:start], all[start+len(used):]} {
		for _, b := range around {
			if b != poison {
				f.tb.Fatalf("%s: wrote outside the output", describe(c))
			}
		}
	}
	return used
}

func describe(c *op.Call) string {
	text := c.Op.String()
	for i := range c.In {
		in := &c.In[i]
		text += " " + op.Describe(in.DType, &in.Layout) + "/" + op.FormatShape(in.Strides[:in.Rank])
	}
	return text
}

// expect compares the output of c with want. It allows one rounding to the
// output's type, and noise roundings at 1 in the type of the computation.
func (f *fixture) expect(c *op.Call, want []float64, noise float64) {
	f.tb.Helper()
	out := &c.Out[0]
	rounding := map[op.DType]float64{op.Float32: 0x1p-24, op.Float64: 0x1p-53, op.Float16: 0x1p-11, op.BFloat16: 0x1p-8}
	own, floor := rounding[out.DType], noise*rounding[newKernelSet(out.DType).computed]
	for i, got := range values[float64](out) {
		w := want[i]
		if got == w || math.IsNaN(got) && math.IsNaN(w) {
			continue
		}
		if math.IsInf(w, 0) || !(math.Abs(got-w) <= own*math.Abs(w)+floor) {
			f.tb.Fatalf("%s: element %d is %v, want %v", describe(c), i, got, w)
		}
	}
}
