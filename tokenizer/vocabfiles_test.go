package tokenizer_test

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ebbml/ebb/tokenizer"
	"golang.org/x/text/encoding/unicode"
)

func TestVocabFilesAsEditorsSaveThem(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	text := strings.Join(readStages().Texts[:20], " ") + " zz"
	for name, file := range map[string]string{"vocab-bert": "vocab.txt", "vocab-gpt2": "merges.txt"} {
		want := must(stage(name).load(t).Encode(text))
		folder := stage(name).folder()
		clean := string(folder[file].Data)
		for how, saved := range map[string]string{
			"a byte-order mark and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
			"UTF-16":                     must(utf16.String(clean)),
			"no last newline":            strings.TrimSuffix(clean, "\n"),
		} {
			folder[file].Data = []byte(saved)
			if got := must(must(tokenizer.LoadPretrained(folder)).Encode(text)); !slices.Equal(got, want) {
				t.Errorf("%s with %s gives other ids", file, how)
			}
		}
	}
}

func TestFaultyVocabFiles(t *testing.T) {
	for _, c := range []struct{ want, base, file, text string }{
		{"vocab.txt:2: the text is not valid UTF-8", "vocab-bert", "vocab.txt", "[UNK]\ncaf\xe9\n"},
		{"Git LFS pointer", "vocab-bert", "vocab.txt", "version https://git-lfs.github.com/spec/v1\n"},
		{`"[UNK]" is not in the vocabulary`, "vocab-bert", "vocab.txt", "a\nb\n"},
		{"vocab.json has no tokens", "vocab-gpt2", "vocab.json", "{}"},
		{"merge 0 is not a pair", "vocab-gpt2", "merges.txt", "a\n"},
		{"merges.txt", "vocab-gpt2", "merges.txt", ""},
		{"vocab.txt, which could take its place, is missing too", "vocab-bert", "vocab.txt", ""},
		{"XLMRobertaTokenizer needs it", "xlm-r", "tokenizer.json", ""},
	} {
		folder := stage(c.base).folder()
		if folder[c.file] = (&fstest.MapFile{Data: []byte(c.text)}); c.text == "" {
			delete(folder, c.file)
		}
		_, err := tokenizer.LoadPretrained(folder)
		if wantError(t, err, c.want); errors.Is(err, fs.ErrNotExist) != (c.text == "") {
			t.Errorf("%v is wrong about whether a file is absent", err)
		}
	}
}
