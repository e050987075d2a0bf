package bert_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/bert"
)

// eachFolder runs a subtest for each folder of a file that reference/folder_cases.py wrote.
func eachFolder[In any](t *testing.T, path string, test func(t *testing.T, repo *hub.Repo, inputs []In, want [][]float32)) {
	f := testmodel.ReadFolders[[]In, [][]float32](t, path)
	for _, c := range f.Cases {
		t.Run(c.Name, func(t *testing.T) {
			if f.Bases[c.Base].Real && testalloc.UnderRace() {
				t.Skip("a real model is too slow under the race detector")
			}
			test(t, open(t, f.Write(t, c.Base, c.Changes)), f.Inputs, c.Want)
		})
	}
}

func TestEmbedderFoldersMatchSentenceTransformers(t *testing.T) {
	eachFolder(t, "testdata/embedder_folders.jsonl", func(t *testing.T, repo *hub.Repo, texts []string, want [][]float32) {
		e, err := bert.LoadEmbedder(t.Context(), ebbtest.Scope(t), repo)
		check(t, err)
		defer e.Close()
		for i, got := range must(e.PredictBatch(t.Context(), texts)) {
			near(t, fmt.Sprint("text ", i), got.Vector, want[i])
		}
		near(t, "a text alone", must(e.Predict(t.Context(), texts[0])).Vector, want[0])
		if e.Width != len(want[0]) {
			t.Errorf("Width is %d", e.Width)
		}
	})
}

func TestRerankerFoldersMatchSentenceTransformers(t *testing.T) {
	eachFolder(t, "testdata/reranker_folders.jsonl", func(t *testing.T, repo *hub.Repo, pairs []bert.Pair, want [][]float32) {
		r, err := bert.LoadReranker(t.Context(), ebbtest.Scope(t), repo)
		check(t, err)
		defer r.Close()
		for i, got := range must(r.PredictBatch(t.Context(), pairs)) {
			near(t, fmt.Sprint("pair ", i), []float32{got.Score}, want[i])
		}
	})
}

func TestRerankerFoldersAreRefusedByName(t *testing.T) {
	f := testmodel.ReadFolders[any, any](t, "testdata/reranker_folders.jsonl")
	for _, c := range []struct{ want, file, keys string }{
		{"torch.nn.Softplus", "config_sentence_transformers.json", `{"activation_fn": "torch.nn.Softplus"}`},
		{`"novel"`, "config_sentence_transformers.json", `{"novel": 1}`},
		{`"text-generation"`, "sentence_bert_config.json", `{"transformer_task": "text-generation"}`},
		{`"only_second"`, "sentence_bert_config.json", `{"processing_kwargs": {"text": {"truncation": "only_second"}}}`},
	} {
		_, err := bert.LoadReranker(t.Context(), ebbtest.Scope(t), open(t, f.Write(t, "current reranker", testmodel.Set(t, c.file, c.keys))))
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want ErrUnsupported with %s", err, c.want)
		}
	}
	_, err := bert.LoadEmbedder(t.Context(), ebbtest.Scope(t), open(t, f.Write(t, "current reranker", nil)))
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "for reranking") {
		t.Errorf("a reranker as an embedder gives %v", err)
	}
}

func TestAHugeTextAfterAPromptGivesTheVectorOfWhatIsKept(t *testing.T) {
	middle := strings.Repeat("潮 tide ", 200)
	for _, side := range []string{"left", "right"} {
		e := must(bert.LoadEmbedder(t.Context(), ebbtest.Scope(t), changed(t, tinyEmbedder, files{
			"config_sentence_transformers.json": []byte(`{"prompts": {"query": "find: "}, "default_prompt_name": "query"}`),
			"tokenizer_config.json":             []byte(`{"truncation_side": "` + side + `"}`),
		})))
		got := must(e.PredictBatch(t.Context(), []string{"first " + strings.Repeat(middle, 700) + "last", "first " + middle + "last"}))
		if near(t, side, got[0].Vector, got[1].Vector); !got[0].Truncated || e.KeepsEnd != (side == "left") {
			t.Errorf("%s: Truncated is %v, and KeepsEnd %v", side, got[0].Truncated, e.KeepsEnd)
		}
		check(t, e.Close())
	}
}

func TestModelsThatWereNeverLoaded(t *testing.T) {
	ebbtest.Check(t)
	s, ctx := ebb.NewScope(), t.Context()
	defer s.Close()
	ids := s.Ones(ebb.Int64, 1, 2)
	var errs []error
	keep := func(_ any, err error) { errs = append(errs, err) }
	for _, e := range []*bert.Embedder{nil, {}} {
		keep(e.Predict(ctx, "a"))
		keep(e.PredictBatch(ctx, []string{"a"}))
		keep(e.Tokenize("a"))
		keep(e.Memory(1, 1), e.Close())
	}
	for _, r := range []*bert.Reranker{nil, {}} {
		keep(r.Predict(ctx, bert.Pair{}))
		keep(r.Rank(ctx, "a", []string{"b"}))
		keep(nil, r.Close())
	}
	errs = append(errs, (*bert.Encoder)(nil).Forward(s, ids).Err(), new(bert.Encoder).Forward(s, ids).Err(), (*bert.Encoder)(nil).Close())
	for i, err := range errs {
		if err == nil || !strings.Contains(err.Error(), "never") {
			t.Errorf("call %d gives %v", i, err)
		}
	}
}
