package bert

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/task"
)

// Family loads the text encoders for package models.
var Family = task.Family{Types: modelTypes, Tasks: source{}.tasks, Load: source{}.loadFor, NewTextClassifier: newClassifier}

var (
	_ task.TokenEmbedder      = (*Embedder)(nil)
	_ task.Reranker           = (*Reranker)(nil)
	_ task.PairClassifier     = (*classifier)(nil)
	_ task.ZeroShotClassifier = (*zeroShotClassifier)(nil)
	_ task.EntityFinder       = (*entityFinder)(nil)
	_ task.Answerer           = (*answerer)(nil)
)

// baseModels end the names of the architectures whose encoder was trained for no one task.
var baseModels = []string{"Model", "ForMaskedLM", "ForPreTraining", "ForNextSentencePrediction", "ForCausalLM"}

func (from source) tasks(ctx context.Context, repo *hub.Repo) ([]task.Kind, error) {
	c, err := from.config(ctx, repo)
	if err != nil {
		return nil, err
	}
	modules, _, kind, err := readModules(jsonfile.Folder{FS: repo.FS(ctx)})
	switch {
	case err != nil:
		return nil, err
	case kind == "SentenceTransformer":
		return []task.Kind{task.Embed}, nil
	case modules != nil && kind != "CrossEncoder":
		return nil, unsupported("the model is a %.80q of sentence-transformers, not a SentenceTransformer or a CrossEncoder", kind)
	case modules == nil && c.export != nil && (strings.HasSuffix(c.architecture(), "ForCausalLM") || strings.HasSuffix(c.architecture(), "LMHeadModel")):
		return nil, unsupported("the model is a %.80s, and an ONNX export is not for generating text", c.architecture())
	case modules == nil && slices.ContainsFunc(baseModels, func(end string) bool { return strings.HasSuffix(c.architecture(), end) }):
		return []task.Kind{task.Embed}, nil
	}
	if err := c.labels.Check(); err != nil {
		return nil, err
	}
	switch c.head() {
	case tokenHead:
		return []task.Kind{task.FindEntities}, nil
	case spanHead:
		return []task.Kind{task.Answer}, nil
	case sequenceHead:
		if c.labels.Count == 1 {
			return []task.Kind{task.Rerank, task.Classify}, nil
		}
		if _, _, ok := inferenceClasses(c.labels.List()); ok {
			return []task.Kind{task.Classify, task.ClassifyZeroShot}, nil
		}
		return []task.Kind{task.Classify}, nil
	}
	return nil, unsupported("the model is a %.80s, and no task has that head; bert.LoadEncoder loads its encoder, and package onnx runs an ONNX export of it", c.architecture())
}

func (from source) loadFor(ctx context.Context, s ebb.Scope, repo *hub.Repo, kind task.Kind, o task.Options) (io.Closer, error) {
	switch kind {
	case task.Embed:
		return from.embedder(ctx, s, repo, []task.Option{o})
	case task.Rerank:
		r, err := from.reranker(ctx, s, repo, []task.Option{o})
		if err != nil {
			return nil, err
		}
		return rankingClassifier{r, &classifier{r.runner, r.runner.config.labels.List()}}, nil
	}
	model, err := from.loadHeadTask(ctx, s, repo, kind, o)
	if err != nil {
		return nil, fmt.Errorf("loading a model for %s: %w", kind, err)
	}
	return model, nil
}

// A rankingClassifier has the methods of both tasks of a model with one label.
type rankingClassifier struct {
	*Reranker
	*classifier
}

// loadHeadTask loads a task as transformers' pipelines do, which read no file of sentence-transformers.
func (from source) loadHeadTask(ctx context.Context, s ebb.Scope, repo *hub.Repo, kind task.Kind, o task.Options) (io.Closer, error) {
	c, err := from.config(ctx, repo)
	if err != nil {
		return nil, err
	}
	text, err := loadReader(ctx, repo, c, newPipeline())
	if err != nil {
		return nil, err
	}
	r, _, err := loadHeadRunner(ctx, s, repo, c, text, o)
	if err != nil {
		return nil, err
	}
	switch c.head() {
	case tokenHead:
		return newEntityFinder(r), nil
	case spanHead:
		return &answerer{r}, nil
	}
	labels := c.labels.List()
	if entailment, contradiction, ok := inferenceClasses(labels); ok {
		return &zeroShotClassifier{classifier{r, labels}, entailment, contradiction}, nil
	}
	return &classifier{r, labels}, nil
}
