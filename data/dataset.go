// Package data feeds training loops. A [Dataset] describes how to read, shuffle and batch some
// values, and reads nothing until a loop ranges over it. It holds only its shuffle buffer and the
// batches that are prefetched, so its files may be larger than memory.
//
//	type Review struct{ Text, Label string }
//
//	reviews := data.CSV[Review]("reviews.csv").Shuffle(1, 10_000)
//	loader := data.NewLoader(data.Batch(reviews, 32).Prefetch(2))
//	for range loader.Epochs(3) {
//		for s, batch := range loader.Steps(ctx, s) {
//			// one training step
//		}
//	}
//	return loader.Err()
//
// A [Loader] knows its position, which a checkpoint of package optim saves and restores.
package data

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/ebbml/ebb"
)

// A Dataset is a sequence of values that can be read any number of times. It never changes, and
// its methods return new ones. A mistake in building one is reported when it is read.
type Dataset[T any] struct {
	// elements yields them in order. An error ends the sequence.
	elements func(pass) iter.Seq2[element[T], error]
	traits
}

// traits pass from a dataset to those that are made from it.
type traits struct {
	// describe says what decides the order of the elements, so that a change can be noticed.
	describe func() (string, error)
	tensors  bool // whether computing an element needs a scope
	ahead    int  // how many elements to prefetch
}

// A pass is one reading of a dataset.
type pass struct {
	ctx   context.Context
	scope ebb.Scope
	epoch int
}

// An element is a value that has not been computed yet. So shuffling holds only what was read,
// resuming skips the work of earlier elements, and prefetching does that work on any goroutine.
type element[T any] struct {
	place
	compute func(ebb.Scope) (T, error)
}

func ready[T any](at place, value T, err error) element[T] {
	return element[T]{at, func(ebb.Scope) (T, error) { return value, err }}
}

// A RecordError says where in a file a bad record is.
type RecordError struct {
	File string
	Line int // where the record starts, from 1
	Err  error
}

func (e *RecordError) Error() string { return fmt.Sprintf("%s, line %d: %v", e.File, e.Line, e.Err) }

// Unwrap returns the cause.
func (e *RecordError) Unwrap() error { return e.Err }

// A place is where an element came from, if that was a file.
type place struct {
	file string
	line int
}

func (p place) blame(err error) error {
	if err == nil || p.file == "" {
		return err
	}
	return &RecordError{p.file, p.line, err}
}

func invalid[T any](format string, args ...any) Dataset[T] {
	return Dataset[T]{traits: traits{describe: func() (string, error) { return "", fmt.Errorf("data: "+format, args...) }}}
}

// description also checks the dataset, so elements may be called only after it has succeeded.
func (t traits) description() (string, error) {
	if t.describe == nil {
		return "", errors.New("data: the dataset is the zero value; make one with a function such as data.CSV or data.FromSlice")
	}
	return t.describe()
}

// then adds a stage to the description.
func (t traits) then(format string, args ...any) traits {
	before := t
	t.describe = func() (string, error) {
		text, err := before.description()
		return text + ", " + fmt.Sprintf(format, args...), err
	}
	return t
}

// FromSlice returns a dataset of values, which it does not copy.
func FromSlice[T any](values []T) Dataset[T] {
	d := FromFunc(func(context.Context) iter.Seq2[T, error] {
		return func(yield func(T, error) bool) {
			for _, value := range values {
				if !yield(value, nil) {
					return
				}
			}
		}
	})
	d.describe = func() (string, error) { return fmt.Sprintf("%d values", len(values)), nil }
	return d
}

// FromFunc returns a dataset that calls open for each pass, such as to run a query. To resume
// exactly, each pass must yield the same values. The sequence should end when ctx does.
func FromFunc[T any](open func(ctx context.Context) iter.Seq2[T, error]) Dataset[T] {
	if open == nil {
		return invalid[T]("the function of FromFunc is nil")
	}
	return Dataset[T]{
		traits: traits{describe: func() (string, error) { return "a function", nil }},
		elements: func(p pass) iter.Seq2[element[T], error] {
			return func(yield func(element[T], error) bool) {
				for value, err := range open(p.ctx) {
					if stop := p.ctx.Err(); !yield(ready(place{}, value, err), stop) || stop != nil {
						return
					}
				}
			}
		},
	}
}

// All yields the values of the first epoch. A bad record comes as an error in its place, and the
// loop may go on after it. An error that leaves the rest unreadable, or the end of ctx, comes last.
//
// A value's tensors are on the CPU, and last until its iteration ends.
func (d Dataset[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		s := ebb.NewScope(ebb.WithName("data"))
		defer s.Close()
		d.values(pass{ctx: ctx, scope: s}, 0)(yield)
	}
}

// Count reads the dataset to count its values. It calls no function of [Map] that a
// [Dataset.Filter] does not need, so it may count bad records too.
func (d Dataset[T]) Count(ctx context.Context) (n int, err error) {
	s := ebb.NewScope(ebb.WithName("data"))
	defer s.Close()
	for _, err := range d.from(pass{ctx: ctx, scope: s}, 0) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

// from checks the dataset, and yields its elements after the first skip.
func (d Dataset[T]) from(p pass, skip int) iter.Seq2[element[T], error] {
	return func(yield func(element[T], error) bool) {
		_, err := d.description()
		if p.ctx == nil {
			err = errors.New("data: the context is nil")
		}
		if err != nil {
			yield(element[T]{}, err)
			return
		}
		seen := 0
		for e, err := range d.elements(p) {
			if seen++; (seen > skip || err != nil) && !yield(e, err) || err != nil {
				return
			}
		}
		if err = p.ctx.Err(); err == nil && seen < skip {
			err = fmt.Errorf("data: the saved position is after %d values of an epoch, and the dataset now has %d", skip, seen)
		}
		if err != nil {
			yield(element[T]{}, err)
		}
	}
}
