package nn

import (
	"cmp"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/recurrent"
)

// cellWeights is what the three cells share. The biases may be the zero Tensor.
type cellWeights struct {
	WeightIH, WeightHH ebb.Tensor // [gates·hidden, in] and [gates·hidden, hidden]
	BiasIH, BiasHH     ebb.Tensor // [gates·hidden]
}

// An LSTMCell is one step of an [LSTM], for a loop of your own.
type LSTMCell struct{ cellWeights }

// A GRUCell is one step of a [GRU].
type GRUCell struct{ cellWeights }

// An RNNCell is one step of an [RNN].
type RNNCell struct {
	cellWeights
	// Relu has it use Relu in place of Tanh.
	Relu bool
}

// NewLSTMCell returns a cell with biases.
func NewLSTMCell(s ebb.Scope, g *ebb.Generator, in, hidden int) *LSTMCell {
	return &LSTMCell{newCellWeights(s, g, op.LSTMCell, in, hidden)}
}

// NewGRUCell returns a cell with biases.
func NewGRUCell(s ebb.Scope, g *ebb.Generator, in, hidden int) *GRUCell {
	return &GRUCell{newCellWeights(s, g, op.GRUCell, in, hidden)}
}

// NewRNNCell returns a cell with biases.
func NewRNNCell(s ebb.Scope, g *ebb.Generator, in, hidden int) *RNNCell {
	return &RNNCell{cellWeights: newCellWeights(s, g, op.TanhCell, in, hidden)}
}

func newCellWeights(s ebb.Scope, g *ebb.Generator, cell op.Cell, in, hidden int) cellWeights {
	rows := cell.Gates() * hidden
	return cellWeights{
		recurrentWeight(s, g, hidden, rows, in), recurrentWeight(s, g, hidden, rows, hidden),
		recurrentWeight(s, g, hidden, rows), recurrentWeight(s, g, hidden, rows),
	}
}

// Step returns the states that follow h and c, which are [batch, hidden] or the zero Tensor for zeros,
// given x [batch, in]. For a single sequence, all three may lack the batch axis.
func (l *LSTMCell) Step(s ebb.Scope, x, h, c ebb.Tensor) (nextH, nextC ebb.Tensor) {
	if l == nil {
		h = s.Fail("LSTMCell", errNilBlock, x)
		return h, h
	}
	return l.step(s, "LSTMCell", op.LSTMCell, x, h, c)
}

// Step is [LSTMCell.Step] with no cell state.
func (l *GRUCell) Step(s ebb.Scope, x, h ebb.Tensor) ebb.Tensor {
	if l == nil {
		return s.Fail("GRUCell", errNilBlock, x)
	}
	h, _ = l.step(s, "GRUCell", op.GRUCell, x, h, none)
	return h
}

// Step is [LSTMCell.Step] with no cell state.
func (l *RNNCell) Step(s ebb.Scope, x, h ebb.Tensor) ebb.Tensor {
	if l == nil {
		return s.Fail("RNNCell", errNilBlock, x)
	}
	h, _ = l.step(s, "RNNCell", plainCell(l.Relu), x, h, none)
	return h
}

func (w *cellWeights) step(s ebb.Scope, name string, cell op.Cell, x, h, c ebb.Tensor) (nextH, nextC ebb.Tensor) {
	err := cmp.Or(checkCarried(h), checkCarried(c))
	if x.Rank() != 1 && x.Rank() != 2 {
		err = fmt.Errorf("%w: the input must be [batch, features], or a vector", ebb.ErrShape)
	}
	if err != nil {
		h = s.Fail(name, err, x)
		return h, h
	}
	layer := recurrent.Layer{
		Name: name, RecurrentArgs: inPyTorchOrder(cell),
		InputWeight: w.WeightIH, HiddenWeight: w.WeightHH, InputBias: w.BiasIH, HiddenBias: w.BiasHH,
	}
	return s.Tidy2(func(s ebb.Scope) (ebb.Tensor, ebb.Tensor) {
		if x.Rank() == 2 {
			_, h, c := layer.Run(s, s.Unsqueeze(x, 0), h, c, nil)
			return h, c
		}
		_, h, c := layer.Run(s, s.Reshape(x, 1, 1, x.Len()), optional(s.Unsqueeze, h, 0), optional(s.Unsqueeze, c, 0), nil)
		if cell != op.LSTMCell {
			return s.Squeeze(h, 0), none
		}
		return s.Squeeze(h, 0), s.Squeeze(c, 0)
	})
}
