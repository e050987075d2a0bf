package conformance

import (
	"errors"
	"io/fs"
	"math"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
)

func TestANilGeneratorGivesErrors(t *testing.T) {
	var g *ebb.Generator
	_, marshalled := g.MarshalText()
	for _, err := range []error{marshalled, g.UnmarshalText([]byte("1:0"))} {
		if !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
}

// The fixture has no such case, since PyTorch misses this gradient in the 16-bit types.
func TestLogSumExpOfLargeHalvesHasSoftmaxAsItsGradient(t *testing.T) {
	s := ebbtest.Scope(t)
	for _, dt := range []ebb.DType{ebb.Float16, ebb.BFloat16} {
		logits := s.Full(dt, 1000, 4).RequireGrad()
		s.Backward(func(s ebb.Scope) ebb.Tensor { return s.LogSumExp(logits) })
		got, err := read(logits.Grad())
		if err != nil || math.Abs(got[0]-0.25) > 1e-3 {
			t.Errorf("%v: got %v and %v, want a quarter each", dt, got, err)
		}
	}
}
