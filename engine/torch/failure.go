package torch

import (
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

var badIndex = regexp.MustCompile(`[Ii]ndex (-?\d+ )?(is )?out of (bounds|range)`)

// explainFailure takes what a package says of its last call, on the thread that made it.
func explainFailure(text string) error {
	// Of one of libtorch's operators, a package knows only that it failed.
	if call, _, found := strings.Cut(text, " API call failed at "); found && api.lastError != 0 {
		function, _, _ := strings.Cut(call, "(")
		text = function + ": " + native.GoString(raw(api.lastError))
	}
	text, _, _ = strings.Cut(text, "\nException raised from") // a backtrace
	message := "the compiled model failed: " + strings.TrimSpace(text)
	if badIndex.MatchString(text) {
		return op.Errorf(op.ErrIndex, "%s", message)
	}
	return native.ClassifyByText(errors.New(message))
}

// divisionFlag guards a pointer that the kernels of all packages share, and through which
// they report an integer division by zero. A run beside one that does so would get its
// error, and leave it with a wrong result, so a model that may divide by zero runs alone.
var divisionFlag sync.RWMutex

func (m *model) runLock() sync.Locker {
	if m.MayDivideByZero {
		return &divisionFlag
	}
	return divisionFlag.RLocker()
}
