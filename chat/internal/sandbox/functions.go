package sandbox

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"
)

type value = jinja.Value

type arguments struct {
	list  []value
	named map[string]value
}

// get returns an argument by its place or its name, or an undefined value.
func (a arguments) get(i int, name string) value {
	if i < len(a.list) {
		return a.list[i]
	}
	return a.named[name]
}

func (a arguments) from(i int) arguments { return arguments{a.list[i:], a.named} }

func given(v value) bool { return !v.IsUndefined() && !v.IsNone() }

func integer(v value, otherwise int) int {
	if !given(v) {
		return otherwise
	}
	return int(v.AsInt())
}

type function func(r *run, a arguments) value

func (r *run) bind(name string, f function) value {
	return jinja.NewCallable(name, func(list []value, named map[string]value) (value, error) { return f(r, arguments{list, named}), nil })
}

// helpers are what the rewritten source calls.
var helpers = map[string]function{
	"use":     func(r *run, a arguments) value { return r.use(a.list[0], int(a.list[1].AsInt())) },
	"store":   func(r *run, a arguments) value { return r.store(a.list[0], a.list[1]) },
	"call":    func(r *run, a arguments) value { return r.call(a.list[0], a.from(1)) },
	"item":    func(r *run, a arguments) value { return r.item(a.list[0], a.list[1]) },
	"list":    func(r *run, a arguments) value { return jinja.NewList(r.items(a.list[0])) },
	"string":  func(r *run, a arguments) value { return jinja.NewString(r.str(a.list[0])) },
	"plain":   func(r *run, a arguments) value { return r.unmarked(a.list[0]) },
	"product": func(r *run, a arguments) value { return r.product(a.list[0], a.list[1].AsString(), a.list[2]) },
	"method":  func(r *run, a arguments) value { return r.method(a.list[0], a.list[1].AsString(), a.from(2)) },
	"filter":  func(r *run, a arguments) value { return r.filter(a.list[0], a.list[1].AsString(), a.from(2)) },
	"iterable": func(_ *run, a arguments) value {
		v := a.list[0]
		return jinja.NewBool(v.IsList() || v.IsDict() || v.IsString() || v.IsUndefined())
	},
	// The library walks from one bound of a slice to the other, however short the list is.
	"bound": func(r *run, a arguments) value {
		n := max(-MaxValueBytes, min(a.list[0].AsInt(), MaxValueBytes))
		r.spend(int(max(n, -n)), 1)
		return jinja.NewInt(n)
	},
}

var globals = map[string]function{
	"raise_exception": func(r *run, a arguments) value {
		text := r.plain(r.str(a.get(0, "message")))
		panic(failure{Refusal(strings.ToValidUTF8(text[:min(len(text), 1000)], ""))})
	},
	"strftime_now": strftimeNow,
	"namespace": func(r *run, a arguments) value {
		namespace := newDict(r, a)
		r.namespaces[namespace.AsDict()] = true
		return namespace
	},
	"dict": newDict,
	"range": func(r *run, a arguments) value {
		start, stop, step := 0, integer(a.list[0], 0), integer(a.get(2, ""), 1)
		if len(a.list) > 1 {
			start, stop = stop, integer(a.list[1], 0)
		}
		count := math.Ceil((float64(stop) - float64(start)) / float64(step))
		if step == 0 || count > maxRange {
			failf("a range is too long: the limit is %d numbers", maxRange)
		}
		items := make([]value, int(max(count, 0)))
		r.spend(len(items), itemBytes)
		for i := range items {
			items[i] = jinja.NewInt(int64(start + i*step))
		}
		return jinja.NewList(items)
	},
}

// newDict sorts named arguments, since the library does not keep their order.
func newDict(r *run, a arguments) value {
	d := jinja.NewDict()
	r.spend(16, itemBytes)
	for _, other := range a.list {
		for _, key := range other.AsDict().Keys {
			d.AsDict().Set(key, other.AsDict().Data[key])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(a.named)) {
		d.AsDict().Set(key, a.named[key])
	}
	return d
}

func (r *run) unmarked(v value) value {
	if v.IsString() {
		return jinja.NewString(r.plain(v.AsString()))
	}
	if !v.IsList() {
		return v
	}
	items := slices.Clone(v.AsList().Items)
	for i, item := range items {
		items[i] = r.unmarked(item)
	}
	return jinja.NewList(items)
}

// items returns what a loop over v yields.
func (r *run) items(v value) []value {
	switch {
	case v.IsList():
		return v.AsList().Items
	case v.IsDict():
		return r.texts(v.AsDict().Keys)
	case v.IsString():
		checkSize(len(v.AsString()) * itemBytes)
		return r.texts(strings.Split(r.plain(v.AsString()), ""))
	}
	return nil
}

func (r *run) texts(texts []string) []value {
	r.spend(len(texts), itemBytes)
	return jinja.FromGoValue(texts).AsList().Items
}

func (r *run) item(of, key value) value {
	r.step(1)
	switch {
	case of.IsDict():
		return of.AsDict().Data[r.str(key)]
	case !key.IsInt():
	case of.IsString():
		runes := []rune(r.plain(r.use(of, 4).AsString()))
		if i := place(key, len(runes)); i >= 0 {
			return jinja.NewString(string(runes[i]))
		}
	case of.IsList():
		if i := place(key, of.AsList().Len()); i >= 0 {
			return of.AsList().Get(i)
		}
	}
	return jinja.Undefined()
}

// place returns the place that a Python index names, or less than 0.
func place(index value, length int) int {
	if i := int(index.AsInt()); i < 0 {
		return i + length
	} else if i < length {
		return i
	}
	return -1
}

func (r *run) product(a value, operator string, b value) value {
	switch {
	case operator == "*" && a.IsInt() && b.IsString():
		return r.product(b, operator, a)
	case operator == "*" && a.IsString():
		r.grow(integer(b, 0), len(a.AsString()))
		return jinja.NewString(strings.Repeat(a.AsString(), max(integer(b, 0), 0)))
	case a.IsString():
		failf("the operator %s is not supported on a text", operator)
	}
	x, y := number(a), number(b)
	if y == 0 && operator != "*" {
		failf("it divides by zero")
	}
	result := map[string]float64{"*": x * y, "/": x / y, "//": math.Floor(x / y), "%": x - y*math.Floor(x/y)}[operator]
	if operator == "/" || a.IsFloat() || b.IsFloat() || math.Abs(result) > 1<<53 {
		return jinja.NewFloat(result)
	}
	return jinja.NewInt(int64(result))
}

func number(v value) float64 {
	if v.IsInt() {
		return float64(v.AsInt())
	}
	return v.AsFloat()
}

// grow comes before a text gains count pieces of a size.
func (r *run) grow(count, size int) {
	checkSize(min(count, MaxValueBytes+1) * size)
	r.spend(count, size)
}

// isSpace is Python's, which has four separators more than Go's.
func isSpace(c rune) bool { return unicode.IsSpace(c) || c >= 0x1c && c <= 0x1f }

func (r *run) method(of value, name string, a arguments) value {
	if of.IsString() {
		return r.textMethod(r.use(of, 1).AsString(), name, a)
	}
	if !of.IsDict() {
		failf("the method %s is not supported on that value", name)
	}
	d, items := of.AsDict(), []value{}
	switch name {
	case "get":
		if v, ok := d.Get(r.str(a.list[0])); ok {
			return v
		} else if len(a.list) > 1 {
			return a.list[1]
		}
		return jinja.None()
	case "keys", "values", "items":
		for _, key := range r.items(r.use(of, 1)) {
			pair := []value{key, d.Data[key.AsString()]}
			items = append(items, map[string]value{"keys": pair[0], "values": pair[1], "items": jinja.NewList(pair)}[name])
		}
		return jinja.NewList(items)
	}
	if !d.Data[name].IsCallable() {
		failf("the method %s is not supported on a mapping", name)
	}
	return r.call(d.Data[name], a)
}

// textMethod searches as if there were no marks.
func (r *run) textMethod(s, name string, a arguments) value {
	first := a.get(0, "sep")
	needle := r.plain(r.str(first))
	switch name {
	case "strip", "lstrip", "rstrip":
		cut := isSpace
		if given(first) {
			r.spend(len(s)/16, len(needle))
			cut = func(c rune) bool { return strings.ContainsRune(needle, c) }
		}
		if name != "rstrip" {
			s = strings.TrimLeftFunc(s, cut)
		}
		if name != "lstrip" {
			s = strings.TrimRightFunc(s, cut)
		}
	case "startswith", "endswith":
		has, choices := strings.HasPrefix, []value{first}
		if name == "endswith" {
			has = strings.HasSuffix
		}
		if s = r.plain(s); first.IsList() {
			choices = first.AsList().Items
		}
		return jinja.NewBool(slices.ContainsFunc(choices, func(v value) bool { return has(s, r.plain(v.AsString())) }))
	case "split":
		n := integer(a.get(1, "maxsplit"), -1)
		if checkSize(strings.Count(s, cmp.Or(needle, " ")) * itemBytes); !given(first) && n < 0 {
			return jinja.NewList(r.texts(strings.FieldsFunc(s, isSpace)))
		} else if !given(first) || needle == "" {
			failf("split needs a separator here")
		}
		return jinja.NewList(r.texts(strings.SplitN(r.without(s, needle), needle, cmp.Or(min(n, len(s))+1, -1))))
	case "replace":
		with := r.str(a.list[1])
		r.grow(strings.Count(s, needle), len(with))
		s = strings.Replace(r.without(s, needle), needle, with, integer(a.get(2, "count"), -1))
	case "join":
		return r.join(r.items(first), s)
	case "format":
		return r.format(s, a)
	case "upper", "lower", "title", "capitalize":
		return r.filter(jinja.NewString(s), name, arguments{})
	default:
		failf("the method %s is not supported on a text", name)
	}
	return jinja.NewString(s)
}

func (r *run) join(items []value, separator string) value {
	r.grow(len(items), len(separator))
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = r.str(item)
	}
	return jinja.NewString(strings.Join(texts, separator))
}

var formatField = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)

// format fills in plain fields, and refuses those with a width or a conversion.
func (r *run) format(format string, a arguments) value {
	next, size := 0, 0
	r.step(len(format))
	return jinja.NewString(formatField.ReplaceAllStringFunc(format, func(spec string) string {
		name := strings.Trim(spec, "{}")
		i, err := strconv.ParseUint(name, 10, 16)
		switch {
		case oneOf(spec, "{{", "}}"):
			return spec[:1]
		case spec == "{}":
			i, next = uint64(next), next+1
		case err != nil:
			i = math.MaxInt32
		}
		v := a.get(int(i), name)
		if int(i) >= len(a.list) && v.IsUndefined() {
			failf("the field %.40q of a format has no value, or is not supported", spec)
		}
		text := r.str(v)
		size += len(text)
		checkSize(size)
		return text
	}))
}

var timeLayouts = map[string]string{
	"%Y": "2006", "%y": "06", "%m": "01", "%d": "02", "%e": "_2", "%j": "002", "%H": "15", "%I": "03", "%M": "04", "%S": "05", "%p": "PM",
	"%B": "January", "%b": "Jan", "%A": "Monday", "%a": "Mon", "%F": "2006-01-02", "%T": "15:04:05", "%-d": "2", "%-m": "1", "%-I": "3",
	"%Z": "", "%z": "", "%%": "%",
}

var timeField = regexp.MustCompile(`%-?.?`)

func strftimeNow(r *run, a arguments) value {
	format := a.get(0, "format").AsString()
	r.step(len(format))
	return jinja.NewString(timeField.ReplaceAllStringFunc(format, func(field string) string {
		layout, ok := timeLayouts[field]
		if !ok {
			failf("%s is not supported in strftime_now", field)
		}
		return r.now.Format(layout)
	}))
}
