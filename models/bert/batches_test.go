package bert_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/safetensors"
)

// admitted returns a context under which each batch is checked as a server would rely on it: it is
// short, and stays within the memory that it asked for. watch is told of each.
func admitted(t *testing.T, s ebb.Scope, watch func(peak, bound int64)) context.Context {
	return infer.WithScheduler(t.Context(), func(ctx context.Context, r infer.Runner, inputs []*infer.Input) error {
		for len(inputs) > 0 {
			n, tokens := 1, inputs[0].Length
			for ; n < len(inputs) && r.Takes(n+1, inputs[0].Length); n++ {
				tokens += inputs[n].Length
			}
			own := s.Child()
			err := r.Run(ctx, own, inputs[:n])
			peak := own.Stats().PeakBytes
			if _ = own.Close(); err != nil {
				return err
			}
			bound, _ := r.Memory(inputs[:n])
			if watch(peak, bound); peak > bound || tokens == 0 || n > 1 && tokens > 512 {
				t.Errorf("%d texts with %d tokens took %d bytes, and Memory says %d", n, tokens, peak, bound)
			}
			inputs = inputs[n:]
		}
		return nil
	})
}

// enlarged gives a small model the proportions of a real one, and more positions than a batch has tokens.
func enlarged(t *testing.T, name string) *hub.Repo {
	const width, inner, heads, positions = 32, 128, 4, 602
	s, dir := ebb.NewScope(), tinyFolder(t, name)
	defer s.Close()
	weights := must(safetensors.Load(s, dir))
	for key, weight := range weights {
		shape := weight.Shape()
		for i, size := range shape {
			shape[i] = max(size, map[int]int{8: width, 12: inner, 24: 2 * inner, 98: positions}[size])
		}
		if strings.Contains(key, "Wqkv") {
			shape[0] = 3 * width
		} else if strings.Contains(key, "relative_attention_bias") {
			shape[1] = heads
		}
		weights[key] = s.Full(ebb.Float32, 0.01, shape...)
	}
	check(t, safetensors.Save(filepath.Join(dir, "model.safetensors"), weights))
	sizes := fmt.Sprintf(`"hidden_size": %d, "intermediate_size": %d, "num_attention_heads": %d`, width, inner, heads)
	if strings.HasPrefix(name, "distilbert") {
		sizes = fmt.Sprintf(`"dim": %d, "hidden_dim": %d, "n_heads": %d`, width, inner, heads)
	}
	return changed(t, dir, files{
		"config.json":           []byte(withKeys(dir, fmt.Sprintf(`%s, "max_position_embeddings": %d`, sizes, positions))),
		"tokenizer_config.json": []byte(strings.Replace(string(must(os.ReadFile(dir+"/tokenizer_config.json"))), ": 96", ": 600", 1)),
	})
}

func TestEveryBatchIsShortAndWithinItsMemory(t *testing.T) {
	var texts []string
	for _, words := range []int{700, 250, 240, 100, 99, 98, 97, 96, 30, 9, 9, 9, 8} {
		texts = append(texts, strings.Repeat("tide ", words))
	}
	texts = append(texts, slices.Repeat([]string{"sea"}, 33)...)
	for _, family := range allFamilies {
		t.Run(family, func(t *testing.T) {
			eachTask(t, family, func(t *testing.T, c taskCase) {
				if c.Task == "pairs" || c.Task == "zero-shot" { // which have the network of "classify"
					return
				}
				repo := enlarged(t, c.Model)
				for _, weights := range []ebb.DType{ebb.Float32, ebb.Int8} {
					s := untracked(t)
					// With no cache, a batch holds its inputs too.
					model := load(t, s, repo, task.WithWeights(weights), infer.WithCacheBytes(0))
					must(c.call(admitted(t, s, func(peak, bound int64) {
						if bound > 6*peak+8<<10 {
							t.Errorf("a batch took %d bytes, and Memory says as much as %d", peak, bound)
						}
					}), model, texts))
					check(t, model.Close())
				}
			})
		})
	}
}

func TestLongTextsTakeProportionalWorkAndFlatMemory(t *testing.T) {
	for _, c := range []taskCase{{Task: "entities"}, {Task: "answer", Texts: []string{"where is the tide"}}} {
		s, repo := ebbtest.Scope(t), tiny("bert/answerer")
		if c.Task == "entities" {
			repo = relabelled(t, "bert", "O", "O", "O", "O", "O") // so that no results build up
		}
		model := load(t, s, repo)
		measure := func(words int) (batches int, heap int64) {
			text := strings.Repeat("tide ", words)
			live := func() int64 {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				return int64(stats.HeapAlloc)
			}
			before := live()
			must(c.call(admitted(t, s, func(_, _ int64) {
				if batches++; batches%30 == 0 {
					heap = max(heap, live()-before)
				}
			}), model, []string{text}))
			return batches, heap
		}
		few, small := measure(15_000)
		many, large := measure(90_000)
		if many > 6*(few+1) || large > small+1<<20 {
			t.Errorf("%s: a text took %d batches and %d bytes, and one six times as long %d and %d", c.Task, few, small, many, large)
		}
	}
}
