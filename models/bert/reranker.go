package bert

import (
	"cmp"
	"context"
	"fmt"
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
}

// LoadReranker loads a BertForSequenceClassification with one label. A score is that
// label's logit after the activation that the model names, or else a sigmoid. The
// model lives until s or the reranker closes.
func LoadReranker(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (*Reranker, error) {
	r, err := loadReranker(ctx, s, repo, opts)
	if err != nil {
		return nil, fmt.Errorf("loading BERT: %w", err)
	}
	return r, nil
}

func loadReranker(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts []task.Option) (*Reranker, error) {
	o, err := task.Collect(opts...)
	if err != nil {
		return nil, err
	}
	c, err := loadConfig(ctx, repo)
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
	n := new(scoringNetwork)
	if n.activation, err = scoreActivation(cmp.Or(p.activation, c.scoreActivation, "torch.nn.Sigmoid")); err != nil {
		return nil, err
	}
	text, err := loadReader(ctx, repo, c, p)
	if err != nil {
		return nil, err
	}
	r := &Reranker{Translator: &pairTranslator{text}, MaxTokens: text.maxTokens}
	r.Model, r.Predictor, err = newPredictor(s, r.Translator, o.Infer, func(s ebb.Scope) (infer.Network, error) {
		n.logits, err = loadHead(ctx, s, repo, c, o)
		return n, err
	})
	return r, err
}

func scoreActivation(class string) (nn.Func, error) {
	known := map[string]nn.Func{".Identity": ebb.Scope.Share, ".Sigmoid": ebb.Scope.Sigmoid, ".Tanh": ebb.Scope.Tanh}
	if f := known[path.Ext(class)]; f != nil && strings.HasPrefix(class, "torch.nn.") {
		return f, nil
	}
	return nil, unsupported("activation_fn, the activation of the scores, is %.80q, not Identity, Sigmoid or Tanh", class)
}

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

// Rank returns a match for each passage, best first. Equal ones keep their order. If
// a passage is bad, the error is an [*infer.BatchError] that says which.
func (r *Reranker) Rank(ctx context.Context, query string, passages []string) ([]task.Match, error) {
	pairs := make([]Pair, len(passages))
	for i, passage := range passages {
		pairs[i] = Pair{query, passage}
	}
	scores, err := r.PredictBatch(ctx, pairs)
	if err != nil {
		return nil, err
	}
	matches := make([]task.Match, len(scores))
	for i, score := range scores {
		matches[i] = task.Match{Index: i, Score: score.Score, Usage: task.Usage{Truncated: score.Truncated}}
	}
	slices.SortStableFunc(matches, func(a, b task.Match) int { return cmp.Compare(b.Score, a.Score) })
	return matches, nil
}

// Close waits for running predictions, and frees the model.
func (r *Reranker) Close() error {
	if r == nil || r.Predictor == nil {
		return errNotLoaded
	}
	r.Predictor.Close()
	return r.Model.Close()
}

// A scoringNetwork gives a score for each pair.
type scoringNetwork struct {
	logits     *headNetwork
	activation nn.Func
}

func (n *scoringNetwork) ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	return append(outputs, s.Tidy(func(s ebb.Scope) ebb.Tensor { return n.activation(s, n.logits.forward(s, inputs)) }))
}

type pairTranslator struct{ reader }

func (t *pairTranslator) Length(p Pair) int { return t.sortLength(len(p.Query) + len(p.Passage)) }

func (t *pairTranslator) Encode(c infer.Context, batch []Pair) ([]ebb.Tensor, error) {
	return encode(c, batch, func(p Pair) (tokenizer.Encoding, error) {
		return t.tokenizer.EncodePair(t.prompted(p.Query), p.Passage, t.maxTokens)
	})
}

func (t *pairTranslator) Decode(c infer.Context, _ []Pair, outputs []ebb.Tensor, results []Relevance) error {
	scores, truncated, err := decode(c, outputs, 1)
	for i, score := range scores {
		results[i] = Relevance{score, truncated[i]}
	}
	return err
}
