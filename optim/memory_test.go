package optim_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

// untracked returns a scope that runs at full speed, and checks that it leaks nothing.
func untracked(t *testing.T, opts ...ebb.Option) ebb.Scope {
	before, s := ebb.ReadStats(), ebb.NewScope(opts...)
	t.Cleanup(func() {
		_ = s.Close()
		wantHoldings(t, ebb.ReadStats(), before)
	})
	return s
}

func TestMemoryIsFlat(t *testing.T) {
	steps := 10_000
	if testing.Short() || testalloc.UnderRace() {
		steps = 300
	}
	s := untracked(t)
	k := newTask(s)
	opt := newOptimizer(t, s, k.model, adam)
	k.train(t, s, opt, 10)
	early := s.Stats()
	k.train(t, s, opt, steps-10)
	late := s.Stats()
	if wantHoldings(t, late, early); late.PeakBytes != early.PeakBytes || opt.Steps() != steps {
		t.Errorf("the peak went from %d to %d bytes in %d steps", early.PeakBytes, late.PeakBytes, opt.Steps())
	}
}

func TestAWarmStepAllocatesNothing(t *testing.T) {
	for name, r := range rules {
		s := untracked(t)
		model := []ebb.Tensor{s.Ones(ebb.Float32, 300, 300), s.Ones(ebb.BFloat16, 7), s.Ones(ebb.Float64)}
		opt := newOptimizer(t, s, model, r, optim.WithSchedule(optim.Cosine(100, 0)))
		step := func() {
			opt.ZeroGrad(s)
			s.Fill(model[0].Grad(), 1)
			must(t, opt.ClipValue(s, 0.5))
			_, err := opt.ClipNorm(s, 1)
			must(t, err)
			_, err = opt.StepIfFinite(s)
			must(t, err)
		}
		step()
		before := s.Stats().Allocations
		if n := testalloc.PerRun(20, step); n > 0 && !testalloc.UnderRace() {
			t.Errorf("%s: %v Go allocations a step", name, n)
		}
		if n := s.Stats().Allocations - before; n > 0 || opt.Steps() < 22 {
			t.Errorf("%s: %d buffers were allocated in %d steps", name, n, opt.Steps())
		}
	}
}

func TestStateThatDoesNotFitChangesNothing(t *testing.T) {
	const size = 4096
	// This has room for weights, gradients, and all but the last of the state.
	s := ebbtest.Scope(t, ebb.WithBudget(8*size))
	a, b, ballast := s.Ones(ebb.Float32, size/4), s.Ones(ebb.Float32, size/4), s.Ones(ebb.Float32, size/4)
	opt := newOptimizer(t, s, []ebb.Tensor{a, b}, optim.Adam{LR: 0.5})
	s.Fill(a.Grad(), 1)
	s.Fill(b.Grad(), 1)
	before := s.Stats()
	wantError(t, opt.Step(s), ebb.ErrOutOfMemory, "no weight was changed", "optimizer's state")
	wantHoldings(t, s.Stats(), before)
	wantClose(t, "weights", values(t, a, b), slices.Repeat([]float64{1}, size/2), 0)

	ballast.Release()
	must(t, opt.Step(s))
	wantClose(t, "weights", values(t, a, b), slices.Repeat([]float64{0.5}, size/2), 1e-6)
}

func TestEveryBudgetTrainsOrFailsCleanly(t *testing.T) {
	roomy := untracked(t)
	reference := newTask(roomy)
	start, least := weights(t, reference.model), roomy.Stats().PeakBytes
	reference.train(t, roomy, newOptimizer(t, roomy, reference.model, adam), 1)
	failures, successes := 0, 0
	for budget := least; budget <= roomy.Stats().PeakBytes; budget += 64 {
		s := untracked(t, ebb.WithBudget(budget))
		k := newTask(s)
		opt := newOptimizer(t, s, k.model, adam)
		before := s.Stats().LiveBytes
		err := s.Do(func(s ebb.Scope) error { return k.step(s, opt) })
		if err == nil {
			successes++
			wantClose(t, "weights after a step", weights(t, k.model), weights(t, reference.model), 0)
			continue
		}
		if failures++; !errors.Is(err, ebb.ErrOutOfMemory) {
			t.Fatal(err)
		}
		wantClose(t, "weights after a failure", weights(t, k.model), start, 0)
		for _, p := range nn.Parameters(k.model) {
			p.Tensor.DropGrad()
		}
		if left := s.Stats().LiveBytes - before; left != 0 {
			t.Fatalf("a budget of %d left %d bytes behind", budget, left)
		}
	}
	if failures == 0 || successes == 0 {
		t.Errorf("%d budgets failed and %d sufficed, want some of each", failures, successes)
	}
}
