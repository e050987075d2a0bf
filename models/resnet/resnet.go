// Package resnet is the ResNet image classifier, for checkpoints in the Hugging Face
// format such as microsoft/resnet-18 and microsoft/resnet-50.
//
// To classify or embed images, use package models. A [Model] is the network alone, a block from
// pixels to logits. With a [Translator], package infer makes it a predictor from images to scores.
package resnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/internal/vision"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
	"github.com/ebbml/ebb/nn"
)

// A batch goes through the layers a few images at a time, which bounds its memory.
// These are the pixels in each such part.
const (
	// Early activations are large, and should stay in the cache.
	earlyPixels = 224 * 224
	// Late weights are large, and should serve several images each time they are read.
	latePixels = 4 * earlyPixels
	// earlyStages is where the one gives way to the other.
	earlyStages = 2
)

// A Model is a loaded ResNet. Its batch norms are folded into its convolutions, so training leaves
// their statistics as they are. It is safe for concurrent use, except while it is trained.
type Model struct {
	parameters
	parts  `nn:"-"`
	origin *pretrained.Origin
}

type parameters map[string]any

type parts struct {
	scope       ebb.Scope // owns the weights
	config      *config
	early, late nn.Sequential
	head        *nn.Linear
}

var _ nn.Block = (*Model)(nil)

// Family is ResNet's entry in the registry of package models.
var Family = vision.Family(modelTypes, loadConfig)

var errNotLoaded = errors.New("the model was never loaded; use resnet.Load")

// Load reads a model's config.json and safetensors weights, and downloads them
// first if need be. The weights live until s or the model closes. Float32 ones
// cost no budget, and other floats are cast to Float32.
//
// For another architecture, or a feature that this package lacks, the error
// matches [errors.ErrUnsupported], and no weights are downloaded.
func Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (*Model, error) {
	m := new(Model)
	o, optionErr := task.Collect(opts...)
	c, err := loadClassifierConfig(ctx, repo)
	if err = cmp.Or(optionErr, err); err == nil {
		err = m.load(ctx, s, repo, c, o, true)
	}
	if err != nil {
		return nil, fmt.Errorf("loading ResNet: %w", err)
	}
	return m, nil
}

func (c *config) Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, o task.Options, withHead bool) (trunk, head nn.Block, err error) {
	m := new(Model)
	err = m.load(ctx, s, repo, c, o, withHead)
	return nn.Func(m.trunk), m.head, err
}

func (c *config) LoadWhole(ctx context.Context, s ebb.Scope, repo *hub.Repo, o task.Options) (vision.Network, *pretrained.Origin, error) {
	m := new(Model)
	err := m.load(ctx, s, repo, c, o, true)
	return m, m.origin, err
}

func (m *Model) load(ctx context.Context, s ebb.Scope, repo *hub.Repo, c *config, o task.Options, withHead bool) (err error) {
	m.config = c
	m.origin = c.Origin(withHead)
	m.scope, err = weights.Load(ctx, s, repo, weights.Options{Name: "resnet", Type: o.Weights, Origin: m.origin}, func(w weights.Source) {
		prefix := ""
		if m.build(builder{c, w}); withHead {
			m.head, prefix = c.Head(w, "classifier.1", c.Features()), "resnet."
		}
		named := pretrained.Prefixed(prefix, w.Taken())
		m.parameters, m.origin.Network = named, named
		m.origin.Restore = func(all pretrained.Weights) error { unfold(named, all); return nil }
	})
	return err
}

func (m *Model) build(b builder) {
	b.file.TrimPrefix("resnet.")
	m.early = b.stem()
	for i := range b.Depths {
		if i < earlyStages {
			m.early = append(m.early, b.stage(i)...)
		} else {
			m.late = append(m.late, b.stage(i)...)
		}
	}
	b.file.RefuseUnused("encoder.", ".num_batches_tracked")
	m.late = append(m.late, nn.GlobalAvgPool2D{})
}

// Forward turns normalised Float32 pixels [batch, channels, height, width] into
// logits [batch, classes].
func (m *Model) Forward(s ebb.Scope, pixels ebb.Tensor) ebb.Tensor {
	if m == nil || m.late == nil {
		return s.Fail("ResNet", errNotLoaded, pixels)
	}
	if err := vision.CheckPixels(pixels); err != nil {
		return s.Fail("ResNet", err, pixels)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor { return m.head.Forward(s, m.trunk(s, pixels)) })
}

// trunk returns the mean of each of the last stage's channels.
func (m *Model) trunk(s ebb.Scope, pixels ebb.Tensor) ebb.Tensor {
	size := image.Pt(pixels.Dim(3), pixels.Dim(2))
	area := max(size.X*size.Y, 1)
	early, late := vision.PartSize(s, m.config, size, earlyPixels/area), vision.PartSize(s, m.config, size, latePixels/area)
	return vision.InParts(s, pixels, late, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
		return m.late.Forward(s, vision.InParts(s, x, early, m.early.Forward))
	})
}

// Close frees the weights before the scope that [Load] was given closes. Work
// that still needs them fails with [ebb.ErrReleased].
func (m *Model) Close() error {
	if m == nil {
		return errNotLoaded
	}
	return m.scope.Close()
}
