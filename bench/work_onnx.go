package main

import (
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/bench/internal/worker"
	"github.com/ebbml/ebb/npy"
	"github.com/ebbml/ebb/onnx"
)

func init() { works["run_file"], works["load_file"] = runFile, loadFile }

// runFile runs an ONNX file on the arrays that lie beside it, and compares its first output.
func runFile(e *env) (j job, _ error) {
	model, err := onnx.Load(e.s, e.Model)
	if err != nil {
		return j, err
	}
	arrays, err := npy.LoadNPZ(e.s, strings.TrimSuffix(e.Model, ".onnx")+".npz")
	if err != nil {
		return j, err
	}
	inputs, first := map[string]any{}, model.Outputs()[0].Name
	for _, port := range model.Inputs() {
		inputs[port.Name] = arrays[port.Name]
	}
	j.Step = func() error {
		return e.s.Do(func(s ebb.Scope) error {
			_, err := model.Run(s, inputs)
			return err
		})
	}
	err = e.s.Do(func(s ebb.Scope) error {
		outputs, err := model.Run(s, inputs)
		if err != nil {
			return err
		}
		return ebb.With(s.Cast(outputs[first].(ebb.Tensor), ebb.Float32), func(values []float32) { j.Result = worker.Sample(values) })
	})
	return j, err
}

// loadFile compares the number of outputs.
func loadFile(e *env) (j job, _ error) {
	outputs := 0
	j.Step = func() error {
		model, err := onnx.Load(e.s, e.Model)
		if err != nil {
			return err
		}
		outputs = len(model.Outputs())
		defer ebb.Trim() // so that each load has to get its memory from the system, as a first one does
		return model.Close()
	}
	err := j.Step()
	j.Result = []float64{float64(outputs)}
	return j, err
}
