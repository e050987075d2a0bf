package mxnet_test

import (
	"errors"
	"io"
	"runtime"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/engine/mxnet"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/resident"
	"github.com/ebbml/ebb/internal/test/testkit"
)

var must = testkit.Must

func open(t testing.TB) ebb.Engine {
	t.Helper()
	e, err := mxnet.Open()
	enginetest.Need(t, err)
	return e
}

func scope(t *testing.T) ebb.Scope { return enginetest.Scope(t, open(t)) }

func BenchmarkAdd(b *testing.B) { enginetest.BenchmarkAdd(b, open(b)) }

func TestEager(t *testing.T) { enginetest.Eager(t, open(t)) }

func TestLayouts(t *testing.T) { enginetest.Layouts(t, open(t)) }

func TestWritesIntoTheDestination(t *testing.T) {
	s := scope(t)
	x, dst, counted := ebb.FromSlice(s, []float32{1, 2, 3, 4}, 2, 2), s.Zeros(ebb.Float32, 2, 2), s.Child()
	counted.Into(dst, func(s ebb.Scope) ebb.Tensor { return s.MatMul(x, x) })
	counted.Into(dst, func(s ebb.Scope) ebb.Tensor { return s.Add(dst, x) })
	testkit.WantValues[float32](t, dst, 8, 12, 18, 26)
	if stats := counted.Stats(); stats.NativeOps != 2 || stats.Allocations != 0 || stats.CopiedBytes != 0 {
		t.Errorf("they gave %+v", stats)
	}
}

func TestCallersKeepLittle(t *testing.T) {
	const callers, limit = 16, 16 << 20
	s := scope(t)
	x, row := s.Ones(ebb.Float32, 4, 4), s.Ones(ebb.Float32, 4)
	work := func() {
		s.Tidy(func(s ebb.Scope) ebb.Tensor {
			for _, f := range []func(a, b ebb.Tensor) ebb.Tensor{s.Add, s.Sub, s.Mul, s.Div, s.Pow, s.Maximum, s.Equal, s.Less, s.MatMul} {
				f(x, x)
				f(x, row)
			}
			return s.Sum(s.LogSoftmax(s.Softmax(s.Scale(s.Erf(s.Rsqrt(s.Sigmoid(s.Relu(s.Tanh(x))))), 2), -1), 0))
		}).Release()
	}
	work()
	before, err := resident.Bytes()
	if err != nil {
		t.Skip(err)
	}
	ready, finish := make(chan bool), make(chan bool)
	defer close(finish)
	for range callers {
		go func() {
			runtime.LockOSThread()
			work()
			ready <- true
			<-finish
		}()
		<-ready
	}
	if after, _ := resident.Bytes(); after-before > limit || s.Stats().FallbackOps > 2 {
		t.Errorf("%d threads took %d KiB, with %+v", callers, (after-before)>>10, s.Stats())
	}
}

func TestLend(t *testing.T) {
	s := scope(t)
	info, _ := mxnet.Find()
	symbols, err := native.Open(info.Path)
	must(t, err)
	x, got := ebb.FromSlice(s, []float32{4, 5, 6}, 3), new([3]float32)
	if err := mxnet.Lend(s.BroadcastTo(s.Clone(x), 2, 3), func(uintptr) error { return nil }); !errors.Is(err, ebb.ErrShape) {
		t.Errorf("a strided view gave %v", err)
	}
	err = mxnet.Lend(x, func(handle uintptr) error {
		x.Release()
		s.Full(ebb.Float32, 9, 3)
		native.Function(symbols.Need("MXNDArraySyncCopyToCPU")).Call(handle, uintptr(unsafe.Pointer(got)), 3)
		return io.EOF
	})
	if !errors.Is(err, io.EOF) || *got != [3]float32{4, 5, 6} {
		t.Errorf("the handle held %v, and Lend gave %v", *got, err)
	}
}
