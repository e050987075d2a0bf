package bert_test

import (
	"archive/zip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

// A taskCase is a call, with what Python gives for it. See reference/task_cases.py.
type taskCase struct {
	Task, Model   string
	Real          bool
	Texts, Labels []string // where a task has a query, it is the first text
	Options       struct {
		task.EmbedOptions
		task.ZeroShotOptions
	}
	Want any
}

var taskCases = sync.OnceValue(func() []taskCase { return readCases("testdata/tasks.jsonl") })

func readCases(path string) (cases []taskCase) {
	file := must(os.Open(path))
	defer file.Close()
	decoder, texts := json.NewDecoder(file), map[string]string{}
	for must(0, decoder.Decode(&texts)); decoder.More(); {
		var c taskCase
		must(0, decoder.Decode(&c))
		for i, name := range c.Texts {
			c.Texts[i] = texts[name]
		}
		cases = append(cases, c)
	}
	return cases
}

var tinyModels = sync.OnceValue(func() fs.FS { return must(zip.OpenReader("testdata/tasks.zip")) })

// tiny opens a small random model, such as "roberta/classifier".
func tiny(name string) *hub.Repo { return hub.FromFS(must(fs.Sub(tinyModels(), name))) }

// tinyFolder unpacks one, for a test to change.
func tinyFolder(t *testing.T, name string) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, must(fs.Sub(tinyModels(), name))))
	return dir
}

func load(t *testing.T, s ebb.Scope, repo *hub.Repo, opts ...task.Option) io.Closer {
	t.Helper()
	model, err := models.Load(t.Context(), s, repo, opts...)
	check(t, err)
	t.Cleanup(func() { _ = model.Close() })
	return model
}

// call gives the case's model other texts, and returns a result for each, or for each that is ranked.
func (c taskCase) call(ctx context.Context, model io.Closer, texts []string) ([]any, error) {
	switch c.Task {
	case "embed":
		vectors, err := model.(task.Embedder).Embed(ctx, texts, c.Options.EmbedOptions)
		return each(vectors, func(e task.Embedding) any { return e.Vector }), err
	case "rerank":
		matches, err := model.(task.Reranker).Rank(ctx, c.Texts[0], texts)
		return each(matches, func(m task.Match) any { return map[string]any{"index": m.Index, "score": m.Score, "logit": m.Logit} }), err
	case "classify":
		return scores(model.(task.Classifier).Classify(ctx, texts))
	case "pairs":
		return scores(model.(task.PairClassifier).ClassifyPairs(ctx, each(texts, func(text string) [2]string { return [2]string{text, c.Texts[0]} })))
	case "zero-shot":
		return scores(model.(task.ZeroShotClassifier).ClassifyAs(ctx, texts, c.Labels, c.Options.ZeroShotOptions))
	case "entities":
		found, err := model.(task.EntityFinder).FindEntities(ctx, texts)
		return each(found, func(e []task.Entity) any { return e }), err
	}
	answers, err := model.(task.Answerer).Answer(ctx, each(texts, func(text string) task.Question { return task.Question{Text: c.Texts[0], Passage: text} }))
	return each(answers, func(s task.Span) any { return s }), err
}

// inputs leaves out the query.
func (c taskCase) inputs() []string {
	if c.Task == "rerank" || c.Task == "pairs" || c.Task == "answer" {
		return c.Texts[1:]
	}
	return c.Texts
}

func scores(all []task.Classification, err error) ([]any, error) {
	return each(all, func(c task.Classification) any {
		return each(c.Scores, func(s task.Score) any { return map[string]any{"label": s.Label, "probability": s.Probability} })
	}), err
}

func each[From, To any](all []From, f func(From) To) []To {
	to := make([]To, len(all))
	for i, from := range all {
		to[i] = f(from)
	}
	return to
}

// same compares two values as JSON, with numbers to within 1e-4. It returns the largest difference.
func same(t *testing.T, got, want any) float64 {
	t.Helper()
	var values [2]any
	for i, v := range []any{got, want} {
		check(t, json.Unmarshal(must(json.Marshal(v)), &values[i]))
	}
	worst, err := difference(values[0], values[1])
	if err != nil {
		t.Errorf("result%.600v", err)
	}
	return worst
}

func difference(got, want any) (worst float64, err error) {
	within := func(place, got, want any) {
		d, differs := difference(got, want)
		if worst = max(worst, d); differs != nil && err == nil {
			err = fmt.Errorf("[%v]%w", place, differs)
		}
	}
	switch want := want.(type) {
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				within(i, got[i], want[i])
			}
			return worst, err
		}
	case map[string]any:
		if got, ok := got.(map[string]any); ok && len(got) == len(want) {
			for key := range want {
				within(key, got[key], want[key])
			}
			return worst, err
		}
	case float64:
		if got, ok := got.(float64); ok && math.Abs(got-want) <= 1e-4 {
			return math.Abs(got - want), nil
		}
	default:
		if got == want {
			return 0, nil
		}
	}
	return 0, fmt.Errorf(" is %.250s, want %.250s", fmt.Sprint(got), fmt.Sprint(want))
}

func TestTasksMatchPython(t *testing.T) {
	for _, c := range append(readCases("testdata/tasks_real.jsonl"), taskCases()...) {
		t.Run(c.Task+"/"+c.Model, func(t *testing.T) {
			var repo *hub.Repo
			if c.Real {
				repo = testmodel.Large(t, c.Model)
			} else {
				repo = tiny(c.Model)
			}
			s := ebbtest.Scope(t)
			got, err := c.call(admitted(t, s, func(_, _ int64) {}), load(t, s, repo), c.inputs())
			check(t, err)
			t.Logf("the largest difference is %.2g", same(t, got, c.Want))
		})
	}
}
