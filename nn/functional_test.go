package nn_test

import (
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/nn"
)

// A maze reaches its parameters through every kind of reference, and some of them twice.
type maze struct {
	self    *maze
	first   nn.Block
	byName  map[string]nn.Linear
	pair    [2]*nn.Linear
	tied    ebb.Tensor
	dropout *nn.Dropout
}

func (m *maze) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	named := m.self.byName["a"]
	return s.Mul(m.pair[1].Forward(s, s.Tanh(m.pair[0].Forward(s, named.Forward(s, m.first.Forward(s, x))))), m.tied)
}

func newMaze(s ebb.Scope) *maze {
	g := ebb.NewGenerator(1)
	shared := nn.NewLinear(s, g, 3, 3)
	m := &maze{
		first:  nn.Sequential{nn.NewGRU(s, g, 3, 3, nn.RecurrentOptions{}), nn.Checkpointed{Block: nn.NewBatchNorm(s, 3)}},
		byName: map[string]nn.Linear{"a": *nn.NewLinear(s, g, 3, 3)}, pair: [2]*nn.Linear{shared, shared},
		tied: shared.Bias, dropout: nn.NewDropout(g, 0.5),
	}
	m.self = m
	return m
}

func TestFunctionalGivesTheGradientsOfBackward(t *testing.T) {
	s := ebbtest.Scope(t)
	model, other := newMaze(s), newMaze(s)
	x := s.Normal(ebb.NewGenerator(2), ebb.Float32, 0, 1, 5, 3)
	own, with := nn.Functional(model)
	weights, _ := nn.Functional(other)
	for _, w := range weights {
		s.Assign(w, s.Scale(w, 1.5))
	}
	must(t, s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(other.Forward(s, x)) }).Err())
	gradients := s.Gradients(weights, func(s ebb.Scope, w []ebb.Tensor) ebb.Tensor { return s.Sum(with(w).Forward(s, x)) })
	for i, p := range nn.Parameters(model) {
		wantClose(t, s, p.Name, gradients[i], weights[i].Grad())
		if p.Tensor != own[i] {
			t.Errorf("%s of the block itself was replaced", p.Name)
		}
	}
	wantClose(t, s, "the shared statistics", nn.State(model)["first.1.running_mean"], nn.State(other)["first.1.running_mean"])
	if copied := with(weights); copied.self != copied || copied.pair[0] != copied.pair[1] || copied.dropout != model.dropout {
		t.Error("the copy does not share what the block shares")
	}
}

func TestFunctionalRefusesOtherShapes(t *testing.T) {
	s := ebbtest.Scope(t)
	w, with := nn.Functional(nn.NewLinear(s, ebb.NewGenerator(1), 2, 3))
	for mention, weights := range map[string][]ebb.Tensor{
		"1 weights for 2": w[:1], `"bias" is float32[1]`: {w[0], s.Ones(ebb.Float32, 1)}, `"bias": `: {w[0], {}},
	} {
		wantError(t, s.Do(func(s ebb.Scope) error { return with(weights).Forward(s, s.Ones(ebb.Float32, 2)).Err() }), nil, mention)
	}
}
