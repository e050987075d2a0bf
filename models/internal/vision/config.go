package vision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/task"
)

// A Config is what the config.json files of all image models have in common.
type Config struct {
	Architectures []string `json:"architectures"`
	Channels      int      `json:"num_channels"`
	// Processor is the class to use if the preprocessor's own settings name none.
	Processor string `json:"image_processor_type"`
	Labels    modelconfig.Labels

	all      map[string]json.RawMessage // every key of the file, for saving
	training *task.Head                 // unless the model is only to be run
}

// ReadConfig reads those keys.
func ReadConfig(s *jsonfile.Settings, modelType string) Config {
	c := Config{Channels: 3, Processor: defaultClass(modelType), Labels: modelconfig.ReadLabels(s), all: s.Raw()}
	s.Decode(&c)
	s.Ignore("stage_names out_features out_indices _out_features _out_indices") // a backbone's outputs
	return c
}

// Shared lets a family's config, which embeds c, be a [Description].
func (c *Config) Shared() *Config { return c }

// Classifies reports whether the checkpoint has a classification head. One that does not name
// its architecture is taken to have one.
func (c *Config) Classifies() bool {
	return c.Labels.Count != 0 && (len(c.Architectures) == 0 || strings.Contains(c.Architectures[0], "ForImageClassification"))
}

// Check refuses settings that no image model here can have.
func (c *Config) Check() error {
	var channels, labels error
	if c.Channels != 1 && c.Channels != 3 {
		channels = fmt.Errorf("num_channels is %d, not 1 for grey or 3 for colour: %w", c.Channels, errors.ErrUnsupported)
	}
	if c.Classifies() {
		labels = c.Labels.Check()
	}
	return cmp.Or(channels, labels)
}
