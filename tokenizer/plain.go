package tokenizer

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode"
)

// PlainText returns a tokenizer for text that users wrote. Whatever a text spells, even
// after normalization, it never becomes a control token: a special token, or one that
// goes around texts. Such a spelling is cut into ordinary tokens, and any other text gets
// the ids that t gives it. Text that the vocabulary lacks still becomes the unknown token.
//
// The result shares the memory of t, and costs next to nothing to make.
func (t *Tokenizer) PlainText() *Tokenizer {
	if !t.loaded() {
		return t
	}
	plain := *t
	plain.plain = true
	return &plain
}

// A Part is some of the text for [Tokenizer.EncodeParts].
type Part struct {
	Text string
	// Trusted lets Text spell control tokens, as a chat template's own text does.
	Trusted bool
}

// EncodeParts returns the ids of the parts joined into one text, in which a control token
// must lie wholly in trusted parts. The rest is read as [Tokenizer.PlainText] reads it.
// Words and tokens run across the joins, so if the other parts spell no control token,
// the ids are those of the joined text.
//
// Unlike Encode, it puts no tokens around the text, since a chat template writes its own.
func (t *Tokenizer) EncodeParts(parts ...Part) ([]int, error) {
	if !t.loaded() {
		return nil, errNotLoaded
	}
	byPart := *t
	byPart.plain = false
	e := byPart.newEncoder(false)
	var text strings.Builder
	for _, part := range parts {
		start := text.Len()
		if len(part.Text) > maxTextBytes-start {
			return nil, fmt.Errorf("tokenizer: the parts have more than the limit of %d bytes", maxTextBytes)
		}
		if text.WriteString(part.Text); !part.Trusted && part.Text != "" {
			e.untrusted = append(e.untrusted, [2]int{start, text.Len()})
		}
	}
	if err := e.encode(text.String()); err != nil {
		return nil, err
	}
	return e.ids, nil
}

// trusts reports whether p.text[start:end] may become a control token.
func (e *encoder) trusts(p piece, start, end int) bool {
	if len(e.untrusted) == 0 {
		return !e.plain
	}
	start, end = p.span(start, end)
	// A normalizer can make a space part of a token, as Llama 2's does, and either side may supply it.
	source := e.job.original[start:max(start, end)]
	if core := strings.TrimSpace(source); core != "" {
		start += len(source) - len(strings.TrimLeftFunc(source, unicode.IsSpace))
		end = start + len(core)
	}
	next := sort.Search(len(e.untrusted), func(i int) bool { return e.untrusted[i][1] > start })
	return next == len(e.untrusted) || e.untrusted[next][0] >= end
}

// WithControls returns a tokenizer in which more of the added tokens are control tokens:
// those whose text passes the test. A chat model needs that for marks such as <tool_call>,
// which its files do not call special.
func (t *Tokenizer) WithControls(test func(token string) bool) *Tokenizer {
	if !t.loaded() {
		return t
	}
	stricter := *t
	stricter.controls = slices.Clone(t.controls)
	for id, entry := range t.vocab.added {
		if test(entry.token) {
			stricter.controls.add(id)
		}
	}
	return &stricter
}
