package resnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/modelconfig"
)

// Limits, far above those of any published ResNet.
const (
	maxStages   = 16
	maxDepth    = 1 << 10
	maxChannels = 1 << 16
	maxLabels   = 1 << 20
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

	Labels      map[int]string `json:"id2label"`
	LabelCount  int            `json:"num_labels"`
	ProblemType string         `json:"problem_type"`
}

func loadConfig(ctx context.Context, repo *hub.Repo) (config, error) {
	// A key that is left out has the value that transformers gives it.
	c := config{
		Channels: 3, StemWidth: 64, Widths: []int{256, 512, 1024, 2048}, Depths: []int{3, 4, 6, 3},
		LayerType: "bottleneck", Activation: "relu", LabelCount: 2,
	}
	err := modelconfig.Read(ctx, repo, "resnet", c.read, c.check)
	return c, err
}

func (c *config) read(s *jsonfile.Settings) {
	s.Decode(c)
	// Where the two disagree, transformers keeps the count and numbers the labels.
	if s.Has("num_labels") && c.LabelCount != len(c.Labels) {
		c.Labels = nil
	} else if c.Labels != nil {
		c.LabelCount = len(c.Labels)
	}
	s.Ignore("stage_names out_features out_indices _out_features _out_indices") // a backbone's outputs
}

func (c *config) check() error {
	switch {
	case len(c.Architectures) > 0 && c.Architectures[0] != "ResNetForImageClassification":
		return fmt.Errorf("the architecture %q is not ResNetForImageClassification: %w", c.Architectures[0], errors.ErrUnsupported)
	case c.LayerType != "basic" && c.LayerType != "bottleneck":
		return fmt.Errorf(`layer_type is %q, not "basic" or "bottleneck": %w`, c.LayerType, errors.ErrUnsupported)
	case modelconfig.Activation(c.Activation) == nil:
		return modelconfig.UnknownActivation("hidden_act", c.Activation)
	case c.Channels != 1 && c.Channels != 3:
		return fmt.Errorf("num_channels is %d, not 1 for grey or 3 for colour: %w", c.Channels, errors.ErrUnsupported)
	case len(c.Depths) != len(c.Widths):
		return fmt.Errorf("depths lists %d stages, and hidden_sizes %d", len(c.Depths), len(c.Widths))
	}
	for id := range c.Labels {
		if id < 0 || id >= c.LabelCount {
			return fmt.Errorf("id2label has %d labels, and so cannot have the id %d", c.LabelCount, id)
		}
	}
	return cmp.Or(
		modelconfig.CheckSize("the number of stages", maxStages, len(c.Depths)),
		modelconfig.CheckSize("the number of labels", maxLabels, c.LabelCount),
		modelconfig.CheckSize("embedding_size", maxChannels, c.StemWidth),
		modelconfig.CheckSize("one of hidden_sizes", maxChannels, c.Widths...),
		modelconfig.CheckSize("one of depths", maxDepth, c.Depths...),
	)
}

// labels lists the names of the classes.
func (c *config) labels() []string {
	labels := make([]string, c.LabelCount)
	for id := range labels {
		if labels[id] = c.Labels[id]; c.Labels == nil {
			labels[id] = "LABEL_" + strconv.Itoa(id)
		}
	}
	return labels
}
