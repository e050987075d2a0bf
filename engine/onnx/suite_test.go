package onnx_test

import (
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/internal/test/enginetest"
)

func port(name string, dtype ebb.DType, shape ...int) ebb.Port {
	return ebb.Port{Name: name, DType: dtype, Shape: shape}
}

func TestModels(t *testing.T) {
	need(t)
	layers := enginetest.ModelCase{
		Inputs:  []ebb.Port{port("x", ebb.Float32, -1, 8), port("shift", ebb.Float32, -1, 3)},
		Outputs: []ebb.Port{port("scores", ebb.Float32, -1, 3), port("best", ebb.Int64, -1)},
		Binds:   true,
	}
	positive := enginetest.ModelCase{
		Inputs:  []ebb.Port{port("x", ebb.Float32, -1)},
		Outputs: []ebb.Port{port("kept", ebb.Float32, -1), port("total", ebb.Float32, []int{}...)},
	}
	if must(onnx.Find()).Version < "1.24" {
		positive.Outputs[1].Shape = nil // these cannot tell a scalar from any shape
	}
	for name, c := range map[string]enginetest.ModelCase{"layers": layers, "external": layers, "positive": positive} {
		c.Reference = "testdata/" + name + ".npz"
		c.Load = func(s ebb.Scope) (*engine.Model, error) { return onnx.Load(s, "testdata/"+name+".onnx") }
		t.Run(name, func(t *testing.T) { enginetest.Model(t, c) })
	}
}

func TestCorrupt(t *testing.T) {
	need(t)
	enginetest.Corrupt(t, "testdata/layers.onnx", func(s ebb.Scope, path string) (*engine.Model, error) { return onnx.Load(s, path) })
}
