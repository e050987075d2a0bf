package data

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/ebbml/ebb"
)

// A Loader goes through a dataset for several epochs, and knows its position. Give it to a
// checkpoint of package optim as Data, and a resumed run starts with the very next batch.
// It is for one goroutine at a time.
type Loader[T any] struct {
	dataset Dataset[T]
	at      position
	err     error
}

// A position is what a checkpoint holds of a loader.
type position struct {
	Epoch   int    `json:"epoch"`
	Taken   int    `json:"taken"`   // values of that epoch
	Dataset string `json:"dataset"` // its description, or "" before it is first read
}

// NewLoader returns a loader at the start of the first epoch.
func NewLoader[T any](d Dataset[T]) *Loader[T] { return &Loader[T]{dataset: d} }

// Epochs yields the numbers of the epochs that are left of n, which count from 0. It stops if
// [Loader.Steps] ends in an error. After a break out of Steps alone, it skips the rest of that epoch.
func (l *Loader[T]) Epochs(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for epoch := l.at.Epoch; epoch < n && yield(epoch) && l.err == nil; epoch = l.at.Epoch {
			if l.at.Epoch == epoch {
				l.at.Epoch, l.at.Taken = epoch+1, 0
			}
		}
	}
}

// Steps yields the values that are left of the current epoch, and then moves to the next epoch.
// As in [ebb.Scope.Steps], each iteration is a region of s, which frees whatever it makes.
//
// The loop stops early at a bad record, after an iteration in which an operation failed, and when
// ctx ends, which does not interrupt an iteration. [Loader.Err] then says why. s records the error too,
// unless it is that of ctx.
func (l *Loader[T]) Steps(ctx context.Context, s ebb.Scope) iter.Seq2[ebb.Scope, T] {
	return func(yield func(ebb.Scope, T) bool) {
		l.err = l.steps(ctx, s, yield)
		if l.err != nil && s.Err() == nil && (ctx == nil || ctx.Err() == nil) {
			s.Fail("Loader.Steps", l.err)
		}
	}
}

func (l *Loader[T]) steps(ctx context.Context, s ebb.Scope, yield func(ebb.Scope, T) bool) error {
	if err := l.pin(); err != nil {
		return err
	}
	next, stop := iter.Pull2(l.dataset.values(pass{ctx, s, l.at.Epoch}, l.at.Taken))
	defer stop()
	for _, s := range s.Steps(-1) {
		switch value, err, more := next(); {
		case err != nil:
			return err
		case !more:
			if l.at.Taken == 0 {
				return errors.New("data: the dataset has no values")
			}
			l.at.Epoch, l.at.Taken = l.at.Epoch+1, 0
			return nil
		default:
			if l.at.Taken++; !yield(s, value) {
				return ctx.Err() // so that Epochs keeps the position of a run that was interrupted
			}
		}
	}
	return s.Err()
}

// pin notes what the dataset is, and fails if that has changed.
func (l *Loader[T]) pin() error {
	now, err := l.dataset.description()
	if err != nil {
		return err
	}
	if l.at.Dataset = cmp.Or(l.at.Dataset, now); l.at.Dataset != now {
		return fmt.Errorf("data: the dataset has changed since the run began, so its position is lost: it was %.500q, and is %.500q", l.at.Dataset, now)
	}
	return nil
}

// Err returns why the latest [Loader.Steps] stopped early. It is nil after a break, unless the context had ended.
func (l *Loader[T]) Err() error { return l.err }

// MarshalText returns the position: the epoch, how many values [Loader.Steps] has yielded in it,
// and a description of the dataset.
func (l *Loader[T]) MarshalText() ([]byte, error) {
	if l == nil {
		return nil, errNilLoader
	}
	if l.at.Dataset == "" {
		if err := l.pin(); err != nil {
			return nil, err
		}
	}
	return json.Marshal(l.at)
}

var errNilLoader = errors.New("data: the loader is nil")

// UnmarshalText moves to a position that MarshalText gave. It refuses one from a dataset with other
// files, seeds or sizes. It cannot tell if a function of yours has changed.
func (l *Loader[T]) UnmarshalText(text []byte) error {
	if l == nil {
		return errNilLoader
	}
	moved := Loader[T]{dataset: l.dataset}
	if json.Unmarshal(text, &moved.at) != nil || moved.at.Epoch < 0 || moved.at.Taken < 0 || moved.at.Dataset == "" {
		return fmt.Errorf("data: %.100q is not the position of a loader", text)
	}
	if err := moved.pin(); err != nil {
		return err
	}
	*l = moved
	return nil
}
