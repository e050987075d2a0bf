package tokenizer_test

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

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

// A quadratic step would take minutes here. The spans must also be in order and in the text.
func TestLongRunsThroughEachKindOfStage(t *testing.T) {
	size := 1 << 16
	if testing.Short() {
		size = 1 << 12
	}
	for _, name := range []string{"trimmed", "qwen2", "wordpiece", "precompiled", "no-accents", "llama", "llama2", "marked"} {
		tok := stage(name).load(t)
		for _, unit := range []string{"a", " ", "\u0301\u0323", " \n", "🇳", "\u200d🌊", "\x01", "ﷺ", " [LR]"} {
			text, last := strings.Repeat(unit, size/len(unit)), 0
			for e, err := range tok.PlainText().Windows(text, 512, 0) {
				for _, s := range must(e, err).Spans {
					if s.Text == 0 && (s.End < last || s.End < s.Start || s.End > len(text)) {
						t.Fatalf("%s, %+q: %+v follows %d", name, unit, s, last)
					} else if s.Text == 0 {
						last = s.Start
					}
				}
			}
		}
	}
}

func TestStagesCannotBlowUpAText(t *testing.T) {
	double := `{"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"},`
	tok := must(tokenizer.Load(patched(t, []byte(`{"normalizer": {"type": "Sequence", "normalizers": [`+strings.Repeat(double, 30)+`null]}}`))))
	_, err := tok.Encode("a")
	wantError(t, err, "turn a text of 1 bytes into more than")
}

func TestUnigramWithNoUnknownToken(t *testing.T) {
	const file = `{"added_tokens": [], "pre_tokenizer": null, "model": {"type": "Unigram", "vocab": [["a", -1]]}}`
	tok := must(tokenizer.Load(patched(t, []byte(file))))
	if ids := must(tok.Encode("aa")); !slices.Equal(ids, []int{0, 0}) {
		t.Errorf("got %v", ids)
	}
	_, err := tok.Encode("abca")
	wantError(t, err, `cannot spell "bc"`)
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
