package nn_test

import (
	"errors"
	"math"
	"path/filepath"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/nn"
)

var quantizers = map[string]func(ebb.Scope, ebb.Tensor, nn.Precision) *nn.Quantized{"Quantize": nn.Quantize, "QuantizeTable": nn.QuantizeTable}

func TestQuantizedWeightsAreWithinHalfAStep(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	const rows, columns = 3000, 50 // which QuantizeTable takes in two parts
	unit := s.Uniform(g, ebb.Float32, -1, 1, rows, columns)
	rowSizes, columnSizes := s.Exp(s.Normal(g, ebb.Float32, 0, 2, rows, 1)), s.Exp(s.Normal(g, ebb.Float32, 0, 2, columns))
	for name, sizes := range map[string]ebb.Tensor{"Quantize": rowSizes, "QuantizeTable": columnSizes} {
		for dt, step := range map[ebb.DType]float64{ebb.Int8: 1.0 / math.MaxInt8, ebb.Float16: 0x1p-10} {
			weight := s.Mul(unit, sizes)
			q := quantizers[name](s, weight, dt)
			worst := values(t, s, s.Max(s.Abs(s.Div(s.Sub(q.Dense(s), weight), sizes))))[0]
			if q.Values.DType() != dt || !(worst <= 0.501*step) || worst < step/10 {
				t.Errorf("%s to %v gave %v, off by %v of a step", name, dt, q.Values.DType(), worst/step)
			}
		}
	}
}

func TestQuantizedBlocksComputeWithTheWeightThatTheyStandFor(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	random := func(shape ...int) ebb.Tensor { return s.Normal(g, ebb.Float32, 0.1, 0.3, shape...) }
	for _, dt := range []ebb.DType{ebb.Int8, ebb.Float16} {
		for name, quantize := range quantizers {
			for _, shape := range [][2]int{{5, 7}, {1, 7}, {5, 1}} {
				weight := random(shape[:]...)
				s.Fill(s.Select(weight, 0, 0), 0) // which has no size to scale by
				q, bias := quantize(s, weight, dt), random(shape[0])
				x, ids := random(2, 3, shape[1]), s.RandInt(g, ebb.Int64, 0, int64(shape[0]), 2, 3)
				wantClose(t, s, name+" Linear", (&nn.Linear{Quantized: q, Bias: bias}).Forward(s, x), (&nn.Linear{Weight: q.Dense(s), Bias: bias}).Forward(s, x))
				wantClose(t, s, name+" Embedding", (&nn.Embedding{Quantized: q}).Forward(s, ids), s.Take(q.Dense(s), 0, ids))
			}
		}
		q, x := nn.Quantize(s, random(4, 3, 2, 2), dt), random(1, 3, 5, 5)
		wantClose(t, s, "Conv2D", (&nn.Conv2D{Quantized: q}).Forward(s, x), (&nn.Conv2D{Weight: q.Dense(s)}).Forward(s, x))
	}
}

func TestQuantizedMisuse(t *testing.T) {
	s := ebbtest.Scope(t)
	block := &nn.Linear{Quantized: nn.Quantize(s, s.Ones(ebb.Float32, 2, 3), ebb.Int8)}
	if err := nn.Save(filepath.Join(t.TempDir(), "block"), block); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("saving gave %v", err)
	}
	for want, quantize := range map[error]func(ebb.Scope) *nn.Quantized{
		ebb.ErrDType: func(s ebb.Scope) *nn.Quantized { return nn.Quantize(s, s.Ones(ebb.Float32, 2, 3), ebb.Int32) },
		ebb.ErrShape: func(s ebb.Scope) *nn.Quantized { return nn.QuantizeTable(s, s.Ones(ebb.Float32, 3), ebb.Int8) },
	} {
		if err := s.Do(func(s ebb.Scope) error { return quantize(s).Values.Err() }); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestOnlyRowsThatDivideArePackedAndTablesKeepEightBits(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	for _, c := range []struct {
		quantizer string
		shape     []int
		to, want  ebb.BlockFormat
		within    float64
	}{
		{"Quantize", []int{5, 64}, ebb.Q8_0, ebb.Q8_0, 0.005},
		{"Quantize", []int{5, 64}, ebb.Q4_0, ebb.Q4_0, 0.126},
		{"Quantize", []int{5, 48}, ebb.Q4_0, 0, 0.005},
		{"Quantize", []int{5, 32, 3, 3}, ebb.Q8_0, 0, 0.005},
		{"QuantizeTable", []int{5, 64}, ebb.Q4_0, ebb.Q8_0, 0.005},
		{"QuantizeTable", []int{5, 48}, ebb.Q4_0, 0, 0.005},
	} {
		weight := s.Uniform(g, ebb.Float32, -1, 1, c.shape...)
		q := quantizers[c.quantizer](s, weight, c.to)
		worst := values(t, s, s.Max(s.Abs(s.Sub(q.Dense(s), weight))))[0]
		if q.Format != c.want || q.Values.DType().Size() != 1 || !(worst <= c.within) {
			t.Errorf("%+v: got %v in %v, off by %v", c, q.Format, q.Values.DType(), worst)
		}
	}
}

func TestAPackedLinearRoundsEachRowByItself(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	weight, bias := s.Uniform(g, ebb.Float32, -1, 1, 21, 50), s.Uniform(g, ebb.Float32, -1e-3, 1e-3, 21)
	q := nn.QuantizePacked(s, weight)
	wantClose(t, s, "the weight", q.Dense(s), nn.Quantize(s, weight, ebb.Int8).Dense(s))
	sizes := ebb.FromSlice(s, []float32{1e-3, 1, 1e3}, 3, 1)
	x := s.Mul(s.Uniform(g, ebb.Float32, -1, 1, 3, 50), sizes)
	got, want := (&nn.Linear{Quantized: q, Bias: bias}).Forward(s, x), (&nn.Linear{Weight: q.Dense(s), Bias: bias}).Forward(s, x)
	if worst := values(t, s, s.Max(s.Abs(s.Div(s.Sub(got, want), sizes))))[0]; !(worst < 0.04) {
		t.Errorf("a result is off by %v of its row's size", worst)
	}
	if err := s.Do(func(s ebb.Scope) error { return (&nn.Embedding{Quantized: q}).Forward(s, s.Zeros(ebb.Int64, 1)).Err() }); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("as a table it gave %v", err)
	}
}
