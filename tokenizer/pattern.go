package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

const (
	maxPatternBytes    = 16 << 10
	maxTranslatedBytes = 1 << 20

	// spaceEnding closes nearly every pattern in use, and is their only look-ahead.
	spaceEnding = `|\s+(?!\S)|\s+`

	whiteSpace = `\t-\r \x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}`
)

// A finder returns the first match in text, which is not empty, or else an empty range
// at the end of text.
type finder func(text string) (start, end int)

// eachPart reports, in order, the matches in p and the gaps between them, until its job fails.
func eachPart(find finder, p piece, report func(start, end int, matches bool)) {
	for at := 0; at < len(p.text) && p.job.err == nil; {
		start, end := find(p.text[at:])
		if start > 0 {
			report(at, at+start, false)
		}
		if end > start {
			report(at+start, at+end, true)
		}
		at += end
	}
}

func findText(want string) finder {
	return func(text string) (start, end int) {
		if start = strings.Index(text, want); start < 0 {
			return len(text), len(text)
		}
		return start, start + len(want)
	}
}

func findRune(is func(rune) bool) finder {
	return func(text string) (start, end int) {
		for i, r := range text {
			if is(r) {
				return i, i + utf8.RuneLen(r)
			}
		}
		return len(text), len(text)
	}
}

type patternSpec struct{ String, Regex string }

// build makes the finder of a step, which is Split or Replace.
func (s patternSpec) build(step string) (finder, error) {
	if find, ok := knownPatterns[s.Regex]; ok {
		return find, nil
	} else if s.Regex == "" && s.String == "" {
		return nil, fmt.Errorf("a %s step has no pattern", step)
	} else if s.Regex == "" {
		return findText(s.String), nil
	}
	p, err := compilePattern(s.Regex)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", step, err)
	}
	return p.find, nil
}

// A pattern is a regular expression. Files write it for Oniguruma; it runs on package
// regexp, where no pattern takes exponential time.
type pattern struct {
	re         *regexp.Regexp
	spaceGroup int // the group that stands for spaceEnding, or 0
}

func compilePattern(source string) (*pattern, error) {
	if len(source) > maxPatternBytes {
		return nil, unsupported("a pattern of more than %d bytes", maxPatternBytes)
	}
	body, endsInSpace := strings.CutSuffix(source, spaceEnding)
	if endsInSpace {
		body += `|(\s+)`
	}
	translated, refused := translatePattern(body)
	if refused != "" {
		return nil, unsupported("%#q in a pattern", refused)
	}
	if len(translated) > maxTranslatedBytes {
		return nil, unsupported("a pattern with so many character classes")
	}
	re, err := regexp.Compile(translated)
	if syntaxErr, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, unsupported("%#.20q in a pattern (%s)", syntaxErr.Expr, syntaxErr.Code)
	} else if err != nil {
		return nil, err
	}
	if re.MatchString("") {
		return nil, unsupported("a pattern that matches empty text")
	}
	p := &pattern{re: re}
	if endsInSpace {
		p.spaceGroup = re.NumSubexp()
	}
	return p, nil
}

func (p *pattern) find(text string) (start, end int) {
	m := p.re.FindStringSubmatchIndex(text)
	if m == nil {
		return len(text), len(text)
	}
	start, end = m[0], m[1]
	if p.spaceGroup > 0 && m[2*p.spaceGroup] >= 0 && end < len(text) {
		end = start + spareLastSpace(text[start:end])
	}
	return start, end
}

// patternToken cuts a pattern into the pieces whose meaning may differ between
// the two dialects.
var patternToken = regexp.MustCompile(`(?s)\\p\{\w+\}|\\x\{\w+\}|\\.|\[\^?\]?|\(\?[i:]:?|\(\?.|&&|\{,|\{\d+\}\?|.`)

// translatePattern spells out character classes, which package regexp would
// take as ASCII or from another Unicode version. It lets through only syntax
// that means the same in both dialects, and returns the first piece that does not.
func translatePattern(source string) (translated, refused string) {
	var out strings.Builder
	inClass := false
	for _, token := range patternToken.FindAllString(source, -1) {
		if out.Len() > maxTranslatedBytes {
			break
		}
		ranges := classRanges(token)
		switch {
		case ranges != "" && inClass:
			token = ranges
		case ranges != "":
			token = "[" + ranges + "]"
		case token == `\S` && !inClass:
			token = "[^" + whiteSpace + "]"
		case token[0] == '\\':
			if !portableEscape.MatchString(token) {
				return "", token
			}
		case inClass:
			if strings.Contains(token, "[") || token == "&&" || token == "(?]" || token == `(?\` {
				return "", token
			}
			inClass = token != "]"
		case token[0] == '[':
			inClass = true
		case token == "(?:", token == "(?i:":
		case token == "^", token == "$", strings.HasPrefix(token, "(?"), len(token) > 1 && token[0] == '{':
			return "", token
		}
		out.WriteString(token)
	}
	return out.String(), ""
}

var portableEscape = regexp.MustCompile(`^\\([fnrtv]|x\{\w+\}|[^0-9A-Za-z])$`)

// classRanges returns the inside of a bracket class that equals an escape such
// as \s or \p{L}, or "" for any other token.
func classRanges(token string) string {
	switch token {
	case `\s`:
		return whiteSpace
	case `\d`:
		token = `\p{Nd}`
	}
	name, ok := strings.CutPrefix(token, `\p{`)
	if !ok {
		return ""
	}
	var out strings.Builder
	for _, run := range categories().runs {
		if strings.HasPrefix(run.category, strings.TrimSuffix(name, "}")) {
			fmt.Fprintf(&out, `\x{%x}-\x{%x}`, run.first, run.last)
		}
	}
	return out.String()
}
