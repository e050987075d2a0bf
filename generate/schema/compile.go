package schema

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// keywords has those that are honoured, each with the types of value that it constrains.
var keywords = map[string]types{
	"properties": object, "required": object, "additionalProperties": object,
	"items": array, "prefixItems": array, "minItems": array, "maxItems": array,
	"minLength": str, "maxLength": str, "pattern": str, "format": str,
	"minimum": number, "maximum": number, "exclusiveMinimum": number, "exclusiveMaximum": number,
}

// wholes are the keywords that say all there is to say of a value, but for its type.
var wholes = []string{"$ref", "const", "enum", "anyOf", "oneOf", "allOf"}

// annotations constrain nothing.
var annotations = strings.Fields(`$schema $comment $defs definitions title description default examples example deprecated
	readOnly writeOnly discriminator`)

// A compiler translates a schema into the set of texts that may be generated. Those all validate,
// but are not all that would: see the package's comment. It keeps its first error.
type compiler struct {
	*builder
	root        *node
	space       *expr
	definitions map[use]*definition
	uses        []use // in the order in which they were met
	patterns    map[string]*expr
	err         error
}

// A use is a schema that is referred to, with the types that the referrer allows. No node means any value.
type use struct {
	*node
	allowed types
}

func compile(root *node) (*Schema, error) {
	c := &compiler{builder: newBuilder(empty.id), root: root, definitions: map[use]*definition{}, patterns: map[string]*expr{}}
	// A model that could write any amount of white space sometimes never stops.
	indent := c.repeat(c.either(c.literal(" "), c.literal("\t")), 0, 40)
	c.space = c.either(empty, c.literal(" "), c.sequence(c.literal("\n"), indent))
	start := c.sequence(c.space, c.reference(use{root, anyType}))
	for i := 0; i < len(c.uses) && c.err == nil; i++ {
		c.definitions[c.uses[i]].value = c.value(c.uses[i].node, c.uses[i].allowed)
	}
	if c.err == nil {
		c.checkRecursion()
	}
	if c.err != nil {
		return nil, c.err
	}
	return &Schema{source: root.raw, start: start, lastID: c.lastID, character: c.character}, nil
}

func (c *compiler) fail(n *node, format string, args ...any) *expr {
	if c.err == nil {
		c.err = fmt.Errorf("the schema at %s: %w", n.path, fmt.Errorf(format, args...))
	}
	return nothing
}

func (c *compiler) unsupported(n *node, format string, args ...any) *expr {
	return c.fail(n, "%s: %w", fmt.Sprintf(format, args...), errors.ErrUnsupported)
}

// member returns a keyword's value, or nil if the schema lacks it or it is not of the given kind.
func (c *compiler) member(n *node, keyword string, kind jsontext.Kind) *node {
	m := n.members[keyword]
	if m != nil && m.kind != kind {
		c.fail(m, "it must be a JSON %s", map[jsontext.Kind]string{'{': "object", '[': "array", '"': "string", '0': "number"}[kind])
		return nil
	}
	return m
}

func (c *compiler) list(n *node, keyword string) []*node {
	if m := c.member(n, keyword, '['); m != nil {
		return m.items
	}
	return nil
}

func (c *compiler) count(n *node, keyword string, otherwise int) int {
	m := c.member(n, keyword, '0')
	if m == nil {
		return otherwise
	}
	v, _ := strconv.ParseFloat(m.text, 64)
	if v < 0 || v != math.Floor(v) {
		c.fail(m, "it must be a whole number that is not negative")
		return otherwise
	}
	return int(min(v, math.MaxInt32))
}

func (c *compiler) reference(u use) *expr {
	if c.definitions[u] == nil {
		c.definitions[u], c.uses = new(definition), append(c.uses, u)
	}
	return c.make(shape{kind: kindReference, target: c.definitions[u]}, false)
}

// inner is value for a property or an item, whose schema may be left out.
func (c *compiler) inner(n *node) *expr {
	if n == nil {
		return c.reference(use{nil, anyType})
	}
	return c.value(n, anyType)
}

func (c *compiler) declaredTypes(n *node) (declared types) {
	m := n.members["type"]
	if m == nil {
		return anyType
	}
	names := []*node{m}
	if m.kind == '[' {
		names = m.items
	}
	for _, name := range names {
		if declared |= typeNames[name.text]; name.kind != '"' || typeNames[name.text] == 0 {
			c.fail(name, "%.40s is not a type", name.raw)
		}
	}
	return declared
}

func (c *compiler) value(n *node, allowed types) *expr {
	switch {
	case c.err != nil || n != nil && n.kind == 'f':
		return nothing
	case n == nil || n.kind == 't':
		n = &node{kind: '{'}
	case n.kind != '{':
		return c.fail(n, "a schema must be an object, true or false")
	}
	if len(c.made) > maxStates || c.work > maxWork {
		return c.fail(n, "it is too complex")
	}
	allowed &= c.declaredTypes(n)
	whole := slices.IndexFunc(wholes, func(keyword string) bool { return n.members[keyword] != nil })
	var constrained types
	for _, keyword := range n.keys {
		switch m := n.members[keyword]; {
		case keyword == "type", slices.Contains(annotations, keyword), strings.HasPrefix(keyword, "x-"),
			keyword == "$id" && n == c.root, keyword == "uniqueItems" && m.kind == 'f', whole >= 0 && keyword == wholes[whole]:
		case whole >= 0 && wholes[whole] == "const" && keyword == "enum" &&
			slices.ContainsFunc(m.items, func(item *node) bool { return item.compact() == n.members["const"].compact() }):
		case keywords[keyword] == 0 && !slices.Contains(wholes, keyword):
			return c.unsupported(n, "the keyword %.80q", keyword)
		case whole >= 0:
			return c.unsupported(n, "the keyword %q beside %q", keyword, wholes[whole])
		}
		constrained |= keywords[keyword]
	}
	if whole >= 0 {
		return c.whole(n, wholes[whole], allowed)
	}
	// Whoever lists properties and no type means an object, although anything else would validate.
	if n.members["type"] == nil && allowed&constrained != 0 {
		allowed &= constrained
	}
	return c.ofTypes(n, allowed)
}

func (c *compiler) ofTypes(n *node, allowed types) *expr {
	var choices []*expr
	if allowed&null != 0 {
		choices = append(choices, c.literal("null"))
	}
	if allowed&boolean != 0 {
		choices = append(choices, c.literal("true"), c.literal("false"))
	}
	if allowed&number != 0 {
		choices = append(choices, c.numbers(n, allowed&fraction == 0))
	}
	if allowed&str != 0 {
		choices = append(choices, c.strings(n))
	}
	if allowed&array != 0 {
		choices = append(choices, c.arrays(n))
	}
	if allowed&object != 0 {
		choices = append(choices, c.objects(n))
	}
	return c.either(choices...)
}

func (c *compiler) whole(n *node, keyword string, allowed types) *expr {
	var choices []*expr
	switch keyword {
	case "$ref":
		target := c.target(n)
		if target == nil {
			return c.unsupported(n, "$ref is %.200s, which is not a place in this schema", n.members[keyword].raw)
		}
		return c.reference(use{target, allowed})
	case "const", "enum":
		for _, v := range c.listed(n) {
			if typeOf(v)&allowed != 0 {
				choices = append(choices, c.literal(v.compact()))
			}
		}
	default:
		branches := c.list(n, keyword)
		if keyword == "allOf" && len(branches) != 1 {
			return c.unsupported(n, "allOf with %d schemas", len(branches))
		} else if keyword == "oneOf" && !c.exclusive(branches) {
			return c.unsupported(n, "oneOf whose schemas may overlap; use anyOf, or give each its own constant")
		}
		for _, branch := range branches {
			choices = append(choices, c.value(branch, allowed))
		}
	}
	return c.either(choices...)
}

func (c *compiler) target(n *node) *node {
	if m := n.members["$ref"]; m != nil && m.kind == '"' {
		return c.root.find(m.text)
	}
	return nil
}

// listed returns the only values that a schema allows, or nil if it lists none.
func (c *compiler) listed(n *node) []*node {
	if only := n.members["const"]; only != nil {
		return []*node{only}
	}
	return c.list(n, "enum")
}

func (c *compiler) numbers(n *node, integers bool) *expr {
	bound := func(inclusive, exclusive string, sign float64) float64 {
		tightest := math.Inf(1)
		for _, keyword := range []string{inclusive, exclusive} {
			if m := c.member(n, keyword, '0'); m != nil {
				v, _ := strconv.ParseFloat(m.text, 64)
				if v *= sign; keyword == exclusive {
					v = math.Nextafter(v, math.Inf(-1))
				}
				tightest = min(tightest, v)
			}
		}
		return tightest * sign
	}
	low, high := bound("minimum", "exclusiveMinimum", -1), bound("maximum", "exclusiveMaximum", 1)
	if math.IsInf(low, -1) && math.IsInf(high, 1) {
		return c.anyNumber(integers)
	}
	return c.number(newRange(low, high, integers), "")
}

func (c *compiler) strings(n *node) *expr {
	least, most := c.count(n, "minLength", 0), c.count(n, "maxLength", unbounded)
	inside, free := c.repeat(c.anyCharacter(), least, most), least == 0 && most == unbounded
	for _, keyword := range []string{"format", "pattern"} {
		m := c.member(n, keyword, '"')
		if m == nil {
			continue
		}
		pattern := m.text
		if keyword == "format" {
			if pattern = "^(" + formats[m.text] + ")$"; formats[m.text] == "" {
				return c.unsupported(m, "the format %.80q is not one of %s", m.text, strings.Join(slices.Sorted(maps.Keys(formats)), ", "))
			}
		}
		matching := c.patterns[pattern]
		if matching == nil {
			var err error
			if matching, err = c.pattern(pattern); err != nil {
				return c.unsupported(m, "the pattern cannot be followed: %.300v", err)
			}
			c.patterns[pattern] = matching
		}
		if free {
			inside, free = matching, false
		} else {
			inside = c.both(matching, inside)
		}
		if c.lost {
			return c.fail(m, "it is too complex to follow together with the string's other constraints")
		}
	}
	return c.sequence(c.literal(`"`), inside, c.literal(`"`))
}

// enclosed returns some elements between brackets, or none if that is allowed.
func (c *compiler) enclosed(open, end string, elements *expr, mayBeEmpty bool) *expr {
	if elements = c.sequence(elements, c.space); mayBeEmpty {
		elements = c.optional(elements)
	}
	return c.sequence(c.literal(open), c.space, elements, c.literal(end))
}

func (c *compiler) afterComma(e *expr) *expr { return c.sequence(c.literal(","), c.space, e) }

func (c *compiler) arrays(n *node) *expr {
	least, most := c.count(n, "minItems", 0), c.count(n, "maxItems", unbounded)
	prefix := c.list(n, "prefixItems")
	if len(prefix) > maxMembers {
		return c.fail(n, "it lists %d items, and the limit is %d", len(prefix), maxMembers)
	} else if most != unbounded {
		prefix = prefix[:min(len(prefix), most)]
	}
	if most == 0 || most != unbounded && least > most {
		return c.enclosed("[", "]", nothing, least == 0)
	}
	item := c.inner(n.members["items"])
	listed := []*expr{item}
	if len(prefix) > 0 {
		listed = nil
	}
	for _, p := range prefix {
		listed = append(listed, c.inner(p))
	}
	rest := c.repeat(c.afterComma(item), fewer(least, len(listed)), fewer(most, len(listed)))
	for i := len(listed) - 1; i > 0; i-- {
		if rest = c.sequence(c.afterComma(listed[i]), rest); i >= least {
			rest = c.optional(rest)
		}
	}
	return c.enclosed("[", "]", c.sequence(listed[0], rest), least == 0)
}

func (c *compiler) objects(n *node) *expr {
	member := func(name, value *expr) *expr { return c.sequence(name, c.literal(":"), c.space, value) }
	others, schemas, required := n.members["additionalProperties"], map[string]*node{}, map[string]bool{}
	var names []string
	if properties := c.member(n, "properties", '{'); properties != nil {
		names, schemas = slices.Clone(properties.keys), properties.members
	}
	for _, name := range c.list(n, "required") {
		if name.kind != '"' {
			return c.fail(name, "it must be a JSON string")
		} else if schemas[name.text] == nil && !required[name.text] {
			names = append(names, name.text)
		}
		required[name.text] = true
	}
	if len(names) > maxMembers {
		return c.fail(n, "it has %d properties, and the limit is %d", len(names), maxMembers)
	}
	if len(names) == 0 && (n.members["properties"] == nil || others != nil) {
		pair := member(c.strings(new(node)), c.inner(others))
		return c.enclosed("{", "}", c.sequence(pair, c.repeat(c.afterComma(pair), 0, unbounded)), true)
	}
	if others != nil {
		c.inner(others) // for its errors
	}
	// The first member has no comma, and may be any up to the first that is required.
	var firsts []*expr
	rest := empty
	for _, name := range slices.Backward(names) {
		schema := schemas[name]
		if schema == nil {
			schema = others
		}
		quoted, _ := jsontext.AppendQuote(nil, name) // it came from JSON
		m := member(c.literal(string(quoted)), c.inner(schema))
		if first := c.sequence(m, rest); required[name] {
			firsts, rest = []*expr{first}, c.afterComma(first)
		} else {
			firsts, rest = append(firsts, first), c.sequence(c.optional(c.afterComma(m)), rest)
		}
	}
	return c.enclosed("{", "}", c.either(firsts...), len(required) == 0)
}
