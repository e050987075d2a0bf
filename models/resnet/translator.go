package resnet

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/internal/picture"
	"github.com/ebbml/ebb/models/internal/vision"
	"github.com/ebbml/ebb/models/task"
)

// DecodeImage is [github.com/ebbml/ebb/models/imagefile.Decode].
func DecodeImage(r io.Reader) (image.Image, error) { return picture.Decode(r) }

// A Translator turns images into a model's pixels, and its logits into the best
// scores, best first. What is transparent in an image counts as white. It is safe for
// concurrent use.
type Translator struct{ ranker *vision.Ranker }

var _ infer.Translator[image.Image, []task.Score] = (*Translator)(nil)

// LoadTranslator reads a model's config.json and preprocessor_config.json. The
// translator gives top scores for each image, or all if the model has fewer classes.
func LoadTranslator(ctx context.Context, repo *hub.Repo, top int) (*Translator, error) {
	if top < 1 {
		return nil, fmt.Errorf("resnet: top is %d, and must be at least 1", top)
	}
	t := new(Translator)
	c, err := loadClassifierConfig(ctx, repo)
	if err == nil {
		t.ranker, err = vision.LoadRanker(ctx, repo, c, top)
	}
	if err != nil {
		return nil, fmt.Errorf("loading ResNet: %w", err)
	}
	return t, nil
}

var errNoTranslator = errors.New("resnet: the translator was never made; use LoadTranslator")

// Encode resizes, crops and normalises the images into one tensor.
func (t *Translator) Encode(c infer.Context, batch []image.Image) ([]ebb.Tensor, error) {
	if t == nil || t.ranker == nil {
		return nil, errNoTranslator
	}
	return t.ranker.Encode(c, batch)
}

// Decode picks the best classes of each image.
func (t *Translator) Decode(c infer.Context, batch []image.Image, outputs []ebb.Tensor, results [][]task.Score) error {
	if t == nil || t.ranker == nil {
		return errNoTranslator
	}
	return t.ranker.Decode(c, batch, outputs, results)
}
