package gpu_test

import (
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/recurrent"
)

func TestRecurrenceAndItsGradientsAgreeWithTheCPU(t *testing.T) {
	const steps, width = 5, 3
	for _, c := range []struct {
		name    string
		args    op.RecurrentArgs
		hidden  int
		lengths []int
	}{
		{"tanh", op.RecurrentArgs{Cell: op.TanhCell}, 7, []int{5, 2, 0}},
		{"relu", op.RecurrentArgs{Cell: op.ReluCell}, 8, []int{5, 5}},
		{"GRU", op.RecurrentArgs{Cell: op.GRUCell, Blocks: [4]uint8{1, 0, 2}}, 33, []int{3, 5, 0, 1, 4, 5, 5, 2, 5}},
		{"LSTM", op.RecurrentArgs{Cell: op.LSTMCell, Blocks: [4]uint8{0, 2, 3, 1}}, 140, []int{4, 0, 5}},
	} {
		withComparison(t, c.name, func(w *comparison) {
			rows, batch := c.args.Cell.Gates()*c.hidden, len(c.lengths)
			small := func(shape ...int) ebb.Tensor { return w.cpu.Normal(w.g, ebb.Float32, 0, 0.2, shape...) }
			w.compareGradients(func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				layer := recurrent.Layer{Name: c.name, RecurrentArgs: c.args, InputWeight: in[1], HiddenWeight: in[2], HiddenBias: in[3]}
				if c.args.Cell != op.LSTMCell {
					y, h, _ := layer.Run(s, in[0], in[4], ebb.Tensor{}, c.lengths)
					return s.Concat(0, y, s.Unsqueeze(h, 0))
				}
				y, h, cell := layer.Run(s, in[0], in[4], in[5], c.lengths)
				return s.Concat(0, y, s.Unsqueeze(h, 0), s.Unsqueeze(cell, 0))
			}, w.normal(ebb.Float32, steps, batch, width), small(rows, width), small(rows, c.hidden), small(rows), small(batch, c.hidden), small(batch, c.hidden))
		})
	}
}
