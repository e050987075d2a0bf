package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An addedToken is matched whole, before the text around it is cut into words.
type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	Normalized bool   `json:"normalized"`  // match after normalization, not before
	SingleWord bool   `json:"single_word"` // do not match inside a word
	LStrip     bool   `json:"lstrip"`      // swallow white space before it
	RStrip     bool   `json:"rstrip"`      // swallow white space after it
}

func (t *Tokenizer) addTokens(tokens []addedToken) error {
	v := t.vocab
	var raw []*addedToken
	var contents []string
	for _, token := range tokens {
		if token.Content == "" {
			continue
		}
		if len(token.Content) > maxTokenBytes {
			return unsupported("an added token of more than %d bytes (id %d)", maxTokenBytes, token.ID)
		}
		id := v.id(token.Content)
		if id == none {
			id = v.count + len(v.addedIDs)
			if old, taken := v.own(id); taken {
				return errSharedID(old, token.Content, id)
			}
			v.addedIDs[token.Content], v.size = id, max(v.size, id+1)
		}
		// Hugging Face renumbers such a token, and other readers do not.
		if id != token.ID {
			return fmt.Errorf("added token %q has id %d, but its place in the file gives it %d", token.Content, token.ID, id)
		}
		if v.added[id] = (addedEntry{token: token.Content, special: token.Special}); token.Special {
			t.controls.add(id)
		}
		if token.Normalized {
			t.normalized = append(t.normalized, &token)
		} else {
			raw, contents = append(raw, &token), append(contents, token.Content)
		}
	}
	t.addedRaw = newAddedTokens(raw, contents)
	t.normalizeTokens()
	return nil
}

// normalizeTokens spells the normalized added tokens as the normalizer leaves them.
func (t *Tokenizer) normalizeTokens() {
	texts := make([]string, len(t.normalized))
	for i, token := range t.normalized {
		texts[i] = t.normalize(piece{text: token.Content, job: &job{original: token.Content}}).text
		entry := t.vocab.added[token.ID]
		entry.normal = texts[i]
		t.vocab.added[token.ID] = entry
	}
	t.addedNormalized = newAddedTokens(t.normalized, texts)
}

// addedTokens finds some of the added tokens in a text.
type addedTokens struct {
	tokens []*addedToken
	index  *trie // of places in tokens
	depth  int   // bytes in the longest token
}

func newAddedTokens(tokens []*addedToken, texts []string) addedTokens {
	a := addedTokens{tokens: tokens, index: newTrie(len(texts), func(i int32) string { return texts[i] })}
	for _, text := range texts {
		a.depth = max(a.depth, len(text))
	}
	return a
}

// longest returns the longest token at start in p that e may use there, or nil.
func (a *addedTokens) longest(e *encoder, p piece, start int) (token *addedToken, end int) {
	var node int32
	for i := start; i < len(p.text); i++ {
		if node = a.index.child(node, p.text[i]); node == 0 {
			break
		}
		if place := a.index.values[node]; place != none {
			if found := a.tokens[place]; e.controls.allows(int32(found.ID)) || e.trusts(p, start, i+1) {
				token, end = found, i+1
			}
		}
	}
	return token, end
}

// split gives e the added tokens in p, and onText the text between them, in order.
func (a *addedTokens) split(e *encoder, p piece, onText func(piece)) {
	text, done := p.text, 0
	for at := 0; at < len(text) && len(a.tokens) > 0; {
		start := at
		if at++; a.index.top[text[start]] == 0 {
			continue
		}
		token, end := a.longest(e, p, start)
		at = max(at, end)
		if token == nil || token.Special && e.splitSpecial || token.SingleWord && touchesWord(text[:start], text[end:]) {
			continue
		}
		// A token made of white space can start in what the last one swallowed.
		if token.LStrip {
			start = done + len(strings.TrimRightFunc(text[min(done, start):start], unicode.IsSpace))
		}
		if token.RStrip {
			end = len(text) - len(strings.TrimLeftFunc(text[max(end, done):], unicode.IsSpace))
		}
		if done < start {
			onText(p.slice(done, start))
		}
		if start < end {
			e.addToken(token.ID, p.slice(start, end))
		}
		done = end
	}
	if done < len(text) {
		onText(p.slice(done, len(text)))
	}
}

func touchesWord(before, after string) bool {
	left, _ := utf8.DecodeLastRuneInString(before)
	right, _ := utf8.DecodeRuneInString(after)
	return isWordCharacter(left) || isWordCharacter(right)
}
