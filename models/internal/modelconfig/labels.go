package modelconfig

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/ebbml/ebb/internal/files/jsonfile"
)

const maxLabels = 1 << 20

// Labels is what config.json says about the outputs of a classifier.
type Labels struct {
	Count       int            `json:"num_labels"`
	Names       map[int]string `json:"id2label"`
	ProblemType string         `json:"problem_type"`
}

// ReadLabels reads them as transformers does.
func ReadLabels(s *jsonfile.Settings) Labels {
	l := Labels{Count: 2}
	// Where the two disagree, transformers keeps the count and numbers the labels.
	if s.Decode(&l); s.Has("num_labels") && l.Count != len(l.Names) {
		l.Names = nil
	} else if l.Names != nil {
		l.Count = len(l.Names)
	}
	return l
}

// NewLabels returns those of a new head.
func NewLabels(names []string) Labels {
	return Labels{Count: len(names), Names: maps.Collect(slices.All(names))}
}

// Check refuses labels that a classifier cannot have.
func (l Labels) Check() error {
	for id := range l.Names {
		if id < 0 || id >= l.Count {
			return fmt.Errorf("id2label has %d labels, and so cannot have the id %d", l.Count, id)
		}
	}
	return CheckSize("the number of labels", maxLabels, l.Count)
}

// List returns the name of each class.
func (l Labels) List() []string {
	names := make([]string, l.Count)
	for id := range names {
		if names[id] = l.Names[id]; l.Names == nil {
			names[id] = "LABEL_" + strconv.Itoa(id)
		}
	}
	return names
}

// Independent reports whether each label has a probability of its own, from a sigmoid.
func (l Labels) Independent() bool {
	return l.ProblemType == "multi_label_classification" || l.Count == 1
}
