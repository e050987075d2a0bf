package gpu_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/gpu/internal/driver"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

var everyType = []ebb.DType{ebb.Float32, ebb.Float16, ebb.BFloat16, ebb.Float64, ebb.Int8, ebb.Uint8, ebb.Int32, ebb.Int64, ebb.Bool}

// A comparison runs programs on the CPU and on the device, where none of them may fall back.
type comparison struct {
	*testing.T
	cpu, gpu ebb.Scope
	g        *ebb.Generator
	// features may be changed until the test ends. At first, they have the work cut up as for a card.
	features *driver.Features
}

func newComparison(t *testing.T) *comparison {
	g, c := gpuAndCPU(t)
	features := reflect.ValueOf(g.Device()).Elem().FieldByName("Features").Addr().Interface().(*driver.Features)
	before := *features
	features.IsSoftware = false
	t.Cleanup(func() {
		*features = before
		if !t.Skipped() {
			gputest.WantNoFallback(t, g)
		}
	})
	return &comparison{t, c, g, ebb.NewGenerator(1), features}
}

func withComparison(t *testing.T, name string, test func(*comparison)) {
	t.Run(name, func(t *testing.T) { test(newComparison(t)) })
}

// withEachTiling runs a test with the tiles of a card, and with those of a software driver.
func withEachTiling(t *testing.T, test func(*comparison)) {
	withComparison(t, "card", test)
	withComparison(t, "software", func(w *comparison) {
		w.features.IsSoftware = true
		test(w)
	})
}

// dispatches returns how many the device has had.
func (w *comparison) dispatches() int64 { return w.gpu.Device().(gpu.Device).Counters().Dispatches }

// A program makes a result from inputs that are on its scope's device.
type program = func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor

// compare takes inputs on the CPU. Their copies on the device die in f, so that it may run in place.
func (w *comparison) compare(name string, within tolerance, f program, in ...ebb.Tensor) {
	w.Helper()
	if len(in) > 0 {
		name = fmt.Sprintf("%s of %v%v", name, in[0].DType(), in[0].Shape())
	}
	got := w.gpu.Tidy(func(s ebb.Scope) ebb.Tensor { return f(s, transferAll(s, in)) })
	defer got.Release()
	want := w.cpu.Tidy(func(s ebb.Scope) ebb.Tensor { return f(s, in) })
	defer want.Release()
	w.wantClose(name, within, got, want)
}

// check is compare for a program that makes its own inputs.
func (w *comparison) check(name string, within tolerance, f func(ebb.Scope) ebb.Tensor) {
	w.Helper()
	w.compare(name, within, func(s ebb.Scope, _ []ebb.Tensor) ebb.Tensor { return f(s) })
}

// compareGradients compares the result and its gradients, within some roundings.
func (w *comparison) compareGradients(f program, in ...ebb.Tensor) {
	w.Helper()
	y := f(w.cpu, in)
	weights := w.normal(y.DType(), y.Shape()...)
	gradients := func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor {
		return s.Gradients(in, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Sum(s.Mul(f(s, in), s.Transfer(weights))) })
	}
	want := gradients(w.cpu, in)
	for i, got := range gradients(w.gpu, transferAll(w.gpu, in)) {
		w.wantClose(fmt.Sprint("gradient ", i), withinRoundings, got, want[i])
	}
	w.compare("the result", withinRoundings, f, in...)
}

func transferAll(s ebb.Scope, in []ebb.Tensor) (moved []ebb.Tensor) {
	for _, x := range in {
		moved = append(moved, s.Transfer(x))
	}
	return moved
}

func (w *comparison) wantClose(name string, within tolerance, result, expected ebb.Tensor) {
	w.Helper()
	got, want := listElements(w.T, result), listElements(w.T, expected)
	var count, first int
	for i, v := range slices.Backward(want.values) {
		same := bytes.Equal(got.bits(i), want.bits(i)) || math.IsNaN(got.values[i]) && math.IsNaN(v)
		if !same && (within == nil || !want.dtype.IsFloat() || math.IsInf(v, 0) || !within(got.values[i], v, want)) {
			count, first = count+1, i
		}
	}
	if count > 0 {
		w.Errorf("%s: %d of %v%v differ; element %d is %v, want %v", name, count, want.dtype, expected.Shape(), first, got.values[first], want.values[first])
	}
}

// An elementList is a result in a form that can be compared.
type elementList struct {
	dtype   ebb.DType
	bytes   []byte
	values  []float64
	largest float64 // of the finite magnitudes
}

func (l *elementList) bits(i int) []byte { return l.bytes[i*l.dtype.Size():][:l.dtype.Size()] }

func listElements(t *testing.T, x ebb.Tensor) *elementList {
	t.Helper()
	var raw bytes.Buffer
	_, err := x.WriteTo(&raw)
	testkit.Must(t, err)
	host := ebb.NewScope()
	defer host.Close()
	l := &elementList{dtype: x.DType(), bytes: raw.Bytes()}
	l.values, err = ebb.ToSlice[float64](host.Cast(tensorOfBytes(host, l.dtype, l.bytes), ebb.Float64))
	testkit.Must(t, err)
	for _, v := range l.values {
		if math.Abs(v) < math.Inf(1) {
			l.largest = max(l.largest, math.Abs(v))
		}
	}
	return l
}

// A tolerance accepts a float that lacks the bits of the CPU's, which is finite or NaN. Nil accepts none.
type tolerance func(got, want float64, all *elementList) bool

// anyZero accepts a zero of the other sign.
func anyZero(got, want float64, _ *elementList) bool { return got == want }

// withinFraction accepts an error of a fraction of the largest element.
func withinFraction(fraction float64) tolerance {
	return func(got, want float64, all *elementList) bool { return math.Abs(got-want) <= fraction*all.largest }
}

// withinRoundings accepts some roundings of the largest element.
func withinRoundings(got, want float64, all *elementList) bool {
	return withinFraction(map[ebb.DType]float64{ebb.Float32: 2e-5, ebb.Float16: 2e-3, ebb.BFloat16: 1.6e-2}[all.dtype])(got, want, all)
}

// withinEpsilons accepts so many epsilons of float32, times the result or floor if that is more, and one
// rounding to 16 bits. A device may flush subnormals, but a zero must have its sign.
func withinEpsilons(epsilons, floor float64) tolerance {
	return func(got, want float64, all *elementList) bool {
		rounding := map[ebb.DType]float64{ebb.Float16: 0x1p-10, ebb.BFloat16: 0x1p-7}[all.dtype]
		return got != want && math.Abs(got-want) <= epsilons*0x1p-23*max(math.Abs(want), floor)+rounding*math.Abs(want)+0x1p-126
	}
}

// These make inputs on the CPU.

func (w *comparison) normal(dt ebb.DType, shape ...int) ebb.Tensor { return w.around(dt, 0, shape...) }

func (w *comparison) around(dt ebb.DType, mean float64, shape ...int) ebb.Tensor {
	return w.cpu.Normal(w.g, dt, mean, 1, shape...)
}

func (w *comparison) below(limit int, shape ...int) ebb.Tensor {
	return w.cpu.RandInt(w.g, ebb.Int64, 0, int64(limit), shape...)
}

// whole returns small whole numbers, whose sums are exact in any order.
func (w *comparison) whole(dt ebb.DType, shape ...int) ebb.Tensor {
	return w.cpu.Cast(w.cpu.RandInt(w.g, ebb.Int32, -4, 5, shape...), dt)
}

// set changes one element, or all those under an index of the first axes.
func (w *comparison) set(x ebb.Tensor, value float64, index ...int) {
	for _, i := range index {
		x = w.cpu.Select(x, 0, i)
	}
	w.cpu.Fill(x, value)
}

func tensorOfBytes(s ebb.Scope, dt ebb.DType, data []byte) ebb.Tensor {
	x, _ := ebb.FromReader(s, bytes.NewReader(data), dt, len(data)/dt.Size()) // a failed tensor carries the error
	return x
}

// anyBits returns elements with any bits. Many end in zeros or are small, so that ties, whole numbers and subnormals occur.
func anyBits(s ebb.Scope, seed uint64, dt ebb.DType, shape ...int) ebb.Tensor {
	r, n, width := rand.New(rand.NewPCG(seed, 0)), 1, 8*dt.Size()
	for _, size := range shape {
		n *= size
	}
	var data []byte
	for range n {
		bits := r.Uint64() >> (64 - width)
		if dt == ebb.Float64 && r.IntN(2) == 0 {
			bits = math.Float64bits(math.Ldexp(r.NormFloat64(), r.IntN(300)-160)) // near the range of float32
		}
		switch shift := r.IntN(width); r.IntN(4) {
		case 0:
			bits = bits >> shift << shift
		case 1:
			bits >>= shift
		}
		if dt == ebb.Bool {
			bits &= 1
		}
		data = append(data, binary.LittleEndian.AppendUint64(nil, bits)[:dt.Size()]...)
	}
	return s.Reshape(tensorOfBytes(s, dt, data), shape...)
}

// bellValues returns normal values with a deviation.
func bellValues(s ebb.Scope, seed uint64, deviation float64, shape ...int) ebb.Tensor {
	r, n := rand.New(rand.NewPCG(seed, 1)), 1
	for _, size := range shape {
		n *= size
	}
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(r.NormFloat64() * deviation)
	}
	return ebb.FromSlice(s, values, shape...)
}
