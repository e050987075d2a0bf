package conformance

import (
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/op"
)

// A faultyEngine spoils each float32 Exp after it has run.
type faultyEngine struct {
	op.Engine
	spoil func(in, out *op.Array)
}

func (e faultyEngine) Run(c *op.Call) error {
	err := e.Engine.Run(c)
	if c.Op == op.Exp {
		e.spoil(&c.In[0], &c.Out[0])
	}
	return err
}

func at(a *op.Array, i int) *float32 { return (*float32)(unsafe.Add(a.Data, 4*i)) }

func TestHarnessFindsFaults(t *testing.T) {
	c := allCases(t)["Exp"][0] // 6 floats, in a buffer with room for 16
	wrongIf := func(when func(in, out *op.Array) bool) func(in, out *op.Array) {
		return func(in, out *op.Array) {
			if when(in, out) {
				*at(out, 5) *= 1 + 2e-6
			}
		}
	}
	for want, spoil := range map[string]func(in, out *op.Array){
		"element 5 is":             wrongIf(func(_, _ *op.Array) bool { return true }),
		"that die in a region":     wrongIf(func(in, out *op.Array) bool { return in.Data == out.Data }),
		"on transposed inputs":     wrongIf(func(in, _ *op.Array) bool { return !in.IsDense() }),
		"on gapped inputs":         wrongIf(func(in, _ *op.Array) bool { return !slices.Contains(in.Strides[:2], 1) }),
		"on unaligned inputs":      wrongIf(func(in, _ *op.Array) bool { return uintptr(in.Data)%4 != 0 }),
		"outside its destination":  func(_, out *op.Array) { *at(out, 6) = 0 },
		"changed the memory of an": func(in, _ *op.Array) { *at(in, 0) = 0 },
	} {
		if err := c.check(faultyEngine{cpu.Engine{}, spoil}, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a failure with %q", err, want)
		}
	}
}

// Sin's gradient is made of Cos, so a fault there shows in no result of Sin.
type wrongCosine struct{ op.Engine }

func (e wrongCosine) Run(c *op.Call) error {
	err := e.Engine.Run(c)
	if out := &c.Out[0]; c.Op == op.Cos && out.DType == op.Float64 {
		*(*float64)(out.Data) *= 1.001
	}
	return err
}

func TestHarnessFindsWrongGradients(t *testing.T) {
	c, engine := allCases(t)["Sin"][1], wrongCosine{cpu.Engine{}}
	if err := c.check(engine, true); err == nil || !strings.Contains(err.Error(), "gradient of input 0") {
		t.Errorf("against PyTorch: got %v, want a wrong gradient", err)
	}
	if _, err := c.program().checkDifferences(engine); err == nil || !strings.Contains(err.Error(), "differences give") {
		t.Errorf("against differences: got %v, want a wrong gradient", err)
	}
}

func TestHarnessTellsDistributionsApart(t *testing.T) {
	c := *allCases(t)["Normal"][0]
	c.args = slices.Clone(c.args)
	c.args[3] = c.args[3].(float64) * 1.2 // the deviation
	if err := c.check(ebb.CPU(), true); err == nil || !strings.Contains(err.Error(), "quantile") {
		t.Errorf("got %v, want a wrong quantile", err)
	}
}
