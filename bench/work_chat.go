package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/bench/internal/worker"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/llama"
)

const (
	// Both models have so many ordinary tokens, and heads of this width.
	chatTokens, chatHeadWidth = 49_000, 64
	// Sides compare the logits after a text that has at most so many tokens read, and added.
	comparedRead, comparedAdded = 64, 4
)

// someTokens returns ids that SmolLM2 has. Peers make the same.
func someTokens(n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = worker.Noise(1, i) % chatTokens
	}
	return ids
}

// A skipper stands in for a model while it fills a context, which would take minutes in earnest.
// It stores keys and values of 0, which later steps take as long to read as any others.
type skipper struct {
	generate.Model
	skips bool
}

func (m *skipper) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	if !m.skips {
		return m.Model.Hidden(s, in)
	}
	spec, time := m.Spec(), in.IDs.Dim(1)
	zeros := s.Zeros(ebb.Float32, 1, time, int(spec.CacheBytes)/(2*4*spec.Layers*chatHeadWidth), chatHeadWidth)
	for layer := range spec.Layers {
		in.Attend(s, generate.Attention{Layer: layer, Window: 1}, zeros, zeros, zeros)
	}
	return s.Zeros(ebb.Float32, 1, time, spec.Width)
}

// continueTexts times greedy requests. The sizes are the tokens of context, those that each
// request reads and adds, and the requests that run at once. Its result is the last logits of a
// text that is fixed, because sides that round differently would soon choose different tokens.
func continueTexts(e *env) (j job, _ error) {
	known, read, added, clients := e.Sizes[0], e.Sizes[1], e.Sizes[2], e.Sizes[3]
	loaded, err := llama.Load(e.ctx, e.s, e.repo)
	if err != nil {
		return j, err
	}
	model, opts := &skipper{Model: loaded}, generate.SchedulerOptions{}
	if known == 0 {
		opts.KeepFor = -1
	}
	scheduler, err := generate.NewScheduler(e.s, model, opts)
	if err != nil {
		return j, err
	}
	text, endless := someTokens(known+read+added), map[int]float64{}
	for _, id := range model.Spec().EndTokens {
		endless[id] = math.Inf(-1)
	}
	// start returns a function that waits for the request, and checks how much of it was known.
	start := func(r generate.Request, known int) (wait func() error) {
		r.Search = generate.Greedy{}
		sequence, err := scheduler.Start(e.ctx, r)
		return func() error {
			if err != nil {
				return err
			}
			done, err := sequence.Wait()
			if err == nil && (len(done.Tokens) != r.MaxTokens || done.CachedTokens != known) {
				err = fmt.Errorf("the text ended after %d tokens, and %d of the prompt were not read", len(done.Tokens), done.CachedTokens)
			}
			return err
		}
	}
	if model.skips = known > 0; model.skips {
		if err := start(generate.Request{Prompt: text[:known], MaxTokens: 1, Bias: endless}, 0)(); err != nil {
			return j, err
		}
		model.skips = false
	}

	fixed := generate.Request{Prompt: text[:known+min(read, comparedRead)], MaxTokens: min(added, comparedAdded)}
	fixed.Hook = func(generated []int, logits []float32) error {
		j.Result = worker.Sample(logits)
		logits[text[len(fixed.Prompt)+len(generated)]] = 1e9
		return nil
	}
	j.Step = func() (err error) {
		var waits []func() error
		for range clients {
			text[known] = (text[known] + 1) % chatTokens // so that only the context is known
			waits = append(waits, start(generate.Request{Prompt: text[:known+read], MaxTokens: added, Bias: endless}, known))
		}
		for _, wait := range waits {
			err = errors.Join(err, wait())
		}
		return err
	}
	err = start(fixed, known)()
	return j, err
}
