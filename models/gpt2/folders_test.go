package gpt2_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
	"github.com/ebbml/ebb/tokenizer"
)

// See reference/folder_cases.py.
func readFolders(t *testing.T) testmodel.Folders[[]string, [][]int] {
	return testmodel.ReadFolders[[]string, [][]int](t, "testdata/folders.jsonl")
}

// checkTexts continues the prompts as one batch, under the budget that Memory gives.
func checkTexts(t *testing.T, dir string, prompts []string, want [][]int) *gpt2.Model {
	t.Helper()
	s := ebbtest.Scope(t)
	m := load(t, s, dir)
	repo, err := hub.Open(t.Context(), dir)
	must(t, err)
	tok, err := tokenizer.LoadPretrained(repo.FS(t.Context()))
	must(t, err)
	ids := make([][]int, len(prompts))
	for i, prompt := range prompts {
		ids[i], err = tok.Encode(prompt)
		must(t, err)
	}
	var opts generate.Options
	if own := m.Spec().Settings; own.MaxTokens+own.MaxLength == 0 {
		opts.MaxTokens = 24
	}
	budget, err := generate.Memory(m, ids, opts)
	must(t, err)
	request := s.Child(ebb.WithBudget(budget))
	defer request.Close()
	results, err := generate.Run(t.Context(), request, m, ids, opts)
	must(t, err)
	for i, r := range results {
		if !slices.Equal(r.Tokens, want[i]) || r.Stop == generate.EndOfContext {
			t.Errorf("%q:\n got %v\nwant %v", prompts[i], r, want[i])
		}
	}
	return m
}

func withHead(t *testing.T, head func(ebb.Scope, ebb.Tensor) ebb.Tensor) string {
	return editWeights(t, func(s ebb.Scope, w map[string]ebb.Tensor) { w["lm_head.weight"] = head(s, w["transformer.wte.weight"]) })
}

func TestFoldersMatchTransformers(t *testing.T) {
	f := readFolders(t)
	for _, c := range f.Cases {
		t.Run(c.Name, func(t *testing.T) {
			if f.Bases[c.Base].Real && testalloc.UnderRace() {
				t.Skip("a real model is too slow under the race detector")
			}
			if c.Name != "tied with its own head" {
				checkTexts(t, f.Write(t, c.Base, c.Changes), f.Inputs, c.Want)
				return
			}
			saved := t.TempDir()
			must(t, checkTexts(t, withHead(t, ebb.Scope.Neg), f.Inputs, c.Want).Save(t.Context(), saved))
			checkTexts(t, saved, f.Inputs, c.Want)
			if tied := readJSON[map[string]any](t, filepath.Join(saved, "config.json"))["tie_word_embeddings"]; tied != false {
				t.Errorf("the saved tie_word_embeddings is %v", tied)
			}
		})
	}
}

func TestAHeadThatRepeatsTheEmbeddingsStaysTied(t *testing.T) {
	s := ebbtest.Scope(t)
	weights, err := safetensors.Load(s, tiny)
	must(t, err)
	if got := len(nn.State(load(t, s, withHead(t, ebb.Scope.Clone)))); got != len(weights) {
		t.Errorf("there are %d parameters, want %d", got, len(weights))
	}
}

func TestSamplingSettingsAreRead(t *testing.T) {
	dir := readFolders(t).Write(t, "current gpt2", testmodel.Set(t, "generation_config.json", `{"do_sample": true, "temperature": 0.7, "top_p": 0.9}`))
	if got, want := load(t, ebbtest.Scope(t), dir).Spec().Settings.Search, (generate.Sample{Temperature: 0.7, TopK: 50, TopP: 0.9}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestFoldersAreRefusedByName(t *testing.T) {
	f := readFolders(t)
	for _, c := range []struct {
		want, file, keys string
		unsupported      bool
	}{
		{`"is_causal" is false`, "config.json", `{"is_causal": false}`, true},
		{`"sliding_window"`, "config.json", `{"sliding_window": 4}`, true},
		{`PEFT adapter`, "adapter_config.json", `{}`, true},
		{`"typical_p" is 0.5`, "generation_config.json", `{"typical_p": 0.5}`, true},
		{`"forced_eos_token_id"`, "generation_config.json", `{"forced_eos_token_id": 256}`, true},
		{`"early_stopping" is "never"`, "generation_config.json", `{"early_stopping": "never"}`, true},
		{`num_beams`, "generation_config.json", `{"do_sample": true, "num_beams": 2}`, true},
		{`"novel"`, "generation_config.json", `{"novel": 1}`, true},
		{`banned token 257`, "generation_config.json", `{"suppress_tokens": [257]}`, false},
		{`empty`, "generation_config.json", `{"bad_words_ids": [[]]}`, false},
		{`repetition penalty is -1`, "generation_config.json", `{"repetition_penalty": -1}`, false},
		{`temperature is 0`, "generation_config.json", `{"do_sample": true, "temperature": 0}`, false},
	} {
		_, err := tryLoad(t, ebbtest.Scope(t), f.Write(t, "current gpt2", testmodel.Set(t, c.file, c.keys)))
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.file) || errors.Is(err, errors.ErrUnsupported) != c.unsupported {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestAPromptOverTheModelsMaxLengthNeedsALimit(t *testing.T) {
	s, prompts := ebbtest.Scope(t), [][]int{{1, 2, 3}}
	m := load(t, s, readFolders(t).Write(t, "current gpt2", testmodel.Set(t, "generation_config.json", `{"max_length": 3}`)))
	if _, err := generate.Run(t.Context(), s, m, prompts, generate.Options{}); !errors.Is(err, generate.ErrInvalid) || !strings.Contains(err.Error(), "max_length is 3") {
		t.Errorf("got %v", err)
	}
	if results, err := generate.Run(t.Context(), s, m, prompts, generate.Options{MaxTokens: 2}); err != nil || len(results[0].Tokens) != 2 {
		t.Errorf("got %v and %v", results, err)
	}
}

func TestAModelThatWasNeverLoaded(t *testing.T) {
	ebbtest.Check(t)
	s := ebb.NewScope()
	defer s.Close()
	ids := s.Ones(ebb.Int64, 1, 2)
	for _, m := range []*gpt2.Model{nil, {}} {
		_, runErr := generate.Run(t.Context(), s, m, [][]int{{0}}, generate.Options{})
		for i, err := range []error{runErr, m.Forward(s, ids).Err(), m.ForwardLast(s, ids).Err(), m.Head(s, ids).Err(), m.Save(t.Context(), t.TempDir()), m.Close()} {
			if err == nil || !strings.Contains(err.Error(), "loaded") {
				t.Errorf("call %d gives %v", i, err)
			}
		}
	}
}
