package linalg_test

import (
	"context"
	"math"
	"sync/atomic"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/linalg"
)

// refusal returns the error of a function, and checks that all of its results failed and left nothing.
func refusal(t *testing.T, s ebb.Scope, name string, in ...ebb.Tensor) error {
	t.Helper()
	for _, result := range functions[name](s, in) {
		if result.Err() == nil {
			t.Errorf("%s gave a result", name)
		}
	}
	if left := s.Stats(); left.LiveTensors != 0 || left.LiveBytes != 0 {
		t.Errorf("%s left %+v", name, left)
	}
	return s.Close()
}

// batchWith returns identity matrices [2, 3, n, n], but for number [1 1].
func batchWith(s ebb.Scope, matrix ebb.Tensor) ebb.Tensor {
	n := matrix.Dim(0)
	a := s.Clone(s.BroadcastTo(s.Eye(matrix.DType(), n), 2, 3, n, n))
	s.Assign(s.Select(s.Select(a, 0, 1), 0, 1), matrix)
	return a
}

func TestErrorsNameTheMatrix(t *testing.T) {
	s := testkit.Scope(t)
	for _, dt := range bothTypes {
		matrix := func(values ...float64) ebb.Tensor { return batchWith(s, s.Cast(ebb.FromSlice(s, values, 3, 3), dt)) }
		b, good := s.Ones(dt, 3), matrix(1, 0, 0, 0, 1, 0, 0, 0, 1)
		const which = "matrix [1 1] of the batch"
		for _, singular := range []ebb.Tensor{matrix(1, 2, 3, 4, 5, 6, 7, 8, 9), matrix(.1, .2, .3, .4, .5, .6, .7, .8, .9), matrix(1, 0, 2, 3, 0, 4, 5, 0, 6)} {
			testkit.WantError(t, refusal(t, s.Child(), "Solve", singular, b), linalg.ErrSingular, "linalg.Solve", which, "_test.go:")
			testkit.WantError(t, refusal(t, s.Child(), "Inv", singular), linalg.ErrSingular, which)
		}
		for _, name := range []string{"Lower", "Upper", "CholeskySolve"} {
			testkit.WantError(t, refusal(t, s.Child(), name, matrix(1, 2, 3, 4, 0, 6, 7, 8, 9), b), linalg.ErrSingular, which, "element 1")
		}
		testkit.WantError(t, refusal(t, s.Child(), "Cholesky", matrix(1, 2, 0, 2, 1, 0, 0, 0, 1)), linalg.ErrNotPositiveDefinite, which, "order 2")
		for _, v := range []float64{math.NaN(), math.Inf(-1)} {
			bad, large := matrix(1, 0, v, 0, 1, 0, v, 0, 1), s.Eye(dt, 70)
			s.Fill(s.Select(s.Select(large, 0, 69), 0, 3), v)
			large = batchWith(s, s.Add(large, s.Transpose(large)))
			for name := range functions {
				testkit.WantError(t, refusal(t, s.Child(), name, bad, b), linalg.ErrNotFinite, which)
				testkit.WantError(t, refusal(t, s.Child(), name, large, s.Ones(dt, 70)), linalg.ErrNotFinite, which)
			}
			for _, name := range []string{"Solve", "Lower", "CholeskySolve", "LstSq"} {
				testkit.WantError(t, refusal(t, s.Child(), name, good, bad), linalg.ErrNotFinite, which, "right-hand side")
			}
		}
	}
}

func TestBadOperands(t *testing.T) {
	s := testkit.Scope(t)
	eye, ones := s.Eye(ebb.Float32, 3), func(shape ...int) ebb.Tensor { return s.Ones(ebb.Float32, shape...) }
	for name := range functions {
		testkit.WantError(t, refusal(t, s.Child(), name, ones(3), eye), ebb.ErrShape, "at least 2 axes")
		testkit.WantError(t, refusal(t, s.Child(), name, s.Eye(ebb.Float16, 3), eye), ebb.ErrDType)
		huge := s.BroadcastTo(ones(), 1<<25, 1<<25)
		testkit.WantError(t, refusal(t, s.Child(), name, huge, huge), ebb.ErrOutOfMemory)
	}
	for _, name := range []string{"Solve", "Lower", "CholeskySolve", "Inv", "Det", "SlogDet", "Cholesky", "Eigh", "Eigvalsh"} {
		testkit.WantError(t, refusal(t, s.Child(), name, ones(3, 2), eye), ebb.ErrShape, "must be square")
	}
	for _, name := range []string{"Solve", "Lower", "CholeskySolve", "LstSq"} {
		testkit.WantError(t, refusal(t, s.Child(), name, eye, ones(2)), ebb.ErrShape, "3 rows")
		testkit.WantError(t, refusal(t, s.Child(), name, eye, ones()), ebb.ErrShape, "3 rows")
		testkit.WantError(t, refusal(t, s.Child(), name, ones(2, 3, 3), ones(4, 3, 1)), ebb.ErrShape, "broadcast")
		testkit.WantError(t, refusal(t, s.Child(), name, eye, s.Ones(ebb.Float64, 3)), ebb.ErrDType)
	}
}

func TestRefusalLeavesTheDestination(t *testing.T) {
	s := testkit.Scope(t)
	a, dst := ebb.FromSlice(s, []float32{4, -1}, 2, 1, 1), s.Ones(ebb.Float32, 2, 1, 1)
	testkit.WantError(t, s.Do(func(s ebb.Scope) error {
		s.Into(dst, func(s ebb.Scope) ebb.Tensor { return linalg.Cholesky(s, a) })
		return nil
	}), linalg.ErrNotPositiveDefinite)
	testkit.WantValues[float32](t, dst, 1, 1)
}

func TestWorkSpaceIsCharged(t *testing.T) {
	s := testkit.Scope(t)
	a := s.Eye(ebb.Float64, 300)
	// The values alone would fit many times over.
	testkit.WantError(t, refusal(t, s.Child(ebb.WithBudget(256<<10)), "Eigvalsh", a), ebb.ErrOutOfMemory)
}

// A countdown is cancelled once it has been asked so many times.
type countdown struct {
	context.Context
	cancel context.CancelFunc
	left   atomic.Int64
}

func (c *countdown) tick() {
	if c.left.Add(-1) == 0 {
		c.cancel()
	}
}

func (c *countdown) Done() <-chan struct{} { c.tick(); return c.Context.Done() }
func (c *countdown) Err() error            { c.tick(); return c.Context.Err() }

// Each is cancelled at many points of its work, and must then give that error and no other.
func TestCancellation(t *testing.T) {
	s := testkit.Scope(t)
	a := s.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 1, 200, 200)
	a = s.Add(s.MatMul(a, s.Transpose(a)), s.Eye(ebb.Float32, 200))
	for _, name := range []string{"Solve", "Cholesky", "QR", "Eigh", "SVD"} {
		run := func(polls int64) (int64, error) {
			ctx := new(countdown)
			ctx.Context, ctx.cancel = context.WithCancel(t.Context())
			defer ctx.cancel()
			child := s.Child(ebb.WithContext(ctx))
			ctx.left.Store(polls)
			functions[name](child, list(a, a))
			return polls - ctx.left.Load(), child.Close()
		}
		polls, err := run(math.MaxInt64)
		if testkit.Must(t, err); polls < 12 {
			t.Errorf("%s polled only %d times", name, polls)
		}
		for at := int64(1); at < polls*9/10; at += polls/20 + 1 {
			_, err := run(at)
			testkit.WantError(t, err, context.Canceled)
		}
	}
}

// Rounding rarely leaves these with a pivot of exactly 0.
func TestSingularToWorkingPrecision(t *testing.T) {
	s, g := testkit.Scope(t), ebb.NewGenerator(1)
	for _, dt := range bothTypes {
		for _, n := range []int{3, 6, 30, 90} {
			whole := func(s ebb.Scope, rows, cols int) ebb.Tensor { return s.Round(s.Normal(g, dt, 0, 9, rows, cols)) }
			for range 10 {
				for _, singular := range []func(ebb.Scope) ebb.Tensor{
					func(s ebb.Scope) ebb.Tensor { return s.MatMul(whole(s, n, n-1), whole(s, n-1, n)) },
					func(s ebb.Scope) ebb.Tensor { return s.Slice(s.Tile(s.Normal(g, dt, 0, 1, n-1, n), 0, 2), 0, 0, n) },
					func(s ebb.Scope) ebb.Tensor { return s.Slice(s.Tile(s.Normal(g, dt, 0, 1, n, n-1), 1, 2), 1, 0, n) },
				} {
					testkit.WantError(t, s.Do(func(s ebb.Scope) error { return linalg.Inv(s, singular(s)).Err() }), linalg.ErrSingular)
				}
			}
		}
	}
}

func TestIllConditionedMatricesAreAccepted(t *testing.T) {
	s := testkit.Scope(t)
	for dt, n := range map[ebb.DType]float64{ebb.Float32: 5, ebb.Float64: 11} {
		i := s.Arange(dt, 0.5, n, 1)
		testkit.Must(t, linalg.Inv(s, s.Reciprocal(s.Add(s.Unsqueeze(i, 1), i))).Err()) // Hilbert's

		a, scales := s.Normal(ebb.NewGenerator(1), dt, 0, 1, 9, 9), s.Exp(s.Linspace(dt, -25, 25, 9))
		testkit.Must(t, linalg.Inv(s, s.Mul(a, scales)).Err())
		testkit.Must(t, linalg.Inv(s, s.Mul(a, s.Unsqueeze(scales, 1))).Err())
	}
}

func TestRandomBatchesAreAccepted(t *testing.T) {
	s := testkit.Scope(t)
	a := s.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 1, 8192, 24, 24)
	testkit.Must(t, linalg.Solve(s, a, s.Ones(ebb.Float32, 24)).Err())
}
