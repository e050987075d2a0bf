package tokenizer_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/tokenizer"
)

// A truncation is a reference case for one text or a pair.
type truncation struct {
	Parts      [][2]int // the number of a text, and how often it repeats
	Limit      int
	IDs, Types []int
	Cut        [2]bool
}

func (c truncation) check(t *testing.T, tok *tokenizer.Tokenizer, texts []string) {
	t.Helper()
	part := func(i int) string { return strings.Repeat(texts[c.Parts[i][0]], c.Parts[i][1]) }
	got := must(tok.EncodeWithin(part(0), c.Limit))
	if len(c.Parts) == 2 {
		got = must(tok.EncodePair(part(0), part(1), c.Limit))
	}
	if !slices.Equal(got.IDs, c.IDs) || !slices.Equal(got.Types, c.Types) || got.Truncated != c.Cut {
		t.Fatalf("got %v, want %v", got, c)
	}
}

func variant(t *testing.T, name string) *tokenizer.Tokenizer {
	_, cases := referenceCases()
	return cases[slices.IndexFunc(cases, func(c referenceCase) bool { return c.Name == name })].load(t)
}

// Gaps put the last wanted token next to the place where reading stops.
func TestTruncationKeepsTheStartOfTheWholeEncoding(t *testing.T) {
	words := []string{"tide", "tides", "<|endoftext|>", "marée haute", "boats lie down", "潮", "e\u0301", "[L]", "ebb", "'s", "🌊"}
	for _, name := range []string{"added", "split-llama3", "wordpiece-added"} {
		tok, rng := variant(t, name), rand.New(rand.NewPCG(1, 2))
		for range 300 {
			var text strings.Builder
			for range 80 {
				text.WriteString(words[rng.IntN(len(words))] + strings.Repeat(" ", rng.IntN(2)*rng.IntN(150)))
			}
			whole, limit := must(tok.Encode(text.String())), rng.IntN(100)
			got := must(tok.EncodeWithin(text.String(), limit))
			if !slices.Equal(got.IDs, whole[:min(limit, len(whole))]) || got.Truncated[0] != (limit < len(whole)) {
				t.Fatalf("%s, limit %d, %q:\n got %v\nwant the start of %v", name, limit, &text, got, whole)
			}
		}
	}
}

func TestTruncationLeavesAHugeTextUnread(t *testing.T) {
	tok := variant(t, "wordpiece")
	for _, c := range []struct {
		unit     string
		ids      int
		maxBytes uint64
	}{
		{"the tide ", 256, 200 << 10},
		{"潮", 256, 200 << 10},
		{"a", 3, 16 << 20},
		{" ", 2, 16 << 20},
	} {
		text := strings.Repeat(c.unit, 100<<20/len(c.unit)) + "\xff"
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := must(tok.EncodeWithin(text, 256))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; len(got.IDs) != c.ids || !got.Truncated[0] || used > c.maxBytes {
			t.Errorf("%q: %d ids, truncated %v, %d bytes allocated", c.unit, len(got.IDs), got.Truncated, used)
		}
	}
}

func TestTruncationLimitsAndErrors(t *testing.T) {
	tok := variant(t, "wordpiece")
	if got := must(tok.EncodePair("the", "tide", math.MaxInt)); !slices.Equal(got.Types, []int{0, 0, 0, 1, 1}) {
		t.Errorf("with no limit, got %v", got)
	}
	_, err := tok.EncodePair("a", "b", 2)
	wantError(t, err, "below the 3")
	_, err = tok.EncodeWithin("a", math.MinInt)
	wantError(t, err, "below the 2")
	_, err = tok.EncodePair("a", "b\xff", 10)
	wantError(t, err, "byte 0xff at offset 1")
	_, err = variant(t, "template").EncodePair("a", "b", 10)
	wantError(t, err, "cannot encode pairs")
}

func TestFaultyWordPieceFiles(t *testing.T) {
	const model = `{"model": {"type": "WordPiece", "max_input_chars_per_word": 9, "unk_token": `
	_, err := tokenizer.Load(patched(t, []byte(model+`null}}`)))
	wantError(t, err, "needs unk_token")
	_, err = tokenizer.Load(patched(t, []byte(model+`"[UNK]"}}`)))
	wantError(t, err, `"[UNK]" is not in the vocabulary`)
}
