package tokenizer

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// bpe is byte-pair encoding: a word starts as its characters, and the adjacent pair
// of lowest rank is merged until no pair has a rank.
type bpe struct {
	index  *trie
	merges map[uint64]merge // by pack(left, right)
	// byteIDs is set if words come as bytes that a ByteLevel step has yet to spell.
	byteIDs        *byteTokens
	everyByte      bool // whether byteIDs has them all
	fallback       *byteTokens
	prefix, suffix string // mark all but the first character of a word, and the last
	unknown        int32
	fuseUnknown    bool
	ignoreMerges   bool // a word that is a token skips merging
}

// A merge makes the token id of two others.
type merge struct{ rank, id int32 }

func pack(high, low int32) uint64 { return uint64(high)<<32 | uint64(uint32(low)) }

// takesBytes reports whether the model can do the spelling of a last ByteLevel step,
// which saves rewriting each word.
func (s *modelSpec) takesBytes() bool {
	return s.kind() == "BPE" && s.SubwordPrefix == "" && s.WordSuffix == ""
}

func (s *modelSpec) buildBPE(v *vocabulary, unspelled bool) (m *bpe, err error) {
	if s.Dropout != 0 {
		return nil, unsupported("BPE with dropout")
	} else if s.ByteFallback && s.SubwordPrefix+s.WordSuffix != "" {
		return nil, unsupported("byte_fallback with continuing_subword_prefix or end_of_word_suffix")
	}
	m = &bpe{
		index: v.index, merges: make(map[uint64]merge, len(s.Merges)),
		prefix: s.SubwordPrefix, suffix: s.WordSuffix, unknown: none, fuseUnknown: s.FuseUnknown, ignoreMerges: s.IgnoreMerges,
	}
	if unspelled {
		m.byteIDs = new(byteTokens)
		for b, r := range byteToRune {
			m.byteIDs[b] = v.index.find(string(r))
		}
	}
	if m.everyByte = m.byteIDs.complete(); s.ByteFallback {
		m.fallback = v.byteTokens()
	}
	// A complete alphabet needs no unk_token, and then a wrong one is harmless.
	if s.UnknownToken != nil {
		if m.unknown, err = v.unknown(s.UnknownToken); err != nil && !m.everyByte && !m.fallback.complete() {
			return nil, err
		}
	}

	if s.Merges == nil && s.Vocab.scores != nil {
		return m, m.rankByScores(v, s.Vocab.scores)
	}
	for i, listed := range s.Merges {
		if line, _ := listed.(string); strings.HasPrefix(line, "#version") {
			continue
		}
		left, right, ok := mergePair(listed)
		if !ok {
			return nil, fmt.Errorf("merge %d is not a pair of tokens", i)
		}
		leftID, rightID, mergedID := v.index.find(left), v.index.find(right), v.index.find(left, strings.TrimPrefix(right, m.prefix))
		if leftID == none || rightID == none || mergedID == none {
			return nil, fmt.Errorf("merge %d, of %.80q and %.80q, needs a token that is not in the vocabulary", i, left, right)
		}
		m.merges[pack(leftID, rightID)] = merge{int32(i), mergedID}
	}
	return m, nil
}

// wholeWord returns the id of word, or none.
func (m *bpe) wholeWord(word string, unspelled bool) int32 {
	if !unspelled {
		return m.index.find(word)
	}
	var node int32
	var spelling [utf8.UTFMax]byte
	for i := range len(word) {
		for _, b := range utf8.AppendRune(spelling[:0], byteToRune[word[i]]) {
			if node = m.index.child(node, b); node == 0 {
				return none
			}
		}
	}
	return m.index.values[node]
}

func mergePair(merge any) (left, right string, ok bool) {
	switch merge := merge.(type) {
	case string:
		left, right, ok = strings.Cut(merge, " ")
		return left, right, ok && !strings.Contains(right, " ")
	case []any:
		if len(merge) == 2 {
			left, leftOK := merge[0].(string)
			right, rightOK := merge[1].(string)
			return left, right, leftOK && rightOK
		}
	}
	return "", "", false
}
