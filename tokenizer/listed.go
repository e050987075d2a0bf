package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb/internal/files/jsonfile"
)

// standardTokens is in the order in which transformers gives ids to those that are new.
var standardTokens = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// listedTokens are the added tokens that files other than tokenizer.json list.
type listedTokens struct {
	// numbered is from added_tokens_decoder, which takes the place of the list in
	// tokenizer.json, or else from added_tokens.json, which only adds to it.
	numbered map[int]listedToken
	replaces bool
	named    map[string]listedToken // by key, such as "pad_token"
	// additional is the older name of extra, and counts only if that is not set.
	extra, additional []listedToken
}

// A listedToken is a token's text, or an object with that and its flags.
type listedToken struct {
	addedToken
	Normalized *bool  `json:"normalized"` // the opposite of Special, if absent
	Class      string `json:"__type"`
	bare       bool   // given as text alone
}

func (t *listedToken) UnmarshalJSON(data []byte) error {
	if *t = (listedToken{}); data[0] == '"' {
		t.Special, t.bare = true, true
		return json.Unmarshal(data, &t.Content)
	}
	type object listedToken
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*object)(t))
}

func (t listedToken) resolve() addedToken {
	t.addedToken.Normalized = *cmp.Or(t.Normalized, new(!t.Special))
	return t.addedToken
}

func (l *listedTokens) read(folder jsonfile.Folder, config *jsonfile.Settings, c tokenizerClass) error {
	l.named = map[string]listedToken{}
	for key, content := range c.tokens {
		l.named[key] = listedToken{addedToken: addedToken{Content: content, Special: true}, bare: true}
	}
	if !l.readSpecial(config) {
		l.extra = slices.Clone(l.additional) // so that special_tokens_map.json cannot replace it
	}
	if l.replaces = config.Take("added_tokens_decoder", &l.numbered); l.replaces {
		return nil
	}

	special := folder.IfCached("special_tokens_map.json")
	l.readSpecial(special)
	isSpecial := map[string]bool{}
	for _, token := range slices.AppendSeq(slices.Clone(l.extra), maps.Values(l.named)) {
		isSpecial[token.Content] = true
	}
	added := folder.IfCached("added_tokens.json")
	l.numbered = map[int]listedToken{}
	for _, content := range added.Keys() {
		var id int
		if added.Take(content, &id) {
			l.numbered[id] = listedToken{addedToken: addedToken{Content: content, Special: isSpecial[content]}}
		}
	}
	return cmp.Or(special.Finish(), added.Finish())
}

// readSpecial reads the keys that tokenizer_config.json and special_tokens_map.json share.
// It reports whether extra_special_tokens has any.
func (l *listedTokens) readSpecial(s *jsonfile.Settings) (hasExtra bool) {
	raw := s.Raw()
	for _, key := range s.Keys() {
		var token listedToken
		// A flag such as add_bos_token has the same ending.
		if strings.HasSuffix(key, "_token") && strings.ContainsAny(string(raw[key][:1]), `"{n`) {
			s.Take(key, &token)
			l.named[key] = token
		}
	}
	var named map[string]listedToken
	var extra []listedToken
	if s.IsObject("extra_special_tokens") {
		s.Take("extra_special_tokens", &named)
	} else if s.Take("extra_special_tokens", &extra) {
		l.extra = append(l.extra, extra...)
	}
	s.Take("additional_special_tokens", &l.additional)
	hasExtra = len(named)+len(extra) > 0
	s.Take("model_specific_special_tokens", &named)
	maps.Copy(l.named, named)
	return hasExtra
}

// unnamed returns the special tokens that have no key.
func (l *listedTokens) unnamed() []listedToken {
	if l.extra != nil {
		return l.extra
	}
	return l.additional
}

// addSentinels lists T5's <extra_id_0> and so on, unless the files do.
func (l *listedTokens) addSentinels(count int) error {
	if count > maxUnusedIDs {
		return unsupported("an extra_ids of %d", count)
	}
	if slices.ContainsFunc(l.unnamed(), func(t listedToken) bool { return strings.Contains(t.Content, "<extra_id_") }) {
		return nil
	}
	l.extra = l.unnamed()
	for i := range count {
		l.extra = append(l.extra, listedToken{addedToken: addedToken{Content: fmt.Sprintf("<extra_id_%d>", i)}})
	}
	return nil
}

// addTo replaces the added tokens of s with all that transformers would add, in its order.
func (l *listedTokens) addTo(s *fileSpec, c tokenizerClass) error {
	if c.adjust != nil {
		c.adjust(l)
	}
	var all []addedToken
	places, next := map[string]int{}, s.vocab.count
	add := func(token addedToken) {
		if at, ok := places[token.Content]; ok {
			all[at] = token
			return
		}
		if s.vocab.id(token.Content) == none {
			next++
		}
		places[token.Content] = len(all)
		all = append(all, token)
	}

	numbered := map[int]addedToken{}
	for id, token := range l.numbered {
		token.ID = id
		numbered[id] = token.resolve()
	}
	for _, token := range s.AddedTokens {
		if c.rebuild == nil {
			add(token)
		}
		if !l.replaces {
			numbered[token.ID] = token
		}
	}
	if _, ok := l.named["pad_token"]; !ok && c.rebuild == nil && s.Padding != nil {
		l.named["pad_token"] = listedToken{addedToken: addedToken{Content: s.Padding.Token}}
	}
	isNamed := map[string]bool{}
	for _, token := range l.named {
		isNamed[token.Content] = true
	}
	for _, id := range slices.Sorted(maps.Keys(numbered)) {
		token := numbered[id]
		if at, ok := places[token.Content]; token.Content != "" && (!ok || all[at] != token) {
			token.Special = token.Special || isNamed[token.Content]
			add(token)
		}
	}

	var special []listedToken
	for _, key := range standardTokens {
		special = append(special, l.named[key])
	}
	var unnumbered string
	for _, key := range slices.Sorted(maps.Keys(l.named)) {
		token := l.named[key]
		if _, ok := places[token.Content]; ok || token.Content == "" || slices.Contains(standardTokens, key) {
			continue
		}
		// Their ids would depend on the order of the keys.
		if s.vocab.id(token.Content) == none {
			if unnumbered = cmp.Or(unnumbered, token.Content); unnumbered != token.Content {
				return unsupported("%.80q, a second named token that has no id,", key)
			}
		}
		special = append(special, token)
	}
	listed := len(all)
	for _, token := range append(special, l.unnamed()...) {
		at, known := places[token.Content]
		switch token.ID, token.Special = s.vocab.id(token.Content), true; {
		case token.Content == "", known && at < listed:
			continue
		case known: // the flags of its last mention win
			token.ID = all[at].ID
		case token.ID == none:
			token.ID = next
		}
		add(token.resolve())
	}
	s.AddedTokens = all
	return nil
}
