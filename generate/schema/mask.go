package schema

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/ebbml/ebb/tokenizer"
)

// A Vocabulary is a model's tokens, arranged for [Schema.Hook]. Make one for each model, and
// share it.
type Vocabulary struct {
	texts [][]byte // by id, and nil for a token that is never part of a JSON text
	ends  []int
	trie  []trieNode // in depth-first order
}

// A trieNode is a byte of one or more tokens.
type trieNode struct {
	by    byte
	depth uint16
	token int32 // that ends here, or -1
	skip  int32 // the first node that is not below this one
}

// NewVocabulary takes a model's tokenizer, and the tokens that end its texts.
func NewVocabulary(t *tokenizer.Tokenizer, endTokens []int) *Vocabulary {
	v := &Vocabulary{texts: make([][]byte, t.VocabSize()), ends: slices.Clone(endTokens)}
	var ids []int
	for id := range v.texts {
		if text := t.Bytes(id); len(text) > 0 && len(text) < math.MaxUint16 && !t.IsSpecial(id) && !slices.Contains(endTokens, id) {
			v.texts[id], ids = text, append(ids, id)
		}
	}
	slices.SortStableFunc(ids, func(a, b int) int { return bytes.Compare(v.texts[a], v.texts[b]) })
	var path []int // the nodes of the last token
	leave := func(depth int) {
		for _, at := range path[depth:] {
			v.trie[at].skip = int32(len(v.trie))
		}
		path = path[:depth]
	}
	for _, id := range ids {
		// The last byte always has a node of its own, since two tokens may have the same text.
		text, shared := v.texts[id], 0
		for shared < min(len(path), len(text)-1) && v.trie[path[shared]].by == text[shared] {
			shared++
		}
		for leave(shared); len(path) < len(text); {
			v.trie = append(v.trie, trieNode{by: text[len(path)], depth: uint16(len(path)), token: -1})
			path = append(path, len(v.trie)-1)
		}
		v.trie[len(v.trie)-1].token = int32(id)
	}
	leave(0)
	return v
}

// Hook returns a function for generate.Request.Hook, which serves one request. Before each
// token, it sets the logits of those that may not come next to -Inf.
func (s *Schema) Hook(v *Vocabulary) func(generated []int, logits []float32) error {
	if s == nil || s.start == nil || v == nil {
		return func([]int, []float32) error {
			return errors.New("schema: a hook needs a schema from Parse or For, and a vocabulary from NewVocabulary")
		}
	}
	m := &matcher{Vocabulary: v}
	m.restart(s.start, s.lastID)
	return m.mask
}

// A matcher follows one text through an automaton, whose states it makes as it meets them.
type matcher struct {
	*Vocabulary
	builder *builder
	states  map[*expr]*state
	size    int // of the states and their masks, in bytes
	current *state
	read    int // tokens
}

type state struct {
	expr    *expr
	next    [256]*state
	allowed []uint64 // a bit for each token, once that is known
}

// A matcher forgets its states when they take about this much, as those of a counted string never recur.
const maxMatcherBytes, stateBytes, exprBytes = 16 << 20, 2 << 10, 200

func (m *matcher) restart(at *expr, lastID int) {
	m.builder, m.states, m.size = newBuilder(lastID), map[*expr]*state{}, 0
	m.current = m.state(at)
}

func (m *matcher) state(e *expr) *state {
	s := m.states[e]
	if s == nil {
		s = &state{expr: e}
		m.states[e], m.size = s, m.size+stateBytes
	}
	return s
}

func (m *matcher) step(from *state, by byte) *state {
	if from.next[by] == nil {
		from.next[by] = m.state(m.builder.derive(from.expr, by))
	}
	return from.next[by]
}

func (m *matcher) used() int {
	return m.size + (len(m.builder.made)+len(m.builder.derived)/4)*exprBytes
}

var errTooComplex = errors.New("the schema has too many ways to go on from here; simplify its patterns or its anyOf")

func (m *matcher) allowed() ([]uint64, error) {
	if m.current.allowed != nil {
		return m.current.allowed, nil
	}
	allowed, path := make([]uint64, (len(m.texts)+63)/64), []*state{m.current}
	for i := 0; i < len(m.trie); {
		n := &m.trie[i]
		next := path[n.depth].next[n.by]
		if next == nil {
			if next = m.step(path[n.depth], n.by); m.used() > 8*maxMatcherBytes {
				return nil, errTooComplex
			}
		}
		if next.expr == nothing {
			i = int(n.skip)
			continue
		}
		if n.token >= 0 {
			allowed[n.token/64] |= 1 << (n.token % 64)
		}
		path, i = append(path[:n.depth+1], next), i+1
	}
	m.current.allowed, m.size = allowed, m.size+8*len(allowed)
	return allowed, nil
}

func (m *matcher) mask(generated []int, logits []float32) error {
	if len(generated) < m.read {
		return errors.New("schema: a hook serves one request, and this one has been used")
	}
	for _, id := range generated[m.read:] {
		if id < 0 || id >= len(m.texts) || m.texts[id] == nil {
			return fmt.Errorf("schema: token %d is not part of a JSON text", id)
		}
		for _, by := range m.texts[id] {
			m.current = m.step(m.current, by)
		}
	}
	if m.read = len(generated); m.used() > maxMatcherBytes {
		m.restart(m.current.expr, m.builder.lastID)
	}
	allowed, err := m.allowed()
	if err != nil {
		return err
	}
	hidden := float32(math.Inf(-1))
	hide := func(id int) {
		if !m.current.expr.nullable || !slices.Contains(m.ends, id) {
			logits[id] = hidden
		}
	}
	for first := 0; first < len(logits); first += 64 {
		forbidden := ^uint64(0)
		if first/64 < len(allowed) {
			forbidden = ^allowed[first/64]
		}
		for ; forbidden != 0; forbidden &= forbidden - 1 {
			if id := first + bits.TrailingZeros64(forbidden); id < len(logits) {
				hide(id)
			}
		}
	}
	return nil
}
