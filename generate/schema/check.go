package schema

import (
	"slices"
	"strconv"
)

// checkRecursion refuses a schema that starts with itself, and one that no finite value satisfies.
func (c *compiler) checkRecursion() {
	open, finite := map[*expr]bool{}, map[*expr]bool{}
	for _, u := range slices.Backward(c.uses) {
		if u.node != nil && startsWithItself(c.reference(u), open) {
			c.fail(u.node, "it refers to itself with no array or object in between")
			return
		}
	}
	// Each round finds the definitions that need only those found before.
	for round, found := 0, true; found && round < maxDepth; round++ {
		found = false
		infinite := map[*expr]bool{}
		for _, u := range slices.Backward(c.uses) {
			if e := c.reference(u); !finite[e] && isFinite(e.target.value, finite, infinite) {
				finite[e], found = true, true
			}
		}
	}
	for _, u := range slices.Backward(c.uses) {
		if u.node != nil && !finite[c.reference(u)] {
			c.fail(u.node, "no value satisfies it")
		}
	}
}

// startsWithItself marks the exprs that it is within as true in open, and those that it has left as false.
func startsWithItself(e *expr, open map[*expr]bool) bool {
	if within, seen := open[e]; seen {
		return within
	}
	starts := e.choices
	if e.kind == kindReference {
		starts = []*expr{e.target.value}
	}
	open[e] = true
	defer func() { open[e] = false }()
	return slices.ContainsFunc(starts, func(e *expr) bool { return startsWithItself(e, open) })
}

func isFinite(e *expr, finite, infinite map[*expr]bool) bool {
	if finite[e] || e.nullable {
		return true
	} else if infinite[e] || e.kind == kindReference || e == nothing {
		return false
	}
	is := true
	switch e.kind {
	case kindSequence:
		is = isFinite(e.a, finite, infinite) && isFinite(e.b, finite, infinite)
	case kindRepeat:
		is = isFinite(e.a, finite, infinite)
	case kindAlternation:
		is = slices.ContainsFunc(e.choices, func(e *expr) bool { return isFinite(e, finite, infinite) })
	}
	finite[e], infinite[e] = is, !is
	return is
}

// exclusive reports whether it is plain that no value satisfies two of the schemas.
func (c *compiler) exclusive(schemas []*node) bool {
	if len(schemas) > maxBranches {
		return false
	}
	outlines := make([]outline, len(schemas))
	for i, n := range schemas {
		outlines[i] = c.outline(n)
		if slices.ContainsFunc(outlines[:i], outlines[i].overlaps) {
			return false
		}
	}
	return true
}

// An outline is what tells a schema from others at a glance.
type outline struct {
	types types
	// values has the only values that the schema allows, under "", and the same for its
	// required properties, under a dot and their names.
	values map[string]map[string]bool
}

func (c *compiler) outline(n *node) outline {
	n = c.resolved(n)
	o := outline{c.declaredTypes(n), map[string]map[string]bool{}}
	note := func(place string, n *node) (listed types) {
		values := map[string]bool{}
		for _, v := range c.listed(c.resolved(n)) {
			text := string(v.kind) + v.text
			if f, err := strconv.ParseFloat(v.text, 64); err == nil && v.kind == '0' {
				text = strconv.FormatFloat(f+0, 'g', -1, 64)
			}
			values[text], o.values[place], listed = true, values, listed|typeOf(v)
		}
		return listed
	}
	if listed := note("", n); listed != 0 {
		o.types &= listed
	}
	for _, name := range c.list(n, "required") {
		if properties := n.members["properties"]; properties != nil && properties.members[name.text] != nil {
			note("."+name.text, properties.members[name.text])
		}
	}
	return o
}

func (c *compiler) resolved(n *node) *node {
	for i := 0; i < maxDepth && c.target(n) != nil; i++ {
		n = c.target(n)
	}
	return n
}

func (o outline) overlaps(other outline) bool {
	shared := o.types & other.types
	for place, values := range o.values {
		// Properties say nothing of the values that are not objects.
		if others := other.values[place]; others != nil && (place == "" || shared == object) && !intersects(values, others) {
			return false
		}
	}
	return shared != 0
}

func intersects(a, b map[string]bool) bool {
	for key := range a {
		if b[key] {
			return true
		}
	}
	return false
}
