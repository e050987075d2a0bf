package onnx_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/onnx"
	"github.com/ebbml/ebb/optim"
)

func TestFineTuningFollowsPyTorch(t *testing.T) {
	var want struct {
		IDs, Labels []int64
		Losses      []float64
		Names       []string
	}
	text, err := os.ReadFile("testdata/tagger.json")
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(text, &want))

	s := testkit.Scope(t)
	model, err := onnx.Load(s, "testdata/tagger.onnx", onnx.Trainable())
	testkit.Must(t, err)
	var names []string
	for _, p := range nn.Parameters(model) {
		names = append(names, p.Name)
	}
	if !slices.Equal(names, want.Names) {
		t.Fatalf("the parameters are %v, want %v", names, want.Names)
	}
	optimizer, err := optim.New(s, nn.Parameters(model), optim.SGD{LR: 0.1, Momentum: 0.9})
	testkit.Must(t, err)
	ids, labels := ebb.FromSlice(s, want.IDs, len(want.Labels), -1), ebb.FromSlice(s, want.Labels, -1)
	var warm ebb.Stats
	for step, wanted := range want.Losses {
		loss := s.Backward(func(s ebb.Scope) ebb.Tensor { return nn.CrossEntropy(s, model.Forward(s, ids), labels) })
		got, err := ebb.Item[float32](loss)
		if err != nil || math.Abs(float64(got)-wanted) > 1e-4 {
			t.Fatalf("step %d: the loss is %v, %v; want %v", step, got, err, wanted)
		}
		loss.Release()
		testkit.Must(t, optimizer.Step(s))
		optimizer.ZeroGrad(s)
		if now := testkit.Holdings(s.Stats()); step == 1 {
			warm = now
		} else if step > 1 && now != warm {
			t.Fatalf("step %d holds %+v, and step 1 held %+v", step, now, warm)
		}
	}

	saved := filepath.Join(t.TempDir(), "tuned.safetensors")
	testkit.Must(t, nn.Save(saved, model))
	again, err := onnx.Load(s, "testdata/tagger.onnx", onnx.Trainable())
	testkit.Must(t, err)
	testkit.Must(t, nn.Load(s, saved, again))
	tuned, err := ebb.ToSlice[float32](model.Forward(s, ids))
	testkit.Must(t, err)
	testkit.WantValues(t, again.Forward(s, ids), tuned...)
}

func TestACopyRunsWithItsOwnWeights(t *testing.T) {
	s := testkit.Scope(t)
	model, err := onnx.LoadBytes(s, lookup(ownTable()), onnx.Trainable())
	testkit.Must(t, err)
	weights, with := nn.Functional(model)
	ids := ebb.FromSlice(s, []int64{2, 5, 2}, 3)
	testkit.WantValues(t, with([]ebb.Tensor{s.Scale(weights[0], 2)}).Forward(s, ids), float32(-4), -10, -4)
	gradient := s.Gradient(weights[0], func(s ebb.Scope, w ebb.Tensor) ebb.Tensor { return s.Sum(with([]ebb.Tensor{w}).Forward(s, ids)) })
	testkit.WantValues(t, s.Slice(gradient, 0, 0, 6), float32(0), 0, -2, 0, 0, -1)
	testkit.WantError(t, with(nil).Forward(s.Child(), ids).Err(), ebb.ErrShape, "0 weights")
	wantLookups(t, s, model)
}

// A model that is not trainable has merged and packed weights, and gradients must still pass through it.
func TestGradientsReachInputs(t *testing.T) {
	for _, c := range readCases(t, "testdata/rewrite.jsonl.gz") {
		name := map[string]string{
			"packed": "x", "batch_norm": "x", "layer_norm": "x", "layer_norm_over_channels": "x", "gelu_tanh": "x", "if_known": "x",
			"attention": "q", "attention_filled": "q", "attention_kept": "k", "attention_guarded": "q", "attention_scaled_by_shape": "k",
		}[c.Name]
		if name == "" {
			continue
		}
		s := testkit.Scope(t)
		model, err := c.load(s)
		testkit.Must(t, err)
		x := c.Runs[0].Inputs[name].tensor(s)
		f := func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			inputs := map[string]ebb.Tensor{}
			for name, v := range c.Runs[0].Inputs {
				inputs[name] = v.tensor(s)
			}
			inputs[name] = x
			outputs, err := model.ForwardNamed(s, inputs)
			testkit.Must(t, err)
			return s.Sum(s.Sin(outputs["y"]))
		}
		direction := s.Scale(s.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 1, x.Shape()...), 2.5e-4)
		got := elements[float64](s, s.Sum(s.Mul(s.Gradient(x, f), direction)), ebb.Float64)
		want := elements[float64](s, s.Scale(s.Sub(f(s, s.Add(x, direction)), f(s, s.Sub(x, direction))), 0.5), ebb.Float64)
		if testkit.Must(t, s.Err()); math.Abs(got[0]-want[0]) > 0.02*math.Abs(want[0])+1e-6 {
			t.Errorf("%s: the gradient gives a change of %v, and finite differences %v", c.Name, got, want)
		}
		testkit.Must(t, s.Close())
	}
}

// Exporters store settings as initializers too. Weight decay on a scale of 2 would make the result a row shorter.
func TestTrainingLeavesSettingsAlone(t *testing.T) {
	s := testkit.Scope(t)
	model, err := onnx.LoadBytes(s, modelOf(floatInput, initializer("w", f32, ramp(2), 2), initializer("scales", f32, float32(2), 1),
		node("Mul", "x w", "p"), node("Abs", "scales", "by"), node("Resize", "p _ by", "y"), outputs("y")), onnx.Trainable())
	testkit.Must(t, err)
	optimizer, err := optim.New(s, nn.Parameters(model), optim.AdamW{LR: 0.1, WeightDecay: 0.1})
	testkit.Must(t, err)
	for range 2 {
		optimizer.ZeroGrad(s)
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(model.Forward(s, s.Ones(ebb.Float32, 2))) })
		testkit.Must(t, optimizer.Step(s))
	}
	if y := model.Forward(s, s.Ones(ebb.Float32, 2)); y.Len() != 4 || len(nn.Parameters(model)) != 1 {
		t.Errorf("it gives %v, and has the parameters %v", y, nn.Parameters(model))
	}
}
