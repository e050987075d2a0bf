package nn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/recurrent"
)

// RecurrentOptions adjusts an [LSTM], a [GRU] or an [RNN]. The zero value is PyTorch's default: one
// layer with biases, which goes forwards through [steps, batch, features].
type RecurrentOptions struct {
	// Layers is how many are stacked. 0 means 1.
	Layers int
	// Bidirectional gives each layer a twin that goes backwards. Their outputs are joined.
	Bidirectional bool
	// BatchFirst makes the input and the output [batch, steps, features]. It does not affect the states.
	BatchFirst bool
	// Dropout applies in training to the output of each layer but the last.
	Dropout float64
	NoBias  bool
	// Projection, unless it is 0, is the width to which an LSTM projects its hidden state.
	Projection int
	// Relu has an RNN use Relu in place of Tanh.
	Relu bool
}

// maxRecurrentLayers is far more than any network has, and stops a wild count.
const maxRecurrentLayers = 1 << 10

// stacked is what the three recurrent blocks share.
type stacked struct {
	// Weights has PyTorch's names, such as weight_ih_l0, bias_hh_l1_reverse and weight_hr_l0.
	Weights map[string]ebb.Tensor `nn:",inline"`
	// Dropout applies between the layers. It is nil if the options ask for none.
	Dropout *Dropout

	name    string
	cell    op.Cell
	options RecurrentOptions
	err     error // from the constructor
}

// An LSTM is a stack of long short-term memory layers.
type LSTM struct{ stacked }

// A GRU is a stack of layers of gated recurrent units.
type GRU struct{ stacked }

// An RNN is a stack of plain recurrent layers, each step of which is Tanh(W·x + U·h + b).
type RNN struct{ stacked }

// NewLSTM returns an LSTM for inputs of in features.
func NewLSTM(s ebb.Scope, g *ebb.Generator, in, hidden int, opts RecurrentOptions) *LSTM {
	return &LSTM{newStacked(s, g, "LSTM", op.LSTMCell, in, hidden, opts)}
}

// NewGRU returns a GRU for inputs of in features.
func NewGRU(s ebb.Scope, g *ebb.Generator, in, hidden int, opts RecurrentOptions) *GRU {
	return &GRU{newStacked(s, g, "GRU", op.GRUCell, in, hidden, opts)}
}

// NewRNN returns an RNN for inputs of in features.
func NewRNN(s ebb.Scope, g *ebb.Generator, in, hidden int, opts RecurrentOptions) *RNN {
	return &RNN{newStacked(s, g, "RNN", plainCell(opts.Relu), in, hidden, opts)}
}

func plainCell(relu bool) op.Cell {
	if relu {
		return op.ReluCell
	}
	return op.TanhCell
}

func (o *RecurrentOptions) check(cell op.Cell, hidden int) error {
	switch {
	case hidden < 1:
		return fmt.Errorf("%w: the layer needs at least one hidden unit", ebb.ErrShape)
	case o.Layers < 1 || o.Layers > maxRecurrentLayers:
		return fmt.Errorf("%w: Layers is %d, and the limits are 1 and %d", ebb.ErrIndex, o.Layers, maxRecurrentLayers)
	case !(o.Dropout >= 0 && o.Dropout <= 1):
		return fmt.Errorf("%w: Dropout is %v, and must be a probability", ebb.ErrIndex, o.Dropout)
	case o.Projection < 0 || o.Projection > 0 && cell != op.LSTMCell:
		return fmt.Errorf("%w: Projection is %d; only an LSTM has one, and it must be positive", ebb.ErrIndex, o.Projection)
	case o.Relu && cell != op.ReluCell:
		return fmt.Errorf("%w: only an RNN can use Relu", ebb.ErrIndex)
	}
	return nil
}

func newStacked(s ebb.Scope, g *ebb.Generator, name string, cell op.Cell, in, hidden int, opts RecurrentOptions) stacked {
	opts.Layers = cmp.Or(opts.Layers, 1)
	r := stacked{Weights: map[string]ebb.Tensor{}, name: name, cell: cell, options: opts}
	if err := opts.check(cell, hidden); err != nil {
		r.err = s.Fail("New"+name, err).Err()
		return r
	}
	if opts.Dropout > 0 {
		r.Dropout = NewDropout(g, opts.Dropout)
	}
	rows, out := cell.Gates()*hidden, cmp.Or(opts.Projection, hidden)
	for layer := range opts.Layers {
		for direction := range r.directions() {
			draw := func(name string, shape ...int) {
				r.Weights[name+layerSuffix(layer, direction)] = recurrentWeight(s, g, hidden, shape...)
			}
			draw("weight_ih", rows, in)
			draw("weight_hh", rows, out)
			if !opts.NoBias {
				draw("bias_ih", rows)
				draw("bias_hh", rows)
			}
			if opts.Projection > 0 {
				draw("weight_hr", out, hidden)
			}
		}
		in = r.directions() * out
	}
	return r
}

func recurrentWeight(s ebb.Scope, g *ebb.Generator, hidden int, shape ...int) ebb.Tensor {
	return symmetric(s, g, 1/math.Sqrt(float64(max(hidden, 1))), shape...).RequireGrad()
}

func layerSuffix(layer, direction int) string {
	return "_l" + strconv.Itoa(layer) + [...]string{"", "_reverse"}[direction]
}

func (r *stacked) directions() int {
	if r.options.Bidirectional {
		return 2
	}
	return 1
}

// Forward returns the output of [LSTM.Run] from states of zeros.
func (l *LSTM) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		y, _, _ := l.Run(s, x, none, none)
		return y
	})
}

// Run takes x [steps, batch, in], and returns the last layer's hidden state after each step, as
// [steps, batch, directions·hidden]. It also returns the last hidden and cell states of every layer.
//
// The states h and c are [layers·directions, batch, hidden], and either may be the zero Tensor for
// zeros. For a single sequence, x and the states may all lack the batch axis.
//
// If the sequences are padded at their ends, pass the length of each, in any order. The output is
// then zeros past those, and the padding affects nothing.
func (l *LSTM) Run(s ebb.Scope, x, h, c ebb.Tensor, lengths ...int) (y, lastH, lastC ebb.Tensor) {
	if l == nil {
		y = s.Fail("LSTM", errNilBlock, x)
		return y, y, y
	}
	return l.run(s, x, h, c, lengths)
}

// Forward returns the output of [GRU.Run] from a state of zeros.
func (l *GRU) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		y, _ := l.Run(s, x, none)
		return y
	})
}

// Run is [LSTM.Run] with no cell state.
func (l *GRU) Run(s ebb.Scope, x, h ebb.Tensor, lengths ...int) (y, lastH ebb.Tensor) {
	if l == nil {
		y = s.Fail("GRU", errNilBlock, x)
		return y, y
	}
	y, lastH, _ = l.run(s, x, h, none, lengths)
	return y, lastH
}

// Forward returns the output of [RNN.Run] from a state of zeros.
func (l *RNN) Forward(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		y, _ := l.Run(s, x, none)
		return y
	})
}

// Run is [LSTM.Run] with no cell state.
func (l *RNN) Run(s ebb.Scope, x, h ebb.Tensor, lengths ...int) (y, lastH ebb.Tensor) {
	if l == nil {
		y = s.Fail("RNN", errNilBlock, x)
		return y, y
	}
	y, lastH, _ = l.run(s, x, h, none, lengths)
	return y, lastH
}

func (r *stacked) check(x ebb.Tensor, states ...ebb.Tensor) error {
	count := r.options.Layers * r.directions()
	switch {
	case r.err != nil:
		return r.err
	case count == 0:
		return fmt.Errorf("%w: the block has no layers; make it with its constructor", ebb.ErrShape)
	case x.Rank() != 2 && x.Rank() != 3:
		return fmt.Errorf("%w: the input needs 3 axes, or 2 for a single sequence", ebb.ErrShape)
	}
	for _, t := range states {
		if err := checkCarried(t); err != nil {
			return err
		} else if t != none && (t.Rank() != x.Rank() || t.Dim(0) != count) {
			return fmt.Errorf("%w: a state has shape %v; it needs as many axes as the input, and size %d on the first, for the layers and directions",
				ebb.ErrShape, t.Shape(), count)
		}
	}
	return nil
}

// checkCarried returns an error for a state that is given, and cannot be used.
func checkCarried(state ebb.Tensor) error {
	if state == none || state.DType() != 0 {
		return nil
	}
	_, err := ebb.Internal(op.Key{}).Describe(state)
	// The Err of a failed tensor is that of an earlier operation, which passes on as it is.
	if !errors.Is(err, ebb.ErrReleased) || errors.Is(err, state.Err()) {
		return err
	}
	return fmt.Errorf("the state's %w; to carry one out of Backward or another region, "+
		"start it as zeros outside the loop, and update it with Replace", err)
}

func (r *stacked) run(s ebb.Scope, x, h, c ebb.Tensor, lengths []int) (y, lastH, lastC ebb.Tensor) {
	if err := r.check(x, h, c); err != nil {
		y = s.Fail(cmp.Or(r.name, "Run"), err, x)
		return y, y, y
	}
	results := s.TidyAll(func(s ebb.Scope) []ebb.Tensor {
		single, swapped := x.Rank() == 2, x.Rank() == 3 && r.options.BatchFirst
		if single {
			x, h, c = s.Unsqueeze(x, 1), optional(s.Unsqueeze, h, 1), optional(s.Unsqueeze, c, 1)
		} else if swapped {
			x = s.SwapAxes(x, 0, 1)
		}
		y, h, c := r.runLayers(s, x, h, c, lengths)
		if single {
			return []ebb.Tensor{s.Squeeze(y, 1), s.Squeeze(h, 1), optional(func(t ebb.Tensor, axis int) ebb.Tensor { return s.Squeeze(t, axis) }, c, 1)}
		} else if swapped {
			// Later layers would each copy a view that is not dense.
			y = s.Contiguous(s.SwapAxes(y, 0, 1))
		}
		return []ebb.Tensor{y, h, c}
	})
	if len(results) == 1 {
		return results[0], results[0], results[0]
	}
	return results[0], results[1], results[2]
}

// optional calls a view on a tensor that may be absent.
func optional(view func(ebb.Tensor, int) ebb.Tensor, t ebb.Tensor, n int) ebb.Tensor {
	if t == none {
		return none
	}
	return view(t, n)
}

func (r *stacked) runLayers(s ebb.Scope, x, h, c ebb.Tensor, lengths []int) (y, lastH, lastC ebb.Tensor) {
	var hs, cs []ebb.Tensor
	pick := func(t ebb.Tensor, i int) ebb.Tensor { return s.Select(t, 0, i) }
	for layer := range r.options.Layers {
		if layer > 0 && r.Dropout != nil {
			x = r.Dropout.Forward(s, x)
		}
		var outputs [2]ebb.Tensor
		for direction := range r.directions() {
			suffix := layerSuffix(layer, direction)
			one := recurrent.Layer{
				Name: r.name, RecurrentArgs: inPyTorchOrder(r.cell), Reverse: direction == 1,
				InputWeight: r.Weights["weight_ih"+suffix], HiddenWeight: r.Weights["weight_hh"+suffix],
				InputBias: r.Weights["bias_ih"+suffix], HiddenBias: r.Weights["bias_hh"+suffix], Projection: r.Weights["weight_hr"+suffix],
			}
			outputs[direction], lastH, lastC = one.Run(s, x, optional(pick, h, len(hs)), optional(pick, c, len(hs)), lengths)
			hs, cs = append(hs, lastH), append(cs, lastC)
		}
		if x = outputs[0]; r.options.Bidirectional {
			x = s.Concat(-1, outputs[:]...)
		}
	}
	if r.cell != op.LSTMCell {
		return x, s.Stack(0, hs...), none
	}
	return x, s.Stack(0, hs...), s.Stack(0, cs...)
}

func inPyTorchOrder(cell op.Cell) op.RecurrentArgs {
	return op.RecurrentArgs{Cell: cell, Blocks: [4]uint8{0, 1, 2, 3}}
}
