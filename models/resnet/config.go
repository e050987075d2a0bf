package resnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/vision"
)

var modelTypes = []string{"resnet"}

// Limits, far above those of any published ResNet.
const (
	maxStages   = 16
	maxDepth    = 1 << 10
	maxChannels = 1 << 16
)

// A config is the part of config.json that changes what the model computes.
type config struct {
	vision.Config

	StemWidth  int    `json:"embedding_size"`
	Widths     []int  `json:"hidden_sizes"`
	Depths     []int  `json:"depths"`
	LayerType  string `json:"layer_type"`
	Activation string `json:"hidden_act"`

	DownsampleFirst      bool `json:"downsample_in_first_stage"`
	DownsampleBottleneck bool `json:"downsample_in_bottleneck"`
}

func loadConfig(ctx context.Context, repo *hub.Repo) (*config, error) {
	// A key that is left out has the value that transformers gives it.
	c := &config{
		StemWidth: 64, Widths: []int{256, 512, 1024, 2048}, Depths: []int{3, 4, 6, 3},
		LayerType: "bottleneck", Activation: "relu",
	}
	err := modelconfig.Read(ctx, repo, modelTypes, c.read, c.check)
	return c, err
}

func loadClassifierConfig(ctx context.Context, repo *hub.Repo) (*config, error) {
	c, err := loadConfig(ctx, repo)
	if err == nil && !c.Classifies() {
		err = fmt.Errorf("the architecture %.80q has no classification head; use models.LoadImageEmbedder: %w", c.Architectures, errors.ErrUnsupported)
	}
	return c, err
}

func (c *config) read(s *jsonfile.Settings, modelType string) {
	s.Decode(c)
	c.Config = vision.ReadConfig(s, modelType)
}

func (c *config) check() error {
	switch {
	case c.LayerType != "basic" && c.LayerType != "bottleneck":
		return fmt.Errorf(`layer_type is %q, not "basic" or "bottleneck": %w`, c.LayerType, errors.ErrUnsupported)
	case len(c.Depths) != len(c.Widths):
		return fmt.Errorf("depths lists %d stages, and hidden_sizes %d", len(c.Depths), len(c.Widths))
	}
	return cmp.Or(
		modelconfig.CheckSize("the number of stages", maxStages, len(c.Depths)),
		modelconfig.CheckActivation("hidden_act", c.Activation),
		c.Check(),
		modelconfig.CheckSize("embedding_size", maxChannels, c.StemWidth),
		modelconfig.CheckSize("one of hidden_sizes", maxChannels, c.Widths...),
		modelconfig.CheckSize("one of depths", maxDepth, c.Depths...),
	)
}

func (c *config) Features() int { return c.Widths[len(c.Widths)-1] }

func (*config) CheckSize(image.Point) error { return nil }

func (c *config) Activations(images int, size image.Point) int64 {
	halve := func(p image.Point) image.Point { return p.Add(image.Pt(1, 1)).Div(2) }
	part, at := min(images, max(latePixels/(size.X*size.Y), 1)), halve(size)
	largest, kernel := c.StemWidth*at.X*at.Y, 7*7*c.Channels*c.StemWidth
	at = halve(at)
	for i, width := range c.Widths {
		// A stage's first convolution may come before the stride.
		largest = max(largest, c.inner(width)*at.X*at.Y)
		if i > 0 || c.DownsampleFirst {
			at = halve(at)
		}
		largest, kernel = max(largest, width*at.X*at.Y), max(kernel, 3*3*c.inner(width)*c.inner(width), width*width)
	}
	// A layer holds its input, its shortcut and two results. Quantized kernels are expanded for use.
	return int64(4*part*largest + 2*kernel)
}

// inner returns the channels between the convolutions of a layer.
func (c *config) inner(width int) int {
	if c.LayerType == "basic" {
		return width
	}
	return width / 4
}
