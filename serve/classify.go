package serve

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/ebbml/ebb/models/task"
)

// A labelScore is a label's score in Hugging Face's protocols.
type labelScore struct {
	Label string  `json:"label"`
	Score float32 `json:"score"`
}

// A scoring is how a request wants a classifier's results.
type scoring struct {
	Function string `json:"function_to_apply"` // empty for the model's own probabilities
	Top      *int   `json:"top_k"`
}

func (s scoring) validate() error {
	if !slices.Contains([]string{"", "sigmoid", "softmax", "none"}, s.Function) {
		return invalidf("function_to_apply", `"function_to_apply" is %.40q, and must be "sigmoid", "softmax" or "none"`, s.Function)
	}
	if valueOr(s.Top, 1) < 1 {
		return invalidf("top_k", `"top_k" is %d, and must be at least 1`, *s.Top)
	}
	return nil
}

var errNoLogits = invalidf("", "the model gives no logits, so it can give only its own scores")

// accept is a plan's check for a classification. It leaves the wanted scores as its probabilities.
func (s scoring) accept(_ int, c *task.Classification) (int, error) {
	if err := checkScores(c.Scores); err != nil {
		return 0, err
	}
	scores := slices.Clone(c.Scores)
	if s.Function != "" {
		if !slices.ContainsFunc(scores, func(s task.Score) bool { return s.Logit != 0 }) {
			return 0, errNoLogits
		}
		s.apply(scores)
	}
	slices.SortStableFunc(scores, func(a, b task.Score) int { return cmp.Compare(b.Probability, a.Probability) })
	c.Scores = slices.Clone(scores[:min(len(scores), valueOr(s.Top, len(scores)))])
	const scoreBytes = 56 // a score, and its form in the response
	return len(c.Scores) * scoreBytes, nil
}

func (s scoring) apply(scores []task.Score) {
	top := slices.MaxFunc(scores, func(a, b task.Score) int { return cmp.Compare(a.Logit, b.Logit) }).Logit
	var sum float64
	for _, score := range scores {
		sum += math.Exp(float64(score.Logit - top))
	}
	for i, score := range scores {
		switch s.Function {
		case "sigmoid":
			scores[i].Probability = sigmoid(score.Logit)
		case "softmax":
			scores[i].Probability = float32(math.Exp(float64(score.Logit-top)) / sum)
		default:
			scores[i].Probability = score.Logit
		}
	}
}

func labelScores(results []task.Classification) [][]labelScore {
	return each(results, func(c task.Classification) []labelScore {
		return each(c.Scores, func(s task.Score) labelScore { return labelScore{s.Label, s.Probability} })
	})
}

// classify takes inputs that are each one text or a pair.
func (m *taskModel) classify(x *exchange, inputs [][]text, s scoring, cut truncation) ([]task.Classification, error) {
	isSingle := func(in []text) bool { return len(in) == 1 }
	pairs, takesPairs := m.value.(task.PairClassifier)
	if !takesPairs && slices.ContainsFunc(inputs, func(in []text) bool { return !isSingle(in) }) {
		return nil, invalidf("inputs", "the model %s takes no pairs of texts", x.slot.name)
	}
	return plan[task.Classification]{
		kind:  task.Classify,
		costs: each(inputs, jointCost),
		run: func(ctx context.Context, places []int) ([]task.Classification, error) {
			return eitherWay(each(places, func(i int) []text { return inputs[i] }), isSingle,
				func(some [][]text) ([]task.Classification, error) {
					return m.value.(task.Classifier).Classify(ctx, each(some, func(in []text) string { return in[0].String() }))
				},
				func(some [][]text) ([]task.Classification, error) {
					return pairs.ClassifyPairs(ctx, each(some, func(in []text) [2]string { return [2]string{in[0].String(), in[1].String()} }))
				})
		},
		accept: func(i int, c *task.Classification) (int, error) {
			if err := cut.check(m, i, c.Usage); err != nil {
				return 0, err
			}
			return s.accept(i, c)
		},
	}.execute(x, m)
}

// jointCost is the cost of texts that a model reads as one input.
func jointCost(texts []text) cost {
	bytes := 0
	for _, t := range texts {
		bytes += len(t.given)
	}
	return textCost(bytes)
}

func (m *taskModel) classifyAs(x *exchange, texts, labels []text, opts task.ZeroShotOptions) ([]task.Classification, error) {
	all := jointCost(labels)
	return plan[task.Classification]{
		kind: task.ClassifyZeroShot,
		costs: each(texts, func(t text) cost {
			// The model reads the text once with each label.
			return cost{work: int64(len(labels))*textCost(len(t.given)+len(opts.Template)).work + all.work, text: len(t.given)}
		}),
		shared: all.text + len(opts.Template),
		run: func(ctx context.Context, places []int) ([]task.Classification, error) {
			return m.value.(task.ZeroShotClassifier).ClassifyAs(ctx, stringsAt(texts, places), each(labels, text.String), opts)
		},
		accept: scoring{}.accept,
	}.execute(x, m)
}
