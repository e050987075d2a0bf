package resnet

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
	"github.com/ebbml/ebb/models/internal/picture"
	"github.com/ebbml/ebb/models/task"
)

// DecodeImage reads a JPEG, PNG, WebP, GIF, BMP or TIFF image as a viewer shows it.
// Unlike [image.Decode], it follows the orientation in the metadata, gives lossy WebP
// its true colours, and refuses more than 210 million pixels before it decodes any.
func DecodeImage(r io.Reader) (image.Image, error) { return picture.Decode(r) }

// A Translator turns images into a model's pixels, and its logits into the best
// scores, best first. What is transparent in an image counts as white. It is safe for
// concurrent use.
type Translator struct {
	preprocessor *preprocessor
	labels       []string
	top          int
	// independent says that an image may show several classes at once.
	independent bool
}

var _ infer.Translator[image.Image, []task.Score] = (*Translator)(nil)

// LoadTranslator reads a model's config.json and preprocessor_config.json. The
// translator gives top scores for each image, or all if the model has fewer classes.
func LoadTranslator(ctx context.Context, repo *hub.Repo, top int) (*Translator, error) {
	if top < 1 {
		return nil, fmt.Errorf("resnet: top is %d, and must be at least 1", top)
	}
	c, err := loadConfig(ctx, repo)
	if err == nil && c.labels.ProblemType == "regression" {
		err = fmt.Errorf(`problem_type is "regression", so the outputs are not probabilities; use Model.Forward: %w`, errors.ErrUnsupported)
	}
	var p *preprocessor
	if err == nil {
		p, err = loadPreprocessor(ctx, repo, c.Channels)
	}
	if err != nil {
		return nil, fmt.Errorf("loading ResNet: %w", err)
	}
	return &Translator{p, c.labels.List(), min(top, c.labels.Count), c.labels.Independent()}, nil
}

var errNoTranslator = errors.New("resnet: the translator was never made; use LoadTranslator")

// Encode resizes, crops and normalises the images into one tensor.
func (t *Translator) Encode(c infer.Context, batch []image.Image) ([]ebb.Tensor, error) {
	if t == nil || t.preprocessor == nil {
		return nil, errNoTranslator
	}
	p := t.preprocessor
	pixels := c.Zeros(ebb.Float32, len(batch), len(p.levels), p.output.Y, p.output.X)
	var failure error
	if err := ebb.With(pixels, func(values []float32) {
		each := len(values) / max(len(batch), 1)
		for i := 0; i < len(batch) && failure == nil; i++ {
			failure = p.write(c.Context(), values[i*each:][:each], batch[i])
		}
	}); err != nil {
		return nil, err
	}
	return c.Tensors(pixels), failure
}

// Decode picks the best classes of each image.
func (t *Translator) Decode(c infer.Context, batch []image.Image, outputs []ebb.Tensor, results [][]task.Score) error {
	if t == nil || t.preprocessor == nil {
		return errNoTranslator
	}
	if len(outputs) != 1 || outputs[0].Rank() != 2 || outputs[0].Dim(0) != len(batch) || outputs[0].Dim(1) != len(t.labels) {
		return fmt.Errorf("resnet: %w: the translator needs one output of shape [%d %d]; is it for another model?",
			ebb.ErrShape, len(batch), len(t.labels))
	}
	// Logits still differ where probabilities have rounded to 0 or 1.
	_, best := c.TopK(outputs[0], 1, t.top)
	probabilities, err := ebb.ToSlice[float32](c.Gather(t.probabilities(c.Scope, outputs[0]), 1, best))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(probabilities, func(p float32) bool { return math.IsNaN(float64(p)) }) {
		return errors.New("resnet: the model gave NaN, so its weights may be damaged")
	}
	classes, err := ebb.ToSlice[int64](best)
	if err != nil {
		return err
	}
	for i := range results {
		results[i] = make([]task.Score, t.top)
		for j, class := range classes[i*t.top:][:t.top] {
			results[i][j] = task.Score{Class: int(class), Label: t.labels[class], Probability: probabilities[i*t.top+j]}
		}
	}
	return nil
}

func (t *Translator) probabilities(s ebb.Scope, logits ebb.Tensor) ebb.Tensor {
	if t.independent {
		return s.Sigmoid(logits)
	}
	return s.Softmax(logits, 1)
}
