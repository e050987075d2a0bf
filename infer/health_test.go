package infer_test

import (
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
)

type breakable struct{ broken bool }

func (*breakable) Forward(_ ebb.Scope, x ebb.Tensor) ebb.Tensor { return x }
func (b *breakable) Healthy() bool                              { return !b.broken }

func TestAModelIsAsHealthyAsItsBlock(t *testing.T) {
	block := new(breakable)
	model, err := infer.NewModel(testkit.Scope(t), func(ebb.Scope) (nn.Block, error) { return block, nil })
	testkit.Must(t, err)
	for _, block.broken = range []bool{false, true} {
		if model.Healthy() == block.broken {
			t.Errorf("with broken %v, Healthy is the same", block.broken)
		}
	}
	if !infer.Healthy(struct{}{}) {
		t.Error("a network with no Healthy method is unhealthy")
	}
}
