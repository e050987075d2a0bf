package conformance

import (
	"math"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
)

// MixedMatMul takes no float64, but is linear, so a step of 1 gives its slope.
func TestMixedMatMulAgreesWithDifferences(t *testing.T) {
	const rows, depth, columns = 2, 5, 3
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	for _, narrow := range []ebb.DType{ebb.Float16, ebb.BFloat16, ebb.Int8} {
		weights := s.Cast(s.Uniform(g, ebb.Float32, -8, 8, depth, columns), narrow)
		cotangent := s.Uniform(g, ebb.Float32, -1, 1, rows, columns)
		loss := func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Sum(s.Mul(s.MixedMatMul(x, weights), cotangent)) }
		x := s.Uniform(g, ebb.Float32, -1, 1, rows, depth).RequireGrad()
		centre := s.Backward(func(s ebb.Scope) ebb.Tensor { return loss(s, x) })
		got, err := read(x.Grad())
		if err != nil || len(got) != rows*depth {
			t.Fatal(got, err)
		}
		steps := s.Eye(ebb.Float32, rows*depth)
		for i := range got {
			moved := s.Add(x, s.Reshape(s.Select(steps, 0, i), rows, depth))
			want, err := ebb.Item[float32](s.Sub(loss(s, moved), centre))
			if err != nil || !(math.Abs(got[i]-float64(want)) < 1e-4) {
				t.Errorf("%v: element %d is %v, and differences give %v, %v", narrow, i, got[i], want, err)
			}
		}
	}
}
