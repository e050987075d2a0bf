package main

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/generate"
)

// searchFlags are the flags that choose and adjust a search.
type searchFlags struct {
	name                     string
	topK, beams              int
	temperature, topP, alpha float64
	seed                     uint64
}

var searchNames = []string{"greedy", "sample", "beam", "contrastive"}

// searchSettings lists the searches that each flag applies to.
var searchSettings = []struct {
	flag     string
	searches []string
}{
	{"top-k", []string{"sample", "contrastive"}},
	{"penalty-alpha", []string{"contrastive"}},
	{"beams", []string{"beam"}},
	{"temperature", []string{"sample"}},
	{"top-p", []string{"sample"}},
	{"seed", []string{"sample"}},
}

const contrastiveTopK, sampleTopK = 4, 50

func (f *searchFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.name, "search", "greedy", "the `way` to choose tokens: "+strings.Join(searchNames, ", "))
	flags.IntVar(&f.topK, "top-k", 0, "contrastive: tokens to try (default 4); sample: tokens to draw from, 0 for all (default 50)")
	flags.Float64Var(&f.alpha, "penalty-alpha", 0.6, "contrastive: the weight of the penalty on repetition, from 0 to 1")
	flags.IntVar(&f.beams, "beams", 4, "beam: continuations to follow at once")
	flags.Float64Var(&f.temperature, "temperature", 1, "sample: below 1 favours likely tokens, and above 1 unlikely ones")
	flags.Float64Var(&f.topP, "top-p", 1, "sample: draw from the fewest tokens whose probabilities reach this")
	flags.Uint64Var(&f.seed, "seed", 0, "sample: makes the text repeatable (default random)")
	completeFlag(cmd, "search", searchNames...)
}

// choose returns the search that the flags describe, or a usage error. own is the
// model's search, or nil. It replaces the defaults, unless --search names another kind.
func (f searchFlags) choose(cmd *cobra.Command, own generate.Search) (generate.Search, error) {
	given := cmd.Flags().Changed
	sample := generate.Sample{Temperature: 1, TopK: sampleTopK, TopP: 1}
	beam := generate.Beam{Beams: f.beams, LengthPenalty: 1}
	contrastive := generate.Contrastive{TopK: contrastiveTopK, PenaltyAlpha: f.alpha}
	name := "greedy"
	switch own := own.(type) {
	case generate.Sample:
		name, sample = "sample", own
	case generate.Beam:
		name, beam = "beam", own
	case generate.Contrastive:
		name, contrastive = "contrastive", own
	}
	var search generate.Search
	switch ifGiven(given("search"), f.name, name) {
	case "greedy":
		search = generate.Greedy{}
	case "sample":
		if f.topP == 0 {
			return nil, usagef("--top-p is 0, which would keep no token; 1 keeps all")
		}
		search = generate.Sample{
			Temperature: ifGiven(given("temperature"), f.temperature, sample.Temperature),
			TopK:        ifGiven(given("top-k"), f.topK, sample.TopK),
			TopP:        ifGiven(given("top-p"), f.topP, sample.TopP),
			MinP:        sample.MinP,
			Seed:        ifGiven(given("seed"), f.seed, rand.Uint64()),
		}
	case "beam":
		search = generate.Beam{Beams: ifGiven(given("beams"), f.beams, beam.Beams), LengthPenalty: beam.LengthPenalty}
	case "contrastive":
		search = generate.Contrastive{
			TopK:         ifGiven(given("top-k"), f.topK, contrastive.TopK),
			PenaltyAlpha: ifGiven(given("penalty-alpha"), f.alpha, contrastive.PenaltyAlpha),
		}
	default:
		return nil, usagef("unknown search %q: choose one of %s", f.name, strings.Join(searchNames, ", "))
	}
	for _, setting := range searchSettings {
		if given(setting.flag) && !slices.Contains(setting.searches, f.name) {
			return nil, usagef("--%s does not apply to %s search: it needs --search %s",
				setting.flag, f.name, strings.Join(setting.searches, " or "))
		}
	}
	if err := search.Validate(); err != nil {
		return nil, usageError{err}
	}
	return search, nil
}

func ifGiven[T any](given bool, flag, otherwise T) T {
	if given {
		return flag
	}
	return otherwise
}
