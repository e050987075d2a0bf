package nn_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

var (
	must      = testkit.Must
	wantError = testkit.WantError
)

// A fixture holds the tensors that reference/nn_cases.py wrote.
type fixture map[string]ebb.Tensor

func loadFixture(t *testing.T, s ebb.Scope) fixture {
	t.Helper()
	tensors, err := safetensors.Load(s, "testdata/pytorch.safetensors")
	must(t, err)
	return tensors
}

func (f fixture) under(folder string) fixture {
	part := fixture{}
	for name, t := range f {
		if rest, ok := strings.CutPrefix(name, folder+"/"); ok {
			part[rest] = t
		}
	}
	return part
}

func values(t *testing.T, s ebb.Scope, x ebb.Tensor) []float64 {
	t.Helper()
	wide := s.Cast(x, ebb.Float64)
	defer wide.Release()
	v, err := ebb.ToSlice[float64](wide)
	must(t, err)
	return v
}

func wantClose(t *testing.T, s ebb.Scope, what string, got, want ebb.Tensor) {
	t.Helper()
	near := func(a, b float64) bool {
		return math.Abs(a-b) <= 1e-5*(1+math.Abs(b)) || math.IsNaN(a) && math.IsNaN(b)
	}
	if !slices.EqualFunc(values(t, s, got), values(t, s, want), near) || !slices.Equal(got.Shape(), want.Shape()) || got.DType() != want.DType() {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantNames(t *testing.T, parameters []nn.Parameter, want ...string) {
	t.Helper()
	var names []string
	for _, p := range parameters {
		names = append(names, p.Name)
	}
	if !slices.Equal(names, want) {
		t.Errorf("got names %q, want %q", names, want)
	}
}
