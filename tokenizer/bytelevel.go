package tokenizer

import "unicode/utf8"

// A byte-level vocabulary spells each byte as one visible character: itself in
// Latin-1 if that is visible, and otherwise the next one from U+0100 on.
var byteToRune, runeToByte = byteAlphabet()

func byteAlphabet() (toRune [256]rune, toByte map[rune]byte) {
	toByte = make(map[rune]byte, len(toRune))
	spare := rune(0x100)
	for b := range toRune {
		r := rune(b)
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			r = spare
			spare++
		}
		toRune[b], toByte[r] = r, byte(b)
	}
	return toRune, toByte
}

// spellBytes returns p as the vocabulary would spell it.
func spellBytes(p piece) piece {
	w := p.rewrite()
	for i, r := range p.text {
		if byteToRune[p.text[i]] != r || r >= utf8.RuneSelf {
			end := i + utf8.RuneLen(r)
			w.cut(i, end)
			for at := i; at < end; at++ {
				w.put(byteToRune[p.text[at]], i)
			}
		}
	}
	return w.finish()
}

// appendUnspelled undoes spellBytes. A token with characters from outside the
// alphabet stands for itself.
func appendUnspelled(text []byte, token string) []byte {
	start := len(text)
	for _, r := range token {
		b, ok := runeToByte[r]
		if !ok {
			return append(text[:start], token...)
		}
		text = append(text, b)
	}
	return text
}
