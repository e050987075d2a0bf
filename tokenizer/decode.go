package tokenizer

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Decode returns the text of ids, special tokens included. Bytes that form no
// character, as when ids ends inside one, become U+FFFD.
func (t *Tokenizer) Decode(ids []int) (string, error) {
	if !t.loaded() {
		return "", errNotLoaded
	}
	d := t.NewDecoder()
	for _, id := range ids {
		if err := d.push(id); err != nil {
			return "", err
		}
	}
	return d.Flush(), nil
}

// Verbatim returns a tokenizer that decodes without clean_up_tokenization_spaces, which would
// change the strings of a JSON text.
func (t *Tokenizer) Verbatim() *Tokenizer {
	if !t.loaded() {
		return t
	}
	verbatim := *t
	verbatim.cleanUp = false
	return &verbatim
}

func (t *Tokenizer) finish(text []byte) string {
	if t.cleanUp {
		return cleanUpSpaces(validText(text))
	}
	return validText(text)
}

// spacedOut is what clean_up_tokenization_spaces takes the spaces from, in its order.
var spacedOut = [...]string{" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}

// cleanUpReach is how far the longest of spacedOut goes past its first space.
const cleanUpReach = 3

func cleanUpSpaces(text string) string {
	for _, spaced := range spacedOut {
		text = strings.ReplaceAll(text, spaced, strings.TrimSpace(spaced))
	}
	return text
}

// validText puts one U+FFFD in place of each broken character, as Hugging Face
// does. strings.ToValidUTF8 would put one in place of a whole run of them.
func validText(text []byte) string {
	if !utf8.Valid(text) {
		text, _ = unicode.UTF8.NewDecoder().Bytes(text) // it replaces, and never fails
	}
	return string(text)
}

// A Decoder decodes ids one at a time, as a model generates them. A token can
// end inside a character, so it holds such bytes back until the rest arrive.
// Its pieces, with [Decoder.Flush] last, add up to what [Tokenizer.Decode] returns.
//
// A Decoder serves one stream, and is not safe for concurrent use.
type Decoder struct {
	tokenizer *Tokenizer
	pending   []byte
	steps     sink // the zero sink until a stream starts
}

// NewDecoder returns a Decoder at the start of a stream.
func (t *Tokenizer) NewDecoder() *Decoder { return &Decoder{tokenizer: t} }

// push sends id through the steps, which append to d.pending.
func (d *Decoder) push(id int) error {
	v := d.tokenizer.vocab
	token, own := v.own(id)
	added, isAdded := v.added[id]
	if !own && !isAdded {
		return fmt.Errorf("tokenizer: id %d is not in the vocabulary of %d tokens", id, v.count+len(v.addedIDs))
	}
	if d.steps.push == nil {
		d.steps = sink{func(text string, _ bool) { d.pending = append(d.pending, text...) }, func() {}}
		for _, step := range slices.Backward(d.tokenizer.decoding) {
			d.steps = step(d.steps)
		}
	}
	d.steps.push(cmp.Or(added.normal, added.token, token), !own)
	return nil
}

// Next returns the text that id completes, which is valid UTF-8 and may be
// empty. An id that is not in the vocabulary is an error and changes nothing.
func (d *Decoder) Next(id int) (string, error) {
	if d == nil || !d.tokenizer.loaded() {
		return "", errNotLoaded
	}
	held := len(d.pending)
	if err := d.push(id); err != nil {
		return "", err
	}
	text := d.pending
	whole := len(text)
	for i := max(0, len(text)-utf8.UTFMax+1); i < len(text); i++ {
		if !utf8.FullRune(text[i:]) {
			whole = i
			break
		}
	}
	// What follows can still remove a space near the end.
	for d.tokenizer.cleanUp && bytes.IndexByte(text[max(0, whole-cleanUpReach):whole], ' ') >= 0 {
		if whole = bytes.LastIndexByte(text[:whole], ' '); whole < held {
			whole = 0 // earlier calls found no place there
		}
	}
	piece := d.tokenizer.finish(text[:whole])
	d.pending = append(text[:0], text[whole:]...)
	return piece, nil
}

// Flush ends the stream, and readies d for another. It returns what was held back,
// which is U+FFFD if the stream stopped inside a character.
func (d *Decoder) Flush() string {
	if d == nil || !d.tokenizer.loaded() {
		return ""
	}
	if d.steps.end != nil {
		d.steps.end()
	}
	piece := d.tokenizer.finish(d.pending)
	d.pending, d.steps = d.pending[:0], sink{}
	return piece
}
