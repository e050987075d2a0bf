// These tests count bytes on one goroutine, and the race detector would make them
// twenty times slower.

//go:build !race

package generate_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/safetensors"
)

var memoryCases = flag.Int("cases", 10, "the number of random models whose memory is checked")

func TestOnlyPagesGrowOverAThousandTokens(t *testing.T) {
	const length = 1010
	m, prompts := endless{tiny(t)}, somePrompts[:1]
	eachSearch(t, func(t *testing.T, search generate.Search) {
		s := newScope(t)
		var held []int64
		results, err := generate.Run(t.Context(), s, watched{m, func() { held = append(held, s.Stats().LiveBytes) }}, prompts,
			generate.Options{Search: search, MaxTokens: length})
		if must(t, err); len(results[0].Tokens) != length {
			t.Fatalf("got %d tokens", len(results[0].Tokens))
		}
		checkClean(t, s)
		slotBytes, copies, candidates := m.Spec().CacheBytes, int64(1), int64(0)
		switch search := search.(type) {
		case generate.Beam:
			copies = int64(search.Beams)
		case generate.Contrastive:
			slotBytes, candidates = slotBytes+4*int64(m.Spec().Width), int64(search.TopK)
		}
		for step := 1; step < len(held); step++ {
			const inputBytes = 256
			read := int64(len(prompts[0]) + step - 1)
			if most := copies*(read+pageSlots+candidates)*slotBytes + inputBytes; held[step] < read*slotBytes || held[step] > most {
				t.Fatalf("step %d holds %d bytes, for %d slots of %d", step, held[step], read, slotBytes)
			}
		}
	})
}

func TestStepsDoNotCopyTheCache(t *testing.T) {
	const length = 150
	m := endless{randomModel(t, 4, 64, 50)}
	slotBytes := m.Spec().CacheBytes
	for search, limit := range map[generate.Search]int64{
		generate.Greedy{}: 2,
		// A beam that shares its last page with another copies that page.
		generate.Beam{Beams: 4}: 4*2 + 3*pageSlots,
		// Each candidate is written, and the winner is moved.
		generate.Contrastive{TopK: 4, PenaltyAlpha: 0.6}: 4*2 + 2,
	} {
		s := newScope(t)
		_, err := generate.Run(t.Context(), s, m, [][]int{{1}}, generate.Options{Search: search, MaxTokens: length})
		must(t, err)
		if copied := s.Stats().CopiedBytes; copied > limit*length*slotBytes {
			t.Errorf("%T copied %.1f slots a token, want at most %d", search, float64(copied)/float64(length*slotBytes), limit)
		}
	}
}

func TestContrastiveCandidatesShareOneCache(t *testing.T) {
	m, prompts := endless{randomModel(t, 12, 16, 50)}, [][]int{{1, 2, 3}}
	peak := func(search generate.Search) int64 {
		s := newScope(t)
		_, err := generate.Run(t.Context(), s, m, prompts, generate.Options{Search: search, MaxTokens: 120})
		must(t, err)
		return s.Stats().PeakBytes
	}
	if greedy, contrastive := peak(generate.Greedy{}), peak(generate.Contrastive{TopK: 8, PenaltyAlpha: 0.6}); contrastive > greedy*5/4 {
		t.Errorf("8 candidates peak at %d bytes, and greedy search at %d", contrastive, greedy)
	}
}

func TestMemoryIsEnoughAndNotFarMore(t *testing.T) {
	models := map[string]generate.Model{
		"tiny":    tiny(t),
		"int8":    load(t, filepath.Join(fixtures, "tiny"), gpt2.WithWeights(ebb.Int8)),
		"shallow": randomModel(t, 1, 64, 40),
		"deep":    randomModel(t, 80, 8, 40),
		"wordy":   randomModel(t, 2, 8, 5000),
	}
	long := slices.Repeat([]int{3}, 30)
	eachSearch(t, func(t *testing.T, search generate.Search) {
		for name, m := range models {
			m := endless{m}
			for _, prompts := range [][][]int{{{1}}, {long}, {long[:9], {2}, long[:3]}} {
				for _, length := range []int{1, 3, 12} {
					opts := generate.Options{Search: search, MaxTokens: length}
					estimate, err := generate.Memory(m, prompts, opts)
					must(t, err)
					// With no budget the caches take all the spare capacity that they want.
					s := ebb.NewScope()
					_, err = generate.Run(t.Context(), s, m, prompts, opts)
					peak := s.Stats().PeakBytes
					must(t, errors.Join(err, s.Close()))
					if peak > estimate || estimate > 4*peak+4096*int64(len(prompts)) && length > 1 {
						t.Errorf("%s, %d prompts of up to %d, and %d tokens: the peak is %d and the estimate %d",
							name, len(prompts), len(prompts[0]), length, peak, estimate)
					}
				}
			}
		}
	})
}

// A busy model has more operations in each layer, as one with rotary positions does.
type busy struct {
	generate.Model
	extra int
}

func (m busy) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	past := in.Past
	in.Past = func(s ebb.Scope, layer int, keys, values ebb.Tensor) (ebb.Tensor, ebb.Tensor) {
		s.Tidy(func(s ebb.Scope) ebb.Tensor {
			x := s.Zeros(ebb.Float32)
			for range m.extra {
				x = s.Neg(x)
			}
			return ebb.Tensor{}
		})
		return past(s, layer, keys, values)
	}
	return m.Model.Hidden(s, generate.Input{IDs: in.IDs, Positions: in.Positions, Mask: in.Mask, Past: in.Past})
}

// A deep model's queue runs before a step ends, at a place that depends on its depth, and on
// the number of operations in a layer.
func TestMemoryIsEnoughAtAnyDepth(t *testing.T) {
	type shape struct{ layers, width, extra, rows, prompt, tokens int }
	shapes := []shape{{30, 64, 24, 1, 14, 20}}
	random := rand.New(rand.NewPCG(1, 2))
	for range *memoryCases {
		shapes = append(shapes, shape{1 + random.IntN(1<<(1+random.IntN(8))), 2 << random.IntN(6), random.IntN(1 << random.IntN(7)), 1 + random.IntN(3), 1 + random.IntN(1<<random.IntN(8)), 1 + random.IntN(12)})
	}
	searches := []generate.Search{
		generate.Greedy{}, generate.Sample{Temperature: 1, TopP: 0.9},
		generate.Beam{Beams: 3}, generate.Contrastive{TopK: 5, PenaltyAlpha: 0.6},
	}
	for i, c := range shapes {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			m, opts := endless{busy{randomModel(t, c.layers, c.width, 40), c.extra}}, generate.Options{Search: searches[i%len(searches)], MaxTokens: c.tokens}
			var prompts [][]int
			for row := range c.rows {
				prompts = append(prompts, slices.Repeat([]int{3}, max(c.prompt-row, 1)))
			}
			estimate, err := generate.Memory(m, prompts, opts)
			must(t, err)
			// A budget changes when the queue runs, and how far the caches grow ahead.
			for _, budget := range []int64{estimate, 100 * estimate} {
				s := newScope(t, ebb.WithBudget(budget))
				if _, err := generate.Run(t.Context(), s, m, prompts, opts); err != nil || s.Stats().PeakBytes > estimate {
					t.Errorf("%T under %d bytes: the peak is %d, the estimate %d, and the error %v", opts.Search, budget, s.Stats().PeakBytes, estimate, err)
				}
			}
		})
	}
}

// randomModel returns a GPT-2 of the given sizes, with a context of 512.
func randomModel(t *testing.T, layers, width, vocabulary int) generate.Model {
	s, random, dir := newScope(t), ebb.NewGenerator(1), t.TempDir()
	weights := map[string]ebb.Tensor{}
	add := func(name string, shape ...int) {
		weights[name+".weight"] = s.Normal(random, ebb.Float32, 0, 0.3, shape...)
		weights[name+".bias"] = s.Normal(random, ebb.Float32, 0, 0.3, shape[len(shape)-1])
	}
	add("wte", vocabulary, width)
	add("wpe", 512, width)
	add("ln_f", width)
	for i := range layers {
		h := fmt.Sprintf("h.%d.", i)
		add(h+"ln_1", width)
		add(h+"attn.c_attn", width, 3*width)
		add(h+"attn.c_proj", width, width)
		add(h+"ln_2", width)
		add(h+"mlp.c_fc", width, 4*width)
		add(h+"mlp.c_proj", 4*width, width)
	}
	must(t, safetensors.Save(filepath.Join(dir, "model.safetensors"), weights))
	config := fmt.Appendf(nil, `{"model_type": "gpt2", "n_positions": 512, "n_head": 2, "n_layer": %d, "n_embd": %d, "vocab_size": %d}`,
		layers, width, vocabulary)
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	return load(t, dir)
}
