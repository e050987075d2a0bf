package models_test

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"image"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/imagefile"
	"github.com/ebbml/ebb/models/task"
)

// exports is what reference/export_cases.py wrote: models that have only an ONNX export, and what
// transformers gives for each text or photo alone.
type exports struct {
	Texts, Photos []string
	Query         string
	Models        map[string]struct{ Singles, Pairs [][]float32 }
	dir           string
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readExports(t *testing.T) (e exports) {
	archive := must(zip.OpenReader("testdata/exports.zip"))
	defer archive.Close()
	e.dir = t.TempDir()
	testkit.Must(t, os.CopyFS(e.dir, archive))
	testkit.Must(t, json.Unmarshal(must(fs.ReadFile(archive, "expected.json")), &e))
	return e
}

func (e exports) open(t *testing.T, name string) *hub.Repo {
	return open(t, filepath.Join(e.dir, name))
}

func wantRows[R any](t *testing.T, results []R, row func(R) []float32, want [][]float32, within float64) {
	t.Helper()
	if len(results) != len(want) || len(want) == 0 {
		t.Fatalf("got %d results, want %d", len(results), len(want))
	}
	for i, r := range results {
		if got := row(r); !slices.EqualFunc(got, want[i], func(a, b float32) bool { return math.Abs(float64(a-b)) <= within }) {
			t.Errorf("input %d: got %v, want %v", i, got, want[i])
		}
	}
}

func vectorOf(e task.Embedding) []float32 { return e.Vector }

func logitsOf(c task.Classification) []float32 {
	logits := make([]float32, len(c.Scores))
	for _, score := range c.Scores {
		logits[score.Class] = score.Logit
	}
	return logits
}

func TestExportsOfOtherFamiliesEmbed(t *testing.T) {
	e := readExports(t)
	for name, repo := range map[string]*hub.Repo{
		"albert":    hub.FromFS(must(fs.Sub(must(zip.OpenReader("testdata/exports.zip")), "albert"))), // with external data
		"camembert": e.open(t, "camembert"),
	} {
		s := testkit.Scope(t)
		m := must(models.LoadEmbedder(t.Context(), s, repo))
		wantRows(t, must(m.Embed(t.Context(), e.Texts, task.EmbedOptions{})), vectorOf, e.Models[name].Singles, 1e-5)
		// A text over the limit must not run past the table of positions.
		if long := must(m.Embed(t.Context(), []string{strings.Repeat("sea ", 200)}, task.EmbedOptions{})); !long[0].Truncated {
			t.Errorf("%s: got %+v", name, long[0].Usage)
		}
		if testkit.Must(t, m.Close()); s.Stats().LiveTensors != 0 {
			t.Errorf("%s: closing left %+v", name, s.Stats())
		}
	}
}

func TestAQuantizedExport(t *testing.T) {
	e := readExports(t)
	m := must(models.LoadEmbedder(t.Context(), testkit.Scope(t), e.open(t, "albert"), models.WithONNX("onnx/model_quantized.onnx")))
	got, exact := must(m.Embed(t.Context(), e.Texts, task.EmbedOptions{})), e.Models["albert"].Singles
	if wantRows(t, got, vectorOf, exact, 0.05); math.Abs(float64(got[0].Vector[0]-exact[0][0])) < 1e-5 {
		t.Error("the file that ran is not the quantized one")
	}
}

func TestExportsOfOtherFamiliesClassifyAndRank(t *testing.T) {
	e, ctx, s := readExports(t), t.Context(), testkit.Scope(t)
	var pairs [][2]string
	for _, text := range e.Texts {
		pairs = append(pairs, [2]string{e.Query, text})
	}
	for _, name := range []string{"deberta", "deberta-v2", "mobilebert"} {
		t.Run(name, func(t *testing.T) {
			m := must(models.LoadClassifier(ctx, s, e.open(t, name)))
			defer m.Close()
			wantRows(t, must(m.Classify(ctx, e.Texts)), logitsOf, e.Models[name].Singles, 1e-5)
			wantRows(t, must(m.(task.PairClassifier).ClassifyPairs(ctx, pairs)), logitsOf, e.Models[name].Pairs, 1e-5)
		})
	}
	matches := must(must(models.LoadReranker(ctx, s, e.open(t, "deberta"))).Rank(ctx, e.Query, e.Texts))
	slices.SortFunc(matches, func(a, b task.Match) int { return a.Index - b.Index })
	wantRows(t, matches, func(m task.Match) []float32 { return []float32{m.Logit} }, e.Models["deberta"].Pairs, 1e-5)

	// With this template, each label makes one of the pairs. The second logit is that of entailment.
	var want []float32
	for _, logits := range e.Models["deberta-v2"].Pairs[:2] {
		want = append(want, logits[1])
	}
	m := must(models.LoadZeroShotClassifier(ctx, s, e.open(t, "deberta-v2")))
	wantRows(t, must(m.ClassifyAs(ctx, []string{e.Query}, e.Texts[:2], task.ZeroShotOptions{Template: "{}"})), logitsOf, [][]float32{want}, 1e-5)
}

func TestExportsFindWhatTheirWeightsFind(t *testing.T) {
	e, ctx, s := readExports(t), t.Context(), testkit.Scope(t)
	texts := append(e.Texts, strings.Repeat("The tide goes out over the sand. ", 30))
	same := func(a, b task.Span) bool {
		return a.Start == b.Start && a.End == b.End && math.Abs(float64(a.Score-b.Score)) < 1e-4
	}
	find := func(repo *hub.Repo) []task.Entity {
		return slices.Concat(must(must(models.LoadEntityFinder(ctx, s, repo)).FindEntities(ctx, texts))...)
	}
	got, want := find(e.open(t, "entities")), find(open(t, "bert/testdata/entities"))
	if len(want) == 0 || !slices.EqualFunc(got, want, func(a, b task.Entity) bool { return a.Label == b.Label && same(a.Span, b.Span) }) {
		t.Errorf("got %v, want %v", got, want)
	}
	var questions []task.Question
	for _, text := range texts {
		questions = append(questions, task.Question{Text: "the sea?", Passage: text})
	}
	answer := func(repo *hub.Repo) []task.Span {
		return must(must(models.LoadAnswerer(ctx, s, repo)).Answer(ctx, questions))
	}
	if got, want := answer(e.open(t, "answerer")), answer(open(t, "bert/testdata/answerer")); !slices.EqualFunc(got, want, same) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestExportsOfOtherFamiliesReadImages(t *testing.T) {
	e := readExports(t)
	var photos []image.Image
	for _, name := range e.Photos {
		file := must(os.Open("resnet/testdata/photos/" + name))
		photos = append(photos, must(imagefile.Decode(file)))
		file.Close()
	}
	for _, name := range []string{"swin-vectors", "convnext-vectors", "deit-vectors"} {
		t.Run(name, func(t *testing.T) {
			m := must(models.LoadImageEmbedder(t.Context(), testkit.Scope(t), e.open(t, name)))
			wantRows(t, must(m.EmbedImages(t.Context(), photos, task.EmbedOptions{})), vectorOf, e.Models[name].Singles, 1e-4)
		})
	}
	names := []string{"mobilenet", "swin", "convnext"}
	for name := range e.Models {
		if strings.HasPrefix(name, "convnext/") { // the same network behind another image processor
			for _, file := range []string{"config.json", "onnx/model.onnx"} {
				data := must(os.ReadFile(filepath.Join(e.dir, "convnext", file)))
				testkit.Must(t, os.WriteFile(filepath.Join(e.dir, name, filepath.Base(file)), data, 0o600))
			}
			names = append(names, name)
		}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			m := must(models.LoadImageClassifier(t.Context(), testkit.Scope(t), e.open(t, name)))
			wantRows(t, must(m.ClassifyImages(t.Context(), photos)), logitsOf, e.Models[name].Singles, 1e-4)
		})
	}
}

func TestChoosingBetweenWeightsAndAnExport(t *testing.T) {
	dir, ctx, s := t.TempDir(), t.Context(), testkit.Scope(t)
	testkit.Must(t, os.CopyFS(dir, os.DirFS("bert/testdata/embedder")))
	embed := func(opts ...task.Option) ([]task.Embedding, error) {
		m, err := models.LoadEmbedder(ctx, s, open(t, dir), opts...)
		if err != nil {
			return nil, err
		}
		defer m.Close()
		return m.Embed(ctx, []string{"the tide"}, task.EmbedOptions{})
	}
	want := [][]float32{must(embed())[0].Vector}
	wantRows(t, must(embed(models.WithONNX(""))), vectorOf, want, 1e-5)
	_, err := embed(models.WithONNX(""), task.WithWeights(ebb.Int8))
	testkit.WantError(t, err, errors.ErrUnsupported, "quantized export")
	_, err = embed(models.WithONNX("absent.onnx"))
	testkit.WantError(t, err, hub.ErrNotFound, "absent.onnx")
	_, err = embed(models.WithExport(nil))
	testkit.WantError(t, err, nil, "nil")
	_, err = bert.LoadEmbedder(ctx, s, open(t, dir), models.WithONNX(""))
	testkit.WantError(t, err, nil, "not an option")

	// A setting that the family refuses stands while there are weights that it applies to.
	config := filepath.Join(dir, "config.json")
	edited := strings.Replace(string(must(os.ReadFile(config))), "{", `{"quantization_config": {},`, 1)
	testkit.Must(t, os.WriteFile(config, []byte(edited), 0o600))
	_, err = embed()
	testkit.WantError(t, err, errors.ErrUnsupported, "quantization_config")
	testkit.Must(t, os.Remove(filepath.Join(dir, "model.safetensors")))
	wantRows(t, must(embed()), vectorOf, want, 1e-5)

	_, err = models.Load(ctx, s, open(t, "gpt2/testdata/tiny"), models.WithONNX(""))
	testkit.WantError(t, err, errors.ErrUnsupported, "not for generating text")
}

// See reference/onnx_models.py.
func TestAHubModelWithOnlyExports(t *testing.T) {
	const name = "Xenova/all-MiniLM-L6-v2"
	testmodel.File(t, name, "onnx/model_quantized.onnx")
	var cases struct{ Texts []string }
	var want [][]float32
	testkit.Must(t, errors.Join(json.Unmarshal(must(os.ReadFile("bert/testdata/expected.json")), &cases),
		json.Unmarshal(must(os.ReadFile("bert/testdata/expected_onnx.json")), &want)))
	// ONNX Runtime too finds the quantized file up to 0.215 from the other.
	for within, opts := range map[float64][]task.Option{1e-4: nil, 0.25: {models.WithONNX("onnx/model_quantized.onnx")}} {
		m := must(models.LoadEmbedder(t.Context(), testkit.Scope(t), open(t, name), opts...))
		wantRows(t, must(m.Embed(t.Context(), cases.Texts[:2], task.EmbedOptions{})), vectorOf, want[:2], within)
		testkit.Must(t, m.Close())
	}
}
