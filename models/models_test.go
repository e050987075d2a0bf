package models_test

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

func open(t *testing.T, model string) *hub.Repo {
	repo, err := hub.Open(t.Context(), model)
	testkit.Must(t, err)
	return repo
}

func withConfig(config string) *hub.Repo {
	return hub.FromBytes(map[string][]byte{"config.json": []byte(config)})
}

func TestEveryModelLoadsForItsMainTaskWithEachTypeOfWeights(t *testing.T) {
	for dir, want := range map[string]task.Kind{
		"gpt2/testdata/tiny": task.Generate, "bert/testdata/embedder": task.Embed, "bert/testdata/reranker": task.Rerank,
	} {
		kinds, err := models.Tasks(t.Context(), open(t, dir))
		if err != nil || kinds[0] != want {
			t.Fatalf("%s: the tasks are %q, with error %v", dir, kinds, err)
		}
		var sizes []int64
		for _, dt := range []ebb.DType{ebb.Int8, ebb.Float16, ebb.Float32} {
			s := ebbtest.Scope(t)
			m, err := models.Load(t.Context(), s, open(t, dir), task.WithWeights(dt), infer.WithBatchSize(4))
			testkit.Must(t, err)
			sizes = append(sizes, s.Stats().LiveBytes+s.Stats().MappedBytes)
			if testkit.Must(t, m.Close()); s.Stats().LiveTensors != 0 {
				t.Errorf("%s: closing left %+v", dir, s.Stats())
			}
		}
		if sizes[0] >= sizes[1] || sizes[1] >= sizes[2] {
			t.Errorf("%s: int8, float16 and float32 take %v bytes", dir, sizes)
		}
	}
}

func TestQuantizedEmbeddingsPointTheSameWay(t *testing.T) {
	dir := testmodel.Dir(t, "sentence-transformers/all-MiniLM-L6-v2")
	texts := []string{"The tide goes out.", "func main() { fmt.Println(42) }", "Quarterly revenue fell 3% in Zürich, analysts said."}
	embed := func(dt ebb.DType) []task.Embedding {
		e, err := models.LoadEmbedder(t.Context(), ebbtest.Scope(t), open(t, dir), task.WithWeights(dt))
		testkit.Must(t, err)
		defer e.Close()
		vectors, err := e.Embed(t.Context(), texts, task.EmbedOptions{})
		testkit.Must(t, err)
		return vectors
	}
	want := embed(ebb.Float32)
	for dt, least := range map[ebb.DType]float64{ebb.Float16: 0.99999, ebb.Int8: 0.995} {
		worst := 1.0
		for i, got := range embed(dt) {
			cosine := 0.0
			for j, v := range got.Vector {
				cosine += float64(v) * float64(want[i].Vector[j])
			}
			worst = math.Min(worst, cosine)
		}
		if t.Logf("%v: the least cosine is %.6f", dt, worst); !(worst >= least) {
			t.Errorf("%v: that is under %v", dt, least)
		}
	}
}

func TestRefusalsSayWhatTheModelIsAndWhatRunsIt(t *testing.T) {
	for repo, want := range map[*hub.Repo][]string{
		open(t, "gpt2/testdata/tiny"):         {"GPT2LMHeadModel", "generating text", "models.LoadGenerator", "ebb generate"},
		open(t, "bert/testdata/embedder"):     {"embedding text", "ebb embed"},
		withConfig(`{"model_type": "mamba"}`): {`"mamba"`, "modernbert", "ONNX"},
	} {
		_, err := models.LoadReranker(t.Context(), ebbtest.Scope(t), repo)
		if !errors.Is(err, errors.ErrUnsupported) || slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
			t.Errorf("got %v, want ErrUnsupported with %q", err, want)
		}
	}
	if _, err := models.Load(t.Context(), ebbtest.Scope(t), nil); err == nil || !strings.Contains(err.Error(), "hub.Open") {
		t.Errorf("a nil repo gives %v", err)
	}
}

// byLength ranks the shortest passage first.
type byLength struct{ closed *int }

func (byLength) Rank(_ context.Context, _ string, passages []string) ([]task.Match, error) {
	return []task.Match{{Index: slices.Index(passages, slices.MinFunc(passages, func(a, b string) int { return len(a) - len(b) }))}}, nil
}

func (m byLength) Close() error { *m.closed++; return nil }

var closed int

var byLengthFamily = task.Family{
	Types: []string{"by-length"},
	Tasks: func(context.Context, *hub.Repo) ([]task.Kind, error) {
		return []task.Kind{task.Rerank, task.Embed}, nil
	},
	Load: func(context.Context, ebb.Scope, *hub.Repo, task.Kind, task.Options) (io.Closer, error) {
		return byLength{&closed}, nil
	},
}

var register = sync.OnceValue(func() error { return models.Register(byLengthFamily) })

func TestAFamilyOfYourOwn(t *testing.T) {
	testkit.Must(t, register())
	s, repo := ebbtest.Scope(t), withConfig(`{"model_type": "by-length"}`)
	r, err := models.LoadReranker(t.Context(), s, repo)
	testkit.Must(t, err)
	if matches, err := r.Rank(t.Context(), "", []string{"long", "no"}); err != nil || matches[0].Index != 1 {
		t.Errorf("got %v and %v", matches, err)
	}
	closed = 0
	if _, err := models.LoadEmbedder(t.Context(), s, repo); err == nil || !strings.Contains(err.Error(), "lacks the methods") || closed != 1 {
		t.Errorf("a task that it only claims gives %v, and closes it %d times", err, closed)
	}
	taken := byLengthFamily
	taken.Types = []string{"new", "bert"}
	if err := models.Register(taken); err == nil || !strings.Contains(err.Error(), "already") {
		t.Errorf("a type that is taken gives %v", err)
	}
}
