package vision

import (
	"context"
	"errors"
	"fmt"
	"image"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
)

// exported describes a network that another engine runs, whatever its architecture.
type exported struct{ Config }

func (*exported) Features() int               { return 0 }
func (*exported) CheckSize(image.Point) error { return nil } // the engine does

// Activations allows for a ResNet-50, whose largest result has 16 values for each pixel, under a
// runtime that keeps its buffers for later nodes.
func (*exported) Activations(images int, size image.Point) int64 {
	return 128 * int64(images) * int64(size.X*size.Y)
}

// LoadExported returns a classifier whose network comes from load, and the rest from repo.
func LoadExported(ctx context.Context, s ebb.Scope, repo *hub.Repo, load func(ebb.Scope) (nn.Block, error), o task.Options) (task.ImageClassifier, error) {
	if o.Weights != nil && o.Weights != ebb.Float32 {
		return nil, fmt.Errorf("an exported model keeps its own weights, and cannot hold them as %v: %w", o.Weights, errors.ErrUnsupported)
	}
	if err := modelconfig.RefuseAdapter(ctx, repo); err != nil {
		return nil, err
	}
	settings, modelType, err := modelconfig.Open(ctx, repo)
	if err != nil {
		return nil, err
	}
	model := &exported{ReadConfig(settings, modelType)}
	if !model.Classifies() {
		settings.Unsupportedf("the architecture %.80q is not for classifying images", model.Architectures)
	} else if err := model.Check(); err != nil {
		settings.Failf("%w", err)
	}
	if err := settings.Err(); err != nil {
		return nil, err
	}
	ranker, err := LoadRanker(ctx, repo, model, math.MaxInt)
	if err != nil {
		return nil, err
	}
	var c struct {
		closer
		ranking
	}
	if c.model, err = infer.NewModel(s, load, o.Infer...); err != nil {
		return nil, err
	}
	if c.scores, err = infer.NewPredictor(c.model, ranker); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}
