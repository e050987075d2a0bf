package tensorflow_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/tensorflow"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestModel(t *testing.T) {
	open(t)
	enginetest.Model(t, enginetest.ModelCase{
		Load:      func(s ebb.Scope) (*engine.Model, error) { return tensorflow.Load(s, "testdata/scorer") },
		Inputs:    []ebb.Port{{Name: "ids", DType: ebb.Int64, Shape: []int{-1}}, {Name: "x", DType: ebb.Float32, Shape: []int{-1, 4}}},
		Outputs:   []ebb.Port{{Name: "best", DType: ebb.Int64, Shape: []int{-1}}, {Name: "scores", DType: ebb.Float32, Shape: []int{-1, 3}}},
		Reference: "testdata/scorer.npz",
	})
}

func load(t *testing.T, s ebb.Scope, path, signature string) *engine.Model {
	t.Helper()
	m, err := tensorflow.Load(s, path, tensorflow.WithSignature(signature))
	must(t, err)
	return m
}

func TestOtherWriters(t *testing.T) {
	s := scope(t)
	for reference, path := range map[string]string{"keras.npz": "keras/", "version1.npz": "version1/saved_model.pb"} {
		enginetest.WantReference(t, s, load(t, s, "testdata/"+path, ""), "testdata/"+reference)
	}
}

func TestModelsCopyNothing(t *testing.T) {
	s := scope(t)
	m, counted := load(t, s, "testdata/scorer", ""), s.Child()
	m.ForwardAll(counted, []ebb.Tensor{s.Zeros(ebb.Int64, 16), s.Ones(ebb.Float32, 16, 4)}, nil)
	if stats := counted.Stats(); stats.CopiedBytes != 0 || stats.LiveBytes != 16*(8+3*4) {
		t.Errorf("a run gave %+v", stats)
	}
}

func TestResultsHaveMemoryOfTheirOwn(t *testing.T) {
	s := scope(t)
	m, x := load(t, s, "testdata/corners", "aliases"), ebb.FromSlice(s, []float32{5, 6, 7, 8}, 4)
	for range 2 {
		want := [][]float32{{10, 12, 14, 16}, {10, 12, 14, 16}, {5, 6, 7, 8}, {1, 2, 3, 4}}
		for i, result := range m.ForwardAll(s, []ebb.Tensor{x}, nil) {
			testkit.WantValues(t, result, want[i]...)
			s.Fill(result, 0)
		}
	}
}

func TestAVariableDoesNotKeepAnInput(t *testing.T) {
	s := scope(t)
	m, x := load(t, s, "testdata/corners", "remember"), s.Full(ebb.Float32, 5, 4)
	testkit.WantValues(t, m.Forward(s, x), float32(1), 1, 1, 1)
	s.Fill(x, 8)
	testkit.WantValues(t, m.Forward(s, x), float32(6), 6, 6, 6)
}

func TestShapesThatDependOnValues(t *testing.T) {
	s := scope(t)
	m := load(t, s, "testdata/corners", "positives")
	if shape := m.Inputs()[0].Shape; shape != nil {
		t.Errorf("an input of any rank has the shape %v", shape)
	}
	testkit.WantValues(t, m.Forward(s, ebb.FromSlice(s, []float32{1, -2, 3, -4}, 2, 2)), float32(1), 3)
	testkit.WantValues(t, m.Forward(s, s.Ones(ebb.Float32)), float32(1))
	testkit.WantValues[float32](t, m.Forward(s, s.Zeros(ebb.Float32, 3)))
	testkit.WantValues[float32](t, m.Forward(s, s.Zeros(ebb.Float32, 0, 3)))
}

func TestEveryType(t *testing.T) {
	s := scope(t)
	m := load(t, s, "testdata/corners", "reverse")
	var inputs []ebb.Tensor
	for _, port := range m.Inputs() {
		inputs = append(inputs, s.Cast(ebb.FromSlice(s, []int32{0, 1}, 2), port.DType))
	}
	results := m.ForwardAll(s, inputs, nil)
	for i, port := range m.Outputs() {
		if port.Name != "y_"+results[i].DType().String() || len(results) != 9 {
			t.Errorf("%s, of %d, is %v", port.Name, len(results), results[i])
		}
		testkit.WantValues(t, s.Cast(results[i], ebb.Int32), int32(1), 0)
	}
}

func TestErrorsInARun(t *testing.T) {
	s := scope(t)
	scorer, ones := load(t, s, "testdata/scorer", ""), load(t, s, "testdata/corners", "ones")
	score := func(id float64, rows int) error {
		return scorer.ForwardAll(s, []ebb.Tensor{s.Full(ebb.Int64, id, 2), s.Ones(ebb.Float32, rows, 4)}, nil)[1].Err()
	}
	fill := func(shape ...int32) error {
		return ones.Forward(s.Child(ebb.WithBudget(1<<20)), ebb.FromSlice(s, shape, -1)).Err()
	}
	for want, err := range map[string]error{
		"is not in [0, 10)":   score(10, 2),
		"Incompatible shapes": score(1, 3),
		"the limit is 8":      fill(1, 1, 1, 1, 1, 1, 1, 1, 1),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := score(10, 2); !errors.Is(err, op.ErrInputs) {
		t.Errorf("%v does not blame the inputs", err)
	}
	// The first is past the budget, and the second past any machine.
	for _, err := range []error{fill(1 << 20), fill(1<<30, 1<<30)} {
		if !errors.Is(err, ebb.ErrOutOfMemory) {
			t.Errorf("a large result gave %v", err)
		}
	}
	if err := errors.Join(score(9, 2), fill(2, 3)); err != nil {
		t.Errorf("after errors: %v", err)
	}
}

func TestInterruptingALongRun(t *testing.T) {
	const turns = 20_000
	s := scope(t)
	owner, n := s.Child(), s.Full(ebb.Int32, turns)
	m := load(t, owner, "testdata/corners", "count")
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := m.Forward(s.Child(ebb.WithContext(ctx)), n).Err(); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("past its deadline a run gave %v", err)
	}
	closed := make(chan error)
	time.AfterFunc(time.Millisecond, func() { closed <- owner.Close() })
	if total, err := ebb.Item[int64](m.Forward(s, n)); total != turns*(turns-1)/2 && !errors.Is(err, ebb.ErrClosed) {
		t.Errorf("closing during a run gave %d, %v", total, err)
	}
	if err := errors.Join(<-closed, m.Forward(s, n).Err()); !errors.Is(err, ebb.ErrClosed) {
		t.Errorf("after closing, a run gave %v", err)
	}
}

func TestRefusedModels(t *testing.T) {
	s := scope(t)
	for _, c := range []struct{ path, signature, want string }{
		{"testdata/corners", "", `no signature "serving_default"; choose one of ["aliases" "count"`},
		{"testdata/scorer", "predict", `no signature "predict"`},
		{"testdata/corners", "length", `"text" holds string`},
		{"testdata", "", "not a SavedModel"},
		{"testdata/keras.npz", "", "not a SavedModel"},
	} {
		if _, err := tensorflow.Load(s, c.path, tensorflow.WithSignature(c.signature)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
	if _, err := tensorflow.Load(s.Child(ebb.WithBudget(1000)), "testdata/scorer"); !errors.Is(err, ebb.ErrOutOfMemory) {
		t.Errorf("past a budget, loading gave %v", err)
	}
}

func TestCorruptGraph(t *testing.T) {
	open(t)
	enginetest.Corrupt(t, "testdata/scorer/saved_model.pb", func(s ebb.Scope, path string) (*engine.Model, error) { return tensorflow.Load(s, path) })
}

func TestCorruptVariables(t *testing.T) {
	s := scope(t)
	for _, name := range []string{"variables.index", "variables.data-00000-of-00001"} {
		for how, damage := range map[string]func(path string, data []byte) error{
			"missing":   func(path string, _ []byte) error { return os.Remove(path) },
			"truncated": func(path string, data []byte) error { return os.WriteFile(path, data[:20], 0o600) },
			"changed":   func(path string, data []byte) error { data[30]++; return os.WriteFile(path, data, 0o600) },
		} {
			folder := t.TempDir()
			path := filepath.Join(folder, "variables", name)
			copied := os.CopyFS(folder, os.DirFS("testdata/scorer"))
			data, read := os.ReadFile(path)
			if err := errors.Join(copied, read, damage(path, data)); err != nil {
				t.Fatal(err)
			}
			if _, err := tensorflow.Load(s, folder); err == nil || !strings.Contains(err.Error(), folder) {
				t.Errorf("with %s %s, loading gave %v", name, how, err)
			}
		}
	}
}

func TestFilesThatChange(t *testing.T) {
	open(t)
	load := func(s ebb.Scope, path string) (*engine.Model, error) { return tensorflow.Load(s, path) }
	enginetest.Changes(t, load, "testdata/scorer.npz", "testdata/scorer",
		"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001")
}
