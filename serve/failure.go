package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
)

// statusClientGone is for logs and metrics, where nginx made it the custom.
const statusClientGone = 499

// A failure is an error as a client is told it. Only OpenAI's form has param and code.
type failure struct {
	status               int
	message, param, code string
}

func (f *failure) Error() string { return f.message }

func failf(status int, format string, args ...any) *failure {
	return &failure{status: status, message: fmt.Sprintf(format, args...)}
}

// invalidf reports a mistake in a request, and the parameter that has it, if one does.
func invalidf(param, format string, args ...any) *failure {
	return &failure{status: http.StatusBadRequest, param: param, message: fmt.Sprintf(format, args...)}
}

var (
	errDraining  = failf(http.StatusServiceUnavailable, "the server is shutting down")
	errQueueFull = &failure{status: http.StatusTooManyRequests, code: "queue_full", message: "the server's queue is full; try again later"}
	errNoRoom    = &failure{status: http.StatusTooManyRequests, code: "queue_full", message: "the server has no room for more bodies; try again later"}

	errNoTemporaryFile = failf(http.StatusServiceUnavailable, "the body does not fit in the server's memory, and the server cannot write to its folder for temporary files")
)

// classify says whose fault an error is.
func (x *exchange) classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, context.Canceled) && x.server.aborted.Err() != nil:
		return errDraining
	case errors.Is(x.request.Context().Err(), context.Canceled):
		return failf(statusClientGone, "the client went away")
	case errors.Is(err, infer.ErrBusy):
		return errQueueFull
	case errors.Is(err, ebb.ErrOutOfMemory), errors.Is(err, context.DeadlineExceeded):
		status = http.StatusServiceUnavailable
	case errors.Is(err, generate.ErrInvalid), errors.Is(err, task.ErrInvalid), errors.Is(err, errUnfitInputs):
		status = http.StatusBadRequest
	}
	// A panic's stack, and the paths of the server's source, are for the log alone.
	message, _, _ := strings.Cut(err.Error(), "\n")
	return failf(status, "%.1000s", sourceLine.ReplaceAllString(message, ""))
}

// sourceLine matches where an operation's error says that it was called.
var sourceLine = regexp.MustCompile(`(?: in the region)? at (?:[A-Za-z]:)?[^:]*\.go:\d+`)

// inferenceForm is an error in the Open Inference Protocol.
func (f *failure) inferenceForm() any { return map[string]string{"error": f.message} }

func (f *failure) openAIForm() any {
	kind := "invalid_request_error"
	if f.status == http.StatusTooManyRequests {
		kind = "rate_limit_error"
	} else if f.status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return object{"error": object{"message": f.message, "type": kind, "param": orNull(f.param), "code": orNull(f.code)}}
}

type object = map[string]any

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
