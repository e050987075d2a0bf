package infer

import (
	"cmp"
	"context"

	"github.com/ebbml/ebb"
)

// A Scheduler decides which inputs of a predictor run together, when they run, and in what
// scope. Package serve uses one to keep any model's predictors under its budget.
//
// It gets the inputs of one call, longest first. It runs each of them with r, or sets its
// Err, and may join them with the inputs of other calls that have an equal r. An error that
// it returns fails the whole call. None of the inputs may still be running when it returns.
type Scheduler func(ctx context.Context, r Runner, inputs []*Input) error

// An Input is one input of a call that has a [Scheduler].
type Input struct {
	Length int   // from the translator's Length, or 0
	Err    error // why this input failed
	place  any   // where a runner finds the input and leaves its result
}

// A Runner is a predictor as a [Scheduler] sees it.
type Runner interface {
	// Takes reports whether a batch may have so many inputs, the longest of that length.
	Takes(inputs, longest int) bool
	// Memory returns what the translator says that a batch needs, if it says.
	Memory(batch []*Input) (bytes int64, known bool)
	// Run runs a batch in s, and keeps the results for the calls that the inputs came from.
	Run(ctx context.Context, s ebb.Scope, batch []*Input) error
}

type schedulerKey struct{}

// WithScheduler returns a context under which predictors and batchers leave their batches to
// s, in place of their own batching and [WithReservations]. A predictor that a translator
// calls is part of that translator's batch, and is not scheduled again.
func WithScheduler(ctx context.Context, s Scheduler) context.Context {
	return context.WithValue(ctx, schedulerKey{}, s)
}

func schedulerOf(ctx context.Context) Scheduler {
	if ctx == nil {
		return nil
	}
	s, _ := ctx.Value(schedulerKey{}).(Scheduler)
	return s
}

// schedule is [Predictor.runInBatches] under a scheduler.
func (p *Predictor[In, Out]) schedule(ctx context.Context, s Scheduler, batch []In, results []Out) error {
	if len(batch) == 0 {
		return nil
	}
	order, lengths := p.longestFirst(batch)
	inputs := make([]*Input, len(batch))
	for k, i := range order {
		inputs[k] = &Input{Length: lengths[i], place: place[In, Out]{&batch[i], &results[i]}}
	}
	if err := s(ctx, runner[In, Out]{p}, inputs); err != nil {
		return err
	}
	errs := make([]error, len(batch))
	for k, i := range order {
		errs[i] = inputs[k].Err
	}
	if cmp.Or(errs...) != nil {
		return &BatchError{errs}
	}
	return nil
}

type place[In, Out any] struct {
	in  *In
	out *Out
}

type runner[In, Out any] struct{ p *Predictor[In, Out] }

func (r runner[In, Out]) Takes(inputs, longest int) bool { return r.p.takes(inputs, longest) }

func (runner[In, Out]) values(batch []*Input) []In {
	values := make([]In, len(batch))
	for i, input := range batch {
		values[i] = *input.place.(place[In, Out]).in
	}
	return values
}

func (r runner[In, Out]) Memory(batch []*Input) (int64, bool) { return r.p.memoryOf(r.values(batch)) }

func (r runner[In, Out]) Run(ctx context.Context, s ebb.Scope, batch []*Input) error {
	results := make([]Out, len(batch))
	if err := r.p.runIn(WithScheduler(ctx, nil), s, r.values(batch), results, nil); err != nil {
		return err
	}
	for i, input := range batch {
		*input.place.(place[In, Out]).out = results[i]
	}
	return nil
}

func (p *Predictor[In, Out]) memoryOf(batch []In) (bytes int64, known bool) {
	if p.memory == nil {
		return 0, false
	}
	return p.memory(batch), true
}

// A wholeBatch is a call that fills output tensors. It cannot be split or joined with
// another, so a scheduler sees it as one input with a runner of its own.
type wholeBatch[In, Out any] struct {
	p       *Predictor[In, Out]
	batch   []In
	results []Out
	outputs []ebb.Tensor
}

func (w *wholeBatch[In, Out]) schedule(ctx context.Context, s Scheduler) error {
	_, lengths := w.p.longestFirst(w.batch)
	input := new(Input)
	for _, length := range lengths {
		input.Length += max(length, 1)
	}
	if err := s(ctx, w, []*Input{input}); err != nil {
		return err
	}
	return input.Err
}

func (*wholeBatch[In, Out]) Takes(inputs, _ int) bool { return inputs == 1 }

func (w *wholeBatch[In, Out]) Memory([]*Input) (int64, bool) { return w.p.memoryOf(w.batch) }

func (w *wholeBatch[In, Out]) Run(ctx context.Context, s ebb.Scope, _ []*Input) error {
	return w.p.runIn(WithScheduler(ctx, nil), s, w.batch, w.results, w.outputs)
}
