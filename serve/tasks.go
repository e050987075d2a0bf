package serve

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

// Tasks serves a model on every route for which it has the methods. Those are the interfaces
// of package task, so the model may come from package models or be a type of your own. A model
// from package chat also answers at /v1/chat/completions. The server closes the model when it
// is replaced, when it fails its trial, and at shutdown.
//
// The batches of any [infer.Predictor] that a method calls with its context run under the
// server's budget. docs/serving/go.md says more.
func Tasks(model io.Closer) Model { return taskSource{value: model, closer: model} }

// Embeddings is [Tasks] for an embedder that the server does not close.
func Embeddings(e task.Embedder) Model { return taskSource{value: e} }

// Completions serves a language model and its tokenizer at /v1/completions.
func Completions(m generate.Model, t *tokenizer.Tokenizer) Model {
	return taskSource{value: &completer{model: m, tokenizer: t}}
}

type taskSource struct {
	value  any
	closer io.Closer
}

// A taskModel is an open model that is known by its methods.
type taskModel struct {
	taskSource
	methods   map[task.Kind]*method
	completer *completer
	tokenizer *tokenizer.Tokenizer // nil if the model shows none
	// width is the length of its text vectors, and unitLength says that it normalises them.
	width      int
	unitLength bool

	batches batcher
}

// A method is what the server has learnt about one of a model's tasks.
type method struct {
	// predicts is set once it has called a predictor. Its requests can then pause between batches.
	predicts atomic.Bool
	// room is the memory that one input last needed.
	room atomic.Int64
}

// A capability is a task as the server offers it.
type capability struct {
	kind task.Kind
	// route and pipeline are its main route and its name in Hugging Face's protocol.
	route, pipeline string
	// try runs a small input. Its error is errors.ErrUnsupported if the model lacks the task.
	try func(ctx context.Context, m *taskModel, own ebb.Scope) error
}

const trialText = "A trial."

var capabilities = []capability{
	{task.Embed, "/v1/embeddings", "feature-extraction", trial(func(ctx context.Context, m *taskModel, e task.Embedder) error {
		v, err := only(e.Embed(ctx, []string{trialText}, task.EmbedOptions{}))
		if err != nil {
			return err
		}
		m.width, m.unitLength = len(v.Vector), hasUnitLength(v.Vector)
		return checkVector(v.Vector, m.width)
	})},
	{task.Rerank, "/v1/rerank", "", trial(func(ctx context.Context, _ *taskModel, r task.Reranker) error {
		match, err := only(r.Rank(ctx, trialText, []string{trialText}))
		return errors.Join(err, checkFinite(match.Score, match.Logit))
	})},
	{task.Classify, "/predict", "text-classification", trial(func(ctx context.Context, _ *taskModel, c task.Classifier) error {
		result, err := only(c.Classify(ctx, []string{trialText}))
		return errors.Join(err, checkScores(result.Scores))
	})},
	{task.ClassifyZeroShot, "", "zero-shot-classification", trial(func(ctx context.Context, _ *taskModel, c task.ZeroShotClassifier) error {
		result, err := only(c.ClassifyAs(ctx, []string{trialText}, []string{"yes", "no"}, task.ZeroShotOptions{}))
		return errors.Join(err, checkScores(result.Scores))
	})},
	{task.FindEntities, "", "token-classification", trial(func(ctx context.Context, _ *taskModel, f task.EntityFinder) error {
		entities, err := only(f.FindEntities(ctx, []string{trialText}))
		for _, e := range entities {
			err = errors.Join(err, checkSpan(e.Span, trialText))
		}
		return err
	})},
	{task.Answer, "", "question-answering", trial(func(ctx context.Context, _ *taskModel, a task.Answerer) error {
		span, err := only(a.Answer(ctx, []task.Question{{Text: "What is it?", Passage: trialText}}))
		return errors.Join(err, checkSpan(span, trialText))
	})},
	{task.ClassifyImages, "", "image-classification", trial(func(ctx context.Context, _ *taskModel, c task.ImageClassifier) error {
		result, err := only(c.ClassifyImages(ctx, trialImages()))
		return errors.Join(err, checkScores(result.Scores))
	})},
	{task.EmbedImages, "", "image-feature-extraction", trial(func(ctx context.Context, _ *taskModel, e task.ImageEmbedder) error {
		v, err := only(e.EmbedImages(ctx, trialImages(), task.EmbedOptions{}))
		return errors.Join(err, checkFinite(v.Vector...))
	})},
	{task.Generate, "/v1/completions", "", tryCompleter},
}

// trial makes a capability's trial for models that have the interface T.
func trial[T any](f func(context.Context, *taskModel, T) error) func(context.Context, *taskModel, ebb.Scope) error {
	return func(ctx context.Context, m *taskModel, _ ebb.Scope) error {
		model, ok := m.value.(T)
		if !ok {
			return errors.ErrUnsupported
		}
		return f(ctx, m, model)
	}
}

func only[R any](results []R, err error) (result R, _ error) {
	if err = checkCount(len(results), 1, err); err != nil {
		return result, err
	}
	return results[0], nil
}

func trialImages() []image.Image { return []image.Image{image.NewGray(image.Rect(0, 0, 64, 64))} }

func (t taskSource) open(ctx context.Context, own ebb.Scope) (opened backend, _ error) {
	if isNil(t.value) {
		return nil, errors.New("the model was never loaded")
	}
	m := &taskModel{taskSource: t, methods: map[task.Kind]*method{}}
	defer func() {
		if opened == nil {
			m.close()
		}
	}()
	for _, c := range capabilities {
		learnt := new(method)
		// A model may refuse the trial's input, such as an image of the wrong size, and still work.
		switch err := c.try(infer.WithScheduler(ctx, learnt.observe(own)), m, own); {
		case err == nil, errors.Is(err, task.ErrInvalid):
			m.methods[c.kind] = learnt
		case !errors.Is(err, errors.ErrUnsupported):
			return nil, fmt.Errorf("a trial of %s: %w", c.kind, err)
		}
	}
	if len(m.methods) == 0 {
		return nil, fmt.Errorf("a %T has none of the interfaces of package task", t.value)
	}
	if text, ok := t.value.(task.Tokenized); ok {
		m.tokenizer = text.Tokenizer()
	} else if m.completer != nil {
		m.tokenizer = m.completer.tokenizer
	}
	return m, nil
}

// observe returns the scheduler for a trial, which runs each input at once.
func (m *method) observe(own ebb.Scope) infer.Scheduler {
	return func(ctx context.Context, r infer.Runner, inputs []*infer.Input) error {
		m.predicts.Store(true)
		for one := range slices.Chunk(inputs, 1) {
			bytes, _ := r.Memory(one)
			m.room.Store(max(m.room.Load(), bytes))
			one[0].Err = r.Run(ctx, own, one)
		}
		return nil
	}
}

func (m *taskModel) does(kind task.Kind) bool { return m.methods[kind] != nil }

func (m *taskModel) healthy() bool { return infer.Healthy(m.value) }

func (m *taskModel) close() {
	if m.completer != nil {
		_ = m.completer.scheduler.Close() // it fails only if it was never made
	}
	if m.closer != nil {
		_ = m.closer.Close() // its scope closes next, which frees the tensors in any case
	}
}

func (m *taskModel) purpose(name string) string {
	var uses []string
	for _, c := range capabilities {
		if !m.does(c.kind) {
			continue
		}
		if c.route == "" {
			c.route = pipelinePath(name, c.pipeline)
		} else if c.kind == task.Generate && m.completer.template != nil {
			c.route = "/v1/chat/completions or " + c.route
		}
		uses = append(uses, fmt.Sprintf("%s, at %s", c.kind, c.route))
	}
	return strings.Join(uses, " and for ")
}

func pipelinePath(model, pipeline string) string { return "/models/" + model + "/pipeline/" + pipeline }
