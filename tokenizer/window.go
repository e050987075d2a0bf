package tokenizer

import (
	"errors"
	"fmt"
	"iter"
)

// Windows cuts a text of at most 64 MiB into encodings of at most limit ids, those around
// the text included. Each repeats the last overlap tokens of the one before, and has
// [Encoding.Spans] in the whole text. They are the overflowing tokens of Hugging Face's
// tokenizers, whose stride is overlap.
//
// A text that fits, even an empty one, gives one window. An error ends the sequence. Under
// [Settings.TruncatesLeft] the windows go from the end of the text to its start.
func (t *Tokenizer) Windows(text string, limit, overlap int) iter.Seq2[Encoding, error] {
	return windows(func(yield func(Encoding) bool) error {
		if !t.loaded() {
			return errNotLoaded
		}
		room, _, err := t.single.room(limit, 1)
		if err != nil {
			return err
		}
		return t.slide(text, room, overlap, func(window tokens) bool {
			return yield(t.assemble(t.single, [2]tokens{window}, true))
		})
	})
}

// PairWindows is [Tokenizer.Windows] over second, with all of first in each window, as
// for a question and a long passage. It is an error if first leaves too little room.
func (t *Tokenizer) PairWindows(first, second string, limit, overlap int) iter.Seq2[Encoding, error] {
	return windows(func(yield func(Encoding) bool) error {
		if err := t.checkPairs(); err != nil {
			return err
		}
		room, maxBytes, err := t.pair.room(limit, 2)
		if err != nil {
			return err
		}
		fixed, err := t.encodeStart(first, room+1, maxBytes, true)
		if err != nil {
			return err
		} else if fixed.cut || len(fixed.ids) > room {
			return fmt.Errorf("tokenizer: the first text of the pair is too long for a window of %d ids", limit)
		}
		return t.slide(second, room-len(fixed.ids), overlap, func(window tokens) bool {
			return yield(t.assemble(t.pair, [2]tokens{fixed, window}, true))
		})
	})
}

// errStopped ends the encoding of a text whose windows are no longer wanted.
var errStopped = errors.New("stopped")

func windows(run func(yield func(Encoding) bool) error) iter.Seq2[Encoding, error] {
	return func(yield func(Encoding, error) bool) {
		if err := run(func(e Encoding) bool { return yield(e, nil) }); err != nil && !errors.Is(err, errStopped) {
			yield(Encoding{}, err)
		}
	}
}

// slide yields windows of room tokens as the words arrive, and keeps no token that it
// has passed.
func (t *Tokenizer) slide(text string, room, overlap int, yield func(tokens) bool) error {
	if overlap < 0 {
		return fmt.Errorf("tokenizer: the overlap of windows is %d, and cannot be negative", overlap)
	}
	e := t.newEncoder(true)
	drain := func() {
		for count := len(e.ids); count > room && e.job.err == nil; count = len(e.ids) {
			if overlap >= room {
				e.job.err = fmt.Errorf("a window has room for %d tokens of the text, which must be more than the overlap of %d", room, overlap)
				return
			}
			window, rest := e.slice(0, room), e.slice(room-overlap, count)
			if t.settings.TruncatesLeft {
				window, rest = e.slice(count-room, count), e.slice(0, count-room+overlap)
			}
			if e.tokens = rest; !yield(window) {
				e.job.err = errStopped
			}
		}
	}
	if !t.settings.TruncatesLeft {
		e.afterWord = drain
	}
	if err := e.encode(text); err != nil {
		return err
	}
	if drain(); e.job.err != nil {
		return fmt.Errorf("tokenizer: %w", e.job.err)
	}
	yield(e.tokens)
	return nil
}
