package onnx_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/onnx"
)

// Each case is named with a part of its error.
func TestFaultsOfClassicalModelsAreNamed(t *testing.T) {
	for _, c := range readCases(t, "testdata/ml/faults.jsonl.gz") {
		s := testkit.Scope(t)
		model, err := c.load(s)
		if err == nil {
			err = c.checkRun(s, model, c.Runs[0].Inputs, nil)
		}
		if err == nil || !strings.Contains(err.Error(), c.Name) {
			t.Errorf("got %v, want an error with %q", err, c.Name)
		}
	}
}

// deepForest has 1,000 trees, each of which gives 1 to a row of zeros after 1,000 steps.
func deepForest(t *testing.T, s ebb.Scope) *onnx.Model {
	t.Helper()
	model, err := readCases(t, "testdata/ml/deep.jsonl.gz")[0].load(s)
	testkit.Must(t, err)
	return model
}

func TestTreesCanBeCancelled(t *testing.T) {
	s := testkit.Scope(t)
	model := deepForest(t, s)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	// Without the deadline, this would take many minutes.
	_, err := model.Run(s.Child(ebb.WithContext(ctx)), map[string]any{"x": s.Zeros(ebb.Float32, 1_000_000, 1)})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the deadline's error", err)
	}
}

func TestTreesKeepToTheBudget(t *testing.T) {
	s := testkit.Scope(t)
	model, small := deepForest(t, s), s.Child(ebb.WithBudget(4096))
	if _, err := model.Run(small, map[string]any{"x": s.Zeros(ebb.Float32, 2000, 1)}); !errors.Is(err, ebb.ErrOutOfMemory) {
		t.Errorf("got %v for 8,000 bytes of results, want ErrOutOfMemory", err)
	}
	// The trees would not fit, so they are not copied. The rows need not be dense.
	y := model.Forward(small, s.Slice(s.Zeros(ebb.Float32, 5, 2), 1, 1, 2))
	if sum, err := ebb.Item[float32](s.Sum(y)); err != nil || sum != 5000 {
		t.Errorf("got %v and %v, want 5000", sum, err)
	}
	if y := model.Forward(small, s.Zeros(ebb.Float32, 0, 1)); y.Err() != nil || y.Dim(0) != 0 || y.Dim(1) != 1 {
		t.Errorf("no rows give %v", y)
	}
}
