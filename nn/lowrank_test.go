package nn_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
)

func TestALowRankUpdateIsAddedToTheResult(t *testing.T) {
	s := testkit.Scope(t)
	l := &nn.Linear{Weight: ebb.FromSlice(s, []float32{1, 0, 0, 1}, 2, 2)}
	l.Adapter = &nn.LowRank{A: ebb.FromSlice(s, []float32{1, 2}, 1, 2), B: ebb.FromSlice(s, []float32{3, 4}, 2, 1), Scale: 0.5}
	testkit.WantValues[float32](t, l.Forward(s, ebb.FromSlice(s, []float32{2, 4}, 1, 2)), 17, 24)

	model := map[string]any{"net": nn.Sequential{nn.Flatten{}, l}, "tied": l}
	if names := slices.Sorted(maps.Keys(maps.Collect(nn.Find[nn.Linear](model)))); !slices.Equal(names, []string{"net.1", "tied"}) {
		t.Errorf("the layers are %q", names)
	}
}

func TestChunkedCrossEntropyHoldsFewOfTheLogits(t *testing.T) {
	const batch, time, width, classes = 4, 400, 4, 1000
	s, g := testkit.Scope(t), ebb.NewGenerator(1)
	head, hidden := nn.NewLinear(s, g, width, classes), s.Normal(g, ebb.Float32, 0, 1, batch, time, width).RequireGrad()
	labels := s.MaskedFill(s.RandInt(g, ebb.Int64, 0, classes, batch, time), s.Bernoulli(g, 0.2, batch, time), nn.IgnoreLabel)
	run := func(loss func(ebb.Scope) ebb.Tensor) (results ebb.Tensor, peak int64) {
		s.ZeroGrad(hidden, head.Weight)
		child := s.Child()
		value := child.Backward(loss)
		return s.Concat(0, s.Reshape(value, 1), s.Reshape(hidden.Grad(), -1), s.Reshape(head.Weight.Grad(), -1)), child.Stats().PeakBytes
	}
	want, _ := run(func(s ebb.Scope) ebb.Tensor { return nn.CrossEntropy(s, head.Forward(s, hidden), labels) })
	got, peak := run(func(s ebb.Scope) ebb.Tensor { return nn.ChunkedCrossEntropy(s, head.Forward, hidden, labels) })
	if off, err := ebb.Item[float32](s.Max(s.Div(s.Abs(s.Sub(got, want)), s.AddScalar(s.Abs(want), 1e-3)))); err != nil || !(off < 1e-4) {
		t.Errorf("the loss and gradients differ by %v, %v", off, err)
	}
	if all := int64(batch * time * classes * 4); peak > all/5 {
		t.Errorf("the peak is %d bytes, and all the logits take %d", peak, all)
	}

	child := s.Child()
	testkit.WantError(t, nn.ChunkedCrossEntropy(child, head.Forward, hidden, child.Full(ebb.Int64, nn.IgnoreLabel, batch, time)).Err(), ebb.ErrIndex, "no position")
	testkit.WantError(t, nn.ChunkedCrossEntropy(child, head.Forward, hidden, child.Zeros(ebb.Int64, batch)).Err(), ebb.ErrShape)
	testkit.WantError(t, nn.ChunkedCrossEntropy(child, head.Forward, hidden, child.Full(ebb.Int64, classes, batch, time)).Err(), ebb.ErrIndex)
}
