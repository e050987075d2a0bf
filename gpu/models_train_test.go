package gpu_test

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/llama"
	"github.com/ebbml/ebb/models/lora"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

// trainBriefly returns the loss and the gradients' norm of each of a few steps. On a GPU, a step may
// wait only for those two, and must leave the memory as it was.
func trainBriefly(t *testing.T, s ebb.Scope, block any, rule optim.Rule, loss func(ebb.Scope) ebb.Tensor) (figures []float64) {
	t.Helper()
	opt, err := optim.New(s, nn.Parameters(block), rule)
	testkit.Must(t, err)
	defer opt.Close()
	nn.Train(block)
	defer nn.Eval(block)
	var live []int64
	for step := range 3 {
		submissions, waits := tripsOf(t, s, func() {
			testkit.Must(t, s.Do(func(s ebb.Scope) error {
				opt.ZeroGrad(s)
				result := s.Backward(loss)
				norm, err := opt.ClipNorm(s, 0.5)
				testkit.Must(t, err)
				testkit.Must(t, opt.Step(s))
				value, err := ebb.Item[float32](result)
				figures = append(figures, float64(value), norm)
				return err
			}))
		})
		if live = append(live, s.Stats().LiveBytes); waits > 2 || step > 0 && submissions > 4 {
			t.Errorf("a step made %d submissions and %d waits", submissions, waits)
		}
	}
	if len(slices.Compact(live)) > 1 || figures[4] == figures[0] {
		t.Errorf("the live bytes were %v, and the losses and norms %v", live, figures)
	}
	return figures
}

var tinyExamples = []generate.Example{{IDs: tinyPrompts[0]}, {IDs: []int{2, 7, 1, 8}, Learned: []bool{false, false, true, true}}}

func TestDecodersTrainAsOnTheCPU(t *testing.T) {
	for path, rule := range map[string]optim.Rule{tinyGPT2: optim.AdamW{LR: 1e-3}, tinyLlama: optim.SGD{LR: 0.1, Momentum: 0.9}} {
		t.Run(path, func(t *testing.T) {
			wantLikeCPU(t, func(s ebb.Scope) any {
				m := loadDecoder(t, s, path, task.WithWeights(ebb.Float32))
				return trainBriefly(t, s, m, rule, func(s ebb.Scope) ebb.Tensor { return generate.Loss(s, m, tinyExamples) })
			})
		})
	}
}

func TestAnAdapterOfPackedWeightsTrainsAndSaves(t *testing.T) {
	wantLikeCPU(t, func(s ebb.Scope) any {
		m := loadDecoder(t, s, tinyLlama, task.WithWeights(ebb.Q8_0))
		adapter, err := lora.New(s, m, lora.Config{Rank: 2})
		testkit.Must(t, err)
		loss := func(s ebb.Scope) ebb.Tensor { return generate.Loss(s, m, tinyExamples) }
		figures := trainBriefly(t, s, adapter, optim.SGD{LR: 0.1}, loss)
		apart, merged := t.TempDir(), t.TempDir()
		testkit.Must(t, adapter.Save(t.Context(), apart))
		testkit.Must(t, adapter.SaveMerged(t.Context(), merged))
		for _, dir := range []string{apart, merged} {
			repo, err := hub.Open(t.Context(), dir)
			testkit.Must(t, err)
			m, err = llama.Load(t.Context(), s, repo)
			testkit.Must(t, err)
			value, err := ebb.Item[float32](loss(s))
			testkit.Must(t, err)
			figures = append(figures, float64(value))
		}
		return figures
	})
}

func trainClassifier[In any](t *testing.T, s ebb.Scope, m task.Trainable[In], inputs []In) any {
	t.Helper()
	figures := trainBriefly(t, s, m, optim.SGD{LR: 0.05}, func(s ebb.Scope) ebb.Tensor {
		return nn.CrossEntropy(s, m.Forward(s, m.Encode(s, inputs)), ebb.FromSlice(s, []int{0, 1, 1}, 3))
	})
	testkit.Must(t, m.Save(t.Context(), t.TempDir()))
	return figures
}

func TestClassifiersTrainAsOnTheCPU(t *testing.T) {
	labels, photos := []string{"ebb", "flood"}, shorePhotos(t)
	for _, family := range []string{"bert", "mpnet", "modernbert"} {
		t.Run(family, func(t *testing.T) {
			wantLikeCPU(t, func(s ebb.Scope) any {
				m, err := models.NewTextClassifier(t.Context(), s, openFixture(t, "bert/testdata/tasks.zip/"+family+"/base"), ebb.NewGenerator(1), labels)
				testkit.Must(t, err)
				return trainClassifier(t, s, m, shoreTexts[2:5])
			})
		})
	}
	for _, path := range []string{"vit/testdata/vit", "resnet/testdata/tiny"} {
		t.Run(path, func(t *testing.T) {
			wantLikeCPU(t, func(s ebb.Scope) any {
				m, err := models.NewImageClassifier(t.Context(), s, openFixture(t, path), ebb.NewGenerator(1), labels)
				testkit.Must(t, err)
				return trainClassifier(t, s, m, photos)
			})
		})
	}
}

func TestACheckpointMovesBetweenDevicesWithRoomForOneTensor(t *testing.T) {
	const width = 64
	path := filepath.Join(t.TempDir(), "checkpoint.safetensors")
	// run resumes if it should, takes a step, saves, and returns the weights.
	run := func(s ebb.Scope, resume bool) []float32 {
		g := ebb.NewGenerator(1)
		first := nn.NewLinear(s, g, width, width)
		model := nn.Sequential{first, nn.NewLinear(s, g, width, width)}
		opt, err := optim.New(s, nn.Parameters(model), optim.Adam{LR: 0.01})
		testkit.Must(t, err)
		c := optim.Checkpoint{Model: model, Optimizer: opt}
		if resume {
			loader := s.Child()
			defer loader.Close()
			testkit.Must(t, c.Load(loader, path))
			testkit.Must(t, nn.Load(loader, path, model))
			if held := loader.Stats(); s.Device() != ebb.CPU() && held.PeakBytes > 5*width*width {
				t.Errorf("loading took %+v", held)
			}
		}
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Square(model.Forward(s, s.Ones(ebb.Float32, 1, width)))) })
		testkit.Must(t, opt.Step(s))
		testkit.Must(t, c.Save(path))
		weights, err := ebb.ToSlice[float32](first.Weight)
		testkit.Must(t, err)
		return weights
	}
	s := gputest.Scope(t)
	host := s.Child(ebb.WithDevice(ebb.CPU()))
	run(host, false)
	run(host, true)
	want := run(host, true)
	run(host, false)
	run(s, true)
	wantAlike(t, run(host, true), want, 1e-4)
	gputest.WantNoFallback(t, s)
}

func TestTheNormOfHugeGradientsDoesNotOverflow(t *testing.T) {
	s := gputest.Scope(t)
	for _, c := range []struct {
		dt    ebb.DType
		value float64
	}{{ebb.Float32, 0x1p127}, {ebb.Float16, 0x1p15}, {ebb.Float32, math.Inf(1)}, {ebb.Float32, math.NaN()}} {
		w := s.Ones(c.dt, 16)
		opt, err := optim.New(s, optim.Tensors(w), optim.SGD{LR: 1})
		testkit.Must(t, err)
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(w, s.Full(c.dt, c.value))) })
		norm, err := opt.ClipNorm(s, math.Inf(1))
		testkit.Must(t, err)
		wantAlike(t, norm, 4*c.value, 1e-6)
	}
}
