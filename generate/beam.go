package generate

import (
	"cmp"
	"math"
	"slices"
)

// maxLengthPenalty keeps a length to that power within a Float32.
const maxLengthPenalty = 5

// Beam follows several of the likeliest continuations at once, and returns the
// finished one with the best
//
//	log probability / length ^ LengthPenalty
//
// A prompt's search ends when Beams continuations have finished and the best open
// one, scored as it stands, beats none of them. A token is streamed once every
// continuation that could still win has it.
type Beam struct {
	// Beams is the number of continuations, from 1 to 256. 4 is usual.
	Beams int
	// LengthPenalty lies between -5 and 5, and more favours longer texts. 1 is usual.
	LengthPenalty float64
}

// Validate reports a setting that is out of range.
func (b Beam) Validate() error {
	switch {
	case b.Beams < 1 || b.Beams > maxRivals:
		return invalidf("there are %d beams, and beam search takes 1 to %d", b.Beams, maxRivals)
	case math.IsNaN(b.LengthPenalty) || math.Abs(b.LengthPenalty) > maxLengthPenalty:
		return invalidf("the length penalty is %v, and must be from %d to %d", b.LengthPenalty, -maxLengthPenalty, maxLengthPenalty)
	}
	return nil
}

func (b Beam) begin(q *sequence, _ int) (searcher, error) {
	// So many extensions leave Beams open, even if every beam ends.
	shortlist := (1 + len(q.EndTokens)) * b.Beams
	switch {
	case shortlist > q.spec.Vocabulary:
		return nil, invalidf("%d beams are too many for the model's vocabulary of %d", b.Beams, q.spec.Vocabulary)
	case q.Hook != nil || q.LogProbs:
		return nil, invalidf("beam search takes no hook or constraint on the logits, and gives no log probabilities")
	}
	q.beams = b.Beams
	return (&beamSearch{Beam: b, q: q, shortlist: shortlist, scores: []float32{0}}).step, nil
}

// A beamSearch keeps each open continuation as a branch of its sequence, best first.
type beamSearch struct {
	Beam
	q         *sequence
	shortlist int
	scores    []float32 // the log probability of each branch
	finished  []hypothesis
}

// A hypothesis is a finished text, prompt included, with a score that has the length penalty.
type hypothesis struct {
	text  []int
	score float32
}

// An extension is a branch with one more token.
type extension struct {
	parent, token int
	score         float32
}

func (b *beamSearch) step(k *picker, logits logitRows) error {
	var best []extension
	for i, parent := range b.q.branches {
		if _, err := k.load(logits, i); err != nil {
			return err
		}
		if err := k.logSoftmax(k.row); err != nil {
			return err
		}
		k.adjust(b.q, parent.text)
		for _, token := range topK(k.row, b.shortlist) {
			best = append(best, extension{i, token, k.row[token] + b.scores[i]})
		}
	}
	slices.SortStableFunc(best, func(x, y extension) int { return cmp.Compare(y.score, x.score) })
	open := b.choose(best[:min(len(best), b.shortlist)])
	if len(open) == 0 && len(b.finished) == 0 {
		return errNoChoice
	}
	var contenders [][]int
	if len(open) > 0 {
		b.branchOut(k.pool, open)
		for _, each := range b.q.branches {
			contenders = append(contenders, each.text)
		}
	}
	if len(b.finished) > 0 {
		contenders = append(contenders, b.finished[0].text)
	}
	return b.emitAgreed(contenders)
}

// choose files the extensions that finish, and returns those that stay open, which is none
// if the search is over.
func (b *beamSearch) choose(best []extension) (open []extension) {
	q := b.q
	length := len(q.branches[0].text) - len(q.Prompt) + 1
	penalty := float32(math.Pow(float64(length), b.LengthPenalty))
	for rank := 0; rank < len(best) && len(open) < b.Beams; rank++ {
		if e := best[rank]; !q.isEnd(e.token) && length < q.limit {
			open = append(open, e)
		} else if rank < b.Beams {
			b.finish(hypothesis{slices.Concat(q.branches[e.parent].text, []int{e.token}), e.score / penalty})
		}
	}
	if len(open) > 0 && len(b.finished) == b.Beams &&
		(q.spec.Settings.EarlyStopping || open[0].score/penalty <= b.finished[b.Beams-1].score) {
		return nil
	}
	return open
}

// finish files h among the best finished hypotheses.
func (b *beamSearch) finish(h hypothesis) {
	at := 0
	for at < len(b.finished) && b.finished[at].score >= h.score {
		at++
	}
	b.finished = slices.Insert(b.finished, at, h)
	b.finished = b.finished[:min(b.Beams, len(b.finished))]
}

// branchOut replaces the branches with their extensions, which share their pages.
func (b *beamSearch) branchOut(p *pool, open []extension) {
	parents := b.q.branches
	b.q.branches, b.scores = nil, b.scores[:0]
	for _, e := range open {
		b.q.branches, b.scores = append(b.q.branches, p.fork(parents[e.parent], e.token)), append(b.scores, e.score)
	}
	for _, parent := range parents {
		p.rewind(parent, 0, false)
	}
}

// emitAgreed emits the new tokens that all the texts that could win share.
func (b *beamSearch) emitAgreed(contenders [][]int) error {
	from := len(b.q.Prompt) + len(b.q.result.Tokens)
	shared := contenders[0][from:]
	for _, text := range contenders[1:] {
		shared = shared[:commonPrefix(shared, text[from:])]
	}
	for _, token := range shared {
		if err := b.q.emit(Token{ID: token}); err != nil {
			return err
		}
	}
	return nil
}
