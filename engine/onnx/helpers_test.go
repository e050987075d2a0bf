package onnx_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/npy"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func need(t testing.TB) {
	t.Helper()
	_, err := onnx.Find()
	enginetest.Need(t, err)
}

// start returns a scope, in a test that has the runtime and must leak nothing.
func start(t testing.TB, opts ...ebb.Option) ebb.Scope {
	t.Helper()
	need(t)
	enginetest.Check(t)
	return ebbtest.Scope(t, opts...)
}

// load loads a model that reference/onnxruntime_cases.py wrote.
func load(t testing.TB, s ebb.Scope, name string) *engine.Model {
	t.Helper()
	m, err := onnx.Load(s, "testdata/"+name+".onnx")
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// sample returns a model's inputs, and what Python's onnxruntime gives for them.
func sample(s ebb.Scope, name string) (inputs, outputs []ebb.Tensor) {
	arrays := must(npy.LoadNPZ(s, "testdata/"+name+".npz"))
	list := func(prefix string) (tensors []ebb.Tensor) {
		for {
			t, found := arrays[fmt.Sprint(prefix, len(tensors))]
			if !found {
				return tensors
			}
			tensors = append(tensors, t)
		}
	}
	return list("in"), list("out")
}

func wantNear(t *testing.T, s ebb.Scope, got, want []ebb.Tensor) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d results, want %d", len(got), len(want))
	}
	for i := range got {
		if err := got[i].Err(); err != nil {
			t.Fatal(err)
		}
		a, b := must(ebb.ToSlice[float64](s.Cast(got[i], ebb.Float64))), must(ebb.ToSlice[float64](s.Cast(want[i], ebb.Float64)))
		near := slices.EqualFunc(a, b, func(a, b float64) bool { return math.Abs(a-b) <= 1e-5 })
		if !near || got[i].DType() != want[i].DType() || !slices.Equal(got[i].Shape(), want[i].Shape()) {
			t.Fatalf("result %d is %v, want %v", i, got[i], want[i])
		}
	}
}

func wantMention(t *testing.T, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Errorf("got %v, want an error that mentions %q", err, mention)
	}
}
