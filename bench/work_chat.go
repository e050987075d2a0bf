package main

import (
	"fmt"
	"math"

	"github.com/ebbml/ebb/bench/internal/worker"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/llama"
)

// someTokens returns ids that SmolLM2 has. Peers make the same.
func someTokens(n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = worker.Noise(1, i) % 49_000
	}
	return ids
}

func ggufDecode(e *env) (job, error) { return continueText(e, 1, e.Sizes[0]) }

func ggufPrompt(e *env) (job, error) { return continueText(e, e.Sizes[0], 1) }

// continueText times a greedy request. Its result is the last logits of a text that is fixed,
// because sides that round differently would soon choose different tokens.
func continueText(e *env, read, added int) (j job, _ error) {
	model, err := llama.Load(e.ctx, e.s, e.repo)
	if err != nil {
		return j, err
	}
	// It keeps no pages, or later steps would not read the prompt.
	scheduler, err := generate.NewScheduler(e.s, model, generate.SchedulerOptions{KeepFor: -1})
	if err != nil {
		return j, err
	}
	text := someTokens(read + added)
	request := generate.Request{Prompt: text[:read], Search: generate.Greedy{}, MaxTokens: added}
	run := func(r generate.Request) error {
		sequence, err := scheduler.Start(e.ctx, r)
		if err != nil {
			return err
		}
		done, err := sequence.Wait()
		if err == nil && (len(done.Tokens) != added || done.CachedTokens != 0) {
			err = fmt.Errorf("the text ended after %d tokens, and %d of the prompt were not read", len(done.Tokens), done.CachedTokens)
		}
		return err
	}
	fixed := request
	fixed.Hook = func(generated []int, logits []float32) error {
		j.Result = worker.Sample(logits)
		logits[text[read+len(generated)]] = 1e9
		return nil
	}
	request.Bias = map[int]float64{}
	for _, id := range model.Spec().EndTokens {
		request.Bias[id] = math.Inf(-1)
	}
	j.Step = func() error { return run(request) }
	err = run(fixed)
	return j, err
}
