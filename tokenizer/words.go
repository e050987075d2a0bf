package tokenizer

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The commonest patterns match every character, and are written out here because a
// regular-expression engine would take several times as long as all the rest.
const (
	gpt2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+` + spaceEnding
	beforeDigits  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|`
	afterDigits   = `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+` + spaceEnding
	llama3Pattern = beforeDigits + `\p{N}{1,3}` + afterDigits
	qwen2Pattern  = beforeDigits + `\p{N}` + afterDigits
)

var knownPatterns = map[string]finder{
	gpt2Pattern:   func(text string) (int, int) { return 0, gpt2Word(text) },
	llama3Pattern: func(text string) (int, int) { return 0, llama3Word(text, 3) },
	qwen2Pattern:  func(text string) (int, int) { return 0, llama3Word(text, 1) },
}

var contractions = [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}

// gpt2Word returns the size of the first word of text.
func gpt2Word(text string) int {
	if text[0] == '\'' {
		for _, contraction := range contractions {
			if strings.HasPrefix(text, contraction) {
				return len(contraction)
			}
		}
	}
	start := 0
	if text[0] == ' ' && len(text) > 1 {
		start = 1
	}
	first, _ := utf8.DecodeRuneInString(text[start:])
	kind := classOf(first)
	for i, r := range text[start:] {
		if classOf(r) == kind {
			continue
		}
		if kind == space {
			return spareLastSpace(text[:start+i])
		}
		return start + i
	}
	return len(text)
}

// spareLastSpace returns how much of a run of white space `\s+(?!\S)|\s+` takes
// when a word follows: all but the last character, unless that is the only one.
func spareLastSpace(run string) int {
	if _, size := utf8.DecodeLastRuneInString(run); size < len(run) {
		return len(run) - size
	}
	return len(run)
}

// llama3Word is gpt2Word for the pattern of Llama 3, with at most digits in a number.
func llama3Word(text string, digits int) int {
	if text[0] == '\'' {
		for _, contraction := range contractions {
			// The long s, U+017F, has two bytes and folds to s.
			for size := len(contraction); size <= min(3, len(text)); size++ {
				if strings.EqualFold(text[:size], contraction) {
					return size
				}
			}
		}
	}
	first, size := utf8.DecodeRuneInString(text)
	kind := classOf(first)
	if kind == number {
		return skipClass(text, 0, number, digits)
	}
	if end := skipClass(text, size, letter, math.MaxInt); kind == letter || end > size && first != '\r' && first != '\n' {
		return end
	}
	if kind == other || first == ' ' {
		if end := skipClass(text, size, other, math.MaxInt); kind == other || end > size {
			return len(text) - len(strings.TrimLeft(text[end:], "\r\n"))
		}
	}
	run := text[:skipClass(text, size, space, math.MaxInt)]
	if last := strings.LastIndexAny(run, "\r\n"); last >= 0 {
		return last + 1
	} else if len(run) == len(text) {
		return len(run)
	}
	return spareLastSpace(run)
}

// skipClass returns the offset after at most count characters of one class, from start on.
func skipClass(text string, start int, kind class, count int) int {
	for i, r := range text[start:] {
		if count--; count < 0 || classOf(r) != kind {
			return start + i
		}
	}
	return len(text)
}

// findWord is the pattern `\w+|[^\w\s]+`.
func findWord(text string) (start, end int) {
	start = len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace))
	first, _ := utf8.DecodeRuneInString(text[start:])
	inWord := isWordCharacter(first)
	for i, r := range text[start:] {
		if unicode.IsSpace(r) || isWordCharacter(r) != inWord {
			return start, start + i
		}
	}
	return start, len(text)
}
