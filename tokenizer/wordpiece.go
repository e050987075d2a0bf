package tokenizer

import (
	"cmp"
	"errors"
	"unicode/utf8"
)

// wordPiece takes the longest token that a word starts with, again and again. A word
// that cannot be finished, or is too long, becomes the unknown token.
type wordPiece struct {
	index         *trie
	continued     int32 // the node under which the tokens that continue a word are, or none
	unknown       int32
	maxWordLength int // in characters
}

func (s *modelSpec) buildWordPiece(v *vocabulary) (*wordPiece, error) {
	if s.UnknownToken == nil || s.MaxWordLength == nil {
		return nil, errors.New("WordPiece needs unk_token and max_input_chars_per_word")
	}
	unknown, err := v.unknown(s.UnknownToken)
	return &wordPiece{v.index, v.index.walk(0, s.SubwordPrefix), unknown, *s.MaxWordLength}, cmp.Or(err, v.checkLengths())
}

func (m *wordPiece) wordEncoder() func(*encoder, piece, idSet) { return m.encode }

func (m *wordPiece) encode(e *encoder, word piece, banned idSet) {
	text, before, start := word.text, len(e.ids), 0
	if len(text) <= m.maxWordLength || utf8.RuneCountInString(text) <= m.maxWordLength {
		for node := int32(0); start < len(text) && node != none; node = m.continued {
			id, size := m.longest(node, text[start:], banned)
			if id == none {
				break
			}
			e.add(id, word, start, start+size)
			start += size
		}
	}
	if start < len(text) {
		e.takeBack(before)
		e.addUnknown(m.unknown, word, 0, len(text))
	}
}

// longest returns the longest token under node that text starts with.
func (m *wordPiece) longest(node int32, text string, banned idSet) (id int32, size int) {
	id = none
	for i := range len(text) {
		if node = m.index.child(node, text[i]); node == 0 {
			break
		}
		if found := m.index.values[node]; banned.allows(found) {
			id, size = found, i+1
		}
	}
	return id, size
}
