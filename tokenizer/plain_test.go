package tokenizer_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb/tokenizer"
)

// controlSpellings returns the special tokens, and forms that a normalizer may turn into them.
func controlSpellings(tok *tokenizer.Tokenizer) (spellings []string) {
	wide := strings.NewReplacer("<", "＜", ">", "＞", "[", "［", "]", "］")
	for id := 0; id < tok.VocabSize() && len(spellings) < 40; id++ {
		if token, _ := tok.Token(id); tok.IsSpecial(id) {
			spellings = append(spellings, token, strings.ToUpper(token), wide.Replace(token), token[:1]+"\x01"+token[1:])
		}
	}
	return spellings
}

// unknownIDs are what characters that the vocabulary lacks become.
func unknownIDs(tok *tokenizer.Tokenizer) []int {
	return must(tok.EncodeParts(tokenizer.Part{Text: "\U00013000 \u0f3a", Trusted: true}))
}

func TestPlainTextNeverBecomesAControlToken(t *testing.T) {
	for _, c := range readStages().cases {
		t.Run(c.Name, func(t *testing.T) {
			tok := c.load(t)
			plain, unknown := tok.PlainText(), unknownIDs(tok)
			isControl := func(id int) bool { return tok.IsSpecial(id) && !slices.Contains(unknown, id) }
			spellings := controlSpellings(tok)
			text := strings.Join(spellings, " ") + strings.Join(spellings, "") + " a" + strings.Join(spellings, "b")

			all := must(collect(plain.Windows(text, 32, 3)))
			all = append(all, must(plain.WithSpans().EncodeWithin(text, math.MaxInt)))
			if pair, err := plain.WithSpans().EncodePair(text, text, 99); c.Name != "template" {
				all = slices.Concat(all, []tokenizer.Encoding{must(pair, err)}, must(collect(plain.PairWindows(text[:strings.Index(text, " ")], text, 64, 3))))
			}
			for _, e := range all {
				for i, id := range e.IDs {
					if e.Spans[i].Text >= 0 && isControl(id) {
						t.Fatalf("%+v of %q became the control token %d", e.Spans[i], text, id)
					}
				}
			}
			// Each character is a part of its own, and all but the first of a token are trusted.
			var parts []tokenizer.Part
			for _, r := range text {
				parts = append(parts, tokenizer.Part{Text: string(r), Trusted: !strings.ContainsRune("<[＜［", r)})
			}
			if ids := must(tok.EncodeParts(parts...)); slices.ContainsFunc(ids, isControl) {
				t.Errorf("parts of %q became a control token: %v", text, ids)
			}
			if ids := must(tok.EncodeParts(tokenizer.Part{Text: text, Trusted: true})); len(spellings) > 0 && !slices.ContainsFunc(ids, isControl) {
				t.Errorf("the trusted %q has no control token", text)
			}
		})
	}
}

func TestPartsGiveTheIDsOfTheJoinedText(t *testing.T) {
	for _, c := range readStages().cases {
		t.Run(c.Name, func(t *testing.T) {
			tok, rng := c.load(t), rand.New(rand.NewPCG(3, 4))
			trusted := append(controlSpellings(tok), "user\n", " ", "e", "\n\n", "")
			users := []string{"", " ", "  tide", "\n", "\u0301", "the", "'s", "ﬁ 潮", "12", "boats lie down "}
			for range 40 {
				var parts []tokenizer.Part
				var joined string
				for range 8 {
					part := tokenizer.Part{Text: users[rng.IntN(len(users))]}
					if rng.IntN(2) == 0 {
						part = tokenizer.Part{Text: trusted[rng.IntN(len(trusted))], Trusted: true}
					}
					parts, joined = append(parts, part), joined+part.Text
				}
				var want []int
				e := must(tok.WithSpans().EncodeWithin(joined, math.MaxInt))
				for i, id := range e.IDs {
					if e.Spans[i].Text == 0 {
						want = append(want, id)
					}
				}
				if got := must(tok.PlainText().EncodeParts(parts...)); !slices.Equal(got, want) {
					t.Fatalf("%+v\n got %v\nwant %v", parts, got, want)
				}
			}
		})
	}
}

func TestPlainTextLosesNothing(t *testing.T) {
	const text = "a <s> b</s><unk> <|im_end|>"
	for _, name := range []string{"llama2", "unigram-bytes", "qwen2", "FacebookAI/xlm-roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"} {
		t.Run(name, func(t *testing.T) {
			tok := stage(name).load(t)
			ids := must(tok.EncodeParts(tokenizer.Part{Text: text}))
			if got := must(tok.Decode(ids)); got != text || slices.ContainsFunc(ids, tok.IsSpecial) {
				t.Errorf("the ids %v decode as %q", ids, got)
			}
		})
	}
}

func TestMergesMakeNoControlToken(t *testing.T) {
	const file = `{"added_tokens": [{"id": 0, "content": "<s>", "special": true}], "pre_tokenizer": null, "model": {
		"vocab": {"<s>": 0, "<": 1, "s": 2, ">": 3, "<s": 4}, "merges": ["< s", "<s >"], "ignore_merges": true}}`
	tok := must(tokenizer.Load(patched(t, []byte(file))))
	if got := must(tok.PlainText().Encode("<s>")); !slices.Equal(got, []int{4, 3}) {
		t.Errorf("got %v", got)
	}
}

func TestUsersTextMaySupplyTheSpaceOfAControlToken(t *testing.T) {
	const added = `{"added_tokens": [{"id": 2, "content": "</s>", "special": true, "normalized": true}]}`
	tok := must(tokenizer.Load(writeFile(t, patch(stage("llama2").folder()["tokenizer.json"].Data, []byte(added)))))
	got := must(tok.EncodeParts(tokenizer.Part{Text: "the "}, tokenizer.Part{Text: "</s>", Trusted: true}))
	if want := must(tok.Encode("the </s>")); !slices.Equal(got, want) || !slices.Contains(got, 2) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFaultyParts(t *testing.T) {
	tok := must(tokenizer.Load(fixture))
	_, err := tok.EncodeParts(tokenizer.Part{Text: "ab", Trusted: true}, tokenizer.Part{Text: "\xff"})
	wantError(t, err, "byte 0xff at offset 2")
	_, err = tok.EncodeParts(slices.Repeat([]tokenizer.Part{{Text: strings.Repeat("a", 1<<20)}}, 65)...)
	wantError(t, err, "limit of 67108864")
	if ids := must(tok.EncodeParts()); len(ids) > 0 {
		t.Errorf("no parts give %v", ids)
	}
}
