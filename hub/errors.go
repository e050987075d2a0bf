package hub

import (
	"errors"
	"io/fs"
)

var (
	// ErrNotFound means that a model lacks the file asked for, and then the error matches
	// [fs.ErrNotExist] too. When the file cannot be had and the model may yet have it, the error
	// matches this and ErrUnreachable, but not fs.ErrNotExist. A caller can then fall back to
	// another file, but should not use defaults in its place.
	ErrNotFound error = notFoundError{}

	// ErrUnreachable means that the hub did not answer, kept failing, or was
	// ruled out by HF_HUB_OFFLINE or [CacheOnly].
	ErrUnreachable = errors.New("cannot reach the hub")
)

type notFoundError struct{}

func (notFoundError) Error() string { return "no such file" }
func (notFoundError) Unwrap() error { return fs.ErrNotExist }

func isAbsent(err error) bool { return errors.Is(err, ErrNotFound) && !errors.Is(err, ErrUnreachable) }

// An uncachedError is for a file that is not in the cache, when the hub cannot say whether the
// model has it. Its cause matches ErrUnreachable.
type uncachedError struct {
	cause    error
	detail   string // leads up to the cause in the message
	expected bool   // the model is known to have the file, or the cache is known to be incomplete
}

func (e *uncachedError) Error() string        { return ErrNotFound.Error() + e.detail + e.cause.Error() }
func (e *uncachedError) Unwrap() error        { return e.cause }
func (e *uncachedError) Is(target error) bool { return target == ErrNotFound }

// MayBeAbsent lets loaders go without a file that few models have.
func (e *uncachedError) MayBeAbsent() bool { return !e.expected }

// notAsAbsent hides a "no such file" from the system that is about something else, such as the
// cache's folder. A loader would take it for the model's word, and go on with defaults.
func notAsAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) && !isAbsent(err) {
		return errors.New(err.Error())
	}
	return err
}

// hideAbsence is for a file that others are made from. It keeps only the match for ErrUnreachable.
func hideAbsence(err error) error {
	if errors.Is(err, ErrNotFound) {
		return &neededError{err}
	}
	return err
}

type neededError struct{ cause error }

func (e *neededError) Error() string { return e.cause.Error() }
func (e *neededError) Is(target error) bool {
	return target == ErrUnreachable && errors.Is(e.cause, target)
}
