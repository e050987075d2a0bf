package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
	"github.com/go-json-experiment/json/jsontext"
)

const maxJSONDepth = 128

// FromJSON reads a value as Python's json.loads does, so objects keep their order.
func FromJSON(data []byte) (jinja.Value, error) {
	if len(data) > MaxValueBytes/2 {
		return value{}, fmt.Errorf("it has %d bytes, and the limit is %d", len(data), MaxValueBytes/2)
	}
	d := jsontext.NewDecoder(bytes.NewReader(data))
	v, err := readJSON(d)
	if err != nil {
		return v, err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return v, errors.New("there is more after the JSON's end")
	}
	return v, nil
}

func readJSON(d *jsontext.Decoder) (v value, err error) {
	token, err := d.ReadToken()
	if err != nil {
		return v, err
	}
	kind := token.Kind()
	switch kind {
	case 'n':
		return jinja.None(), nil
	case 't', 'f':
		return jinja.NewBool(token.Bool()), nil
	case '"':
		return jinja.NewString(token.String()), nil
	case '0':
		return parseNumber(token.String()), nil
	}
	if d.StackDepth() > maxJSONDepth {
		return v, fmt.Errorf("it is nested more than %d deep", maxJSONDepth)
	}
	var items []value
	for d.PeekKind() != ']' && d.PeekKind() != '}' {
		if v, err = readJSON(d); err != nil {
			return v, err
		}
		items = append(items, v)
	}
	if _, err = d.ReadToken(); err != nil || kind == '[' {
		return jinja.NewList(items), err
	}
	v = jinja.NewDict()
	for pair := range slices.Chunk(items, 2) {
		v.AsDict().Set(pair[0].AsString(), pair[1])
	}
	return v, nil
}

func parseNumber(s string) value {
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return jinja.NewInt(n)
	} else if !strings.ContainsAny(s, ".eE") {
		// The library has no such integer. A function prints as its name, which keeps the digits.
		return jinja.NewCallable(s, nil)
	}
	f, _ := strconv.ParseFloat(s, 64) // one that is too large is infinite, as in Python
	return jinja.NewFloat(f)
}

// str is Python's str.
func (r *run) str(v value) string {
	if v.IsString() {
		return v.AsString()
	} else if v.IsUndefined() {
		return ""
	}
	p := printer{run: r, comma: ", ", colon: ": "}
	p.print(r.use(v, 1), "")
	return p.out.String()
}

// A printer writes values as Python's repr or json.dumps does.
type printer struct {
	*run
	out                         strings.Builder
	json, ascii, sorts, indents bool
	indent, comma, colon        string
}

// toJSON is transformers' tojson, which keeps the order of keys and does not escape HTML.
func (r *run) toJSON(v value, a arguments) value {
	p := printer{run: r, json: true, ascii: a.get(0, "ensure_ascii").IsTruthy(), sorts: a.get(3, "sort_keys").IsTruthy(), comma: ", ", colon: ": "}
	if indent := a.get(1, "indent"); given(indent) {
		if !indent.IsString() {
			indent = r.product(jinja.NewString(" "), "*", indent)
		}
		p.indents, p.indent, p.comma = true, indent.AsString(), ","
	}
	if separators := a.get(2, "separators"); given(separators) {
		p.comma, p.colon = separators.AsList().Get(0).AsString(), separators.AsList().Get(1).AsString()
	}
	p.print(v, "\n")
	return jinja.NewString(p.out.String())
}

func (p *printer) write(text string) {
	p.spend(len(text), 1)
	checkSize(p.out.Len() + len(text))
	p.out.WriteString(text)
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// print writes v on a line that starts with margin.
func (p *printer) print(v value, margin string) {
	switch p.step(1); {
	case v.IsNone():
		p.write(choose(p.json, "null", "None"))
	case v.IsBool() && p.json:
		p.write(strconv.FormatBool(v.AsBool()))
	case v.IsFloat():
		p.write(formatFloat(v.AsFloat(), p.json))
	case v.IsString():
		p.quote(p.plain(v.AsString()))
	case v.IsCallable():
		p.write(v.AsCallable().Name)
	case v.IsList():
		p.group("[]", v.AsList().Len(), margin, func(i int, margin string) { p.print(v.AsList().Get(i), margin) })
	case v.IsDict():
		keys := v.AsDict().Keys
		if p.sorts {
			keys = slices.Sorted(slices.Values(keys))
		}
		p.group("{}", len(keys), margin, func(i int, margin string) {
			p.quote(p.plain(keys[i]))
			p.write(p.colon)
			p.print(v.AsDict().Data[keys[i]], margin)
		})
	case v.IsUndefined() && p.json:
		failf("it gives tojson a value that is undefined")
	default:
		p.write(v.String())
	}
}

func (p *printer) group(brackets string, n int, margin string, each func(i int, margin string)) {
	p.write(brackets[:1])
	p.spend(len(margin)+len(p.indent), 1)
	inner := margin + p.indent
	for i := range n {
		p.write(choose(i > 0, p.comma, ""))
		p.write(choose(p.indents, inner, ""))
		each(i, inner)
	}
	p.write(choose(p.indents && n > 0, margin, ""))
	p.write(brackets[1:])
}

func (p *printer) quote(s string) {
	p.step(len(s) / 16)
	mark := choose(p.json || strings.Contains(s, "'") && !strings.Contains(s, `"`), '"', '\'')
	out := append(make([]byte, 0, len(s)+2), byte(mark))
	for _, c := range s {
		switch short := strings.IndexRune(choose(p.json, "\n\r\t\b\f", "\n\r\t"), c); {
		case c == mark || c == '\\':
			out = append(out, '\\', byte(c))
		case short >= 0:
			out = append(out, '\\', "nrtbf"[short])
		case p.json && (c < ' ' || p.ascii && c > '~'):
			for _, unit := range utf16.AppendRune(nil, c) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		case !p.json && !unicode.IsPrint(c):
			out = fmt.Appendf(out, choose(c <= 0xff, `\x%02x`, choose(c <= 0xffff, `\u%04x`, `\U%08x`)), c)
		default:
			out = append(out, string(c)...)
		}
	}
	p.write(string(append(out, byte(mark))))
}

func formatFloat(f float64, json bool) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return choose(json, "NaN", "nan")
	case math.IsInf(f, 0):
		return choose(f < 0, "-", "") + choose(json, "Infinity", "inf")
	case size != 0 && size < 1e-4 || size >= 1e16:
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64) + choose(f == math.Trunc(f), ".0", "")
}
