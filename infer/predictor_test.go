package infer_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/nn"
)

func TestWarmPredictionAllocatesNothing(t *testing.T) {
	s := newScope(t)
	m, err := infer.NewModel(s, func(s ebb.Scope) (nn.Block, error) {
		return nn.Sequential{&nn.Linear{Weight: s.Scale(s.Eye(ebb.Float32, 4), 2)}}, nil
	})
	must(t, err)
	p, err := infer.NewPredictor(m, rows{})
	must(t, err)
	host := make([]float32, 8)
	x := []ebb.Tensor{s.Ones(ebb.Float32, 2, 4)}
	own, borrowed := []ebb.Tensor{s.Zeros(ebb.Float32, 3, 4)}, []ebb.Tensor{ebb.Borrow(s, host, 2, 4)}
	p.SetOutputs(borrowed...)
	ctx := t.Context()
	for name, predict := range map[string]func() error{
		"Run":          func() error { _, err := m.Run(ctx, x, own); return err },
		"Run borrowed": func() error { _, err := m.Run(ctx, x, borrowed); return err },
		"Predict":      func() error { _, err := p.Predict(ctx, input(5), own[0]); return err },
		"SetOutputs":   func() error { _, err := p.Predict(ctx, input(5)); return err },
	} {
		must(t, predict())
		before, taken := m.Stats(), ebb.ReadStats().SystemBytes
		if allocs := testalloc.PerRun(100, func() { must(t, predict()) }); !testalloc.UnderRace() {
			equal(t, name+": Go allocations", allocs, 0)
		}
		equal(t, name+": statistics", m.Stats(), before)
		equal(t, name+": bytes from the system", ebb.ReadStats().SystemBytes, taken)
	}
	_, err = p.Predict(ctx, input(5))
	must(t, err)
	same(t, "the borrowed slice", host, []float32{10, 2, 4, 6, 0, 0, 0, 0})
}

func TestBatchesOfEightTwoAndEightShareOneBuffer(t *testing.T) {
	s := newScope(t)
	var shape []int
	m, p := newPredictor(t, s, rows{decoding: func(_ infer.Context, outputs []ebb.Tensor) { shape = outputs[0].Shape() }})
	host := make([]float32, 32)
	p.SetOutputs(ebb.Borrow(s, host, 8, 4))
	for round, n := range []int{8, 2, 8, 0, 8} {
		got, err := p.PredictBatch(t.Context(), batchOf(n, func(i int) row { return input(10*round + i) }))
		must(t, err)
		same(t, "results", got, batchOf(n, func(i int) row { return result(10*round + i) }))
		if n > 0 {
			same(t, "shape", shape, []int{n, 4})
		}
		for i := range 8 {
			equal(t, "row of the buffer", row(host[4*i:]), append(got, make([]row, 8)...)[i])
		}
	}
	equal(t, "copied", m.Stats().CopiedBytes, 0)
	equal(t, "cache", p.CacheStats(), infer.CacheStats{Entries: 1, Bytes: 128, Limit: 64 << 20, Hits: 3, Misses: 1})

	p.SetOutputs()
	_, err := p.Predict(t.Context(), input(99))
	must(t, err)
	equal(t, "the buffer once it is unset", row(host), result(40))
}

type sumAndProduct struct{}

func (sumAndProduct) ForwardAll(s ebb.Scope, in, out []ebb.Tensor) []ebb.Tensor {
	return append(out, s.Add(in[0], in[1]), s.Sum(s.Mul(in[0], in[1])), in[0])
}

func TestSeveralOutputsAreStoredWholeOrNotAtAll(t *testing.T) {
	s := newScope(t)
	m, err := infer.NewNetworkModel(s, func(ebb.Scope) (infer.Network, error) { return sumAndProduct{}, nil })
	must(t, err)
	in := []ebb.Tensor{ebb.FromSlice(s, []float32{1, 2}, 2, 1), ebb.FromSlice(s, []float32{3, 4}, 2, 1)}
	sum, dot, echo := s.Full(ebb.Float32, 9, 3, 1), s.Zeros(ebb.Float32), s.Zeros(ebb.Float32, 2, 1)
	gone := s.Zeros(ebb.Float32, 2, 1)
	gone.Release()
	for _, c := range []struct {
		last    ebb.Tensor
		kind    error
		mention string
	}{
		{s.Zeros(ebb.Float32, 1, 1), ebb.ErrShape, "output 2: bad shape: the result is float32[2 1], and the tensor given for it is float32[1 1]"},
		{s.Zeros(ebb.Float32, 2, 2), ebb.ErrShape, "[2 2]"},
		{s.Zeros(ebb.Float32, 2), ebb.ErrShape, "[2]"},
		{s.Zeros(ebb.Int32, 2, 1), ebb.ErrDType, "int32"},
		{s.BroadcastTo(dot, 2, 1), ebb.ErrShape, "broadcast"},
		{gone, ebb.ErrReleased, "output 2"},
	} {
		_, err := m.Run(t.Context(), in, []ebb.Tensor{sum, dot, c.last})
		wantError(t, err, c.kind, c.mention)
	}
	_, err = m.Run(t.Context(), in, []ebb.Tensor{sum})
	wantError(t, err, ebb.ErrShape, "1 output tensors were given for 3")
	_, err = m.Run(t.Context(), []ebb.Tensor{in[0], gone}, []ebb.Tensor{sum, dot, echo})
	wantError(t, err, ebb.ErrReleased, "")
	same(t, "sum after refusals", values(t, sum), []float32{9, 9, 9})

	n, err := m.Run(t.Context(), in, []ebb.Tensor{sum, dot, echo})
	must(t, err)
	equal(t, "rows", n, 2)
	same(t, "outputs", values(t, s.Concat(0, sum, s.Reshape(dot, 1, 1), echo)), []float32{4, 6, 0, 11, 1, 2})

	caller := s.Child()
	results, err := m.Forward(t.Context(), caller, in...)
	must(t, err)
	must(t, m.Close())
	same(t, "a result after the model closed", values(t, results[1]), []float32{11})
	equal(t, "the caller's tensors", caller.Stats().LiveTensors, 3)
	must(t, caller.Close())
	must(t, s.Err())
}

func TestNothingThatATranslatorMakesLeaks(t *testing.T) {
	s := newScope(t)
	var stale infer.Context
	litter := func(c infer.Context) {
		stale = c
		c.Keep(c.Zeros(ebb.Float32, 100))
		c.Child().Ones(ebb.Float32, 100)
		c.Scratch(infer.PerModel, "released", ebb.Int32, 3).Release()
	}
	m, p := newPredictor(t, s, rows{
		encoding: func(c infer.Context, batch []row) {
			litter(c)
			c.Attach(batch[0])
			if batch[0][0] == 1 {
				panic("mine")
			}
		},
		decoding: func(c infer.Context, _ []ebb.Tensor) {
			litter(c)
			equal(t, "attached", c.Attached(), any(input(0)))
		},
	})
	var first infer.Stats
	for i := range 1000 {
		got, err := p.Predict(t.Context(), input(0))
		must(t, err)
		equal(t, "result", got, result(0))
		_, err = p.Predict(t.Context(), input(-1))
		wantError(t, err, errNegative, "")
		func() {
			defer func() { equal(t, "panic", recover(), any("mine")) }()
			_, _ = p.Predict(t.Context(), input(1))
		}()
		if i == 0 {
			first = m.Stats()
		}
	}
	equal(t, "tensors", m.Stats().LiveTensors, first.LiveTensors)
	equal(t, "bytes", m.Stats().LiveBytes, first.LiveBytes)
	wantError(t, stale.Scratch(infer.PerModel, "late", ebb.Int32, 3).Err(), ebb.ErrClosed, "")
	equal(t, "attached afterwards", stale.Attached(), nil)
	must(t, m.Close())
	equal(t, "bytes after Close", s.Stats().LiveBytes, 0)
}

func TestCloseLetsRunningPredictionsFinish(t *testing.T) {
	s := newScope(t)
	started, proceed := make(chan struct{}), make(chan struct{})
	m, p := newPredictor(t, s, rows{encoding: func(_ infer.Context, batch []row) {
		if batch[0][0] == 7 {
			started <- struct{}{}
			<-proceed
		}
	}})
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			if got, err := p.Predict(t.Context(), input(7)); err != nil || got != result(7) {
				t.Errorf("got %v, %v", got, err)
			}
		})
		<-started
	}
	all.Go(func() {
		if err := m.Close(); err != nil {
			t.Error(err)
		}
	})
	var err error
	for err == nil {
		time.Sleep(time.Millisecond)
		_, err = p.Predict(t.Context(), input(0))
	}
	wantError(t, err, ebb.ErrClosed, "the model is closed")
	close(proceed)
	all.Wait()
	equal(t, "bytes", s.Stats().LiveBytes, 0)
	must(t, m.Close())
	p.Close()
}

func TestCancelledPredictionLeavesNothing(t *testing.T) {
	s := newScope(t)
	ctx, cancel := context.WithCancel(t.Context())
	m, p := newPredictor(t, s, rows{encoding: func(c infer.Context, _ []row) {
		if c.Context() == ctx {
			cancel()
		}
	}})
	_, err := p.Predict(t.Context(), input(1))
	must(t, err)
	before := m.Stats().LiveBytes
	for range 2 {
		_, err = p.PredictBatch(ctx, batchOf(100, input))
		wantError(t, err, context.Canceled, "")
	}
	p.Close()
	if after := m.Stats().LiveBytes; after >= before {
		t.Fatalf("%d bytes with the predictor's cache, and %d without", before, after)
	}
	_, err = p.Predict(t.Context(), input(1))
	wantError(t, err, ebb.ErrClosed, "the predictor is closed")

	next, err := infer.NewPredictor(m, rows{})
	must(t, err)
	got, err := next.Predict(t.Context(), input(2))
	must(t, err)
	equal(t, "the next result", got, result(2))
}

func TestPredictionsSharingOutputsRunOneAtATime(t *testing.T) {
	s := newScope(t)
	_, p := newPredictor(t, s, rows{})
	p.SetOutputs(s.Zeros(ebb.Float32, 1, 4))
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			for range 100 {
				if got, err := p.Predict(t.Context(), input(i)); err != nil || got != result(i) {
					t.Errorf("got %v, %v", got, err)
				}
			}
		})
	}
	all.Wait()
}

func TestModelThatCannotBeBuilt(t *testing.T) {
	s, mine := newScope(t), errors.New("mine")
	_, err := infer.NewModel(s, func(s ebb.Scope) (nn.Block, error) { return nn.NewLayerNorm(s, 4), mine })
	wantError(t, err, mine, "")
	_, err = infer.NewModel(s, func(s ebb.Scope) (nn.Block, error) { return nn.NewLayerNorm(s, -4), nil })
	wantError(t, err, ebb.ErrShape, "negative")
	for name, build := range map[string]func() error{
		"no builder": func() error { _, err := infer.NewModel(s, nil); return err },
		"no block": func() error {
			_, err := infer.NewModel(s, func(ebb.Scope) (nn.Block, error) { return nil, nil })
			return err
		},
		"cache":      func() error { _, err := infer.NewModel(s, buildDoubler, infer.WithCacheBytes(-1)); return err },
		"batch size": func() error { _, err := infer.NewModel(s, buildDoubler, infer.WithBatchSize(0)); return err },
		"no model":   func() error { _, err := infer.NewPredictor(nil, rows{}); return err },
	} {
		if build() == nil {
			t.Errorf("%s: no error", name)
		}
	}
	equal(t, "tensors", s.Stats().LiveTensors, 0)
	must(t, s.Err())
}

func TestModelThatWasNeverMade(t *testing.T) {
	for _, m := range []*infer.Model{nil, {}} {
		_, run := m.Run(t.Context(), nil, nil)
		_, forward := m.Forward(t.Context(), newScope(t))
		for _, err := range []error{run, forward, m.Close()} {
			if err == nil || !strings.Contains(err.Error(), "NewModel") {
				t.Errorf("got %v", err)
			}
		}
		equal(t, "the figures", m.Stats(), infer.Stats{})
	}
	equal(t, "a nil error's text", (*infer.BatchError)(nil).Error(), "infer: no input failed")
}

func TestPredictorThatWasNeverMade(t *testing.T) {
	for _, p := range []*infer.Predictor[int, int]{nil, {}} {
		p.SetOutputs(ebb.Tensor{})
		equal(t, "the cache", p.CacheStats(), infer.CacheStats{})
		p.Close()
		_, single := p.Predict(t.Context(), 1)
		_, batch := p.PredictBatch(t.Context(), []int{1})
		_, joined := infer.NewBatcher(p, 0).Predict(t.Context(), 1)
		_, none := (*infer.Batcher[int, int])(nil).PredictBatch(t.Context(), []int{1})
		for _, err := range []error{single, batch, joined, none} {
			if err == nil || !strings.Contains(err.Error(), "NewPredictor") {
				t.Errorf("got %v", err)
			}
		}
	}
}
