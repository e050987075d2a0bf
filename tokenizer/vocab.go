package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxUnusedIDs bounds the gaps between ids, so that a small file cannot ask for a
	// huge table.
	maxUnusedIDs = 1 << 16
	// maxTokenBytes bounds the work of matching at one position.
	maxTokenBytes = 1024
)

// none is the id of no token and the position of nothing.
const none = -1

// A vocabSpec is a model's tokens in the order of its file. They share one buffer,
// since a string for each of a quarter of a million would take several times the space.
type vocabSpec struct {
	text []byte
	ends []int32
	ids  []int
	// scores are Unigram's. See roughFloat for the two ways to read them.
	scores, roughScores []float64
	err                 error
}

func (s *vocabSpec) add(token string, id int) {
	s.text = append(s.text, token...)
	s.ends, s.ids = append(s.ends, int32(len(s.text))), append(s.ids, id)
}

// UnmarshalJSON reads an object of ids by token, or a list of [token, score]. It keeps
// its error for build, where the file's name is at hand.
func (s *vocabSpec) UnmarshalJSON(data []byte) error {
	*s = vocabSpec{}
	d := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	next := func(kind jsontext.Kind) (value jsontext.Value) {
		if s.err == nil && d.PeekKind() != kind {
			s.err = fmt.Errorf("entry %d of the vocabulary is not a token with its id or score", len(s.ids))
		}
		if s.err == nil && (kind == '"' || kind == '0') {
			value, s.err = d.ReadValue()
		} else if s.err == nil {
			_, s.err = d.ReadToken()
		}
		return value
	}
	open, err := d.ReadToken()
	scored := open.Kind() == '['
	if err != nil || !scored && open.Kind() != '{' {
		return err
	}
	// Growing by append would allocate five times as much.
	count := min(bytes.Count(data, []byte(","))+1, 1<<20)
	if scored {
		count = count/2 + 1
		s.scores, s.roughScores = make([]float64, 0, count), make([]float64, 0, count)
	}
	s.text, s.ends, s.ids = make([]byte, 0, len(data)/2), make([]int32, 0, count), make([]int, 0, count)
	for s.err == nil && d.PeekKind() != ']' && d.PeekKind() != '}' {
		id := len(s.ids)
		if scored {
			next('[')
		}
		s.text, _ = jsontext.AppendUnquote(s.text, next('"')) // the decoder has checked it
		if number := next('0'); scored {
			var score float64
			score, err = strconv.ParseFloat(string(number), 64)
			s.scores, s.roughScores = append(s.scores, score), append(s.roughScores, roughFloat(number, score))
			next(']')
		} else {
			id, err = strconv.Atoi(string(number))
		}
		if s.err == nil && err != nil {
			s.err = fmt.Errorf("entry %d of the vocabulary: %w", len(s.ids), err)
		}
		s.add("", id)
	}
	return nil
}

// A vocabulary maps tokens to ids and back.
type vocabulary struct {
	// These are the model's own tokens.
	index  *trie
	text   string
	places [][2]int32 // in text, by id; none for an id that no token has
	count  int

	added    map[int]addedEntry
	addedIDs map[string]int // of the added tokens that the model lacks
	size     int            // one more than the largest id
}

type addedEntry struct {
	token   string
	normal  string // of a normalized token: what it decodes as
	special bool
}

func (s *vocabSpec) build() (*vocabulary, error) {
	if s.err != nil {
		return nil, s.err
	}
	v := &vocabulary{text: string(s.text), places: make([][2]int32, 0, len(s.ids)), added: map[int]addedEntry{}, addedIDs: map[string]int{}}
	var start int32
	for i, id := range s.ids {
		token := v.text[start:s.ends[i]]
		if id < 0 || id >= len(s.ids)+maxUnusedIDs {
			return nil, fmt.Errorf("token %.80q has id %d, out of range for %d tokens", token, id, len(s.ids))
		}
		if old, ok := v.own(id); ok {
			return nil, errSharedID(old, token, id)
		}
		for len(v.places) <= id {
			v.places = append(v.places, [2]int32{none, none})
		}
		v.places[id], start = [2]int32{start, s.ends[i]}, s.ends[i]
	}
	v.count, v.size = len(s.ids), len(v.places)
	v.index = newTrie(v.size, func(id int32) string {
		token, _ := v.own(int(id))
		return token
	})
	return v, nil
}

func errSharedID(first, second string, id int) error {
	return fmt.Errorf("tokens %.80q and %.80q share the id %d", first, second, id)
}

// own returns one of the model's own tokens.
func (v *vocabulary) own(id int) (token string, ok bool) {
	if id < 0 || id >= len(v.places) || v.places[id][0] == none {
		return "", false
	}
	return v.text[v.places[id][0]:v.places[id][1]], true
}

func (v *vocabulary) token(id int) (token string, ok bool) {
	if token, ok = v.own(id); ok {
		return token, true
	}
	added, ok := v.added[id]
	return added.token, ok
}

// id returns the id of any token, or none.
func (v *vocabulary) id(token string) int {
	if id, ok := v.addedIDs[token]; ok {
		return id
	}
	return int(v.index.find(token))
}

// unknown returns the id of a model's unk_token.
func (v *vocabulary) unknown(token *string) (int32, error) {
	if token == nil {
		return none, errors.New("the model needs unk_token")
	}
	id := v.index.find(*token)
	if id == none {
		return none, fmt.Errorf("unk_token %.80q is not in the vocabulary", *token)
	}
	return id, nil
}

// checkLengths is for models that look for the tokens at each position of a word.
func (v *vocabulary) checkLengths() error {
	for id, place := range v.places {
		if place[1]-place[0] > maxTokenBytes {
			return unsupported("a token of more than %d bytes (id %d)", maxTokenBytes, id)
		}
	}
	return nil
}

// byteTokens has an id for each byte, or none.
type byteTokens [256]int32

// byteTokens returns the ids of <0x00> to <0xFF>, which spell what a vocabulary lacks.
func (v *vocabulary) byteTokens() *byteTokens {
	var ids byteTokens
	for b := range ids {
		ids[b] = v.index.find(fmt.Sprintf("<0x%02X>", b))
	}
	return &ids
}

// spell reports whether each byte of text has a token that is not banned.
func (ids *byteTokens) spell(text string, banned idSet) bool {
	for i := 0; ids != nil && i < len(text); i++ {
		if !banned.allows(ids[text[i]]) {
			return false
		}
	}
	return ids != nil
}

func (ids *byteTokens) complete() bool { return ids != nil && !slices.Contains(ids[:], none) }

// An idSet is a set of ids, a bit for each.
type idSet []uint64

func (s *idSet) add(id int) {
	for len(*s) <= id/64 {
		*s = append(*s, 0)
	}
	(*s)[id/64] |= 1 << (id % 64)
}

// allows reports whether id is a token, and not in s.
func (s idSet) allows(id int32) bool {
	return id >= 0 && (int(id>>6) >= len(s) || s[id>>6]&(1<<(id&63)) == 0)
}
