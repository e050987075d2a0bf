package tokenizer_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ebbml/ebb/tokenizer"
)

func beforeBytes(step string) string {
	return `{"pre_tokenizer": {"type": "Sequence", "pretokenizers": [` + step + `, {"type": "ByteLevel"}]}}`
}

func splitOn(regex string) string {
	return beforeBytes(fmt.Sprintf(`{"type": "Split", "behavior": "Isolated", "pattern": {"Regex": %q}}`, regex))
}

func TestUnsupportedIsRefusedByName(t *testing.T) {
	for _, c := range [][2]string{
		{`the model "Novel"`, `{"model": {"type": "Novel", "vocab": [["a", -1.5]]}}`},
		{`the normalizer "Novel"`, `{"normalizer": {"type": "Sequence", "normalizers": [{"type": "Novel"}]}}`},
		{`"UnicodeScripts"`, beforeBytes(`{"type": "UnicodeScripts"}`)},
		{`"sometimes"`, beforeBytes(`{"type": "Metaspace", "replacement": "_", "prepend_scheme": "sometimes"}`)},
		{`dropout`, `{"model": {"dropout": 0.1}}`},
		{`byte_fallback`, `{"model": {"byte_fallback": true, "end_of_word_suffix": "</w>"}}`},
		{`a normalizer with no "type"`, `{"normalizer": {"lowercase": true}}`},
		{`a pre_tokenizer with no "type"`, beforeBytes(`{"individual_digits": true}`)},
		{`a post_processor with no "type"`, `{"post_processor": {"type": null, "cls": ["a", 0]}}`},
		{`a decoder with no "type"`, `{"decoder": {"type": null}}`},
		{`"Novel"`, beforeBytes(`{"type": "Punctuation", "behavior": "Novel"}`)},
		{`more than 32 steps`, beforeBytes(strings.Repeat(`{"type": "Digits"},`, 40) + `null`)},
		{`"Novel"`, `{"post_processor": {"type": "Novel"}}`},
		{`one $A`, `{"post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "B"}}]}}`},
		{`the decoder "Novel"`, `{"decoder": {"type": "Novel"}}`},
		{`"CTC" after "Fuse"`, `{"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}, {"type": "CTC"}]}}`},
		{`more than 1024 bytes`, `{"added_tokens": [{"id": 700, "content": "` + strings.Repeat("x", 1025) + `"}]}`},
		{"`(?=`", splitOn(`a(?=b)`)},
		{"`(?i`", splitOn(`a(?i)b|c`)},
		{"`\\w`", splitOn(`\w+`)},
		{"`\\p{Han}`", splitOn(`\p{Han}`)},
		{"`$`", splitOn(`a$`)},
		{"`[^`", splitOn(`[a[^b]]`)},
		{"`&&`", splitOn(`[a-z&&b]`)},
		{"`{,`", splitOn(`a{,2}`)},
		{"`++`", splitOn(`a++`)},
		{`matches empty text`, splitOn(`a*`)},
		{`so many character classes`, splitOn(strings.Repeat(`\p{L}`, 1000))},
	} {
		_, err := tokenizer.Load(patched(t, []byte(c[1])))
		wantError(t, err, c[0])
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%v does not match ErrUnsupported", err)
		}
	}
}

func TestFaultyFiles(t *testing.T) {
	for _, c := range [][2]string{
		{`not a tokenizer.json`, `{"model": null}`},
		{`id -1, out of range`, `{"model": {"vocab": {"a": -1}}}`},
		{`id 2000000000, out of range`, `{"model": {"vocab": {"a": 2000000000}}}`},
		{`share the id 0`, `{"model": {"vocab": {"a": 0, "b": 0}}}`},
		{`merge 0 is not a pair`, `{"model": {"merges": ["a b c"]}}`},
		{`merge 0 is not a pair`, `{"model": {"merges": [["a", 1]]}}`},
		{`merge 1, of "Q" and "Z", needs a token`, `{"model": {"merges": ["#version: 0.2", "Q Z"]}}`},
		{`unk_token "?"`, `{"model": {"vocab": {"a": 0}, "unk_token": "?"}}`},
		{`has id 900, but its place in the file gives it 700`, `{"added_tokens": [{"id": 900, "content": "<new>"}]}`},
		{`entry 1 of the vocabulary`, `{"model": {"vocab": [["a", 0], ["b"]]}}`},
		{`entry 0 of the vocabulary`, `{"model": {"vocab": {"a": 0.5}}}`},
		{`with their scores`, `{"model": {"type": "Unigram"}}`},
		{`unk_id 1 is not`, `{"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}}`},
		{`needs unk_token`, `{"model": {"type": "WordLevel"}}`},
		{`missing or damaged`, `{"normalizer": {"type": "Precompiled", "precompiled_charsmap": "CAAAAAAA"}}`},
		{`has no pattern`, `{"normalizer": {"type": "Replace"}}`},
		{`one character`, beforeBytes(`{"type": "Metaspace"}`)},
		{`FixedLength is 0`, beforeBytes(`{"type": "FixedLength", "length": 0}`)},
		{`needs cls and sep`, `{"post_processor": {"type": "RobertaProcessing"}}`},
		{`adds id 9999`, `{"post_processor": {"type": "BertProcessing", "cls": ["a", 9999], "sep": ["b", 1]}}`},
		{`has no $A`, `{"post_processor": {"type": "TemplateProcessing"}}`},
	} {
		path := patched(t, []byte(c[1]))
		_, err := tokenizer.Load(path)
		wantError(t, err, c[0])
		wantError(t, err, path)
	}
}

func TestFileSavedOnWindows(t *testing.T) {
	var indented bytes.Buffer
	if err := json.Indent(&indented, must(os.ReadFile(fixture)), "", "\t"); err != nil {
		t.Fatal(err)
	}
	saved := "\ufeff" + strings.ReplaceAll(indented.String(), "\n", "\r\n")
	tok := must(tokenizer.Load(writeFile(t, []byte(saved))))
	texts, cases := referenceCases()
	if got, want := must(tok.Encode(texts[2])), cases[0].IDs[2]; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Whatever loads must encode any text into ids that it can decode, with spans in the text.
func FuzzLoad(f *testing.F) {
	const small = `{"model": {"vocab": {"<|endoftext|>": 0, "<s>": 1, "</s>": 2, "a": 3, "Ġ": 4, "Ġa": 5}, "merges": ["Ġ a"]},
		"pre_tokenizer": {"type": "ByteLevel"}, "added_tokens": [{"id": 6, "content": " ", "rstrip": true}],`
	_, cases := referenceCases()
	for _, c := range cases {
		if len(c.Patch) > len("{}") {
			f.Add([]byte(small+string(c.Patch[1:])), "a  a<s>e\u0301 12\n")
		}
	}
	for _, c := range readStages().cases {
		if c.Base != "" && c.Base != "bytes" && c.Files == nil {
			f.Add(c.folder()["tokenizer.json"].Data, "ﬁ\x01  a<s>e\u0301 潮\r\n")
		}
	}
	path := writeFile(f, nil)
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		tok, err := tokenizer.Load(path)
		if err != nil {
			wantError(t, err, path)
			return
		}
		text = strings.ToValidUTF8(text, "")
		e, err := tok.WithSpans().EncodeWithin(text, 1<<20)
		if err != nil && !strings.Contains(err.Error(), "unk_id") && !strings.Contains(err.Error(), "stages turn") {
			t.Fatal(err)
		}
		for _, s := range e.Spans {
			if s.Start < 0 || s.End > len(text) || s.Start > s.End || !utf8.ValidString(text[s.Start:s.End]) {
				t.Fatalf("%+v is not a part of %q", s, text)
			}
		}
		if _, err := tok.Decode(e.IDs); err != nil {
			t.Fatal(err)
		}
	})
}
