package conformance

import (
	"errors"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
)

func TestAPackedMatrixUnpacksToItself(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	for _, dt := range []ebb.DType{ebb.Float32, ebb.Int8, ebb.Uint8} {
		for _, shape := range [][]int{{0, 3}, {3, 0}, {1, 1}, {64, 32}, {71, 45}} {
			w := s.Cast(s.RandInt(g, ebb.Int32, -128, 128, shape...), dt)
			expectWithin(t, dt.String(), s.UnpackMatrix(s.PackMatrix(w)), w, 0)
			expectWithin(t, "strided "+dt.String(), s.UnpackMatrix(s.PackMatrix(columnMajor(s, w))), w, 0)
		}
	}
}

// withGradients returns a weighted Tanh of f, which a region fuses with it, and then the gradients of the parameters.
func withGradients(t *testing.T, s ebb.Scope, f func(ebb.Scope) ebb.Tensor, parameters ...ebb.Tensor) []ebb.Tensor {
	t.Helper()
	results := []ebb.Tensor{s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Tanh(f(s)) })}
	weights := s.Uniform(ebb.NewGenerator(2), ebb.Float32, -1, 1, results[0].Shape()...)
	if err := s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(f(s), weights)) }).Err(); err != nil {
		t.Fatal(err)
	}
	for _, p := range parameters {
		results = append(results, s.Clone(p.Grad()))
	}
	s.ZeroGrad(parameters...)
	return results
}

func TestPackedMatMulIsMatMul(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	for _, shape := range [][]int{{2, 5, 37, 21}, {4, 3, 1}, {37, 16}, {3, 600, 500}, {0, 4, 3}, {2, 0, 3}, {2, 3, 0}} {
		last := len(shape) - 1
		x := s.Uniform(g, ebb.Float32, -1, 1, shape[:last]...)
		if x.Rank() > 1 {
			x = columnMajor(s, x)
		}
		x, w := x.RequireGrad(), s.Uniform(g, ebb.Float32, -1, 1, shape[last-1:]...).RequireGrad()
		b := s.Uniform(g, ebb.Float32, -1, 1, shape[last]).RequireGrad()
		want := withGradients(t, s, func(s ebb.Scope) ebb.Tensor { return s.Add(s.MatMul(x, w), b) }, x, w, b)
		for i, got := range withGradients(t, s, func(s ebb.Scope) ebb.Tensor { return s.PackedMatMul(x, s.PackMatrix(w), b) }, x, w, b) {
			expectWithin(t, []string{"result", "gradient of x", "gradient of w", "gradient of the bias"}[i], got, want[i], 1e-4)
		}
	}
}

func TestIntegerMatMulIsMatMulOfWhatTheBytesStandFor(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	random := func(dt ebb.DType, shape ...int) ebb.Tensor {
		return s.Cast(s.RandInt(g, ebb.Int32, 0, 256, shape...), dt)
	}
	less := func(bytes, zero ebb.Tensor) ebb.Tensor {
		return s.Sub(s.Cast(bytes, ebb.Int32), s.Cast(zero, ebb.Int32))
	}
	for _, dt := range []ebb.DType{ebb.Int8, ebb.Uint8} {
		a, aZero, w, wZero := random(ebb.Uint8, 2, 3, 600), random(ebb.Uint8, 6), random(dt, 600, 500), random(dt, 500)
		packed := s.PackMatrix(w)
		expectWithin(t, "integers", s.IntegerMatMul(columnMajor(s, a), packed, ebb.IntegerOptions{XZero: aZero, WZero: wZero}),
			s.MatMul(less(a, s.Reshape(aZero, 2, 3, 1)), less(w, wZero)), 0)

		// Each row spans 256 levels exactly, so rounding changes nothing.
		x := s.Scale(s.Cast(less(s.Pad(s.Pad(s.Slice(a, 2, 2, 600), 2, 1, 0, 0), 2, 1, 0, 255), s.Reshape(aZero, 2, 3, 1)), ebb.Float32), 1.0/256).RequireGrad()
		scale := s.Uniform(g, ebb.Float32, 0, 1e-3, 500)
		for _, bias := range []ebb.Tensor{s.Uniform(g, ebb.Float32, -1, 1, 500).RequireGrad(), s.Ones(ebb.Float32).RequireGrad()} {
			dense := s.Mul(s.Cast(less(w, wZero), ebb.Float32), scale)
			want := withGradients(t, s, func(s ebb.Scope) ebb.Tensor { return s.Add(s.MatMul(x, dense), bias) }, x, bias)
			for i, got := range withGradients(t, s, func(s ebb.Scope) ebb.Tensor {
				return s.IntegerMatMul(x, packed, ebb.IntegerOptions{WScale: scale, WZero: wZero, Bias: bias})
			}, x, bias) {
				expectWithin(t, []string{"result", "gradient of x", "gradient of the bias"}[i], got, want[i], 1e-4)
			}
		}
	}
}

func TestPackedProductsRefuseBadOperands(t *testing.T) {
	s := ebbtest.Scope(t)
	x, bytes, one := s.Ones(ebb.Float32, 2, 8), s.Ones(ebb.Uint8, 2, 8), s.Ones(ebb.Float32)
	floats, levels := s.PackMatrix(s.Ones(ebb.Float32, 8, 20)), s.PackMatrix(s.Ones(ebb.Int8, 8, 20))
	type options = ebb.IntegerOptions
	for text, call := range map[string]func(s ebb.Scope) ebb.Tensor{
		"must be a matrix": func(s ebb.Scope) ebb.Tensor { return s.PackMatrix(one).Panels },
		"are int8":         func(s ebb.Scope) ebb.Tensor { return s.PackedMatMul(x, levels, ebb.Tensor{}) },
		"are float32":      func(s ebb.Scope) ebb.Tensor { return s.IntegerMatMul(bytes, floats, options{}) },
		"inner sizes":      func(s ebb.Scope) ebb.Tensor { return s.PackedMatMul(s.Transpose(x), floats, ebb.Tensor{}) },
		"vector of 20":     func(s ebb.Scope) ebb.Tensor { return s.PackedMatMul(x, floats, one) },
		"8 rows and 40": func(s ebb.Scope) ebb.Tensor {
			return s.PackedMatMul(x, ebb.PackedMatrix{Panels: floats.Panels, Rows: 8, Cols: 40}, ebb.Tensor{})
		},
		"0 rows and 0":     func(s ebb.Scope) ebb.Tensor { return s.UnpackMatrix(ebb.PackedMatrix{Panels: floats.Panels}) },
		"without WScale":   func(s ebb.Scope) ebb.Tensor { return s.IntegerMatMul(x, levels, options{}) },
		"only with XScale": func(s ebb.Scope) ebb.Tensor { return s.IntegerMatMul(x, levels, options{XZero: bytes, WScale: one}) },
		"WholeTensor":      func(s ebb.Scope) ebb.Tensor { return s.IntegerMatMul(bytes, levels, options{WholeTensor: true}) },
		"WZero is uint8":   func(s ebb.Scope) ebb.Tensor { return s.IntegerMatMul(bytes, levels, options{WZero: bytes}) },
		"for each column":  func(s ebb.Scope) ebb.Tensor { return s.IntegerMatMul(x, levels, options{WScale: x}) },
		"could overflow": func(s ebb.Scope) ebb.Tensor {
			return s.IntegerMatMul(s.Ones(ebb.Float32, 33026), s.PackMatrix(s.Ones(ebb.Int8, 33026, 1)), options{WScale: one})
		},
	} {
		child := s.Child()
		if err := call(child).Err(); !errors.Is(err, ebb.ErrShape) && !errors.Is(err, ebb.ErrDType) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
		_ = child.Close()
	}
}
