package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ebbml/ebb"
)

// A Predictor runs a model on Go values. It is safe for concurrent use.
type Predictor[In, Out any] struct {
	model       *Model
	translator  Translator[In, Out]
	length      func(In) int // nil if the translator has no Length
	batchSize   int
	batchLength int
	queueLength int
	cache       cache
	gate        gate

	memory      func([]In) int64 // nil if the translator has no Memory
	reserveFrom *ebb.Scope

	// outputs is what SetOutputs set. A prediction that uses it fills outputsBusy.
	outputs     atomic.Pointer[[]ebb.Tensor]
	outputsBusy chan struct{}
	singles     sync.Pool
}

// A single is a batch of one, pooled because a translator's arguments escape.
type single[In, Out any] struct {
	in  [1]In
	out [1]Out
}

var (
	errPredictorClosed = fmt.Errorf("infer: the predictor is closed: %w", ebb.ErrClosed)
	errNoPredictor     = errors.New("infer: the predictor was never made; use NewPredictor")
)

// NewPredictor returns a predictor, which closes with its model at the latest.
func NewPredictor[In, Out any](m *Model, t Translator[In, Out], opts ...Option) (*Predictor[In, Out], error) {
	if !m.made() || t == nil {
		return nil, errors.New("infer: a predictor needs a model and a translator")
	}
	o, err := m.options.with(opts)
	if err != nil {
		return nil, err
	}
	p := &Predictor[In, Out]{
		model: m, translator: t, batchSize: o.batchSize, batchLength: o.batchLength, queueLength: o.queueLength, reserveFrom: o.reserveFrom,
		cache:       cache{parent: m.scope, limit: o.cacheBytes},
		outputsBusy: make(chan struct{}, 1),
	}
	p.singles.New = func() any { return new(single[In, Out]) }
	if measured, ok := t.(interface{ Length(In) int }); ok {
		p.length = measured.Length
	}
	if sized, ok := t.(interface{ Memory([]In) int64 }); ok {
		p.memory = sized.Memory
	} else if o.reserveFrom != nil {
		return nil, fmt.Errorf("infer: WithReservations needs a method Memory(%T) int64, which %T lacks", []In(nil), t)
	}
	return p, nil
}

// Close refuses new predictions, waits for the running ones, and frees the
// predictor's cache. It leaves the model open.
func (p *Predictor[In, Out]) Close() {
	if p.made() {
		p.gate.close()
		p.cache.close()
	}
}

// CacheStats describes the predictor's own cache.
func (p *Predictor[In, Out]) CacheStats() CacheStats {
	if !p.made() {
		return CacheStats{}
	}
	return p.cache.stats()
}

// SetOutputs makes later predictions store the network's results in these tensors,
// as [Model.Run] describes, until it is called with others or with none. The caller
// still owns them. Predictions that use them run one at a time, each as one batch.
func (p *Predictor[In, Out]) SetOutputs(outputs ...ebb.Tensor) {
	if !p.made() {
		return // its predictions say so
	}
	if len(outputs) == 0 {
		p.outputs.Store(nil)
	} else {
		p.outputs.Store(new(slices.Clone(outputs)))
	}
}

// Predict returns the result for one input. If outputs are given, it stores the
// network's results there, for this call, rather than where SetOutputs said.
func (p *Predictor[In, Out]) Predict(ctx context.Context, in In, outputs ...ebb.Tensor) (out Out, err error) {
	if !p.made() {
		return out, errNoPredictor
	}
	one := p.singles.Get().(*single[In, Out])
	one.in[0] = in
	if err = p.call(ctx, one.in[:], one.out[:], outputs, false); err == nil {
		out = one.out[0]
	}
	*one = single[In, Out]{}
	p.singles.Put(one)
	return out, err
}

// PredictBatch returns the results for any number of inputs, in order. It runs them
// in batches of similar lengths. If some inputs fail, the error is a [*BatchError],
// and the other results are good.
//
// With outputs, given here or to SetOutputs, the inputs are one batch, which fills
// the outputs' first rows in order and succeeds or fails as a whole.
func (p *Predictor[In, Out]) PredictBatch(ctx context.Context, batch []In, outputs ...ebb.Tensor) ([]Out, error) {
	if !p.made() {
		return nil, errNoPredictor
	}
	results := make([]Out, len(batch))
	err := p.call(ctx, batch, results, outputs, true)
	if _, partial := errors.AsType[*BatchError](err); err != nil && !partial {
		return nil, err
	}
	return results, err
}

func (p *Predictor[In, Out]) made() bool { return p != nil && p.model != nil }

func (p *Predictor[In, Out]) enter(ctx context.Context) error {
	if ctx == nil {
		return errors.New("infer: the context is nil")
	}
	if !p.gate.enter() {
		return errPredictorClosed
	}
	if !p.model.gate.enter() {
		p.gate.leave()
		return errModelClosed
	}
	return nil
}

func (p *Predictor[In, Out]) leave() {
	p.model.gate.leave()
	p.gate.leave()
}

func (p *Predictor[In, Out]) call(ctx context.Context, batch []In, results []Out, outputs []ebb.Tensor, divisible bool) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.leave()
	if standing := p.outputs.Load(); len(outputs) == 0 && standing != nil {
		select {
		case p.outputsBusy <- struct{}{}:
			defer func() { <-p.outputsBusy }()
		case <-ctx.Done():
			return ctx.Err()
		}
		outputs = *standing
	}
	if len(batch) == 0 {
		return p.model.zero(ctx, outputs)
	}
	switch s := schedulerOf(ctx); {
	case s != nil && len(outputs) > 0:
		return (&wholeBatch[In, Out]{p, batch, results, slices.Clone(outputs)}).schedule(ctx, s)
	case s != nil:
		err := p.schedule(ctx, s, batch, results)
		if each, ok := errors.AsType[*BatchError](err); ok && !divisible {
			return each.Errors[0]
		}
		return err
	case len(outputs) > 0 || !divisible:
		return p.run(ctx, batch, results, outputs)
	}
	return p.runInBatches(ctx, batch, results)
}

// run is one prediction.
func (p *Predictor[In, Out]) run(ctx context.Context, batch []In, results []Out, outputs []ebb.Tensor) error {
	scope := p.model.scope
	if p.reserveFrom != nil {
		scope = p.reserveFrom.Child(ebb.WithContext(ctx), ebb.WithReservation(p.memory(batch)), ebb.WithName("prediction"))
		defer scope.Close()
		if err := scope.Err(); err != nil {
			return err
		}
	}
	return p.runIn(ctx, scope, batch, results, outputs)
}

func (p *Predictor[In, Out]) runIn(ctx context.Context, scope ebb.Scope, batch []In, results []Out, outputs []ebb.Tensor) error {
	state := startPrediction(ctx, p.model, &p.cache)
	defer state.end()
	return scope.DoContext(ctx, func(s ebb.Scope) (err error) {
		aside(s, func(r ebb.Scope) {
			var inputs []ebb.Tensor
			if inputs, err = p.translator.Encode(Context{r, state, state.serial}, batch); err == nil {
				state.inputs = share(s, state.inputs, inputs)
			}
		})
		if err == nil {
			err = state.forward(s)
		}
		if err == nil && len(outputs) > 0 {
			err = state.store(s, outputs)
		}
		// Running the queue now, with few handles alive, keeps the peak low.
		if err = cmp.Or(err, s.Err()); err != nil {
			return err
		}
		aside(s, func(r ebb.Scope) {
			err = p.translator.Decode(Context{r, state, state.serial}, batch, state.outputs, results)
		})
		return err
	})
}
