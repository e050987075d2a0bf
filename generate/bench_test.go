package generate_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/gpt2"
)

func BenchmarkGPT2(b *testing.B) {
	dir := testmodel.Dir(b, "openai-community/gpt2")
	for _, weights := range []ebb.DType{ebb.Float32, ebb.Float16, ebb.Int8} {
		b.Run(weights.String(), func(b *testing.B) { benchmarkSearches(b, endless{load(b, dir, gpt2.WithWeights(weights))}) })
	}
}

func benchmarkSearches(b *testing.B, m generate.Model) {
	for _, c := range []struct {
		name           string
		search         generate.Search
		prompt, tokens int
	}{
		{"greedy", generate.Greedy{}, 5, 64},
		{"contrastive", generate.Contrastive{TopK: 4, PenaltyAlpha: 0.6}, 5, 256},
		{"prompt", generate.Greedy{}, 512, 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, prompts := newScope(b), [][]int{slices.Repeat([]int{464}, c.prompt)}
			run(b, m, prompts, generate.Options{MaxTokens: 1}) // maps the weights
			var last time.Time
			var gaps []time.Duration
			stream := func(_, _ int) error {
				gaps, last = append(gaps, time.Since(last)), time.Now()
				return nil
			}
			for b.Loop() {
				last = time.Now()
				_, err := generate.Run(b.Context(), s, m, prompts, generate.Options{Search: c.search, MaxTokens: c.tokens, Stream: stream})
				must(b, err)
			}
			slices.Sort(gaps)
			b.ReportMetric(gaps[len(gaps)/10].Seconds()*1e3, "p10-ms/token")
			b.ReportMetric(gaps[len(gaps)/2].Seconds()*1e3, "median-ms/token")
			b.ReportMetric(float64(s.Stats().PeakBytes)/1e6, "peak-MB")
		})
	}
}

// An instant model gives one sequence the same logits in each step, at no cost.
type instant struct{ logits ebb.Tensor }

func (m instant) Spec() generate.Spec {
	return generate.Spec{Vocabulary: m.logits.Len(), Context: 1000, Layers: 1, Width: 1}
}

func (instant) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	return s.Zeros(ebb.Float32, 1, in.IDs.Len(), 1)
}

func (m instant) Head(s ebb.Scope, _ ebb.Tensor) ebb.Tensor { return s.Reshape(m.logits, 1, 1, -1) }

// BenchmarkChoice shows what a step costs besides the model, with 150,000 tokens to choose from.
func BenchmarkChoice(b *testing.B) {
	s, logits := newScope(b), make([]float32, 150_000)
	// As a real model's do, the logits fall with the logarithm of their rank.
	for rank, id := range rand.New(rand.NewPCG(1, 2)).Perm(len(logits)) {
		logits[id] = float32(-1.6 * math.Log(float64(rank+1)))
	}
	m := instant{ebb.FromSlice(s, logits, -1)}
	sc := schedule(b, newScope(b), m, generate.SchedulerOptions{KeepFor: -1})
	for _, c := range []struct {
		name string
		generate.Request
	}{
		{"greedy", generate.Request{}},
		{"scores", generate.Request{Alternatives: 5}},
		{"sample", generate.Request{Search: generate.Sample{Temperature: 1}}},
		{"top-k", generate.Request{Search: generate.Sample{Temperature: 1, TopK: 50, TopP: 0.95}}},
		{"top-p", generate.Request{Search: generate.Sample{Temperature: 1, TopP: 0.95}}},
		{"hot top-p", generate.Request{Search: generate.Sample{Temperature: 1.5, TopP: 0.95}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			c.Prompt, c.MaxTokens = []int{0}, 2
			least := time.Hour
			for b.Loop() {
				start := time.Now()
				finish(b, begin(b, sc, c.Request))
				least = min(least, time.Since(start))
			}
			b.ReportMetric(float64(least.Microseconds())/2, "least-µs/token")
		})
	}
}
