package sandbox

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// reserved starts the names that the rewritten source uses.
const reserved = "ebb__"

// A rewriter turns a template into one that has only tags, with the same line numbers. Texts
// and strings move to a table, since the library trims and unescapes them otherwise than Jinja.
type rewriter struct {
	*marker
	literals []jinja.Value
	out      []string
	blocks   []block
	line     int
	// tokens has what is left of the current tag, and passes is how often the tag may copy an operand.
	tokens          []token
	passes, nesting int
	// pair has a loop's two variables, within its filter. There the library gives the whole pair to the second.
	pair []string
}

// A block is an open statement.
type block struct {
	keyword string
	at      int      // in out
	sets    []string // the variables that a loop's body assigns
}

// A token's rest is the source after it.
type token struct{ text, rest string }

var (
	tagStart  = regexp.MustCompile(`\{[{%#][-+]?`)
	tagEnd    = regexp.MustCompile(`^[-+]?[%}]\}`)
	nextToken = regexp.MustCompile(`^(?s:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+\.\d+|\w+|[=!<>]=|//|\*\*|.)`)
	endRaw    = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)
)

func (r *rewriter) failf(format string, args ...any) {
	failf("line %d: %s", r.line+1, fmt.Sprintf(format, args...))
}

// template applies trim_blocks and lstrip_blocks, as transformers does.
func (r *rewriter) template(source string) string {
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	next, startsLine := tagStart, true
	for rest := source; ; {
		at := next.FindStringIndex(rest)
		if at == nil {
			r.text(rest, "")
			return strings.Join(r.out, "")
		}
		text, opener := rest[:at[0]], tagStart.FindString(rest[at[0]:])
		indent := strings.LastIndexByte(text, '\n') + 1
		if strings.HasSuffix(opener, "-") {
			text = strings.TrimRightFunc(text, unicode.IsSpace)
		} else if (opener == "{%" || opener == "{#") && (indent > 0 || startsLine) && strings.TrimSpace(text[indent:]) == "" {
			text = text[:indent]
		}
		r.text(text, rest[at[0]:])
		r.skip(rest[:at[0]])
		tag := rest[at[0]+len(opener):]
		closer, after := r.scan(opener, tag)
		if next = tagStart; opener[1] == '%' && r.peek(0) == "raw" {
			next = endRaw
		} else if opener[1] == '%' {
			r.statement()
		} else if opener[1] == '{' {
			r.out = append(r.out, "{{ "+helper("string", r.whole())+" }}")
		}
		if rest = after; closer[0] == '-' {
			rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		} else if closer == "%}" || closer == "#}" {
			rest = strings.TrimPrefix(rest, "\n")
		}
		tag = tag[:len(tag)-len(rest)]
		startsLine = strings.HasSuffix(tag, "\n")
		r.skip(tag)
	}
}

// skip keeps the lines of some source, inside a tag that prints nothing.
func (r *rewriter) skip(source string) {
	if n := strings.Count(source, "\n"); n > 0 {
		r.line += n
		// The library searches from each statement for the nearest text, so there is some, which the signs trim.
		r.out = append(r.out, "{#"+strings.Repeat("\n", n)+"-#} ")
	}
}

func (r *rewriter) text(text, rest string) {
	if text != "" {
		r.out = append(r.out, "{{ "+helper("use", r.literal(r.mark(text, rest)), "1")+" }}")
	}
}

func (r *rewriter) literal(text string) string {
	r.literals = append(r.literals, jinja.NewString(text))
	return fmt.Sprintf("%sliterals[%d]", reserved, len(r.literals)-1)
}

// scan reads the tokens of one tag.
func (r *rewriter) scan(opener, source string) (closer, rest string) {
	if opener[1] == '#' {
		comment, rest, closed := strings.Cut(source, "#}")
		if !closed {
			r.failf("a comment is not closed")
		}
		return comment[max(len(strings.TrimRight(comment, "-+")), len(comment)-1):] + "#}", rest
	}
	r.tokens = nil
	for braces, joins := 0, 0; ; {
		source = strings.TrimLeftFunc(source, unicode.IsSpace)
		if closer = tagEnd.FindString(source[:min(len(source), 3)]); closer != "" && braces == 0 {
			r.passes = 1 + joins/8
			return closer, source[len(closer):]
		}
		text := nextToken.FindString(source)
		switch {
		case text == "" || text == "'" || text == `"`:
			r.failf("a tag or a string is not closed")
		case len(r.tokens) == maxTagTokens:
			r.failf("a tag is too long, or nests too deeply: the limit is %d words and signs", maxTagTokens)
		case strings.HasPrefix(text, reserved) || strings.HasPrefix(text, "__") || len(text) > 256 && !isString(text):
			r.failf("the name %.40q is not allowed", text)
		case text == "{":
			braces++
		case text == "}":
			braces--
		case text == "+" || text == "~":
			joins++
		}
		source = source[len(text):]
		r.tokens = append(r.tokens, token{text, source})
	}
}

// tag writes a statement, and the text that ends the library's search for one.
func tag(words ...string) string { return "{% " + strings.Join(words, " ") + " -%} " }

// tick counts a step where there is no operand to count it.
var tick = "{{ " + helper("use", `""`, "0") + " }}"

func (r *rewriter) statement() {
	var out string
	switch keyword := r.take(); keyword {
	case "endraw":
	case "if":
		r.open(keyword)
		out = tag(keyword, r.whole())
	case "elif":
		out = tag(keyword, r.whole())
	case "for":
		r.open(keyword)
		names, items := r.names("in"), helper("list", r.expression("if"))
		if strings.Contains(names, ",") {
			r.pair = strings.Split(names, ",")
		}
		out, r.pair = tag("for", names, "in", items, r.whole())+tick, nil
	case "macro":
		r.open(keyword)
		out = r.macro()
	case "generation":
		r.open(keyword)
		out = tag(keyword)
	case "set":
		out = r.assignment()
	case "else", "break", "continue":
		out = tag(keyword)
	case "endif", "endfor", "endmacro", "endgeneration", "endset":
		r.close(keyword)
		out = tag(keyword) + tick
	default:
		r.failf("the statement %.40q is not supported", keyword)
	}
	if len(r.tokens) > 0 {
		r.failf("%.40q is unexpected", r.peek(0))
	}
	r.out = append(r.out, out)
}

// names returns the targets of a statement, and drops the word after them.
func (r *rewriter) names(until string) (names string) {
	for len(r.tokens) > 0 && r.peek(0) != until {
		if word := r.take(); isName(word) || word == "," || word == "." {
			names += word
		} else if word != "(" && word != ")" {
			r.failf("%.40q is unexpected", word)
		}
	}
	r.take()
	return names
}

// macro moves the defaults into the body, since the library cuts the parameters at every comma.
func (r *rewriter) macro() string {
	head, defaults := r.names("(")+"(", tick
	for !r.accept(")") {
		name := r.name()
		if head += name; r.accept("=") {
			defaults += tag("if", name, "is undefined") + tag("set", name, "=", r.expression(",")) + tag("endif")
		}
		if defaults += tick; r.accept(",") && r.peek(0) != ")" {
			head += ","
		}
	}
	return tag("macro", head+")") + defaults
}

func (r *rewriter) assignment() string {
	target := r.names("=")
	owner, _, isAttribute := strings.Cut(target, ".")
	for i := len(r.blocks) - 1; i >= 0 && !isAttribute && r.blocks[i].keyword != "macro"; i-- {
		if b := &r.blocks[i]; b.keyword == "for" {
			b.sets = append(b.sets, strings.Split(target, ",")...)
			break
		}
	}
	switch {
	case len(r.tokens) == 0 && isAttribute:
		r.failf("a block cannot be assigned to an attribute")
	case len(r.tokens) == 0:
		r.open("set")
		return tag("set", target)
	case isAttribute:
		return tag("set", target, "=", helper("store", owner, r.whole()))
	case !strings.Contains(target, ","):
		return tag("set", target, "=", r.whole())
	}
	out := tag("set", reserved+"tuple = (", r.whole(), ")")
	for i, name := range strings.Split(target, ",") {
		out += tag("set", name, fmt.Sprintf("= %stuple[%d]", reserved, i)) + tick
	}
	return out
}

func (r *rewriter) open(keyword string) {
	if len(r.blocks) == maxNesting {
		r.failf("it nests blocks too deeply: the limit is %d levels", maxNesting)
	}
	r.blocks = append(r.blocks, block{keyword: keyword, at: len(r.out)})
}

// close makes each iteration of a loop start from the variables outside it. The library would
// carry assignments over to the next.
func (r *rewriter) close(keyword string) {
	last := len(r.blocks) - 1
	if last < 0 || "end"+r.blocks[last].keyword != keyword {
		r.failf("%s is unexpected", keyword)
	}
	b := r.blocks[last]
	r.blocks = r.blocks[:last]
	slices.Sort(b.sets)
	var saves, resets strings.Builder
	targets, _, _ := strings.Cut(strings.TrimPrefix(r.out[b.at], "{% for "), " ")
	own := strings.Split(targets, ",")
	for _, name := range slices.Compact(b.sets) {
		if saved := fmt.Sprint(reserved, last, name); !slices.Contains(own, name) {
			saves.WriteString(tag("set", saved, "=", name) + tick)
			resets.WriteString(tag("set", name, "=", saved) + tick)
		}
	}
	r.out[b.at] = saves.String() + r.out[b.at] + resets.String()
}
