// Package models loads a model for a task, whatever its architecture.
//
//	repo, err := hub.Open(ctx, "dslim/bert-base-NER")
//	finder, err := models.LoadEntityFinder(ctx, s, repo)
//	entities, err := finder.FindEntities(ctx, texts)
//
// Loading downloads what it needs. The model lives until it or its scope closes. A model whose
// architecture is not built in, or that has no safetensors weights, runs from its ONNX export: see
// [WithONNX]. If it has none, or the checkpoint is for another task, the error says so and matches
// [errors.ErrUnsupported], and no weights are downloaded.
package models

import (
	"context"
	"io"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/task"
)

// Load loads a model for its main task, and the result implements that task's interface.
func Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (io.Closer, error) {
	return load[io.Closer](ctx, s, repo, "", opts)
}

// LoadEmbedder loads a model such as sentence-transformers/all-mpnet-base-v2.
func LoadEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (task.Embedder, error) {
	return load[task.Embedder](ctx, s, repo, task.Embed, opts)
}

// LoadReranker loads a model such as cross-encoder/ms-marco-MiniLM-L6-v2.
func LoadReranker(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (task.Reranker, error) {
	return load[task.Reranker](ctx, s, repo, task.Rerank, opts)
}

// LoadClassifier loads a model such as distilbert/distilbert-base-uncased-finetuned-sst-2-english.
func LoadClassifier(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (task.Classifier, error) {
	return load[task.Classifier](ctx, s, repo, task.Classify, opts)
}

// LoadZeroShotClassifier loads a classifier that has a label for entailment.
func LoadZeroShotClassifier(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (task.ZeroShotClassifier, error) {
	return load[task.ZeroShotClassifier](ctx, s, repo, task.ClassifyZeroShot, opts)
}

// LoadEntityFinder loads a model such as dslim/bert-base-NER.
func LoadEntityFinder(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (task.EntityFinder, error) {
	return load[task.EntityFinder](ctx, s, repo, task.FindEntities, opts)
}

// LoadAnswerer loads a model such as distilbert/distilbert-base-cased-distilled-squad.
func LoadAnswerer(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (task.Answerer, error) {
	return load[task.Answerer](ctx, s, repo, task.Answer, opts)
}

// LoadGenerator loads a model such as openai-community/gpt2.
func LoadGenerator(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (task.Generator, error) {
	return load[task.Generator](ctx, s, repo, task.Generate, opts)
}

// LoadImageEmbedder loads a model such as facebook/dinov2-small.
func LoadImageEmbedder(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (task.ImageEmbedder, error) {
	return load[task.ImageEmbedder](ctx, s, repo, task.EmbedImages, opts)
}

// LoadImageClassifier loads a model such as google/vit-base-patch16-224.
func LoadImageClassifier(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (task.ImageClassifier, error) {
	return load[task.ImageClassifier](ctx, s, repo, task.ClassifyImages, opts)
}
