package schema

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// An expr is a set of byte strings: a regular expression that may refer to itself. Its
// derivative by a byte is the set of what may follow that byte. So an expr is also the state of
// a parser, and since equal ones are made only once, states that recur are recognised.
type expr struct {
	shape
	id       int
	nullable bool    // whether it holds the empty string
	choices  []*expr // of an alternation, in order of id
	// starts has at least the bytes that its strings start with, so most derivatives are known at once.
	starts byteSet
}

type byteSet [4]uint64

func (s *byteSet) has(c byte) bool { return s[c>>6]&(1<<(c&63)) != 0 }

func (s *byteSet) add(from, to int) {
	for c := from; c <= to; c++ {
		s[c>>6] |= 1 << (c & 63)
	}
}

func (s *byteSet) join(other byteSet) {
	for i, word := range other {
		s[i] |= word
	}
}

// A shape is what makes an expr equal to another.
type shape struct {
	kind     kind
	a, b     *expr
	min, max int
	text     string
	target   *definition
	numbers  *numberRange
}

type kind uint8

const (
	kindNothing     kind = iota
	kindEmpty            // the empty string
	kindLiteral          // text
	kindBytes            // one byte from min to max
	kindSequence         // a, then b
	kindAlternation      // one of choices, whose ids are in text
	kindRepeat           // a, from min to max times
	kindBoth             // the strings that are in both a and b
	kindReference        // target
	kindNumber           // the rest of one of numbers, after text
)

// unbounded is a max with no limit.
const unbounded = -1

// A definition is a value that others refer to, perhaps from within it.
type definition struct {
	value *expr
}

var (
	nothing = &expr{shape: shape{kind: kindNothing}, id: 0}
	empty   = &expr{shape: shape{kind: kindEmpty}, id: 1, nullable: true}
)

// A builder makes exprs. Those of another builder can be used in it, if their ids are lower.
type builder struct {
	lastID    int
	made      map[shape]*expr
	derived   map[step]*expr
	viable    map[*expr]bool
	character *expr // what anyCharacter made
	// work counts the exprs that it has looked at. lost says that a search of canEnd was cut short.
	work int
	lost bool
}

// maxWork is the most for a schema, or for one token. It takes up to about half a second.
const maxWork = 5 << 20

type step struct {
	from *expr
	by   byte
}

func newBuilder(lastID int) *builder {
	return &builder{lastID: lastID, made: map[shape]*expr{}, derived: map[step]*expr{}, viable: map[*expr]bool{}}
}

func (b *builder) make(s shape, nullable bool) *expr {
	b.work++
	e := b.made[s]
	if e != nil {
		return e
	}
	b.lastID++
	e = &expr{shape: s, id: b.lastID, nullable: nullable}
	switch b.made[s] = e; s.kind {
	case kindLiteral:
		e.starts.add(int(s.text[0]), int(s.text[0]))
	case kindBytes:
		e.starts.add(s.min, s.max)
	case kindSequence, kindRepeat, kindBoth:
		if e.starts = s.a.starts; s.kind == kindSequence && s.a.nullable {
			e.starts.join(s.b.starts)
		}
	case kindNumber:
		e.starts.add('-', '9')
	case kindReference:
		e.starts.add('"', '{') // as any JSON value does
	}
	return e
}

func (b *builder) literal(text string) *expr {
	if text == "" {
		return empty
	}
	return b.make(shape{kind: kindLiteral, text: text}, false)
}

func (b *builder) bytes(from, to byte) *expr {
	return b.make(shape{kind: kindBytes, min: int(from), max: int(to)}, false)
}

// sequence keeps the first part of the result simple, so that a derivative looks at little of it.
func (b *builder) sequence(parts ...*expr) *expr {
	rest := empty
	for _, first := range slices.Backward(parts) {
		switch {
		case first == nothing:
			return nothing
		case first == empty:
		case rest == empty:
			rest = first
		case first.kind == kindSequence:
			rest = b.sequence(first.a, b.sequence(first.b, rest))
		default:
			rest = b.make(shape{kind: kindSequence, a: first, b: rest}, first.nullable && rest.nullable)
		}
	}
	return rest
}

func (b *builder) either(choices ...*expr) *expr {
	var flat []*expr
	for _, e := range choices {
		if e.kind == kindAlternation {
			flat = append(flat, e.choices...)
		} else if e != nothing {
			flat = append(flat, e)
		}
	}
	slices.SortFunc(flat, func(x, y *expr) int { return cmp.Compare(x.id, y.id) })
	switch flat = slices.Compact(flat); len(flat) {
	case 0:
		return nothing
	case 1:
		return flat[0]
	}
	var ids []byte
	for _, e := range flat {
		ids = binary.AppendUvarint(ids, uint64(e.id))
	}
	e := b.make(shape{kind: kindAlternation, text: string(ids)}, slices.ContainsFunc(flat, func(e *expr) bool { return e.nullable }))
	if b.work += len(flat); e.choices == nil {
		e.choices = flat
		for _, choice := range flat {
			e.starts.join(choice.starts)
		}
	}
	return e
}

func (b *builder) optional(e *expr) *expr { return b.either(empty, e) }

func (b *builder) repeat(e *expr, least, most int) *expr {
	if e.nullable {
		least = 0
	}
	switch {
	case most != unbounded && least > most, e == nothing && least > 0:
		return nothing
	case most == 0, e == nothing, e == empty:
		return empty
	}
	return b.make(shape{kind: kindRepeat, a: e, min: least, max: most}, least == 0)
}

// fewer lowers a bound on repeats.
func fewer(bound, by int) int {
	if bound == unbounded {
		return unbounded
	}
	return max(bound-by, 0)
}

func (b *builder) derive(e *expr, c byte) *expr {
	if !e.starts.has(c) {
		return nothing
	}
	switch b.work++; e.kind {
	case kindLiteral:
		return b.literal(e.text[1:])
	case kindBytes:
		return empty
	case kindSequence, kindAlternation:
		return b.deriveBranches(e, c)
	case kindRepeat:
		if d := b.derive(e.a, c); d != nothing {
			return b.sequence(d, b.repeat(e.a, fewer(e.min, 1), fewer(e.max, 1)))
		}
	case kindBoth:
		return b.both(b.derive(e.a, c), b.derive(e.b, c))
	case kindReference:
		return b.derive(e.target.value, c)
	case kindNumber:
		return b.number(e.numbers, e.text+string(rune(c)))
	}
	return nothing
}

// deriveBranches remembers its results, or branches that share parts would take exponential time.
func (b *builder) deriveBranches(e *expr, c byte) *expr {
	if e.kind == kindSequence && !e.a.nullable {
		return b.then(b.derive(e.a, c), e.b)
	}
	if d := b.derived[step{e, c}]; d != nil {
		return d
	}
	var branches []*expr
	for _, choice := range e.choices {
		if d := b.derive(choice, c); d != nothing {
			branches = append(branches, d)
		}
	}
	for rest := e; e.kind == kindSequence; rest = rest.b {
		if rest.kind != kindSequence || !rest.a.nullable {
			branches = append(branches, b.derive(rest, c))
			break
		}
		branches = append(branches, b.then(b.derive(rest.a, c), rest.b))
	}
	d := b.either(branches...)
	b.derived[step{e, c}] = d
	return d
}

func (b *builder) then(first, rest *expr) *expr {
	if first == nothing {
		return nothing
	}
	return b.sequence(first, rest)
}

// both is nothing unless some string is in x and y, so that a text never reaches a dead end.
func (b *builder) both(x, y *expr) *expr {
	if e := b.uncheckedBoth(x, y); e != nothing && b.canEnd(e) {
		return e
	}
	return nothing
}

func (b *builder) uncheckedBoth(x, y *expr) *expr {
	if x == nothing || y == nothing {
		return nothing
	}
	return b.make(shape{kind: kindBoth, a: x, b: y}, x.nullable && y.nullable)
}

// maxSearch is the most states in which canEnd looks. An end beyond them counts as none.
const maxSearch = 5000

// canEnd searches an intersection, breadth first, for a way to finish.
func (b *builder) canEnd(start *expr) bool {
	if viable, known := b.viable[start]; known {
		return viable
	}
	parents, queue := map[*expr]*expr{start: nil}, []*expr{start}
	for ; len(queue) > 0 && len(parents) < maxSearch && b.work <= maxWork; queue = queue[1:] {
		e := queue[0]
		if viable, known := b.viable[e]; viable || e.nullable {
			for ; e != nil; e = parents[e] {
				b.viable[e] = true
			}
			return true
		} else if known {
			continue
		}
		for c := range 256 {
			if x := b.derive(e.a, byte(c)); x != nothing {
				next := b.uncheckedBoth(x, b.derive(e.b, byte(c)))
				if _, seen := parents[next]; !seen && next != nothing {
					parents[next], queue = e, append(queue, next)
				}
			}
		}
	}
	b.viable[start], b.lost = false, b.lost || len(queue) > 0
	return false
}
