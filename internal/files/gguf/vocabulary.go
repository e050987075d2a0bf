package gguf

import (
	"slices"
	"strings"
)

const (
	tokensKey = "tokenizer.ggml.tokens"
	// The largest vocabularies in use have about a quarter of these, or less.
	maxTokens, maxTokenBytes = 1 << 20, 16 << 20
)

// The kinds of token that are matched whole. The others are normal, unused or a byte.
const (
	normalToken  = 1
	unknownToken = 2
	controlToken = 3
	userToken    = 4
)

// A vocabulary is a file's tokens, and those among them that have a role.
type vocabulary struct {
	tokens []string
	kinds  []int32
	named  map[string]int // by transformers' key, such as "bos_token"
	ends   []int          // of a text or of a turn
}

// endTokens end a reply whatever the metadata says, as they do in llama.cpp. Few files list the
// token that ends a turn as well as the one that ends a text.
var endTokens = strings.Fields(`<|endoftext|> <|end_of_text|> <|im_end|> <|eot_id|> <|eom_id|> <|eot|> <|end|>
	<end_of_turn> <end_of_utterance> <EOT> <｜end▁of▁sentence｜>`)

func (m *metadata) vocabulary() vocabulary {
	v := vocabulary{tokens: list[string](m, tokensKey), kinds: slices.Clone(list[int32](m, "tokenizer.ggml.token_type")), named: map[string]int{}}
	size := 0
	for _, token := range v.tokens {
		size += len(token)
	}
	if len(v.tokens) > maxTokens || size > maxTokenBytes {
		m.Failf("there are %d tokens of %d bytes in all, and the limits are %d and %d", len(v.tokens), size, maxTokens, maxTokenBytes)
	} else if v.kinds == nil {
		v.kinds = slices.Repeat([]int32{normalToken}, len(v.tokens))
	} else if len(v.kinds) != len(v.tokens) {
		m.Failf("there are %d tokens, but tokenizer.ggml.token_type lists %d", len(v.tokens), len(v.kinds))
	}
	if len(v.tokens) == 0 || m.Err() != nil {
		return vocabulary{}
	}
	var defaults map[string]int
	if m.file.Metadata["tokenizer.ggml.model"] == "llama" {
		defaults = map[string]int{"unknown": 0, "bos": 1, "eos": 2}
	}
	for _, role := range []struct{ key, name string }{
		{"eos", "eos_token"}, {"eot", ""}, {"eom", ""}, {"bos", "bos_token"}, {"unknown", "unk_token"}, {"padding", "pad_token"},
	} {
		key := "tokenizer.ggml." + role.key + "_token_id"
		id, ok := defaults[role.key]
		// Old converters wrote -1 for none, in a uint32.
		if ok = m.Take(key, &id) || ok; !ok || int32(id) == -1 {
			continue
		}
		if id < 0 || id >= len(v.tokens) {
			m.Failf("%s is %d, but there are %d tokens", key, id, len(v.tokens))
			return vocabulary{}
		}
		if strings.HasPrefix(role.key, "eo") {
			v.ends = append(v.ends, id)
		}
		if role.name != "" {
			v.named[role.name] = id
		}
	}
	for id, token := range v.tokens {
		// Qwen has an ordinary token that is spelled </s>.
		if slices.Contains(endTokens, token) || token == "</s>" && v.kinds[id] == controlToken {
			v.ends = append(v.ends, id)
		}
	}
	for _, id := range v.ends {
		v.kinds[id] = controlToken
	}
	slices.Sort(v.ends)
	v.ends = slices.Compact(v.ends)
	return v
}
