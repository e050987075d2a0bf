package tokenizer

import (
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// normalizable holds the characters that Hugging Face's normalizers know. They
// leave later ones alone.
var normalizable = rangetable.Assigned("9.0.0")

// A normalForm is a Unicode normalization form and the decomposition under it.
type normalForm struct{ form, decomposition norm.Form }

var normalForms = map[string]normalForm{
	"NFC":  {norm.NFC, norm.NFD},
	"NFD":  {norm.NFD, norm.NFD},
	"NFKC": {norm.NFKC, norm.NFKD},
	"NFKD": {norm.NFKD, norm.NFKD},
}

type normalRune struct {
	r rune
	// stands is how many characters of the input it stands for. The second and later
	// parts of a decomposition stand for none.
	stands   int32
	ccc      uint8 // canonical combining class; 0 for a base character
	combines bool  // might compose with an earlier character
}

// apply takes its data from package norm but not its algorithm, which would
// normalize newer characters and insert U+034F after every 30 marks.
func (f normalForm) apply(p piece) piece {
	w := p.rewrite()
	var runes []normalRune
	for end := 0; ; {
		start := end + f.form.QuickSpanString(p.text[end:])
		if start == len(p.text) {
			return w.finish()
		}
		// Nothing combines with what is before an ASCII character.
		for end = start + 1; end < len(p.text) && p.text[end] >= utf8.RuneSelf; {
			end++
		}
		runes = f.decompose(runes[:0], p.text[start:end])
		sortMarks(runes)
		if f.form != f.decomposition {
			runes = compose(runes)
		}

		// As in Hugging Face's library, offsets stay in order when marks change places.
		w.cut(start, end)
		next, last := start, start
		for _, n := range runes {
			from := last
			if n.stands > 0 {
				from = next
			}
			w.put(n.r, from)
			for range n.stands {
				_, size := utf8.DecodeRuneInString(p.text[next:])
				last, next = next, next+size
			}
		}
	}
}

func (f normalForm) decompose(runes []normalRune, text string) []normalRune {
	var buffer [64]byte
	for i, r := range text {
		if r <= unicode.MaxASCII || !unicode.Is(normalizable, r) {
			runes = append(runes, normalRune{r: r, stands: 1})
			continue
		}
		parts := f.decomposition.PropertiesString(text[i:]).Decomposition()
		if parts == nil {
			parts = appendJamo(buffer[:0], r)
		}
		for stands := int32(1); len(parts) > 0; stands = 0 {
			part, size := utf8.DecodeRune(parts)
			p := norm.NFC.Properties(parts)
			runes, parts = append(runes, normalRune{part, stands, p.CCC(), !p.BoundaryBefore()}), parts[size:]
		}
	}
	return runes
}

// appendJamo appends the letters of a Hangul syllable, which Unicode gives by a formula
// and not a table, or any other character itself.
func appendJamo(text []byte, r rune) []byte {
	const first, last, vowels, finals = 0xac00, 0xd7a3, 21, 28
	if r < first || r > last {
		return utf8.AppendRune(text, r)
	}
	r -= first
	text = utf8.AppendRune(utf8.AppendRune(text, 0x1100+r/finals/vowels), 0x1161+r/finals%vowels)
	if r%finals > 0 {
		text = utf8.AppendRune(text, 0x11a7+r%finals)
	}
	return text
}

func sortMarks(runes []normalRune) {
	for i := 0; i < len(runes); i++ {
		start := i
		for i < len(runes) && runes[i].ccc != 0 {
			i++
		}
		if i-start > 1 {
			slices.SortStableFunc(runes[start:i], func(a, b normalRune) int { return cmp.Compare(a.ccc, b.ccc) })
		}
	}
}

// compose joins, in place, each base character with the marks it can absorb.
func compose(runes []normalRune) []normalRune {
	out, base := runes[:0], -1
	for _, n := range runes {
		if last := len(out) - 1; n.combines && base >= 0 && (last == base || out[last].ccc < n.ccc) {
			joined := norm.NFC.String(string(out[base].r) + string(n.r))
			if r, size := utf8.DecodeRuneInString(joined); size == len(joined) {
				out[base].r, out[base].stands = r, out[base].stands+n.stands
				continue
			}
		}
		if n.ccc == 0 {
			base = len(out)
		}
		out = append(out, n)
	}
	return out
}
