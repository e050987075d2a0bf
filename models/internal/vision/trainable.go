package vision

import (
	"context"
	"errors"
	"fmt"
	"image"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// Origin returns that of a model which has yet to be loaded.
func (c *Config) Origin(withHead bool) *pretrained.Origin {
	d := pretrained.Description{Suffix: "Model", Config: c.all, Companions: pretrained.ImageFiles}
	if withHead {
		d.Suffix = "ForImageClassification"
	}
	return pretrained.New(d)
}

// Head takes a model's last layer, which is new if the model is being given other labels.
func (c *Config) Head(w weights.Source, name string, in int) *nn.Linear {
	if c.training != nil {
		if w = w.ForTraining(c.training.Generator); c.training.Labels != nil {
			w.Forget("classifier.")
		}
	}
	return w.Linear(name, in, c.Labels.Count)
}

func newClassifier(ctx context.Context, s ebb.Scope, repo *hub.Repo, model Architecture, head task.Head, o task.Options) (task.Trainable[image.Image], error) {
	c := model.Shared()
	if c.training = &head; head.Labels != nil {
		c.Labels, c.all = modelconfig.NewLabels(head.Labels), pretrained.Relabel(c.all, head.Labels)
	} else if !c.Classifies() {
		return nil, fmt.Errorf("the architecture %.80q has no classification head to keep; give labels for a new one: %w", c.Architectures, errors.ErrUnsupported)
	}
	p, err := loadPreprocessor(ctx, repo, model)
	if err != nil {
		return nil, err
	}
	network, origin, err := model.LoadWhole(ctx, s, repo, o)
	if err != nil {
		return nil, err
	}
	encode := func(s ebb.Scope, images []image.Image) ebb.Tensor {
		pixels, err := p.pixels(context.Background(), s, images)
		if err != nil {
			return s.Fail("Encode", err)
		}
		return pixels
	}
	return pretrained.NewClassifier(ctx, origin, pretrained.Parts[image.Image]{
		Labels: c.Labels.List(), Encode: encode, Forward: network.Forward, Close: network.Close,
	}), nil
}
