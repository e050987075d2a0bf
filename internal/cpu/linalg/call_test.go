package linalg

import (
	"bytes"
	"errors"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

var errCancelled = errors.New("cancelled")

// sampleCalls returns a call that takes each path.
func (f *fixture) sampleCalls(dtype op.DType) []*op.Call {
	var calls []*op.Call
	for _, s := range [][3]int{{1, 600, 700}, {9, 300, 500}, {70, 270, 200}, {200, 40, 50}} {
		for _, o := range []order{rowMajor, columnMajor} {
			a, b := f.array(dtype, layoutOf(o, s[0], s[1])), f.array(dtype, layoutOf(o, s[1], s[2]))
			calls = append(calls, f.call(op.MatMul, op.Args{}, a, b))
		}
	}
	for _, s := range [][2]int{{1, 600}, {70, 100}} {
		operand := func(rows int) op.Array { return f.array(dtype, timeMajor(1, 6, rows, 32)) }
		calls = append(calls, f.call(op.Attention, op.Pack(op.AttentionArgs{Scale: 0.2, Causal: true}), operand(s[0]), operand(s[1]), operand(s[1])))
	}
	return calls
}

func TestResultsDependOnNeitherThreadsNorAddresses(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for _, c := range f.sampleCalls(op.Float32) {
			useThreads(t, 1)
			want := f.run(c)
			for _, threads := range []int{2, 3, 16} {
				useThreads(t, threads)
				f.skew = threads
				for i := range c.In {
					in := &c.In[i]
					moved, _ := f.bytes(4*in.Span(), threads+4*i)
					copy(moved, unsafe.Slice((*byte)(in.Data), len(moved)))
					in.Data = unsafe.Pointer(&moved[0])
				}
				if !bytes.Equal(f.run(c), want) {
					t.Errorf("%s: differs with %d threads", describe(c), threads)
				}
			}
		}
	})
}

// A steadyHost lends the same memory each time.
type steadyHost []byte

func (h *steadyHost) Workspace(n int) ([]byte, error) { return (*h)[:n], nil }
func (h *steadyHost) Temp(n int) ([]byte, error)      { return (*h)[:n], nil }
func (*steadyHost) Err() error                        { return nil }

func (f *fixture) steadyHost(threads int) op.Host {
	memory, _ := f.lend(threads * maxWorkspace)
	return (*steadyHost)(&memory)
}

func TestCallsDoNotAllocate(t *testing.T) {
	useThreads(t, 2)
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		host := f.steadyHost(2)
		for i, c := range append(f.sampleCalls(op.Float32), f.sampleCalls(op.BFloat16)...) {
			if i%stride() != 0 {
				continue
			}
			f.place(c)
			c.Host = host
			if n := testalloc.PerRun(16, func() { _ = runCall(c) }); n != 0 {
				t.Errorf("%s: %v allocations", describe(c), n)
			}
		}
	})
}

// hugeCalls returns calls that would take minutes, on operands that repeat a row.
func (f *fixture) hugeCalls(dtype op.DType) []*op.Call {
	const long = 1 << 36
	tall := func(rows, cols int) op.Array {
		a := f.array(dtype, layoutOf(repeatedRows, 1, cols))
		a.Shape[0] = rows
		return a
	}
	wide := func(rows int) op.Array {
		a := f.array(dtype, layoutOf(rowMajor, rows, 1))
		a.Shape[1], a.Strides[1] = long, 0
		return a
	}
	return []*op.Call{
		f.call(op.MatMul, op.Args{}, wide(1), tall(long, 4096)),
		f.call(op.MatMul, op.Args{}, wide(maxStreamRows), tall(long, 9000)),
		f.call(op.MatMul, op.Args{}, wide(1200), tall(long, 600)),
		f.call(op.Attention, op.Pack(op.AttentionArgs{}), tall(8, 128), tall(long, 128), tall(long, 128)),
		f.call(op.Attention, op.Pack(op.AttentionArgs{}), tall(200, 128), tall(long, 128), tall(long, 128)),
	}
}

func TestHugeCallsStopWhenCancelledAndBorrowLittle(t *testing.T) {
	const threads = 3
	useThreads(t, threads)
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for _, c := range append(f.hugeCalls(op.Float64), f.hugeCalls(op.Float16)...) {
			f.place(c)
			f.workspace = 0
			f.failAt.Store(f.polls.Load() + 5)
			if err := runCall(c); !errors.Is(err, errCancelled) {
				t.Errorf("%s: got %v", describe(c), err)
			}
			if f.workspace > threads*maxWorkspace || f.temp > 0 {
				t.Errorf("%s: borrowed %d and %d bytes", describe(c), f.workspace, f.temp)
			}
		}
	})
}

func TestRefusedScratchIsReported(t *testing.T) {
	f := newFixture(t)
	f.refuse = errors.New("no memory")
	for _, c := range f.sampleCalls(op.Float16) {
		f.place(c)
		if err := runCall(c); !errors.Is(err, f.refuse) {
			t.Errorf("%s: got %v", describe(c), err)
		}
	}
}
