package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/npy"
)

const (
	tinyReranker   = "../../models/bert/testdata/reranker"
	tinyClassifier = "../../models/bert/testdata/classifier"
	tinyFinder     = "../../models/bert/testdata/entities"
	tinyAnswerer   = "../../models/bert/testdata/answerer"
	tinyDINO       = "../../models/vit/testdata/dinov2"
)

// runTask runs a subcommand on a model, and checks that it leaks nothing.
func runTask(t *testing.T, subcommand, model string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	ebbtest.NoLeaks(t, func() {
		code = run(t.Context(), append([]string{subcommand, "--model", model}, args...), &out, &errs)
	})
	return code, out.String(), errs.String()
}

func saved(t *testing.T, name, contents string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testkit.Must(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

// parsed decodes each line of a subcommand's output.
func parsed[T any](t *testing.T, stdout string) (lines []T) {
	t.Helper()
	for line := range strings.Lines(stdout) {
		var value T
		testkit.Must(t, json.Unmarshal([]byte(line), &value))
		lines = append(lines, value)
	}
	return lines
}

// loaded gives the model that a subcommand's results should equal. Its own package compares it with Python.
func loaded[M io.Closer](t *testing.T, folder string, load func(context.Context, ebb.Scope, *hub.Repo, ...task.Option) (M, error)) M {
	t.Helper()
	repo, err := hub.Open(t.Context(), folder)
	testkit.Must(t, err)
	model, err := load(t.Context(), ebbtest.Scope(t), repo)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = model.Close() })
	return model
}

func near(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-4 }

func TestRerankPrintsTheBestFirst(t *testing.T) {
	var cases struct { // from reference/bert_cases.py
		Pairs     []struct{ Query, Passage string }
		Rerankers []struct {
			Values    [][]float32
			Truncated []bool
		}
	}
	data, err := os.ReadFile(tinyBERT + "/../expected.json")
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(data, &cases))
	// The best passage is in the last window, before an empty one. A bad record is in the first.
	contents := `{"text": null}` + "\n" + strings.Repeat(fmt.Sprintf("{\"text\": %q}\n", cases.Pairs[3].Passage), 3) + strings.Repeat(fmt.Sprintf("{\"text\": %q}\n", cases.Pairs[2].Passage), windowLines)
	for _, pair := range cases.Pairs[:2] {
		contents += fmt.Sprintf("{\"text\": %q}\n", pair.Passage)
	}
	path, want := saved(t, "passages.jsonl", contents), cases.Rerankers[0]
	code, stdout, stderr := runTask(t, "rerank", tinyReranker, cases.Pairs[0].Query, path)
	got := parsed[rankedPassage](t, stdout)
	if code != exitFailure || len(got) != 10 || !strings.Contains(stderr, "line 1: ") || !strings.Contains(stderr, "the best 10 of 516") {
		t.Fatalf("exit %d with %q and %q", code, stdout, stderr)
	}
	for rank, i := range []int{0, 2} {
		if p := got[rank]; p.File != path || p.Text != cases.Pairs[i].Passage || !near(p.Score, want.Values[i][0]) || (p.Line == 517) != (rank == 0) {
			t.Errorf("passage %d is %+v, want the score %v", rank, p, want.Values[i])
		}
	}
	code, stdout, _ = runTask(t, "rerank", tinyReranker, "--top", "0", cases.Pairs[0].Query, "--text", cases.Pairs[3].Passage, "--text", cases.Pairs[0].Passage)
	if got = parsed[rankedPassage](t, stdout); code != 0 || len(got) != 2 || got[0].Truncated || !got[1].Truncated || got[1].Line != 1 {
		t.Errorf("exit %d with %q", code, stdout)
	}
}

func TestARankingHoldsFewPassagesAndKeepsTiesInOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	few, all := ranking{top: 7}, ranking{}
	for line := range 1000 {
		p := rankedPassage{place: place{Line: line}, Score: float32(r.IntN(300))}
		few.add(p)
		all.add(p)
		if len(few.passages) > 2*few.top {
			t.Fatalf("it holds %d passages", len(few.passages))
		}
	}
	few.sort()
	slices.SortFunc(all.passages, func(a, b rankedPassage) int { return int(b.Score-a.Score)*1000 + a.Line - b.Line })
	if !slices.EqualFunc(few.passages, all.passages[:7], func(a, b rankedPassage) bool { return a.Line == b.Line }) {
		t.Errorf("got %v, want %v", few.passages, all.passages[:7])
	}
}

const story = "The tide goes out,\nand the boats lie down on the sand.\n\n"

func TestClassifyLabelsTexts(t *testing.T) {
	texts, labels := []string{"The tide goes out.", strings.Repeat("tide ", 600)}, []string{"the sea", "land"}
	trained, err := loaded(t, tinyClassifier, models.LoadClassifier).Classify(t.Context(), texts)
	testkit.Must(t, err)
	chosen, err := loaded(t, tinyClassifier, models.LoadZeroShotClassifier).ClassifyAs(t.Context(), texts, labels, task.ZeroShotOptions{Template: "On {}.", MultiLabel: true})
	testkit.Must(t, err)
	path := saved(t, "reviews.csv", fmt.Sprintf("sku;review\na;%s\nb;one;too many\nc;%s\n", texts[0], texts[1]))
	for _, c := range []struct {
		want []task.Classification
		args []string
	}{{trained, nil}, {chosen, []string{"--labels", "the sea, land", "--template", "On {}.", "--multi-label"}}} {
		code, stdout, _ := runTask(t, "classify", tinyClassifier, append(c.args, "--json", "--top", "2", "--id", "sku", path)...)
		got := parsed[textScores](t, stdout)
		if code != exitFailure || len(got) != 3 || !strings.Contains(stdout, `"line":3,"error":"the table has 2 columns`) {
			t.Fatalf("exit %d with %q", code, stdout)
		}
		for i, g := range []textScores{got[0], got[2]} {
			same := func(a, b task.Score) bool { return a.Label == b.Label && near(a.Probability, b.Probability) }
			if !slices.EqualFunc(g.Scores, c.want[i].Scores[:2], same) || g.Truncated != (i == 1) || string(g.ID) != []string{`"a"`, `"c"`}[i] {
				t.Errorf("%q: got %+v, want %+v", c.args, g, c.want[i])
			}
		}
	}
	best := trained[0].Scores[0]
	want := fmt.Sprintf("%s\n%7.2f%%  %s\n", texts[0], 100*best.Probability, best.Label)
	if code, stdout, stderr := runTask(t, "classify", tinyClassifier, "--top", "1", "--text", texts[0]); code != 0 || stdout != want || stderr != "" {
		t.Errorf("exit %d with %q and %q, want %q", code, stdout, stderr, want)
	}
}

func sameSpan(a, b task.Span) bool {
	return a.Text == b.Text && a.Start == b.Start && a.End == b.End && near(a.Score, b.Score)
}

func TestEntitiesOfLinesAndOfAWholeFile(t *testing.T) {
	// The long line has more bytes than a subcommand that truncates would keep.
	long := story + strings.Repeat(" ", 512*keptBytesPerToken) + story
	path, finder := saved(t, "story.txt", long), loaded(t, tinyFinder, models.LoadEntityFinder)
	for format, texts := range map[string][]string{"auto": strings.Split(strings.TrimSuffix(long, "\n"), "\n"), "whole": {long}} {
		want, err := finder.FindEntities(t.Context(), texts)
		testkit.Must(t, err)
		code, stdout, stderr := runTask(t, "entities", tinyFinder, "--format", format, path)
		if code != 0 || len(want[0]) == 0 || strings.Contains(stdout, "null") || !slices.EqualFunc(parsed[entitiesReport](t, stdout), want, func(got entitiesReport, want []task.Entity) bool {
			return got.File == path && slices.EqualFunc(got.Entities, want, func(a, b task.Entity) bool { return a.Label == b.Label && sameSpan(a.Span, b.Span) })
		}) {
			t.Errorf("%s: exit %d with %q and %q, want %v", format, code, stdout, stderr, want)
		}
	}
}

func TestAnswerReadsEachFileWhole(t *testing.T) {
	const question = "What goes out?"
	long := strings.Repeat(story, 20)
	want, err := loaded(t, tinyAnswerer, models.LoadAnswerer).Answer(t.Context(), []task.Question{{Text: question, Passage: long}})
	testkit.Must(t, err)
	path := saved(t, "story.txt", long)
	code, stdout, stderr := runTask(t, "answer", tinyAnswerer, question, saved(t, "empty.txt", ""), path)
	got := parsed[answerReport](t, stdout)
	if code != exitFailure || len(got) != 2 || got[1].File != path || !sameSpan(got[1].Answer, want[0]) || !strings.Contains(stderr, "empty.txt: ") {
		t.Errorf("exit %d with %q and %q, want %v", code, stdout, stderr, want)
	}
	code, stdout, _ = runTask(t, "answer", tinyAnswerer, "--format", "lines", question, path)
	if got = parsed[answerReport](t, stdout); code != 0 || len(got) != 40 || got[2].Line != 4 {
		t.Errorf("exit %d with %q", code, stdout)
	}
}

func TestABadFileFailsOnlyItself(t *testing.T) {
	good := saved(t, "good.txt", "The tide\ngoes out.")
	code, stdout, stderr := runTask(t, "rerank", tinyReranker, "--format", "whole", "tide", goodPhoto, t.TempDir(), good)
	got := parsed[rankedPassage](t, stdout)
	if code != exitFailure || len(got) != 1 || got[0].File != good || got[0].Line != 0 || !strings.Contains(stderr, "2 of 3 files failed") {
		t.Errorf("exit %d with %q and %q", code, stdout, stderr)
	}
}

func TestEmbedKeepsABadTextsPlace(t *testing.T) {
	lines, vectors := embedCases(t)
	code, stdout, stderr := embedFile(t, strings.Repeat("caf\xe9\n", textsNamed+2)+lines[0])
	if code != exitFailure || strings.Count(stderr, "not UTF-8") != textsNamed || !strings.Contains(stderr, "12 of 13 texts failed") {
		t.Errorf("exit %d with %q", code, stderr)
	}
	wantVectors(t, stdout, append(make([][]float32, textsNamed+2), vectors[0]))

	table := "id,text\na,caf\xe9\nb," + lines[0]
	_, stdout, _ = embedFile(t, table, "--id", "id")
	if got := parsed[identifiedVector](t, stdout); !strings.Contains(stdout, `"line":2,"id":"a","error":"byte 6`) ||
		len(got) != 2 || !nearVectors(got[1].Vector, vectors[0]) {
		t.Errorf("got %q", stdout)
	}
	dir := t.TempDir()
	code, _, stderr = embedFile(t, table, "-o", filepath.Join(dir, "out.npy"))
	if left, _ := os.ReadDir(dir); code != exitFailure || !strings.Contains(stderr, "line 2: byte 6") || len(left) > 0 {
		t.Errorf("exit %d with %q, and %v is left", code, stderr, left)
	}
}

func TestEmbedWithPromptsAndFewerDimensions(t *testing.T) {
	lines, vectors := embedCases(t)
	rest := strings.TrimPrefix(lines[0], "The tide ")
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(tinyBERT)))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "config_sentence_transformers.json"), []byte(`{"prompts": {"query": "The tide "}}`), 0o600))
	for _, args := range [][]string{{"--prompt", "The tide ", "--text", rest}, {"--prompt-name", "query", "--text", rest}, {"--prompt-name", "document", "--text", lines[0]}} {
		_, stdout, _ := runTask(t, "embed", dir, args...)
		wantVectors(t, stdout, vectors[:1])
	}
	x, y := vectors[0][0], vectors[0][1]
	length := float32(math.Hypot(float64(x), float64(y)))
	path := filepath.Join(dir, "out.npy")
	_, _, stderr := runTask(t, "embed", tinyBERT, "--dimensions", "2", "-o", path, "--text", lines[0])
	matrix, err := npy.Load(ebbtest.Scope(t), path)
	if got, _ := ebb.ToSlice[float32](matrix); err != nil || !slices.EqualFunc(got, []float32{x / length, y / length}, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-3 }) {
		t.Errorf("got %v, %v and %q", got, err, stderr)
	}
}

func TestEmbedTakesImagesIfTheModelDoes(t *testing.T) {
	img, err := readImage(goodPhoto)
	testkit.Must(t, err)
	want, err := loaded(t, tinyDINO, models.LoadImageEmbedder).EmbedImages(t.Context(), []image.Image{img}, task.EmbedOptions{Dimensions: 5})
	testkit.Must(t, err)
	code, stdout, stderr := runTask(t, "embed", tinyDINO, "--dimensions", "5", "missing.png", goodPhoto)
	got := parsed[imageVector](t, stdout)
	if code != exitFailure || len(got) != 2 || got[0].Error == "" || got[1].Image != goodPhoto || !nearVectors(got[1].Vector, want[0].Vector) {
		t.Errorf("exit %d with %q and %q", code, stdout, stderr)
	}
	path := filepath.Join(t.TempDir(), "out.npy")
	code, _, stderr = runTask(t, "embed", tinyDINO, "--dimensions", "5", "-o", path, goodPhoto, goodPhoto)
	matrix, err := npy.Load(ebbtest.Scope(t), path)
	if got, _ := ebb.ToSlice[float32](matrix); code != 0 || err != nil || !nearVectors(got, slices.Repeat(want[0].Vector, 2)) {
		t.Errorf("exit %d with %q, and the matrix is %v (%v)", code, stderr, got, err)
	}
}

func TestArgumentsShowWhichDefaultModelIsMeant(t *testing.T) {
	photo, err := os.ReadFile(goodPhoto)
	testkit.Must(t, err)
	for _, c := range []struct {
		path        string
		image, text bool
	}{
		{goodPhoto, true, false},
		{saved(t, "no-extension", string(photo)), true, false},
		{saved(t, "failed-download.JPG", "<html>"), true, false},
		{"missing.png", true, false},
		{saved(t, "cars.txt", "BMW makes cars"), false, true},
		{saved(t, "utf16", "\xff\xfea\x00"), false, true},
		{saved(t, "tiff", "II*\x00"), false, false},
		{os.DevNull, false, false},
		{"A gripping film", false, true},
		{"-", false, true},
	} {
		if image, text := isImage(c.path), isText(c.path); image != c.image || text != c.text {
			t.Errorf("%s: image is %v and text is %v", c.path, image, text)
		}
	}
}

func TestLabelsAreSplitAsTyped(t *testing.T) {
	got, err := splitLabels([]string{`sport, world news ,,"food, drink",`, "sport\n5\" disks"})
	if want := []string{"sport", "world news", "food, drink", `5" disks`}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v", got, err)
	}
}

type commandLine struct {
	subcommand, model string
	args              []string
}

// eachTask has a working command line for every task but generation.
var eachTask = []commandLine{
	{"embed", tinyBERT, []string{"--text", "The tide"}},
	{"embed", tinyDINO, []string{goodPhoto}},
	{"rerank", tinyReranker, []string{"tide", "--text", "The tide"}},
	{"classify", resnetData + "tiny", []string{"--json", goodPhoto}},
	{"classify", tinyClassifier, []string{"--json", "--text", "The tide"}},
	{"classify", tinyClassifier, []string{"--json", "--labels", "sea,land", "--text", "The tide"}},
	{"entities", tinyFinder, []string{"--text", story}},
	{"answer", tinyAnswerer, []string{"What goes out?", "--text", story}},
}

func TestNoSubcommandIgnoresWeights(t *testing.T) {
	for _, c := range eachTask {
		_, exact, _ := runTask(t, c.subcommand, c.model, c.args...)
		code, rounded, stderr := runTask(t, c.subcommand, c.model, append([]string{"--weights", "int8"}, c.args...)...)
		if code != 0 || exact == "" || rounded == exact {
			t.Errorf("%v: exit %d with %q and %q", c, code, rounded, stderr)
		}
		if code, _, _ := runTask(t, c.subcommand, c.model, append([]string{"--weights", "int4"}, c.args...)...); code != exitUsage {
			t.Errorf("%v: exit %d for an unknown type", c, code)
		}
	}
}

func TestAModelForAnotherTaskIsToldItsSubcommand(t *testing.T) {
	for _, c := range append([]commandLine{{"generate", tinyGPT2, []string{"tide"}}}, eachTask...) {
		model, want := tinyGPT2, "ebb generate"
		if c.model == tinyGPT2 {
			model, want = tinyReranker, "ebb rerank"
		}
		if code, stdout, stderr := runTask(t, c.subcommand, model, c.args...); code != exitFailure || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%v: exit %d with %q and %q", c, code, stdout, stderr)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	lines := saved(t, "lines.txt", "tide\n")
	for want, c := range map[string]commandLine{
		"put --text before it":        {"entities", "", []string{"Ada lives in London."}},
		"the query comes first":       {"rerank", "", []string{lines}},
		"the question is empty":       {"answer", "", []string{" ", lines}},
		"either --text or a FILE":     {"rerank", "", []string{"tide", "--text", "The", "tide"}},
		"does not go with --text":     {"entities", "", []string{"--text", "tide", "--id", "id"}},
		"--top is -1":                 {"rerank", "", []string{"--top", "-1", "tide", lines}},
		"--template needs --labels":   {"classify", "", []string{"--template", "{}", lines}},
		"needs {} where":              {"classify", "", []string{"--labels", "a,b", "--template", "About", lines}},
		"--labels is empty":           {"classify", "", []string{"--labels", " , ", lines}},
		"give --prompt-name query":    {"embed", "", []string{"--prompt", "query", lines}},
		"either --prompt or":          {"embed", "", []string{"--prompt", "a", "--prompt-name", "query", lines}},
		"--dimensions is 0":           {"embed", "", []string{"--dimensions", "0", lines}},
		"17":                          {"embed", tinyBERT, []string{"--dimensions", "17", lines}},
		`"poem"`:                      {"embed", tinyBERT, []string{"--prompt-name", "poem", lines}},
		"is an image, and this model": {"embed", tinyBERT, []string{goodPhoto, goodPhoto}},
		"--prompt is for texts":       {"embed", tinyDINO, []string{"--prompt", "a", goodPhoto}},
		"--labels is for texts":       {"classify", resnetData + "tiny", []string{"--labels", "a,b", goodPhoto}},
		"must name an .onnx file":     {"rerank", tinyReranker, []string{"--onnx-file", "quantized", "tide", lines}},
	} {
		if code, stdout, stderr := runTask(t, c.subcommand, cmp.Or(c.model, tinyReranker), c.args...); code == 0 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%v: exit %d with %q and %q, want %q", c, code, stdout, stderr, want)
		}
	}
}
