package core_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
)

func roundTrip[T ebb.Element](t *testing.T, s ebb.Scope, dt ebb.DType, a, b T) {
	t.Helper()
	x := ebb.FromSlice(s, []T{a, b, b, b, a, a}, -1, 3)
	equal(t, "type", x.DType(), dt)
	got, err := ebb.ToSlice[T](s.Transpose(x))
	if want := []T{a, b, b, a, b, a}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("%v: got %v, %v; want %v", dt, got, err, want)
	}
	must(t, ebb.CopyFrom(s.Select(x, 1, 2), []T{a, b}))
	item, err := ebb.Item[T](s.Slice(s.Select(x, 0, 1), 0, 2, 3))
	must(t, err)
	equal(t, "item", item, b)
}

func TestHostDataOfEveryType(t *testing.T) {
	s := newScope(t)
	roundTrip[float32](t, s, ebb.Float32, 1.5, -2)
	roundTrip(t, s, ebb.Float64, math.Pi, -2)
	roundTrip[ebb.F16](t, s, ebb.Float16, 0x3c00, 0xc000)
	roundTrip[ebb.BF16](t, s, ebb.BFloat16, 0x3f80, 0xc000)
	roundTrip[int8](t, s, ebb.Int8, -128, 127)
	roundTrip[uint8](t, s, ebb.Uint8, 0, 255)
	roundTrip[int32](t, s, ebb.Int32, math.MinInt32, 7)
	roundTrip[int64](t, s, ebb.Int64, math.MaxInt64, 7)
	roundTrip(t, s, ebb.Int64, -3, 7)
	roundTrip(t, s, ebb.Bool, true, false)
	equal(t, "F16", ebb.F16(0xc000).Float32(), -2)
	equal(t, "BF16", ebb.BF16(0x3f80).Float32(), 1)
}

func TestHostCallsRefuseBadInput(t *testing.T) {
	s := newScope(t)
	x := s.Ones(ebb.Float32, 2, 3)
	second := func(_ any, err error) error { return err }
	huge := s.BroadcastTo(x, 1<<40, 2, 3)
	for range 1000 {
		wantError(t, ebb.FromSlice(s, []float32{1, 2}).Err(), ebb.ErrShape, "2 elements do not fit shape []", "-1 a vector")
		wantError(t, ebb.FromSlice(s, []float32{1, 2, 3}, -1, 2).Err(), ebb.ErrShape)
		wantError(t, ebb.Borrow(s, []float32{1, 2}, -1, -1).Err(), ebb.ErrShape, "more than one -1")
		wantError(t, ebb.CopyFrom(x, []float32{1}), ebb.ErrShape, "float32[2 3]")
		wantError(t, ebb.CopyFrom(x, make([]int32, 6)), ebb.ErrDType)
		wantError(t, second(ebb.ToSlice[float64](x)), ebb.ErrDType, "Cast")
		wantError(t, second(ebb.ToSlice[float32](huge)), ebb.ErrOutOfMemory)
		wantError(t, second(ebb.Item[float32](x)), ebb.ErrShape)
		wantError(t, ebb.With(huge, func([]float32) {}), ebb.ErrShape, "not dense")
		wantError(t, second(ebb.ViewOf[bool](x)), ebb.ErrDType)
		wantError(t, second(ebb.FromReader(s, bytes.NewReader([]byte{1}), ebb.Float32, 4)), io.ErrUnexpectedEOF, "1 of 16")
	}
	equal(t, "holdings", holdings(s.Stats()), ebb.Stats{LiveTensors: 2, LiveBytes: 64})
	wantAll(t, x, 1)
}

func TestStorageIsAligned(t *testing.T) {
	s := newScope(t)
	for _, n := range []int{1, 3, 17, 1000, 100_001} {
		equal(t, "address modulo 64", address(t, s.Zeros(ebb.Float32, n))%64, 0)
	}
}

func TestOperationHasFinishedWithABorrowedSlice(t *testing.T) {
	s := newScope(t)
	data := []float32{1, 2}
	y := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		x := ebb.Borrow(s, data, 2)
		equal(t, "holdings", holdings(s.Stats()), ebb.Stats{LiveTensors: 1, BorrowedBytes: 8})
		y := s.Scale(x, 10)
		data[0] = 5
		s.Assign(x, s.Add(x, y))
		equal(t, "written at the call", data[0], 15)
		return s.Neg(x)
	})
	wantValues(t, y, -15, -22)
	equal(t, "the slice after its tensor died", data[0], 15)
}

func TestBorrowKeepsItsSliceAlive(t *testing.T) {
	s := newScope(t)
	x := ebb.Borrow(s, slices.Repeat([]float32{3}, 1000), -1)
	for range 3 {
		runtime.GC()
		runtime.KeepAlive(make([]float32, 1000))
	}
	wantAll(t, x, 3)
}

func TestWithPins(t *testing.T) {
	root := newScope(t)
	s := root.Child()
	x := ones(s, KiB)
	must(t, ebb.With(x, func(data []float32) {
		must(t, s.Close())
		equal(t, "pinned bytes", root.Stats().LiveBytes, KiB)
		root.Zeros(ebb.Float32, KiB/4).Release()
		equal(t, "element", data[0], 1)
	}))
	equal(t, "bytes afterwards", root.Stats().LiveBytes, 0)

	y := ones(root, KiB)
	func() {
		defer func() { equal(t, "panic", recover(), any("mine")) }()
		_ = ebb.With(y, func([]float32) { panic("mine") })
	}()
	y.Release()
	equal(t, "bytes after a panic", root.Stats().LiveBytes, 0)
}

func TestViewSharesThenCopies(t *testing.T) {
	root := newScope(t)
	s := root.Child()
	x := ebb.FromSlice(s, []float32{1, 2, 3, 4, 5, 6}, 2, 3)
	v, err := ebb.ViewOf[float32](s.BroadcastTo(s.Slice(s.Transpose(x), 0, 1, 3), 1<<40, 2, 2))
	must(t, err)
	must(t, s.Do(func(s ebb.Scope) error {
		before := s.Neg(x)
		v.Set(50, 0, 0, 1)
		s.Assign(x, s.Sub(x, before))
		equal(t, "after a queued write", v.At(7, 0, 1), 55)
		return nil
	}))
	wantValues(t, x, 2, 4, 6, 8, 55, 12)
	equal(t, "native", v.IsNative(), true)

	must(t, s.Close())
	equal(t, "bytes", root.Stats().LiveBytes, 0)
	root.Zeros(ebb.Float32, 6)
	equal(t, "native", v.IsNative(), false)
	v.Set(-1, 0, 1, 0)
	equal(t, "copy", [4]float32{v.At(9, 0, 0), v.At(9, 0, 1), v.At(9, 1, 0), v.At(9, 1, 1)}, [4]float32{4, 55, -1, 12})
	must(t, v.Err())
}

func TestViewsOfOneTensorShareTheirCopy(t *testing.T) {
	s := newScope(t)
	x := vector(s, 1, 2, 3)
	head, tail := s.Slice(x, 0, 0, 2), s.Slice(x, 0, 1, 3)
	var views []*ebb.View[float32]
	for _, of := range []ebb.Tensor{head, head, head, tail} {
		v, err := ebb.ViewOf[float32](of)
		must(t, err)
		defer v.Close()
		views = append(views, v)
	}
	must(t, s.Close())
	views[0].Close()
	views[1].Set(9, 0)
	equal(t, "the same tensor", views[2].At(0), 9)
	equal(t, "another tensor", views[3].At(0), 2)
}

func TestViewErrors(t *testing.T) {
	s := newScope(t)
	x := vector(s, 1, 2)
	for _, index := range [][]int{{2}, {-1}, {}, {0, 0}} {
		v, err := ebb.ViewOf[float32](x)
		must(t, err)
		v.Set(9, index...)
		equal(t, "element", v.At(index...), 0)
		v.At(100)
		wantError(t, v.Err(), ebb.ErrIndex, fmt.Sprint("index ", index), "host_test.go")
	}
	wantValues(t, x, 1, 2)

	closed, err := ebb.ViewOf[float32](x)
	must(t, err)
	closed.Close()
	closed.Close()
	equal(t, "closed", closed.At(0), 0)
	wantError(t, closed.Err(), ebb.ErrClosed)

	var missing *ebb.View[float32]
	missing.Set(1)
	missing.Close()
	equal(t, "nil view", missing.At(), 0)
	wantError(t, missing.Err(), ebb.ErrClosed)
}

func TestOnlyOpenViewsAreCopied(t *testing.T) {
	s := newScope(t)
	copiedFor := func(open func(ebb.Tensor) (*ebb.View[float32], error), closeIt bool) (uint64, *ebb.View[float32]) {
		x := ones(s, 8*MiB)
		v, err := open(x)
		must(t, err)
		if closeIt {
			v.Close()
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		x.Release()
		runtime.ReadMemStats(&after)
		return (after.TotalAlloc - before.TotalAlloc) / MiB, v
	}
	copied, v := copiedFor(ebb.ViewOf[float32], false)
	equal(t, "MiB for an open view", copied, 8)
	equal(t, "element", v.At(5), 1)
	copied, _ = copiedFor(ebb.ViewOf[float32], true)
	equal(t, "MiB for a closed view", copied, 0)
	copied, v = copiedFor(ebb.WeakViewOf[float32], false)
	equal(t, "MiB for a weak view", copied, 0)
	equal(t, "element", v.At(5), 0)
	wantError(t, v.Err(), ebb.ErrReleased)
}

func TestWriteToAndFromReader(t *testing.T) {
	s := newScope(t)
	x := s.Transpose(s.Reshape(s.Arange(ebb.Int32, 0, 300*700, 1), 300, 700))
	var file bytes.Buffer
	n, err := x.WriteTo(&file)
	must(t, err)
	equal(t, "bytes", n, 300*700*4)
	equal(t, "second element", [4]byte(file.Bytes()[4:]), [4]byte{700 % 256, 700 / 256})
	y, err := ebb.FromReader(s, &file, ebb.Int32, 700, 300)
	must(t, err)
	same, err := ebb.Item[bool](s.All(s.Equal(x, y)))
	must(t, err)
	equal(t, "equal", same, true)
}

func TestMapFile(t *testing.T) {
	s := newScope(t)
	path, content := filepath.Join(t.TempDir(), "data"), []byte{9, 0, 0, 0x80, 0x3f, 0, 0, 0, 0x40}
	must(t, os.WriteFile(path, content, 0o600))
	f, err := os.Open(path)
	must(t, err)
	at := func(offset int64, n int) ebb.FileTensor {
		return ebb.FileTensor{Offset: offset, DType: ebb.Float32, Shape: []int{n}}
	}
	for mention, parts := range map[string][]ebb.FileTensor{"outside": {at(1, 1), at(6, 1)}, "overlaps": {at(1, 2), at(5, 1)}} {
		_, err := ebb.MapFile(s, f, parts...)
		wantError(t, err, ebb.ErrIndex, mention)
	}
	ts, err := ebb.MapFile(s, f, at(1, 2), at(9, 0))
	must(t, err)
	must(t, f.Close())
	equal(t, "holdings", holdings(s.Stats()), ebb.Stats{LiveTensors: 2, MappedBytes: 8})
	s.Into(ts[0], func(s ebb.Scope) ebb.Tensor { return s.Neg(ts[0]) })
	wantValues(t, ts[0], -1, -2)
	if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, content) {
		t.Fatalf("the file now holds %v, %v", now, err)
	}
}

func TestMappedBoolsAreTrueForAnyByteButZero(t *testing.T) {
	s := newScope(t)
	path := filepath.Join(t.TempDir(), "mask")
	must(t, os.WriteFile(path, []byte{0, 1, 2, 255}, 0o600))
	f, err := os.Open(path)
	must(t, err)
	defer f.Close()
	ts, err := ebb.MapFile(s, f, ebb.FileTensor{DType: ebb.Bool, Shape: []int{4}})
	must(t, err)
	got, err := ebb.ToSlice[bool](ts[0])
	must(t, err)
	equal(t, "as Go compares them", [4]bool(got), [4]bool{false, true, true, true})
	wantValues(t, s.Cast(s.Equal(ts[0], s.Ones(ebb.Bool)), ebb.Float32), 0, 1, 1, 1)
}

func TestPrinting(t *testing.T) {
	s := newScope(t)
	gone := vector(s, 1)
	gone.Release()
	for got, want := range map[string]string{
		fmt.Sprint(s.Full(ebb.Float16, 0.5)):                     "float16[] 0.5",
		fmt.Sprint(s.Zeros(ebb.Bool, 0, 2)):                      "bool[0 2] []",
		fmt.Sprintf("%.2f", vector(s, 1, float32(math.Inf(1)))):  "float32[2] [1.00 +Inf]",
		s.Arange(ebb.Int64, 0, 2000, 1).String():                 "int64[2000] [0 1 2 ... 1997 1998 1999]",
		fmt.Sprint(ebb.FromSlice(s, []int8{1, -20, 3, 4}, 2, 2)): "int8[2 2]\n[[  1 -20]\n [  3   4]]",
		fmt.Sprint(gone): "<tensor was released>",
	} {
		equal(t, "text", got, want)
	}
	if text := s.BroadcastTo(vector(s, 1), 99, 99, 99, 99, 99, 99, 99, 99).String(); len(text) > 64*KiB {
		t.Fatalf("%d bytes of text", len(text))
	}
}
