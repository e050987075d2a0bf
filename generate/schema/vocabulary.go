package schema

import (
	"bytes"
	"math"
	"slices"
	"sync"
	"unicode/utf8"
	"weak"

	"github.com/ebbml/ebb/tokenizer"
)

// A Vocabulary is a model's tokens, arranged for [Schema.Hook]. Make one for each model, and
// share it.
type Vocabulary struct {
	texts [][]byte // by id, and nil for a token that is never part of a JSON text
	ends  []int
	// A plain token is up to longestPlain whole characters that a JSON string can hold as they
	// are. Most tokens are plain, and inside a string their length alone decides.
	plain, others trie
	// plainUpTo has, for each n, the plain tokens of at most n characters.
	plainUpTo [longestPlain + 1]tokenSet

	// mu guards the rest, and the automata themselves.
	mu sync.Mutex
	// automata has those that have states, which take about so many bytes together.
	automata []weak.Pointer[automaton]
	bytes    int
}

const longestPlain = 64

// A tokenSet has a bit for each token, and a spare one after those.
type tokenSet []uint64

func (s tokenSet) add(id int32) { s[id>>6] |= 1 << (id & 63) }

// NewVocabulary takes a model's tokenizer, and the tokens that end its texts.
func NewVocabulary(t *tokenizer.Tokenizer, endTokens []int) *Vocabulary {
	v := &Vocabulary{texts: make([][]byte, t.VocabSize()), ends: slices.Clone(endTokens)}
	for n := range v.plainUpTo {
		v.plainUpTo[n] = make(tokenSet, len(v.texts)/64+1)
	}
	var plain, others []int
	for id := range v.texts {
		text := t.Bytes(id)
		if len(text) == 0 || len(text) >= math.MaxUint16 || t.IsSpecial(id) || slices.Contains(endTokens, id) {
			continue
		}
		v.texts[id] = text
		if n := utf8.RuneCount(text); n <= longestPlain && utf8.Valid(text) && !slices.ContainsFunc(text, needsEscape) {
			plain = append(plain, id)
			v.plainUpTo[n].add(int32(id))
		} else {
			others = append(others, id)
		}
	}
	for n := range longestPlain {
		for i, shorter := range v.plainUpTo[n] {
			v.plainUpTo[n+1][i] |= shorter
		}
	}
	v.plain, v.others = newTrie(v.texts, plain), newTrie(v.texts, others)
	return v
}

func needsEscape(c byte) bool { return c < ' ' || c == '"' || c == '\\' }

// A trie holds the bytes of some tokens.
type trie struct {
	nodes []trieNode // in depth-first order
	depth int
}

type trieNode struct {
	by    byte
	depth uint16
	token int32 // that ends here, or else the spare bit of a tokenSet
	skip  int32 // the first node that is not below this one
}

func newTrie(texts [][]byte, ids []int) (t trie) {
	slices.SortFunc(ids, func(a, b int) int { return bytes.Compare(texts[a], texts[b]) })
	var path []int // the nodes of the last token
	leave := func(depth int) {
		for _, at := range path[depth:] {
			t.nodes[at].skip = int32(len(t.nodes))
		}
		path = path[:depth]
	}
	for _, id := range ids {
		// The last byte always has a node of its own, since two tokens may have the same text.
		text, shared := texts[id], 0
		for shared < min(len(path), len(text)-1) && t.nodes[path[shared]].by == text[shared] {
			shared++
		}
		for leave(shared); len(path) < len(text); {
			t.nodes = append(t.nodes, trieNode{by: text[len(path)], depth: uint16(len(path)), token: int32(len(texts))})
			path = append(path, len(t.nodes)-1)
		}
		t.nodes[len(t.nodes)-1].token, t.depth = int32(id), max(t.depth, len(text))
	}
	leave(0)
	return t
}
