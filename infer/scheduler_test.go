package infer_test

import (
	"context"
	"errors"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
)

func TestBatchLengthLimitsBatches(t *testing.T) {
	translator := &measured{}
	_, p := newPredictor(t, newScope(t), translator, infer.WithBatchLength(30))
	batch := []row{input(10), input(40), input(9), input(15), input(8), input(14), input(7)}
	_, err := p.PredictBatch(t.Context(), batch)
	must(t, err)
	translator.want(t, []int{40}, []int{14, 15}, []int{8, 9, 10}, []int{7})
	_, err = infer.NewBatcher(p, 0).PredictBatch(t.Context(), batch)
	must(t, err)
	translator.want(t, []int{40}, []int{14, 15}, []int{8, 9, 10}, []int{7})
}

func TestASchedulerRunsEveryKindOfCall(t *testing.T) {
	s, translator := newScope(t), &measured{}
	_, p := newPredictor(t, s, translator)
	_, inner := newPredictor(t, s, rows{})
	translator.encoding = func(c infer.Context, _ []row) {
		_, err := inner.Predict(c.Context(), input(1))
		must(t, err)
	}
	calls, own := 0, s.Child()
	ctx := infer.WithScheduler(t.Context(), func(ctx context.Context, r infer.Runner, inputs []*infer.Input) error {
		calls++
		for i, in := range inputs {
			in.Err = r.Run(ctx, own, inputs[i:i+1])
		}
		return nil
	})

	got, err := p.PredictBatch(ctx, []row{input(1), input(-1), input(2)})
	each, _ := errors.AsType[*infer.BatchError](err)
	same(t, "errors", each.Errors, []error{nil, errNegative, nil})
	same(t, "results", got, []row{result(1), {}, result(2)})
	translator.want(t, []int{2}, []int{1}, []int{-1})
	_, err = p.Predict(ctx, input(-1))
	equal(t, "the error of one input", err, errNegative)

	one, err := infer.NewBatcher(p, 1<<60).Predict(ctx, input(3))
	must(t, err)
	equal(t, "a batcher's result", one, result(3))

	output := s.Zeros(ebb.Float32, 2, 4)
	_, err = p.PredictBatch(ctx, batchOf(2, input), output)
	must(t, err)
	same(t, "the output", values(t, output), []float32{1, 3, 5, 7, 3, 3, 5, 7})
	equal(t, "calls of the scheduler, which leave out the translator's own", calls, 4)
	equal(t, "the batches ran in the scheduler's scope", own.Stats().PeakBytes > 0, true)
}
