package bert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/tokenizer"
)

// A Pair is a query and a passage that may answer it.
type Pair struct{ Query, Passage string }

// A Relevance says how well a passage answers a query.
type Relevance struct {
	// Score is greater for a better answer. Its scale is the model's own.
	Score float32
	// Truncated says that the pair was over the model's limit, so that the longer text,
	// or both, was cut.
	Truncated bool
}

// A Reranker scores pairs of texts, as sentence-transformers' CrossEncoder does. It is
// safe for concurrent use.
type Reranker struct {
	*infer.Predictor[Pair, Relevance]

	// Model takes the tensors of [Encoder.Hidden], and gives scores [batch, 1].
	Model *infer.Model
	// Translator serves further predictors on Model.
	Translator infer.Translator[Pair, Relevance]
	// MaxTokens is the limit on a pair, with the tokens that go around its texts.
	MaxTokens int

	runner     *runner // which gives logits
	prompt     *prompt
	activation activation
}

// LoadReranker loads a model for sequence classification with one label. A score is that
// label's logit after the activation that the model names, or else a sigmoid. The
// model lives until s or the reranker closes.
func LoadReranker(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (*Reranker, error) {
	return source{}.reranker(ctx, s, repo, opts)
}

func (from source) reranker(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts []task.Option) (*Reranker, error) {
	r, err := from.loadReranker(ctx, s, repo, opts)
	if err != nil {
		return nil, fmt.Errorf("loading BERT: %w", err)
	}
	return r, nil
}

func (from source) loadReranker(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts []task.Option) (*Reranker, error) {
	o, err := task.Collect(opts...)
	if err != nil {
		return nil, err
	}
	c, err := from.config(ctx, repo)
	if err != nil {
		return nil, err
	}
	if c.head() != sequenceHead {
		return nil, unsupported("the architecture is %.80q, and a reranker is one %s", c.architecture(), sequenceHead)
	}
	if labels := c.labels.Count; labels != 1 {
		return nil, unsupported("the model has %d labels, and a reranker has 1", labels)
	}
	p, err := loadRerankerPipeline(ctx, repo)
	if err != nil {
		return nil, err
	}
	r := new(Reranker)
	if r.activation, err = scoreActivation(cmp.Or(p.activation, c.scoreActivation, "torch.nn.Sigmoid")); err != nil {
		return nil, err
	}
	text, err := loadReader(ctx, repo, c, p)
	if err != nil {
		return nil, err
	}
	if r.prompt, err = newPrompt(text, p.prompt, true, true); err != nil {
		return nil, err
	}
	// The runner's model lies within this one, whose figures then cover both.
	if r.Model, err = infer.NewNetworkModel(s, func(s ebb.Scope) (_ infer.Network, err error) {
		n := &scoringNetwork{activation: r.activation.tensor}
		r.runner, n.logits, err = loadHeadRunner(ctx, s, repo, c, text, o)
		return n, err
	}, inferOptions(s, o)...); err != nil {
		return nil, err
	}
	r.MaxTokens, r.Translator = r.runner.maxTokens, &translator[Pair, Relevance]{
		layout: &r.runner.layout,
		length: func(p Pair) int { return r.runner.estimate(len(p.Query) + len(p.Passage)) },
		read:   func(p Pair) (piece, error) { return r.prompt.pair(p.Query, p.Passage) },
		result: func(p piece, score []float32) Relevance { return Relevance{score[0], p.usage().Truncated} },
	}
	if r.Predictor, err = infer.NewPredictor(r.Model, r.Translator); err != nil {
		_ = r.Model.Close()
		return nil, err
	}
	return r, nil
}

// An activation turns logits into scores, in a tensor or one at a time.
type activation struct {
	tensor nn.Func
	value  func(float32) float32
}

var scoreActivations = map[string]activation{
	".Identity": {ebb.Scope.Share, func(x float32) float32 { return x }},
	".Sigmoid":  {ebb.Scope.Sigmoid, sigmoid},
	".Tanh":     {ebb.Scope.Tanh, func(x float32) float32 { return float32(math.Tanh(float64(x))) }},
}

func scoreActivation(class string) (activation, error) {
	if a, known := scoreActivations[path.Ext(class)]; known && strings.HasPrefix(class, "torch.nn.") {
		return a, nil
	}
	return activation{}, unsupported("activation_fn, the activation of the scores, is %.80q, not Identity, Sigmoid or Tanh", class)
}

func (r *Reranker) loaded() bool { return r != nil && r.runner != nil }

// Predict returns the score of a pair. See [infer.Predictor.Predict].
func (r *Reranker) Predict(ctx context.Context, pair Pair, outputs ...ebb.Tensor) (Relevance, error) {
	if r == nil {
		return Relevance{}, errNotLoaded
	}
	return r.Predictor.Predict(ctx, pair, outputs...)
}

// PredictBatch returns the score of each pair. See [infer.Predictor.PredictBatch].
func (r *Reranker) PredictBatch(ctx context.Context, pairs []Pair, outputs ...ebb.Tensor) ([]Relevance, error) {
	if r == nil {
		return nil, errNotLoaded
	}
	return r.Predictor.PredictBatch(ctx, pairs, outputs...)
}

// Rank returns a match for each passage, best first. Equal ones keep their order. If some
// passages fail, the error is an [*infer.BatchError] that says which, and the rest are ranked.
func (r *Reranker) Rank(ctx context.Context, query string, passages []string) ([]task.Match, error) {
	if !r.loaded() {
		return nil, errNotLoaded
	}
	if _, err := r.prompt.text(query); err != nil {
		return nil, fmt.Errorf("the query: %w", err)
	}
	read := func(passage string) (piece, error) { return r.prompt.pair(query, passage) }
	matches, err := runEach(ctx, r.runner, passages, read, func(p piece, logit []float32) task.Match {
		return task.Match{Score: r.activation.value(logit[0]), Logit: logit[0], Usage: p.usage()}
	})
	for i := range matches {
		matches[i].Index = i
	}
	if failed, ok := errors.AsType[*infer.BatchError](err); ok {
		matches = slices.DeleteFunc(matches, func(m task.Match) bool { return failed.Errors[m.Index] != nil })
	}
	// Logits still differ where a sigmoid has rounded their scores to 1.
	slices.SortStableFunc(matches, func(a, b task.Match) int { return cmp.Compare(b.Logit, a.Logit) })
	return matches, err
}

// Tokenizer returns the tokenizer that the model reads texts with.
func (r *Reranker) Tokenizer() *tokenizer.Tokenizer {
	if !r.loaded() {
		return nil
	}
	return r.runner.tokenizer
}

// Healthy reports whether the model can run at present. See [infer.Healthy].
func (r *Reranker) Healthy() bool { return r.loaded() && r.runner.Healthy() }

// TokenLimit returns MaxTokens.
func (r *Reranker) TokenLimit() int {
	if !r.loaded() {
		return 0
	}
	return r.runner.maxTokens
}

// Close waits for running predictions, and frees the model.
func (r *Reranker) Close() error {
	if !r.loaded() {
		return errNotLoaded
	}
	r.Predictor.Close()
	return errors.Join(r.runner.Close(), r.Model.Close())
}

// A scoringNetwork gives a score for each pair.
type scoringNetwork struct {
	logits     infer.Network
	activation nn.Func
}

func (n *scoringNetwork) ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	// The list has room for the logits, so that a warm prediction allocates none.
	return append(outputs, s.Tidy(func(s ebb.Scope) ebb.Tensor {
		return n.activation(s, n.logits.ForwardAll(s, inputs, outputs)[len(outputs)])
	}))
}
