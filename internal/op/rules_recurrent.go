package op

// A Cell is the step of a recurrent layer, as PyTorch defines it.
type Cell uint8

// The cells.
const (
	TanhCell Cell = iota
	ReluCell
	GRUCell
	LSTMCell
)

// Gates returns how many blocks of rows the cell's weights have.
func (c Cell) Gates() int { return [...]int{TanhCell: 1, ReluCell: 1, GRUCell: 3, LSTMCell: 4}[c] }

// RecurrentArgs describe Recurrence and its gradient.
type RecurrentArgs struct {
	Cell Cell
	// Blocks says which block of the weights belongs to each gate. An LSTM's gates are input,
	// forget, candidate and output. A GRU's are reset, update and candidate, which is always block 2.
	Blocks [4]uint8
}

// Recurrent returns the arguments of Recurrence and of its gradient.
func (a *Args) Recurrent() *RecurrentArgs { return unpack[RecurrentArgs](a) }

// The operands of Recurrence, for T steps of a batch of B, with H hidden units and G gates. All but
// the weight are dense.
const (
	RecurrentInput   = iota // [T, B, G·H]: the input's part of each gate, with the biases
	RecurrentWeight         // [G·H, H]
	RecurrentStart          // [B, H]: the first hidden state
	RecurrentLengths        // [B], int32, from 0 to T
	RecurrentExtra          // an LSTM's first cell state [B, H], or the hidden bias [H] of a GRU's candidate
)

// The results of Recurrence.
const (
	// RecurrentStates is [T+3, B, H]: the first hidden state, that after each step (or zeros past a
	// sequence's end), and the last hidden and cell states.
	RecurrentStates = iota
	RecurrentGates  // like the input, after the activations
	// RecurrentCells holds an LSTM's cell states [T+1, B, H], or the hidden state's part of a GRU's
	// candidate [T, B, H]. It is empty for the other cells.
	RecurrentCells
)

// The rules below trust the shapes, which package recurrent has checked. They choose shapes such that
// a result can lie only over the operand that it replaces.

func inferRecurrence(c *Call, spec *Spec) error {
	in := &c.In[RecurrentInput]
	steps, batch, hidden := in.Shape[0], in.Shape[1], c.In[RecurrentWeight].Shape[1]
	cells := [...]int{GRUCell: steps, LSTMCell: steps + 1}[c.Args.Recurrent().Cell]
	return setOutputs(c, spec, in.DType, []int{steps + 3, batch, hidden}, in.Dims(), []int{cells, batch, hidden})
}

// inferRecurrenceGradient takes the three results of Recurrence, the gradient of the first, the weight and
// the lengths. It gives the gradients of the input, of the first hidden and cell states as one vector,
// and of a GRU's RecurrentCells.
func inferRecurrenceGradient(c *Call, spec *Spec) error {
	gates, cells := &c.In[RecurrentGates], &c.In[RecurrentCells]
	steps := 0
	if c.Args.Recurrent().Cell == GRUCell {
		steps = cells.Shape[0]
	}
	batch, hidden := cells.Shape[1], cells.Shape[2]
	return setOutputs(c, spec, gates.DType, gates.Dims(), []int{2 * batch * hidden}, []int{steps, batch, hidden})
}

func setOutputs(c *Call, spec *Spec, dt DType, shapes ...[]int) error {
	err := checkType(spec.Types, dt)
	for i := 0; err == nil && i < len(shapes); i++ {
		c.Out[i].DType = dt
		err = c.Out[i].SetDense(shapes[i]...)
	}
	return err
}
