package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// A charsMap is SentencePiece's precompiled normalization: a double-array trie, as the
// darts-clone library lays it out, whose values are offsets of NUL-terminated texts.
type charsMap struct {
	units []uint32
	texts string
	// kept has the ASCII characters that are neither controls nor keys.
	kept [256]bool
}

// shortCluster is the most bytes that Hugging Face's library looks up as a whole. It
// takes the characters of a longer grapheme cluster one by one.
const shortCluster = 5

func newCharsMap(data []byte) (normalizer, error) {
	const unitBytes = 4
	var size uint64
	if len(data) >= unitBytes {
		size, data = uint64(binary.LittleEndian.Uint32(data)), data[unitBytes:]
	}
	if size < unitBytes || size > uint64(len(data)) || !utf8.Valid(data[size:]) {
		return nil, errors.New("the precompiled_charsmap of the Precompiled normalizer is missing or damaged")
	}
	m := &charsMap{units: make([]uint32, size/unitBytes), texts: string(data[size:])}
	for i := range m.units {
		m.units[i] = binary.LittleEndian.Uint32(data[i*unitBytes:])
	}
	for b := ' '; b < utf8.RuneSelf; b++ {
		_, found := m.find(string(b))
		m.kept[b] = !found
	}
	return m.apply, nil
}

func (m *charsMap) unit(at uint32) uint32 {
	if uint64(at) >= uint64(len(m.units)) {
		return 0 // the label of no byte that is looked up
	}
	return m.units[at]
}

// find returns the text for the shortest key that text starts with.
func (m *charsMap) find(text string) (string, bool) {
	const isValue, hasLeaf = 1 << 31, 1 << 8
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & (1 << 9) >> 6) }
	at := offset(m.units[0])
	for i := 0; i < len(text) && text[i] != 0; i++ {
		at ^= uint32(text[i])
		unit := m.unit(at)
		if unit&(isValue|0xff) != uint32(text[i]) {
			break
		}
		if at ^= offset(unit); unit&hasLeaf != 0 {
			start := int(m.unit(at) &^ isValue)
			if start >= len(m.texts) || !utf8.RuneStart(m.texts[start]) {
				break
			}
			found, _, _ := strings.Cut(m.texts[start:], "\x00")
			return found, true
		}
	}
	return "", false
}

func (m *charsMap) apply(p piece) piece {
	w, text := p.rewrite(), p.text
	// grownTo is where the last key ended, if its text had more characters than it.
	grownTo := none
	replace := func(start, end int) bool {
		to, found := m.find(text[start:end])
		if !found || w.tooLong() {
			return false
		}
		// The characters pair off, and any that are left over come from the key's last.
		w.cut(start, end)
		if to == "" && grownTo == start {
			_, size := utf8.DecodeLastRune(w.out)
			w.align(len(w.out)-size, start)
		}
		grownTo = none
		next, from := start, start
		for _, r := range to {
			if next < end {
				_, size := utf8.DecodeRuneInString(text[next:])
				from, next = next, next+size
			} else {
				grownTo = end
			}
			w.put(r, from)
		}
		return true
	}

	clusters := graphemes.FromString("")
	for at := 0; at < len(text); {
		// Between two ASCII characters other than CR and LF, a cluster always ends.
		if m.kept[text[at]] && (at+1 == len(text) || text[at+1] < utf8.RuneSelf) {
			at++
			continue
		}
		clusters.SetText(text[at:])
		clusters.Next()
		start := at
		if at += clusters.End(); at-start <= shortCluster && replace(start, at) {
			continue
		}
		for i, r := range text[start:at] {
			if size := utf8.RuneLen(r); size < at-start {
				replace(start+i, start+i+size)
			}
		}
	}
	return w.finish()
}
