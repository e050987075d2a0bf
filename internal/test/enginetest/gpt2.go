package enginetest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/gpt2"
)

// root is the module's folder, as the tests of a package under engine see it.
const root = "../.."

// A greedyCase holds what transformers generated; see reference/gpt2_cases.py.
type greedyCase struct {
	Model           string
	MaxTokens       int `json:"max_tokens"`
	Prompts, Tokens [][]int
}

func writesSameText(t *testing.T, e ebb.Engine) {
	t.Run("tiny", func(t *testing.T) {
		c := readGreedy(t, "searches_tiny.json")
		c.check(t, e, filepath.Join(root, "models/gpt2/testdata", c.Model), len(c.Prompts))
	})
	t.Run("real", func(t *testing.T) {
		c := readGreedy(t, "searches_real.json")
		c.check(t, e, testmodel.Dir(t, c.Model), 1)
	})
}

// readGreedy returns a file's first case, which is a greedy one.
func readGreedy(t *testing.T, name string) greedyCase {
	data, err := os.ReadFile(filepath.Join(root, "generate/testdata", name))
	must(t, err)
	var cases []greedyCase
	must(t, json.Unmarshal(data, &cases))
	return cases[0]
}

func (c greedyCase) check(t *testing.T, e ebb.Engine, folder string, prompts int) {
	s := newScope(t, ebb.WithEngine(e))
	repo, err := hub.Open(t.Context(), folder)
	must(t, err)
	model, err := gpt2.Load(t.Context(), s, repo)
	must(t, err)
	results, err := generate.Run(t.Context(), s, model, c.Prompts[:prompts], generate.Options{MaxTokens: c.MaxTokens})
	must(t, err)
	for i, result := range results {
		if !slices.Equal(result.Tokens, c.Tokens[i]) {
			t.Errorf("prompt %d:\n got %v\nwant %v", i, result.Tokens, c.Tokens[i])
		}
	}
	stats := s.Stats()
	t.Logf("%d operations ran natively, and %d fell back", stats.NativeOps, stats.FallbackOps)
	if stats.NativeOps == 0 {
		t.Error("the engine ran nothing")
	}
}
