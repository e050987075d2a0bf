package bert_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/bert"
)

const (
	tinyEmbedder = "testdata/embedder"
	tinyReranker = "testdata/reranker"
	miniLM       = "sentence-transformers/all-MiniLM-L6-v2"
)

// A modelCase is what sentence-transformers gives for one model.
type modelCase struct {
	Name      string
	Real      bool // Name is a model on the hub
	Files     files
	Limit     int
	Values    [][]float32
	Truncated []bool
	Ranking   []int
}

// See reference/bert_cases.py.
var expected = sync.OnceValue(func() (e struct {
	Texts  []string
	Pairs  []bert.Pair
	Hidden struct {
		Inputs [3][]int64
		States []float32
	}
	Embedders, Rerankers []modelCase
}) {
	return *must(&e, json.Unmarshal(must(os.ReadFile("testdata/expected.json")), &e))
})

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files holds the contents of a model's files by name. null removes one.
type files map[string]json.RawMessage

func changed(t *testing.T, base string, changes files) *hub.Repo {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(base)))
	for name, data := range changes {
		if path := filepath.Join(dir, name); string(data) == "null" {
			check(t, os.Remove(path))
		} else {
			check(t, os.MkdirAll(filepath.Dir(path), 0o700))
			check(t, os.WriteFile(path, data, 0o600))
		}
	}
	return open(t, dir)
}

func open(t *testing.T, model string) *hub.Repo { return must(hub.Open(t.Context(), model)) }

func openReal(t *testing.T, model string) *hub.Repo {
	t.Helper()
	if testalloc.UnderRace() {
		t.Skip("a real model is too slow under the race detector")
	}
	testmodel.Dir(t, model)
	return open(t, model)
}

func (c modelCase) open(t *testing.T, base string) *hub.Repo {
	if c.Real {
		return openReal(t, c.Name)
	}
	return changed(t, base, c.Files)
}

func withoutAssembly() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-tags" && slices.Contains(strings.Split(s.Value, ","), "noasm")
	})
}

// near returns the largest difference, which must be within 1e-4.
func near(t *testing.T, what string, got, want []float32) (worst float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d values, want %d", what, len(got), len(want))
	}
	for i := range got {
		if worst = max(worst, math.Abs(float64(got[i]-want[i]))); !(worst <= 1e-4) {
			t.Fatalf("%s: value %d is %v, want %v", what, i, got[i], want[i])
		}
	}
	return worst
}

func values(t ebb.Tensor) []float32 { return must(ebb.ToSlice[float32](t)) }
