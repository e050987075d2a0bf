package tokenizer

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// Bytes returns what a token adds in the middle of a text, which may be part of a character.
// It returns nil for an id that is not in the vocabulary.
func (t *Tokenizer) Bytes(id int) []byte {
	if !t.loaded() {
		return nil
	}
	// Decoders treat the first token apart, so another goes before this one.
	d, lead := t.NewDecoder(), []byte("0")
	if first, ok := t.ID(string(lead)); !ok || d.push(first) != nil {
		lead = nil
	}
	if d.push(id) != nil {
		return nil
	}
	d.steps.end()
	text := bytes.TrimPrefix(d.pending, lead)
	if string(text) == string(utf8.RuneError) {
		var fallback byte
		token, _ := t.Token(id)
		if _, err := fmt.Sscanf(token, "<0x%02X>", &fallback); err == nil {
			return []byte{fallback}
		}
	}
	return text
}
