// Package vision is what all image models share: the preprocessing that a model's folder
// describes, and the tasks of classifying and embedding images.
package vision

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
)

// A Description is what the tasks need to know of a model, from its config.json.
type Description interface {
	Shared() *Config
	// Features returns the length of an image's vector.
	Features() int
	// CheckSize refuses a size of input that the model cannot take.
	CheckSize(size image.Point) error
	// Activations returns the most values that a batch holds at once on its way through the layers.
	Activations(images int, size image.Point) int64
}

// An Architecture is a model that ebb runs itself.
type Architecture interface {
	Description
	// Load returns the network in two parts, the second only if it is asked for. The first turns
	// pixels into a row for each image, which starts with its vector. The head turns that into logits.
	Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, o task.Options, withHead bool) (trunk, head nn.Block, err error)
	// LoadWhole returns it in one piece, with its head.
	LoadWhole(ctx context.Context, s ebb.Scope, repo *hub.Repo, o task.Options) (Network, *pretrained.Origin, error)
}

// A Network turns pixels into logits.
type Network interface {
	nn.Block
	io.Closer
}

// Family returns the tasks of the models whose config.json read understands.
func Family[A Architecture](types []string, read func(context.Context, *hub.Repo) (A, error)) task.Family {
	return task.Family{
		Types: types,
		Tasks: func(ctx context.Context, repo *hub.Repo) ([]task.Kind, error) {
			model, err := read(ctx, repo)
			if err != nil {
				return nil, err
			} else if model.Shared().Classifies() {
				return []task.Kind{task.ClassifyImages, task.EmbedImages}, nil
			}
			return []task.Kind{task.EmbedImages}, nil
		},
		Load: func(ctx context.Context, s ebb.Scope, repo *hub.Repo, kind task.Kind, o task.Options) (io.Closer, error) {
			switch model, err := read(ctx, repo); {
			case err != nil:
				return nil, err
			case kind == task.EmbedImages, kind == task.ClassifyImages && model.Shared().Classifies():
				return load(ctx, s, repo, model, kind == task.ClassifyImages, o)
			}
			return nil, fmt.Errorf("the model is not for %s: %w", kind, errors.ErrUnsupported)
		},
		NewImageClassifier: func(ctx context.Context, s ebb.Scope, repo *hub.Repo, head task.Head, o task.Options) (task.Trainable[image.Image], error) {
			model, err := read(ctx, repo)
			if err != nil {
				return nil, err
			}
			return newClassifier(ctx, s, repo, model, head, o)
		},
	}
}

// An embedder is a loaded model that has no head.
type embedder struct {
	closer
	vectors *infer.Predictor[image.Image, task.Embedding]
	width   int
	refusal error // why a classifier cannot embed
}

// A classifier embeds images too, with the same weights.
type classifier struct {
	*embedder
	ranking
}

func load(ctx context.Context, s ebb.Scope, repo *hub.Repo, model Architecture, classifies bool, o task.Options) (io.Closer, error) {
	p, err := loadPreprocessor(ctx, repo, model)
	if err != nil {
		return nil, err
	}
	e, ranker := &embedder{width: model.Features()}, new(Ranker)
	e.refusal = refuseModules(ctx, repo)
	if err = e.refusal; classifies {
		ranker, err = newRanker(p, math.MaxInt)
	}
	if err != nil {
		return nil, err
	}
	e.model, err = infer.NewModel(s, func(s ebb.Scope) (trunk nn.Block, err error) {
		o.Frozen = true
		trunk, ranker.head, err = model.Load(ctx, s, repo, o, classifies)
		return trunk, err
	}, o.Infer...)
	if err != nil {
		return nil, err
	}
	c := classifier{embedder: e}
	if e.vectors, err = infer.NewPredictor(e.model, vectorizer{p}); err == nil && classifies {
		c.scores, err = infer.NewPredictor(e.model, ranker)
	}
	switch {
	case err != nil:
		return nil, errors.Join(err, e.Close())
	case classifies:
		return c, nil
	}
	return e, nil
}

func refuseModules(ctx context.Context, repo *hub.Repo) error {
	return jsonfile.Folder{FS: repo.FS(ctx)}.Refuse("modules.json", "modules of sentence-transformers, which ebb follows only for text")
}

type closer struct{ model *infer.Model }

// Close waits for running predictions, and frees the model.
func (c closer) Close() error { return c.model.Close() }

// Healthy is [infer.Model.Healthy].
func (c closer) Healthy() bool { return c.model.Healthy() }

type ranking struct {
	scores *infer.Predictor[image.Image, []task.Score]
}

func (r ranking) ClassifyImages(ctx context.Context, images []image.Image) ([]task.Classification, error) {
	scores, err := r.scores.PredictBatch(ctx, images)
	if scores == nil {
		return nil, err
	}
	results := make([]task.Classification, len(scores))
	for i := range results {
		results[i].Scores = scores[i]
	}
	return results, err
}

func (e *embedder) EmbedImages(ctx context.Context, images []image.Image, o task.EmbedOptions) ([]task.Embedding, error) {
	switch {
	case e.refusal != nil:
		return nil, e.refusal
	case o.Prompt != "" || !slices.Contains([]string{"", task.Query, task.Document}, o.PromptName):
		return nil, fmt.Errorf("%w: an image model takes no prompt", task.ErrInvalid)
	case o.Dimensions < 0 || o.Dimensions > e.width:
		return nil, fmt.Errorf("%w: %d dimensions were asked for, and the model's vectors have %d", task.ErrInvalid, o.Dimensions, e.width)
	}
	results, err := e.vectors.PredictBatch(ctx, images)
	for i, result := range results {
		if o.Dimensions > 0 && result.Vector != nil {
			results[i].Vector = slices.Clone(result.Vector[:o.Dimensions])
		}
	}
	return results, err
}
