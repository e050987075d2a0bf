package vit

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"maps"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/vision"
)

var modelTypes = slices.Sorted(maps.Keys(families))

// maxSide and maxPatches are far above what any published model takes.
const (
	maxSide    = 1 << 14
	maxPatches = 1 << 16
)

// A config is the part of config.json that changes what the model computes.
type config struct {
	vision.Config
	family
	modelType string

	Width      int     `json:"hidden_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	Activation string  `json:"hidden_act"`
	Epsilon    float64 `json:"layer_norm_eps"`
	QKVBias    bool    `json:"qkv_bias"`

	inner        int
	gated        bool
	image, patch image.Point
}

func loadConfig(ctx context.Context, repo *hub.Repo) (*config, error) {
	// A key that is left out has the value that transformers gives it.
	c := &config{Width: 768, Layers: 12, Heads: 12, Activation: "gelu", QKVBias: true, image: image.Pt(224, 224)}
	err := modelconfig.Read(ctx, repo, modelTypes, c.readFile, c.check)
	return c, err
}

func (c *config) readFile(s *jsonfile.Settings, modelType string) {
	c.family, c.modelType = families[modelType], modelType
	c.Config, c.Epsilon, c.patch = vision.ReadConfig(s, modelType), c.defaultEpsilon, image.Pt(c.defaultPatch, c.defaultPatch)
	s.Decode(c)
	readSides(s, "image_size", &c.image)
	readSides(s, "patch_size", &c.patch)
	s.Only("head_dim", fmt.Sprint(c.Width/max(c.Heads, 1)))
	s.Only("is_causal", "false")
	s.Ignore("hidden_dropout_prob attention_probs_dropout_prob")
	c.read(c, s)
}

// readSides reads a number for a square, or a height and then a width.
func readSides(s *jsonfile.Settings, key string, size *image.Point) {
	var sides modelconfig.List[int]
	if !s.Take(key, &sides) {
		return
	}
	if len(sides) != 1 && len(sides) != 2 {
		s.Failf("%s must be a number, or a height and a width", key)
		return
	}
	*size = image.Pt(sides[len(sides)-1], sides[0])
}

func (c *config) check() error {
	if err := cmp.Or(
		c.Check(),
		modelconfig.CheckHeads("hidden_size", c.Width, "num_attention_heads", c.Heads),
		modelconfig.CheckSize("num_hidden_layers", modelconfig.MaxLayers, c.Layers),
		modelconfig.CheckSize("the width of the feed-forward network", modelconfig.MaxInner, c.inner),
		modelconfig.CheckActivation("hidden_act", c.Activation),
		modelconfig.CheckFraction("layer_norm_eps", c.Epsilon),
		modelconfig.CheckSize("image_size", maxSide, c.image.X, c.image.Y),
		modelconfig.CheckSize("patch_size", maxSide, c.patch.X, c.patch.Y),
	); err != nil {
		return err
	}
	if grid := c.grid(c.image); c.interpolates && grid.X != grid.Y {
		return fmt.Errorf("image_size makes %d by %d patches, and positions can be interpolated only from a square", grid.X, grid.Y)
	}
	return c.CheckSize(c.image)
}

// grid returns how many patches an image has across and down. Pixels that are left over are not used.
func (c *config) grid(size image.Point) image.Point {
	return image.Pt(size.X/c.patch.X, size.Y/c.patch.Y)
}

// tokens counts an image's patches, and the class token before them.
func (c *config) tokens(size image.Point) int { return 1 + c.grid(size).X*c.grid(size).Y }

func (c *config) Features() int { return c.Width }

func (c *config) CheckSize(size image.Point) error {
	if !c.interpolates && size != c.image {
		return fmt.Errorf("%w: the images are %d by %d, and image_size is %d by %d", ebb.ErrShape, size.X, size.Y, c.image.X, c.image.Y)
	}
	if patches := c.tokens(size) - 1; patches < 1 || patches > maxPatches {
		return fmt.Errorf("%w: an image of %d by %d makes %d patches, and must make from 1 to %d", ebb.ErrShape, size.X, size.Y, patches, maxPatches)
	}
	return nil
}

func (c *config) Activations(images int, size image.Point) int64 {
	tokens, inner := c.tokens(size), c.inner
	if c.gated {
		inner *= 2
	}
	// An engine that overwrites nothing holds the inner layer twice.
	perToken := 8*c.Width + 2*inner + 2*c.Channels*c.patch.X*c.patch.Y
	positions := 2*tokens + c.grid(size).Y*c.grid(c.image).X
	return int64(min(images, max(partTokens/tokens, 1))*tokens*perToken + positions*c.Width)
}
