package gguf_test

import (
	"cmp"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb/internal/files/gguf"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/tokenizer"
)

var keep = flag.String("keep", "", "a folder in which to keep the tokenizers, for reference/lora_saved.py")

func TestASavedTokenizerGivesTheIDsOfLlamaCpp(t *testing.T) {
	texts := readJSON[[]string]("../../../tokenizer/testdata/texts.json")
	for name, all := range readJSON[map[string][][]int]("testdata/ids.json") {
		dir, files := filepath.Join(cmp.Or(*keep, t.TempDir()), "gguf", name), folder("testdata/"+name+".gguf", nil)
		testkit.Must(t, os.MkdirAll(dir, 0o777))
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "tokenizer.json"), must(gguf.Portable(must(fs.ReadFile(files, "tokenizer.json")))), 0o666))
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "tokenizer_config.json"), must(fs.ReadFile(files, "tokenizer_config.json")), 0o666))
		words := must(tokenizer.LoadPretrained(os.DirFS(dir)))
		for i, text := range texts {
			if ids := must(words.Encode(text)); all[i] != nil && !slices.Equal(ids, all[i]) {
				t.Errorf("%s: %+q gives %v, want %v", name, text, ids, all[i])
			}
		}
	}
}
