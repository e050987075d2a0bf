package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A normalizer rewrites text before it is cut into words.
type normalizer func(piece) piece

type normalizerSpec struct {
	Type        string            `json:"type"`
	Normalizers []*normalizerSpec `json:"normalizers"`

	bertNormalizer
	replaceSpec
	CharsMap   []byte `json:"precompiled_charsmap"`
	Prepend    string `json:"prepend"`
	StripLeft  bool   `json:"strip_left"`
	StripRight bool   `json:"strip_right"`
}

func (s *normalizerSpec) steps() ([]*normalizerSpec, error) {
	return flatten("normalizer", s, func(s *normalizerSpec) (string, []*normalizerSpec) { return s.Type, s.Normalizers })
}

// build also reports whether one of the steps is Lowercase.
func (s *normalizerSpec) build() (n normalizer, lowercases bool, err error) {
	specs, err := s.steps()
	if err != nil {
		return nil, false, err
	}
	steps := make([]normalizer, len(specs))
	for i, spec := range specs {
		if steps[i], err = spec.buildStep(); err != nil {
			return nil, false, err
		}
		lowercases = lowercases || spec.Type == "Lowercase"
	}
	return func(p piece) piece {
		for _, step := range steps {
			p = step(p)
		}
		return p
	}, lowercases, nil
}

func (s *normalizerSpec) buildStep() (normalizer, error) {
	if form, ok := normalForms[s.Type]; ok {
		return form.apply, nil
	}
	switch s.Type {
	case "BertNormalizer":
		return s.apply, nil
	case "Lowercase":
		return lowerText, nil
	case "StripAccents":
		return func(p piece) piece { return p.mapRunes(dropMark) }, nil
	case "Nmt":
		return func(p piece) piece { return p.mapRunes(cleanForNMT) }, nil
	case "Strip":
		return s.strip, nil
	case "Prepend":
		return func(p piece) piece { return p.prepend(s.Prepend) }, nil
	case "ByteLevel":
		return spellBytes, nil
	case "Replace":
		return s.buildReplace()
	case "Precompiled":
		return newCharsMap(s.CharsMap)
	}
	return nil, unsupported("the normalizer %q", s.Type)
}

func (s *normalizerSpec) strip(p piece) piece {
	if s.StripLeft {
		p = p.slice(len(p.text)-len(strings.TrimLeftFunc(p.text, unicode.IsSpace)), len(p.text))
	}
	if s.StripRight {
		p.text = strings.TrimRightFunc(p.text, unicode.IsSpace)
	}
	return p
}

// replaceSpec is a Replace step, among normalizers or decoders.
type replaceSpec struct {
	Pattern patternSpec `json:"pattern"`
	Content string      `json:"content"`
}

func (s *replaceSpec) buildReplace() (normalizer, error) {
	find, err := s.Pattern.build("Replace")
	return func(p piece) piece {
		w := p.rewrite()
		eachPart(find, p, func(start, end int, matches bool) {
			if matches {
				_, size := utf8.DecodeLastRuneInString(p.text[:end])
				w.cut(start, end)
				w.putText(s.Content, end-size)
			}
		})
		return w.finish()
	}, err
}

func cleanForNMT(r rune) rune {
	switch r {
	case '\t', '\n', '\f', '\r', 0x1680, 0x200b, 0x200c, 0x200d, 0x200e, 0x200f, 0x2028, 0x2029, 0x2581, 0xfeff, 0xfffd:
		return ' '
	case 0x7f, 0x8f, 0x9f:
		return dropped
	}
	if 0 < r && r < ' ' {
		return dropped
	}
	return r
}

// dropMark drops what was a mark in Unicode 9, since when two became letters and one
// punctuation mark became a mark.
func dropMark(r rune) rune {
	if r == 0x1cf2 || r == 0x1cf3 || r != 0x111c9 && categoryOf(r)[0] == 'M' && unicode.Is(normalizable, r) {
		return dropped
	}
	return r
}

func lowerText(p piece) piece {
	w := p.rewrite()
	for i, r := range p.text {
		if lower := lowerCase(r); lower != r {
			w.cut(i, i+utf8.RuneLen(r))
			// U+0130 is the only letter whose lower case is two characters.
			if w.put(lower, i); r == 0x130 {
				w.put(0x307, i)
			}
		}
	}
	return w.finish()
}

// lowerCase follows Unicode 17, whichever version package unicode has.
func lowerCase(r rune) rune {
	switch {
	case r < 0x1c89:
	case r == 0x1c89, r == 0xa7cc, r == 0xa7ce, r == 0xa7d2, r == 0xa7d4, r == 0xa7da:
		return r + 1
	case r == 0xa7cb:
		return 0x264
	case r == 0xa7dc:
		return 0x19b
	case 0x10d50 <= r && r <= 0x10d65:
		return r + 0x20
	case 0x16ea0 <= r && r <= 0x16eb8:
		return r + 0x1b
	case categoryOf(r) == "Cn", categoryOf(r) == "Lo":
		return r
	}
	return unicode.ToLower(r)
}
