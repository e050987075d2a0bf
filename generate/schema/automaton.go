package schema

import (
	"errors"
	"slices"
	"weak"
)

// The automata of a vocabulary forget their states when those take maxKeptBytes, since the
// states of a counted string never recur. One token may take them to maxBytesAtOnce.
const maxKeptBytes, maxBytesAtOnce, exprBytes = 12 << 20, 48 << 20, 200

var errTooComplex = errors.New("the schema has too many ways to go on from here; simplify its patterns or its anyOf")

// An automaton has the states of one schema, which it makes as it meets them, and the tokens
// that each allows. All the schema's hooks share it, under the vocabulary's mutex.
type automaton struct {
	vocabulary *Vocabulary
	// character is the schema's expr for any character of a string.
	character *expr
	builder   *builder
	states    map[*expr]*state // nil once they are forgotten
	// bytes is the size of the states and their masks.
	bytes int
}

type state struct {
	expr    *expr
	next    [256]*state
	allowed tokenSet // nil until it is known
}

const stateBytes = 2304

// dead is the state from which no text can be finished.
var dead = &state{expr: nothing}

func (a *automaton) size() int {
	return a.bytes + (len(a.builder.made)+len(a.builder.derived)/4)*exprBytes
}

func (a *automaton) exhausted() bool { return a.size() > maxBytesAtOnce || a.builder.work > maxWork }

// forget leaves the exprs that hooks have reached usable, since later ones get higher ids.
func (a *automaton) forget() { a.builder, a.states, a.bytes = newBuilder(a.builder.lastID), nil, 0 }

// follow returns what may come after some more tokens, as an expr and as the next tokens.
func (a *automaton) follow(from *expr, tokens []int) (*expr, tokenSet, error) {
	v := a.vocabulary
	v.mu.Lock()
	defer v.mu.Unlock()
	if a.states == nil {
		a.states, v.automata = map[*expr]*state{nothing: dead}, append(v.automata, weak.Make(a))
	}
	before := a.size()
	defer func() {
		if a.exhausted() {
			v.bytes += maxKeptBytes // so that all is forgotten, since searches that were cut short left wrong states
		}
		v.count(a.size() - before)
	}()
	a.builder.work = 0
	at := a.state(from)
	for _, id := range tokens {
		for _, by := range v.texts[id] {
			at = a.step(at, by)
		}
	}
	if a.exhausted() {
		return nil, nil, errTooComplex
	} else if at == dead {
		return nil, nil, errors.New("schema: a token was chosen that the hook had hidden")
	}
	allowed, err := a.allowed(at)
	return at.expr, allowed, err
}

// count adds to the size of the automata, and keeps that within its limit.
func (v *Vocabulary) count(bytes int) {
	if v.bytes += bytes; v.bytes <= maxKeptBytes {
		return
	}
	for _, pointer := range v.automata {
		if a := pointer.Value(); a != nil {
			a.forget()
		}
	}
	v.automata, v.bytes = nil, 0
}

func (a *automaton) state(e *expr) *state {
	s := a.states[e]
	if s == nil {
		s = &state{expr: e}
		a.states[e], a.bytes = s, a.bytes+stateBytes
	}
	return s
}

func (a *automaton) step(from *state, by byte) *state {
	if from == dead {
		return dead
	}
	if from.next[by] == nil {
		from.next[by] = a.state(a.builder.derive(from.expr, by))
	}
	return from.next[by]
}

func (a *automaton) allowed(s *state) (tokenSet, error) {
	if s.allowed != nil {
		return s.allowed, nil
	}
	v := a.vocabulary
	room, known := a.room(s.expr)
	allowed := slices.Clone(v.plainUpTo[room])
	if !a.walk(&v.others, s, allowed) || !known && !a.walk(&v.plain, s, allowed) {
		return nil, errTooComplex
	}
	allowed[len(allowed)-1] &^= 1 << (len(v.texts) % 64)
	s.allowed, a.bytes = allowed, a.bytes+8*len(allowed)
	return allowed, nil
}

// room returns a length up to which e allows every plain token, and whether it allows no longer one.
func (a *automaton) room(e *expr) (characters int, exact bool) {
	if e.kind == kindAlternation {
		exact = true
		for _, choice := range e.choices {
			n, known := a.room(choice)
			characters, exact = max(characters, n), exact && known
		}
		return characters, exact || characters == longestPlain
	}
	switch {
	case e.kind != kindSequence || e.a.kind != kindRepeat || e.a.a != a.character:
		return 0, false
	case e.a.max == unbounded || e.a.max >= longestPlain:
		return longestPlain, true
	}
	next := e.b
	if next.kind == kindSequence {
		next = next.a
	}
	return e.a.max, next.kind == kindLiteral && needsEscape(next.text[0])
}

// walk adds the tokens of a trie that may follow a state. It reports whether that was within the limits.
func (a *automaton) walk(t *trie, from *state, allowed tokenSet) bool {
	nodes, path := t.nodes, make([]*state, t.depth+1)
	path[0] = from
	for i := 0; i < len(nodes); {
		n := &nodes[i]
		next := path[n.depth].next[n.by]
		if next == nil {
			if next = a.step(path[n.depth], n.by); a.exhausted() {
				return false
			}
		}
		if next == dead {
			i = int(n.skip)
			continue
		}
		allowed.add(n.token)
		path[n.depth+1], i = next, i+1
	}
	return true
}
