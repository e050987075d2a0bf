package tokenizer_test

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/tokenizer"
)

func TestWindowErrors(t *testing.T) {
	tok := stage("wordpiece").load(t)
	long := strings.Repeat("the tide ", 20)
	for want, windows := range map[string]func(func(tokenizer.Encoding, error) bool){
		"below the 2":                 tok.Windows(long, 1, 0),
		"room for 0 tokens":           tok.Windows(long, 2, 0),
		"more than the overlap of 8":  tok.Windows(long, 10, 8),
		"cannot be negative":          tok.Windows("", 10, -1),
		"byte 0xff at offset 180":     tok.Windows(long+"\xff", 10, 0),
		"the limit is 67108864":       tok.Windows(strings.Repeat(" ", 64<<20+1), 10, 0),
		"first text of the pair":      tok.PairWindows(long, "a", 20, 0),
		"room for 2 tokens":           tok.PairWindows("the tide", long, 7, 2),
		"byte 0xff at offset 0":       tok.PairWindows("\xff", long, 20, 0),
		"cannot encode pairs":         stage("template").load(t).PairWindows("a", "b", 20, 0),
		"more than the overlap of 30": stage("xlm-r-left").load(t).Windows(long, 10, 30),
	} {
		all, err := collect(windows)
		if wantError(t, err, want); len(all) > 0 {
			t.Errorf("%d windows came before %v", len(all), err)
		}
	}
}

func TestWindowsCanBeLeftAndStartedAgain(t *testing.T) {
	for _, name := range []string{"wordpiece", "llama2", "xlm-r-left"} {
		windows := stage(name).load(t).Windows(strings.Repeat("the tide </s>", 50), 8, 2)
		for e, err := range windows {
			if all := must(collect(windows)); err != nil || len(all) < 10 || !slices.Equal(e.Spans, all[0].Spans) {
				t.Errorf("%s: the first of %d windows is %v, then %v (%v)", name, len(all), e, all[0], err)
			}
			break
		}
	}
}

func TestWindowsKeepNoTokensThatTheyHavePassed(t *testing.T) {
	tok, text := stage("wordpiece").load(t), strings.Repeat("a ", 1<<19)
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, grown := live(), math.MaxInt
	for e, err := range tok.Windows(text, 512, 64) {
		if spans := must(e, err).Spans; spans[len(spans)-2].End == len(text)-1 {
			grown = live() - before
		}
	}
	if grown > len(text) {
		t.Errorf("at the last window, %d more bytes are live", grown)
	}
}

// Hugging Face's library gives offsets here that are all one character too early.
func TestADeletedFirstCharacterShiftsNoOffsets(t *testing.T) {
	const text = "the tide goes out"
	tok := stage("precompiled").load(t).WithSpans()
	want := must(tok.EncodeWithin(text, 99)).Spans
	for i := range want {
		want[i].Start++
		want[i].End++
	}
	if got := must(tok.EncodeWithin("\x01"+text, 99)).Spans; len(got) == 0 || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTruncationKeepsSpans(t *testing.T) {
	text := strings.Repeat("Marée  haute, ﬁn. ", 55_000) // more than is ever read
	for _, name := range []string{"trimmed", "xlm-r", "xlm-r-left"} {
		tok := stage(name).load(t)
		got := must(tok.WithSpans().EncodeWithin(text, 40))
		for want, err := range tok.Windows(text, 40, 0) {
			samePlace := func(a, b tokenizer.Span) bool { return a.Start == b.Start && a.End == b.End && a.Text == b.Text }
			if err != nil || !slices.Equal(got.IDs, want.IDs) || !slices.EqualFunc(got.Spans, want.Spans, samePlace) {
				t.Errorf("%s: got %v, want %v (%v)", name, got, want, err)
			}
			break
		}
		if spans := must(tok.EncodeWithin("a", 40)).Spans; spans != nil {
			t.Errorf("%s: spans that were not asked for: %v", name, spans)
		}
	}
}
