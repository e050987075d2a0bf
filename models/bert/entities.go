package bert

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

// maxOverlap is how many tokens a window repeats of the one before, unless windows are small.
const maxOverlap = 128

// An entityFinder groups the labels of a token head, as transformers' pipeline does under the
// aggregation strategy "first": a word has the label of its first token.
type entityFinder struct {
	*runner
	tags []tag
}

// A tag is a label such as B-PER: a kind of entity, and perhaps a word's place in it.
type tag struct {
	kind          string
	opens, closes bool
}

// outside is the label of a word that is in no entity.
const outside = "O"

func newEntityFinder(r *runner) *entityFinder {
	f := &entityFinder{runner: r}
	for _, label := range r.config.labels.List() {
		// The letters are those of the schemes BIO, BIOES and BILOU.
		t := tag{kind: label}
		if place, kind, _ := strings.Cut(label, "-"); kind != "" && len(place) == 1 && strings.Contains("BIELSU", place) {
			t = tag{kind, strings.Contains("BSU", place), strings.Contains("ELSU", place)}
		}
		f.tags = append(f.tags, t)
	}
	return f
}

func (f *entityFinder) FindEntities(ctx context.Context, texts []string) ([][]task.Entity, error) {
	return run(ctx, f.runner, texts, func(text string) job[[]task.Entity] {
		found := []task.Entity{}
		return job[[]task.Entity]{
			pieces: piecesOf(f.tokenizer.Windows(text, f.maxTokens, min(maxOverlap, f.maxTokens/4))),
			add:    func(window piece, logits []float32) { found = f.appendEntities(found, text, window, logits) },
			result: func() []task.Entity { return withoutOverlaps(found) },
		}
	})
}

func piecesOf(windows iter.Seq2[tokenizer.Encoding, error]) iter.Seq2[piece, error] {
	return func(yield func(piece, error) bool) {
		windows(func(e tokenizer.Encoding, err error) bool { return yield(pieceOf(e, err)) })
	}
}

func (f *entityFinder) appendEntities(found []task.Entity, text string, window piece, logits []float32) []task.Entity {
	// A word that the window cuts is left to the neighbour that has all of it.
	words := f.words(window, 0, text)
	if len(words) > 0 && (withinWord(text, words[0].start) || f.isContinuation(window.IDs[words[0].first])) {
		words = words[1:]
	}
	if n := len(words); n > 0 && withinWord(text, words[n-1].end) {
		words = words[:n-1]
	}
	previous, count := tag{kind: outside}, 0 // of the words in the latest entity
	for _, w := range words {
		scores := logits[w.first*len(f.tags):][:len(f.tags)]
		softmax(scores)
		score := slices.Max(scores)
		t := f.tags[slices.Index(scores, score)]
		if t.kind != outside {
			if t.opens || previous.closes || t.kind != previous.kind {
				found, count = append(found, task.Entity{Label: t.kind, Span: task.Span{Start: w.start}}), 0
			}
			e := &found[len(found)-1]
			count++
			e.Text, e.End, e.Score = text[e.Start:w.end], w.end, e.Score+(score-e.Score)/float32(count)
		}
		previous = t
	}
	return found
}

// withoutOverlaps sorts entities by place. Of two that overlap it keeps the longer, or else the likelier.
func withoutOverlaps(entities []task.Entity) []task.Entity {
	slices.SortStableFunc(entities, func(a, b task.Entity) int { return cmp.Compare(a.Start, b.Start) })
	kept := entities[:0]
	for _, e := range entities {
		if len(kept) == 0 || e.Start >= kept[len(kept)-1].End {
			kept = append(kept, e)
			continue
		}
		// Lengths are in characters, as Python's are.
		last := &kept[len(kept)-1]
		if cmp.Or(cmp.Compare(utf8.RuneCountInString(e.Text), utf8.RuneCountInString(last.Text)), cmp.Compare(e.Score, last.Score)) > 0 {
			*last = e
		}
	}
	return kept
}
