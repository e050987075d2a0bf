package conformance

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
)

// checkRandom checks what a comparison of distributions cannot see.
func checkRandom(t *testing.T, engine ebb.Engine) {
	const n = 200_000 // enough to be split among threads
	s, g := ebb.NewScope(ebb.WithEngine(engine)), ebb.NewGenerator(1)
	defer s.Close()
	read := func(x ebb.Tensor) []float64 {
		values, err := ebb.ToSlice[float64](s.Cast(x, ebb.Float64))
		if err != nil {
			t.Fatal(err)
		}
		return values
	}
	checkRange := func(x ebb.Tensor, low, high float64) {
		if v := read(x); !(slices.Min(v) >= low && slices.Max(v) < high) {
			t.Errorf("%v draws span [%v, %v], want [%v, %v)", x.DType(), slices.Min(v), slices.Max(v), low, high)
		}
	}
	for _, dt := range dtypes {
		if dt.IsFloat() {
			checkRange(s.Uniform(g, dt, 1, 1.5, n), 1, 1.5)
		} else if dt != ebb.Bool {
			checkRange(s.RandInt(g, dt, 3, 10, n), 3, 10)
		}
	}
	checkRange(s.Bernoulli(g, 0, n), 0, 1)
	checkRange(s.Bernoulli(g, 1, n), 1, 2)

	// The mean product of independent standard values is within 9 deviations of 0.
	first, second := s.Normal(g, ebb.Float32, 0, 1, n), s.Normal(g, ebb.Float32, 0, 1, n)
	order, sorted := s.Permutation(g, n), s.Arange(ebb.Int64, 0, n, 1)
	standard := func(x ebb.Tensor) ebb.Tensor {
		return s.LayerNorm(s.Cast(x, ebb.Float32), ebb.Tensor{}, ebb.Tensor{}, 0)
	}
	for name, pair := range map[string][2]ebb.Tensor{
		"two calls":                      {first, second},
		"neighbours":                     {first, s.Roll(first, 0, 1)},
		"a permutation and the identity": {standard(order), standard(sorted)},
	} {
		if r := read(s.Mean(s.Mul(pair[0], pair[1])))[0]; !(r > -0.02 && r < 0.02) {
			t.Errorf("%s have the correlation %v", name, r)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(read(order))), read(sorted)) {
		t.Error("a permutation does not hold each number once")
	}
}

// checkBadLogits checks that Categorical fails for a row that gives no distribution, as
// PyTorch's does, and that in a region it fails only once it runs.
func checkBadLogits(t *testing.T, engine ebb.Engine) {
	nan, inf := math.NaN(), math.Inf(1)
	for cause, row := range map[string][2]float64{"holds NaN": {0, nan}, "holds +Inf": {0, inf}, "is all -Inf": {-inf, -inf}} {
		// The greater width is reduced in segments.
		for _, width := range []int{2, 100_000} {
			for _, dt := range dtypes[:4] {
				values := slices.Concat(make([]float64, width), slices.Repeat(row[:1], width-1), row[1:])
				s, g := ebb.NewScope(ebb.WithEngine(engine)), ebb.NewGenerator(1)
				logits := s.Cast(ebb.FromSlice(s, values, 2, width), dt)
				_, atOnce := ebb.ToSlice[int64](s.Categorical(g, logits))
				queued := s.Do(func(s ebb.Scope) error {
					if s.Categorical(g, s.Clone(logits)); s.Stats().PeakBytes > 0 {
						t.Errorf("%v: the call ran the queue", dt)
					}
					return nil
				})
				for _, err := range []error{atOnce, queued, s.Close()} {
					if !errors.Is(err, ebb.ErrIndex) || !strings.Contains(err.Error(), "Categorical") || !strings.Contains(err.Error(), "row 1 of the logits "+cause) {
						t.Errorf("%v[2 %d]: got %v, want a row that %s", dt, width, err, cause)
					}
				}
			}
		}
	}
}
