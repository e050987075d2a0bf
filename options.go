package ebb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// An Option sets up a scope. Descendants inherit everything but the name.
type Option func(*options)

// settings are shared by a plain scope and its regions, and never change.
type settings struct {
	name     string
	engine   op.Engine
	space    *mem.Space // of the engine
	contexts []context.Context
	eager    bool
	tracked  bool
}

type options struct {
	settings
	givenEngine op.Engine
	device      Device
	budget      int64
	budgeted    bool
	reserved    bool
	err         error
}

// WithBudget limits the bytes that the scope and its descendants hold at once on its
// device. An allocation past it fails with [ErrOutOfMemory], unless a collection makes room. Mapped and
// borrowed bytes are free, and so is the fixed workspace of a running kernel.
func WithBudget(bytes int64) Option {
	return func(o *options) {
		if bytes < 0 {
			o.err = op.Errorf(ErrIndex, "a budget of %d bytes is negative", bytes)
		}
		if !o.budgeted || bytes < o.budget {
			o.budget, o.budgeted = bytes, true
		}
	}
}

// WithReservation makes [Scope.Child] wait until its ancestors' budgets have this
// much, first come first served. The child gets it as its budget, and gives it
// back when it closes. Cancelling the child's context or closing its parent ends
// the wait, and a reservation above an ancestor's whole budget fails at once.
func WithReservation(bytes int64) Option {
	return func(o *options) {
		WithBudget(bytes)(o)
		o.reserved = true
	}
}

// WithContext makes operations fail, and [Scope.Steps] stop, once ctx or the
// context of an ancestor is done. An operation that is cut short while it writes
// into an existing tensor may leave that partly written.
func WithContext(ctx context.Context) Option {
	return func(o *options) {
		if ctx == nil {
			o.err = invalid("WithContext was given a nil context")
		} else if ctx.Done() != nil {
			o.contexts = append(slices.Clip(o.contexts), ctx)
		}
	}
}

// WithName names the scope in errors and reports.
func WithName(name string) Option { return func(o *options) { o.name = name } }

// Eager makes regions run each operation at its call. The results are the same,
// but temporaries live until their region ends.
func Eager() Option { return func(o *options) { o.eager = true } }

// Track records where each tensor is made and released, at a few microseconds a
// tensor. [ErrReleased] then names both lines, and a scope or detached tensor that
// the program drops without freeing it is reported through log/slog. Setting the
// environment variable EBB_TRACK to 1 tracks every scope.
func Track() Option { return func(o *options) { o.tracked = true } }

// Engine implements queue.Owner.
func (s *settings) Engine() op.Engine { return s.engine }

func (s *settings) cancelled() error {
	for _, ctx := range s.contexts {
		if err := contextError(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Cancelled implements queue.Owner.
func (p *scope) Cancelled() error {
	for link := p.regionContext; link != nil; link = link.outer {
		if err := contextError(link.ctx); err != nil {
			return err
		}
	}
	return p.cancelled()
}

// CancelsWith implements queue.Owner. The regions of one queue share their settings.
func (p *scope) CancelsWith(other queue.Owner) bool {
	o, ok := other.(*scope)
	return ok && p.regionContext == o.regionContext
}

// A contextLink is one of the contexts of nested regions. They form a list of their own, because to
// copy the settings for each region would allocate.
type contextLink struct {
	ctx   context.Context
	outer *contextLink
}

func contextError(ctx context.Context) error {
	err := ctx.Err()
	if err != nil {
		if cause := context.Cause(ctx); !errors.Is(cause, err) {
			return fmt.Errorf("%w: %w", err, cause)
		}
	}
	return err
}
