package serve

import (
	"net/http"
	"strings"

	"github.com/ebbml/ebb/models/task"
)

// A truncation is what a request says of inputs that are over the model's limit, in the terms
// of Text Embeddings Inference.
type truncation struct {
	Allowed   bool   `json:"truncate"`
	Direction string `json:"truncation_direction"`
	param     string // what the request calls Allowed, if not "truncate"
}

var cutFreely = truncation{Allowed: true}

func (t truncation) validate() error {
	if d := strings.ToLower(t.Direction); d != "" && d != "left" && d != "right" {
		return invalidf("truncation_direction", `"truncation_direction" is %.40q, and must be "left" or "right"`, t.Direction)
	}
	return nil
}

// check refuses a result whose input was cut in a way that the request did not allow.
func (t truncation) check(m *taskModel, i int, usage task.Usage) error {
	direction := "right"
	if m.tokenizer != nil && m.tokenizer.Settings().TruncatesLeft {
		direction = "left"
	}
	switch {
	case !usage.Truncated:
	case !t.Allowed:
		if t.param == "" {
			t.param = "truncate"
		}
		return failf(http.StatusRequestEntityTooLarge, "input %d has more tokens than the model reads; shorten it, or set %q to true", i, t.param)
	case t.Direction != "" && !strings.EqualFold(t.Direction, direction):
		return invalidf("truncation_direction", `input %d must be cut, and the model's "truncation_direction" can only be %q`, i, direction)
	}
	return nil
}
