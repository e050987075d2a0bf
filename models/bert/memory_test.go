package bert_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/models/bert"
)

// untracked returns a scope whose operations allocate nothing for tracking.
func untracked(t *testing.T) ebb.Scope {
	s := ebb.NewScope()
	t.Cleanup(func() {
		if _ = s.Close(); ebb.ReadStats().LiveTensors != 0 {
			t.Errorf("tensors are left: %+v", ebb.ReadStats())
		}
	})
	return s
}

func TestWarmRunIntoAnOutputAllocatesNothing(t *testing.T) {
	embedder := func(repo func(*testing.T, string) *hub.Repo, name string) func(*testing.T, ebb.Scope) *infer.Model {
		return func(t *testing.T, s ebb.Scope) *infer.Model {
			return must(bert.LoadEmbedder(t.Context(), s, repo(t, name))).Model
		}
	}
	for name, load := range map[string]func(*testing.T, ebb.Scope) *infer.Model{
		"tiny":   embedder(open, tinyEmbedder),
		"MiniLM": embedder(openReal, miniLM),
		"reranker": func(t *testing.T, s ebb.Scope) *infer.Model {
			return must(bert.LoadReranker(t.Context(), s, open(t, tinyReranker))).Model
		},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "MiniLM" && withoutAssembly() {
				t.Skip("so many runs of a real model are too slow without assembly")
			}
			s := untracked(t)
			model := load(t, s)
			for _, batch := range []int{1, 14} { // the last runs in parts
				checkWarmRun(t, s, model, batch)
			}
		})
	}
}

func checkWarmRun(t *testing.T, s ebb.Scope, model *infer.Model, batch int) {
	const time = 40
	ctx, g := t.Context(), ebb.NewGenerator(1)
	mask := s.Less(s.Arange(ebb.Int64, 0, time, 1), s.RandInt(g, ebb.Int64, time-4, time, batch, 1))
	inputs := []ebb.Tensor{s.RandInt(g, ebb.Int64, 0, 100, batch, time), mask, s.Zeros(ebb.Int64, batch, time)}
	before := ebb.ReadStats()
	fresh := must(model.Forward(ctx, s, inputs...))[0]
	copiedByLayers := ebb.ReadStats().CopiedBytes - before.CopiedBytes

	address := func(x ebb.Tensor) (first *float32) {
		check(t, ebb.With(x, func(v []float32) { first = &v[0] }))
		return first
	}
	outputs := []ebb.Tensor{s.ZerosLike(fresh)}
	at := address(outputs[0])
	run := func() { must(model.Run(ctx, inputs, outputs)) }
	for range 3 {
		run()
	}
	var runs int64
	before = ebb.ReadStats()
	allocations := testalloc.PerRun(20, func() {
		runs++
		run()
	})
	after := ebb.ReadStats()
	if address(outputs[0]) != at || !slices.Equal(values(outputs[0]), values(fresh)) {
		t.Errorf("batch %d: the output moved, or is wrong", batch)
	}
	if after.CopiedBytes-before.CopiedBytes != runs*copiedByLayers || after.LiveBytes != before.LiveBytes {
		t.Errorf("batch %d: %+v became %+v, and the layers copy %d bytes a run", batch, before, after, copiedByLayers)
	}
	// The race detector's memory is on the Go heap.
	if !testalloc.UnderRace() && (allocations > 0 || after.SystemBytes != before.SystemBytes) {
		t.Errorf("batch %d: %v Go allocations, and %d bytes from the system", batch, allocations, after.SystemBytes-before.SystemBytes)
	}
}

func TestBatchSizeDoesNotRaiseThePeak(t *testing.T) {
	peak := func(batch int) int64 {
		s := ebbtest.Scope(t)
		e := must(bert.LoadEmbedder(t.Context(), s, open(t, tinyEmbedder), infer.WithBatchSize(batch)))
		defer e.Close()
		must(e.PredictBatch(t.Context(), slices.Repeat(expected().Texts[3:4], batch)))
		return s.Stats().PeakBytes - e.CacheStats().Bytes
	}
	if small, large := peak(8), peak(64); large > small*5/4 {
		t.Errorf("beside the inputs, 8 texts take %d bytes and 64 take %d", small, large)
	}
}

func TestInputsOfManyLengthsLevelOff(t *testing.T) {
	s, rng := untracked(t), rand.New(rand.NewPCG(1, 2))
	e := must(bert.LoadEmbedder(t.Context(), s, open(t, tinyEmbedder)))
	var early ebb.Stats
	for i := range 2000 {
		must(e.Predict(t.Context(), strings.Repeat("tide ", rng.IntN(140))))
		if i == 499 {
			early = ebb.ReadStats()
		}
	}
	late := ebb.ReadStats()
	if late.LiveBytes != early.LiveBytes || late.LiveTensors != early.LiveTensors || !testalloc.UnderRace() && late.SystemBytes != early.SystemBytes {
		t.Errorf("after 500 inputs %+v, and after 2,000 %+v", early, late)
	}
}

func TestMemoryBoundsThePeak(t *testing.T) {
	for _, c := range expected().Embedders {
		t.Run(c.Name, func(t *testing.T) {
			s := untracked(t)
			e := must(bert.LoadEmbedder(t.Context(), s, c.open(t, tinyEmbedder)))
			for _, shape := range [][2]int{{1, 1}, {1, e.MaxTokens}, {3, e.MaxTokens}, {32, 5}, {32, 17}, {600, 1}} {
				texts, tokens := shape[0], min(shape[1], e.MaxTokens)
				pool := s.Child()
				p := must(infer.NewPredictor(e.Model, fixedShape{tokens}, infer.WithReservations(pool), infer.WithBatchSize(texts)))
				must(p.PredictBatch(t.Context(), make([]int, texts)))
				peak, bound := pool.Stats().PeakBytes, e.Memory(texts, tokens)
				if p.Close(); peak > bound || bound > 6*peak+8<<10 {
					t.Errorf("%d texts of %d tokens took %d bytes, and Memory says %d", texts, tokens, peak, bound)
				}
			}
		})
	}
}

// fixedShape gives the model batches of zeros, with padding in the first text.
type fixedShape struct {
	tokens int
}

func (fixedShape) Memory([]int) int64 { return 1 << 28 }

func (f fixedShape) Encode(c infer.Context, batch []int) ([]ebb.Tensor, error) {
	mask := slices.Repeat([]int64{1}, len(batch)*f.tokens)
	mask[f.tokens-1] = 0
	return c.Tensors(c.Scratch(infer.PerPredictor, "ids", ebb.Int64, len(batch), f.tokens), ebb.Borrow(c.Scope, mask, len(batch), f.tokens)), nil
}

func (fixedShape) Decode(infer.Context, []int, []ebb.Tensor, []int) error { return nil }
