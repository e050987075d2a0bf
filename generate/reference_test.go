package generate_test

import (
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testmodel"
)

// A searchCase holds what transformers generated; see reference/gpt2_cases.py.
type searchCase struct {
	Model           string
	MaxTokens       int     `json:"max_tokens"`
	Beams           int     `json:"num_beams"`
	LengthPenalty   float64 `json:"length_penalty"`
	TopK            int     `json:"top_k"`
	PenaltyAlpha    float64 `json:"penalty_alpha"`
	Prompts, Tokens [][]int
}

func (c searchCase) search() generate.Search {
	switch {
	case c.Beams > 0:
		return generate.Beam{Beams: c.Beams, LengthPenalty: c.LengthPenalty}
	case c.TopK > 0:
		return generate.Contrastive{TopK: c.TopK, PenaltyAlpha: c.PenaltyAlpha}
	}
	return generate.Greedy{}
}

func (c searchCase) name() string {
	return fmt.Sprintf("%s/%T%[2]v", filepath.Base(c.Model), c.search())
}

// check runs the prompts from first to end as one batch.
func (c searchCase) check(t *testing.T, m generate.Model, first, end int) {
	t.Helper()
	streamed := make([][]int, end-first)
	results := run(t, m, c.Prompts[first:end], generate.Options{
		Search: c.search(), MaxTokens: c.MaxTokens,
		Stream: func(prompt, token int) error {
			streamed[prompt] = append(streamed[prompt], token)
			return nil
		},
	})
	for i, tokens := range c.Tokens[first:end] {
		want := generate.Result{Tokens: tokens, Stop: generate.TokenLimit}
		if slices.Contains(m.Spec().EndTokens, tokens[len(tokens)-1]) {
			want.Stop = generate.EndOfText
		}
		if !reflect.DeepEqual(results[i], want) || !slices.Equal(streamed[i], tokens) {
			t.Errorf("prompt %d in a batch of %d:\n     got %v\nstreamed %v\n    want %v", first+i, end-first, results[i], streamed[i], want)
		}
	}
}

func TestTinyModelsMatchTransformers(t *testing.T) {
	for _, c := range readCases[searchCase](t, "searches_tiny.json") {
		t.Run(c.name(), func(t *testing.T) {
			m := load(t, filepath.Join(fixtures, c.Model))
			c.check(t, m, 0, len(c.Prompts))
			for i := range c.Prompts {
				c.check(t, m, i, i+1)
			}
		})
	}
}

func TestRealModelsMatchTransformers(t *testing.T) {
	for _, c := range readCases[searchCase](t, "searches_real.json") {
		t.Run(c.name(), func(t *testing.T) {
			m := load(t, testmodel.Dir(t, c.Model))
			c.check(t, m, 0, len(c.Prompts))
			c.check(t, m, 0, 1)
		})
	}
}

func TestSamplingFollowsTheDistribution(t *testing.T) {
	type samplingCase struct {
		Temperature   float64
		TopK          int     `json:"top_k"`
		TopP          float64 `json:"top_p"`
		Prompt        []int
		Probabilities []float64
	}
	const draws = 4000
	m := tiny(t)
	for _, c := range readCases[samplingCase](t, "sampling.json") {
		search := generate.Sample{Temperature: c.Temperature, TopK: c.TopK, TopP: c.TopP, Seed: 5}
		counts := make([]float64, len(c.Probabilities))
		for _, r := range run(t, m, slices.Repeat([][]int{c.Prompt}, draws), generate.Options{Search: search, MaxTokens: 1}) {
			counts[r.Tokens[0]]++
		}
		// Pearson's test, with the rare tokens in one bin.
		var chiSquare, bins, rareSeen, rareExpected float64
		for token, p := range c.Probabilities {
			switch seen, expected := counts[token], p*draws; {
			case p == 0 && seen > 0:
				t.Errorf("%+v drew token %d, which it should have dropped", search, token)
			case expected < 5:
				rareSeen, rareExpected = rareSeen+seen, rareExpected+expected
			default:
				chiSquare, bins = chiSquare+(seen-expected)*(seen-expected)/expected, bins+1
			}
		}
		if rareExpected > 0 {
			chiSquare += (rareSeen - rareExpected) * (rareSeen - rareExpected) / rareExpected
		}
		if limit := bins + 4*math.Sqrt(2*bins); chiSquare > limit {
			t.Errorf("%+v: chi-square is %.1f over %v bins, above %.1f", search, chiSquare, bins, limit)
		}
	}
}
