package generate_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
)

var crowdSeeds = flag.Int("seeds", 2, "the number of random crowds of requests for each model")

// Requests of every kind come and are cancelled at random steps, with prefixes in common and too little memory.
func TestARequestIsTheSameAloneAndInACrowd(t *testing.T) {
	for name, m := range map[string]generate.Model{
		"full attention":        endless{tiny(t)},
		"a short window":        sliding(t, 6),
		"a window of two pages": sliding(t, 70),
		"copied keys":           copying{sliding(t, 70)},
	} {
		for seed := range *crowdSeeds {
			if testing.Short() && (seed > 0 || name != "a window of two pages") {
				continue
			}
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) { checkCrowd(t, m, rand.New(rand.NewPCG(uint64(seed), 2))) })
		}
	}
}

func checkCrowd(t *testing.T, m generate.Model, random *rand.Rand) {
	requests, budget := make([]generate.Request, 20), int64(0)
	for i := range requests {
		r := &requests[i]
		r.Prompt, r.MaxTokens = slices.Concat(text(random.IntN(3), 1+random.IntN(170)), text(i, 1+random.IntN(3))), 1+random.IntN(60)
		r.Search = []generate.Search{
			generate.Greedy{}, generate.Greedy{}, generate.Sample{Temperature: 1, Seed: uint64(i)},
			generate.Beam{Beams: 3, LengthPenalty: 1}, generate.Contrastive{TopK: 3, PenaltyAlpha: 0.6},
		}[random.IntN(5)]
		_, beams := r.Search.(generate.Beam)
		r.LogProbs, budget = !beams, max(budget, budgetFor(t, m, *r))
	}
	budget += random.Int64N(budget / 2)
	s := newScope(t)
	sc, recorder := record(t, s, m, generate.SchedulerOptions{Budget: budget})

	started, cancels, next := make(chan *generate.Sequence, len(requests)), map[int]context.CancelFunc{}, 1
	recorder.during = func(step int) {
		if cancel := cancels[step]; cancel != nil {
			cancel()
		}
		// Each step starts one at least, so that the scheduler never rests.
		for more := true; more && next < len(requests); more, next = random.IntN(2) == 0, next+1 {
			ctx := t.Context()
			if next%5 == 0 {
				ctx, cancels[step+next+random.IntN(40)] = context.WithCancel(ctx)
			}
			sequence, _ := sc.Start(ctx, requests[next]) // Wait fails for nil
			started <- sequence
		}
	}
	sequences := []*generate.Sequence{begin(t, sc, requests[0])}
	for range requests[1:] {
		sequences = append(sequences, <-started)
	}
	for _, sequence := range sequences {
		_, _ = sequence.Wait() // checked below
	}
	must(t, sc.Close()) // so that its pages do not upset the checks for leaks
	for i, r := range requests {
		sequence := sequences[i]
		c, err := sequence.Wait()
		if errors.Is(err, context.Canceled) && i%5 == 0 {
			continue
		}
		must(t, err)
		if checkAlone(t, m, r, c.Result); r.LogProbs {
			checkWithNoCache(t, m, r.Prompt, tokensOf(t, sequence))
		}
	}
	if peak := s.Stats().PeakBytes; peak > budget {
		t.Errorf("the peak was %d, under a budget of %d", peak, budget)
	}
}

// checkWithNoCache checks log probabilities against one pass over the whole text, which uses no pages.
func checkWithNoCache(t *testing.T, m generate.Model, prompt []int, tokens []generate.Token) {
	t.Helper()
	ids := slices.Clone(prompt)
	for _, token := range tokens {
		ids = append(ids, token.ID)
	}
	s := newScope(t)
	defer s.Close()
	want, err := ebb.ToSlice[float32](s.LogSoftmax(m.Head(s, m.Hidden(s, generate.Input{IDs: ebb.FromSlice(s, ids, 1, -1)})), -1))
	must(t, err)
	for i, token := range tokens {
		if want := float64(want[(len(prompt)+i-1)*m.Spec().Vocabulary+token.ID]); !(math.Abs(token.LogProb-want) < 1e-4) {
			t.Fatalf("token %d after a prompt of %d has the log probability %v, want %v", i, len(prompt), token.LogProb, want)
		}
	}
}
