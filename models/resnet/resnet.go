// Package resnet is the ResNet image classifier, for checkpoints in the Hugging Face
// format such as microsoft/resnet-18 and microsoft/resnet-50.
//
// A [Model] is a block from pixels to logits. With a [Translator], package infer
// makes it a predictor from images to labelled scores.
package resnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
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

// A Model is a loaded ResNet, for inference: its batch norms are folded into its
// convolutions. It never changes, and is safe for concurrent use.
type Model struct {
	scope       ebb.Scope // owns the weights
	early, late nn.Sequential
	classifier  *nn.Linear
}

var _ nn.Block = (*Model)(nil)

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
	c, err := loadConfig(ctx, repo)
	if err = cmp.Or(optionErr, err); err == nil {
		m.scope, err = weights.Load(ctx, s, repo, weights.Options{Name: "resnet", Type: o.Weights}, func(w weights.Source) { m.build(builder{&c, w}) })
	}
	if err != nil {
		return nil, fmt.Errorf("loading ResNet: %w", err)
	}
	return m, nil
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
	m.classifier = b.file.Linear("classifier.1", b.Widths[len(b.Widths)-1], b.labels.Count)
}

// Forward turns normalised Float32 pixels [batch, channels, height, width] into
// logits [batch, classes].
func (m *Model) Forward(s ebb.Scope, pixels ebb.Tensor) ebb.Tensor {
	if m == nil || m.classifier == nil {
		return s.Fail("ResNet", errNotLoaded, pixels)
	}
	if pixels.DType() != 0 && pixels.Rank() != 4 {
		return s.Fail("ResNet", fmt.Errorf("%w: the pixels need 4 axes: batch, channels, height and width", ebb.ErrShape), pixels)
	}
	area := max(pixels.Dim(2)*pixels.Dim(3), 1)
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		return m.classifier.Forward(s, inParts(s, pixels, latePixels/area, func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			return m.late.Forward(s, inParts(s, x, earlyPixels/area, m.early.Forward))
		}))
	})
}

// inParts applies f to at most size images of x at a time, or one, and joins the results.
func inParts(s ebb.Scope, x ebb.Tensor, size int, f func(ebb.Scope, ebb.Tensor) ebb.Tensor) ebb.Tensor {
	size = max(size, 1)
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		batch := x.Dim(0)
		if batch <= size {
			return f(s, x)
		}
		// Halving needs no list of the parts, which would be an allocation.
		middle := (batch + size) / (2 * size) * size
		return s.Concat(0, inParts(s, s.Slice(x, 0, 0, middle), size, f), inParts(s, s.Slice(x, 0, middle, batch), size, f))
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
