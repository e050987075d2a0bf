package llama_test

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/llama"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/safetensors"
)

// A modelCase is what transformers gives for one model: see llama_cases.py and gguf_cases.py in reference.
type modelCase struct {
	Name, Model, Real    string
	File                 string // in testdata/gguf
	Config               map[string]any
	Prompt, Greedy, Beam []int
	Logits               []float32 // after the last three tokens, for every Step-th id
	Step                 int
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func cases() (all []modelCase) {
	for _, folder := range []string{"testdata/", ggufs} {
		var some []modelCase
		all = append(all, *must(&some, json.Unmarshal(must(os.ReadFile(folder+"expected.json")), &some))...)
	}
	return all
}

// tiny returns a family's small model, with some keys of its config.json replaced.
func tiny(t *testing.T, family string, keys map[string]any) *hub.Repo {
	dir, config := t.TempDir(), map[string]any{}
	testkit.Must(t, os.CopyFS(dir, os.DirFS("testdata/"+family)))
	path := filepath.Join(dir, "config.json")
	testkit.Must(t, json.Unmarshal(must(os.ReadFile(path)), &config))
	maps.Copy(config, keys)
	testkit.Must(t, os.WriteFile(path, must(json.Marshal(config)), 0o600))
	return must(hub.Open(t.Context(), dir))
}

func (c modelCase) open(t *testing.T) *hub.Repo {
	if c.File != "" {
		return must(hub.Open(t.Context(), ggufs+c.File))
	} else if c.Real == "" {
		return tiny(t, c.Model, c.Config)
	}
	testmodel.Dir(t, c.Real)
	return must(hub.Open(t.Context(), c.Real))
}

func (c modelCase) checkLogits(t *testing.T, s ebb.Scope, m *llama.Model, within float64) {
	t.Helper()
	logits, vocabulary := must(ebb.ToSlice[float32](m.Forward(s, ebb.FromSlice(s, c.Prompt, 1, -1)))), m.Spec().Vocabulary
	want := c.Logits
	for row := range slices.Chunk(logits[len(logits)-3*vocabulary:], vocabulary) {
		for id := 0; id < vocabulary; id, want = id+c.Step, want[1:] {
			if !(math.Abs(float64(row[id]-want[0])) <= within) {
				t.Fatalf("the logit of %d is %v, want %v", id, row[id], want[0])
			}
		}
	}
}

func TestLogitsAndTokensMatchTransformers(t *testing.T) {
	for _, c := range cases() {
		t.Run(c.Name, func(t *testing.T) {
			s := ebbtest.Scope(t)
			var opts task.Options
			if c.File == blocks || c.File == minimums {
				opts.Weights = ebb.Float32 // since products on blocks round their other side too
			}
			m := must(llama.Load(t.Context(), s, c.open(t), opts))
			defer m.Close()
			c.checkLogits(t, s, m, 1e-3)
			// A longer prompt beside it tries padding, which a window must not count.
			prompts := [][]int{c.Prompt, slices.Concat(c.Prompt, c.Prompt[:5])}
			for search, want := range map[generate.Search][]int{generate.Greedy{}: c.Greedy, generate.Beam{Beams: 3, LengthPenalty: 1}: c.Beam} {
				got := must(generate.Run(t.Context(), s, m, prompts, generate.Options{Search: search, MaxTokens: 16}))
				if !slices.Equal(got[0].Tokens, want) {
					t.Errorf("%T gave %v, want %v", search, got[0].Tokens, want)
				}
			}
		})
	}
}

func TestSixteenBitWeightsStaySo(t *testing.T) {
	for _, family := range []string{"mistral", "qwen2"} {
		s, repo := ebbtest.Scope(t), tiny(t, family, nil)
		m := must(llama.Load(t.Context(), s, repo))
		file := must(os.Stat(filepath.Join(repo.Dir(), "model.safetensors"))).Size()
		if stats := s.Stats(); stats.MappedBytes == 0 || stats.MappedBytes > file || stats.LiveBytes > file/4 {
			t.Errorf("%s: a file of %d bytes became %+v", family, file, stats)
		}
		testkit.Must(t, m.Close())
	}
}

func TestFloat32ModelsHaveTheirCheckpointsNamesAndTrain(t *testing.T) {
	for _, family := range []string{"llama", "mistral", "qwen2", "qwen3"} {
		s, repo := ebbtest.Scope(t), tiny(t, family, nil)
		m := must(llama.Load(t.Context(), s, repo, task.WithWeights(ebb.Float32)))
		got, want := slices.Sorted(maps.Keys(nn.State(m))), slices.Sorted(maps.Keys(must(safetensors.Load(s, repo.Dir()))))
		if !slices.Equal(got, want) {
			t.Errorf("%s: the parameters are %q, want %q", family, got, want)
		}
		o := must(optim.New(s, nn.Parameters(m), optim.SGD{LR: 0.02}))
		ids := ebb.FromSlice(s, cases()[0].Prompt, 1, -1)
		var losses []float32
		for range 10 {
			losses = append(losses, must(ebb.Item[float32](s.Backward(func(s ebb.Scope) ebb.Tensor {
				return nn.CrossEntropy(s, s.Squeeze(m.Forward(s, s.Slice(ids, 1, 0, 39)), 0), s.Slice(s.Squeeze(ids, 0), 0, 1, 40))
			}))))
			testkit.Must(t, o.Step(s))
		}
		if !(losses[9] < 0.9*losses[0]) {
			t.Errorf("%s: the losses are %v", family, losses)
		}
		o.Close()
		testkit.Must(t, m.Close())
	}
}

func TestMemoryBoundsAGeneration(t *testing.T) {
	for _, c := range cases() {
		t.Run(c.Name, func(t *testing.T) {
			s := ebbtest.Scope(t)
			m := must(llama.Load(t.Context(), s, c.open(t)))
			defer m.Close()
			prompts, opts := [][]int{slices.Repeat(c.Prompt, 3)}, generate.Options{Search: generate.Greedy{}, MaxTokens: 4}
			request := s.Child(ebb.WithBudget(must(generate.Memory(m, prompts, opts))))
			defer request.Close()
			if _, err := generate.Run(t.Context(), request, m, prompts, opts); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestFaultyConfigs(t *testing.T) {
	for _, c := range []struct {
		family, keys, want string
		unsupported        bool
	}{
		{"llama", `{"rope_parameters": {"rope_type": "longrope"}}`, `"longrope"`, true},
		{"llama", `{"rope_scaling": {"type": "yarn", "factor": 2, "mscale": 1}}`, "mscale", true},
		{"llama", `{"rope_scaling": {"type": "linear"}}`, "above 0", false},
		{"llama", `{"rope_scaling": {"rope_type": "llama3", "factor": 8}}`, "low_freq_factor", false},
		{"llama", `{"partial_rotary_factor": 0.5}`, "partial_rotary_factor", true},
		{"llama", `{"sliding_window": 8}`, "sliding_window", true},
		{"llama", `{"architectures": ["LlamaForSequenceClassification"]}`, "not a language model", true},
		{"llama", `{"num_key_value_heads": 3}`, "not a multiple of num_key_value_heads", false},
		{"llama", `{"mlp_bias": false}`, "down_proj.bias", false},
		{"llama", `{"num_hidden_layers": 1}`, "too few layers", false},
		{"mistral", `{"sliding_window": 0}`, "at least 1", false},
		{"qwen2", `{"layer_types": ["full_attention"]}`, "each of the 2 layers", true},
		{"qwen3", `{"head_dim": 7}`, "even", false},
	} {
		var keys map[string]any
		testkit.Must(t, json.Unmarshal([]byte(c.keys), &keys))
		_, err := llama.Load(t.Context(), ebbtest.Scope(t), tiny(t, c.family, keys))
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, errors.ErrUnsupported) != c.unsupported {
			t.Errorf("%s with %s: got %v, want an error with %q", c.family, c.keys, err, c.want)
		}
	}
}
