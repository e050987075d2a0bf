package tokenizer_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/tokenizer"
)

var casesDir = flag.String("cases", "testdata", "the folder that reference/tokenizer_cases.py wrote")

const fixture = "testdata/tokenizer.json"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parse[T any](data []byte) (v T) {
	return *must(&v, json.Unmarshal(data, &v))
}

func writeFile(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokenizer.json")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// patched writes the fixture with some parts replaced, and those of "model" one by one.
func patched(t testing.TB, changes []byte) string {
	t.Helper()
	return writeFile(t, patch(must(os.ReadFile(fixture)), changes))
}

func patch(file, changes []byte) []byte {
	// Scores must keep their digits.
	type object = map[string]json.RawMessage
	spec := parse[object](file)
	for key, value := range parse[object](changes) {
		if key == "model" && value[0] == '{' {
			model := parse[object](spec[key])
			maps.Copy(model, parse[object](value))
			value = must(json.Marshal(model))
		}
		spec[key] = value
	}
	return must(json.Marshal(spec))
}

type referenceCase struct {
	Name  string
	Real  bool // Name is a model on the hub
	Patch json.RawMessage
	IDs   [][]int

	Decoded   []decoded
	Truncated []truncation
}

type decoded struct {
	IDs  []int
	Text string
}

func referenceCases() (texts []string, cases []referenceCase) {
	for line := range bytes.Lines(must(os.ReadFile(filepath.Join(*casesDir, "ids.jsonl")))) {
		cases = append(cases, parse[referenceCase](line))
	}
	return parse[[]string](must(os.ReadFile(filepath.Join(*casesDir, "texts.json")))), cases
}

func (c referenceCase) load(t testing.TB) *tokenizer.Tokenizer {
	if c.Real {
		return must(tokenizer.Load(testmodel.File(t, c.Name, "tokenizer.json")))
	}
	return must(tokenizer.Load(patched(t, c.Patch)))
}

func TestIDsMatchReference(t *testing.T) {
	texts, cases := referenceCases()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			tok := c.load(t)
			lossless := c.Name == "plain" || c.Name == "openai-community/gpt2"
			for i, want := range c.IDs {
				got := must(tok.Encode(texts[i]))
				if !slices.Equal(got, want) {
					t.Fatalf("Encode(%+q)\n got %v\nwant %v", texts[i], got, want)
				}
				if back := must(tok.Decode(got)); lossless && back != texts[i] {
					t.Fatalf("Decode gives %+q, want %+q", back, texts[i])
				}
			}
			checkDecoded(t, tok, c.Decoded)
			for _, cut := range c.Truncated {
				cut.check(t, tok, texts)
			}
		})
	}
}

func TestBrokenCharactersMatchReference(t *testing.T) {
	tok := must(tokenizer.Load(fixture))
	checkDecoded(t, tok, parse[[]decoded](must(os.ReadFile("testdata/decoded.json"))))
}

func checkDecoded(t *testing.T, tok *tokenizer.Tokenizer, cases []decoded) {
	t.Helper()
	for _, c := range cases {
		if got := must(tok.Decode(c.IDs)); got != c.Text {
			t.Errorf("Decode(%v) = %+q, want %+q", c.IDs, got, c.Text)
		}
		if got := stream(t, tok, c.IDs); got != c.Text {
			t.Errorf("streaming %v gives %+q, want %+q", c.IDs, got, c.Text)
		}
	}
}
