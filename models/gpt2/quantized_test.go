package gpt2_test

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/test/resident"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/safetensors"
	"github.com/ebbml/ebb/tokenizer"
)

var narrowTypes = []ebb.DType{ebb.Float16, ebb.Int8}

func TestNarrowLogitsAreNearThoseOfTransformers(t *testing.T) {
	for _, c := range readJSON[[]logitsCase](t, "testdata/logits_tiny.json") {
		dir := copyModel(t, filepath.Join("testdata", c.Model), c.Config)
		// These logits span about 13, from random weights that magnify each rounding.
		t.Run("float16", func(t *testing.T) { c.check(t, dir, 0.02, gpt2.WithWeights(ebb.Float16)) })
		t.Run("int8", func(t *testing.T) { c.check(t, dir, 0.35, gpt2.WithWeights(ebb.Int8)) })
	}
}

// Pruning leaves columns with no range to scale by.
func TestInt8KeepsConstantFeatures(t *testing.T) {
	s, dir := ebbtest.Scope(t), copyModel(t, tiny, nil)
	weights, err := safetensors.Load(s, tiny)
	must(t, err)
	table := weights["transformer.wte.weight"]
	s.Fill(s.Select(weights["transformer.h.0.mlp.c_fc.weight"], 1, 3), 0)
	s.Fill(s.Select(table, 1, 2), 0.25)
	s.Fill(s.Select(table, 1, 5), 1)
	s.Fill(s.Select(s.Select(table, 1, 5), 0, 7), 1+3*0x1p-23)
	must(t, safetensors.Save(filepath.Join(dir, "model.safetensors"), weights))

	full, narrow := load(t, s, dir), load(t, s, dir, gpt2.WithWeights(ebb.Int8))
	ids := ebb.FromSlice(s, []int{7, 39, 72}, 1, -1)
	if worst := values(t, s.Max(s.Abs(s.Sub(full.Forward(s, ids), narrow.Forward(s, ids)))))[0]; !(worst < 0.35) {
		t.Errorf("the logits are off by %v", worst)
	}
	must(t, errors.Join(full.Close(), narrow.Close()))
}

func perplexity(t *testing.T, s ebb.Scope, m *gpt2.Model, text []int) float64 {
	loss := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		logits := m.Forward(s, ebb.FromSlice(s, text[:len(text)-1], 1, -1))
		return nn.CrossEntropy(s, s.Squeeze(logits, 0), ebb.FromSlice(s, text[1:], -1))
	})
	return math.Exp(float64(values(t, loss)[0]))
}

func TestNarrowWeightsKeepPerplexityAndLeaveTheFile(t *testing.T) {
	dir, s := testmodel.Dir(t, "openai-community/gpt2"), ebbtest.Scope(t)
	tok, err := tokenizer.Load(filepath.Join(dir, "tokenizer.json"))
	must(t, err)
	prose, err := os.ReadFile("testdata/harbour.txt")
	must(t, err)
	text, err := tok.Encode(string(prose))
	must(t, err)

	full := load(t, s, dir)
	want := perplexity(t, s, full, text)
	must(t, full.Close())
	const parameters = 124.44e6
	for _, dt := range narrowTypes {
		before, _ := resident.Bytes()
		m := load(t, s, dir, gpt2.WithWeights(dt))
		limit := int64(1.05 * parameters * float64(dt.Size()))
		if stats := s.Stats(); stats.MappedBytes != 0 || stats.LiveBytes > limit {
			t.Errorf("%v: the model holds %+v", dt, stats)
		}
		if after, err := resident.Bytes(); runtime.GOOS == "linux" && (err != nil || after-before > limit+32<<20) {
			t.Errorf("%v: resident size went from %d to %d, with error %v", dt, before, after, err)
		}
		got := perplexity(t, s, m, text)
		if t.Logf("%v: perplexity is %.3f against %.3f", dt, got, want); !(math.Abs(got/want-1) < 0.01) {
			t.Errorf("%v: that is not within 1%%", dt)
		}
		must(t, m.Close())
	}
}

func TestNarrowModelsRefuseTrainingAndSaving(t *testing.T) {
	for _, dt := range narrowTypes {
		s, dir := ebbtest.Scope(t), t.TempDir()
		m := load(t, s, tiny, gpt2.WithWeights(dt))
		_, optimErr := optim.New(s, nn.Parameters(m), optim.SGD{})
		for name, err := range map[string]error{
			"Save":      m.Save(t.Context(), filepath.Join(dir, "model")),
			"nn.Save":   nn.Save(filepath.Join(dir, "state.safetensors"), m),
			"optim.New": optimErr,
		} {
			if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "without WithWeights") {
				t.Errorf("%v: %s gave %v", dt, name, err)
			}
		}
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%v: saving left %v", dt, left)
		}
	}
}

func TestBadNarrowLoadsLeaveNothing(t *testing.T) {
	for name, c := range map[string]struct {
		weights ebb.DType
		config  map[string]any
		budget  int64
		want    error
		says    string
	}{
		"another type":    {ebb.BFloat16, nil, 1 << 20, ebb.ErrDType, "Q8_0 or Q4_0, not bfloat16"},
		"a small budget":  {ebb.Int8, nil, 8 << 10, ebb.ErrOutOfMemory, "budget"},
		"a wrong table":   {ebb.Int8, map[string]any{"vocab_size": 9}, 1 << 20, ebb.ErrShape, "wte.weight"},
		"a wrong layer":   {ebb.Float16, map[string]any{"n_inner": 9}, 1 << 20, ebb.ErrShape, "h.0.mlp.c_fc.weight"},
		"too many layers": {ebb.Int8, map[string]any{"n_layer": 3}, 1 << 20, nil, "h.2.ln_1.weight is missing"},
	} {
		s := ebbtest.Scope(t).Child(ebb.WithBudget(c.budget))
		_, err := tryLoad(t, s, copyModel(t, tiny, c.config), gpt2.WithWeights(c.weights))
		if err == nil || c.want != nil && !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) || s.Stats().LiveTensors != 0 {
			t.Errorf("%s: got %v and %d tensors", name, err, s.Stats().LiveTensors)
		}
	}
}
