// Package tokenizer turns text into token ids and back, from a Hugging Face
// tokenizer.json.
//
// It reads BPE, WordPiece, Unigram and WordLevel files, and gives the ids and offsets
// that Hugging Face's tokenizers library gives. [LoadPretrained] also follows the other
// files of a model, as transformers does. Both it and [Load] refuse, by name, whatever
// they cannot follow.
//
// For text that users wrote, see [Tokenizer.PlainText] and [Tokenizer.EncodeParts].
package tokenizer

import (
	"errors"
	"fmt"
	"maps"
	"unicode/utf8"
)

// maxTextBytes keeps positions within 32 bits, even after normalization.
const maxTextBytes = 64 << 20

// A Tokenizer converts between text and token ids. It never changes once it is
// loaded, and is safe for concurrent use.
type Tokenizer struct {
	vocab *vocabulary

	// The stages of Encode, in order.
	addedRaw        addedTokens
	normalize       normalizer
	addedNormalized addedTokens
	preTokenize     preTokenizer
	model           model
	single, pair    template
	noPair          error // why there is no pair template
	trims           []trim

	decoding []decodeStep
	cleanUp  bool // whether decoding ends with cleanUpSpaces

	controls     idSet // the special tokens, and those of the templates
	plain        bool  // whether no text may become one of controls
	splitSpecial bool  // split_special_tokens, which only stops special tokens being matched whole
	spans        bool  // whether an Encoding has Spans
	needsOffsets bool  // whether the ids depend on offsets

	normalized []*addedToken // the tokens in addedNormalized
	lowercases bool          // whether normalize has a Lowercase step
	settings   Settings
}

// Settings are what a tokenizer's files say about fitting texts to a model.
type Settings struct {
	// MaxTokens is model_max_length, or [math.MaxInt] if there is none.
	MaxTokens int
	// TruncatesLeft says that a text over a limit loses its start, not its end.
	TruncatesLeft bool
	// PadsLeft says that padding goes before a text, and NoMask that the model is not
	// told which tokens are padding. This package does not pad.
	PadsLeft, NoMask bool
}

var errNotLoaded = errors.New("tokenizer: the tokenizer was never loaded; use Load or LoadPretrained")

func (t *Tokenizer) loaded() bool { return t != nil && t.vocab != nil }

// Settings returns the tokenizer's settings.
func (t *Tokenizer) Settings() Settings {
	if !t.loaded() {
		return Settings{}
	}
	return t.settings
}

// Lowercased returns a tokenizer that puts text in lower case before it normalizes it,
// as do_lower_case does in sentence-transformers. Special tokens keep their case.
func (t *Tokenizer) Lowercased() *Tokenizer {
	if !t.loaded() || t.lowercases {
		return t
	}
	lower, vocab := *t, *t.vocab
	lower.vocab, vocab.added = &vocab, maps.Clone(vocab.added)
	lower.normalize, lower.lowercases = func(p piece) piece { return t.normalize(lowerText(p)) }, true
	lower.normalizeTokens()
	return &lower
}

// Encode returns the ids of text, which must be valid UTF-8 of at most 64 MiB.
//
// It adds the tokens that the file puts around every text, such as RoBERTa's
// <s> and </s>; GPT-2 has none. A special token spelled out in text, such as
// <|endoftext|>, becomes that token, unless t is from [Tokenizer.PlainText].
func (t *Tokenizer) Encode(text string) ([]int, error) {
	if !t.loaded() {
		return nil, errNotLoaded
	}
	e := t.newEncoder(false)
	if err := e.encode(text); err != nil {
		return nil, err
	}
	return t.single.apply(e.ids, nil), nil
}

func checkText(text string) error {
	if len(text) > maxTextBytes {
		return fmt.Errorf("tokenizer: the text has %d bytes, and the limit is %d", len(text), maxTextBytes)
	}
	if err := checkUTF8(text); err != nil {
		return fmt.Errorf("tokenizer: %w", err)
	}
	return nil
}

func checkUTF8(text string) error {
	if utf8.ValidString(text) {
		return nil
	}
	for at := 0; ; {
		r, size := utf8.DecodeRuneInString(text[at:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("the text is not valid UTF-8: byte %#02x at offset %d", text[at], at)
		}
		at += size
	}
}

// ID returns the id of a token as tokenizer.json spells it, such as
// "<|endoftext|>", or "Ġtide" for " tide".
func (t *Tokenizer) ID(token string) (id int, ok bool) {
	if !t.loaded() {
		return 0, false
	}
	id = t.vocab.id(token)
	return max(id, 0), id != none
}

// Token is the inverse of [Tokenizer.ID]. For readable text, use [Tokenizer.Decode].
func (t *Tokenizer) Token(id int) (token string, ok bool) {
	if !t.loaded() {
		return "", false
	}
	return t.vocab.token(id)
}

// IsSpecial reports whether id is a control token, such as <|endoftext|>.
func (t *Tokenizer) IsSpecial(id int) bool { return t.loaded() && t.vocab.added[id].special }

// VocabSize returns one more than the largest id, added tokens included.
func (t *Tokenizer) VocabSize() int {
	if !t.loaded() {
		return 0
	}
	return t.vocab.size
}
