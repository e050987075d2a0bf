package autodiff_test

import (
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/autodiff"
	"github.com/ebbml/ebb/internal/test/testkit"
)

var wantValues = testkit.WantValues[float32]

// products maps (a, b) to (a²b, b, ab), and total adds those up.
func products(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	a, b := s.Select(x, 0, 0), s.Select(x, 0, 1)
	return s.Stack(0, s.Mul(s.Square(a), b), b, s.Mul(a, b))
}

func total(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Sum(products(s, x)) }

func TestEachFormLeavesOnlyItsResults(t *testing.T) {
	s := testkit.Scope(t)
	x, v, u := ebb.FromSlice(s, []float32{2, 3}, 2), ebb.FromSlice(s, []float32{1, 10}, 2), ebb.FromSlice(s, []float32{1, 10, 100}, 3)
	before := s.Stats().LiveTensors
	value, gradient := autodiff.ValueAndGradient(s, x, total)
	wantValues(t, value, 21)
	wantValues(t, gradient, 15, 7)
	wantValues(t, autodiff.Hessian(s, x, total), 6, 5, 5, 0)
	wantValues(t, autodiff.HVP(s, x, v, total), 56, 5)
	wantValues(t, autodiff.VJP(s, x, u, products), 312, 214)
	wantValues(t, autodiff.JVP(s, x, v, products), 52, 10, 23)
	if left := s.Stats().LiveTensors - before; left != 6 {
		t.Errorf("%d tensors were left, want 6", left)
	}
}

func TestFormsWorkInsideBackward(t *testing.T) {
	s := testkit.Scope(t)
	x, v := ebb.FromSlice(s, []float32{2, 3}, 2).RequireGrad(), ebb.FromSlice(s, []float32{1, 10}, 2)
	check := func(f func(ebb.Scope) ebb.Tensor, want ...float32) {
		t.Helper()
		s.ZeroGrad(x)
		testkit.Must(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(f(s)) }).Err())
		wantValues(t, x.Grad(), want...)
	}
	check(func(s ebb.Scope) ebb.Tensor { return s.Add(autodiff.ValueAndGradient(s, x, total)) }, 2*15+11, 2*7+5)
	check(func(s ebb.Scope) ebb.Tensor { return autodiff.Hessian(s, x, total) }, 4, 2)
	check(func(s ebb.Scope) ebb.Tensor { return autodiff.HVP(s, x, v, total) }, 22, 2)
	check(func(s ebb.Scope) ebb.Tensor { return autodiff.JVP(s, x, v, products) }, 56, 5)
}

func TestBadArguments(t *testing.T) {
	s := testkit.Scope(t)
	x, one := s.Ones(ebb.Float32, 2), s.Ones(ebb.Float32, 1)
	testkit.WantError(t, autodiff.HVP(s, x, one, total).Err(), ebb.ErrShape, "HVP", "shape of x")
	testkit.WantError(t, autodiff.JVP(s, x, one, products).Err(), ebb.ErrShape, "JVP", "shape of x")
	testkit.WantError(t, autodiff.VJP(s, x, x, products).Err(), ebb.ErrShape, "VJP", "the function's result")
	testkit.WantError(t, autodiff.JVP(s, s.Ones(ebb.Float32), x, products).Err(), ebb.ErrIndex, "Select")
	testkit.WantError(t, autodiff.Hessian(s, x, products).Err(), ebb.ErrShape, "Hessian", "scalar")
	testkit.WantError(t, autodiff.Hessian(s, x, nil).Err(), nil, "nil")
	value, gradient := autodiff.ValueAndGradient(s, s.Ones(ebb.Int32, 2), total)
	testkit.WantError(t, value.Err(), ebb.ErrDType)
	testkit.WantError(t, gradient.Err(), ebb.ErrDType)
}
