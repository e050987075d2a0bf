package tokenizer_test

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/tokenizer"
)

type tokenized struct {
	IDs         [][]int
	Decoded     []string
	Pair, Types []int
	Size        int
}

func readFolders(t *testing.T) testmodel.Folders[[]string, tokenized] {
	return testmodel.ReadFolders[[]string, tokenized](t, "testdata/folders.jsonl")
}

func loadPretrained(t *testing.T, dir string) (*tokenizer.Tokenizer, error) {
	return tokenizer.LoadPretrained(must(hub.Open(t.Context(), dir)).FS(t.Context()))
}

func TestFoldersMatchTransformers(t *testing.T) {
	f := readFolders(t)
	for _, c := range f.Cases {
		t.Run(c.Name, func(t *testing.T) {
			tok, err := loadPretrained(t, f.Write(t, c.Base, c.Changes))
			if err != nil {
				t.Fatal(err)
			}
			for i, text := range f.Inputs {
				if got := must(tok.Encode(text)); !slices.Equal(got, c.Want.IDs[i]) {
					t.Fatalf("Encode(%q)\n got %v\nwant %v", text, got, c.Want.IDs[i])
				}
				checkDecoded(t, tok, []decoded{{c.Want.IDs[i], c.Want.Decoded[i]}})
			}
			e := must(tok.EncodePair(f.Inputs[0], f.Inputs[1], len(c.Want.Pair)))
			if !slices.Equal(e.IDs, c.Want.Pair) || !slices.Equal(e.Types, c.Want.Types) || tok.VocabSize() != c.Want.Size {
				t.Errorf("got %+v and %d tokens, want %+v", e, tok.VocabSize(), c.Want)
			}
		})
	}
}

// One of the types is unknown to transformers, as that of a user's own model is.
func TestTheModelTypeChoosesTheClassAsInTransformers(t *testing.T) {
	for _, c := range parse[[]struct {
		Files map[string]string
		Text  string
		IDs   []int
	}](must(os.ReadFile("testdata/modeltypes.json"))) {
		files := map[string][]byte{}
		for name, text := range c.Files {
			files[name] = []byte(text)
		}
		name := c.Files["config.json"] + c.Files["tokenizer_config.json"]
		if tok, err := tokenizer.LoadPretrained(hub.FromBytes(files).FS(t.Context())); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := must(tok.Encode(c.Text)); !slices.Equal(got, c.IDs) {
			t.Errorf("%s: got %v, want %v", name, got, c.IDs)
		}
	}
}

func TestFoldersAreRefusedByName(t *testing.T) {
	f := readFolders(t)
	for _, c := range []struct{ want, file, keys string }{
		{`"BertJapaneseTokenizer"`, "tokenizer_config.json", `{"tokenizer_class": "BertJapaneseTokenizer"}`},
		{`GPT2Tokenizer with this file's model`, "tokenizer_config.json", `{"tokenizer_class": "GPT2Tokenizer"}`},
		{`"auto_map"`, "tokenizer_config.json", `{"auto_map": {}}`},
		{`"fast_tokenizer_files"`, "tokenizer_config.json", `{"fast_tokenizer_files": ["tokenizer.4.0.json"]}`},
		{`"truncation_side" is "middle"`, "tokenizer_config.json", `{"truncation_side": "middle"}`},
		{`"b_token"`, "tokenizer_config.json", `{"a_token": "<a>", "b_token": "<b>"}`},
		{`"Qwen3_5Tokenizer"`, "config.json", `{"model_type": "qwen3_5"}`},
		{`"novel"`, "special_tokens_map.json", `{"novel": 1}`},
		{`"novel"`, "tokenizer.json", `{"novel": 1}`},
		{`"novel"`, "tokenizer.json", `{"pre_tokenizer": {"type": "BertPreTokenizer", "novel": true}}`},
	} {
		_, err := loadPretrained(t, f.Write(t, "current wordpiece", testmodel.Set(t, c.file, c.keys)))
		if wantError(t, err, c.want); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%v does not match ErrUnsupported", err)
		}
	}
}

func TestAnUnknownKeyIsRefusedOnlyFromALaterRelease(t *testing.T) {
	f := readFolders(t)
	for version, refused := range map[string]bool{`"4.9.0"`: false, `"5.27.9"`: false, `null`: false, `"5.28.0.dev0"`: true, `"10.0.0"`: true} {
		for _, base := range []string{"current wordpiece", "older wordpiece", "current bpe", "older bpe"} {
			changes := testmodel.Set(t, "config.json", `{"transformers_version": `+version+`}`)
			if _, err := loadPretrained(t, f.Write(t, base, changes)); err != nil {
				t.Errorf("%s from %s: %v", base, version, err)
			}
			changes["tokenizer_config.json"] = testmodel.Set(t, "x", `{"novel": false}`)["x"]
			if _, err := loadPretrained(t, f.Write(t, base, changes)); refused {
				wantError(t, err, `"novel" is false`)
			} else if err != nil {
				t.Errorf("%s from %s: %v", base, version, err)
			}
		}
	}
}

// A failingFS cannot fetch one of its files.
type failingFS struct {
	fs.FS
	name string
}

func (f failingFS) Open(name string) (fs.File, error) {
	if name == f.name {
		return nil, hub.ErrUnreachable
	}
	return f.FS.Open(name)
}

func TestAFileThatCannotBeHadIsNotTakenForAbsent(t *testing.T) {
	repo := must(hub.Open(t.Context(), readFolders(t).Write(t, "current wordpiece", nil)))
	for _, failing := range []string{"config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"} {
		_, err := tokenizer.LoadPretrained(failingFS{repo.FS(t.Context()), failing})
		if !errors.Is(err, hub.ErrUnreachable) {
			t.Errorf("without %s: %v", failing, err)
		}
	}
}

func TestTheEndOfAHugeTextIsKept(t *testing.T) {
	tok := must(tokenizer.Load(patched(t, []byte(`{"truncation": {"direction": "Left", "max_length": 3}}`))))
	const end = " one after another."
	want := must(tok.Encode(end))
	// The start is not UTF-8, and is too far back to be read.
	e := must(tok.EncodeWithin("\xff"+strings.Repeat("潮 ", 1<<19)+"sand,"+end, len(want)))
	if !slices.Equal(e.IDs, want) || !e.Truncated[0] {
		t.Errorf("got %+v, want %v", e, want)
	}
}

func TestATokenizerThatWasNeverLoaded(t *testing.T) {
	for _, tok := range []*tokenizer.Tokenizer{nil, {}} {
		_, encodeErr := tok.Encode("a")
		_, withinErr := tok.EncodeWithin("a", 9)
		_, pairErr := tok.Lowercased().EncodePair("a", "b", 9)
		_, decodeErr := tok.Decode(nil)
		_, nextErr := tok.NewDecoder().Next(0)
		_, nilErr := (*tokenizer.Decoder)(nil).Next(0)
		_, partsErr := tok.PlainText().EncodeParts()
		_, windowsErr := collect(tok.WithSpans().Windows("a", 9, 0))
		_, pairWindowsErr := collect(tok.PairWindows("a", "b", 9, 0))
		for _, err := range []error{partsErr, windowsErr, pairWindowsErr, encodeErr, withinErr, pairErr, decodeErr, nextErr, nilErr} {
			wantError(t, err, "never loaded")
		}
		_, hasID := tok.ID("a")
		_, hasToken := tok.Token(0)
		if hasID || hasToken || tok.IsSpecial(0) || tok.VocabSize() != 0 || tok.NewDecoder().Flush() != "" || tok.Settings().MaxTokens != 0 {
			t.Error("it is not empty")
		}
	}
	_, err := tokenizer.LoadPretrained(nil)
	wantError(t, err, "repo.FS")
}
