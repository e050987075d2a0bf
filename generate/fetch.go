package generate

import (
	"slices"

	"github.com/ebbml/ebb"
)

// fetch returns the logits [rows, vocabulary] of a region where the picker can read them, for as long as
// the step lasts. From a GPU it makes one copy, which is of only the likeliest tokens if no search needs more.
func fetch(step, s ebb.Scope, segments []*segment, logits ebb.Tensor) (rows logitRows, err error) {
	switch {
	case s.Device() == ebb.CPU():
		return logitRows{all: step.Share(logits)}, nil
	case slices.ContainsFunc(segments, (*segment).needsLogits):
		rows.all = step.Child(ebb.WithDevice(ebb.CPU())).Transfer(logits)
		return rows, rows.all.Err()
	}
	rows.best, err = ebb.ToSlice[int](s.Tidy(func(s ebb.Scope) ebb.Tensor {
		return s.MaskedFill(s.ArgMax(logits, 1), s.Not(s.IsFinite(s.Max(logits, 1))), noToken)
	}))
	return rows, err
}

// noToken is the likeliest of logits that give no distribution.
const noToken = -1

// needsLogits reports whether the search looks at more than which token is the likeliest.
func (g *segment) needsLogits() bool {
	q := g.q
	_, greedy := q.Search.(Greedy)
	return g.decides && (!greedy || q.Hook != nil || q.LogProbs || q.adjusts(g.text))
}

// adjusts reports whether [picker.adjust] may change a score of the token that follows text.
func (q *sequence) adjusts(text []int) bool {
	return len(q.Bias) > 0 || q.RepetitionPenalty != 1 || q.PresencePenalty != 0 || q.FrequencyPenalty != 0 || len(q.banned(text)) > 0
}
