package resnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
)

// Limits, far above those of any published ResNet.
const (
	maxStages   = 16
	maxDepth    = 1 << 10
	maxChannels = 1 << 16
)

// A config is the part of config.json that changes what the model computes.
type config struct {
	Architectures []string `json:"architectures"`

	Channels   int    `json:"num_channels"`
	StemWidth  int    `json:"embedding_size"`
	Widths     []int  `json:"hidden_sizes"`
	Depths     []int  `json:"depths"`
	LayerType  string `json:"layer_type"`
	Activation string `json:"hidden_act"`

	DownsampleFirst      bool `json:"downsample_in_first_stage"`
	DownsampleBottleneck bool `json:"downsample_in_bottleneck"`

	labels modelconfig.Labels
}

func loadConfig(ctx context.Context, repo *hub.Repo) (config, error) {
	// A key that is left out has the value that transformers gives it.
	c := config{
		Channels: 3, StemWidth: 64, Widths: []int{256, 512, 1024, 2048}, Depths: []int{3, 4, 6, 3},
		LayerType: "bottleneck", Activation: "relu",
	}
	err := modelconfig.Read(ctx, repo, []string{"resnet"}, c.read, c.check)
	return c, err
}

func (c *config) read(s *jsonfile.Settings, _ string) {
	s.Decode(c)
	c.labels = modelconfig.ReadLabels(s)
	s.Ignore("stage_names out_features out_indices _out_features _out_indices") // a backbone's outputs
}

func (c *config) check() error {
	switch {
	case len(c.Architectures) > 0 && c.Architectures[0] != "ResNetForImageClassification":
		return fmt.Errorf("the architecture %q is not ResNetForImageClassification: %w", c.Architectures[0], errors.ErrUnsupported)
	case c.LayerType != "basic" && c.LayerType != "bottleneck":
		return fmt.Errorf(`layer_type is %q, not "basic" or "bottleneck": %w`, c.LayerType, errors.ErrUnsupported)
	case c.Channels != 1 && c.Channels != 3:
		return fmt.Errorf("num_channels is %d, not 1 for grey or 3 for colour: %w", c.Channels, errors.ErrUnsupported)
	case len(c.Depths) != len(c.Widths):
		return fmt.Errorf("depths lists %d stages, and hidden_sizes %d", len(c.Depths), len(c.Widths))
	}
	return cmp.Or(
		modelconfig.CheckSize("the number of stages", maxStages, len(c.Depths)),
		modelconfig.CheckActivation("hidden_act", c.Activation),
		c.labels.Check(),
		modelconfig.CheckSize("embedding_size", maxChannels, c.StemWidth),
		modelconfig.CheckSize("one of hidden_sizes", maxChannels, c.Widths...),
		modelconfig.CheckSize("one of depths", maxDepth, c.Depths...),
	)
}
