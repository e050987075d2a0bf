package gpu_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/llama"
	"github.com/ebbml/ebb/models/task"
)

// An endless model has no end token, and no settings of its own.
type endless struct{ generate.Model }

func (m endless) Spec() generate.Spec {
	spec := m.Model.Spec()
	spec.EndTokens, spec.Settings, spec.Context = nil, generate.Settings{}, max(spec.Context, 256)
	return spec
}

func loadDecoder(t *testing.T, s ebb.Scope, path string, opts ...task.Option) (m generate.Model) {
	t.Helper()
	var err error
	if strings.HasPrefix(path, "gpt2") {
		m, err = models.LoadGenerator(t.Context(), s, openFixture(t, path), opts...)
	} else {
		m, err = llama.Load(t.Context(), s, openFixture(t, path), opts...)
	}
	testkit.Must(t, err)
	return m
}

const tinyLlama, tinyGPT2 = "llama/testdata/llama", "gpt2/testdata/tiny"

var tinyPrompts = [][]int{{3, 1, 4, 1, 5, 9, 2, 6}, {7}}

func TestEveryDecoderWritesTheSameText(t *testing.T) {
	const gguf = "llama/testdata/gguf/"
	for _, c := range []struct {
		path   string
		opt    task.Option
		search generate.Search
	}{
		{path: tinyLlama}, {path: "llama/testdata/mistral"}, {path: "llama/testdata/qwen2"}, {path: "llama/testdata/qwen3"},
		{path: gguf + "llama3.gguf"}, {path: gguf + "blocks.gguf"}, {path: gguf + "minimums.gguf"},
		{path: tinyLlama, opt: task.WithWeights(ebb.Int8)}, {path: tinyGPT2, opt: task.WithWeights(ebb.Q4_0)},
		{path: tinyGPT2}, {path: tinyGPT2, opt: task.WithWeights(ebb.Float16)},
		{path: tinyLlama, search: generate.Sample{Temperature: 0.8, TopK: 20, TopP: 0.9, Seed: 1}},
		{path: tinyLlama, search: generate.Beam{Beams: 3, LengthPenalty: 1}},
		{path: tinyLlama, search: generate.Contrastive{TopK: 3, PenaltyAlpha: 0.6}},
	} {
		t.Run(c.path, func(t *testing.T) {
			wantLikeCPU(t, func(s ebb.Scope) any {
				m, opts := endless{loadDecoder(t, s, c.path, c.opt)}, generate.Options{MaxTokens: 6, Search: c.search}
				budget, err := generate.Memory(m, tinyPrompts, opts)
				testkit.Must(t, err)
				results, err := generate.Run(t.Context(), s.Child(ebb.WithBudget(budget)), m, tinyPrompts, opts)
				testkit.Must(t, err)
				return results
			})
		})
	}
}

func TestADecodingStepIsOneTripInFlatMemory(t *testing.T) {
	d, s := gputest.Device(t), gputest.Scope(t)
	m := endless{loadDecoder(t, s, tinyLlama)}
	for search, download := range map[generate.Search]int{generate.Greedy{}: 8, generate.Sample{Temperature: 1}: 4 * m.Spec().Vocabulary} {
		var before gpu.Counters
		var live []int64
		// The text passes into a second page.
		_, err := generate.Run(t.Context(), s, m, tinyPrompts[:1], generate.Options{MaxTokens: 50, Search: search, Stream: func(int, int) error {
			now := d.Counters()
			if live != nil && (now.Submissions != before.Submissions+1 || now.Waits != before.Waits+1 || now.DownloadedBytes != before.DownloadedBytes+int64(download)) {
				t.Errorf("step %d of %T went from %+v to %+v", len(live), search, before, now)
			}
			before, live = now, append(live, s.Stats().LiveBytes)
			return nil
		}})
		testkit.Must(t, err)
		if levels := slices.Compact(live); len(levels) != 2 {
			t.Errorf("the live bytes of %T were %v, and should rise only for the new page", search, levels)
		}
	}
}

// A scheduler must fetch all the logits if one request of a step changes them.
func TestRequestsThatAdjustTheLogitsShareStepsWithOthers(t *testing.T) {
	wantLikeCPU(t, func(s ebb.Scope) any {
		scheduler, err := generate.NewScheduler(s, endless{loadDecoder(t, s, tinyLlama)}, generate.SchedulerOptions{})
		testkit.Must(t, err)
		defer scheduler.Close()
		var started []*generate.Sequence
		for i, r := range []generate.Request{
			{}, {Bias: map[int]float64{2: 50}}, {RepetitionPenalty: 100}, {FrequencyPenalty: -50}, {PresencePenalty: -50}, {LogProbs: true},
			{Hook: func(_ []int, logits []float32) error { logits[5] = 100; return nil }},
		} {
			r.Prompt, r.MaxTokens = tinyPrompts[0], 4+i
			q, err := scheduler.Start(t.Context(), r)
			testkit.Must(t, err)
			started = append(started, q)
		}
		var tokens []generate.Token
		for _, q := range started {
			for token, err := range q.Tokens() {
				testkit.Must(t, err)
				tokens = append(tokens, token)
			}
		}
		return tokens
	})
}

// A damaged model has one logit replaced.
type damaged struct {
	generate.Model
	logit float64
}

func (m damaged) Head(s ebb.Scope, hidden ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		logits := m.Model.Head(s, hidden)
		s.Fill(s.Select(logits, -1, 3), m.logit)
		return logits
	})
}

func TestGreedySearchRefusesLogitsThatAreNotFinite(t *testing.T) {
	s := gputest.Scope(t)
	m := endless{loadDecoder(t, s, tinyLlama)}
	for _, logit := range []float64{math.NaN(), math.Inf(1)} {
		_, err := generate.Run(t.Context(), s, damaged{m, logit}, tinyPrompts, generate.Options{MaxTokens: 2})
		if err == nil || errors.Is(err, ebb.ErrDevice) || !strings.Contains(err.Error(), "NaN or infinite") {
			t.Errorf("a logit of %v gave %v", logit, err)
		}
	}
}
