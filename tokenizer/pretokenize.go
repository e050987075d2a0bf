package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"unicode"
	"unicode/utf8"
)

// A preTokenizer cuts text into words, none empty. No token spans two words.
type preTokenizer func(p piece, emit func(word piece))

type preTokenizerSpec struct {
	Type          string              `json:"type"`
	PreTokenizers []*preTokenizerSpec `json:"pretokenizers"`

	// ByteLevel, which shares add_prefix_space with Metaspace
	UseRegex    *bool  `json:"use_regex"` // true if absent
	TrimOffsets unused `json:"trim_offsets"`
	metaspaceSpec

	// Split, and for the behavior Punctuation
	Pattern  patternSpec `json:"pattern"`
	Behavior string      `json:"behavior"`
	Invert   bool        `json:"invert"`

	IndividualDigits bool   `json:"individual_digits"`
	Delimiter        string `json:"delimiter"`
	Length           *int   `json:"length"`
}

func (s *preTokenizerSpec) steps() ([]*preTokenizerSpec, error) {
	return flatten("pre_tokenizer", s, func(s *preTokenizerSpec) (string, []*preTokenizerSpec) { return s.Type, s.PreTokenizers })
}

// buildPreTokenizer chains specs. unspelled says that the model spells the bytes for
// the last, which is ByteLevel.
func buildPreTokenizer(specs []*preTokenizerSpec, unspelled bool) (preTokenizer, error) {
	var steps []preTokenizer
	for i, spec := range specs {
		step, err := spec.buildStep()
		if err != nil {
			return nil, err
		}
		if steps = append(steps, step); spec.Type == "ByteLevel" && (!unspelled || i < len(specs)-1) {
			steps = append(steps, func(p piece, emit func(piece)) { keepWhole(spellBytes(p), emit) })
		}
	}
	if len(steps) == 0 {
		return keepWhole, nil
	}
	all := steps[0]
	for _, step := range steps[1:] {
		earlier := all
		all = func(p piece, emit func(piece)) { earlier(p, func(p piece) { step(p, emit) }) }
	}
	return all, nil
}

func (s *preTokenizerSpec) buildStep() (preTokenizer, error) {
	switch s.Type {
	case "ByteLevel":
		return s.byteLevel, nil
	case "Metaspace":
		return s.buildMetaspace()
	case "BertPreTokenizer":
		return splitBERT, nil
	case "Whitespace":
		return split(findWord, "Removed", true)
	case "WhitespaceSplit":
		return split(findRune(unicode.IsSpace), "Removed", false)
	case "Punctuation":
		return split(findRune(isPunctuation), cmp.Or(s.Behavior, "Isolated"), false)
	case "Digits":
		isDigit := findRune(isNumeric)
		if s.IndividualDigits {
			return split(isDigit, "Isolated", false)
		}
		return split(isDigit, "Contiguous", false)
	case "CharDelimiterSplit":
		if utf8.RuneCountInString(s.Delimiter) != 1 {
			return nil, errors.New("the delimiter of CharDelimiterSplit must be one character")
		}
		return split(findText(s.Delimiter), "Removed", false)
	case "FixedLength":
		return splitEvery(*cmp.Or(s.Length, new(5)))
	case "Split":
		find, err := s.Pattern.build("Split")
		if err != nil {
			return nil, err
		}
		return split(find, s.Behavior, s.Invert)
	}
	return nil, unsupported("the pre-tokenizer %q", s.Type)
}

func keepWhole(p piece, emit func(piece)) {
	if p.text != "" {
		emit(p)
	}
}

func (s *preTokenizerSpec) byteLevel(p piece, emit func(piece)) {
	if s.AddPrefixSpace != nil && *s.AddPrefixSpace && p.text[0] != ' ' {
		p = p.prepend(" ")
	}
	if s.UseRegex != nil && !*s.UseRegex {
		keepWhole(p, emit)
		return
	}
	for start, end := 0, 0; start < len(p.text) && p.job.err == nil; start = end {
		end += gpt2Word(p.text[start:])
		emit(p.slice(start, end))
	}
}

// joiners say, for each behavior, whether two neighbours belong to one word. Each
// argument tells a match from a gap.
var joiners = map[string]func(left, right bool) bool{
	"Removed":            func(_, _ bool) bool { return false },
	"Isolated":           func(_, _ bool) bool { return false },
	"Contiguous":         func(left, right bool) bool { return left == right },
	"MergedWithPrevious": func(left, right bool) bool { return !left && right },
	"MergedWithNext":     func(left, right bool) bool { return left && !right },
}

// split cuts text at the matches of find or, with invert, at the gaps between them.
func split(find finder, behavior string, invert bool) (preTokenizer, error) {
	joins, ok := joiners[behavior]
	if !ok {
		return nil, unsupported("the behavior %q of a pre-tokenizer", behavior)
	}
	removes := behavior == "Removed"
	return func(p piece, emit func(piece)) {
		open, last := 0, false // where the current word starts, and whether it ends in a match
		eachPart(find, p, func(start, end int, matches bool) {
			if matches = matches != invert; open < start && !joins(last, matches) {
				emit(p.slice(open, start))
				open = start
			}
			if last = matches; matches && removes {
				open = end
			}
		})
		keepWhole(p.slice(open, len(p.text)), emit)
	}, nil
}

func splitEvery(length int) (preTokenizer, error) {
	if length < 1 {
		return nil, fmt.Errorf("the length of FixedLength is %d", length)
	}
	return split(func(text string) (start, end int) {
		left := length
		for end = range text {
			if left--; left < 0 {
				return 0, end
			}
		}
		return 0, len(text)
	}, "Isolated", false)
}

// metaspaceSpec is a Metaspace step, among pre-tokenizers or decoders. It shows spaces
// as a visible character, which then starts each word.
type metaspaceSpec struct {
	Replacement    string `json:"replacement"`
	PrependScheme  string `json:"prepend_scheme"`
	AddPrefixSpace *bool  `json:"add_prefix_space"` // what older files have instead
	Split          *bool  `json:"split"`            // true if absent
	StrRep         unused `json:"str_rep"`
}

// scheme says which texts get a space before them: "always", "first" or "never".
func (s *metaspaceSpec) scheme() (string, error) {
	usual := "always"
	if s.AddPrefixSpace != nil && !*s.AddPrefixSpace {
		usual = "never"
	}
	switch scheme := cmp.Or(s.PrependScheme, usual); {
	case utf8.RuneCountInString(s.Replacement) != 1:
		return "", errors.New("the replacement of Metaspace must be one character")
	case scheme != "always" && scheme != "first" && scheme != "never":
		return "", unsupported("the prepend_scheme %.80q", scheme)
	case usual == "never" && scheme != usual:
		return "", fmt.Errorf("the prepend_scheme of Metaspace is %q, but its add_prefix_space is false", scheme)
	default:
		return scheme, nil
	}
}

func (s *metaspaceSpec) buildMetaspace() (preTokenizer, error) {
	scheme, err := s.scheme()
	if err != nil {
		return nil, err
	}
	cutWords := keepWhole
	if s.Split == nil || *s.Split {
		cutWords, err = split(findText(s.Replacement), "MergedWithNext", false)
	}
	mark, _ := utf8.DecodeRuneInString(s.Replacement)
	return func(p piece, emit func(piece)) {
		w := p.rewrite()
		if first, _ := utf8.DecodeRuneInString(p.text); first != ' ' && first != mark && (scheme == "always" || scheme == "first" && p.source(0) == 0) {
			w.cut(0, 0)
			w.put(mark, 0)
		}
		for i := range len(p.text) {
			if p.text[i] == ' ' {
				w.cut(i, i+1)
				w.put(mark, i)
			}
		}
		cutWords(w.finish(), emit)
	}, err
}
