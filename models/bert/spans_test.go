package bert_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/task"
)

// relabelled gives a family's entity finder five other labels.
func relabelled(t *testing.T, family string, labels ...any) *hub.Repo {
	dir := tinyFolder(t, family+"/entities")
	names := fmt.Sprintf(`"id2label": {"0": %q, "1": %q, "2": %q, "3": %q, "4": %q}`, labels...)
	return changed(t, dir, files{"config.json": []byte(withKeys(dir, names))})
}

func textsOf(entities []task.Entity) []string {
	return each(entities, func(e task.Entity) string { return e.Text })
}

// Where every label opens an entity, the entities are the words.
func TestEveryWordOfALongTextIsFoundOnceAndWhole(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	var want []string
	for range 1500 {
		word := []string{"Paris", "Lovelace", "Königsstraße", "étude", "x", "unbelievable"}[rng.IntN(6)]
		mark := []string{"", "", ",", "."}[rng.IntN(4)]
		text.WriteString(word + mark + []string{" ", " ", "  ", "\n", " \r\n"}[rng.IntN(5)])
		want = append(want, strings.Fields(word+" "+mark)...)
	}
	for _, family := range allFamilies {
		for _, side := range []string{"right", "left"} {
			dir := relabelled(t, family, "B-A", "S-B", "U-C", "B-D", "B-E").Dir()
			settings := strings.Replace(string(must(os.ReadFile(dir+"/tokenizer_config.json"))), "{", `{"truncation_side": "`+side+`",`, 1)
			finder := load(t, ebbtest.Scope(t), changed(t, dir, files{"tokenizer_config.json": []byte(settings)})).(task.EntityFinder)
			found := must(finder.FindEntities(t.Context(), []string{text.String(), "东京潮 Paris"}))
			if got := textsOf(found[0]); !slices.Equal(got, want) {
				t.Errorf("%s, %s: there are %d words, from %q, want %d, from %q", family, side, len(got), got[:12], len(want), want[:12])
			}
			for _, e := range found[0] {
				if text.String()[e.Start:e.End] != e.Text {
					t.Fatalf("%s: %+v is not at its place", family, e)
				}
			}
			if got := textsOf(found[1]); !slices.Equal(got, []string{"东", "京", "潮", "Paris"}) {
				t.Errorf("%s: the words are %q", family, got)
			}
		}
	}
}

// A normalizer may drop a combining mark, and byte-level BPE cuts a word at each mark and digit.
func TestWordsKeepTheirMarksAndDigits(t *testing.T) {
	want := []string{"Zoe\u0308", "R2D2", "मुंबई", "Mu\u0308nchen", "Jose\u0301"}
	for _, family := range allFamilies {
		dir := relabelled(t, family, "B-A", "S-B", "U-C", "B-D", "B-E").Dir()
		for _, lowercase := range []string{"true", "false"} {
			settings := strings.TrimSuffix(strings.TrimSpace(string(must(os.ReadFile(dir+"/tokenizer_config.json")))), "}") + `, "do_lower_case": ` + lowercase + "}"
			finder := load(t, ebbtest.Scope(t), changed(t, dir, files{"tokenizer_config.json": []byte(settings)})).(task.EntityFinder)
			if got := textsOf(must(finder.FindEntities(t.Context(), []string{strings.Join(want, " ")}))[0]); !slices.Equal(got, want) {
				t.Errorf("%s, with do_lower_case %s: the words are %+q", family, lowercase, got)
			}
		}
	}
}

func TestLabelSchemesGroupWords(t *testing.T) {
	const text = "Ada Lovelace lives in Paris and works at Acme on the sea when the moon pulls the tide out"
	find := func(labels ...any) []task.Entity {
		return must(load(t, ebbtest.Scope(t), relabelled(t, "bert", labels...)).(task.EntityFinder).FindEntities(t.Context(), []string{text}))[0]
	}
	words := find("B-0", "B-1", "B-2", "B-3", "B-4")
	// The label of the second word ends an entity, and the others continue one.
	ending, labels, want := words[1].Label, []any{"I-X", "I-X", "I-X", "I-X", "I-X"}, []string{""}
	for i, w := range words {
		last := &want[len(want)-1]
		if *last = strings.TrimSpace(*last + " " + w.Text); w.Label == ending && i < len(words)-1 {
			want = append(want, "")
		}
	}
	for _, label := range []string{"E-X", "L-X"} {
		labels[ending[0]-'0'] = label
		if got := textsOf(find(labels...)); !slices.Equal(got, want) || len(want) == len(words) {
			t.Errorf("with %s the entities are %q, want %q", label, got, want)
		}
	}
	if got := find(slices.Repeat([]any{"date-time"}, 5)...); len(got) != 1 || got[0].Label != "date-time" || got[0].Text != text {
		t.Errorf("with one plain label the entities are %v", got)
	}
}

func TestAnswersAreWholeWordsOfThePassage(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	questions := make([]task.Question, 40)
	for i := range questions {
		questions[i].Text = "where is the tide"
		for range 1 + rng.IntN(40) {
			questions[i].Passage += []string{"Königsstraße ", "étude,\n", "unbelievable  ", "Paris. "}[rng.IntN(4)]
		}
	}
	for _, family := range allFamilies {
		answerer := load(t, ebbtest.Scope(t), tiny(family+"/answerer")).(task.Answerer)
		for i, a := range must(answerer.Answer(t.Context(), questions)) {
			passage := questions[i].Passage
			cuts := func(at int) bool {
				before, _ := utf8.DecodeLastRuneInString(passage[:at])
				after, _ := utf8.DecodeRuneInString(passage[at:])
				return unicode.IsLetter(before) && unicode.IsLetter(after)
			}
			if a.Text == "" || a.Text != strings.TrimSpace(passage[a.Start:a.End]) || cuts(a.Start) || cuts(a.End) || a.Score <= 0 {
				t.Errorf("%s gives %+v for %q", family, a, passage)
			}
		}
	}
}
