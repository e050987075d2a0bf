package generate_test

import (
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
