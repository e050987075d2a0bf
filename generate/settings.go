package generate

import (
	"cmp"
	"slices"
)

// Settings are a model's own choices for generation, such as those of a
// generation_config.json. The zero value makes none.
type Settings struct {
	// Search and MaxTokens stand in for those that [Options] leaves at zero.
	Search    Search
	MaxTokens int
	// MaxLength limits a prompt and its continuation together, if neither sets MaxTokens.
	MaxLength int

	// The rest apply to every search.

	// MinTokens and MinLength keep a text from ending until it has so many new tokens,
	// and so many with its prompt.
	MinTokens, MinLength int
	// RepetitionPenalty divides the positive scores of tokens that are already in the
	// text, and multiplies the negative ones. 0 and 1 change nothing.
	RepetitionPenalty float64
	// NoRepeatNGram, unless it is 0, keeps any run of so many tokens from appearing twice.
	NoRepeatNGram int
	// Banned lists runs of tokens that are never completed. BannedFirst lists tokens
	// that never begin a continuation.
	Banned      [][]int
	BannedFirst []int
	// Stop lists strings that end a text. They need a tokenizer, in [Options] or [Request].
	Stop []string
	// EarlyStopping ends a [Beam] search as soon as it has Beams finished continuations.
	EarlyStopping bool
}

// Validate reports a setting that a model with so many token ids cannot follow.
func (c Settings) Validate(vocabulary int) error {
	switch {
	case min(c.MaxTokens, c.MaxLength, c.MinTokens, c.MinLength, c.NoRepeatNGram) < 0:
		return invalidf("a length or an n-gram size in the model's settings is negative")
	case slices.ContainsFunc(c.Banned, func(run []int) bool { return len(run) == 0 }):
		return invalidf("a banned run of tokens is empty")
	}
	for _, id := range append(slices.Concat(c.Banned...), c.BannedFirst...) {
		if id < 0 || id >= vocabulary {
			return invalidf("the banned token %d is outside the model's vocabulary of %d", id, vocabulary)
		}
	}
	if err := cmp.Or(checkRepetitionPenalty(cmp.Or(c.RepetitionPenalty, 1)), checkStops(c.Stop)); err != nil || c.Search == nil {
		return err
	}
	return c.Search.Validate()
}

func checkRepetitionPenalty(penalty float64) error {
	if !(1/maxPenalty <= penalty && penalty <= maxPenalty) {
		return invalidf("the repetition penalty is %v, and must be from 1e-6 to 1e6", penalty)
	}
	return nil
}

// banned returns the tokens that the model's settings keep from following text.
func (q *sequence) banned(text []int) (ids []int) {
	c, added := &q.spec.Settings, len(text)-len(q.Prompt)
	banEnd := func(run []int) {
		if last := len(run) - 1; last <= len(text) && slices.Equal(run[:last], text[len(text)-last:]) {
			ids = append(ids, run[last])
		}
	}
	for _, run := range c.Banned {
		banEnd(run)
	}
	for i := 0; c.NoRepeatNGram > 0 && i <= len(text)-c.NoRepeatNGram; i++ {
		banEnd(text[i:][:c.NoRepeatNGram])
	}
	if added == 0 {
		ids = append(ids, c.BannedFirst...)
	}
	for _, id := range q.EndTokens {
		if 0 <= id && id < q.spec.Vocabulary && (added < c.MinTokens || len(text) < c.MinLength) {
			ids = append(ids, id)
		}
	}
	return ids
}
