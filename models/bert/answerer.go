package bert

import (
	"context"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb/models/task"
)

// These are the defaults of transformers' pipeline, and what SQuAD models are trained with.
const (
	answerWindow    = 384
	maxAnswerTokens = 15
)

// maxWordRunes limits how far an answer grows to take in a word that its window cut.
const maxWordRunes = 100

// An answerer picks the likeliest span of a passage, as the pipeline of transformers 4 does.
type answerer struct{ *runner }

func (a *answerer) Answer(ctx context.Context, questions []task.Question) ([]task.Span, error) {
	window := min(a.maxTokens, answerWindow)
	return run(ctx, a.runner, questions, func(q task.Question) job[task.Span] {
		var answers tally
		return job[task.Span]{
			pieces: func(yield func(piece, error) bool) {
				if err := a.check(q, window); err != nil {
					yield(piece{}, err)
					return
				}
				hasWords := false
				for p, err := range piecesOf(a.tokenizer.PairWindows(q.Text, q.Passage, window, min(maxOverlap, window/2))) {
					if hasWords = hasWords || len(a.words(p, 1, q.Passage)) > 0; !yield(p, err) || err != nil {
						return
					}
				}
				if !hasWords {
					yield(piece{}, invalid("the passage has no words"))
				}
			},
			add: func(p piece, logits []float32) {
				if span, ok := a.best(q.Passage, p, logits); ok {
					answers.add(span)
				}
			},
			result: func() task.Span { return answers.best },
		}
	})
}

// check refuses a long question, since each window repeats it, and would hardly move on.
func (a *answerer) check(q task.Question, window int) error {
	if strings.TrimSpace(q.Text) == "" {
		return invalid("the question is empty")
	}
	limit := max(window/3, leastTokens)
	e, err := a.tokenizer.EncodeWithin(q.Text, limit)
	if err != nil {
		return invalid("the question: %w", err)
	} else if e.Truncated[0] {
		return invalid("the question has more than the limit of %d tokens", limit)
	}
	return nil
}

// best returns a window's answer, in whole words. logits has a start and an end for each token.
func (a *answerer) best(passage string, window piece, logits []float32) (span task.Span, ok bool) {
	words := a.words(window, 1, passage)
	if len(words) == 0 {
		return span, false
	}
	// The window's first token takes part in the softmax, since a model points there for no answer.
	var sides [2][]float32
	for side := range sides {
		sides[side] = make([]float32, len(window.IDs))
		for i, s := range window.Spans {
			if sides[side][i] = logits[2*i+side]; s.Text != 1 && (i > 0 || s.Text == 0) {
				sides[side][i] = float32(math.Inf(-1))
			}
		}
		softmax(sides[side])
	}
	span.Score = -1
	for i, from := range words {
		for start := from.first; start <= from.last; start++ {
			for _, to := range words[i:min(i+maxAnswerTokens, len(words))] {
				for end := max(to.first, start); end <= min(to.last, start+maxAnswerTokens-1); end++ {
					if score := sides[0][start] * sides[1][end]; score > span.Score {
						span = task.Span{Start: from.start, End: to.end, Score: score}
					}
				}
			}
		}
	}
	for range maxWordRunes {
		if span.Start <= words[0].start && withinWord(passage, span.Start) {
			_, size := utf8.DecodeLastRuneInString(passage[:span.Start])
			span.Start -= size
		}
		if span.End >= words[len(words)-1].end && withinWord(passage, span.End) {
			_, size := utf8.DecodeRuneInString(passage[span.End:])
			span.End += size
		}
	}
	span.Text = passage[span.Start:span.End]
	return span, true
}

// A tally adds up the scores of the windows that give the same answer, in any letter case.
type tally struct {
	spans map[string]task.Span // the first of each
	best  task.Span
}

func (t *tally) add(span task.Span) {
	key := strings.ToLower(span.Text)
	if t.spans == nil {
		t.spans, t.best = map[string]task.Span{}, span
	}
	if first, seen := t.spans[key]; seen {
		first.Score += span.Score
		span = first
	}
	if t.spans[key] = span; span.Score > t.best.Score {
		t.best = span
	}
}
