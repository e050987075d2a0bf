package sandbox

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// This file finds the operands in a tag and wraps them. The library parses what lies between them.

func helper(name string, args ...string) string {
	return reserved + name + "(" + strings.Join(args, ", ") + ")"
}

func (r *rewriter) peek(i int) string {
	if i >= len(r.tokens) {
		return ""
	}
	return r.tokens[i].text
}

func (r *rewriter) take() string {
	text := r.peek(0)
	r.tokens = r.tokens[min(1, len(r.tokens)):]
	return text
}

func (r *rewriter) accept(text string) bool { return r.peek(0) == text && r.take() == text }

func oneOf(text string, choices ...string) bool { return slices.Contains(choices, text) }

func isString(text string) bool { return text != "" && (text[0] == '\'' || text[0] == '"') }

func isName(text string) bool {
	return text != "" && (text[0] == '_' || text[0] < 0x80 && (unicode.IsLetter(rune(text[0])) || unicode.IsDigit(rune(text[0]))))
}

func startsOperand(text string) bool {
	return isString(text) || oneOf(text, "(", "[", "{") || isName(text) && !oneOf(text, "and", "or", "not", "in", "is", "if", "else")
}

// whole rewrites the rest of the tag.
func (r *rewriter) whole() string { return r.group("") }

func (r *rewriter) group(closer string) string {
	if r.nesting++; r.nesting > maxNesting {
		r.failf("it nests brackets too deeply: the limit is %d levels", maxNesting)
	}
	out := r.expression()
	if found := r.take(); found != closer {
		r.failf("the brackets do not match")
	}
	r.nesting--
	return out
}

// expression rewrites up to a closing bracket, or one of the given words.
func (r *rewriter) expression(until ...string) string {
	var out []string
	for before := ""; !oneOf(r.peek(0), "", ")", "]", "}") && !oneOf(r.peek(0), until...); {
		switch word := r.peek(0); {
		case isName(word) && r.peek(1) == "=":
			out = append(out, r.take())
		case startsOperand(word):
			operand, after := r.product(), r.peek(0)
			if before == "~" || after == "~" {
				operand = helper("string", operand)
			}
			if oneOf(before, "==", "!=", "in") || oneOf(after, "==", "!=", "in", "not") {
				operand = helper("plain", operand)
			}
			if startsOperand(after) {
				r.failf("%.40q is unexpected", after)
			}
			out, before = append(out, operand), ""
		case oneOf(word, "and", "or", "not", "in", "if", "else", "+", "-", "~", "==", "!=", "<", ">", "<=", ">=", "=", ",", ":"):
			before = r.take()
			out = append(out, before)
		default:
			r.failf("%.40q is unexpected, or not supported", word)
		}
	}
	return strings.Join(out, " ")
}

// product takes over the operators that bind most tightly, since * can repeat a text.
func (r *rewriter) product() string {
	out := r.operand()
	for oneOf(r.peek(0), "*", "/", "//", "%") {
		operator, sign := r.take(), ""
		if r.accept("-") {
			sign = "-"
		}
		out = helper("product", out, strconv.Quote(operator), sign+r.operand())
	}
	return out
}

func (r *rewriter) use(operand string) string { return helper("use", operand, strconv.Itoa(r.passes)) }

func (r *rewriter) operand() string {
	out := r.atom()
	for {
		switch {
		case r.accept("."):
			out = r.attribute(out)
		case r.accept("["):
			out = r.subscript(out)
		case r.accept("("):
			out = helper("call", out, r.group(")"))
		case r.accept("|"):
			name := r.name()
			out = helper("filter", out, strconv.Quote(name), r.arguments())
		case r.accept("is"):
			out = r.test(out)
		default:
			return r.use(out)
		}
	}
}

func (r *rewriter) name() string {
	if !isName(r.peek(0)) {
		r.failf("a name is missing before %.40q", r.peek(0))
	}
	return r.take()
}

func (r *rewriter) arguments() string {
	if !r.accept("(") {
		return ""
	}
	return r.group(")")
}

func (r *rewriter) atom() string {
	if isString(r.peek(0)) {
		var text, rest string
		for isString(r.peek(0)) {
			rest = r.tokens[0].rest
			text += unquote(r.take())
		}
		return r.literal(r.mark(text, rest))
	}
	if i := slices.Index([]string{"(", "[", "{"}, r.peek(0)); i >= 0 {
		closer := ")]}"[i : i+1]
		return r.take() + " " + r.group(closer) + " " + closer + " "
	}
	name := r.name()
	if i := slices.Index(r.pair, name); i >= 0 {
		return helper("item", r.pair[1], strconv.Itoa(i))
	}
	return name
}

// unquote keeps an unknown escape as it is, as Python does.
func unquote(quoted string) string {
	var b strings.Builder
	for s := quoted[1 : len(quoted)-1]; s != ""; {
		c, _, rest, err := strconv.UnquoteChar(s, 0)
		switch {
		case err == nil:
			b.WriteRune(c)
			s = rest
		case oneOf(s[1:2], "'", `"`, "\n"):
			b.WriteString(strings.TrimSpace(s[1:2]))
			s = s[2:]
		default:
			b.WriteByte('\\')
			s = s[1:]
		}
	}
	return b.String()
}

// attribute never lets the library look up a method, since some of those could not be guarded.
func (r *rewriter) attribute(of string) string {
	name := r.name()
	if r.peek(0) == "(" {
		return helper("method", of, strconv.Quote(name), r.arguments())
	}
	if _, err := strconv.Atoi(name); err != nil {
		name = strconv.Quote(name)
	}
	return helper("item", of, name)
}

func (r *rewriter) subscript(of string) string {
	if r.nesting++; r.nesting > maxNesting {
		r.failf("it nests brackets too deeply: the limit is %d levels", maxNesting)
	}
	parts := []string{r.expression(":")}
	for r.accept(":") {
		parts = append(parts, r.expression(":"))
	}
	if r.nesting--; !r.accept("]") {
		r.failf("the brackets do not match")
	}
	if len(parts) == 1 {
		return helper("item", of, parts[0])
	}
	for i, part := range parts {
		if part != "" {
			parts[i] = helper("bound", part)
		}
	}
	return r.use(of) + "[" + strings.Join(parts, ":") + "]"
}

func (r *rewriter) test(of string) string {
	not := ""
	if r.accept("not") {
		not = "not "
	}
	name := r.name()
	args := r.arguments()
	if args == "" && startsOperand(r.peek(0)) {
		args = r.use(r.atom())
	}
	switch name {
	case "sequence", "iterable": // in Jinja, a text, a mapping and an undefined value are both
		return "(" + not + helper("iterable", of) + ")"
	case "defined", "undefined", "none", "string", "mapping":
	default:
		of = r.use(of)
	}
	return "(" + of + " is " + not + name + "(" + args + "))"
}
