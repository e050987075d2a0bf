package lora_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models/lora"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
	"github.com/ebbml/ebb/safetensors"
)

func TestAdaptersFromPeftGiveItsLogits(t *testing.T) {
	f := unpack(t)
	f.each(f.adapters(false), func(f fixture, name string) {
		f.near("as a folder", f.run(name, f.load(name, name, nil)), f.expected[name])

		model := f.load(name, path.Dir(name)+"/base", labels)
		if f.distance(f.run(name, model), f.expected[name]) < 0.01 {
			f.Fatal("the adapter changes too little to test")
		}
		_, err := lora.Load(f.Context(), f.s, model, f.open(name))
		testkit.Must(f.T, err)
		f.near("on a loaded model", f.run(name, model), f.expected[name])
	})
}

func TestAdaptersFromPeftSaveAgain(t *testing.T) {
	f := unpack(t)
	f.each(f.adapters(false), func(f fixture, name string) {
		f.saveBoth(name, name, must(lora.Of(f.load(name, name, nil))), f.expected[name])
	})
}

// lossOf returns the loss of a step of reference/lora_cases.py.
func (f fixture) lossOf(name string, model nn.Block) func(ebb.Scope, int) ebb.Tensor {
	if headOf(name) != causal {
		return func(s ebb.Scope, _ int) ebb.Tensor {
			return nn.CrossEntropy(s, model.Forward(s, f.inputs[headOf(name)]), f.inputs["classes"])
		}
	}
	shape, learned := f.inputs["ids"].Shape(), must(ebb.ToSlice[bool](f.inputs["learned"]))
	var examples []generate.Example
	for ids := range slices.Chunk(must(ebb.ToSlice[int](f.inputs["ids"])), shape[2]) {
		ids = slices.DeleteFunc(ids, func(id int) bool { return id < 0 })
		examples = append(examples, generate.Example{IDs: ids, Learned: learned[len(examples)*shape[2]:][:len(ids)]})
	}
	return func(s ebb.Scope, step int) ebb.Tensor {
		return generate.Loss(s, model.(generate.Model), examples[step*shape[1]:][:shape[1]])
	}
}

// The loop has no region and releases nothing.
func TestTrainingFollowsPeftAndStaysFlat(t *testing.T) {
	f := unpack(t)
	f.each(f.adapters(true), func(f fixture, name string) {
		s, model := f.s, f.load(name, name, nil)
		opt := must(optim.New(s, nn.Parameters(must(lora.Of(model))), optim.AdamW{LR: 1e-2, WeightDecay: 0.01}))
		loss, want := f.lossOf(name, model), must(ebb.ToSlice[float32](f.expected[name]))
		var first ebb.Stats
		var worst float64
		for step := range want {
			opt.ZeroGrad(s)
			got := must(ebb.Item[float32](s.Backward(func(s ebb.Scope) ebb.Tensor { return loss(s, step) })))
			testkit.Must(f.T, opt.Step(s))
			if worst = max(worst, math.Abs(float64(got-want[step]))); !(worst < 1e-4) {
				f.Fatalf("step %d: the loss is %v, and peft's is %v", step, got, want[step])
			}
			// Only the losses wait for a collection.
			if now := s.Stats(); step == 0 {
				first = now
			} else if grown := now.LiveBytes - first.LiveBytes; grown > int64(64*step) {
				f.Fatalf("step %d: memory has grown by %d bytes", step, grown)
			}
		}
		if f.Logf("the losses differ by at most %.1e", worst); len(want) != 20 {
			f.Errorf("there were %d steps", len(want))
		}
	})
}

func TestSettingsAreHonouredOrRefused(t *testing.T) {
	f := unpack(t)
	const name = "llama/default"
	for _, c := range []struct {
		keys, want  string
		unsupported bool
	}{
		{`{"peft_type": "IA3"}`, `"peft_type" is "IA3"`, true},
		{`{"use_dora": true}`, `"use_dora" is true`, true},
		{`{"lora_bias": true}`, `"lora_bias"`, true},
		{`{"init_lora_weights": "pissa"}`, `"init_lora_weights" is "pissa"`, true},
		{`{"layer_replication": [[0, 2]]}`, `"layer_replication"`, true},
		{`{"alora_invocation_tokens": [1]}`, `"alora_invocation_tokens"`, true},
		{`{"trainable_token_indices": [1]}`, `"trainable_token_indices"`, true},
		{`{"kasa_config": {}}`, `"kasa_config"`, true},
		{`{"novel": 1}`, `"novel" is 1`, true},
		{`{"task_type": "SEQ_2_SEQ_LM"}`, `"task_type"`, true},
		{`{"task_type": "SEQ_CLS"}`, `not a language model`, true},
		{`{"target_modules": "(?!x).*"}`, `target_modules has a pattern that Go cannot read`, true},
		{`{"base_model_name_or_path": "llama/head"}`, `is an adapter too`, true},
		{`{"base_model_name_or_path": "./gone"}`, `the base model in adapter_config.json`, false},
		{`{"base_model_name_or_path": null}`, `base_model_name_or_path is empty`, false},
		{`{"base_model_name_or_path": "qwen2/base"}`, `is the adapter for another model?`, false},
		{`{"r": 4}`, `gives it rank 4`, false},
		{`{"r": "2"}`, `"r" holds a JSON string`, false},
		{`{"lora_dropout": 2}`, `lora_dropout is 2`, false},
		{`{"target_modules": ["q_proj"]}`, `v_proj", which adapter_config.json leaves out`, false},
		{`{"exclude_modules": ".*q_proj"}`, `q_proj", which adapter_config.json leaves out`, false},
		{`{"layers_to_transform": [0], "layers_pattern": "layers"}`, `layers.1.self_attn.q_proj", which`, false},
	} {
		_, err := f.tryLoad(name, f.edited(name, c.keys), nil)
		if testkit.WantError(t, err, nil, c.want); errors.Is(err, errors.ErrUnsupported) != c.unsupported {
			t.Errorf("%s gives %v", c.keys, err)
		}
	}
}

func TestTensorsThatDoNotFitAreRefused(t *testing.T) {
	f := unpack(t)
	const name, layer = "llama/default", "base_model.model.model.layers.0.self_attn.q_proj"
	for want, change := range map[string]func(map[string]ebb.Tensor){
		"only one of lora_A and lora_B": func(all map[string]ebb.Tensor) { delete(all, layer+".lora_B.weight") },
		"not one of the two matrices":   func(all map[string]ebb.Tensor) { all[layer+".lora_magnitude_vector"] = f.s.Ones(ebb.Float32, 32) },
		"no linear layer of that name":  func(all map[string]ebb.Tensor) { all[layer+"x.lora_A.weight"] = f.s.Ones(ebb.Float32, 2, 32) },
		"not a float":                   func(all map[string]ebb.Tensor) { all[layer+".lora_A.weight"] = f.s.Ones(ebb.Int32, 2, 32) },
		"model.extra.weight":            func(all map[string]ebb.Tensor) { all["base_model.model.model.extra.weight"] = f.s.Ones(ebb.Float32, 2) },
		"embed_tokens": func(all map[string]ebb.Tensor) {
			all["base_model.model.model.embed_tokens.weight"] = f.s.Ones(ebb.Float32, 24, 32)
		},
	} {
		dir := f.edited(name, "{}")
		all := must(safetensors.Read(f.s, name+"/adapter_model.safetensors"))
		change(all)
		testkit.Must(t, safetensors.Save(dir+"/adapter_model.safetensors", all))
		_, err := f.tryLoad(name, dir, nil)
		testkit.WantError(t, err, nil, strings.TrimPrefix(want, "model."))

		model := f.load(name, "llama/base", nil)
		before, held := f.run(name, model), testkit.Holdings(f.s.Stats())
		_, err = lora.Load(t.Context(), f.s, model, f.open(dir))
		if testkit.WantError(t, err, nil, want); testkit.Holdings(f.s.Stats()) != held || f.distance(f.run(name, model), before) != 0 {
			t.Errorf("%s: a load that failed left something behind", want)
		}
	}
	dir := f.edited(name, "{}")
	testkit.Must(t, os.Rename(dir+"/adapter_model.safetensors", dir+"/adapter_model.bin"))
	_, err := f.tryLoad(name, dir, nil)
	testkit.WantError(t, err, nil, "pickled")
}

func TestGradientsPassThroughQuantizedWeights(t *testing.T) {
	f := unpack(t)
	gradients := func(f fixture, name, dir string, opts ...task.Option) (ebb.Tensor, *lora.Adapter) {
		model := f.load(name, dir, nil, opts...)
		a, loss := must(lora.Of(model)), f.lossOf(name, model)
		f.s.Backward(func(s ebb.Scope) ebb.Tensor { return loss(s, 0) })
		var all []ebb.Tensor
		for _, p := range nn.Parameters(a) {
			all = append(all, f.s.Reshape(p.Tensor.Grad(), -1))
		}
		return f.s.Concat(0, all...), a
	}
	for name, types := range map[string][]nn.Precision{
		"llama/start": {ebb.Float16, ebb.Int8, ebb.Q8_0, ebb.Q4_0}, "gpt2/start": {ebb.Int8}, "bert/start": {ebb.Float16, ebb.Int8}, "dinov2/start": {ebb.Int8},
	} {
		for _, held := range types {
			f.each([]string{fmt.Sprint(name, "/", held)}, func(f fixture, _ string) {
				// The update starts at zero, so the merged model has the rounded weights, as Float32.
				got, a := gradients(f, name, name, task.WithWeights(held))
				rounded := f.TempDir()
				testkit.Must(f.T, a.SaveMerged(f.Context(), rounded))
				want, _ := gradients(f, name, f.edited(name, fmt.Sprintf(`{"base_model_name_or_path": %q}`, rounded)))
				tolerance := float32(1e-4)
				if _, blocks := held.(ebb.BlockFormat); blocks || held == ebb.Int8 && headOf(name) != causal {
					tolerance = 0.15 // these products also round their inputs to 8 bits
				}
				if off, size := f.distance(got, want), f.distance(want, f.s.ZerosLike(want)); !(off < tolerance*size) {
					f.Errorf("gradients of up to %v differ by %v", size, off)
				}
			})
		}
	}
}
