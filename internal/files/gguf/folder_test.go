package gguf_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/files/gguf"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/tokenizer"
)

type keys = map[string]any

// folder translates a file, with some of its keys replaced or, for nil, removed.
func folder(path string, changes keys) *gguf.Folder {
	f := must(gguf.OpenPath(path))
	defer f.Close()
	maps.Copy(f.Metadata, changes)
	maps.DeleteFunc(f.Metadata, func(_ string, value any) bool { return value == nil })
	return f.Folder()
}

func readJSON[T any](path string) (v T) {
	return *must(&v, json.Unmarshal(must(os.ReadFile(path)), &v))
}

func TestIDsAreThoseOfLlamaCpp(t *testing.T) {
	texts := readJSON[[]string]("../../../tokenizer/testdata/texts.json")
	for name, all := range readJSON[map[string][][]int]("testdata/ids.json") {
		// A model's architecture must not overrule what the file says of its tokenizer.
		settings := must(gguf.OpenPath(models + "qwen2.gguf"))
		settings.Close()
		maps.DeleteFunc(settings.Metadata, func(key string, _ any) bool { return !strings.HasPrefix(key, "qwen2.") || key == "qwen2.vocab_size" })
		words := must(tokenizer.LoadPretrained(folder("testdata/"+name+".gguf", settings.Metadata)))
		for i, text := range texts {
			ids := must(words.Encode(text))
			// A few are left out: see is_approximated in the script.
			if all[i] != nil && !slices.Equal(ids, all[i]) {
				t.Errorf("%s: %+q gives %v, want %v", name, text, ids, all[i])
			}
			if got := must(words.Decode(must(words.EncodeParts(tokenizer.Part{Text: text})))); got != text {
				t.Errorf("%s: %+q comes back as %+q", name, text, got)
			}
		}
	}
}

func TestSettingsAreCarriedOver(t *testing.T) {
	for _, c := range []struct {
		changes    keys
		file, want string
	}{
		// The end of a turn is not in the metadata.
		{nil, "generation_config.json", `{"do_sample":false,"eos_token_id":[0,2,270],`},
		{keys{"general.sampling.temp": float32(0.6), "general.sampling.top_k": int32(20)}, "generation_config.json", `"temperature":0.6,"top_k":20}`},
		{keys{"general.sampling.top_p": float32(0.9)}, "generation_config.json", `"do_sample":true`},
		{nil, "tokenizer_config.json", `"bos_token":"<s>","chat_template":"{% for m in messages %}<|im_start|>`},
		{keys{"tokenizer.chat_template.tool_use": "T"}, "tokenizer_config.json", `{"name":"tool_use","template":"T"}]`},
		{keys{"tokenizer.ggml.normalizer.nfc": true}, "tokenizer.json", `"normalizer":{"type":"NFC"}`},
		{keys{"tokenizer.ggml.add_eos_token": true}, "tokenizer.json", `"single":[{"Sequence":{"id":"A"}},{"SpecialToken":{"id":"eos_token"}}]`},
		{keys{"qwen3.rope.scale_linear": float32(2)}, "config.json", `{"factor":2,"rope_theta":10000,"rope_type":"linear"}`},
	} {
		if got, err := fs.ReadFile(folder(models+"blocks.gguf", c.changes), c.file); !bytes.Contains(got, []byte(c.want)) {
			t.Errorf("%v: got %.500s, %v; want %s", c.changes, got, err, c.want)
		}
	}
}

func TestFaultyMetadataIsNamed(t *testing.T) {
	const config, words, generation = "config.json", "tokenizer.json", "generation_config.json"
	for _, c := range []struct {
		key         string
		value       any
		file, want  string
		unsupported bool
	}{
		{"general.architecture", "gemma3", config, `"gemma3"`, true},
		{"general.architecture", nil, config, "general.architecture is missing", false},
		{"general.type", "adapter", config, `"adapter"`, true},
		{"qwen3.block_count", nil, config, "qwen3.block_count is missing", false},
		{"qwen3.block_count", uint64(math.MaxUint64), config, "qwen3.block_count", false},
		{"qwen3.attention.head_count", []int32{4, 2}, config, "holds a JSON array", false},
		{"qwen3.rope.freq_base", float32(math.NaN()), config, "qwen3.rope.freq_base", false},
		{"qwen3.vocab_size", uint32(9), config, "there are 272 tokens", false},
		{"qwen3.expert_count", uint32(8), config, "expert_count", true},
		{"qwen3.rope.dimension_count", uint32(4), config, "dimension_count", true},
		{"qwen3.rope.scaling.type", "longrope", config, "longrope", true},
		{"qwen3.logit_scale", float32(2), config, "logit_scale", true},
		{"general.sampling.mirostat", int32(2), generation, "mirostat", true},
		{"tokenizer.ggml.model", "t5", words, `"t5"`, true},
		{"tokenizer.ggml.model", "llama", words, "scores lists 0", false},
		{"tokenizer.ggml.pre", "falcon", words, `"falcon"`, true},
		{"tokenizer.ggml.merges", nil, words, "merges is missing", false},
		{"tokenizer.ggml.tokens", []int32{1}, words, "want an array of string", false},
		{"tokenizer.ggml.tokens", make([]string, 1<<20+1), words, "1048577 tokens of 0 bytes in all, and the limits", false},
		{"tokenizer.ggml.tokens", []string{strings.Repeat("a", 16<<20+1)}, words, "16777217 bytes in all, and the limits", false},
		{"tokenizer.ggml.token_type", []int32{1}, words, "token_type lists 1", false},
		{"tokenizer.ggml.eos_token_id", uint32(272), words, "eos_token_id is 272", false},
	} {
		_, err := folder(models+"blocks.gguf", keys{c.key: c.value}).Open(c.file)
		if testkit.WantError(t, err, nil, "blocks.gguf", c.want); errors.Is(err, errors.ErrUnsupported) != c.unsupported {
			t.Errorf("%v: want unsupported to be %v", err, c.unsupported)
		}
	}
}

func TestOtherBlockFormatsAreNamed(t *testing.T) {
	for want, number := range map[string]uint32{"Q2_K": q2K, "type 99": 99} {
		data := must(os.ReadFile(models + "blocks.gguf"))
		// The last tensor can shrink and leave no gap.
		f := must(open(data))
		f.Close()
		last := f.Tensors[len(f.Tensors)-1]
		name := last.Name
		copy(data[bytes.Index(data, encode(name))+8+len(name)+4+8*len(last.Shape):], encode(number))
		f = must(open(data))
		_, err := f.Folder().Open("config.json")
		testkit.WantError(t, err, errors.ErrUnsupported, name, "stored as "+want)
		f.Close()
	}
}
