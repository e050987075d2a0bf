package vit_test

import (
	"encoding/json"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/task"
)

// tolerances are for the values of a vector or the logits, and for the probabilities.
type tolerances struct{ values, probabilities float64 }

var exact = tolerances{1e-4, 1e-4}

// compare runs the photographs as one batch, through each task that the answers cover.
func compare(t *testing.T, model string, want []answer, within func(file string) tolerances, opts ...task.Option) {
	t.Helper()
	var names []string
	for _, a := range want {
		names = append(names, a.File)
	}
	s, images := ebbtest.Scope(t), photos(t, names...)
	embeddings, err := loadEmbedder(t, s, model, opts...).EmbedImages(t.Context(), images, task.EmbedOptions{})
	must(t, err)
	for i, a := range want {
		t.Logf("%s: the vector is within %.1g", a.File, near(t, a.File+", vector", embeddings[i].Vector, a.Vector, within(a.File).values))
	}
	if want[0].Labels == nil {
		return
	}
	results, err := loadClassifier(t, s, model, opts...).ClassifyImages(t.Context(), images)
	must(t, err)
	for i, a := range want {
		var got answer
		for rank, label := range a.Labels {
			at := slices.IndexFunc(results[i].Scores, func(s task.Score) bool { return s.Label == label })
			// Classes whose logits are close may change places, unless the pixels are the same.
			if at != rank && (rank == 0 || at < 0 || within(a.File) == exact) {
				t.Fatalf("%s: got %v, want %q", a.File, results[i].Scores[:5], a.Labels)
			}
			got.Logits = append(got.Logits, results[i].Scores[at].Logit)
			got.Probabilities = append(got.Probabilities, results[i].Scores[at].Probability)
		}
		t.Logf("%s: the logits are within %.1g, and the probabilities within %.1g", a.File,
			near(t, a.File+", logits", got.Logits, a.Logits, within(a.File).values),
			near(t, a.File+", probabilities", got.Probabilities, a.Probabilities, within(a.File).probabilities))
	}
}

func TestFoldersMatchTransformers(t *testing.T) {
	f := folders(t)
	for _, c := range f.Cases {
		t.Run(c.Name, func(t *testing.T) {
			compare(t, f.Write(t, c.Base, c.Changes), []answer{c.Want}, func(string) tolerances { return exact })
		})
	}
}

func download(t *testing.T, model string) {
	t.Helper()
	if testalloc.UnderRace() {
		t.Skip("a real model is too slow under the race detector")
	}
	testmodel.File(t, model, "preprocessor_config.json")
	testmodel.Dir(t, model)
}

// published returns the answers of a model on the hub, once that is in the cache.
func published(t *testing.T, model string) (want []answer) {
	t.Helper()
	download(t, model)
	data, err := os.ReadFile("testdata/" + path.Base(model) + ".json")
	must(t, err)
	must(t, json.Unmarshal(data, &want))
	return want
}

var publishedModels = []string{"google/vit-base-patch16-224", "facebook/dinov2-small"}

func TestPublishedModelsMatchTransformers(t *testing.T) {
	for _, model := range publishedModels {
		t.Run(model, func(t *testing.T) {
			compare(t, model, published(t, model), func(file string) tolerances {
				if strings.HasSuffix(file, ".jpg") { // the format lets decoders round as they like
					return tolerances{0.1, 0.005}
				}
				return exact
			})
		})
	}
}

func TestQuantizedWeightsStayClose(t *testing.T) {
	f := folders(t)
	for held, within := range map[ebb.DType]tolerances{ebb.Float16: {0.01, 0.002}, ebb.Int8: {0.1, 0.02}} {
		for _, c := range f.Cases {
			if c.Name == c.Base {
				t.Run(held.String()+"/"+c.Name, func(t *testing.T) {
					compare(t, f.Write(t, c.Base, nil), []answer{c.Want}, func(string) tolerances { return within }, task.WithWeights(held))
				})
			}
		}
	}
}

func TestPublishedModelsWithInt8Weights(t *testing.T) {
	for _, model := range publishedModels {
		t.Run(model, func(t *testing.T) {
			compare(t, model, published(t, model)[1:2], func(string) tolerances { return tolerances{0.4, 0.005} }, task.WithWeights(ebb.Int8))
			want := published(t, model)[:3]
			images, embedder := photos(t, want[0].File, want[1].File, want[2].File), loadEmbedder(t, ebbtest.Scope(t), model, task.WithWeights(ebb.Int8))
			together, err := embedder.EmbedImages(t.Context(), images, task.EmbedOptions{})
			must(t, err)
			for i, got := range together {
				var dot, own, other float64
				for j, v := range want[i].Vector {
					a, b := float64(got.Vector[j]), float64(v)
					dot, own, other = dot+a*b, own+a*a, other+b*b
				}
				if cosine := dot / math.Sqrt(own*other); !(cosine >= 0.99) {
					t.Errorf("%s: the cosine to the Float32 vector is %v", want[i].File, cosine)
				} else {
					t.Logf("%s: the cosine is %.4f", want[i].File, cosine)
				}
			}
			alone, err := embedder.EmbedImages(t.Context(), images[1:2], task.EmbedOptions{})
			if must(t, err); !slices.Equal(alone[0].Vector, together[1].Vector) {
				t.Error("an image has another vector when it is alone")
			}
		})
	}
}
