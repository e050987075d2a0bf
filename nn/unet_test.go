package nn_test

import (
	"math"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/resample"
	"github.com/ebbml/ebb/safetensors"
)

// A uNet is the twin of that in reference/unet_training.py. It releases nothing.
type uNet struct{ Top, Middle, Bottom, Up, MiddleOut, TopOut, Head nn.Block }

func newUNet(s ebb.Scope, g *ebb.Generator) *uNet {
	stage := func(in, out int, norm nn.Block) nn.Block {
		conv := nn.NewConv(s, g, in, out, []int{3, 3}, ebb.ConvNDOptions{Same: true})
		conv.Bias = ebb.Tensor{}
		return nn.Sequential{conv, norm, nn.Func(ebb.Scope.Relu)}
	}
	return &uNet{
		Top:       stage(2, 4, nn.NewBatchNorm(s, 4)),
		Middle:    stage(4, 8, nn.NewGroupNorm(s, 2, 8)),
		Bottom:    stage(8, 16, nn.NewInstanceNorm(s, 16, true)),
		Up:        nn.NewConvTranspose2D(s, g, 16, 8, 2, ebb.ConvTransposeOptions{Stride: []int{2}}),
		MiddleOut: stage(16, 8, nn.NewGroupNorm(s, 4, 8)),
		TopOut:    stage(12, 4, nn.NewBatchNorm(s, 4)),
		Head:      nn.NewConv2D(s, g, 4, 1, 1, ebb.ConvOptions{}),
	}
}

func (u *uNet) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	halve := ebb.PoolNDOptions{Size: []int{2}}
	top := u.Top.Forward(s, x)
	middle := u.Middle.Forward(s, s.MaxPool(top, halve))
	y := u.Up.Forward(s, u.Bottom.Forward(s, s.MaxPool(middle, halve)))
	y = u.MiddleOut.Forward(s, s.Concat(1, middle, y))
	y = resample.Interpolate(s, y, resample.Options{Scale: []float64{2}, Mode: resample.Linear})
	return u.Head.Forward(s, u.TopOut.Forward(s, s.Concat(1, top, y)))
}

func TestAUNetFollowsPyTorchAndStaysFlat(t *testing.T) {
	s := ebbtest.Scope(t)
	want, err := safetensors.Load(s, "testdata/unet.safetensors")
	must(t, err)
	model := newUNet(s, ebb.NewGenerator(1))
	must(t, nn.SetState(s, model, fixture(want).under("state")))
	opt, err := optim.New(s, nn.Parameters(model), optim.Adam{LR: 3e-3})
	must(t, err)

	var warm ebb.Stats
	for step, wantLoss := range values(t, s, want["losses"]) {
		must(t, s.Do(func(s ebb.Scope) error {
			opt.ZeroGrad(s)
			images, masks := s.Select(want["images"], 0, step%2), s.Select(want["masks"], 0, step%2)
			loss := s.Backward(func(s ebb.Scope) ebb.Tensor { return nn.BinaryCrossEntropy(s, model.Forward(s, images), masks) })
			if got := values(t, s, loss)[0]; !(math.Abs(got-wantLoss) <= 1e-4*wantLoss) {
				t.Errorf("step %d: the loss is %v, want %v", step, got, wantLoss)
			}
			return opt.Step(s)
		}))
		if now := s.Stats(); step == 1 {
			warm = now
		} else if step > 1 && (now.LiveBytes != warm.LiveBytes || now.LiveTensors != warm.LiveTensors || now.PeakBytes != warm.PeakBytes) {
			t.Fatalf("step %d: memory went from %+v to %+v", step, warm, now)
		}
	}
	if opt.Steps() != 20 {
		t.Errorf("took %d steps, want 20", opt.Steps())
	}
}
