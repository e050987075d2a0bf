package native

import (
	"fmt"
	"regexp"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

var (
	noMemory   = regexp.MustCompile(`(?i)bad_alloc|can't allocate memory|failed to allocate|out of memory`)
	enginesOwn = regexp.MustCompile(`(?i)not ?implemented|internal assert`)
)

// ClassifyByText gives a kind to the error of a model's run, for an engine that has no error codes.
// The model has loaded, so its inputs are taken to be the cause unless the text names another.
func ClassifyByText(err error) error {
	switch {
	case err == nil || enginesOwn.MatchString(err.Error()):
		return err
	case noMemory.MatchString(err.Error()):
		return fmt.Errorf("%w: %w", ebb.ErrOutOfMemory, err)
	}
	return op.BlameInputs(err)
}
