package serve

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ebbml/ebb/models/task"
)

// A ranking has a match for each passage, best first.
type ranking struct {
	matches []task.Match
	// hasLogits is false for a model that gives only scores.
	hasLogits bool
}

var errBadRanking = errors.New("the model's ranking does not have each passage once")

func (m *taskModel) rank(x *exchange, query text, passages []text, cut truncation) (r ranking, err error) {
	r.matches, err = plan[task.Match]{
		kind: task.Rerank,
		costs: each(passages, func(t text) cost {
			return cost{work: textCost(len(query.given) + len(t.given)).work, text: len(t.given)}
		}),
		shared: len(query.given),
		run: func(ctx context.Context, places []int) ([]task.Match, error) {
			matches, err := m.value.(task.Reranker).Rank(ctx, query.String(), stringsAt(passages, places))
			if err != nil {
				return nil, err
			}
			matches = slices.SortedFunc(slices.Values(matches), func(a, b task.Match) int { return cmp.Compare(a.Index, b.Index) })
			for k, match := range matches {
				if match.Index != k {
					return nil, errBadRanking
				}
			}
			return matches, nil
		},
		accept: func(i int, match *task.Match) (int, error) {
			match.Index, r.hasLogits = i, r.hasLogits || match.Logit != 0
			return 0, cmp.Or(cut.check(m, i, match.Usage), checkFinite(match.Score, match.Logit))
		},
	}.execute(x, m)
	// Logits still differ where a sigmoid has rounded to 1.
	slices.SortStableFunc(r.matches, func(a, b task.Match) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(b.Logit, a.Logit))
	})
	return r, err
}

// relevance is a score from 0 to 1, as the protocols promise whatever the model's own scale is.
func (r ranking) relevance(match task.Match) float32 {
	if r.hasLogits {
		return sigmoid(match.Logit)
	}
	return match.Score
}
