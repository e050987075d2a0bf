package generate

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ebbml/ebb"
)

var (
	errNotFinite = errors.New("the model's logits are NaN or infinite, so its weights may be damaged")
	errNoChoice  = errors.New("no token can be chosen: the bias, the settings and the hook left every logit at -Inf, or one at NaN or +Inf")
)

// A picker is the workspace in which searches choose tokens, one row of logits at a time.
// Like a kernel's, it has a fixed size and is outside the budget. So a choice cannot fail
// for want of memory after a hook has run or a random number has been drawn.
type picker struct {
	scope ebb.Scope
	pool  *pool
	row   []float32
	// raw is the row before it was adjusted, if log probabilities are wanted.
	raw []float32
	// weights is in proportion to the chances of the tokens that a sample may draw.
	weights []float32
	// counts is all zeros between uses.
	counts []int32
}

// logitRows is one sequence's part of the logits [rows, vocabulary] of a step.
type logitRows struct {
	all   ebb.Tensor
	first int
	// best, unless it is nil, takes the place of all, with the likeliest token of each row.
	best []int
}

// load copies one row of logits into k.row, and returns the likeliest token.
func (k *picker) load(logits logitRows, i int) (int, error) {
	err := ebb.With(logits.all, func(all []float32) { copy(k.row, all[(logits.first+i)*len(k.row):]) })
	if err != nil {
		return 0, err
	}
	// This keeps a broken model from passing for one that repeats token 0.
	return k.likeliest(errNotFinite)
}

// likeliest returns the best token in k.row, or the given error if that gives no distribution.
func (k *picker) likeliest(otherwise error) (best int, err error) {
	// An operation would allocate its result, which can fail.
	peak := float32(math.Inf(-1))
	for i := 0; i < len(k.row); i++ {
		for rest := k.row[i:]; len(rest) > 4 && rest[0] <= peak && rest[1] <= peak && rest[2] <= peak && rest[3] <= peak; rest = rest[4:] {
			i += 4 // few scores beat the peak, and skipping the others in fours is twice as fast
		}
		if score := k.row[i]; !(score <= peak) {
			if best, peak = i, score; score != score {
				return 0, otherwise
			}
		}
	}
	if math.IsInf(float64(peak), 0) {
		return 0, otherwise
	}
	return best, nil
}

// prepare leaves in k.row the logits from which the next token of a sequence with one branch
// is chosen. It returns the best token, and a function that describes any token until the
// next call.
func (k *picker) prepare(q *sequence, logits logitRows) (best int, describe func(id int) Token, err error) {
	if best, err = k.load(logits, 0); err != nil {
		return 0, nil, err
	}
	describe = func(id int) Token { return Token{ID: id} }
	if q.LogProbs {
		if describe, err = k.measure(q.Alternatives); err != nil {
			return 0, nil, err
		}
	}
	text := q.branches[0].text
	if changed := k.adjust(q, text); !changed && q.Hook == nil {
		return best, describe, nil
	}
	if q.Hook != nil {
		if err := guard("the hook", func() error { return q.Hook(slices.Clip(text[len(q.Prompt):]), k.row) }); err != nil {
			return 0, nil, err
		}
	}
	best, err = k.likeliest(errNoChoice)
	return best, describe, err
}

// guard returns a panic of f as an error.
func guard(what string, f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s panicked: %v", what, cause)
		}
	}()
	return f()
}

// measure returns a function that gives a token its log probability under k.row as it is now.
func (k *picker) measure(alternatives int) (func(id int) Token, error) {
	k.raw = append(k.raw[:0], k.row...)
	if err := k.logSoftmax(k.raw); err != nil {
		return nil, err
	}
	var likeliest []Alternative
	for _, id := range topK(k.raw, alternatives) {
		likeliest = append(likeliest, Alternative{ID: id, LogProb: float64(k.raw[id])})
	}
	return func(id int) Token { return Token{ID: id, LogProb: float64(k.raw[id]), Alternatives: likeliest} }, nil
}

func (k *picker) logSoftmax(row []float32) error {
	return k.scope.Do(func(s ebb.Scope) error {
		t := ebb.Borrow(s, row, -1)
		s.Assign(t, s.LogSoftmax(t, 0))
		return nil
	})
}

// topK returns the places of the n greatest scores, best first, or of all that are above -Inf.
func topK(scores []float32, n int) []int {
	if n == 0 {
		return nil
	}
	top, least := make([]int, 0, n+1), float32(math.Inf(-1))
	for i, score := range scores {
		if score <= least {
			continue
		}
		at := len(top)
		for at > 0 && scores[top[at-1]] < score {
			at--
		}
		if top = slices.Insert(top, at, i); len(top) >= n {
			top, least = top[:n], scores[top[n-1]]
		}
	}
	return top
}

// adjust applies the request's bias and penalties, and the model's settings, to the scores in
// k.row of the token that follows text. It reports whether it may have changed any.
func (k *picker) adjust(q *sequence, text []int) (changed bool) {
	for id, bias := range q.Bias {
		k.row[id], changed = k.row[id]+float32(bias), true
	}
	if penalty := float32(q.RepetitionPenalty); penalty != 1 {
		changed = true
		k.eachDistinct(text, func(id, _ int) {
			if k.row[id] < 0 {
				k.row[id] *= penalty
			} else {
				k.row[id] /= penalty
			}
		})
	}
	if q.PresencePenalty != 0 || q.FrequencyPenalty != 0 {
		changed = true
		k.eachDistinct(text[len(q.Prompt):], func(id, count int) {
			k.row[id] -= float32(q.PresencePenalty + q.FrequencyPenalty*float64(count))
		})
	}
	for _, id := range q.banned(text) {
		k.row[id], changed = float32(math.Inf(-1)), true
	}
	return changed
}

// eachDistinct calls f once for each token in text, with the number of times that it is there.
func (k *picker) eachDistinct(text []int, f func(id, count int)) {
	if k.counts == nil {
		k.counts = make([]int32, len(k.row))
	}
	for _, id := range text {
		k.counts[id]++
	}
	for _, id := range text {
		if count := k.counts[id]; count > 0 {
			k.counts[id] = 0
			f(id, int(count))
		}
	}
}
