package tokenizer

import (
	_ "embed"
	"sync"
	"unicode"
	"unicode/utf8"
)

// bertRoleTable says what BERT's normalizer and pre-tokenizer do with each character.
// In Hugging Face's tokenizers they follow an older Unicode than the other stages.
//
//go:embed bertroles.txt
var bertRoleTable string

// The roles in the table.
const (
	removed     = 'X' // controls, formats and private use
	ideograph   = 'H'
	accent      = 'M'
	punctuation = 'P'
)

var bertRoles = sync.OnceValue(func() *runTable { return parseRuns(bertRoleTable) })

type bertNormalizer struct {
	Clean           bool  `json:"clean_text"`
	SpaceIdeographs bool  `json:"handle_chinese_chars"`
	StripAccents    *bool `json:"strip_accents"` // as Lowercase, if absent
	Lowercase       bool  `json:"lowercase"`
}

func (n *bertNormalizer) apply(p piece) piece {
	roles, w, ascii := bertRoles(), p.rewrite(), true
	for i, r := range p.text {
		if ' ' <= r && r <= '~' {
			continue
		}
		ascii = ascii && r < utf8.RuneSelf
		switch role, end := roles.of(r)[0], i+utf8.RuneLen(r); {
		case n.Clean && role == removed:
			w.cut(i, end)
		case n.Clean && unicode.IsSpace(r):
			w.cut(i, end)
			w.put(' ', i)
		case n.SpaceIdeographs && role == ideograph:
			w.cut(i, end)
			w.put(' ', i)
			w.put(r, i)
			w.put(' ', i)
		}
	}
	p = w.finish()

	if !ascii && (n.StripAccents == nil && n.Lowercase || n.StripAccents != nil && *n.StripAccents) {
		p = normalForms["NFD"].apply(p).mapRunes(func(r rune) rune {
			if roles.of(r)[0] == accent {
				return dropped
			}
			return r
		})
	}
	if n.Lowercase {
		p = lowerText(p)
	}
	return p
}

func isPunctuation(r rune) bool { return bertRoles().of(r)[0] == punctuation }

// splitBERT drops white space, and makes each punctuation mark a word.
func splitBERT(p piece, emit func(piece)) {
	roles, start := bertRoles(), 0
	for i, r := range p.text {
		alone := roles.of(r)[0] == punctuation
		if !alone && !unicode.IsSpace(r) {
			continue
		}
		if p.job.err != nil {
			return
		} else if start < i {
			emit(p.slice(start, i))
		}
		if start = i + utf8.RuneLen(r); alone {
			emit(p.slice(i, start))
		}
	}
	if start < len(p.text) {
		emit(p.slice(start, len(p.text)))
	}
}
