package bert

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/ebbml/ebb/models/task"
)

// A classifier gives texts the labels of a sequence head, as transformers' pipeline does.
type classifier struct {
	*runner
	labels []string
}

func (c *classifier) Classify(ctx context.Context, texts []string) ([]task.Classification, error) {
	return runEach(ctx, c.runner, texts, c.text, c.classification)
}

func (c *classifier) ClassifyPairs(ctx context.Context, pairs [][2]string) ([]task.Classification, error) {
	return runEach(ctx, c.runner, pairs, func(p [2]string) (piece, error) { return c.pair(p[0], p[1]) }, c.classification)
}

func (c *classifier) classification(p piece, logits []float32) task.Classification {
	scores := logits // a regression's values are no probabilities, and stay as they are
	if labels := c.config.labels; labels.ProblemType != "regression" {
		scores = probabilities(logits, labels.Independent())
	}
	return task.Classification{Scores: bestFirst(c.labels, scores, logits), Usage: p.usage()}
}

// bestFirst ranks labels. Logits tell apart those whose probabilities have rounded to the same.
func bestFirst(labels []string, probabilities, logits []float32) []task.Score {
	scores := make([]task.Score, len(labels))
	for i, label := range labels {
		scores[i] = task.Score{Class: i, Label: label, Probability: probabilities[i], Logit: logits[i]}
	}
	slices.SortStableFunc(scores, func(a, b task.Score) int {
		return cmp.Or(cmp.Compare(b.Probability, a.Probability), cmp.Compare(b.Logit, a.Logit))
	})
	return scores
}

// probabilities returns the sigmoid of each logit if they are independent, and else their softmax.
func probabilities(logits []float32, independent bool) []float32 {
	p := slices.Clone(logits)
	if !independent {
		softmax(p)
		return p
	}
	for i, logit := range logits {
		p[i] = sigmoid(logit)
	}
	return p
}

func sigmoid(x float32) float32 { return float32(1 / (1 + math.Exp(-float64(x)))) }

// softmax turns logits into probabilities, in place.
func softmax(x []float32) {
	most, sum := slices.Max(x), 0.0
	for i, v := range x {
		x[i] = float32(math.Exp(float64(v - most)))
		sum += float64(x[i])
	}
	for i, v := range x {
		x[i] = float32(float64(v) / sum)
	}
}
