package main

import (
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/llama"
	"github.com/ebbml/ebb/models/lora"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/optim"
)

// Both sides compute in Float32, and keep their activations. ebb leaves the weights in 16 bits.
var loraRow = &row{
	name: "smol-lora", title: "SmolLM2-135M, LoRA of rank 8 on every linear layer, 4 × 128 tokens", section: "training",
	sides: []side{ours, {name: "peft", start: python("peer_peft.py")}},
	work:  "lora", model: "HuggingFaceTB/SmolLM2-135M-Instruct", sizes: []int{4, 128}, quick: []int{1, 4}, units: 4 * 128, unit: "tokens/s", tolerance: 1e-4,
	speed: []target{{ratio: 1}}, resident: []target{{ratio: 0.5}},
}

// loraStep has the losses of its first two steps compared.
func loraStep(e *env) (j job, _ error) {
	s, size, length := e.s, e.Sizes[0], e.Sizes[1]
	model, err := llama.Load(e.ctx, s, e.repo)
	if err != nil {
		return j, err
	}
	adapter, err := lora.New(s, model, lora.Config{Rank: 8, Alpha: 16})
	if err != nil {
		return j, err
	}
	for _, p := range nn.Parameters(adapter) {
		if strings.HasSuffix(p.Name, ".A.weight") {
			s.Into(p.Tensor, func(s ebb.Scope) ebb.Tensor { return s.Scale(floats(s, 2, p.Tensor.Shape()...), 1./32) })
		}
	}
	opt, err := optim.New(s, nn.Parameters(adapter), optim.AdamW{LR: 2e-4, WeightDecay: 0.01})
	if err != nil {
		return j, err
	}
	var batch []generate.Example
	for ids := range slices.Chunk(someTokens(size*(length+1)), length+1) {
		batch = append(batch, generate.Example{IDs: ids})
	}
	var loss float32
	j.Step = func() error {
		return s.Do(func(s ebb.Scope) (err error) {
			opt.ZeroGrad(s)
			if loss, err = ebb.Item[float32](s.Backward(func(s ebb.Scope) ebb.Tensor { return generate.Loss(s, model, batch) })); err != nil {
				return err
			}
			return opt.Step(s)
		})
	}
	for range 2 {
		if err := j.Step(); err != nil {
			return j, err
		}
		j.Result = append(j.Result, float64(loss))
	}
	return j, nil
}
