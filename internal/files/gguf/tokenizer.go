package gguf

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A byteLevel tokenizer is of GPT-2's kind. A file has only a name for how it cuts text into words.
type byteLevel struct {
	pattern    string // or "" for GPT-2's
	digits     bool   // whether each digit is cut off first
	wholeWords bool   // whether a word that is a token skips the merges
	addsBOS    bool   // unless the file says
}

const (
	letters      = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+`
	spaces       = `|\s*[\r\n]+|\s+(?!\S)|\s+`
	punctuation  = `| ?[^\s\p{L}\p{N}]+[\r\n]*`
	upper, lower = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`, `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	lead         = `[^\r\n\p{L}\p{N}]?`

	llama3Pattern = letters + `|\p{N}{1,3}` + punctuation + spaces
	qwen2Pattern  = letters + `|\p{N}` + punctuation + spaces
	tekkenPattern = lead + upper + `*` + lower + `+|` + lead + upper + `+` + lower + `*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + spaces
)

var (
	llama3 = byteLevel{pattern: llama3Pattern, wholeWords: true, addsBOS: true}
	qwen2  = byteLevel{pattern: qwen2Pattern}
	tekken = byteLevel{pattern: tekkenPattern, wholeWords: true, addsBOS: true}

	// byteLevels has each value of tokenizer.ggml.pre.
	byteLevels = map[string]byteLevel{
		"gpt-2": {}, "smollm": {digits: true}, "starcoder": {digits: true}, "refact": {digits: true},
		"llama-bpe": llama3, "llama3": llama3, "llama-v3": llama3, "falcon3": llama3,
		"dbrx": {pattern: llama3Pattern}, "smaug-bpe": {pattern: llama3Pattern},
		"qwen2": qwen2, "deepseek-r1-qwen": qwen2, "tekken": tekken, "pixtral": tekken,
	}
)

func (m *metadata) tokenizer() object {
	const p = "tokenizer.ggml."
	v := m.vocabulary()
	var t object
	addsBOS, addsEOS := true, false
	switch model := need[string](m, p+"model"); {
	case model != "gpt2" && model != "llama":
		m.Unsupportedf(`tokenizer.ggml.model is %.80q, not "gpt2" or "llama"`, model)
	case len(v.tokens) == 0:
		m.Failf("there are no tokens in %s", tokensKey)
	case model == "gpt2":
		t, addsBOS = m.byteLevel(v)
	default:
		t = m.sentencePiece(v)
	}
	m.Take(p+"add_bos_token", &addsBOS)
	m.Take(p+"add_eos_token", &addsEOS)
	for _, key := range []string{"remove_extra_whitespaces", "normalizer.lowercase", "normalizer.strip_accents"} {
		m.Only(p+key, "false")
	}
	if m.Err() != nil {
		return nil
	}
	type addedToken struct {
		ID      int    `json:"id"`
		Content string `json:"content"`
		Special bool   `json:"special"`
	}
	var added []addedToken
	for id, kind := range v.kinds {
		if kind == unknownToken || kind == controlToken || kind == userToken {
			added = append(added, addedToken{id, v.tokens[id], kind != userToken})
		}
	}
	t["added_tokens"], t["post_processor"] = added, m.surround(v, addsBOS, addsEOS)
	return t
}

func (m *metadata) byteLevel(v vocabulary) (t object, addsBOS bool) {
	name := "default"
	m.Take("tokenizer.ggml.pre", &name)
	kind, ok := byteLevels[name]
	if !ok {
		m.Unsupportedf("tokenizer.ggml.pre is %.80q, not one of %s", name, strings.Join(slices.Sorted(maps.Keys(byteLevels)), ", "))
	}
	merges := list[string](m, "tokenizer.ggml.merges")
	if merges == nil {
		m.Failf("the key tokenizer.ggml.merges is missing")
	}
	var steps []object
	if kind.digits {
		steps = append(steps, object{"type": "Digits", "individual_digits": true})
	}
	if kind.pattern != "" {
		steps = append(steps, object{"type": "Split", "pattern": object{"Regex": kind.pattern}, "behavior": "Isolated"})
	}
	steps = append(steps, object{"type": "ByteLevel", "add_prefix_space": false, "use_regex": kind.pattern == ""})
	// A map would be sorted, which takes longer than all the rest.
	ids := []byte("{")
	for id, token := range v.tokens {
		ids, _ = jsontext.AppendQuote(ids, token) // no text has the bytes that it would replace
		ids = append(strconv.AppendInt(append(ids, ':'), int64(id), 10), ',')
	}
	ids[len(ids)-1] = '}'
	t = object{
		"pre_tokenizer": object{"type": "Sequence", "pretokenizers": steps},
		"model":         object{"type": "BPE", "vocab": json.RawMessage(ids), "merges": merges, "ignore_merges": kind.wholeWords},
		"decoder":       object{"type": "ByteLevel"},
	}
	var nfc bool
	if m.Take("tokenizer.ggml.normalizer.nfc", &nfc); nfc {
		t["normalizer"] = object{"type": "NFC"}
	}
	return t, kind.addsBOS
}

func (m *metadata) sentencePiece(v vocabulary) object {
	const space = "▁"
	scores := list[float32](m, "tokenizer.ggml.scores")
	if len(scores) != len(v.tokens) {
		m.Failf("there are %d tokens, but tokenizer.ggml.scores lists %d", len(v.tokens), len(scores))
		return nil
	}
	pieces := make([][2]any, len(scores))
	for id, score := range scores {
		pieces[id] = [2]any{v.tokens[id], score}
	}
	model := object{"type": "BPE", "vocab": pieces, "byte_fallback": true}
	if id, ok := v.named["unk_token"]; ok {
		model["unk_token"], model["fuse_unk"] = v.tokens[id], true
	}
	replace := func(from, to string) object {
		return object{"type": "Replace", "pattern": object{"String": from}, "content": to}
	}
	normalizers := []object{replace(" ", space)}
	decoders := []object{replace(space, " "), {"type": "ByteFallback"}, {"type": "Fuse"}}
	prefix := true
	if m.Take("tokenizer.ggml.add_space_prefix", &prefix); prefix {
		normalizers = append(normalizers, object{"type": "Prepend", "prepend": space})
		decoders = append(decoders, object{"type": "Strip", "content": " ", "start": 1})
	}
	return object{
		"normalizer": object{"type": "Sequence", "normalizers": normalizers},
		"model":      model,
		"decoder":    object{"type": "Sequence", "decoders": decoders},
	}
}

// surround returns the post-processor that puts tokens before and after each text.
func (m *metadata) surround(v vocabulary, bos, eos bool) object {
	var pair []object
	special := object{}
	token := func(name string, wanted bool) {
		if id, ok := v.named[name]; wanted && ok {
			pair, special[name] = append(pair, object{"SpecialToken": object{"id": name}}), object{"ids": []int{id}}
		} else if wanted {
			m.Failf("the tokenizer adds a %s to each text, but tokenizer.ggml.%[1]s_id is missing", name)
		}
	}
	for _, text := range []string{"A", "B"} {
		token("bos_token", bos)
		pair = append(pair, object{"Sequence": object{"id": text}})
		token("eos_token", eos)
	}
	return object{"type": "TemplateProcessing", "single": pair[:len(pair)/2], "pair": pair, "special_tokens": special}
}

func (m *metadata) tokenizerConfig() object {
	c, v := object{"tokenizer_class": "TokenizersBackend"}, m.vocabulary()
	for name, id := range v.named {
		// A name makes a token special, and some files pad with one such as "!".
		if token := v.tokens[id]; v.kinds[id] != normalToken || strings.HasPrefix(token, "<") && len(token) > 2 {
			c[name] = token
		}
	}
	var templates []object
	for _, key := range m.Keys() {
		if name, ok := strings.CutPrefix(key+".", "tokenizer.chat_template."); ok {
			templates = append(templates, object{"name": cmp.Or(strings.TrimSuffix(name, "."), "default"), "template": need[string](m, key)})
		}
	}
	if len(templates) == 1 && templates[0]["name"] == "default" {
		c["chat_template"] = templates[0]["template"]
	} else if templates != nil {
		c["chat_template"] = templates
	}
	return c
}
