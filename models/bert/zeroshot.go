package bert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ebbml/ebb/models/task"
)

// maxZeroShotLabels is far above what is useful, since each label costs a pass through the model.
const maxZeroShotLabels = 10_000

// A zeroShotClassifier asks an entailment model whether a text implies each label, as
// transformers' pipeline does.
type zeroShotClassifier struct {
	classifier
	entailment, contradiction int // classes
}

// inferenceClasses finds the two classes that zero-shot classification compares.
func inferenceClasses(labels []string) (entailment, contradiction int, ok bool) {
	find := func(prefix string) int {
		return slices.IndexFunc(labels, func(label string) bool { return strings.HasPrefix(strings.ToLower(label), prefix) })
	}
	// A model with two labels may call the other not_entailment, or anything else.
	if entailment, contradiction = find("entail"), find("contradict"); contradiction < 0 {
		if contradiction = 0; entailment == 0 {
			contradiction = len(labels) - 1
		}
	}
	return entailment, contradiction, entailment >= 0 && len(labels) > 1
}

func (z *zeroShotClassifier) ClassifyAs(ctx context.Context, texts, labels []string, opts task.ZeroShotOptions) ([]task.Classification, error) {
	hypotheses, err := z.hypotheses(labels, cmp.Or(opts.Template, "This example is {}."))
	if err != nil {
		return nil, invalid("%w", err)
	}
	independent := opts.MultiLabel || len(labels) == 1
	return run(ctx, z.runner, texts, func(text string) job[task.Classification] {
		var logits []float32
		var usage task.Usage
		return job[task.Classification]{
			pieces: func(yield func(piece, error) bool) {
				for _, hypothesis := range hypotheses {
					if !yield(z.pair(text, hypothesis)) {
						return
					}
				}
			},
			add: func(p piece, values []float32) {
				logit := values[z.entailment]
				if independent {
					logit -= values[z.contradiction]
				}
				logits = append(logits, logit)
				usage = task.Usage{Tokens: usage.Tokens + len(p.IDs), Truncated: usage.Truncated || p.usage().Truncated}
			},
			result: func() task.Classification {
				return task.Classification{Scores: bestFirst(labels, probabilities(logits, independent), logits), Usage: usage}
			},
		}
	})
}

// hypotheses puts each label in the template.
func (z *zeroShotClassifier) hypotheses(labels []string, template string) ([]string, error) {
	before, after, found := strings.Cut(template, "{}")
	switch {
	case !found || strings.Contains(after, "{}"):
		return nil, fmt.Errorf("the template %.80q must have {} once, for the label", template)
	case len(labels) == 0:
		return nil, errors.New("zero-shot classification needs at least one label")
	case len(labels) > maxZeroShotLabels:
		return nil, fmt.Errorf("there are %d labels, and the limit is %d", len(labels), maxZeroShotLabels)
	}
	// The longer of a pair is cut first, so a hypothesis within half the room always stays whole.
	around, err := z.pair("", "")
	if err != nil {
		return nil, err
	}
	limit := (z.maxTokens - len(around.IDs)) / 2
	hypotheses, seen := make([]string, len(labels)), make(map[string]bool, len(labels))
	for i, label := range labels {
		hypotheses[i] = before + label + after
		switch p, err := z.pair("", hypotheses[i]); {
		case strings.TrimSpace(label) == "":
			return nil, fmt.Errorf("label %d is empty", i)
		case seen[label]: // the two would share its probability
			return nil, fmt.Errorf("the label %.80q is given twice", label)
		case err != nil:
			return nil, fmt.Errorf("the template with label %d: %w", i, err)
		case p.usage().Truncated || len(p.IDs)-len(around.IDs) > limit:
			return nil, fmt.Errorf("the template with the label %.80q has more than %d tokens, which is half of what the model reads", label, limit)
		}
		seen[label] = true
	}
	return hypotheses, nil
}
