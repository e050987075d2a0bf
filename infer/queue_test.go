package infer_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
)

// sized needs 1 KiB for each input, or as many as its first number says.
type sized struct{ measured }

func (*sized) Memory(batch []row) (bytes int64) {
	for _, in := range batch {
		bytes += max(int64(in[0]), 1) << 10
	}
	return bytes
}

func TestPredictionsWaitForTheirReservations(t *testing.T) {
	bubble(t, func(t *testing.T, s ebb.Scope) {
		pool, translator := s.Child(ebb.WithBudget(4<<10)), &sized{}
		m, p := newPredictor(t, s, translator, infer.WithReservations(pool))
		hog, done := pool.Child(ebb.WithReservation(4<<10)), make(chan error)
		predict := func(ctx context.Context) {
			_, err := p.Predict(ctx, input(1))
			done <- err
		}
		ctx, cancel := context.WithCancel(t.Context())
		go predict(ctx)
		go predict(t.Context())
		synctest.Wait()
		equal(t, "reservations that wait", pool.Stats().Waiting, 2)
		translator.want(t)
		cancel()
		wantError(t, <-done, context.Canceled, "")

		_, err := p.Predict(t.Context(), input(5))
		wantError(t, err, ebb.ErrOutOfMemory, "5 KiB")
		must(t, hog.Close())
		must(t, <-done)
		translator.want(t, []int{1})

		got, err := p.PredictBatch(t.Context(), []row{input(2), input(3)})
		must(t, err)
		equal(t, "results of a batch that was halved", [2]row(got), [2]row{result(2), result(3)})
		translator.want(t, []int{3}, []int{2})
		if stats := pool.Stats(); stats.PeakBytes == 0 || stats.LiveBytes != 0 {
			t.Errorf("the pool has %+v", stats)
		}

		_, err = infer.NewPredictor(m, rows{}, infer.WithReservations(pool))
		if err == nil {
			t.Error("a translator with no Memory was accepted")
		}
	})
}

func TestBatcherRefusesCallsPastItsQueue(t *testing.T) {
	bubble(t, func(t *testing.T, s ebb.Scope) {
		pool, translator := s.Child(ebb.WithBudget(4<<10)), &sized{}
		m, p := newPredictor(t, s, translator, infer.WithReservations(pool), infer.WithQueueLength(2))
		b, hog, done := infer.NewBatcher(p, 0), pool.Child(ebb.WithReservation(4<<10)), make(chan error)
		start := func(ctx context.Context, n int) {
			go func() {
				_, err := b.Predict(ctx, input(n))
				done <- err
			}()
			synctest.Wait()
		}
		ctx, cancel := context.WithCancel(t.Context())
		start(t.Context(), 1)
		start(ctx, 2)
		start(t.Context(), 3)
		wantError(t, <-done, infer.ErrBusy, "")
		cancel()
		wantError(t, <-done, context.Canceled, "")
		start(t.Context(), 4)
		must(t, hog.Close())
		must(t, errors.Join(<-done, <-done, m.Close()))
		translator.want(t, []int{1}, []int{4})
	})
}

func TestALongCallAlternatesWithOthers(t *testing.T) {
	bubble(t, func(t *testing.T, s ebb.Scope) {
		translator := &measured{rows: rows{encoding: func(infer.Context, []row) { time.Sleep(time.Second) }}}
		_, p := newPredictor(t, s, translator, infer.WithBatchSize(2))
		b := infer.NewBatcher(p, 0)
		go func() {
			time.Sleep(time.Millisecond)
			_, _ = b.Predict(t.Context(), input(100))
		}()
		got, err := b.PredictBatch(t.Context(), batchOf(4, input))
		must(t, err)
		equal(t, "results in order", slices.Equal(got, batchOf(4, result)), true)
		translator.want(t, []int{2, 3}, []int{100}, []int{0, 1})

		got, err = b.PredictBatch(t.Context(), []row{input(1), input(-1)})
		if failed, ok := errors.AsType[*infer.BatchError](err); !ok || failed.Errors[0] != nil || got[0] != result(1) {
			t.Errorf("with one bad input: %v, %v", got, err)
		}
	})
}
