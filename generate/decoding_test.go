package generate_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/tokenizer"
)

// decodingCases holds what transformers generated; see reference/decoding_cases.py.
type decodingCases struct {
	Prompt []int
	Greedy []struct {
		generate.Request
		Tokens      []int
		Text        string
		LogProbs    []float64
		TopIDs      [][]int
		TopLogProbs [][]float64
	}
	Sampled []struct {
		Search generate.Sample
		Tokens []int
	}
}

func TestOptionsMatchTransformers(t *testing.T) {
	cases, sc := readCases[decodingCases](t, "decoding.json")[0], schedule(t, newScope(t), tiny(t), generate.SchedulerOptions{})
	tok, err := tokenizer.Load(fixtures + "/tiny/tokenizer.json")
	must(t, err)
	var sequences []*generate.Sequence
	distinct := map[string]bool{}
	for _, c := range cases.Greedy {
		r := c.Request
		r.Prompt, r.Tokenizer, r.MaxTokens, r.Alternatives = cases.Prompt, tok, 30, 3
		sequences, distinct[fmt.Sprint(c.Tokens)] = append(sequences, begin(t, sc, r)), true
	}
	if len(distinct) < len(cases.Greedy) {
		t.Error("the options of some case change nothing")
	}
	for i, c := range cases.Greedy {
		for _, stop := range c.Stop {
			c.Text, _, _ = strings.Cut(c.Text, stop)
		}
		got := finish(t, sequences[i])
		if !slices.Equal(got.Tokens, c.Tokens) || got.Text != c.Text || (got.Stop == generate.StopString) != (c.Stop != nil) {
			t.Fatalf("case %d:\n got %v %q\nwant %v %q", i, got.Result, got.Text, c.Tokens, c.Text)
		}
		for j, token := range tokensOf(t, sequences[i]) {
			ok := math.Abs(token.LogProb-c.LogProbs[j]) < 1e-4 && len(token.Alternatives) == 3
			for k, a := range token.Alternatives {
				ok = ok && a.ID == c.TopIDs[j][k] && math.Abs(a.LogProb-c.TopLogProbs[j][k]) < 1e-4
			}
			if !ok {
				t.Errorf("case %d, token %d: got %+v, want %v among %v %v", i, j, token, c.LogProbs[j], c.TopIDs[j], c.TopLogProbs[j])
			}
		}
	}
}

// transformers was given these penalties as a logits processor.
func TestAHookActsAsALogitsProcessorDoes(t *testing.T) {
	cases, sc := readCases[decodingCases](t, "decoding.json")[0], schedule(t, newScope(t), tiny(t), generate.SchedulerOptions{})
	for i, c := range cases.Greedy {
		if c.PresencePenalty == 0 && c.FrequencyPenalty == 0 {
			continue
		}
		hook := func(generated []int, logits []float32) error {
			for at, id := range generated {
				if logits[id] -= float32(c.FrequencyPenalty); slices.Index(generated, id) == at {
					logits[id] -= float32(c.PresencePenalty)
				}
			}
			return nil
		}
		r := generate.Request{Prompt: cases.Prompt, MaxTokens: 30, Bias: c.Bias, RepetitionPenalty: c.RepetitionPenalty, Hook: hook}
		if got := finish(t, begin(t, sc, r)).Tokens; !slices.Equal(got, c.Tokens) {
			t.Errorf("case %d:\n got %v\nwant %v", i, got, c.Tokens)
		}
	}
}

func TestMinPKeepsTheTokensThatTransformersKeeps(t *testing.T) {
	cases, m := readCases[decodingCases](t, "decoding.json")[0], tiny(t)
	for _, c := range cases.Sampled {
		drawn := map[int]bool{}
		for _, r := range run(t, m, slices.Repeat([][]int{cases.Prompt}, 30*len(c.Tokens)), generate.Options{Search: c.Search, MaxTokens: 1}) {
			drawn[r.Tokens[0]] = true
		}
		if got := slices.Sorted(maps.Keys(drawn)); !slices.Equal(got, c.Tokens) {
			t.Errorf("%+v drew %v, want %v", c.Search, got, c.Tokens)
		}
	}
}

func TestTopPCutsAmongLogitsThatNearlyTie(t *testing.T) {
	// Each has a chance of about 1%, and the last is the likeliest.
	logits := make([]float32, 100)
	for id := range logits {
		logits[id] = float32(id) * 1e-5
	}
	m, drawn := instant{ebb.FromSlice(newScope(t), logits, -1)}, map[int]bool{}
	for _, id := range run(t, m, [][]int{{0}}, generate.Options{Search: generate.Sample{Temperature: 1, TopP: 0.045}, MaxTokens: 100})[0].Tokens {
		drawn[id] = true
	}
	if got := slices.Sorted(maps.Keys(drawn)); !slices.Equal(got, []int{95, 96, 97, 98, 99}) {
		t.Errorf("it drew %v", got)
	}
}

func TestAHookSteersOrFailsItsOwnRequestAlone(t *testing.T) {
	m, errHook := endless{tiny(t)}, errors.New("the hook gave up")
	sc := schedule(t, newScope(t), m, generate.SchedulerOptions{})
	hooked := func(third func(logits []float32) error) *generate.Sequence {
		return begin(t, sc, generate.Request{Prompt: somePrompts[0], MaxTokens: 4, Hook: func(generated []int, logits []float32) error {
			if logits[100+len(generated)] = 1000; len(generated) == 2 {
				return third(logits)
			}
			return nil
		}})
	}
	plain, steered := begin(t, sc, generate.Request{Prompt: somePrompts[0], MaxTokens: 40}), hooked(func([]float32) error { return nil })
	for cause, sequence := range map[string]*generate.Sequence{
		errHook.Error():          hooked(func([]float32) error { return errHook }),
		"the hook panicked":      hooked(func([]float32) error { panic("oops") }),
		"no token can be chosen": hooked(func(logits []float32) error { logits[0] = float32(math.NaN()); return nil }),
	} {
		if got, err := sequence.Wait(); err == nil || !strings.Contains(err.Error(), cause) || !slices.Equal(got.Tokens, []int{100, 101}) {
			t.Errorf("got %v and %v, want two tokens and %q", got.Tokens, err, cause)
		}
	}
	if got := finish(t, steered).Tokens; !slices.Equal(got, []int{100, 101, 102, 103}) {
		t.Errorf("the hook gave %v", got)
	}
	checkAlone(t, m, generate.Request{Prompt: somePrompts[0], MaxTokens: 40}, finish(t, plain).Result)
}

func TestBadRequestsAreRefusedAtTheStart(t *testing.T) {
	sc, one := schedule(t, newScope(t), tiny(t), generate.SchedulerOptions{}), []int{1}
	for cause, r := range map[string]generate.Request{
		"is empty":           {},
		"context of 1024":    {Prompt: make([]int, 1025)},
		"needs a tokenizer":  {Prompt: one, Stop: []string{"a"}},
		"token 257":          {Prompt: one, Bias: map[int]float64{257: 1}},
		"bias of token 1":    {Prompt: one, Bias: map[int]float64{1: math.NaN()}},
		"presence penalty":   {Prompt: one, PresencePenalty: math.Inf(1)},
		"frequency penalty":  {Prompt: one, FrequencyPenalty: math.NaN()},
		"repetition penalty": {Prompt: one, RepetitionPenalty: -1},
		"257 alternatives":   {Prompt: one, Alternatives: 257},
		"min-p is 2":         {Prompt: one, Search: generate.Sample{Temperature: 1, MinP: 2}},
		"beam search takes":  {Prompt: one, Search: generate.Beam{Beams: 2}, LogProbs: true},
	} {
		if _, err := sc.Start(t.Context(), r); !errors.Is(err, generate.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
