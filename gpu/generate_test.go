package gpu_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestArangeGivesTheBitsOfTheCPU(t *testing.T) {
	w := newComparison(t)
	for _, dt := range []ebb.DType{ebb.Float32, ebb.Float64, ebb.Int64} {
		for _, r := range [][3]float64{{0, 5000, 1}, {-100, 100, 0.1}, {1e15, 1e15 - 999, -0.37}, {1 << 60, 1<<60 + 4096, 3}, {-1e-310, 1e-310, 3e-313}} {
			w.check(fmt.Sprint(r), nil, func(s ebb.Scope) ebb.Tensor { return s.Arange(dt, r[0], r[1], r[2]) })
		}
	}
}

func TestASeedDrawsWhatItDrawsOnTheCPU(t *testing.T) {
	w := newComparison(t)
	const n, seed = 20_003, 1<<40 + 7
	for _, dt := range everyType[:4] {
		for _, r := range [][2]float64{{0, 1}, {-0.3, 0.7}, {1, 1.01}} {
			w.check(fmt.Sprint("Uniform", r), nil, func(s ebb.Scope) ebb.Tensor { return s.Uniform(ebb.NewGenerator(seed), dt, r[0], r[1], n) })
		}
	}
	w.check("RandInt", nil, func(s ebb.Scope) ebb.Tensor { return s.RandInt(ebb.NewGenerator(seed), ebb.Int8, -100, 27, n) })
	// One word in about 2,000 is drawn again.
	w.check("a wide RandInt", nil, func(s ebb.Scope) ebb.Tensor { return s.RandInt(ebb.NewGenerator(seed), ebb.Int64, -1<<53, 1<<52, n) })
	w.check("Bernoulli", nil, func(s ebb.Scope) ebb.Tensor { return s.Bernoulli(ebb.NewGenerator(seed), 0.1, n) })
	for _, size := range []int{1, 100, 5000} {
		w.check("Permutation", nil, func(s ebb.Scope) ebb.Tensor { return s.Permutation(ebb.NewGenerator(seed), size) })
	}
	const mean, deviation, tail = 0.1, 0.3, 3.65
	w.check("Normal", func(got, want float64, all *elementList) bool {
		return math.Abs(want-mean) > tail*deviation && withinEpsilons(1, 0)(got, want, all)
	}, func(s ebb.Scope) ebb.Tensor {
		return s.Normal(ebb.NewGenerator(seed), ebb.Float32, mean, deviation, 25*n)
	})
}

func TestUniformRefusesARangeWithNoValue(t *testing.T) {
	s := ebb.NewScope(ebb.WithDevice(gputest.Device(t)))
	_, err := ebb.ToSlice[ebb.F16](s.Uniform(ebb.NewGenerator(1), ebb.Float16, 1.0001, 1.0002, 3))
	testkit.WantError(t, err, ebb.ErrIndex, "no float16 lies in")
	testkit.WantError(t, s.Close(), ebb.ErrIndex)
}
