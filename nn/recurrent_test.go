package nn_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/nn"
)

var noState ebb.Tensor

// recurrentSubjects are the twins of the cases in recurrent() of reference/nn_cases.py.
func recurrentSubjects(s ebb.Scope, g *ebb.Generator) map[string]subject {
	// joined makes a subject of a function whose results are compared as one vector.
	joined := func(block any, f func(s ebb.Scope, x, h, c ebb.Tensor) []ebb.Tensor) subject {
		return subject{block: block, run: func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.Tidy(func(s ebb.Scope) ebb.Tensor {
				in = slices.Concat(in, []ebb.Tensor{noState, noState})
				results := f(s, in[0], in[1], in[2])
				for i, t := range results {
					results[i] = s.Reshape(t, -1)
				}
				return s.Concat(0, results...)
			})
		}}
	}
	lstm := func(opts nn.RecurrentOptions, lengths ...int) subject {
		b := nn.NewLSTM(s, g, 3, 4, opts)
		return joined(b, func(s ebb.Scope, x, h, c ebb.Tensor) []ebb.Tensor {
			y, h, c := b.Run(s, x, h, c, lengths...)
			return []ebb.Tensor{y, h, c}
		})
	}
	type withOneState interface {
		Run(s ebb.Scope, x, h ebb.Tensor, lengths ...int) (y, lastH ebb.Tensor)
	}
	simple := func(b withOneState, lengths ...int) subject {
		return joined(b, func(s ebb.Scope, x, h, _ ebb.Tensor) []ebb.Tensor {
			y, h := b.Run(s, x, h, lengths...)
			return []ebb.Tensor{y, h}
		})
	}
	deep := nn.RecurrentOptions{Layers: 2, Bidirectional: true, BatchFirst: true}
	lstmCell, gruCell, rnnCell := nn.NewLSTMCell(s, g, 3, 4), nn.NewGRUCell(s, g, 3, 4), nn.NewRNNCell(s, g, 3, 4)
	rnnCell.Relu = true
	return map[string]subject{
		"lstm":              layer(nn.NewLSTM(s, g, 3, 4, nn.RecurrentOptions{})),
		"checkpointed_lstm": layer(nn.Checkpointed{Block: nn.NewLSTM(s, g, 3, 4, nn.RecurrentOptions{})}).against("lstm"),
		"lstm_deep":         lstm(deep),
		"lstm_lengths":      lstm(deep, 2, 5, 1),
		"lstm_single":       lstm(nn.RecurrentOptions{NoBias: true, BatchFirst: true}),
		"lstm_projected":    lstm(nn.RecurrentOptions{Layers: 2, Bidirectional: true, Projection: 2}),
		"lstm_dropped":      lstm(nn.RecurrentOptions{Layers: 2, Dropout: 1}),
		"gru":               layer(nn.NewGRU(s, g, 3, 4, nn.RecurrentOptions{NoBias: true})),
		"gru_lengths":       simple(nn.NewGRU(s, g, 3, 4, deep), 2, 5, 1),
		"rnn":               layer(nn.NewRNN(s, g, 3, 4, nn.RecurrentOptions{Relu: true})),
		"rnn_lengths":       simple(nn.NewRNN(s, g, 3, 4, deep), 2, 5, 1),
		"lstm_cell": joined(lstmCell, func(s ebb.Scope, x, h, c ebb.Tensor) []ebb.Tensor {
			h, c = lstmCell.Step(s, x, h, c)
			return []ebb.Tensor{h, c}
		}),
		"gru_cell": joined(gruCell, func(s ebb.Scope, x, h, _ ebb.Tensor) []ebb.Tensor { return []ebb.Tensor{gruCell.Step(s, x, h)} }),
		"rnn_cell": joined(rnnCell, func(s ebb.Scope, x, h, _ ebb.Tensor) []ebb.Tensor { return []ebb.Tensor{rnnCell.Step(s, x, h)} }),
	}
}

func allSubjects(s ebb.Scope) map[string]subject {
	all := subjects(s)
	maps.Copy(all, recurrentSubjects(s, ebb.NewGenerator(1)))
	return all
}

func TestPaddingAffectsNothing(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	lstm := nn.NewLSTM(s, g, 2, 3, nn.RecurrentOptions{Bidirectional: true})
	x, h := s.Normal(g, ebb.Float32, 0, 1, 4, 2, 2), s.Normal(g, ebb.Float32, 0, 1, 2, 2, 3)
	s.Fill(s.Slice(x, 0, 3, 4), math.NaN())
	var last ebb.Tensor
	must(t, s.Backward(func(s ebb.Scope) ebb.Tensor {
		y, h, _ := lstm.Run(s, x, h, noState, 3, 0)
		last = s.Keep(h)
		return s.Sum(y)
	}).Err())
	for _, p := range nn.Parameters(lstm) {
		if slices.ContainsFunc(values(t, s, p.Tensor.Grad()), math.IsNaN) {
			t.Errorf("the gradient of %s has NaN", p.Name)
		}
	}
	wantClose(t, s, "the last state of an empty sequence", s.Select(last, 1, 1), s.Select(h, 1, 1))
	y, last, _ := lstm.Run(s, s.Slice(x, 0, 0, 0), h, noState)
	wantClose(t, s, "the last state after no steps", last, h)
	wantClose(t, s, "the output of no steps", y, s.Zeros(ebb.Float32, 0, 2, 6))
}

func TestRecurrentBlocksTakeNarrowFloats(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	gru, x := nn.NewGRU(s, g, 2, 3, nn.RecurrentOptions{}), s.Cast(s.Normal(g, ebb.Float32, 0, 1, 9, 2, 2), ebb.Float16)
	convert := func(dt ebb.DType) {
		for name, w := range gru.Weights {
			gru.Weights[name] = s.Cast(w, dt)
		}
	}
	convert(ebb.Float16)
	got := gru.Forward(s, x)
	convert(ebb.Float32)
	wantClose(t, s, "the output", got, s.Cast(gru.Forward(s, s.Cast(x, ebb.Float32)), ebb.Float16))
}

func TestRecurrentErrors(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	lstm, x := nn.NewLSTM(s, g, 2, 3, nn.RecurrentOptions{}), s.Zeros(ebb.Float32, 4, 5, 2)
	fails := func(kind error, mention string, f func(s ebb.Scope) ebb.Tensor) {
		t.Helper()
		s := s.Child()
		wantError(t, f(s).Err(), kind, mention)
		wantError(t, s.Close(), kind, mention)
	}
	run := func(x, h, c ebb.Tensor, lengths ...int) func(ebb.Scope) ebb.Tensor {
		return func(s ebb.Scope) ebb.Tensor {
			_, _, c := lstm.Run(s, x, h, c, lengths...)
			return c
		}
	}
	fails(ebb.ErrShape, "3 axes", run(s.Zeros(ebb.Float32, 2), noState, noState))
	fails(ebb.ErrShape, "has 7 features, and the layer takes 2", run(s.Zeros(ebb.Float32, 4, 5, 7), noState, noState))
	fails(ebb.ErrDType, "floats", run(s.Zeros(ebb.Int64, 4, 5, 2), noState, noState))
	fails(ebb.ErrDType, "float64", run(s.Zeros(ebb.Float64, 4, 5, 2), noState, noState))
	fails(ebb.ErrShape, "layers and directions", run(x, s.Zeros(ebb.Float32, 5, 3), noState))
	fails(ebb.ErrShape, "cell state", run(x, noState, s.Zeros(ebb.Float32, 1, 4, 3)))
	fails(ebb.ErrShape, "2 lengths for 5", run(x, noState, noState, 1, 2))
	fails(ebb.ErrIndex, "sequence 4 has length 5", run(x, noState, noState, 1, 2, 3, 4, 5))
	fails(ebb.ErrReleased, "LSTM", run(noState, noState, noState))
	region := s.Child()
	_, lost, _ := lstm.Run(region, x, noState, noState)
	must(t, region.Close())
	fails(ebb.ErrReleased, "Replace", run(x, lost, noState))
	fails(ebb.ErrReleased, "Replace", func(s ebb.Scope) ebb.Tensor { return nn.NewGRUCell(s, g, 2, 3).Step(s, s.Select(x, 0, 0), lost) })
	fails(nil, "nil", func(s ebb.Scope) ebb.Tensor { return (*nn.GRU)(nil).Forward(s, x) })
	fails(ebb.ErrShape, "constructor", func(s ebb.Scope) ebb.Tensor { return new(nn.RNN).Forward(s, x) })
	fails(nil, "GRUCell", func(s ebb.Scope) ebb.Tensor { return new(nn.GRUCell).Step(s, s.Select(x, 0, 0), noState) })
	for mention, opts := range map[string]nn.RecurrentOptions{
		"Layers": {Layers: -1}, "Dropout": {Dropout: 2}, "Projection": {Projection: 2}, "Relu": {Relu: true},
	} {
		fails(ebb.ErrIndex, mention, func(s ebb.Scope) ebb.Tensor { return nn.NewGRU(s, g, 2, 3, opts).Forward(s, x) })
	}
}
