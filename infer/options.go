package infer

import (
	"fmt"

	"github.com/ebbml/ebb"
)

// An Option sets up a model or a predictor. Those of a model are also the defaults of
// its predictors.
type Option func(*options)

// ModelOption marks it as an option that the loaders of models take.
func (Option) ModelOption() {}

type options struct {
	cacheBytes  int64
	batchSize   int
	batchLength int
	queueLength int
	reserveFrom *ebb.Scope
}

// WithCacheBytes limits the cache of the model or predictor. The default is 64 MiB.
func WithCacheBytes(bytes int64) Option { return func(o *options) { o.cacheBytes = bytes } }

// WithBatchSize sets how many inputs a predictor runs at once. The default is 32.
func WithBatchSize(n int) Option { return func(o *options) { o.batchSize = n } }

// WithBatchLength also limits a batch by the translator's Length: the number of inputs times
// the longest is at most n, and a longer input runs alone. The default, 0, is no limit.
func WithBatchLength(n int) Option { return func(o *options) { o.batchLength = n } }

// WithQueueLength sets how many calls a predictor's [Batcher] takes at once, running
// or waiting. The default is 4,096.
func WithQueueLength(n int) Option { return func(o *options) { o.queueLength = n } }

// WithReservations makes each of a predictor's batches wait until the budgets of from
// have the bytes that it needs, as [ebb.WithReservation] does, and run in a child of
// from rather than in the model's scope. The translator gives the bytes, with a method
// Memory(batch []In) int64.
//
// Keep the model itself outside those budgets: a reservation that only its weights or
// caches stand in the way of would wait for ever.
func WithReservations(from ebb.Scope) Option { return func(o *options) { o.reserveFrom = &from } }

var defaults = options{cacheBytes: 64 << 20, batchSize: 32, queueLength: 4096}

func (o options) with(opts []Option) (options, error) {
	for _, apply := range opts {
		if apply != nil {
			apply(&o)
		}
	}
	if o.cacheBytes < 0 {
		return o, fmt.Errorf("infer: a cache of %d bytes is negative", o.cacheBytes)
	}
	if o.batchSize < 1 {
		return o, fmt.Errorf("infer: the batch size is %d, and must be at least 1", o.batchSize)
	}
	if o.batchLength < 0 {
		return o, fmt.Errorf("infer: a batch length of %d is negative", o.batchLength)
	}
	if o.queueLength < 1 {
		return o, fmt.Errorf("infer: the queue length is %d, and must be at least 1", o.queueLength)
	}
	return o, nil
}
