package gpu_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestARegionIsOneSubmission(t *testing.T) {
	s := gputest.Scope(t)
	table := s.Ones(ebb.Float32, 10, 8)
	var y ebb.Tensor
	work := func(s ebb.Scope) error {
		x := s.Take(table, 0, ebb.FromSlice(s, []int64{9, 0, 3}, 3))
		for _, s := range s.Steps(20, &x) {
			x = s.Softmax(s.MatMul(x, s.Eye(ebb.Float32, 8)), -1)
		}
		y = s.Keep(s.Sum(s.Take(table, 0, s.ArgMax(x, -1))))
		return nil
	}
	wantEqual(t, "the submissions and waits of a region", traffic(t, s, func() { testkit.Must(t, s.Do(work)) }), [2]int64{1, 0})
	testkit.WantValues[float32](t, y, 24)
	wantEqual(t, "those of one that ends in a read", traffic(t, s, func() {
		testkit.Must(t, s.Do(func(s ebb.Scope) error {
			testkit.Must(t, s.Do(work))
			testkit.WantValues[float32](t, y, 24)
			return nil
		}))
	}), [2]int64{1, 1})
	gputest.WantNoFallback(t, s)
}

func TestChainedAddsPeakAtTwoTensors(t *testing.T) {
	s := gputest.Scope(t)
	x := onesOf(s, mebibyte)
	y := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		y := x
		for range 50 {
			y = s.Add(y, x)
		}
		return y
	})
	wantEqual(t, "the peak", s.Stats().PeakBytes, 2*mebibyte)
	testkit.WantValues[float32](t, s.Slice(y, 0, y.Len()-2, y.Len()), 51, 51)
}

// computed returns indices whose range the host does not know.
func computed(s ebb.Scope, values ...int64) ebb.Tensor {
	return s.Neg(s.Neg(ebb.FromSlice(s, values, -1)))
}

// causeOf cuts off the call and its line.
func causeOf(err error) string { return err.Error()[strings.Index(err.Error(), ebb.ErrIndex.Error()):] }

func TestValuesAreCheckedOnTheDevice(t *testing.T) {
	many := make([]int64, 300_000)
	many[123_456], many[299_999] = -5, 77
	for name, f := range map[string]func(ebb.Scope) ebb.Tensor{
		"Take":          func(s ebb.Scope) ebb.Tensor { return s.Take(onesOf(s, 12), 0, computed(s, 1, 3, -1)) },
		"from Go":       func(s ebb.Scope) ebb.Tensor { return s.Take(onesOf(s, 12), 0, ebb.FromSlice(s, []int32{0, 3}, 2)) },
		"a huge index":  func(s ebb.Scope) ebb.Tensor { return s.Gather(onesOf(s, 12), 0, computed(s, 1<<32+1)) },
		"the first":     func(s ebb.Scope) ebb.Tensor { return s.Take(onesOf(s, 12), 0, computed(s, many...)) },
		"an empty axis": func(s ebb.Scope) ebb.Tensor { return s.Take(onesOf(s, 0), 0, computed(s, 0)) },
		"no result":     func(s ebb.Scope) ebb.Tensor { return s.Take(s.Ones(ebb.Float32, 2, 0), 0, computed(s, 2)) },
		"ScatterAdd": func(s ebb.Scope) ebb.Tensor {
			return s.ScatterAdd(onesOf(s, 12), 0, computed(s, math.MinInt64), onesOf(s, 4))
		},
		"on the CPU": func(s ebb.Scope) ebb.Tensor {
			return s.ScatterAdd(s.Ones(ebb.Float64, 3), 0, computed(s, 4), s.Ones(ebb.Float64, 1))
		},
		"a divisor": func(s ebb.Scope) ebb.Tensor { return s.Mod(computed(s, 4, 5), computed(s, 2, 0)) },
		"logits": func(s ebb.Scope) ebb.Tensor {
			return s.Categorical(ebb.NewGenerator(1), ebb.FromSlice(s, []float32{0, 0, 0, float32(math.Inf(1))}, 2, 2))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := gpuAndCPU(t)
			want := causeOf(f(c).Err())
			_, err := s.Neg(f(s)).WriteTo(new(strings.Builder))
			if err == nil { // an empty tensor has nothing to write
				err = s.Err()
			}
			testkit.WantError(t, err, ebb.ErrIndex, want, "queue_test.go")
			testkit.WantError(t, s.Close(), ebb.ErrIndex, want)

			s = gputest.Scope(t)
			testkit.WantError(t, s.Do(func(s ebb.Scope) error { f(s); return nil }), ebb.ErrIndex, want)
			testkit.Must(t, s.Err())
		})
	}
}

func TestACheckDoesNotWait(t *testing.T) {
	s := gputest.Scope(t)
	table, good, bad := ebb.FromSlice(s, []float32{1, 2, 3}, 3), computed(s, 2, 0), computed(s, 3)
	var right, wrong ebb.Tensor
	wantEqual(t, "the submissions and waits", traffic(t, s, func() {
		right, wrong = s.Tidy2(func(s ebb.Scope) (ebb.Tensor, ebb.Tensor) {
			return s.Exp(s.Log(s.Ones(ebb.Float32))), s.Neg(s.Add(s.Take(table, 0, good), s.Take(table, 0, bad)))
		})
	}), [2]int64{1, 0})
	// Only what depends on the index fails.
	testkit.WantValues[float32](t, right, 1)
	_, err := ebb.ToSlice[float32](wrong)
	testkit.WantError(t, err, ebb.ErrIndex, "Take", "index 3")
	testkit.WantError(t, s.Do(func(s ebb.Scope) error { s.Neg(wrong); return nil }), ebb.ErrIndex, "index 3")
}

func TestABadIndexDamagesNothing(t *testing.T) {
	root := gputest.Scope(t)
	w := ebb.FromSlice(root, []float32{1, 2, 3}, 3).RequireGrad()
	picked := func(s ebb.Scope) ebb.Tensor { return s.Take(w, 0, computed(s, 2, 1, 5)) }
	for _, write := range []func(ebb.Scope){
		func(s ebb.Scope) { s.Assign(w, picked(s)) },
		func(s ebb.Scope) { s.Into(w, picked) },
		func(s ebb.Scope) { s.Into(w, func(s ebb.Scope) ebb.Tensor { return s.Neg(s.Abs(picked(s))) }) },
	} {
		s := root.Child()
		write(s)
		testkit.WantError(t, s.Close(), ebb.ErrIndex, "index 5")
		testkit.WantValues[float32](t, w, 1, 2, 3)
	}
	s := root.Child()
	loss := s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Square(picked(s))) })
	testkit.WantError(t, loss.Err(), ebb.ErrIndex, "index 5")
	testkit.WantValues[float32](t, w.Grad(), 0, 0, 0)
	if w.GradErr() == nil {
		t.Error("the gradient passes for complete")
	}
}

func TestALoopStopsAfterABadIndex(t *testing.T) {
	s := gputest.Scope(t)
	table := onesOf(s, 12)
	for i, s := range s.Steps(-1) {
		if s.Take(table, 0, computed(s, int64(i))); i == 10_000 {
			t.Fatal("it never stops")
		}
	}
	if err := s.Err(); !errors.Is(err, ebb.ErrIndex) || !strings.Contains(err.Error(), "index 3 ") {
		t.Errorf("got %v, want the first bad index", err)
	}
}
