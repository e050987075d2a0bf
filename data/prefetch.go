package data

import (
	"context"
	"fmt"
	"iter"
	"runtime/debug"
	"sync"

	"github.com/ebbml/ebb"
)

// maxPrefetch is far more than keeps a loop busy.
const maxPrefetch = 1 << 12

// Prefetch has up to n values computed ahead of the loop, each on a goroutine. That does not change
// their order. It applies to the values that the loop gets, wherever it stands among the other calls.
func (d Dataset[T]) Prefetch(n int) Dataset[T] {
	if n < 0 || n > maxPrefetch {
		return invalid[T]("Prefetch is given %d, and takes from 0 to %d", n, maxPrefetch)
	}
	d.ahead = n
	return d
}

// A job computes one element.
type job[T any] struct {
	done  chan struct{}
	scope ebb.Scope // owns the value's tensors
	value T
	err   error
}

func (j *job[T]) run(p pass, tensors bool, e element[T]) {
	if tensors {
		j.scope = p.scope.Child(ebb.WithContext(p.ctx))
	}
	j.value, j.err = e.compute(j.scope)
}

// values yields those after the first skip, and frees each one's tensors after its iteration.
func (d Dataset[T]) values(p pass, skip int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		// Its end frees the tensors of all that the loop has not reached.
		p.scope = p.scope.Child(ebb.WithName("batches"))
		defer p.scope.Close()
		jobs := d.inTurn
		if d.ahead > 0 && p.ctx != nil {
			jobs = d.prefetched
		}
		jobs(p, skip, func(j *job[T]) bool {
			if p.ctx != nil && p.ctx.Err() != nil {
				yield(*new(T), p.ctx.Err())
				return false
			}
			if j.scope != (ebb.Scope{}) {
				defer j.scope.Close()
			}
			return yield(j.value, j.err)
		})
	}
}

func (d Dataset[T]) inTurn(p pass, skip int, yield func(*job[T]) bool) {
	for e, err := range d.from(p, skip) {
		j := &job[T]{err: err}
		if err == nil {
			j.run(p, d.tensors, e)
		}
		if !yield(j) {
			return
		}
	}
}

// prefetched returns only when all its goroutines have. If one panics, so does it.
func (d Dataset[T]) prefetched(p pass, skip int, yield func(*job[T]) bool) {
	outer := p.ctx
	var stop context.CancelCauseFunc
	p.ctx, stop = context.WithCancelCause(outer)
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer stop(nil)
	start := func(work, finish func()) {
		goroutines.Go(func() {
			defer finish()
			defer func() {
				if cause := recover(); cause != nil {
					stop(panicked{cause, debug.Stack()})
				}
			}()
			work()
		})
	}

	// One more job waits to be sent.
	jobs := make(chan *job[T], d.ahead-1)
	start(func() {
		for e, err := range d.from(p, skip) {
			j := &job[T]{done: make(chan struct{}), err: err}
			start(func() {
				if err == nil {
					j.run(p, d.tensors, e)
				}
			}, func() { close(j.done) })
			select {
			case jobs <- j:
			case <-p.ctx.Done():
				return
			}
		}
	}, func() { close(jobs) })

	for j := range jobs {
		if <-j.done; p.ctx.Err() != nil {
			break
		} else if !yield(j) {
			return
		}
	}
	if cause, ok := context.Cause(p.ctx).(panicked); ok { //nolint:errorlint // it is never wrapped
		panic(cause)
	} else if err := outer.Err(); err != nil {
		yield(&job[T]{err: err})
	}
}

// panicked carries a panic to the loop's goroutine, where the program may recover from it.
type panicked struct {
	cause any
	stack []byte
}

func (p panicked) Error() string {
	return fmt.Sprintf("%v\n\nwhile prefetching, in %s", p.cause, p.stack)
}
