package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Span says where a token came from.
type Span struct {
	// Start and End are byte offsets in the text as it was given, and split no character.
	// So the tokens that share a character each have all of it.
	Start, End int
	// Text is 0 for the first text and 1 for the second of a pair. For a token that goes
	// around them, such as [CLS], Text and Word are -1 and the offsets are 0.
	Text int
	// Word numbers the words of each text from 0, as the pre-tokenizer cuts them.
	Word int
}

// WithSpans returns a tokenizer whose EncodeWithin and EncodePair fill [Encoding.Spans].
// It shares the memory of t, and costs next to nothing to make.
func (t *Tokenizer) WithSpans() *Tokenizer {
	if !t.loaded() {
		return t
	}
	with := *t
	with.spans = true
	return &with
}

// A mark is a Span before it is trimmed, which depends on the token's place in its window.
type mark struct {
	start, end, word int32
	lead, trail      int32 // the characters of white space at each end of the token
}

// mark records that token stands for p.text[start:end].
func (e *encoder) mark(token string, p piece, start, end int) {
	start, end = p.span(start, end)
	m := mark{start: int32(start), end: int32(end), word: e.word}
	if len(e.trims) > 0 {
		isSpace := func(r rune) bool { return r == byteToRune[' '] || unicode.IsSpace(r) }
		m.lead = int32(utf8.RuneCountInString(token[:len(token)-len(strings.TrimLeftFunc(token, isSpace))]))
		m.trail = int32(utf8.RuneCountInString(token[len(strings.TrimRightFunc(token, isSpace)):]))
	}
	e.marks = append(e.marks, m)
}

// A trim is a post-processor's trim_offsets, which takes a token's spaces out of its span.
type trim struct {
	keepsPrefix bool // one space before the first token counts as added, so it has no bytes to take out
}

func (t trim) apply(m mark, text string, first bool) mark {
	lead := m.lead
	if t.keepsPrefix && lead == 1 && (first || m.start == 0) {
		lead = 0
	}
	for ; lead > 0 && m.start < m.end; lead-- {
		_, size := utf8.DecodeRuneInString(text[m.start:])
		m.start += int32(size)
	}
	end := m.end
	for range m.trail {
		if end == 0 {
			return m
		}
		_, size := utf8.DecodeLastRuneInString(text[:end])
		end -= int32(size)
	}
	m.end = max(end, m.start)
	return m
}

func (t template) spans(all [2]tokens, trims []trim) []Span {
	spans := make([]Span, 0, len(t)+len(all[0].marks)+len(all[1].marks))
	for _, s := range t {
		if s.id >= 0 {
			spans = append(spans, Span{Text: -1, Word: -1})
			continue
		}
		which := firstText - s.id
		from := all[which]
		for i, m := range from.marks {
			for _, trim := range trims {
				m = trim.apply(m, from.text, i == 0)
			}
			spans = append(spans, Span{from.skipped + int(m.start), from.skipped + int(m.end), which, int(m.word)})
		}
	}
	return spans
}
