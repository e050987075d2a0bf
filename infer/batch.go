package infer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// A BatchError says which inputs of a batch failed.
type BatchError struct {
	// Errors has an entry for each input, which is nil where its result is good.
	Errors []error
}

// Error says how many inputs failed, and why the first did.
func (e *BatchError) Error() string {
	if len(e.Unwrap()) == 0 {
		return "infer: no input failed"
	}
	first := slices.IndexFunc(e.Errors, func(err error) bool { return err != nil })
	return fmt.Sprintf("infer: %d of %d inputs failed; the first is input %d: %v", len(e.Unwrap()), len(e.Errors), first, e.Errors[first])
}

// Unwrap returns the errors that are not nil.
func (e *BatchError) Unwrap() []error {
	if e == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(e.Errors), func(err error) bool { return err == nil })
}

// longestFirst orders inputs so that later batches fit in the memory of earlier ones.
func (p *Predictor[In, Out]) longestFirst(inputs []In) (order, lengths []int) {
	order, lengths = make([]int, len(inputs)), make([]int, len(inputs))
	for i, in := range inputs {
		if order[i] = i; p.length != nil {
			lengths[i] = p.length(in)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(lengths[b], lengths[a]) })
	return order, lengths
}

func (p *Predictor[In, Out]) takes(inputs, longest int) bool {
	return inputs == 1 || inputs <= p.batchSize && (p.batchLength == 0 || longest <= p.batchLength/inputs)
}

func (p *Predictor[In, Out]) runInBatches(ctx context.Context, inputs []In, results []Out) error {
	order, lengths := p.longestFirst(inputs)
	errs := make([]error, len(inputs))
	for len(order) > 0 {
		n := 1
		for n < len(order) && p.takes(n+1, lengths[order[0]]) {
			n++
		}
		places := order[:n]
		order = order[n:]
		batch := make([]In, len(places))
		for i, place := range places {
			batch[i] = inputs[place]
		}
		run := func(batch []In, results []Out) error { return p.run(ctx, batch, results, nil) }
		isolate(ctx, batch, 0, run, func(i int, out Out, err error) { results[places[i]], errs[places[i]] = out, err })
		if err := errs[places[len(places)-1]]; err != nil && ctx.Err() != nil {
			return err
		}
	}
	if cmp.Or(errs...) != nil {
		return &BatchError{errs}
	}
	return nil
}

// isolate runs a batch, and halves one that fails until the bad inputs are alone.
// That also lets a batch that is too large for a budget through in parts.
func isolate[In, Out any](ctx context.Context, batch []In, first int, run func([]In, []Out) error, report func(int, Out, error)) {
	results := make([]Out, len(batch))
	err := run(batch, results)
	if half := len(batch) / 2; err != nil && half > 0 && ctx.Err() == nil {
		isolate(ctx, batch[:half], first, run, report)
		isolate(ctx, batch[half:], first+half, run, report)
		return
	}
	if err != nil {
		clear(results)
	}
	for i, out := range results {
		report(first+i, out, err)
	}
}
