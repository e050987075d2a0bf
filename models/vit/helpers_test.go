package vit_test

import (
	"errors"
	"image"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/imagefile"
	"github.com/ebbml/ebb/models/task"
)

var must = testkit.Must

// An answer is what transformers gives for a photograph. See reference/vit_cases.py.
type answer struct {
	File                          string
	Labels                        []string
	Vector, Logits, Probabilities []float32
}

func folders(t *testing.T) testmodel.Folders[string, answer] {
	return testmodel.ReadFolders[string, answer](t, "testdata/folders.jsonl")
}

// classifiers has a small one of each family.
var classifiers = []string{"testdata/vit", "testdata/dinov2-gated", "../resnet/testdata/tiny"}

func open(t testing.TB, model string) *hub.Repo {
	t.Helper()
	repo, err := hub.Open(t.Context(), model)
	must(t, err)
	return repo
}

func loadClassifier(t *testing.T, s ebb.Scope, model string, opts ...task.Option) task.ImageClassifier {
	t.Helper()
	classifier, err := models.LoadImageClassifier(t.Context(), s, open(t, model), opts...)
	must(t, err)
	t.Cleanup(func() { _ = classifier.Close() })
	return classifier
}

func loadEmbedder(t *testing.T, s ebb.Scope, model string, opts ...task.Option) task.ImageEmbedder {
	t.Helper()
	embedder, err := models.LoadImageEmbedder(t.Context(), s, open(t, model), opts...)
	must(t, err)
	t.Cleanup(func() { _ = embedder.Close() })
	return embedder
}

func photos(t testing.TB, names ...string) (images []image.Image) {
	t.Helper()
	for _, name := range names {
		file, err := os.Open(filepath.Join("../resnet/testdata/photos", name))
		must(t, err)
		img, err := imagefile.Decode(file)
		must(t, errors.Join(err, file.Close()))
		images = append(images, img)
	}
	return images
}

// near returns the largest difference, which must be within tolerance.
func near(t *testing.T, what string, got, want []float32, tolerance float64) (worst float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d values, want %d", what, len(got), len(want))
	}
	for i := range got {
		worst = max(worst, math.Abs(float64(got[i]-want[i])))
	}
	if !(worst <= tolerance) {
		t.Errorf("%s: a value is off by %g", what, worst)
	}
	return worst
}

func wantError(t *testing.T, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Errorf("got %v, want a mention of %q", err, mention)
	}
}
