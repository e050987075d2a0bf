package gpu_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

var everyType = []ebb.DType{ebb.Float32, ebb.Float16, ebb.BFloat16, ebb.Float64, ebb.Int8, ebb.Uint8, ebb.Int32, ebb.Int64, ebb.Bool}

// A comparison runs one program on the CPU and on the device, where none of it may fall back.
type comparison struct {
	t           *testing.T
	cpu, device ebb.Scope
}

func newComparison(t *testing.T) comparison {
	w := comparison{t, testkit.Scope(t), gputest.Scope(t)}
	t.Cleanup(func() { gputest.WantNoFallback(t, w.device) })
	return w
}

// An elementList is a result in a form that can be compared.
type elementList struct {
	dtype  ebb.DType
	bytes  []byte
	values []float64
}

func listElements(t *testing.T, s ebb.Scope, f func(ebb.Scope) ebb.Tensor) elementList {
	t.Helper()
	x := s.Tidy(f)
	defer x.Release()
	var raw bytes.Buffer
	_, err := x.WriteTo(&raw)
	testkit.Must(t, err)
	host := ebb.NewScope()
	defer host.Close()
	values, err := ebb.ToSlice[float64](host.Cast(tensorOfBytes(host, x.DType(), raw.Bytes()), ebb.Float64))
	testkit.Must(t, err)
	return elementList{x.DType(), raw.Bytes(), values}
}

// differences counts the elements whose bits differ, other than two NaNs and what excused accepts, and
// returns the first.
func (got elementList) differences(want elementList, excused func(got, want float64) bool) (count, first int) {
	size := want.dtype.Size()
	for i, w := range slices.Backward(want.values) {
		g := got.values[i]
		same := bytes.Equal(got.bytes[i*size:][:size], want.bytes[i*size:][:size]) || math.IsNaN(g) && math.IsNaN(w)
		if !same && (excused == nil || !excused(g, w)) {
			count, first = count+1, i
		}
	}
	return count, first
}

// check wants the CPU's bits, or else values that excused accepts, which may be nil.
func (w comparison) check(name string, excused func(got, want float64) bool, f func(ebb.Scope) ebb.Tensor) {
	w.t.Helper()
	got, want := listElements(w.t, w.device, f), listElements(w.t, w.cpu, f)
	if count, i := got.differences(want, excused); count > 0 {
		w.t.Errorf("%s: %d of %d %v differ; element %d is %v, want %v", name, count, len(want.values), want.dtype, i, got.values[i], want.values[i])
	}
}

// withinEpsilons accepts an error relative to the result, or to floor if that is more. A device may flush subnormals.
func withinEpsilons(epsilons, floor float64) func(got, want float64) bool {
	return func(got, want float64) bool {
		return got != want && !math.IsInf(want, 0) && math.Abs(got-want) <= epsilons*0x1p-23*max(math.Abs(want), floor)+0x1p-126
	}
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
