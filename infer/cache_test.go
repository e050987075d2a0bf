package infer_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
)

// within returns a function that runs its argument inside a prediction.
func within(t *testing.T, m *infer.Model) func(func(infer.Context)) {
	return func(f func(infer.Context)) {
		p, err := infer.NewPredictor(m, rows{encoding: func(c infer.Context, _ []row) { f(c) }})
		if err == nil {
			defer p.Close()
			_, err = p.Predict(t.Context(), input(0))
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func TestCacheEvictsTheLeastRecentlyUsedIdleEntry(t *testing.T) {
	m, _ := newPredictor(t, newScope(t), rows{}, infer.WithCacheBytes(3<<10))
	run, built := within(t, m), ""
	get := func(c infer.Context, names string) {
		for _, name := range names {
			x := c.Constant(infer.PerModel, string(name), func(s ebb.Scope) ebb.Tensor {
				built += string(name)
				return s.Slice(s.Full(ebb.Float32, float64(name), 1<<16), 0, 0, 256)
			}, 256)
			equal(t, "value", values(t, x)[255], float32(name))
		}
	}
	weights := m.Stats().LiveBytes
	for _, names := range []string{"a", "b", "c", "a", "d", "a", "c", "b"} {
		run(func(c infer.Context) { get(c, names) })
	}
	equal(t, "built", built, "abcdb")
	equal(t, "cache", m.Stats().Cache, infer.CacheStats{Entries: 3, Bytes: 3 << 10, Limit: 3 << 10, Hits: 3, Misses: 5, Evictions: 2})

	// All three are in use, so the fourth lasts only for its prediction.
	built = ""
	run(func(c infer.Context) { get(c, "abcee") })
	run(func(c infer.Context) { get(c, "abc") })
	equal(t, "built", built, "e")
	equal(t, "bytes", m.Stats().LiveBytes, weights+3<<10)
}

func TestNameThatComesBackWithAnotherShape(t *testing.T) {
	m, _ := newPredictor(t, newScope(t), rows{})
	run := within(t, m)
	for i := range 2000 {
		n := 1 + i*7%2000
		run(func(c infer.Context) {
			positions := c.Constant(infer.PerModel, "positions", func(s ebb.Scope) ebb.Tensor { return s.Arange(ebb.Float32, 0, float64(n), 1) }, n)
			scratch := c.Scratch(infer.PerModel, "positions", ebb.Float32, n)
			same(t, "fresh scratch", values(t, scratch), make([]float32, n))
			c.Assign(scratch, positions)
			equal(t, "asked for again", values(t, c.Scratch(infer.PerModel, "positions", ebb.Float32, n))[n-1], float32(n-1))
		})
		if stats := m.Stats().Cache; stats.Entries != 2 || stats.Bytes > 2*2000*4 {
			t.Fatalf("iteration %d: %+v", i, stats)
		}
	}
}

func TestNamesThatNeverRepeatLevelOff(t *testing.T) {
	m, _ := newPredictor(t, newScope(t), rows{})
	run := within(t, m)
	for i := range 5000 {
		run(func(c infer.Context) { c.Scratch(infer.PerModel, strconv.Itoa(i), ebb.Bool, 0) })
	}
	equal(t, "entries", m.Stats().Cache.Entries, 4096)
}

func TestConcurrentPredictionsNeverShareScratch(t *testing.T) {
	m, _ := newPredictor(t, newScope(t), rows{})
	run := within(t, m)
	const n = 8
	var all, filled sync.WaitGroup
	for range 3 {
		filled.Add(n)
		for i := range n {
			all.Go(func() {
				run(func(c infer.Context) {
					x := c.Scratch(infer.PerModel, "x", ebb.Float32)
					_ = ebb.CopyFrom(x, []float32{float32(i)})
					filled.Done()
					filled.Wait()
					if got, err := ebb.Item[float32](x); err != nil || got != float32(i) {
						t.Errorf("prediction %d read %v, %v", i, got, err)
					}
				})
			})
		}
		all.Wait()
	}
	equal(t, "cache", m.Stats().Cache, infer.CacheStats{Entries: n, Bytes: 64 * n, Limit: 64 << 20, Hits: 2 * n, Misses: n})
}

func TestBadRequestsForNamedTensors(t *testing.T) {
	s := newScope(t, ebb.WithBudget(1<<20))
	m, _ := newPredictor(t, s, rows{})
	ones := func(s ebb.Scope) ebb.Tensor { return s.Ones(ebb.Float32, 2) }
	for _, bad := range []struct {
		kind    error
		mention string
		ask     func(infer.Context)
	}{
		{ebb.ErrShape, "negative", func(c infer.Context) { c.Scratch(infer.PerModel, "x", ebb.Float32, -1) }},
		{ebb.ErrDType, "", func(c infer.Context) { c.Scratch(infer.PerModel, "x", 0, 1) }},
		{ebb.ErrOutOfMemory, "4 MiB", func(c infer.Context) { c.Scratch(infer.PerModel, "x", ebb.Float32, 1<<20) }},
		{ebb.ErrShape, `"x" was asked for with shape [3]`, func(c infer.Context) { c.Constant(infer.PerModel, "x", ones, 3) }},
		{ebb.ErrShape, "negative", func(c infer.Context) { c.Constant(infer.PerModel, "x", ones, -2) }},
	} {
		p, err := infer.NewPredictor(m, rows{encoding: func(c infer.Context, _ []row) { bad.ask(c) }})
		must(t, err)
		_, err = p.Predict(t.Context(), input(0))
		wantError(t, err, bad.kind, bad.mention)
		equal(t, "entries", m.Stats().Cache.Entries, 0)
	}
	must(t, m.Close())
}
