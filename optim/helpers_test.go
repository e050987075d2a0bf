package optim_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/safetensors"
)

var (
	must      = testkit.Must
	wantError = testkit.WantError
	holdings  = testkit.Holdings
)

// loadFixture returns what reference/optim_cases.py wrote in a folder of its file.
func loadFixture(t *testing.T, s ebb.Scope, folder string) map[string]ebb.Tensor {
	t.Helper()
	all, err := safetensors.Load(s, "testdata/pytorch.safetensors")
	must(t, err)
	part := map[string]ebb.Tensor{}
	for name, tensor := range all {
		if rest, ok := strings.CutPrefix(name, folder+"/"); ok {
			part[rest] = tensor
		}
	}
	return part
}

// values returns the elements of the tensors, one after another.
func values(t *testing.T, tensors ...ebb.Tensor) (all []float64) {
	t.Helper()
	s := ebb.NewScope()
	defer s.Close()
	for _, x := range tensors {
		v, err := ebb.ToSlice[float64](s.Cast(x, ebb.Float64))
		must(t, err)
		all = append(all, v...)
	}
	return all
}

func weights(t *testing.T, block any) (all []float64) {
	t.Helper()
	state := nn.State(block)
	for _, name := range slices.Sorted(maps.Keys(state)) {
		all = append(all, values(t, state[name])...)
	}
	return all
}

func wantClose(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s: got %d values, want %d", what, len(got), len(want))
	}
	for i := range got {
		if !(math.Abs(got[i]-want[i]) <= tolerance) {
			t.Fatalf("%s: value %d is %v, want %v", what, i, got[i], want[i])
		}
	}
}

func newOptimizer(t *testing.T, s ebb.Scope, block any, r optim.Rule, opts ...optim.Option) *optim.Optimizer {
	t.Helper()
	opt, err := optim.New(s, nn.Parameters(block), r, opts...)
	must(t, err)
	t.Cleanup(opt.Close)
	return opt
}

func newMLP(s ebb.Scope, g *ebb.Generator, inner int) nn.Sequential {
	return nn.Sequential{nn.NewLinear(s, g, 12, inner), nn.Func(ebb.Scope.Relu), nn.NewLinear(s, g, inner, 4)}
}

// A task is an MLP that learns which of the first four inputs is greatest.
type task struct {
	model nn.Sequential
	x, y  ebb.Tensor
}

func newTask(s ebb.Scope) task {
	g := ebb.NewGenerator(1)
	x := s.Normal(g, ebb.Float32, 0, 1, 16, 12)
	return task{newMLP(s, g, 20), x, s.ArgMax(s.Slice(x, 1, 0, 4), 1)}
}

func (k task) loss(s ebb.Scope) ebb.Tensor { return nn.CrossEntropy(s, k.model.Forward(s, k.x), k.y) }

func (k task) step(s ebb.Scope, opt *optim.Optimizer) error {
	opt.ZeroGrad(s)
	s.Backward(k.loss).Release()
	return opt.Step(s)
}

func (k task) train(t *testing.T, s ebb.Scope, opt *optim.Optimizer, steps int) {
	t.Helper()
	for _, s := range s.Steps(steps) {
		must(t, k.step(s, opt))
	}
	must(t, s.Err())
}

func wantHoldings(t *testing.T, got, want ebb.Stats) {
	t.Helper()
	if holdings(got) != holdings(want) {
		t.Fatalf("holding %+v, want %+v", holdings(got), holdings(want))
	}
}
