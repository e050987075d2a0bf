package gguf

import (
	"cmp"
	"encoding/json"
	"slices"
)

// required has the keys that Python's tokenizers needs in each kind of object, with the values that
// ebb gives them when they are left out.
var required = map[string]object{
	"ByteLevel":    {"add_prefix_space": false, "trim_offsets": false, "use_regex": true},
	"Split":        {"invert": false},
	"Strip":        {"stop": 0},
	"Sequence":     {"type_id": 0},
	"SpecialToken": {"type_id": 0},
	"added_tokens": {"single_word": false, "lstrip": false, "rstrip": false, "normalized": false},
}

// Portable turns the tokenizer.json of a [Folder], which has only what ebb needs and is quick to
// make, into one that Python's tokenizers reads too.
func Portable(tokenizer []byte) ([]byte, error) {
	var t object
	if err := json.Unmarshal(tokenizer, &t); err != nil {
		return nil, err
	}
	model, _ := t["model"].(object)
	delete(t, "model")
	if t["added_tokens"] == nil {
		t["added_tokens"] = []any{}
	}
	complete(t, "")
	if pieces, scored := model["vocab"].([]any); scored {
		model["vocab"], model["merges"] = mergesOf(pieces)
	}
	t["model"] = model

	ids, _ := model["vocab"].(object)
	processor, _ := t["post_processor"].(object)
	special, _ := processor["special_tokens"].(object)
	for name, entry := range special {
		entry := entry.(object)
		for token, id := range ids {
			if id == entry["ids"].([]any)[0] {
				entry["id"], entry["tokens"] = name, []string{token}
			}
		}
	}
	return json.Marshal(t)
}

// complete adds the required keys throughout a value, which lies under a key.
func complete(value any, key string) {
	switch v := value.(type) {
	case []any:
		for _, each := range v {
			complete(each, key)
		}
	case object:
		// A step that is a Sequence of others is not the Sequence of a template.
		if kind, ok := v["type"].(string); ok && kind != "Sequence" {
			key = kind
		}
		for name, fallback := range required[key] {
			if v[name] == nil {
				v[name] = fallback
			}
		}
		for name, inner := range v {
			complete(inner, name)
		}
	}
}

// mergesOf turns SentencePiece's tokens with their scores into ids, and each way to make one token
// of two others, the best token first.
func mergesOf(pieces []any) (ids object, merges [][2]string) {
	ids, scores, merges := object{}, map[string]float64{}, [][2]string{}
	var tokens []string
	for id, piece := range pieces {
		token, score := piece.([]any)[0].(string), piece.([]any)[1].(float64)
		ids[token], scores[token], tokens = float64(id), score, append(tokens, token)
	}
	slices.SortStableFunc(tokens, func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
	for _, token := range tokens {
		for at := range token {
			if at > 0 && ids[token[:at]] != nil && ids[token[at:]] != nil {
				merges = append(merges, [2]string{token[:at], token[at:]})
			}
		}
	}
	return ids, merges
}
