package graph

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/ebbml/ebb"
)

// An UnsupportedError lists the operators of a model that ebb cannot run.
type UnsupportedError struct{ Operators []string }

func (e *UnsupportedError) Error() string {
	return "ebb does not support these operators: " + strings.Join(e.Operators, "; ")
}

func (*UnsupportedError) Unwrap() error { return ErrOperators }

// ErrOperators is the kind of an [UnsupportedError].
var ErrOperators = fmt.Errorf("ebb may lack its operators: %w", errors.ErrUnsupported)

// A failure is the panic with which a builder, a rewrite or a kernel stops.
type failure struct{ err error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// catch returns the error that f stopped with. An operator that is given inputs or attributes of the
// wrong length may index past them, and a file must not be able to crash the program that way.
func catch(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.err
		case runtime.Error, string: // package slices panics with strings
			err = fmt.Errorf("%w: its inputs and attributes do not fit together (%v)", ebb.ErrShape, cause)
		default:
			panic(cause)
		}
	}()
	f()
	return nil
}

// Rewrite calls f, and returns the error with which reading or computing a constant stopped it.
func (m *Model) Rewrite(f func()) error { return catch(f) }

func (n *Node) String() string { return n.name }

func (n *Node) blame(err error) error { return fmt.Errorf("%v: %w", n, err) }
