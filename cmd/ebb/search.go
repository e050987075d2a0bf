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

// A searchSetting is a flag, and the searches that it applies to.
type searchSetting struct {
	flag     string
	searches []string
}

var searchSettings = []searchSetting{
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
	flags.StringVar(&f.name, "search", "greedy", "the `way` to choose tokens: "+strings.Join(searchNames, ", ")+"; a search's own flag also selects it")
	flags.IntVar(&f.topK, "top-k", 0, "contrastive: tokens to try (default 4); sample: tokens to draw from, 0 for all (default 50)")
	flags.Float64Var(&f.alpha, "penalty-alpha", 0.6, "contrastive: the weight of the penalty on repetition, from 0 to 1")
	flags.IntVar(&f.beams, "beams", 4, "beam: continuations to follow at once")
	flags.Float64Var(&f.temperature, "temperature", 1, "sample: below 1 favours likely tokens, and above 1 unlikely ones")
	flags.Float64Var(&f.topP, "top-p", 1, "sample: draw from the fewest tokens whose probabilities reach this")
	flags.Uint64Var(&f.seed, "seed", 0, "sample: makes the text repeatable (default random)")
	completeFlag(cmd, "search", searchNames...)
}

// choose returns the search that the flags describe, or a usage error. own is the
// model's search, or nil. It replaces the defaults, unless the flags ask for another kind.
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
	name = f.kind(given, name)
	if stray := strayFlag(given, name); stray != nil && slices.Contains(searchNames, name) {
		return nil, usagef("--%s does not apply to %s search: it needs --search %s", stray.flag, name, strings.Join(stray.searches, " or "))
	}
	var search generate.Search
	switch name {
	case "greedy":
		search = generate.Greedy{}
	case "sample":
		if f.topP == 0 {
			return nil, usagef("--top-p is 0, which would keep no token; 1 keeps all")
		}
		if f.temperature == 0 && !given("search") {
			return generate.Greedy{}, nil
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
	if err := search.Validate(); err != nil {
		return nil, usageError{err}
	}
	return search, nil
}

// kind names the search. Without --search, that is the model's own if the flags suit it, or else theirs.
func (f searchFlags) kind(given func(string) bool, own string) string {
	if given("search") {
		return f.name
	}
	for _, name := range slices.Concat([]string{own}, searchNames) {
		if strayFlag(given, name) == nil {
			return name
		}
	}
	return strayFlag(given, "greedy").searches[0] // the flags disagree, so another is refused
}

// strayFlag returns a flag that was given and does not apply to a search, or nil.
func strayFlag(given func(string) bool, search string) *searchSetting {
	for _, setting := range searchSettings {
		if given(setting.flag) && !slices.Contains(setting.searches, search) {
			return &setting
		}
	}
	return nil
}

func ifGiven[T any](given bool, flag, otherwise T) T {
	if given {
		return flag
	}
	return otherwise
}
