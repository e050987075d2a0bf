package ebb

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
	"github.com/ebbml/ebb/internal/track"
)

// The kinds of error, for errors.Is. A cancelled context gives its own error, and a nil
// argument gives [io/fs.ErrInvalid].
var (
	// ErrReleased means that a tensor was used after its release, or is the zero Tensor.
	ErrReleased = errors.New("tensor was released")
	// ErrClosed means that a scope or view was used after it closed, or is the zero Scope.
	ErrClosed = errors.New("scope is closed")
	// ErrShape means that a shape is invalid or does not suit the operation.
	ErrShape = op.ErrShape
	// ErrDType means that an element type does not suit the operation or cannot hold a value.
	ErrDType = op.ErrDType
	// ErrIndex means that an index or another number is out of range. An axis that
	// does not exist matches both ErrIndex and ErrShape.
	ErrIndex = op.ErrIndex
	// ErrOutOfMemory means that a budget, the process limit or the system refused memory.
	ErrOutOfMemory = mem.ErrOutOfMemory
	// ErrDevice means that an operand is on another device than the scope, or that a device has failed.
	ErrDevice = op.ErrDevice
	// ErrNoGradient means that a gradient was asked for where there is none.
	ErrNoGradient = errors.New("no gradient")
	// ErrModified means that a value saved for a gradient was changed before its use.
	ErrModified = errors.New("a saved value was modified")
)

func invalid(why string) error { return fmt.Errorf("%w: %s", fs.ErrInvalid, why) }

// maxOperandsShown keeps the error of a long Concat readable.
const maxOperandsShown = 6

// An opError says what failed, and where.
type opError struct {
	call, line string
	cause      error
}

func (e *opError) Error() string {
	if e.line == "" {
		return fmt.Sprintf("ebb: %s: %v", e.call, e.cause)
	}
	return fmt.Sprintf("ebb: %s at %s: %v", e.call, e.line, e.cause)
}

func (e *opError) Unwrap() error { return e.cause }

// explain names the call that an error came from, unless it names one already.
func explain(name string, cause error, operands ...Tensor) error {
	if cause == nil || explained(cause) {
		return cause
	}
	call := describeCall(name, len(operands), func(i int) string { return operands[i].describe() })
	return &opError{call, callerLine(), withHolders(cause)}
}

func explained(err error) bool {
	_, ok := err.(*opError) //nolint:errorlint // A wrapped one has a new call around it.
	return ok
}

func callerLine() string {
	stack := track.Here()
	if line := stack.UserLine(); line != "" {
		return line
	}
	return stack.Line()
}

func describeCall(name string, operands int, describe func(int) string) string {
	if operands == 0 {
		return name
	}
	var shown []string
	for i := range min(operands, maxOperandsShown) {
		shown = append(shown, describe(i))
	}
	if operands > maxOperandsShown {
		shown = append(shown, fmt.Sprintf("and %d more", operands-maxOperandsShown))
	}
	return name + "(" + strings.Join(shown, ", ") + ")"
}

// Explain implements queue.Owner.
func (p *scope) Explain(n *queue.Node, cause error) error {
	if explained(cause) {
		return cause // the failure of a check that n waited for
	}
	if !p.isRegion() && p.closed.Load() && errors.Is(cause, ErrOutOfMemory) {
		cause = ErrClosed // and its reservation has gone
	}
	arrays := n.Call.In
	if len(arrays) == 0 {
		arrays = n.Call.Out
	}
	call := describeCall(p.inFormula(n.Name), len(arrays), func(i int) string { return op.Describe(arrays[i].DType, &arrays[i].Layout) })
	for r := p; n.Queued() && r.isRegion(); r = r.parent {
		if line := r.opener.stack().UserLine(); line != "" {
			return &opError{call + " in the region", line, withHolders(cause)}
		}
	}
	return &opError{call, callerLine(), withHolders(cause)}
}

// A scopeError is a scope's first error. Its place orders it among the operations of a queue: one
// that fails when it runs may have been called before one that failed at its call.
type scopeError struct {
	err   error
	queue *queue.Queue
	place uint64
}

// Record implements queue.Owner.
func (p *scope) Record(err error, position uint64) {
	r := scopeError{err, p.queue, 2 * position}
	if position == 0 && p.queue != nil {
		r.place = 2*p.queue.Position() + 1
	}
	for ; ; p = p.parent {
		p.mu.Lock()
		if first := &p.first; first.err == nil || first.queue == r.queue && r.place < first.place {
			*first = r
		}
		p.mu.Unlock()
		if p.containsErrors {
			return
		}
	}
}

func (p *scope) firstError() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.checks != nil {
		p.pollChecks()
	}
	return p.first.err
}

// Fail records err on s as the error of the named operation, and returns a failed
// tensor. It lets a function of your own fail the way that operations do. The error
// shows the operands' types and shapes, and if one of them has failed, its error takes
// the place of err.
func (s Scope) Fail(name string, err error, operands ...Tensor) Tensor {
	if err == nil {
		err = invalid("no cause was given")
	}
	// An operand that cannot be used is the real cause.
	for _, t := range operands {
		if _, unusable := t.array(); unusable != nil {
			err = unusable
			break
		}
	}
	return s.fail(name, err, operands...)
}

// fail records an error that was found at a call, and returns it as a tensor.
func (s Scope) fail(name string, cause error, operands ...Tensor) Tensor {
	p := s.p
	if p == nil || s.isRegion() {
		var closed error
		if p, closed = s.enter(); closed != nil {
			return failed(explain(name, cause, operands...))
		}
		defer p.leave()
	}
	err := explain(p.inFormula(name), cause, operands...)
	p.Record(err, 0)
	return failed(err)
}

func failed(err error) Tensor { return Tensor{token: &token{err: err}} }
