package models

import (
	"context"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/vision"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
)

// LoadExportedImageClassifier is [LoadImageClassifier] for a network from pixels to logits that
// another engine runs, such as an ONNX export. It may be of any architecture. The labels and the
// preprocessing still come from repo. It calls load with the scope that is to own the network.
func LoadExportedImageClassifier(ctx context.Context, s ebb.Scope, repo *hub.Repo, load func(ebb.Scope) (nn.Block, error), opts ...task.Option) (task.ImageClassifier, error) {
	o, err := task.Collect(opts...)
	if err != nil {
		return nil, err
	}
	return vision.LoadExported(ctx, s, repo, load, o)
}
