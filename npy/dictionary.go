package npy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// A parser reads the Python literal in a header. After its first error it sees
// only the end of the text, so every loop stops.
type parser struct {
	token, rest string
	err         error
}

func parseDictionary(text string) (Entry, error) {
	var e Entry
	p := parser{rest: text}
	p.next()
	seen := map[string]bool{}
	p.sequence("{", "}", func() {
		key := p.string()
		p.expect(":")
		if seen[key] {
			p.fail("it has the key %q twice", key)
		}
		seen[key] = true
		switch key {
		case "descr":
			e.Type = p.descr()
		case "fortran_order":
			if e.FortranOrder = p.accept("True"); !e.FortranOrder && !p.accept("False") {
				p.want("True or False")
			}
		case "shape":
			e.Shape = p.shape()
		default:
			p.fail("it has the unknown key %.40q", key)
		}
	})
	if p.token != "" {
		p.want("its end")
	}
	if len(seen) != 3 {
		p.fail("it needs descr, fortran_order and shape")
	}
	return e, p.err
}

// next returns the current token and moves on.
func (p *parser) next() string {
	token := p.token
	p.rest = strings.TrimLeft(p.rest, " \t\r\n")
	if n := tokenLength(p.rest); n <= len(p.rest) {
		p.token, p.rest = p.rest[:n], p.rest[n:]
	} else {
		p.fail("a string has no end")
	}
	return token
}

// tokenLength measures the string, punctuation mark or word that opens text. A
// string with no end is longer than text.
func tokenLength(text string) int {
	if text != "" && (text[0] == '\'' || text[0] == '"') {
		n := 1
		for ; n < len(text) && text[n] != text[0]; n++ {
			if text[n] == '\\' {
				n++
			}
		}
		return n + 1
	}
	if n := strings.IndexAny(text, "{}[](),:'\" \t\r\n"); n >= 0 {
		return max(n, 1)
	}
	return len(text)
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		*p = parser{err: fmt.Errorf("the header is damaged: "+format, args...)}
	}
}

func (p *parser) want(what string) { p.fail("it has %.40q in place of %s", p.token, what) }

func (p *parser) accept(token string) bool {
	found := p.token == token
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.want(strconv.Quote(token))
	}
}

func (p *parser) sequence(open, end string, item func()) {
	p.expect(open)
	for p.err == nil && !p.accept(end) {
		if item(); p.token != end {
			p.expect(",")
		}
	}
}

func (p *parser) string() string {
	p.accept("u") // Python 2's mark of a Unicode string
	if p.token == "" || p.token[0] != '\'' && p.token[0] != '"' {
		p.want("a string")
		return ""
	}
	quoted := p.next()
	return quoted[1 : len(quoted)-1]
}

// descr skips the list that describes a structured type.
func (p *parser) descr() string {
	if !p.accept("[") {
		return p.string()
	}
	for depth := 1; depth > 0 && p.err == nil; {
		switch p.next() {
		case "[":
			depth++
		case "]":
			depth--
		case "":
			p.want(`"]"`)
		}
	}
	return structured
}

func (p *parser) shape() []int {
	shape := []int{}
	p.sequence("(", ")", func() {
		// Python 2 marked long integers with an L.
		size, err := strconv.Atoi(strings.TrimSuffix(p.token, "L"))
		if err != nil || size < 0 {
			p.fail("%w: the size %.40q is not a whole number, is negative or overflows", ebb.ErrShape, p.token)
		}
		if shape = append(shape, size); len(shape) > tensorfile.MaxRank {
			p.fail("%w: it has more than %d axes", ebb.ErrShape, tensorfile.MaxRank)
		}
		p.next()
	})
	return shape
}
