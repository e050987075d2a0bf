package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// A cellRow is one sequence of a cellBlock. Its methods do the arithmetic that follows the product.
// A gradient may lie over the value that it belongs to, so each is written after that value's last use.
type cellRow[T vec.Float] struct {
	*cellBlock
	row int
}

// at returns the block's units at a step of a stack.
func (c cellRow[T]) at(m *matrix, step int) []T { return c.from(m, step, 0) }

func (c cellRow[T]) from(m *matrix, step, offset int) []T {
	return unsafe.Slice((*T)(unsafe.Add(m.data, (step*m.rows+c.row)*m.down+(offset+c.unit)*c.size)), c.units)
}

func (c cellRow[T]) gate(m *matrix, gate int) []T {
	return c.from(m, c.step, int(c.Blocks[gate])*c.hidden)
}

func (c cellRow[T]) buffer(i int) []T {
	return unsafe.Slice((*T)(c.thread.scratch(c.scratch+i*c.blockUnits*c.size)), c.units)
}

func (c cellRow[T]) compute() {
	if int(c.lengths[c.row]) <= c.step {
		c.pad()
		return
	}
	if !c.backward {
		c.forward(c.at(&c.states, c.step+1))
		return
	}
	dh := c.at(&c.carried, 0)
	vec.Add(dh, dh, c.at(&c.dStates, c.step+1))
	switch c.Cell {
	case op.LSTMCell:
		c.lstmBackward(dh)
	case op.GRUCell:
		c.gruBackward(dh)
	default:
		c.plainBackward(dh)
	}
}

// pad clears the results past the end of a sequence.
func (c cellRow[T]) pad() {
	gates, cells := &c.dGates, &c.dCells
	if !c.backward {
		gates, cells = &c.gates, &c.cells
		clear(c.at(&c.states, c.step+1))
	}
	for gate := range c.Cell.Gates() {
		clear(c.gate(gates, gate))
	}
	if c.Cell == op.GRUCell {
		clear(c.at(cells, c.step))
	} else if c.Cell == op.LSTMCell && !c.backward {
		clear(c.at(cells, c.step+1))
	}
}

func (c cellRow[T]) forward(h []T) {
	switch first := c.gate(&c.gates, 0); c.Cell {
	case op.TanhCell:
		vec.Tanh(h, first)
	case op.ReluCell:
		vec.Relu(h, first)
	case op.GRUCell:
		reset, update, candidate := first, c.gate(&c.gates, 1), c.gate(&c.gates, 2)
		vec.Sigmoid(reset, reset)
		vec.Sigmoid(update, update)
		vec.Mul(h, reset, c.at(&c.cells, c.step))
		vec.Add(candidate, candidate, h)
		vec.Tanh(candidate, candidate)
		vec.Sub(h, c.at(&c.states, c.step), candidate)
		vec.Mul(h, h, update)
		vec.Add(h, h, candidate)
	case op.LSTMCell:
		input, forget, candidate, output := first, c.gate(&c.gates, 1), c.gate(&c.gates, 2), c.gate(&c.gates, 3)
		cell := c.at(&c.cells, c.step+1)
		vec.Sigmoid(input, input)
		vec.Sigmoid(forget, forget)
		vec.Tanh(candidate, candidate)
		vec.Sigmoid(output, output)
		vec.Mul(cell, forget, c.at(&c.cells, c.step))
		vec.Mul(h, input, candidate)
		vec.Add(cell, cell, h)
		vec.Tanh(h, cell)
		vec.Mul(h, h, output)
	}
}

// throughTanh sets dst to g·(1 - y²), and throughSigmoid to g·y·(1 - y). dst may be g or y.

func (c cellRow[T]) throughTanh(dst, g, y []T) {
	t := c.buffer(0)
	vec.Mul(t, g, y)
	vec.Mul(t, t, y)
	vec.Sub(dst, g, t)
}

func (c cellRow[T]) throughSigmoid(dst, g, y []T) {
	t := c.buffer(0)
	vec.Mul(t, g, y)
	vec.Mul(dst, t, y)
	vec.Sub(dst, t, dst)
}

// The backward methods leave in dh the part of the earlier state's gradient that does not go through
// the weights.

func (c cellRow[T]) plainBackward(dh []T) {
	dst, h := c.gate(&c.dGates, 0), c.at(&c.states, c.step+1)
	if c.Cell == op.TanhCell {
		c.throughTanh(dst, dh, h)
	} else {
		for i, v := range h {
			if dst[i] = dh[i]; v <= 0 {
				dst[i] = 0
			}
		}
	}
	clear(dh)
}

func (c cellRow[T]) gruBackward(dh []T) {
	reset, update, candidate := c.gate(&c.gates, 0), c.gate(&c.gates, 1), c.gate(&c.gates, 2)
	a, b, dCandidate := c.buffer(1), c.buffer(2), c.gate(&c.dGates, 2)
	vec.Sub(a, c.at(&c.states, c.step), candidate)
	vec.Mul(a, a, dh)
	vec.Mul(b, dh, update)
	c.throughSigmoid(c.gate(&c.dGates, 1), a, update)
	vec.Sub(a, dh, b)
	copy(dh, b)
	c.throughTanh(dCandidate, a, candidate)
	vec.Mul(a, dCandidate, c.at(&c.cells, c.step))
	vec.Mul(c.at(&c.dCells, c.step), dCandidate, reset)
	c.throughSigmoid(c.gate(&c.dGates, 0), a, reset)
}

func (c cellRow[T]) lstmBackward(dh []T) {
	input, forget, candidate, output := c.gate(&c.gates, 0), c.gate(&c.gates, 1), c.gate(&c.gates, 2), c.gate(&c.gates, 3)
	a, b, dc := c.buffer(1), c.buffer(2), c.at(&c.carried, 1)
	vec.Tanh(a, c.at(&c.cells, c.step+1))
	vec.Mul(b, dh, output)
	c.throughTanh(b, b, a)
	vec.Add(dc, dc, b)
	vec.Mul(a, a, dh)
	c.throughSigmoid(c.gate(&c.dGates, 3), a, output)
	vec.Mul(a, dc, candidate)
	vec.Mul(b, dc, input)
	c.throughSigmoid(c.gate(&c.dGates, 0), a, input)
	c.throughTanh(c.gate(&c.dGates, 2), b, candidate)
	vec.Mul(a, dc, c.at(&c.cells, c.step))
	vec.Mul(dc, dc, forget)
	c.throughSigmoid(c.gate(&c.dGates, 1), a, forget)
	clear(dh)
}
