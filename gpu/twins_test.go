package gpu_test

import (
	"math"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// twins runs a function on the CPU and on the device, and compares the results.
type twins productTest

// withTwins runs a subtest, in which the work is cut up as for a card.
func withTwins(t *testing.T, name string, test func(*twins)) {
	t.Run(name, func(t *testing.T) { test((*twins)(newProductTest(t, false))) })
}

func (w *twins) normal(dt ebb.DType, shape ...int) ebb.Tensor {
	return w.cpu.Normal(w.g, dt, 0, 1, shape...)
}

// set changes one element of a tensor on the CPU.
func (w *twins) set(x ebb.Tensor, value float64, index ...int) {
	for _, i := range index {
		x = w.cpu.Select(x, 0, i)
	}
	w.cpu.Fill(x, value)
}

type twinFunc = func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor

// compare checks the result of f, which must not fall back to the CPU.
func (w *twins) compare(f twinFunc, in ...ebb.Tensor) {
	w.Helper()
	w.wantClose("the result", f(w.gpu, w.moved(in)), f(w.cpu, in))
	gputest.WantNoFallback(w, w.gpu)
}

// compareGradients is compare for the result and its gradients.
func (w *twins) compareGradients(f twinFunc, in ...ebb.Tensor) {
	w.Helper()
	y := f(w.cpu, in)
	weights := w.normal(y.DType(), y.Shape()...)
	gradients := func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor {
		return s.Gradients(in, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Sum(s.Mul(f(s, in), s.Transfer(weights))) })
	}
	want := gradients(w.cpu, in)
	for i, got := range gradients(w.gpu, w.moved(in)) {
		w.wantClose("a gradient", got, want[i])
	}
	w.compare(f, in...)
}

func (w *twins) moved(in []ebb.Tensor) (moved []ebb.Tensor) {
	for _, x := range in {
		moved = append(moved, w.gpu.Transfer(x))
	}
	return moved
}

// wantClose allows some roundings of the largest element. NaN and Inf must be in the same places.
func (w *twins) wantClose(what string, result, expected ebb.Tensor) {
	w.Helper()
	got, err := ebb.ToSlice[float64](w.cpu.Cast(w.cpu.Transfer(result), ebb.Float64))
	testkit.Must(w, err)
	want, err := ebb.ToSlice[float64](w.cpu.Cast(expected, ebb.Float64))
	testkit.Must(w, err)
	var tolerance float64
	for _, v := range want {
		if math.Abs(v) < math.Inf(1) {
			tolerance = max(tolerance, math.Abs(v))
		}
	}
	tolerance *= map[ebb.DType]float64{ebb.Float32: 2e-5, ebb.Float16: 2e-3, ebb.BFloat16: 1.6e-2}[expected.DType()]
	for i, v := range want {
		if same := got[i] == v || math.Abs(got[i]-v) <= tolerance || math.IsNaN(v) && math.IsNaN(got[i]); !same {
			w.Errorf("%s, of shape %v: element %d is %v, want %v", what, expected.Shape(), i, got[i], v)
			return
		}
	}
}
