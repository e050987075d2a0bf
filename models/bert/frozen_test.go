package bert_test

import (
	"errors"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/lora"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

func TestAFrozenEncoderTrainsAndSavesAnAdapter(t *testing.T) {
	s := ebbtest.Scope(t)
	ids := ebb.FromSlice(s, []int{2, 7, 9, 11, 3}, 1, 5)
	// trained returns the states of the model that is saved after one step.
	trained := func(e *bert.Encoder) ebb.Tensor {
		adapter := must(lora.New(s, e, lora.Config{Rank: 2}))
		opt, dir := must(optim.New(s, nn.Parameters(adapter), optim.SGD{LR: 1})), t.TempDir()
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Mean(s.Exp(e.Forward(s, ids))) })
		testkit.Must(t, errors.Join(opt.Step(s), adapter.SaveMerged(t.Context(), dir)))
		return must(bert.LoadEncoder(t.Context(), s, open(t, dir))).Forward(s, ids)
	}
	distance := func(a, b ebb.Tensor) float32 { return must(ebb.Item[float32](s.Max(s.Abs(s.Sub(a, b))))) }
	plain := must(bert.LoadEncoder(t.Context(), s, open(t, tinyEmbedder)))
	frozen := must(bert.LoadEncoder(t.Context(), s, open(t, tinyEmbedder), task.Frozen()))
	if _, err := optim.New(s, nn.Parameters(frozen), optim.SGD{LR: 1}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("an optimizer of its own weights gives %v", err)
	}
	before, want := plain.Forward(s, ids), trained(plain)
	if moved, apart := distance(before, want), distance(trained(frozen), want); moved < 1e-3 || !(apart < 1e-5) {
		t.Errorf("the step moved the states by %v, and the frozen model's differ by %v", moved, apart)
	}
}
