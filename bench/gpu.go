package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/bench/internal/worker"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/gpu"
	"github.com/ebbml/ebb/internal/test/conformance"
	"github.com/ebbml/ebb/models/llama"
)

// This file holds --gpu, which checks and times a GPU with nothing but this program.

const (
	// conformanceVariable, in the environment, makes this program the tests of a GPU.
	conformanceVariable = "EBB_BENCH_CONFORMANCE"
	reservedFigure      = "peak reserved MiB"
	// llamaBytes is what each token of randomLlama reads: all but the table of embeddings.
	llamaBytes = 2 * (32*(2*4096*4096+2*1024*4096+3*14336*4096) + 128256*4096)
)

var (
	oursOnGPU  = side{name: ours.name, start: startSelf, adjust: func(o *worker.Order) { o.OnGPU = true }}
	torchOnGPU = side{name: pytorch.name, start: python("peer_gpu.py")}
	// The limit reads as many bytes as decoding must.
	bandwidth = side{name: "the bandwidth", start: torchOnGPU.start, apart: true, adjust: func(o *worker.Order) {
		o.Work, o.Sizes = "read", []int{o.Sizes[0], llamaBytes}
	}}
)

var gpuRows = []*row{
	{
		name: "gpu-matmul", title: "Float32 matrix product, 4096³", sides: []side{oursOnGPU, torchOnGPU}, work: "square",
		sizes: []int{4096}, quick: []int{64}, units: 2 * 4096 * 4096 * 4096 / 1e12, unit: "TFLOP/s", tolerance: 1e-4,
	},
	{
		name: "gpu-matmul-f16", title: "Float16 matrix product, 4096³", sides: []side{oursOnGPU, torchOnGPU}, work: "square", weights: "f16",
		sizes: []int{4096}, quick: []int{64}, units: 2 * 4096 * 4096 * 4096 / 1e12, unit: "TFLOP/s", tolerance: 1e-2,
	},
	{
		name: "gpu-minilm", title: "MiniLM, 256 × 128 tokens", sides: []side{oursOnGPU, torchOnGPU}, work: "encode", random: randomMiniLM,
		sizes: []int{256, 128}, quick: []int{2, 8}, units: 256, unit: "texts/s", tolerance: 1e-3, speed: []target{{ratio: 0.5}},
	},
	{
		name: "gpu-train", title: "A GPT-2 training step, 8 × 512 tokens", sides: []side{oursOnGPU, torchOnGPU}, work: "fine_tune", random: randomGPT2,
		sizes: []int{8, 512}, quick: []int{1, 4}, units: 8 * 512, unit: "tokens/s", tolerance: 1e-3, speed: []target{{ratio: 0.5}}, mostReserved: 0.8,
	},
	{
		name: "gpu-decode", title: "Llama 3 8B's shape in bfloat16, decoding 128 tokens", sides: []side{oursOnGPU, torchOnGPU, bandwidth}, work: "llama_decode",
		random: randomLlama("llama-8b", 32, 4096, 14336, 128256), quickRandom: randomLlama("llama-tiny", 2, 512, 256, 1000),
		sizes: []int{128}, quick: []int{2}, units: 128, unit: "tokens/s", tolerance: 0.1,
		speed: []target{{ratio: 3}, {ratio: 0.6, against: bandwidth.name}},
	},
}

func randomLlama(name string, layers, width, hidden, vocabulary int) *randomModel {
	const headWidth, groupSize = 128, 4
	config := fmt.Sprintf(`{"model_type": "llama", "architectures": ["LlamaForCausalLM"], "num_hidden_layers": %d, "hidden_size": %d,
	"intermediate_size": %d, "vocab_size": %d, "num_attention_heads": %d, "num_key_value_heads": %d, "max_position_embeddings": 8192,
	"rms_norm_eps": 1e-5, "rope_theta": 500000, "eos_token_id": 2}`, layers, width, hidden, vocabulary, width/headWidth, width/headWidth/groupSize)
	return &randomModel{name, config, func(l *weightList) {
		l.add("model.embed_tokens.weight", vocabulary, width)
		for i := range layers {
			add := func(name string, shape ...int) { l.add(fmt.Sprintf("model.layers.%d.%s.weight", i, name), shape...) }
			add("input_layernorm", width)
			add("self_attn.q_proj", width, width)
			add("self_attn.k_proj", width/groupSize, width)
			add("self_attn.v_proj", width/groupSize, width)
			add("self_attn.o_proj", width, width)
			add("post_attention_layernorm", width)
			add("mlp.gate_proj", hidden, width)
			add("mlp.up_proj", hidden, width)
			add("mlp.down_proj", width, hidden)
		}
		l.add("model.norm.weight", width)
		l.add("lm_head.weight", vocabulary, width)
		for i := range *l {
			(*l)[i].DType = ebb.BFloat16
		}
	}}
}

func square(e *env) (job, error) {
	s, n := e.s, e.Sizes[0]
	a, b := s.Cast(floats(s, 1, n, n), weightTypes[e.Weights]), s.Cast(floats(s, 2, n, n), weightTypes[e.Weights])
	j, err := forward(func() ebb.Tensor {
		return s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Cast(s.MatMul(a, b), ebb.Float32) })
	})
	j.Step = func() error {
		s.MatMul(a, b).Release()
		return nil
	}
	return j, err
}

// llamaDecode continues a text of one token. Its result is the first logits.
func llamaDecode(e *env) (job, error) {
	model, err := llama.Load(e.ctx, e.s, e.repo)
	if err != nil {
		return job{}, err
	}
	j, err := forward(func() ebb.Tensor { return model.Forward(e.s, e.s.Ones(ebb.Int64, 1, 1)) })
	options := generate.Options{Search: generate.Greedy{}, MaxTokens: e.Sizes[0]}
	j.Step = func() error {
		results, err := generate.Run(e.ctx, e.s, model, [][]int{{1}}, options)
		if err == nil && len(results[0].Tokens) != options.MaxTokens {
			err = fmt.Errorf("the text ended after %d tokens", len(results[0].Tokens))
		}
		return err
	}
	return j, cmp.Or(err, j.Step())
}

// prepareOnGPU is prepare for a step that ends when the device has done its work.
func prepareOnGPU(ctx context.Context, s ebb.Scope, o worker.Order) (job, error) {
	device, err := gpu.Open() // until the process ends
	if err != nil {
		return job{}, err
	}
	s = s.Child(ebb.WithDevice(device))
	j, err := prepare(ctx, s, o)
	if err != nil {
		return j, err
	}
	if count := s.Stats().FallbackOps; count > 0 {
		return j, fmt.Errorf("%d operations ran on the cpu", count)
	}
	step := j.Step
	j.Step = func() error { return errors.Join(step(), device.Wait()) }
	j.Figures[reservedFigure] = float64(device.Counters().PeakReservedBytes) / (1 << 20)
	return j, nil
}

// checkGPU runs the conformance suite in a process of its own, since package testing ends that.
func checkGPU(ctx context.Context, quick bool) error {
	device, err := gpu.Open()
	if err != nil {
		return err
	}
	info := device.Info()
	fmt.Printf("%s is %s, with %s.\n\n", info.Name, info.Model, info.Driver)
	self, err := os.Executable()
	if err = errors.Join(err, device.Close()); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, "-test.run="+choose(quick, "Conformance/^Add$", "."), "-test.short="+fmt.Sprint(quick))
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), conformanceVariable+"=1"), os.Stdout, os.Stderr
	fmt.Println("The conformance suite:")
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the conformance suite failed: %w", err)
	}
	return nil
}

func runConformance() {
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "Conformance", F: func(t *testing.T) {
		device, err := gpu.Open()
		if err != nil {
			t.Fatal(err)
		}
		conformance.Run(t, device)
		if err := errors.Join(device.Wait(), device.Close()); err != nil {
			t.Error(err)
		}
	}}}, nil, nil)
}

func (r *results) gpuTable(trials []trial) string {
	var b strings.Builder
	var notes []string
	b.WriteString("| Work | Unit | ebb | PyTorch | Ratio | Target | Verdict |\n| --- | --- | --: | --: | --- | --- | --- |\n")
	for _, t := range trials {
		o := outcome{t.row, r.Trials[t.key()]}
		lines := []line{{title: o.title, verdict: failed}}
		if o.Failure == "" {
			lines = o.speedLines()
		}
		if o.Failure == "" && o.mostReserved != 0 {
			l := o.line("– peak reserved on the device", "MiB", figure(reservedFigure, 1), "")
			l.atMost(o.mostReserved)
			lines = append(lines, l)
		}
		for _, l := range lines {
			fmt.Fprintf(&b, "| %s | %s | %s | %s | %s | %s | %s |\n", l.title, l.unit, l.cells[ours.name], l.cells[pytorch.name], l.comparison(), l.goal, l.verdict)
		}
		for _, s := range o.Sides {
			if s.Missing != "" {
				notes = appendNew(notes, fmt.Sprintf("%s did not run: %s\n", s.Name, code(s.Missing)))
			} else if s.Name == pytorch.name {
				notes = appendNew(notes, s.Name+": "+s.Versions+".\n")
			}
		}
	}
	return b.String() + "\n" + strings.Join(notes, "\n")
}
