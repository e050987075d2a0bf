package tokenizer_test

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/tokenizer"
)

func stream(t *testing.T, tok *tokenizer.Tokenizer, ids []int) string {
	t.Helper()
	var text strings.Builder
	d := tok.NewDecoder()
	for _, id := range ids {
		piece := must(d.Next(id))
		if !utf8.ValidString(piece) {
			t.Fatalf("Next(%d) = %q, which is not UTF-8", id, piece)
		}
		text.WriteString(piece)
	}
	return text.String() + d.Flush()
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestBadText(t *testing.T) {
	tok := must(tokenizer.Load(fixture))
	_, err := tok.Encode("\ufffd caf\xe9!")
	wantError(t, err, "byte 0xe9 at offset 7")
	_, err = tok.Encode(strings.Repeat("a", 64<<20+1))
	wantError(t, err, "the limit is 67108864")
}

func TestUnknownIDChangesNothing(t *testing.T) {
	tok := must(tokenizer.Load(fixture))
	ids := must(tok.Encode("ÿ"))
	d := tok.NewDecoder()
	if piece := must(d.Next(ids[0])); piece != "" {
		t.Errorf("half a character gives %q", piece)
	}
	for _, id := range []int{-1, tok.VocabSize()} {
		_, err := tok.Decode([]int{id})
		wantError(t, err, "not in the vocabulary")
		_, err = d.Next(id)
		wantError(t, err, "not in the vocabulary")
		if _, ok := tok.Token(id); ok || tok.IsSpecial(id) {
			t.Errorf("id %d is found", id)
		}
	}
	if piece := must(d.Next(ids[1])); piece != "ÿ" {
		t.Errorf("the second half gives %q", piece)
	}
}

func TestLookUpAddedTokens(t *testing.T) {
	size := must(tokenizer.Load(fixture)).VocabSize()
	tok := must(tokenizer.Load(patched(t, []byte(`{"added_tokens": [
		{"id": 1, "content": "<s>", "special": true}, {"id": 700, "content": "marée"}]}`))))
	id, ok := tok.ID("marée")
	if token, _ := tok.Token(id); !ok || id != size || token != "marée" || tok.VocabSize() != size+1 {
		t.Errorf("marée has id %d (%v), which gives %q among %d tokens", id, ok, token, tok.VocabSize())
	}
	if text := must(tok.Decode([]int{1, id})); text != "<s>marée" {
		t.Errorf("Decode gives %q", text)
	}
	if !tok.IsSpecial(1) || tok.IsSpecial(id) {
		t.Error("only <s> should be special")
	}
	if _, ok := tok.ID("no such token"); ok {
		t.Error("ID finds a token that does not exist")
	}
}

// A quadratic step would take hours on these.
func TestLongRuns(t *testing.T) {
	size := 1 << 19
	if testing.Short() {
		size = 1 << 13
	}
	_, cases := referenceCases()
	for _, c := range cases {
		if !slices.Contains([]string{"plain", "added", "split-llama3"}, c.Name) {
			continue
		}
		tok := c.load(t)
		for _, unit := range []string{"a", " ", "\u0301\u0323", " \n"} {
			text := strings.Repeat(unit, size/len(unit))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			ids := must(tok.Encode(text))
			runtime.ReadMemStats(&after)
			if got := len(must(tok.Decode(ids))); got != len(text) {
				t.Errorf("%s: %d bytes of %+q come back as %d", c.Name, len(text), unit, got)
			}
			if perByte := (after.TotalAlloc - before.TotalAlloc) / uint64(size); perByte > 200 {
				t.Errorf("%s: %+q allocates %d bytes a byte", c.Name, unit, perByte)
			}
		}
	}
}

func TestConcurrentEncode(t *testing.T) {
	texts, cases := referenceCases()
	c := cases[slices.IndexFunc(cases, func(c referenceCase) bool { return c.Name == "template" })]
	tok := c.load(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i, want := range c.IDs {
				got := must(tok.Encode(texts[i]))
				if !slices.Equal(got, want) {
					t.Errorf("Encode(%q) = %v, want %v", texts[i], got, want)
				}
				clear(got) // the result is the caller's
			}
		})
	}
	wg.Wait()
}

func FuzzRoundTrip(f *testing.F) {
	tok := must(tokenizer.Load(fixture))
	texts, _ := referenceCases()
	for _, text := range append(texts, "\xf0\x9f") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ids, err := tok.Encode(text)
		if (err == nil) != utf8.ValidString(text) {
			t.Fatalf("Encode(%q) gives error %v", text, err)
		}
		if err != nil {
			return
		}
		if whole, pieces := must(tok.Decode(ids)), stream(t, tok, ids); whole != text || pieces != text {
			t.Fatalf("%q comes back as %q, and streams as %q", text, whole, pieces)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	path := testmodel.File(b, "openai-community/gpt2", "tokenizer.json")
	for b.Loop() {
		must(tokenizer.Load(path))
	}
}

func BenchmarkEncode(b *testing.B) {
	tok := must(tokenizer.Load(testmodel.File(b, "openai-community/gpt2", "tokenizer.json")))
	texts, _ := referenceCases()
	for _, c := range [][2]string{{"prose", texts[2]}, {"one-word", "thetide"}, {"spaces", " "}} {
		text := strings.Repeat(c[1], 1<<20/len(c[1]))
		b.Run(c[0], func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				must(tok.Encode(text))
			}
		})
	}
}
