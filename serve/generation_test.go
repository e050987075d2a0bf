package serve_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/serve"
)

type scoredCompletion struct {
	Choices []struct {
		Text     string `json:"text"`
		Logprobs struct {
			Tokens  []string             `json:"tokens"`
			Values  []float64            `json:"token_logprobs"`
			Top     []map[string]float64 `json:"top_logprobs"`
			Offsets []int                `json:"text_offset"`
		} `json:"logprobs"`
	} `json:"choices"`
	Usage struct {
		Details struct {
			Cached int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	} `json:"usage"`
}

func (f *fixture) scored(request object) scoredCompletion {
	f.t.Helper()
	request["model"], request["temperature"] = "gpt", 0
	return decode[scoredCompletion](f.t, f.send("/v1/completions", request))
}

func TestBiasPenaltiesAndLogprobs(t *testing.T) {
	f := start(t, serve.Config{})
	// Tokens 64 and 65 are "a" and "b".
	got := f.scored(object{"prompt": "Hi", "max_tokens": 3, "logit_bias": object{"64": 100}, "logprobs": 2}).Choices[0]
	equal(t, "the text", got.Text, "aaa")
	equal(t, "the tokens", strings.Join(got.Logprobs.Tokens, ","), "a,a,a")
	equal(t, "the offsets", slices.Equal(got.Logprobs.Offsets, []int{0, 1, 2}), true)
	for i, top := range got.Logprobs.Top {
		if value := got.Logprobs.Values[i]; top["a"] != value || len(top) < 2 || value > math.Log(0.5) {
			t.Errorf("token %d has %v among %v, and the bias should not count", i, value, top)
		}
	}
	for _, penalty := range []string{"frequency_penalty", "repetition_penalty"} {
		got := f.scored(object{"prompt": "Hi", "max_tokens": 30, "logit_bias": object{"64": 100, "65": 90}, penalty: 2}).Choices[0]
		if !strings.HasPrefix(got.Text, "a") || !strings.Contains(got.Text, "b") {
			t.Errorf("%s gave %q", penalty, got.Text)
		}
	}
}

func TestKeptPagesAreReusedAndGivenBack(t *testing.T) {
	const budget = 1 << 20
	f, prompt := start(t, serve.Config{Budget: budget}), strings.Repeat("tide ", 40)
	equal(t, "cached at first", f.scored(object{"prompt": prompt}).Usage.Details.Cached, 0)
	equal(t, "cached later", f.scored(object{"prompt": prompt + "out"}).Usage.Details.Cached, len(prompt))
	eventually(t, "pages are kept", func() bool { return f.own("ebb_kept_bytes{") > 0 })
	release := f.hogWith(budget)
	equal(t, "kept beside a request that needs the whole budget", f.own("ebb_kept_bytes{"), 0)
	release()
}

func TestConcurrentCompletionsShareSteps(t *testing.T) {
	f, model := start(t, serve.Config{Budget: 1 << 20}), loadTinyGPT2(t)
	var steps atomic.Int64
	f.load("gpt", func(context.Context, ebb.Scope) (serve.Model, error) {
		return serve.Completions(watched{model, func(generate.Input) { steps.Add(1) }}, tinyTokenizer()), nil
	})
	release := f.hog()
	var replies []<-chan reply
	for i := range 8 {
		replies = append(replies, f.later(t.Context(), "/v1/completions", object{"model": "gpt", "prompt": []int{i}, "max_tokens": 50}))
	}
	f.await(8, "ebb_queued_requests{")
	steps.Store(0)
	release()
	for _, r := range replies {
		equal(t, "tokens", decode[completion](t, <-r).Usage.Completion, 50)
	}
	if n := steps.Load(); n > 52 {
		t.Errorf("8 requests for 50 tokens took %d steps", n)
	}
}

// Each model's oldest request needs more than half of the budget, so they must alternate.
func TestLanguageModelsShareATightBudget(t *testing.T) {
	const budget = 160 << 10
	f, model := start(t, serve.Config{Budget: budget}), loadTinyGPT2(t)
	names := []string{"one", "two"}
	for _, name := range names {
		f.load(name, func(context.Context, ebb.Scope) (serve.Model, error) {
			return serve.Completions(model, tinyTokenizer()), nil
		})
	}
	var replies []<-chan reply
	for i := range 12 {
		request := object{"model": names[i%2], "prompt": slices.Repeat([]int{i}, 10+25*i), "max_tokens": 60}
		replies = append(replies, f.later(t.Context(), "/v1/completions", request))
	}
	f.answersEachKind()
	for _, r := range replies {
		equal(t, "tokens", decode[completion](t, <-r).Usage.Completion, 60)
	}
	if peak := f.own("ebb_budget_peak_bytes"); peak > budget || peak < budget/2 {
		t.Errorf("the peak was %d, under a budget of %d", peak, budget)
	}
}
