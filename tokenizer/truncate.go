package tokenizer

import (
	"fmt"
	"unicode/utf8"
)

// Of a text that is to be truncated, at most minReadBytes are read, or
// readBytesPerToken for each token if that is more. Only a huge word or gap can
// hide a wanted token beyond that.
const (
	minReadBytes      = 1 << 20
	readBytesPerToken = 256
)

// An Encoding is a text or a pair of texts as a model takes it.
type Encoding struct {
	IDs []int
	// Types has the type id of each token. BERT's are 0 in the first text and 1 in
	// the second.
	Types []int
	// Truncated says whether the first text, and the second, was cut.
	Truncated [2]bool
	// Spans has the source of each token, in a window or from a tokenizer that
	// [Tokenizer.WithSpans] returned. Otherwise it is nil.
	Spans []Span
}

// EncodeWithin is [Tokenizer.Encode] with the end of text cut off, so that there are
// at most limit ids, those around the text included. Under
// [Settings.TruncatesLeft] it cuts off the start instead.
//
// It reads, and checks, no more of text than 1 MiB or 256 bytes for each id, whichever
// is more, and when it keeps the start, little more than it keeps. So text may have any size.
func (t *Tokenizer) EncodeWithin(text string, limit int) (Encoding, error) {
	if !t.loaded() {
		return Encoding{}, errNotLoaded
	}
	return t.encodeWithin(t.single, limit, text)
}

// EncodePair is [Tokenizer.EncodeWithin] for two texts, such as a question and a
// passage. The longer loses tokens first. If each alone is over the limit, both may be
// read as far as EncodeWithin ever reads.
func (t *Tokenizer) EncodePair(first, second string, limit int) (Encoding, error) {
	if err := t.checkPairs(); err != nil {
		return Encoding{}, err
	}
	return t.encodeWithin(t.pair, limit, first, second)
}

func (t *Tokenizer) checkPairs() error {
	if !t.loaded() {
		return errNotLoaded
	} else if t.noPair != nil {
		return fmt.Errorf("tokenizer: the file cannot encode pairs: %w", t.noPair)
	}
	return nil
}

// room returns how many ids of limit are left for the given number of texts, and how
// much may be read of each.
func (t template) room(limit, texts int) (ids, maxBytes int, err error) {
	added := len(t) - texts
	if limit < added {
		return 0, 0, fmt.Errorf("tokenizer: a limit of %d ids is below the %d that go around the text", limit, added)
	}
	return min(limit-added, maxRewrittenBytes), max(minReadBytes, readBytesPerToken*min(limit, maxTextBytes/readBytesPerToken)), nil
}

func (t *Tokenizer) encodeWithin(layout template, limit int, texts ...string) (Encoding, error) {
	room, maxBytes, err := layout.room(limit, len(texts))
	if err != nil {
		return Encoding{}, err
	}
	var all [2]tokens
	read := func(want int) error {
		for i, text := range texts {
			if t.settings.TruncatesLeft {
				all[i], err = t.encodeEnd(text, maxBytes)
			} else {
				all[i], err = t.encodeStart(text, want, maxBytes, t.spans)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	err = read(room + 1)
	// When two texts share an odd number of places, the longer gets the last one, and
	// only reading on tells which that is.
	if err == nil && !t.settings.TruncatesLeft && room%2 == 1 && min(len(all[0].ids), len(all[1].ids)) > room {
		err = read(maxBytes)
	}
	if err != nil {
		return Encoding{}, err
	}

	for i, keep := range share(len(all[0].ids), len(all[1].ids), room) {
		start := 0
		if t.settings.TruncatesLeft {
			start = len(all[i].ids) - keep
		}
		all[i] = all[i].slice(start, start+keep)
	}
	return t.assemble(layout, all, t.spans), nil
}

func (t *Tokenizer) assemble(layout template, all [2]tokens, spans bool) Encoding {
	e := Encoding{
		IDs: layout.apply(all[0].ids, all[1].ids), Types: layout.types(len(all[0].ids), len(all[1].ids)),
		Truncated: [2]bool{all[0].cut, all[1].cut},
	}
	if spans {
		e.Spans = layout.spans(all, t.trims)
	}
	return e
}

// share returns how many tokens each of two texts keeps.
func share(first, second, room int) [2]int {
	if first > second {
		first, second = min(first, room-min(second, room/2)), min(second, room/2)
	} else {
		first, second = min(first, room/2), min(second, room-min(first, room/2))
	}
	return [2]int{first, second}
}

// encodeStart returns the first tokens of text: at least want, unless text or maxBytes
// ends first.
func (t *Tokenizer) encodeStart(text string, want, maxBytes int, spans bool) (tokens, error) {
	// What follows a cut can change the last two words before it, and any that turn
	// out to be the start of an added token.
	unsettled := 2 + t.addedRaw.depth + t.addedNormalized.depth
	for size := 8 * min(want+unsettled, maxBytes); ; size *= 2 {
		start, e := clip(text, min(size, maxBytes)), t.newEncoder(spans)
		var ends []int
		if len(start) < len(text) {
			e.afterWord = func() { ends = append(ends, len(e.ids)) }
		}
		err := e.encode(start)
		e.cut = len(start) < len(text)
		if last := len(ends) - unsettled - 1; last >= 0 && ends[last] >= want {
			return e.slice(0, ends[last]), err
		} else if err != nil || !e.cut || size >= maxBytes {
			return e.tokens, err
		}
	}
}

// encodeEnd returns the tokens of the last maxBytes of text. It reads all of those, because
// where a word is cut can depend on any amount of what precedes it, as in a long number.
func (t *Tokenizer) encodeEnd(text string, maxBytes int) (tokens, error) {
	start := max(len(text)-maxBytes, 0)
	for i := 1; start > 0 && i < utf8.UTFMax && !utf8.RuneStart(text[start]); i++ {
		start++
	}
	e := t.newEncoder(t.spans)
	err := e.encode(text[start:])
	e.cut, e.skipped = start > 0, start
	return e.tokens, err
}

// clip returns at most size bytes from the start of text, and splits no character.
func clip(text string, size int) string {
	if size >= len(text) {
		return text
	}
	for end := size; end > size-utf8.UTFMax; end-- {
		if utf8.RuneStart(text[end]) {
			return text[:end]
		}
	}
	return text[:size]
}
