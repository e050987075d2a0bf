package gpu_test

import (
	"archive/zip"
	"fmt"
	"image"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/imagefile"
	"github.com/ebbml/ebb/models/task"
)

// openFixture opens a folder or a GGUF file under models, or a folder in a zip file there.
func openFixture(t *testing.T, path string) *hub.Repo {
	t.Helper()
	path = filepath.Join("..", "models", path)
	archive, folder, zipped := strings.Cut(filepath.ToSlash(path), ".zip/")
	if !zipped {
		repo, err := hub.Open(t.Context(), path)
		testkit.Must(t, err)
		return repo
	}
	files, err := zip.OpenReader(archive + ".zip")
	testkit.Must(t, err)
	t.Cleanup(func() { files.Close() })
	sub, err := fs.Sub(files, folder)
	testkit.Must(t, err)
	return hub.FromFS(sub)
}

// wantLikeCPU runs f on both devices. The results must print alike, but for the last digits of their
// floats, and nothing may fall back.
func wantLikeCPU(t *testing.T, f func(s ebb.Scope) any) {
	t.Helper()
	s := gputest.Scope(t)
	wantAlike(t, f(s), f(testkit.Scope(t)), 2e-4)
	gputest.WantNoFallback(t, s)
}

func wantAlike(t *testing.T, got, want any, within float64) {
	t.Helper()
	words := func(v any) []string {
		return strings.FieldsFunc(fmt.Sprint(v), func(r rune) bool { return strings.ContainsRune(` []{}:,"`, r) })
	}
	a, b := words(got), words(want)
	if len(a) != len(b) || len(a) == 0 {
		t.Fatalf("the GPU gave\n%.600s\nand the CPU\n%.600s", strings.Join(a, " "), strings.Join(b, " "))
	}
	for i := range a {
		x, errX := strconv.ParseFloat(a[i], 64)
		y, errY := strconv.ParseFloat(b[i], 64)
		isFloat := errX == nil && errY == nil && strings.Contains(a[i]+b[i], ".")
		if a[i] != b[i] && !(isFloat && math.Abs(x-y) <= within*max(1, math.Abs(y))) {
			t.Fatalf("word %d is %s on the GPU and %s on the CPU, after %q", i, a[i], b[i], b[max(i-6, 0):i])
		}
	}
}

// tripsOf returns the submissions and the waits that f makes on the device of s.
func tripsOf(t *testing.T, s ebb.Scope, f func()) (submissions, waits int64) {
	t.Helper()
	d, isGPU := s.Device().(gpu.Device)
	if !isGPU {
		f()
		return 0, 0
	}
	testkit.Must(t, d.Wait())
	before := d.Counters()
	f()
	after := d.Counters()
	return after.Submissions - before.Submissions, after.Waits - before.Waits
}

// inOneTrip checks that f, on a GPU, is one submission and one wait.
func inOneTrip(t *testing.T, s ebb.Scope, f func()) {
	t.Helper()
	if submissions, waits := tripsOf(t, s, f); s.Device() != ebb.CPU() && (submissions != 1 || waits != 1) {
		t.Errorf("a batch made %d submissions and %d waits", submissions, waits)
	}
}

// Some are close enough in length to be padded alike, and some are not.
var shoreTexts = []string{
	"the tide goes out and the boats lie on the mud until it comes back", "the tide goes out and the boats lie on the mud until it",
	"the tide goes out and the boats lie on the mud", "where is the harbour?", "the sea", "a",
}

func shorePhotos(t *testing.T) (photos []image.Image) {
	t.Helper()
	for _, name := range []string{"cat.jpg", "rocket.jpg", "camera.png"} {
		file, err := os.Open("../models/resnet/testdata/photos/" + name)
		testkit.Must(t, err)
		photo, err := imagefile.Decode(file)
		file.Close()
		testkit.Must(t, err)
		photos = append(photos, photo)
	}
	return photos
}

// runTask gives a batch to a model of any kind but a generator.
func runTask(t *testing.T, model io.Closer, photos []image.Image) (results any) {
	t.Helper()
	ctx, err := t.Context(), error(nil)
	switch m := model.(type) {
	case task.Embedder:
		results, err = m.Embed(ctx, shoreTexts, task.EmbedOptions{})
	case task.Reranker:
		results, err = m.Rank(ctx, "the boats", shoreTexts)
	case task.Classifier:
		results, err = m.Classify(ctx, shoreTexts)
	case task.EntityFinder:
		results, err = m.FindEntities(ctx, shoreTexts)
	case task.Answerer:
		results, err = m.Answer(ctx, []task.Question{{Text: "where?", Passage: shoreTexts[0]}, {Text: "where?", Passage: shoreTexts[1]}})
	case task.ImageClassifier:
		results, err = m.ClassifyImages(ctx, photos)
	case task.ImageEmbedder:
		results, err = m.EmbedImages(ctx, photos, task.EmbedOptions{})
	default:
		t.Fatalf("%T has no task", m)
	}
	testkit.Must(t, err)
	return results
}

func TestEveryEncoderMatchesTheCPUInOneTrip(t *testing.T) {
	const text, photo = "bert/testdata/tasks.zip/", "vit/testdata/"
	photos := shorePhotos(t)
	for path, opts := range map[string][]task.Option{
		text + "bert/base": nil, text + "bert/reranker": nil, text + "distilbert/classifier": nil, text + "roberta/answerer": nil,
		text + "xlm-roberta/entities": nil, text + "mpnet/base": nil, text + "modernbert/base": nil, text + "modernbert/entities": nil,
		text + "embedders/cls": nil, text + "embedders/dense": nil, text + "embedders/unpooled": nil,
		text + "roberta/base": {task.WithWeights(ebb.Float16)}, text + "distilbert/base": {task.WithWeights(ebb.Q8_0)},
		photo + "vit": nil, photo + "dinov2-gated": nil, photo + "dinov2": {task.WithWeights(ebb.Float16)},
		"resnet/testdata/tiny": nil, "resnet/testdata/basic-f16": {task.WithWeights(ebb.Int8)},
	} {
		t.Run(path, func(t *testing.T) {
			wantLikeCPU(t, func(s ebb.Scope) (results any) {
				model, err := models.Load(t.Context(), s, openFixture(t, path), opts...)
				testkit.Must(t, err)
				defer model.Close()
				inOneTrip(t, s, func() { results = runTask(t, model, photos) })
				return results
			})
		})
	}
}

// On the CPU, these products round their inputs too.
func TestInt8EncodersAreAtLeastAsExactAsOnTheCPU(t *testing.T) {
	embed := func(s ebb.Scope, opts ...task.Option) []task.Embedding {
		model, err := models.LoadEmbedder(t.Context(), s, openFixture(t, "bert/testdata/embedder"), opts...)
		testkit.Must(t, err)
		defer model.Close()
		return runTask(t, model, nil).([]task.Embedding)
	}
	s, host := gputest.Scope(t), testkit.Scope(t)
	exact := embed(host)
	distance := func(s ebb.Scope) (sum float64) {
		for i, e := range embed(s, task.WithWeights(ebb.Int8)) {
			for j, v := range e.Vector {
				sum += math.Abs(float64(v - exact[i].Vector[j]))
			}
		}
		return sum
	}
	if onGPU, onCPU := distance(s), distance(host); !(0 < onGPU && onGPU <= onCPU) {
		t.Errorf("rounding moves the vectors by %v on the GPU, and by %v on the CPU", onGPU, onCPU)
	}
	gputest.WantNoFallback(t, s)
}

func TestALargeBatchOfTextsKeepsWithinItsStatedMemory(t *testing.T) {
	s := gputest.Scope(t)
	model, err := bert.LoadEmbedder(t.Context(), s, openFixture(t, "bert/testdata/embedder"))
	testkit.Must(t, err)
	defer model.Close()
	var texts []string
	for i := range 256 {
		texts = append(texts, strings.Repeat("the ", 1+i%12))
	}
	longest, err := model.Tokenize(texts[11])
	testkit.Must(t, err)
	loaded, tokens := s.Stats().LiveBytes, len(longest.IDs)
	inOneTrip(t, s, func() {
		_, err = model.Embed(t.Context(), texts, task.EmbedOptions{})
	})
	testkit.Must(t, err)
	inputs := int64(3 * len(texts) * tokens * ebb.Int64.Size())
	if used, stated := s.Stats().PeakBytes-loaded, model.Memory(len(texts), tokens)+inputs; used > stated {
		t.Errorf("it took %d bytes, and states %d", used, stated)
	}
}

func TestExportedNetworksMatchTheCPU(t *testing.T) {
	photos := shorePhotos(t)
	for _, path := range []string{
		"bert/testdata/embedder", "resnet/testdata/tiny", "testdata/exports.zip/albert", "testdata/exports.zip/camembert",
		"testdata/exports.zip/deberta-v2", "testdata/exports.zip/convnext", "testdata/exports.zip/mobilenet", "testdata/exports.zip/swin",
	} {
		t.Run(path, func(t *testing.T) {
			wantLikeCPU(t, func(s ebb.Scope) (results any) {
				model, err := models.Load(t.Context(), s, openFixture(t, path), models.WithONNX("onnx/model.onnx"))
				testkit.Must(t, err)
				defer model.Close()
				// Each text may be a run of its own, which waits for the check of its indices and for its result.
				if _, waits := tripsOf(t, s, func() { results = runTask(t, model, photos) }); waits > int64(2*len(shoreTexts)) {
					t.Errorf("it waited %d times", waits)
				}
				return results
			})
		})
	}
}
