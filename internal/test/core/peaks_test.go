package core_test

import (
	"testing"

	"github.com/ebbml/ebb"
)

// Each loop is written the obvious way, and returns the floats that it cannot do without.
func TestObviousLoopsPeakNearTheLeast(t *testing.T) {
	for name, loop := range map[string]func(ebb.Scope) int64{
		"concat": func(s ebb.Scope) int64 {
			delta := s.Ones(ebb.Float32, 1, 1024)
			x := delta
			for _, s := range s.Steps(600, &x) {
				x = s.Concat(0, x, delta)
			}
			return 602 * 1024
		},
		"product with a transpose": func(s ebb.Scope) int64 {
			a, b, y := s.Ones(ebb.Float32, 256, 64), s.Ones(ebb.Float32, 256, 64), ebb.Tensor{}
			for _, s := range s.Steps(5, &y) {
				y = s.MatMul(a, s.Transpose(b))
			}
			return 2*256*64 + 256*256
		},
		"zeroing a gradient": func(s ebb.Scope) int64 {
			w := s.Ones(ebb.Float32, 1<<16).RequireGrad()
			for _, s := range s.Steps(5) {
				s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(w, w)) })
				s.ZeroGrad(w)
			}
			return 3 << 16 // w, its gradient and its square
		},
		"prediction": func(s ebb.Scope) int64 {
			x, y := s.Ones(ebb.Float32, 256, 16), ebb.Tensor{}
			w1, b1, w2 := s.Ones(ebb.Float32, 16, 256), s.Ones(ebb.Float32, 256), s.Ones(ebb.Float32, 256, 10)
			for _, s := range s.Steps(5, &y) {
				y = s.Softmax(s.MatMul(s.Relu(s.Add(s.MatMul(x, w1), b1)), w2), 1)
			}
			return 256 * (16 + 16 + 1 + 10 + 256 + 10)
		},
	} {
		s := newScope(t)
		least := 4 * loop(s)
		must(t, s.Err())
		ratio := float64(s.Stats().PeakBytes) / float64(least)
		if t.Logf("%s: %.3f times the least", name, ratio); ratio > 1.1 {
			t.Errorf("%s peaks at %.2f times the least possible", name, ratio)
		}
		must(t, s.Close())
	}
}
