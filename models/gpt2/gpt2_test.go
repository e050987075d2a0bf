package gpt2_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/gpt2"
)

var must = testkit.Must

const tiny = "testdata/tiny"

func tryLoad(t testing.TB, s ebb.Scope, dir string, opts ...gpt2.Option) (*gpt2.Model, error) {
	t.Helper()
	repo, err := hub.Open(t.Context(), dir)
	must(t, err)
	return gpt2.Load(t.Context(), s, repo, opts...)
}

func load(t testing.TB, s ebb.Scope, dir string, opts ...gpt2.Option) *gpt2.Model {
	t.Helper()
	m, err := tryLoad(t, s, dir, opts...)
	must(t, err)
	return m
}

func readJSON[T any](t testing.TB, path string) (v T) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(data, &v))
	return v
}

// copyModel copies a model's folder, with changes to its config.json.
func copyModel(t testing.TB, from string, changes map[string]any) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "mon modèle")
	must(t, os.CopyFS(dir, os.DirFS(from)))
	path := filepath.Join(dir, "config.json")
	config := readJSON[map[string]any](t, path)
	maps.Copy(config, changes)
	data, err := json.Marshal(config)
	must(t, err)
	must(t, os.WriteFile(path, data, 0o600))
	return dir
}

func values(t testing.TB, x ebb.Tensor) []float32 {
	t.Helper()
	v, err := ebb.ToSlice[float32](x)
	must(t, err)
	return v
}

// A logitsCase holds every stride-th logit that transformers gave at each
// position; see reference/gpt2_cases.py.
type logitsCase struct {
	Model  string
	Config map[string]any
	IDs    [][]int
	Stride int
	Logits []float32
}

func (c logitsCase) check(t *testing.T, dir string, tolerance float64, opts ...gpt2.Option) {
	s := ebbtest.Scope(t)
	m := load(t, s, dir, opts...)
	ids := ebb.FromSlice(s, slices.Concat(c.IDs...), len(c.IDs), -1)
	want := ebb.FromSlice(s, c.Logits, len(c.IDs), len(c.IDs[0]), -1)
	compare := func(name string, got, want ebb.Tensor) {
		got = s.SliceStep(got, -1, 0, m.Spec().Vocabulary, c.Stride)
		worst := float64(values(t, s.Max(s.Abs(s.Sub(got, want))))[0])
		if !slices.Equal(got.Shape(), want.Shape()) || math.IsNaN(worst) || worst > tolerance {
			t.Errorf("%s gave %v for %v, and is off by %g", name, got.Shape(), want.Shape(), worst)
		}
		t.Logf("%s is off by %g", name, worst)
	}
	compare("Forward", m.Forward(s, ids), want)
	compare("ForwardLast", m.ForwardLast(s, ids), s.Select(want, 1, -1))
}

func TestTinyLogitsMatchTransformers(t *testing.T) {
	for _, c := range readJSON[[]logitsCase](t, "testdata/logits_tiny.json") {
		t.Run(fmt.Sprint(c.Model, c.Config), func(t *testing.T) {
			// Tight enough to tell the two kinds of GELU apart.
			c.check(t, copyModel(t, filepath.Join("testdata", c.Model), c.Config), 5e-5)
		})
	}
}

func TestRealLogitsMatchTransformers(t *testing.T) {
	for _, c := range readJSON[[]logitsCase](t, "testdata/logits_real.json") {
		t.Run(c.Model, func(t *testing.T) { c.check(t, testmodel.Dir(t, c.Model), 1e-3) })
	}
}

func TestOneTokenCopiesNothing(t *testing.T) {
	m, s := load(t, ebbtest.Scope(t), tiny), ebbtest.Scope(t)
	ids := ebb.FromSlice(ebbtest.Scope(t), []int{5}, 1, 1)
	must(t, m.ForwardLast(s, ids).Err())
	if stats := s.Stats(); stats.CopiedBytes != 0 || stats.LiveTensors != 1 {
		t.Errorf("%d bytes were copied, and %d tensors are live", stats.CopiedBytes, stats.LiveTensors)
	}
}

func TestBadIDs(t *testing.T) {
	s := ebbtest.Scope(t)
	m := load(t, s, tiny)
	for name, c := range map[string]struct {
		ids  ebb.Tensor
		want error
		says string
	}{
		"outside the vocabulary":  {ebb.FromSlice(s, []int{257}, 1, 1), ebb.ErrIndex, "257"},
		"longer than the context": {s.Zeros(ebb.Int64, 1, 1025), ebb.ErrIndex, "1025 tokens do not fit in the model's context of 1024"},
		"floats":                  {s.Zeros(ebb.Float32, 1, 3), ebb.ErrDType, "float32"},
		"no batch axis":           {s.Zeros(ebb.Int64, 3), ebb.ErrShape, "must be [batch, time]"},
		"three axes":              {s.Zeros(ebb.Int64, 2, 3, 3), ebb.ErrShape, "must be [batch, time]"},
		"the zero Tensor":         {ebb.Tensor{}, ebb.ErrReleased, "released"},
	} {
		request := s.Child()
		if err := m.Forward(request, c.ids).Err(); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) || request.Stats().LiveTensors != 0 {
			t.Errorf("%s: got %v and %d tensors, want %v", name, err, request.Stats().LiveTensors, c.want)
		}
	}
}

func TestGoroutinesShareAModel(t *testing.T) {
	s := ebbtest.Scope(t)
	m := load(t, s, tiny)
	var group sync.WaitGroup
	for i := range 16 {
		ids := ebb.FromSlice(s, []int{i, 2 * i, 3 * i}, 1, -1)
		want := values(t, m.Forward(s, ids))
		group.Go(func() {
			for range 10 {
				if got, err := ebb.ToSlice[float32](m.Forward(s, ids)); err != nil || !slices.Equal(got, want) {
					t.Errorf("goroutine %d got other logits, with error %v", i, err)
				}
			}
		})
	}
	group.Wait()
}
