package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/tokenizer"
)

const promptText = "The tide goes out and"

// prompt is promptText as tokens.
var prompt = []int{464, 20013, 2925, 503, 290}

var weightTypes = map[string]ebb.DType{"": ebb.Float32, "f16": ebb.Float16, "int8": ebb.Int8}

func loadGPT2(e *env) (*gpt2.Model, error) {
	return gpt2.Load(e.ctx, e.s, e.repo, gpt2.WithWeights(weightTypes[e.Weights]))
}

func decode(search generate.Search) func(*env) (job, error) {
	return func(e *env) (j job, _ error) {
		model, err := loadGPT2(e)
		if err != nil {
			return j, err
		}
		e.figures[stateFigure] = weightBytes(model)
		var tokens []int
		j.Step = func() error {
			results, err := generate.Run(e.ctx, e.s, model, [][]int{prompt}, generate.Options{Search: search, MaxTokens: e.Sizes[0]})
			if err != nil {
				return err
			}
			if tokens = results[0].Tokens; len(tokens) != e.Sizes[0] {
				return fmt.Errorf("the text ended after %d tokens", len(tokens))
			}
			return nil
		}
		err = j.Step()
		for _, token := range tokens {
			j.Result = append(j.Result, float64(token))
		}
		return j, err
	}
}

func readPrompt(e *env) (job, error) {
	model, err := loadGPT2(e)
	if err != nil {
		return job{}, err
	}
	ids := integers(e.s, 1, 50000, 1, e.Sizes[0])
	return forward(func() ebb.Tensor { return model.ForwardLast(e.s, ids) })
}

// perplexity is over the first tokens of a page of prose. It has no step to time.
func perplexity(e *env) (job, error) {
	model, err := loadGPT2(e)
	if err != nil {
		return job{}, err
	}
	text, err := os.ReadFile(prosePath)
	if err != nil {
		return job{}, err
	}
	words, err := tokenizer.Load(filepath.Join(e.Model, "tokenizer.json"))
	if err != nil {
		return job{}, err
	}
	tokens, err := words.Encode(string(text))
	if err != nil {
		return job{}, err
	}
	loss, err := ebb.Item[float32](e.s.Tidy(func(s ebb.Scope) ebb.Tensor {
		ids, n := filled(s, ebb.Int64, []int{1, len(tokens)}, func(i int) int64 { return int64(tokens[i]) }), e.Sizes[0]
		return nn.CrossEntropy(s, model.Forward(s, s.Slice(ids, 1, 0, n)), s.Slice(ids, 1, 1, n+1))
	}))
	e.figures[perplexityFigure] = math.Exp(float64(loss))
	return job{}, err
}

func encode(e *env) (job, error) {
	model, err := bert.LoadEncoder(e.ctx, e.s, e.repo, task.WithWeights(weightTypes[e.Weights]), task.Frozen())
	if err != nil {
		return job{}, err
	}
	ids := integers(e.s, 1, 30000, e.Sizes...)
	return forward(func() ebb.Tensor {
		return e.s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Mean(model.Forward(s, ids), 1) })
	})
}

func classify[M nn.Block](load func(context.Context, ebb.Scope, *hub.Repo, ...task.Option) (M, error)) func(*env) (job, error) {
	return func(e *env) (job, error) {
		model, err := load(e.ctx, e.s, e.repo, task.WithWeights(weightTypes[e.Weights]), task.Frozen())
		if err != nil {
			return job{}, err
		}
		pixels := floats(e.s, 1, e.Sizes...)
		return forward(func() ebb.Tensor {
			return e.s.Tidy(func(s ebb.Scope) ebb.Tensor { return model.Forward(s, pixels) })
		})
	}
}
