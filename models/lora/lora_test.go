package lora_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/lora"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/safetensors"
)

func TestNewAdaptersSaveForEveryFamily(t *testing.T) {
	f := unpack(t)
	f.each(append(f.bases(), "mpnet/features"), func(f fixture, name string) {
		base, c := filepath.Dir(name)+"/base", lora.Config{Rank: 3, Alpha: 7, RankStabilized: len(name)%2 == 0, Dropout: 0.1}
		switch name {
		case "resnet/base":
			name = "resnet/classifier"
		case "qwen2/base":
			c.AlsoTrain = []string{"input_layernorm", "lm_head"}
		}
		model := f.load(name, base, labels)
		before, a := f.run(name, model), must(lora.New(f.s, model, c))
		if f.distance(f.run(name, model), before) != 0 {
			f.Error("a new adapter changed the logits")
		}
		f.disturb(a)
		noisy := f.run(name, model)
		nn.Eval(a)
		want := f.run(name, model)
		if f.distance(want, before) < 0.01 || f.distance(want, noisy) == 0 {
			f.Fatal("the adapter, or its dropout, has no effect")
		}
		f.saveBoth(name, name+"-new", a, want)
	})
}

func TestClassifiersTrainInFullAndSave(t *testing.T) {
	f := unpack(t)
	f.each(slices.DeleteFunc(f.bases(), func(name string) bool { return headOf(name) == causal }), func(f fixture, name string) {
		model := f.load(name, name, labels)
		opt, loss := must(optim.New(f.s, nn.Parameters(model), optim.AdamW{LR: 1e-2})), f.lossOf(name, model)
		var losses []float32
		for i, s := range f.s.Steps(10) {
			opt.ZeroGrad(s)
			losses = append(losses, must(ebb.Item[float32](s.Backward(func(s ebb.Scope) ebb.Tensor { return loss(s, i) }))))
			testkit.Must(f.T, opt.Step(s))
		}
		if len(losses) != 10 || !(losses[9] < losses[0]) {
			f.Errorf("the losses are %v", losses)
		}

		// The saved model must give raw inputs the same logits, under the new labels.
		dir, ctx := name+"-trained", f.Context()
		var want ebb.Tensor
		var results []task.Classification
		if text, ok := model.(task.Trainable[string]); ok {
			texts := []string{"a b c d e f", "t s", "k l m n", "g h i j"}
			f.saved(name, dir, text.Save(ctx, dir), f.run(name, model))
			want, results = text.Forward(f.s, text.Encode(f.s, texts)), must(must(models.LoadClassifier(ctx, f.s, f.open(dir))).Classify(ctx, texts))
			f.near("from texts", want, f.run(name, model))
		} else {
			vision, grey := model.(task.Trainable[image.Image]), image.NewGray(image.Rect(0, 0, 9, 9))
			copy(grey.Pix, "the tide comes in, and the tide goes out")
			f.saved(name, dir, vision.Save(ctx, dir), f.run(name, model))
			want = vision.Forward(f.s, vision.Encode(f.s, []image.Image{grey}))
			results = must(must(models.LoadImageClassifier(ctx, f.s, f.open(dir))).ClassifyImages(ctx, []image.Image{grey}))
		}
		got := make([]float32, want.Len())
		for i, r := range results {
			for _, score := range r.Scores {
				got[i*len(labels)+slices.Index(labels, score.Label)] = score.Logit
			}
		}
		f.near("as a task", ebb.FromSlice(f.s, got, want.Shape()...), want)
	})
}

func TestAHeadTrainsAloneOverQuantizedWeights(t *testing.T) {
	f := unpack(t)
	model := f.load("bert/base", "bert/base", labels, task.WithWeights(ebb.Int8)).(task.Trainable[string])
	var names []string
	for _, p := range nn.Parameters(model.Head()) {
		names = append(names, p.Name)
	}
	if !slices.Equal(names, []string{"bert.pooler.dense.weight", "bert.pooler.dense.bias", "classifier.weight", "classifier.bias"}) {
		t.Fatalf("the head has %q", names)
	}
	opt, before := must(optim.New(f.s, nn.Parameters(model.Head()), optim.SGD{LR: 1})), f.run("bert/base", model)
	f.s.Backward(func(s ebb.Scope) ebb.Tensor { return f.lossOf("bert/base", model)(s, 0) })
	if testkit.Must(t, opt.Step(f.s)); f.distance(f.run("bert/base", model), before) < 0.01 {
		t.Error("the step changed nothing")
	}
}

func TestClassifiersRefuseMistakes(t *testing.T) {
	f := unpack(t)
	for want, given := range map[string][]string{"at least 2": {"a"}, `"a" is blank, is not UTF-8, or is given twice`: {"a", "a"}, "no classification head to keep": nil} {
		_, err := f.tryLoad("bert/base", "bert/base", given)
		testkit.WantError(t, err, nil, want)
	}
	_, err := f.tryLoad("bert/base", "vit/base", labels)
	testkit.WantError(t, err, errors.ErrUnsupported, "no text encoder")
	_, err = models.NewImageClassifier(t.Context(), f.s, f.open("vit/base"), nil, labels)
	testkit.WantError(t, err, nil, "needs a generator")

	s, model := f.s.Child(), f.load("bert/base", "bert/base", labels).(task.Trainable[string])
	defer s.Close()
	testkit.WantError(t, model.Encode(s, nil).Err(), ebb.ErrShape, "empty")
	testkit.WantError(t, model.Forward(s, ebb.FromSlice(s, []int{2, -1, 3}, 1, 3)).Err(), ebb.ErrIndex, "padding")
}

func TestTargetsChooseLayersByName(t *testing.T) {
	f := unpack(t)
	for _, c := range []struct{ name, targets, want string }{
		{"llama/base", "layers.1.self_attn.q_proj lm_head", "lm_head model.layers.1.self_attn.q_proj"},
		{"gpt2/base", "0.attn.c_proj c_fc", "transformer.h.0.attn.c_proj transformer.h.0.mlp.c_fc transformer.h.1.mlp.c_fc"},
		{"vit/base", "query", "vit.layers.0.attention.q_proj vit.layers.1.attention.q_proj"},
		{"dinov2/base", "1.mlp.gate_proj", "dinov2.encoder.layer.1.mlp.gate_proj"},
		{"gpt2/base", "c_fc q_proj", `named "q_proj"; there are c_attn, c_fc, c_proj, lm_head`},
		{"llama/base", "proj", `named "proj"`},
		{"bert/base", "classifier", `named "classifier"; there are dense, key, query, value`},
	} {
		a, err := lora.New(f.s, f.load(c.name, c.name, labels), lora.Config{Targets: strings.Fields(c.targets)})
		if got := strings.Join(a.Layers(), " "); got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s gives %q and %v", c.targets, got, err)
		}
	}
}

func TestMistakesLeaveTheModelAsItWas(t *testing.T) {
	f := unpack(t)
	const name = "llama/base"
	model := f.load(name, name, nil, task.WithWeights(ebb.Float32))
	held := testkit.Holdings(f.s.Stats())
	for want, c := range map[string]lora.Config{
		"the rank is -1": {Rank: -1}, "alpha is NaN": {Alpha: math.NaN()}, "the dropout is 1": {Dropout: 1},
		`AlsoTrain has "nothing"`: {AlsoTrain: []string{"nothing"}}, "shared with another layer": {AlsoTrain: []string{"embed_tokens"}},
	} {
		_, err := lora.New(f.s, model, c)
		testkit.WantError(t, err, nil, want)
	}
	small := f.s.Child(ebb.WithBudget(4096))
	_, err := lora.New(small, model, lora.Config{})
	testkit.WantError(t, err, ebb.ErrOutOfMemory)
	testkit.Must(t, small.Close())
	_, err = lora.New(f.s, nil, lora.Config{})
	testkit.WantError(t, err, nil, "no linear layer")
	_, err = lora.Of(model)
	testkit.WantError(t, err, nil, "has no adapter")
	_, err = lora.Load(t.Context(), f.s, model, f.open(name))
	testkit.WantError(t, err, nil, "not an adapter")

	a := must(lora.New(f.s, model, lora.Config{Targets: []string{"lm_head", "q_proj"}}))
	_, err = lora.New(f.s, model, lora.Config{})
	testkit.WantError(t, err, nil, "already has an adapter")
	testkit.WantError(t, a.Merge(f.s), errors.ErrUnsupported, "lm_head", "SaveMerged")
	testkit.WantError(t, a.Save(t.Context(), name), nil, "holds a model")
	testkit.WantError(t, a.SaveMerged(t.Context(), "llama/default"), nil, "holds an adapter")
	f.s.Fill(nn.Parameters(a)[0].Tensor, math.Inf(1))
	good := must(os.ReadFile("llama/default/adapter_model.safetensors"))
	if testkit.WantError(t, a.Save(t.Context(), "llama/default"), nil, "diverged"); !bytes.Equal(good, must(os.ReadFile("llama/default/adapter_model.safetensors"))) {
		t.Error("the good adapter was replaced")
	}
	testkit.Must(t, a.Close())
	testkit.WantError(t, a.Save(t.Context(), "closed"), ebb.ErrClosed)
	if now := testkit.Holdings(f.s.Stats()); now != held {
		t.Errorf("the scope had %+v, and has %+v", held, now)
	}
}

func TestABlockOfYourOwn(t *testing.T) {
	s, dir := testkit.Scope(t), t.TempDir()
	f := fixture{T: t, s: s}
	build := func() nn.Sequential {
		g := ebb.NewGenerator(1)
		return nn.Sequential{nn.NewLinear(s, g, 3, 5), nn.Func(ebb.Scope.Tanh), nn.NewLinear(s, g, 5, 2)}
	}
	model, other, x := build(), build(), s.Ones(ebb.Float32, 1, 3)
	a := must(lora.New(s, model, lora.Config{AlsoTrain: []string{"2"}}))
	if first := model[0].(*nn.Linear); first.Weight.RequiresGrad() || !first.Adapter.A.RequiresGrad() || len(nn.Parameters(a)) != 4 {
		t.Errorf("the parameters are %v", nn.Parameters(a))
	}
	f.disturb(a)
	want := model.Forward(s, x)
	testkit.Must(t, a.Save(t.Context(), dir))
	testkit.Must(t, must(lora.Load(t.Context(), s, other, hub.FromFS(os.DirFS(dir)))).Merge(s))
	if f.near("merged", other.Forward(s, x), want); len(nn.State(other)) != 4 {
		t.Errorf("the merged model has %v", nn.State(other))
	}
}

// With peft, it is usual to give the optimizer the whole model. Weights that it trained would be missing
// from the adapter's folder.
func TestAnOptimizerOfTheWholeModelTrainsOnlyTheAdapter(t *testing.T) {
	s, dir := testkit.Scope(t), t.TempDir()
	f, x := fixture{T: t, s: s}, s.Ones(ebb.Float32, 1, 3)
	model, other := nn.NewLinear(s, ebb.NewGenerator(1), 3, 2), nn.NewLinear(s, ebb.NewGenerator(1), 3, 2)
	step := func() {
		opt := must(optim.New(s, nn.Parameters(model), optim.AdamW{LR: 0.1, WeightDecay: 0.1}))
		defer opt.Close()
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(model.Forward(s, x)) })
		testkit.Must(t, opt.Step(s))
	}
	a := must(lora.New(s, nn.Sequential{model}, lora.Config{}))
	step()
	testkit.Must(t, a.Save(t.Context(), dir))
	must(lora.Load(t.Context(), s, nn.Sequential{other}, hub.FromFS(os.DirFS(dir))))
	f.near("the saved adapter", other.Forward(s, x), model.Forward(s, x))

	testkit.Must(t, a.Close())
	step()
	testkit.WantValues[bool](t, s.All(s.NotEqual(model.Weight, other.Weight)), true)

	other.Weight.Release()
	reused := s.Ones(ebb.Float32, 2, 3)
	if must(optim.New(s, optim.Tensors(reused), optim.SGD{LR: 1})); !reused.RequiresGrad() {
		t.Error("a new tensor is frozen, as the one before it on its handle was")
	}
}

func TestMergingInPlaceKeepsTheLogits(t *testing.T) {
	f := unpack(t)
	f.each([]string{"gpt2/all", "llama/patterns", "vit/labels"}, func(f fixture, name string) {
		model := f.load(name, name, nil, task.WithWeights(ebb.Float32))
		testkit.Must(f.T, must(lora.Of(model)).Merge(f.s))
		f.near("merged", f.run(name, model), f.expected[name])
		_, err := lora.Of(model)
		testkit.WantError(f.T, err, nil, "has no adapter")

		// A second adapter is for the merged weights, which no folder has.
		dir := f.TempDir()
		testkit.Must(f.T, must(lora.New(f.s, model, lora.Config{})).Save(f.Context(), dir))
		_, err = f.tryLoad(name, dir, nil)
		testkit.WantError(f.T, err, nil, "base_model_name_or_path is empty")
	})
}

// Llama's GGUF files have the rows of queries and keys in another order than peft's matrices.
func TestAnAdapterServesAModelAndItsGGUFFile(t *testing.T) {
	const name, original = "llama", "../llama/testdata/llama"
	f, dir := fixture{T: t, s: testkit.Scope(t)}, t.TempDir()
	f.inputs = map[string]ebb.Tensor{causal: ebb.FromSlice(f.s, []int{1, 5, 9, 2, 6, 5, 3}, 1, -1)}
	model, unconverted := f.load(name, original+"/../gguf/llama.gguf", nil), f.load(name, original, nil)
	f.near("with no adapter", f.run(name, model), f.run(name, unconverted))
	a := must(lora.New(f.s, model, lora.Config{}))
	f.disturb(a)
	want := f.run(name, model)
	f.saved(name, dir+"/adapter", a.Save(t.Context(), dir+"/adapter"), want)
	must(lora.Load(t.Context(), f.s, unconverted, f.open(dir+"/adapter")))
	f.near("on the original", f.run(name, unconverted), want)

	// This file has no tokenizer, and the weights are saved before that shows.
	testkit.WantError(t, a.SaveMerged(t.Context(), dir+"/merged"), errors.ErrUnsupported, "tokenizer")
	f.saved(name, dir+"/merged", nil, want)
}

func TestTrainingHoldsNoDenseCopyOfPackedWeights(t *testing.T) {
	const width, layers = 1024, 8
	s, g := testkit.Scope(t), ebb.NewGenerator(1)
	for _, held := range []nn.Precision{ebb.Float16, ebb.Int8, ebb.Q4_0} {
		q := nn.Quantize(s, s.Normal(g, ebb.Float32, 0, 0.03, width, width), held)
		var model nn.Sequential
		for range layers {
			model = append(model, &nn.Linear{Quantized: q})
		}
		step := s.Child()
		must(lora.New(step, model, lora.Config{Rank: 1}))
		loss := step.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(model.Forward(s, s.Ones(ebb.Float32, 2, width))) })
		// Blocks are decoded a part of one layer at a time.
		if peak := step.Stats().PeakBytes; loss.Err() != nil || peak > 5*width*width || held != ebb.Q4_0 && peak > width*width {
			t.Errorf("%v: the peak is %d bytes, %v", held, peak, loss.Err())
		}
	}
}

func TestASchedulerForgetsWhatItReadBeforeTraining(t *testing.T) {
	f := unpack(t)
	model := must(models.LoadGenerator(t.Context(), f.s, f.open("llama/base")))
	scheduler := must(generate.NewScheduler(f.s, model, generate.SchedulerOptions{}))
	defer scheduler.Close()
	reused := func() bool {
		request := generate.Request{Prompt: []int{4, 5, 6, 7}, MaxTokens: 1, Search: generate.Greedy{}}
		return must(must(scheduler.Start(t.Context(), request)).Wait()).CachedTokens > 0
	}
	got := []bool{reused(), reused()}
	opt := must(optim.New(f.s, nn.Parameters(must(lora.Load(t.Context(), f.s, model, f.open("llama/default")))), optim.SGD{LR: 1}))
	got = append(got, reused(), reused())
	testkit.Must(t, opt.Step(f.s))
	if got = append(got, reused()); !slices.Equal(got, []bool{false, true, false, true, false}) {
		t.Errorf("pages were reused as follows: %v", got)
	}
}

func TestAnAdapterFolderServesEachTask(t *testing.T) {
	s, dir, texts := testkit.Scope(t), t.TempDir(), []string{"the tide"}
	f, ctx := fixture{T: t, s: s}, t.Context()
	const base = "../bert/testdata/embedder"
	embed := func(dir string) ebb.Tensor {
		return ebb.FromSlice(s, must(must(models.LoadEmbedder(ctx, s, f.open(dir))).Embed(ctx, texts, task.EmbedOptions{}))[0].Vector, -1)
	}
	a := must(lora.New(s, must(bert.LoadEncoder(ctx, s, f.open(base))), lora.Config{}))
	testkit.Must(t, a.Save(ctx, dir+"/new"))
	f.near("with the base model's pooling", embed(dir+"/new"), embed(base))
	f.disturb(a)
	testkit.Must(t, errors.Join(a.Save(ctx, dir+"/adapter"), a.SaveMerged(ctx, dir+"/merged")))
	if f.near("merged", embed(dir+"/adapter"), embed(dir+"/merged")); f.distance(embed(dir+"/adapter"), embed(base)) < 1e-3 {
		t.Error("the adapter has no effect")
	}
	_, err := bert.LoadExportedEmbedder(ctx, s, f.open(dir+"/adapter"), func(ebb.Scope) (bert.ExportedEncoder, error) { return nil, nil })
	testkit.WantError(t, err, errors.ErrUnsupported, "must be merged")
	_, err = safetensors.OpenFS(f.open(dir + "/adapter").FS(ctx))
	testkit.WantError(t, err, hub.ErrNotFound)

	// An adapter that lies beside a whole model is applied to that one, as in transformers.
	both := f.edited(dir+"/adapter", `{"base_model_name_or_path": "./gone"}`)
	testkit.Must(t, os.CopyFS(both, os.DirFS(base)))
	f.near("beside a model", embed(both), embed(dir+"/merged"))

	// With a head, it is no longer an embedder.
	classifier := must(models.NewTextClassifier(ctx, s, f.open(base), ebb.NewGenerator(1), labels))
	testkit.Must(t, must(lora.New(s, classifier, lora.Config{})).Save(ctx, dir+"/labels"))
	scores := must(must(models.Load(ctx, s, f.open(dir+"/labels"))).(task.Classifier).Classify(ctx, texts))[0].Scores
	if got := fmt.Sprint(scores); len(scores) != 3 || !strings.Contains(got, "slack") {
		t.Errorf("the scores are %s", got)
	}
}

func TestLossRefusesABatchWithNothingToLearn(t *testing.T) {
	f := unpack(t)
	model := must(models.LoadGenerator(t.Context(), f.s, f.open("llama/base")))
	for _, batch := range [][]generate.Example{
		nil, {{IDs: []int{1}}}, {{IDs: []int{1, 2}, Learned: []bool{true, false}}}, {{IDs: []int{1, 2}, Learned: []bool{true}}},
	} {
		testkit.WantError(t, generate.Loss(f.s.Child(), model, batch).Err(), ebb.ErrShape)
	}
}
