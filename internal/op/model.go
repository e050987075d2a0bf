package op

import "errors"

// The ways in which the run of an exported model fails that its caller can act on.
var (
	// ErrInputs matches the error of a run whose inputs had the declared types and shapes,
	// but which the engine rejected.
	ErrInputs = errors.New("the engine rejected the inputs")
	// ErrMisdeclared matches the error of a run that wrote into outputs of the declared
	// shapes, and found that a result had another shape. A second run allocates its results.
	ErrMisdeclared = errors.New("a result is not of the shape that the model declares, so from now on it is not written in place; run the model again")
)

// BlameInputs returns an error with the text of err, which also matches [ErrInputs].
func BlameInputs(err error) error { return inputsError{err} }

type inputsError struct{ error }

func (e inputsError) Unwrap() []error { return []error{e.error, ErrInputs} }

// A Key is the argument of ebb.Internal. Only packages of this module can make one.
type Key struct{ _ struct{} }
