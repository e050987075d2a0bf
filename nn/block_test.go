package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/nn"
)

func TestDropout(t *testing.T) {
	s := ebbtest.Scope(t)
	const n = 20000
	x, d := s.Ones(ebb.Float32, n).RequireGrad(), nn.NewDropout(ebb.NewGenerator(1), 0.75)
	// A checkpoint has to draw the same mask again.
	for _, b := range []nn.Block{d, nn.Checkpointed{Block: d}} {
		var y ebb.Tensor
		s.ZeroGrad(x)
		s.Backward(func(s ebb.Scope) ebb.Tensor {
			y = s.Keep(b.Forward(s, x))
			return s.Sum(y)
		})
		kept := slices.DeleteFunc(values(t, s, y), func(v float64) bool { return v == 0 })
		if share := float64(len(kept)) / n; math.Abs(share-0.25) > 0.01 || slices.Min(kept) != 4 || slices.Max(kept) != 4 {
			t.Errorf("%v of the elements were kept, as %v to %v; want 0.25, as 4", share, slices.Min(kept), slices.Max(kept))
		}
		wantClose(t, s, "gradient", x.Grad(), y)
		if slices.Equal(values(t, s, y), values(t, s, b.Forward(s, x))) {
			t.Error("the same elements were dropped twice")
		}
	}
	d.P = 1
	wantClose(t, s, "P of 1", d.Forward(s, x), s.ZerosLike(x))
	nn.Eval(d)
	wantClose(t, s, "evaluation", d.Forward(s, x), x)
}

func TestModesReachEveryBlock(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	norm, inner, mapped := nn.NewBatchNorm(s, 2), nn.NewTransformerLayer(s, g, 2, 1, 2), nn.NewDropout(g, 0.5)
	model := &struct {
		nn.Mode
		blocks  nn.Sequential
		byName  map[string]nn.Block
		byValue nn.Dropout
	}{blocks: nn.Sequential{norm, nn.Checkpointed{Block: inner}}, byName: map[string]nn.Block{"a": mapped}}
	check := func(want bool) {
		t.Helper()
		got := []bool{model.Training(), norm.Training(), inner.Dropout.Training(), mapped.Training(), model.byValue.Training()}
		if slices.Contains(got, !want) {
			t.Errorf("training is %v, want all %v", got, want)
		}
	}
	check(true)
	nn.Eval(model)
	check(false)
	nn.Train(model)
	check(true)
}

func TestCheckpointedKeepsLess(t *testing.T) {
	peak := func(wrap func(nn.Block) nn.Block) int64 {
		s, tanh := ebbtest.Scope(t), nn.Func(ebb.Scope.Tanh)
		model := slices.Repeat(nn.Sequential{wrap(slices.Repeat(nn.Sequential{tanh}, 6))}, 6)
		x := s.Ones(ebb.Float32, 1<<14).RequireGrad()
		must(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(model.Forward(s, x)) }).Err())
		return s.Stats().PeakBytes
	}
	plain, saving := peak(func(b nn.Block) nn.Block { return b }), peak(func(b nn.Block) nn.Block { return nn.Checkpointed{Block: b} })
	if saving > plain/2 {
		t.Errorf("the peak is %d bytes with checkpoints and %d without", saving, plain)
	}
}

func TestBadInputFailsClearlyAndLeaksNothing(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	x, sequence := s.Ones(ebb.Float32, 2, 3).RequireGrad(), s.Ones(ebb.Float32, 1, 2, 4)
	labels := func(v ...int64) ebb.Tensor { return ebb.FromSlice(s, v, len(v)) }
	released := s.Ones(ebb.Float32, 2, 3)
	released.Release()
	on := func(b nn.Block, x ebb.Tensor) nn.Func {
		return func(s ebb.Scope, _ ebb.Tensor) ebb.Tensor { return b.Forward(s, x) }
	}
	against := func(f func(s ebb.Scope, x, y ebb.Tensor) ebb.Tensor, y ebb.Tensor) nn.Func {
		return func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return f(s, x, y) }
	}
	norm := nn.NewBatchNorm(s, 3)
	for _, c := range []struct {
		block   nn.Block
		kind    error
		mention string
	}{
		{against(nn.CrossEntropy, labels(0, 3)), ebb.ErrIndex, "label 3, at position 1, is not one of the 3 classes"},
		{against(nn.NLL, labels(-1, 0)), ebb.ErrIndex, "label -1"},
		{against(nn.CrossEntropy, labels(0, 1, 2)), ebb.ErrShape, "shape of the scores"},
		{against(nn.CrossEntropy, s.Ones(ebb.Float32, 2)), ebb.ErrDType, "labels must be"},
		{against(nn.CrossEntropy, released), ebb.ErrReleased, "CrossEntropy"},
		{against(func(s ebb.Scope, x, y ebb.Tensor) ebb.Tensor { return nn.SmoothedCrossEntropy(s, x, y, 2) }, labels(0, 1)), ebb.ErrIndex, "smoothing"},
		{against(nn.MSE, s.Ones(ebb.Float32, 2, 1)), ebb.ErrShape, "one shape"},
		{against(nn.L1, released), ebb.ErrReleased, "L1"},
		{against(nn.BinaryCrossEntropy, s.Ones(ebb.Int64, 2, 3)), ebb.ErrDType, "int64"},
		{against(func(s ebb.Scope, x, y ebb.Tensor) ebb.Tensor { return nn.Huber(s, x, y, 0) }, x), ebb.ErrIndex, "delta"},
		{nn.NewLinear(s, g, 4, 2), ebb.ErrShape, "[2 3]"},
		{nn.NewLinear(s, g, -3, 2), ebb.ErrShape, "negative"},
		{nn.NewLinear(s, nil, 3, 2), nil, "generator is nil"},
		{on(nn.NewEmbedding(s, g, 3, 2), labels(3)), ebb.ErrIndex, "index 3"},
		{nn.NewLayerNorm(s, 4), ebb.ErrShape, "LayerNorm"},
		{nn.NewBatchNorm(s, 2), ebb.ErrShape, "[batch, 2, ...]"},
		{on(norm, s.Ones(ebb.Float32, 1, 3)), ebb.ErrShape, "nn.Eval"},
		{on(norm, s.Ones(ebb.Float64, 2, 3)), ebb.ErrDType, "float64"},
		{on(norm, released), ebb.ErrReleased, "BatchNorm"},
		{nn.NewDropout(g, math.NaN()), ebb.ErrIndex, "probability"},
		{nn.NewDropout(nil, 0.5), nil, "generator is nil"},
		{nn.NewConv2D(s, g, 3, 4, 1, ebb.ConvOptions{Groups: 2}), ebb.ErrShape, "2 groups"},
		{on(nn.NewConv1D(s, g, 3, 1, 1), sequence), ebb.ErrShape, "Conv"},
		{on(nn.GlobalAvgPool2D{}, s.Ones(ebb.Float32, 1, 2, 2, 2, 2)), ebb.ErrShape, "[batch, channels, height, width]"},
		{nn.MaxPool2D{}, ebb.ErrShape, "MaxPool2D"},
		{on(nn.NewMultiHeadAttention(s, g, 4, 3), sequence), ebb.ErrShape, "3 heads"},
		{nn.NewTransformerLayer(s, g, 3, 1, 2), ebb.ErrShape, "[batch, time, 3]"},
		{nn.Sequential{nil}, nil, "a block is nil"},
		{nn.Checkpointed{}, nil, "a block is nil"},
		{nn.Func(nil), nil, "a block is nil"},
	} {
		ebbtest.NoLeaks(t, func() {
			wantError(t, s.Do(func(s ebb.Scope) error {
				return s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(c.block.Forward(s, x)) }).Err()
			}), c.kind, c.mention)
		})
	}
	wantClose(t, s, "gradient", x.Grad(), s.ZerosLike(x))
	wantClose(t, s, "batches tracked", norm.NumBatchesTracked, s.Zeros(ebb.Int64))
}

func TestALayerThatWasNeverMadeFailsByName(t *testing.T) {
	s := ebbtest.Scope(t)
	x := s.Ones(ebb.Float32, 1, 2, 4)
	for name, block := range map[string]nn.Block{
		"Linear": (*nn.Linear)(nil), "Embedding": (*nn.Embedding)(nil), "Dropout": (*nn.Dropout)(nil),
		"Conv1D": (*nn.Conv1D)(nil), "Conv2D": (*nn.Conv2D)(nil),
		"LayerNorm": (*nn.LayerNorm)(nil), "RMSNorm": (*nn.RMSNorm)(nil), "BatchNorm": (*nn.BatchNorm)(nil),
		"TransformerLayer": (*nn.TransformerLayer)(nil), "MultiHeadAttention": &nn.TransformerLayer{},
	} {
		wantError(t, s.Do(func(s ebb.Scope) error { return block.Forward(s, x).Err() }), nil, name, "a block is nil")
	}
}

func TestAttentionWithNoBiasEqualsABiasOfZeros(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	a, x := nn.NewMultiHeadAttention(s, g, 4, 2), s.Normal(g, ebb.Float32, 0, 1, 2, 3, 4)
	want := a.Forward(s, x)
	a.InProjBias = ebb.Tensor{}
	wantClose(t, s, "result", a.Forward(s, x), want)
}
