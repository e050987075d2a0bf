package generate_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models/gpt2"
)

var (
	must     = testkit.Must
	newScope = testkit.Scope
)

const fixtures = "../models/gpt2/testdata"

// somePrompts differ in length, so that a batch of them is padded.
var somePrompts = [][]int{{51, 71, 68, 220, 83}, {39, 72}, {8, 9, 10}}

func load(t testing.TB, dir string, opts ...gpt2.Option) *gpt2.Model {
	t.Helper()
	repo, err := hub.Open(t.Context(), dir)
	must(t, err)
	m, err := gpt2.Load(t.Context(), newScope(t), repo, opts...)
	must(t, err)
	return m
}

func tiny(t testing.TB) *gpt2.Model { return load(t, filepath.Join(fixtures, "tiny")) }

func readCases[T any](t testing.TB, name string) (cases []T) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	if must(t, json.Unmarshal(data, &cases)); len(cases) == 0 {
		t.Fatalf("%s has no cases", name)
	}
	return cases
}

func eachSearch(t *testing.T, f func(*testing.T, generate.Search)) {
	t.Run("greedy", func(t *testing.T) { f(t, generate.Greedy{}) })
	t.Run("sample", func(t *testing.T) { f(t, generate.Sample{Temperature: 0.9, TopP: 0.95, Seed: 1}) })
	t.Run("beam", func(t *testing.T) { f(t, generate.Beam{Beams: 4, LengthPenalty: 1}) })
	t.Run("contrastive", func(t *testing.T) { f(t, generate.Contrastive{TopK: 4, PenaltyAlpha: 0.6}) })
}

// run is generate.Run for a request that must succeed and leave nothing.
func run(t testing.TB, m generate.Model, prompts [][]int, opts generate.Options) []generate.Result {
	t.Helper()
	s := newScope(t)
	results, err := generate.Run(t.Context(), s, m, prompts, opts)
	must(t, err)
	checkClean(t, s)
	return results
}

func checkClean(t testing.TB, s ebb.Scope) {
	t.Helper()
	if stats := s.Stats(); stats.LiveTensors != 0 || stats.LiveBytes != 0 {
		t.Fatalf("%d tensors and %d bytes are left", stats.LiveTensors, stats.LiveBytes)
	}
	must(t, s.Err())
}

// An endless model never ends a text.
type endless struct{ generate.Model }

func (m endless) Spec() generate.Spec {
	spec := m.Model.Spec()
	spec.EndTokens = nil
	return spec
}

// A watched model calls before as each step starts.
type watched struct {
	generate.Model
	before func()
}

func (m watched) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	m.before()
	return m.Model.Hidden(s, in)
}
