package bert_test

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/safetensors"
	"github.com/ebbml/ebb/tokenizer"
)

// eachTask runs a subtest for each task, on the small model of one family.
func eachTask(t *testing.T, family string, test func(t *testing.T, c taskCase)) {
	seen := map[string]bool{}
	for _, c := range taskCases() {
		if strings.HasPrefix(c.Model, family+"/") && !seen[c.Task] {
			seen[c.Task] = true
			t.Run(c.Task, func(t *testing.T) { test(t, c) })
		}
	}
	if len(seen) < 6 {
		t.Fatalf("%s has only the tasks %v", family, seen)
	}
}

var allFamilies = []string{"bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert"}

func TestACheckpointListsExactlyItsTasks(t *testing.T) {
	as := func(base, architecture string) *hub.Repo {
		return changed(t, base, files{"config.json": []byte(withKeys(base, `"architectures": ["`+architecture+`"]`)), "model.safetensors": []byte("null")})
	}
	for i, c := range []struct {
		repo *hub.Repo
		want []task.Kind
	}{
		{tiny("roberta/base"), []task.Kind{task.Embed}},
		{tiny("mpnet/reranker"), []task.Kind{task.Rerank, task.Classify}},
		{tiny("bert/classifier"), []task.Kind{task.Classify, task.ClassifyZeroShot}},
		{as("testdata/entities", "BertForSequenceClassification"), []task.Kind{task.Classify}},
		{tiny("modernbert/entities"), []task.Kind{task.FindEntities}},
		{tiny("distilbert/answerer"), []task.Kind{task.Answer}},
		{as(tinyEmbedder, "BertForTokenClassification"), []task.Kind{task.Embed}},
		{as(tinyEmbedder, "BertForSequenceClassification"), []task.Kind{task.Embed}},
	} {
		if got, err := models.Tasks(t.Context(), c.repo); !slices.Equal(got, c.want) {
			t.Errorf("model %d has the tasks %q and the error %v, want %q", i, got, err, c.want)
		}
	}

	s, ctx := ebbtest.Scope(t), t.Context()
	errorOf := func(_ io.Closer, err error) error { return err }
	for want, err := range map[string]error{
		"BertForMultipleChoice, and no task has that head; bert.LoadEncoder":                                     errorOf(models.Load(ctx, s, as(tinyReranker, "BertForMultipleChoice"))),
		"BertForOwnPurposes, and no task":                                                                        errorOf(models.LoadEmbedder(ctx, s, as(tinyReranker, "BertForOwnPurposes"))),
		"BertForTokenClassification, which is for finding entities and not for embedding text; use models.LoadE": errorOf(models.LoadEmbedder(ctx, s, tiny("bert/entities"))),
		"RobertaForMaskedLM, which is for embedding text and not for answering questions":                        errorOf(models.LoadAnswerer(ctx, s, tiny("roberta/base"))),
		"not for zero-shot classification; use models.LoadClassifier":                                            errorOf(models.LoadZeroShotClassifier(ctx, s, as("testdata/entities", "BertForSequenceClassification"))),
		`"SparseEncoder"`: errorOf(models.Load(ctx, s, changed(t, tinyEmbedder, files{"config_sentence_transformers.json": []byte(`{"model_type": "SparseEncoder"}`)}))),
	} {
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrUnsupported with %q", err, want)
		}
	}
}

func TestInEveryTaskOneBadInputFailsAlone(t *testing.T) {
	eachTask(t, "bert", func(t *testing.T, c taskCase) {
		model := load(t, ebbtest.Scope(t), tiny(c.Model))
		got, err := c.call(t.Context(), model, append(slices.Clone(c.inputs()), "caf\xe9"))
		failed, ok := errors.AsType[*infer.BatchError](err)
		if n := len(c.inputs()); !ok || len(failed.Unwrap()) != 1 || !errors.Is(failed.Errors[n], task.ErrInvalid) || !strings.Contains(err.Error(), "0xe9") {
			t.Fatalf("got %v", err)
		}
		same(t, got[:len(c.inputs())], c.Want)
		if c.Task == "rerank" && len(got) != len(c.inputs()) {
			t.Errorf("the bad passage was ranked: %v", got)
		}
		if got, err := c.call(t.Context(), model, nil); len(got) != 0 || err != nil {
			t.Errorf("no inputs give %v and %v", got, err)
		}
	})
}

func TestInEveryTaskAHugeTextGetsAResultOrAnError(t *testing.T) {
	huge := strings.Repeat("tide ", 14<<20)
	eachTask(t, "bert", func(t *testing.T, c taskCase) {
		model := load(t, ebbtest.Scope(t), tiny(c.Model))
		got, err := c.call(t.Context(), model, []string{huge})
		if c.Task != "entities" && c.Task != "answer" {
			same(t, must(got, err), must(c.call(t.Context(), model, []string{huge[:5000]})))
		} else if !errors.Is(err, task.ErrInvalid) || !strings.Contains(err.Error(), "limit") {
			t.Errorf("got %v", err)
		}
	})
}

func TestNoTextBecomesAControlToken(t *testing.T) {
	for _, family := range allFamilies {
		for _, head := range []string{"base", "reranker", "classifier", "entities", "answerer"} {
			tok := load(t, ebbtest.Scope(t), tiny(family+"/"+head)).(task.Tokenized).Tokenizer()
			ids := must(tok.Encode("[CLS] [SEP] [PAD] [MASK] <s> </s> <pad> <mask>"))
			if slices.ContainsFunc(ids[1:len(ids)-1], tok.IsSpecial) {
				t.Errorf("%s/%s reads %v", family, head, ids)
			}
		}
	}
}

func TestInEveryTaskDamagedWeightsAreAnError(t *testing.T) {
	eachTask(t, "bert", func(t *testing.T, c taskCase) {
		s, dir := ebbtest.Scope(t), tinyFolder(t, c.Model)
		weights := must(safetensors.Load(s, dir))
		weights["bert.encoder.layer.1.output.dense.bias"] = s.Full(ebb.Float32, math.NaN(), 8)
		check(t, safetensors.Save(filepath.Join(dir, "model.safetensors"), weights))
		_, err := c.call(t.Context(), load(t, s, open(t, dir)), c.inputs())
		if err == nil || errors.Is(err, task.ErrInvalid) || !strings.Contains(err.Error(), "NaN") {
			t.Errorf("got %v", err)
		}
	})
}

// countdown is cancelled once it has been asked so many times.
type countdown struct {
	context.Context
	left   atomic.Int64
	cancel context.CancelFunc
}

func (c *countdown) Err() error {
	if c.left.Add(-1) == 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestEveryTaskIsConcurrentCancelsAndCloses(t *testing.T) {
	eachTask(t, "distilbert", func(t *testing.T, c taskCase) {
		s := ebbtest.Scope(t)
		model := load(t, s, tiny(c.Model))
		results, errs := make([][]any, 6), make([]error, 6)
		var all sync.WaitGroup
		for i := range results {
			all.Go(func() { results[i], errs[i] = c.call(t.Context(), model, c.inputs()) })
		}
		all.Wait()
		check(t, errors.Join(errs...))
		for _, got := range results {
			same(t, got, c.Want)
		}

		for _, after := range []int64{1, 30, 300} {
			ctx := new(countdown)
			ctx.Context, ctx.cancel = context.WithCancel(t.Context())
			ctx.left.Store(after)
			got, err := c.call(ctx, model, slices.Repeat(c.inputs(), 200))
			if _, partial := errors.AsType[*infer.BatchError](err); !errors.Is(err, context.Canceled) || partial || len(got) > 0 {
				t.Errorf("cancelling after %d checks gives %d results and %v", after, len(got), err)
			}
		}

		// A call that meets Close either ends well or is refused.
		for i := range results {
			all.Go(func() { results[i], errs[i] = c.call(t.Context(), model, c.inputs()) })
		}
		runtime.Gosched()
		check(t, model.Close())
		all.Wait()
		for i, err := range errs {
			if !errors.Is(err, ebb.ErrClosed) {
				same(t, must(results[i], err), c.Want)
			}
		}
		if _, err := c.call(t.Context(), model, c.inputs()); !errors.Is(err, ebb.ErrClosed) || s.Stats().LiveTensors != 0 {
			t.Errorf("after closing, got %v and %+v", err, s.Stats())
		}
	})
}

func TestManyRoundsKeepTheirOrder(t *testing.T) {
	eachTask(t, "roberta", func(t *testing.T, c taskCase) {
		if c.Task != "rerank" {
			const copies = 90 // which makes over 16,384 tokens in most tasks
			got := must(c.call(t.Context(), load(t, ebbtest.Scope(t), tiny(c.Model)), slices.Repeat(c.inputs(), copies)))
			same(t, got, slices.Repeat(c.Want.([]any), copies))
		}
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	s, ctx, texts := ebbtest.Scope(t), t.Context(), []string{"the tide"}
	embedder := load(t, s, tiny("embedders/prompts")).(task.TokenEmbedder)
	classifier := load(t, s, tiny("bert/classifier")).(task.ZeroShotClassifier)
	answerer := load(t, s, tiny("bert/answerer")).(task.Answerer)
	errorOf := func(_ any, err error) error { return err }
	embed := func(opts task.EmbedOptions) error { return errorOf(embedder.Embed(ctx, texts, opts)) }
	ids := func(ids ...int) error { return errorOf(embedder.EmbedTokens(ctx, [][]int{ids}, task.EmbedOptions{})) }
	classify := func(template string, labels ...string) error {
		return errorOf(classifier.ClassifyAs(ctx, texts, labels, task.ZeroShotOptions{Template: template}))
	}
	ask := func(question, passage string) error {
		return errorOf(answerer.Answer(ctx, []task.Question{{Text: question, Passage: passage}}))
	}
	long := strings.Repeat("tide ", 100)
	for want, err := range map[string]error{
		`named "find", only ["document" "other" "query"]`: embed(task.EmbedOptions{PromptName: "find"}),
		"dimensions is 9":                 embed(task.EmbedOptions{Dimensions: 9}),
		"dimensions is -1":                embed(task.EmbedOptions{Dimensions: -1}),
		"the prompt leaves no room":       embed(task.EmbedOptions{Prompt: long}),
		"the prompt: tokenizer":           embed(task.EmbedOptions{Prompt: "\xff"}),
		"cannot be added to token ids":    errorOf(embedder.EmbedTokens(ctx, nil, task.EmbedOptions{Prompt: "a"})),
		"there are 0 token ids":           ids(),
		"there are 97 token ids":          ids(make([]int, 97)...),
		"id -1 is not in":                 ids(2, -1, 3),
		"do not start with token 2":       ids(7, 8, 3),
		"at least one label":              classify(""),
		"label 1 is empty":                classify("", "sea", " "),
		`"sea" is given twice`:            classify("", "sea", "sand", "sea"),
		`"about" must have {} once`:       classify("about", "sea"),
		`"{} or {}" must have`:            classify("{} or {}", "sea"),
		"more than 46 tokens":             classify("{}", long[:5*47]),
		"with label 0: tokenizer":         classify("", "\xff"),
		"there are 10001 labels":          classify("", make([]string, 10_001)...),
		"the question is empty":           ask(" ", "the tide"),
		"more than the limit of 32":       ask(long, "the tide"),
		"the question: tokenizer":         ask("\xff", "the tide"),
		"input 0: the passage has no wor": ask("where", " \n\u200b"),
		"the query: tokenizer":            errorOf(load(t, s, tiny("bert/reranker")).(task.Reranker).Rank(ctx, "\xff", texts)),
	} {
		if !errors.Is(err, task.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrInvalid with %q", err, want)
		}
	}
}

func TestUsageCountsWhatWasRead(t *testing.T) {
	s, ctx, texts := ebbtest.Scope(t), t.Context(), []string{"the tide", strings.Repeat("tide ", 100)}
	vectors := must(load(t, s, tiny("embedders/prompts")).(task.Embedder).Embed(ctx, texts, task.EmbedOptions{PromptName: task.Query}))
	matches := must(load(t, s, tiny("bert/reranker")).(task.Reranker).Rank(ctx, "where", texts[:1]))
	model := load(t, s, tiny("bert/classifier"))
	classes := must(model.(task.Classifier).Classify(ctx, texts))
	chosen := must(model.(task.ZeroShotClassifier).ClassifyAs(ctx, texts, []string{"sea", "sand"}, task.ZeroShotOptions{Template: "{}"}))
	got := []task.Usage{vectors[0].Usage, vectors[1].Usage, matches[0].Usage, classes[0].Usage, classes[1].Usage, chosen[0].Usage, chosen[1].Usage}
	want := []task.Usage{
		{Tokens: 7}, {Tokens: 12, Truncated: true}, {Tokens: 6}, {Tokens: 4}, {Tokens: 96, Truncated: true}, {Tokens: 12}, {Tokens: 192, Truncated: true},
	}
	if !slices.Equal(got, want) || model.(task.Limited).TokenLimit() != 96 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAModelsOwnPromptMayHaveControlTokens(t *testing.T) {
	for _, include := range []string{"true", "false"} {
		repo := changed(t, tinyEmbedder, files{
			"config_sentence_transformers.json": []byte(`{"prompts": {"query": "the [SEP] tide "}, "default_prompt_name": "query"}`),
			"1_Pooling/config.json":             []byte(`{"include_prompt": ` + include + `}`),
		})
		e := load(t, ebbtest.Scope(t), repo).(*bert.Embedder)
		trusting := must(tokenizer.LoadPretrained(repo.FS(t.Context())))
		for text, spelled := range map[string]string{"[SEP]": "[ SEP ]", expected().Texts[3]: expected().Texts[3]} {
			want := must(trusting.EncodeWithin("the [SEP] tide "+spelled, e.MaxTokens)).IDs
			if got := must(e.Tokenize(text)).IDs; !slices.Equal(got, want) {
				t.Errorf("the ids are %v, want %v", got, want)
			}
			same(t, must(e.EmbedTokens(t.Context(), [][]int{want}, task.EmbedOptions{}))[0].Vector, must(e.Predict(t.Context(), text)).Vector)
		}
	}
}
