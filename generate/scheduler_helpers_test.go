package generate_test

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/llama"
)

const pageSlots = 48

// schedule returns a scheduler that must leave nothing in s when the test ends.
func schedule(t testing.TB, s ebb.Scope, m generate.Model, opts generate.SchedulerOptions) *generate.Scheduler {
	t.Helper()
	sc, err := generate.NewScheduler(s, m, opts)
	must(t, err)
	t.Cleanup(func() {
		must(t, sc.Close())
		checkClean(t, s)
	})
	return sc
}

func begin(t testing.TB, sc *generate.Scheduler, r generate.Request) *generate.Sequence {
	t.Helper()
	sequence, err := sc.Start(t.Context(), r)
	must(t, err)
	return sequence
}

func finish(t testing.TB, sequence *generate.Sequence) generate.Completion {
	t.Helper()
	c, err := sequence.Wait()
	must(t, err)
	return c
}

func tokensOf(t testing.TB, sequence *generate.Sequence) (tokens []generate.Token) {
	t.Helper()
	for token, err := range sequence.Tokens() {
		must(t, err)
		tokens = append(tokens, token)
	}
	return tokens
}

// checkAlone checks a result against that of the request by itself, with all the memory that it wants.
func checkAlone(t testing.TB, m generate.Model, r generate.Request, got generate.Result) {
	t.Helper()
	// A scheduler may be changing its pages meanwhile, so only this scope is checked for leaks.
	s := ebb.NewScope()
	defer s.Close()
	want, err := generate.Run(t.Context(), s, m, [][]int{r.Prompt}, generate.Options{Search: r.Search, MaxTokens: r.MaxTokens})
	must(t, err)
	if checkClean(t, s); !reflect.DeepEqual(got, want[0]) {
		t.Errorf("%T%[1]v on %d tokens:\n  got %v\nalone %v", r.Search, len(r.Prompt), got, want[0])
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// text returns n tokens that every model here has. Those of different seeds below 24 start differently.
func text(seed, n int) []int {
	random, ids := rand.New(rand.NewPCG(uint64(seed), 1)), []int{seed % 24}
	for len(ids) < n {
		ids = append(ids, random.IntN(24))
	}
	return ids
}

// sliding returns a tiny Mistral, whose tokens see only so many positions.
func sliding(t testing.TB, window int) generate.Model {
	dir, config := t.TempDir(), map[string]any{}
	must(t, os.CopyFS(dir, os.DirFS("../models/llama/testdata/mistral")))
	data, err := os.ReadFile(filepath.Join(dir, "config.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &config))
	config["sliding_window"], config["max_position_embeddings"] = window, 1024
	data, err = json.Marshal(config)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), data, 0o600))
	repo, err := hub.Open(t.Context(), dir)
	must(t, err)
	m, err := llama.Load(t.Context(), newScope(t), repo)
	must(t, err)
	return m
}

// A copying model gets its keys and values from Input.Past.
type copying struct{ generate.Model }

func (m copying) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	return m.Model.Hidden(s, generate.Input{IDs: in.IDs, Positions: in.Positions, Mask: in.Mask, Past: in.Past})
}

// A recorder keeps the positions that each step reads. Only the scheduler's goroutine uses it
// until the sequences have ended.
type recorder struct {
	generate.Model
	steps [][]int
	// during, unless it is nil, is called in each step with its number, from 0.
	during func(step int)
}

// record returns a scheduler for m, and its recorder.
func record(t testing.TB, s ebb.Scope, m generate.Model, opts generate.SchedulerOptions) (*generate.Scheduler, *recorder) {
	r := &recorder{Model: m}
	sc := schedule(t, s, r, opts)
	r.steps = nil
	return sc, r
}

func (r *recorder) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	positions, _ := ebb.ToSlice[int](in.Positions) // the model fails too
	if r.steps = append(r.steps, positions); r.during != nil {
		r.during(len(r.steps) - 1)
	}
	return r.Model.Hidden(s, in)
}

// read returns how many tokens have been read since it was last called.
func (r *recorder) read() int {
	defer func() { r.steps = nil }()
	return len(slices.Concat(r.steps...))
}

// startAt runs each request from the step with its number on. The first must be at 0, and last until all have begun.
func (r *recorder) startAt(t testing.TB, sc *generate.Scheduler, steps []int, requests ...generate.Request) (completions []generate.Completion) {
	sequences := make([]*generate.Sequence, len(requests))
	r.during = func(step int) {
		for i, at := range steps {
			if at == step+1 {
				sequences[i], _ = sc.Start(t.Context(), requests[i]) // Wait fails for nil
			}
		}
	}
	completions = append(completions, finish(t, begin(t, sc, requests[0])))
	for _, sequence := range sequences[1:] {
		completions = append(completions, finish(t, sequence))
	}
	r.during = nil
	return completions
}
