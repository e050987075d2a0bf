package infer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrBusy means that a [Batcher] already has as many calls as it takes.
var ErrBusy = errors.New("infer: the batcher's queue is full")

// A Batcher joins concurrent calls into batches, and runs one batch at a time. It
// has a goroutine only while calls wait, so it needs no closing.
type Batcher[In, Out any] struct {
	predictor *Predictor[In, Out]
	delay     time.Duration
	full      chan struct{}
	calls     atomic.Int64

	mu      sync.Mutex
	waiting []*request[In, Out] // oldest first
	running bool
}

// A request is one input of a call.
type request[In, Out any] struct {
	*call
	in       In
	length   int
	deadline time.Time
	done     chan struct{}
	out      Out
	err      error
}

// A call is inside the predictor's gate until it has returned and its requests have
// finished, which may be later.
type call struct {
	ctx     context.Context
	holders atomic.Int64
}

// NewBatcher returns a batcher whose calls wait up to delay for others to join them.
// Its batches have the predictor's size at most, and do not use its SetOutputs. Calls
// past the predictor's [WithQueueLength] fail with [ErrBusy].
func NewBatcher[In, Out any](p *Predictor[In, Out], delay time.Duration) *Batcher[In, Out] {
	return &Batcher[In, Out]{predictor: p, delay: delay, full: make(chan struct{}, 1)}
}

// Predict is [Predictor.Predict] in a shared batch. A bad input fails only its own
// call, and a translator's panic comes back as that call's error. A cancelled call
// returns at once, and its batch stops if all its calls are cancelled. The batch may
// still read in after that, so do not change it.
func (b *Batcher[In, Out]) Predict(ctx context.Context, in In) (out Out, err error) {
	results, errs, err := b.predict(ctx, []In{in})
	if err != nil {
		return out, err
	}
	return results[0], errs[0]
}

// PredictBatch is [Predictor.PredictBatch] in shared batches. The inputs join the line
// one batch at a time, so a long call alternates with the others.
func (b *Batcher[In, Out]) PredictBatch(ctx context.Context, inputs []In) ([]Out, error) {
	results, errs, err := b.predict(ctx, inputs)
	if err == nil && cmp.Or(errs...) != nil {
		err = &BatchError{errs}
	}
	return results, err
}

func (b *Batcher[In, Out]) predict(ctx context.Context, inputs []In) (results []Out, errs []error, err error) {
	if b == nil || !b.predictor.made() {
		return nil, nil, errNoPredictor
	}
	if s := schedulerOf(ctx); s != nil {
		return b.scheduled(ctx, s, inputs)
	}
	defer b.calls.Add(-1)
	if b.calls.Add(1) > int64(b.predictor.queueLength) {
		return nil, nil, ErrBusy
	}
	order, lengths := b.predictor.longestFirst(inputs)
	if err := b.predictor.enter(ctx); err != nil {
		return nil, nil, err
	}
	c := &call{ctx: ctx}
	c.holders.Add(1)
	defer b.release(c)

	results, errs = make([]Out, len(inputs)), make([]error, len(inputs))
	for places := range slices.Chunk(order, b.predictor.batchSize) {
		requests, deadline := make([]*request[In, Out], len(places)), time.Now().Add(b.delay)
		for i, place := range places {
			requests[i] = &request[In, Out]{call: c, in: inputs[place], length: lengths[place], deadline: deadline, done: make(chan struct{})}
		}
		c.holders.Add(int64(len(requests)))
		b.join(requests)
		for i, r := range requests {
			select {
			case <-r.done:
				results[places[i]], errs[places[i]] = r.out, r.err
			case <-ctx.Done():
			}
			if err := ctx.Err(); err != nil {
				b.withdraw(c)
				return nil, nil, err
			}
		}
	}
	return results, errs, nil
}

// scheduled leaves the joining of calls to a scheduler.
func (b *Batcher[In, Out]) scheduled(ctx context.Context, s Scheduler, inputs []In) ([]Out, []error, error) {
	if err := b.predictor.enter(ctx); err != nil {
		return nil, nil, err
	}
	defer b.predictor.leave()
	results := make([]Out, len(inputs))
	err := b.predictor.schedule(ctx, s, inputs, results)
	if each, ok := errors.AsType[*BatchError](err); ok {
		return results, each.Errors, nil
	} else if err != nil {
		return nil, nil, err
	}
	return results, make([]error, len(inputs)), nil
}

func (b *Batcher[In, Out]) join(requests []*request[In, Out]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting = append(b.waiting, requests...); !b.running {
		b.running = true
		go b.serve()
	} else if len(b.waiting) >= b.predictor.batchSize {
		b.wake()
	}
}

// withdraw takes a cancelled call out of the line, which would otherwise grow without
// limit while a batch waits for memory.
func (b *Batcher[In, Out]) withdraw(c *call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := len(b.waiting)
	b.waiting = slices.DeleteFunc(b.waiting, func(r *request[In, Out]) bool { return r.call == c })
	c.holders.Add(int64(len(b.waiting) - before))
	b.wake()
}

func (b *Batcher[In, Out]) release(c *call) {
	if c.holders.Add(-1) == 0 {
		b.predictor.leave()
	}
}

func (b *Batcher[In, Out]) wake() {
	select {
	case b.full <- struct{}{}:
	default:
	}
}
