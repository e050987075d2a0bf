package bert

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A word is some tokens of a window, and the part of the text that they stand for, without the
// white space around it.
type word struct {
	first, last int // tokens
	start, end  int // bytes
}

// unspaced has the scripts that put no spaces between words. There each token counts as a word.
var unspaced = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan,
}

// withinWord reports whether an offset of text lies between two characters of one word.
func withinWord(text string, at int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:at])
	after, _ := utf8.DecodeRuneInString(text[at:])
	inWord := func(r rune) bool { return unicode.In(r, unicode.L, unicode.M, unicode.N) }
	return inWord(before) && (unicode.IsMark(after) || inWord(after) && !unicode.In(before, unspaced...) && !unicode.In(after, unspaced...))
}

// isContinuation reports whether a token is one that WordPiece puts only after the start of a word.
func (r *reader) isContinuation(id int) bool {
	token, _ := r.tokenizer.Token(id)
	return len(token) > 2 && strings.HasPrefix(token, "##")
}

// words groups the tokens that a window has of one of its texts. WordPiece's words stay as they
// are. Other tokenizers may split only at spaces, and would join a name to the comma after it, or
// take a Chinese sentence for a word, so their words are split further. Byte-level BPE splits at
// each digit and combining mark, so those parts are joined.
func (r *reader) words(window piece, which int, text string) (words []word) {
	for i, span := range window.Spans {
		if span.Text != which {
			continue
		}
		if n := len(words); n > 0 {
			w := &words[n-1]
			// Tokens overlap if they share a character, and a word's first may be only its space.
			if withinWord(text, span.Start) || span.Word == window.Spans[i-1].Word &&
				(span.Start < w.end || r.isContinuation(window.IDs[i]) || strings.TrimSpace(text[w.start:w.end]) == "") {
				w.last, w.end = i, max(w.end, span.End)
				continue
			}
		}
		words = append(words, word{i, i, span.Start, span.End})
	}
	kept := words[:0]
	for i, w := range words {
		// No token has the marks that the normalizer dropped, such as the accent that ends a name.
		next := min(len(text), w.end+maxWordRunes)
		if i+1 < len(words) {
			next = max(w.end, min(next, words[i+1].start))
		}
		w.end = next - len(strings.TrimLeftFunc(text[w.end:next], unicode.IsMark))
		rest := strings.TrimLeftFunc(text[w.start:w.end], unicode.IsSpace)
		w.start = w.end - len(rest)
		if w.end = w.start + len(strings.TrimRightFunc(rest, unicode.IsSpace)); w.start < w.end {
			kept = append(kept, w)
		}
	}
	return kept
}
