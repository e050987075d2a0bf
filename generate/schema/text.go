package schema

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// escapes has the short forms of the characters that a JSON string cannot hold as they are.
var escapes = map[rune]string{'"': `\"`, '\\': `\\`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// characters returns one character of a JSON string, from ranges that are given as pairs.
func (b *builder) characters(ranges ...rune) *expr {
	var choices []*expr
	for pair := range slices.Chunk(ranges, 2) {
		from, to := pair[0], pair[1]
		for r := from; r <= min(to, '\\'); r++ {
			if escape, ok := escapes[r]; ok {
				choices = append(choices, b.literal(escape))
			} else if r < ' ' {
				choices = append(choices, b.literal(fmt.Sprintf(`\u%04x`, r)))
			}
		}
		// Each of these has one length in UTF-8, and needs no escape.
		for _, plain := range [][2]rune{{' ', '!'}, {'#', '['}, {']', 0x7f}, {0x80, 0x7ff}, {0x800, 0xd7ff}, {0xe000, 0xffff}, {0x10000, unicode.MaxRune}} {
			if first, last := max(from, plain[0]), min(to, plain[1]); first <= last {
				choices = append(choices, b.between(utf8.AppendRune(nil, first), utf8.AppendRune(nil, last)))
			}
		}
	}
	return b.either(choices...)
}

// between returns the UTF-8 sequences from one to another of the same length.
func (b *builder) between(first, last []byte) *expr {
	rest := len(first) - 1
	if rest == 0 {
		return b.bytes(first[0], last[0])
	}
	starting := func(from, to byte, low, high []byte) *expr {
		if from > to {
			return nothing
		}
		return b.sequence(b.bytes(from, to), b.between(low, high))
	}
	if first[0] == last[0] {
		return starting(first[0], last[0], first[1:], last[1:])
	}
	lowest, highest := slices.Repeat([]byte{0x80}, rest), slices.Repeat([]byte{0xbf}, rest)
	return b.either(starting(first[0], first[0], first[1:], highest), starting(first[0]+1, last[0]-1, lowest, highest),
		starting(last[0], last[0], lowest, last[1:]))
}

// anyCharacter also has the escapes that a string does not need, since models write them.
func (b *builder) anyCharacter() *expr {
	if b.character != nil {
		return b.character
	}
	hex := func(lowest, highest byte) *expr {
		var digits []*expr
		for d := lowest; d <= highest; d++ {
			digits = append(digits, b.literal(fmt.Sprintf("%x", d)), b.literal(fmt.Sprintf("%X", d)))
		}
		return b.either(digits...)
	}
	all := hex(0, 15)
	escape := func(first, second *expr) *expr { return b.sequence(b.literal(`\u`), first, second, all, all) }
	b.character = b.either(b.characters(0, unicode.MaxRune), b.literal(`\/`),
		escape(b.either(hex(0, 12), hex(14, 15)), all), escape(hex(13, 13), hex(0, 7)),
		b.sequence(escape(hex(13, 13), hex(8, 11)), escape(hex(13, 13), hex(12, 15))))
	return b.character
}

const maxPatternBytes = 4 << 10

// pattern returns the insides of the strings in which a regular expression finds a match.
func (b *builder) pattern(text string) (*expr, error) {
	if len(text) > maxPatternBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(text), maxPatternBytes)
	}
	re, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	return b.regexp(re, true, true)
}

// regexp takes whether re is at the start and at the end of the pattern. There anything may
// come before or after it, unless it is anchored.
func (b *builder) regexp(re *syntax.Regexp, starts, ends bool) (*expr, error) {
	if b.work > maxWork {
		return nil, errors.New("it is too complex")
	}
	parts := make([]*expr, len(re.Sub))
	for i, sub := range re.Sub {
		whole, joined := re.Op == syntax.OpAlternate || re.Op == syntax.OpCapture, re.Op == syntax.OpConcat
		var err error
		if parts[i], err = b.regexp(sub, starts && (whole || joined && i == 0), ends && (whole || joined && i == len(parts)-1)); err != nil {
			return nil, err
		}
	}
	var e *expr
	switch re.Op {
	case syntax.OpAlternate, syntax.OpCapture:
		return b.either(parts...), nil
	case syntax.OpConcat:
		return b.sequence(parts...), nil
	case syntax.OpStar:
		e = b.repeat(parts[0], 0, unbounded)
	case syntax.OpPlus:
		e = b.repeat(parts[0], 1, unbounded)
	case syntax.OpQuest:
		e = b.optional(parts[0])
	case syntax.OpRepeat:
		e = b.repeat(parts[0], re.Min, re.Max)
	case syntax.OpLiteral:
		for _, r := range re.Rune {
			cases := []rune{r, r}
			if other := unicode.SimpleFold(r); re.Flags&syntax.FoldCase != 0 {
				cases = append(cases, other, other)
			}
			parts = append(parts, b.characters(cases...))
		}
		e = b.sequence(parts...)
	case syntax.OpCharClass:
		e = b.characters(re.Rune...)
	case syntax.OpAnyChar:
		e = b.anyCharacter()
	case syntax.OpAnyCharNotNL: // in JavaScript, which the standard follows, four characters end a line
		e = b.characters(0, '\n'-1, '\n'+1, '\r'-1, '\r'+1, 0x2027, 0x202a, unicode.MaxRune)
	case syntax.OpEmptyMatch:
		e = empty
	case syntax.OpNoMatch:
		e = nothing
	case syntax.OpBeginText, syntax.OpEndText:
		if re.Op == syntax.OpBeginText && starts {
			e, starts = empty, false
		} else if re.Op == syntax.OpEndText && ends {
			e, ends = empty, false
		}
	}
	if e == nil {
		return nil, errors.New(`it has a word boundary, or ^ or $ away from its ends`)
	}
	anything := b.repeat(b.anyCharacter(), 0, unbounded)
	if starts {
		e = b.sequence(anything, e)
	}
	if ends {
		e = b.sequence(e, anything)
	}
	return e, nil
}

const (
	leapYear  = `(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)`
	date      = `([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|` + leapYear + `-02-29)`
	clock     = `([01]\d|2[0-3]):[0-5]\d`
	timeOfDay = clock + `:[0-5]\d(\.\d{1,9})?(Z|[+-]` + clock + `)`
	octet     = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	label     = `[a-zA-Z0-9]([a-zA-Z0-9-]{0,38}[a-zA-Z0-9])?`
	host      = label + `(\.` + label + `){0,5}`
	group     = `[0-9a-fA-F]{1,4}`
)

// formats has, for each value of "format", a pattern for the usual strings of that format.
var formats = map[string]string{
	"date":      date,
	"time":      timeOfDay,
	"date-time": date + "T" + timeOfDay,
	"duration":  `P(\d{1,6}W|\d{1,6}Y(\d{1,6}M(\d{1,6}D)?)?|\d{1,6}M(\d{1,6}D)?|\d{1,6}D|(\d{1,6}D)?T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S))`,
	"email":     `[\w+-]{1,20}(\.[\w+-]{1,20}){0,2}@` + label + `(\.` + label + `){1,3}`,
	"hostname":  host,
	"ipv4":      octet + `(\.` + octet + `){3}`,
	"ipv6":      group + `(:` + group + `){7}|(` + group + `(:` + group + `){0,3})?::(` + group + `(:` + group + `){0,2})?`,
	"uri":       `[a-z][a-z0-9]{0,15}://` + host + `(:\d{1,4})?([/?]([\w.~!$&'()*+,;=:@/?-]|%[0-9A-F]{2})*)?`,
	"uuid":      `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
}
