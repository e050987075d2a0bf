package models_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

func TestInt8EncodersAgreeWithFloat32AndIgnoreTheirBatch(t *testing.T) {
	prose, err := os.ReadFile("gpt2/testdata/harbour.txt")
	testkit.Must(t, err)
	texts := []string{"tide", "func main() { fmt.Println(42) }", "Quarterly revenue fell 3% in Zürich, analysts said."}
	for words := strings.Fields(string(prose)); len(texts) < 12; words = words[6*len(texts):] {
		texts = append(texts, strings.Join(words[:6*len(texts)], " "))
	}
	for name, repo := range map[string]func(*testing.T) *hub.Repo{
		"MiniLM": func(t *testing.T) *hub.Repo {
			return open(t, testmodel.Dir(t, "sentence-transformers/all-MiniLM-L6-v2"))
		},
		"MPNet": func(t *testing.T) *hub.Repo { return testmodel.Large(t, "sentence-transformers/all-mpnet-base-v2") },
	} {
		t.Run(name, func(t *testing.T) {
			load := func(dt ebb.DType) func(...string) []task.Embedding {
				e, err := models.LoadEmbedder(t.Context(), ebbtest.Scope(t), repo(t), task.WithWeights(dt))
				testkit.Must(t, err)
				t.Cleanup(func() { _ = e.Close() })
				return func(texts ...string) []task.Embedding {
					vectors, err := e.Embed(t.Context(), texts, task.EmbedOptions{})
					testkit.Must(t, err)
					return vectors
				}
			}
			want, integers, worst := load(ebb.Float32)(texts...), load(ebb.Int8), 1.0
			for i, got := range integers(texts...) {
				cosine := 0.0
				for j, v := range got.Vector {
					cosine += float64(v) * float64(want[i].Vector[j])
				}
				if worst = min(worst, cosine); !slices.Equal(got.Vector, integers(texts[i])[0].Vector) {
					t.Errorf("text %d has another vector when it is alone", i)
				}
			}
			if t.Logf("the least cosine is %.5f", worst); !(worst >= 0.99) {
				t.Error("that is under 0.99")
			}
		})
	}
}
