package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// A recurrence is one call of op.Recurrence or of its gradient. It packs the weight once for all the
// steps. Each step is a product and then the cell's arithmetic, done a block at a time while the
// block is in the cache.
//
// Sequences are independent, so with a large batch each thread takes some of them through all the
// steps. Otherwise the threads share out the hidden units, and meet after each step.
type recurrence struct {
	kernelSet
	team
	op.RecurrentArgs
	backward             bool
	steps, batch, hidden int
	lengths              []int32

	weight matrix
	packed unsafe.Pointer // a square of panels for each gate
	// These have a row for each sequence, and are the first of a dense stack over the steps.
	input, states, gates, cells matrix
	// These are gradients. carried holds those of the hidden and the cell state between steps.
	dStates, dGates, dCells, carried matrix
	bias                             matrix // of a GRU's candidate

	phase      phase
	step       int // of byUnits
	blockUnits int
	blocks     int
	rowParts   int
	scratch    int // offset
}

type phase uint8

const (
	byWeights phase = iota // which are being packed
	bySequences
	byUnits
)

// recurrentRows is the most sequences that go through the steps together. Their states stay in the cache.
const recurrentRows = 16 * tileRows

var recurrences = sync.Pool{New: func() any { return new(recurrence) }}

// Recurrence runs op.Recurrence and op.RecurrenceGradient.
func Recurrence(call *op.Call) error {
	r := recurrences.Get().(*recurrence)
	err := r.compute(call)
	*r = recurrence{}
	recurrences.Put(r)
	return err
}

func (r *recurrence) compute(call *op.Call) error {
	r.kernelSet, r.RecurrentArgs = newKernelSet(call.Out[0].DType), *call.Args.Recurrent()
	if r.backward = call.Op == op.RecurrenceGradient; r.backward {
		r.startBackward(call)
	} else {
		r.startForward(call)
	}
	r.plan(call.Host)
	memory, err := call.Host.Temp(r.Cell.Gates() * r.packedBytes(r.hidden, r.hidden))
	if err != nil {
		return err
	}
	if _, err := r.borrow(0); err != nil {
		return err
	}
	r.packed = unsafe.Pointer(&memory[0])
	if err = r.run(r.Cell.Gates()*r.blocks, r); err == nil && r.rowParts > 0 {
		r.phase = bySequences
		err = r.run(r.rowParts, r)
	}
	r.phase = byUnits
	for r.step = 0; err == nil && r.rowParts == 0 && r.step < r.rounds(); r.step++ {
		err = r.run(r.blocks, r)
	}
	if err == nil && !r.backward {
		r.storeLastStates()
	}
	return err
}

// rounds counts the steps, and for the gradient one more product that gives that of the first state.
func (r *recurrence) rounds() int {
	if r.backward {
		return r.steps + 1
	}
	return r.steps
}

// layer returns the first matrix of a dense operand.
func (r *recurrence) layer(a *op.Array) matrix {
	return dense(a.Data, r.batch, a.Shape[a.Rank-1], r.size)
}

func (r *recurrence) setShapes(gates, weight, lengths *op.Array) {
	var w stack
	w.set(weight)
	r.steps, r.batch, r.hidden, r.weight = gates.Shape[0], gates.Shape[1], w.cols, w.matrix
	r.lengths = unsafe.Slice((*int32)(lengths.Data), r.batch)
}

func (r *recurrence) startForward(call *op.Call) {
	in, out := call.In, call.Out
	r.setShapes(&in[op.RecurrentInput], &in[op.RecurrentWeight], &in[op.RecurrentLengths])
	r.input, r.states = r.layer(&in[op.RecurrentInput]), r.layer(&out[op.RecurrentStates])
	r.gates, r.cells = r.layer(&out[op.RecurrentGates]), r.layer(&out[op.RecurrentCells])
	r.move(r.states, r.layer(&in[op.RecurrentStart]))
	switch r.Cell {
	case op.LSTMCell:
		r.move(r.cells, r.layer(&in[op.RecurrentExtra]))
	case op.GRUCell:
		r.bias = r.layer(&in[op.RecurrentExtra])
		r.bias.down = 0
	}
}

func (r *recurrence) startBackward(call *op.Call) {
	in, out := call.In, call.Out
	r.setShapes(&in[op.RecurrentGates], &in[4], &in[5])
	r.states, r.gates, r.cells = r.layer(&in[op.RecurrentStates]), r.layer(&in[op.RecurrentGates]), r.layer(&in[op.RecurrentCells])
	r.dStates, r.dGates, r.dCells = r.layer(&in[3]), r.layer(&out[0]), r.layer(&out[2])
	r.carried = dense(out[1].Data, r.batch, r.hidden, r.size)
	// The gradients of the last states wait here until their sequences' last steps.
	r.move(r.carried, r.dStates.denseItem(r.steps+1))
	r.move(r.carried.denseItem(1), r.dStates.denseItem(r.steps+2))
}

func (r *recurrence) storeLastStates() {
	hidden, cell := r.states.denseItem(r.steps+1), r.states.denseItem(r.steps+2)
	for i, length := range r.lengths {
		copy(hidden.rowBytes(i), r.states.denseItem(int(length)).rowBytes(i))
		if r.Cell == op.LSTMCell {
			copy(cell.rowBytes(i), r.cells.denseItem(int(length)).rowBytes(i))
		} else {
			clear(cell.rowBytes(i))
		}
	}
}

func (r *recurrence) plan(host op.Host) {
	stepCost := float64(r.Cell.Gates()*r.hidden*r.hidden) * float64(r.batch+readCost)
	r.sizeTeam(host, &r.kernelSet, stepCost*float64(r.steps))
	panels := ceilDiv(r.hidden, r.panel)
	// A block of one gate's weights stays in the level 2 cache while all the strips meet it.
	r.blockUnits = max(1, 256<<10/(r.hidden*r.panelBytes())) * r.panel
	// A thread that takes sequences reads all the weights at each step, and one that takes units only its share.
	weightsFit := r.Cell.Gates()*r.hidden*r.hidden*r.size <= 512<<10
	unitThreads := int(min(float64(min(r.width, panels)), stepCost/float64(r.table.threadCost)))
	if unitThreads > 1 && r.batch < r.width*2*tileRows && (!weightsFit || r.batch < unitThreads*tileRows/2) {
		r.width = unitThreads
		r.blockUnits = min(r.blockUnits, ceilDiv(panels, r.width)*r.panel)
	} else {
		r.width = min(r.width, r.batch)
		r.rowParts = roundUp(ceilDiv(r.batch, recurrentRows), r.width)
	}
	r.blocks = ceilDiv(r.hidden, r.blockUnits)
	r.scratch = r.reserve(3 * r.blockUnits * r.size)
}

// Do runs one task of the current phase.
func (r *recurrence) Do(worker, task int) {
	th := r.thread(worker)
	switch r.phase {
	case byWeights:
		gate, unit := task/r.blocks, task%r.blocks*r.blockUnits
		w := r.weight.rowRange(gate*r.hidden, r.hidden)
		if !r.backward {
			w = w.transposed()
		}
		if th.proceed(r.hidden * r.blockUnits * readCost) {
			r.packPanels(r.panelsOf(gate, unit).data, w.colRange(unit, r.blockUnits))
		}
	case byUnits:
		r.round(&th, r.step, 0, r.batch, task)
	case bySequences:
		first, rows := share(r.batch, 1, task, r.rowParts)
		for step := 0; step < r.rounds() && rows > 0; step++ {
			for i := range r.blocks {
				block := i
				if step%2 == 1 {
					block = r.blocks - 1 - i // the weights that were used last are still in the cache
				}
				if !r.round(&th, step, first, rows, block) {
					return
				}
			}
		}
	}
}

// panelsOf returns the packed weights of a gate, from a unit on.
func (r *recurrence) panelsOf(gate, unit int) panels {
	each := r.packedBytes(r.hidden, 1)
	return panels{unsafe.Add(r.packed, gate*r.packedBytes(r.hidden, r.hidden)+unit/r.panel*each), r.panelBytes(), each}
}

// A cellBlock is some units of some sequences at one step.
type cellBlock struct {
	*recurrence
	thread                   *thread
	step                     int
	first, rows, unit, units int
}

// round computes one block of units, and reports whether to continue.
func (r *recurrence) round(th *thread, round, first, rows, block int) bool {
	unit := block * r.blockUnits
	b := cellBlock{r, th, round, first, rows, unit, min(r.blockUnits, r.hidden-unit)}
	if !th.proceed(r.Cell.Gates()*r.hidden*b.units*(rows+readCost) + callCost) {
		return false
	}
	if r.backward {
		b.step = r.steps - 1 - round
		b.multiplyBackward()
	} else {
		b.multiplyForward()
	}
	for i := first; i < first+rows && b.step >= 0; i++ {
		if r.size == 4 {
			cellRow[float32]{&b, i}.compute()
		} else {
			cellRow[float64]{&b, i}.compute()
		}
	}
	return true
}

// running counts the block's rows up to the last whose sequence reaches a step.
func (b *cellBlock) running(step int) int {
	rows := b.rows
	for rows > 0 && int(b.lengths[b.first+rows-1]) <= step {
		rows--
	}
	return rows
}

// part returns rows of the block, and its units from an offset on, at a step of a stack.
func (b *cellBlock) part(m matrix, step, rows, offset int) matrix {
	return m.denseItem(step).rowRange(b.first, rows).colRange(offset+b.unit, b.units)
}

// multiplyForward adds the hidden state's part to the gates.
func (b *cellBlock) multiplyForward() {
	rows := b.running(b.step)
	if rows == 0 {
		return
	}
	state := b.states.denseItem(b.step).rowRange(b.first, rows)
	for i := range b.Cell.Gates() {
		gate := b.inTurn(i)
		sums := b.part(b.gates, b.step, rows, gate*b.hidden)
		if b.input.data != b.gates.data {
			b.move(sums, b.part(b.input, b.step, rows, gate*b.hidden))
		}
		if b.Cell == op.GRUCell && gate == 2 {
			sums = b.part(b.cells, b.step, rows, 0)
			b.move(sums, b.part(b.bias, 0, rows, 0))
		}
		b.addProduct(sums, state, gate)
	}
}

// inTurn goes through the gates backwards at every other step, as Do goes through the blocks.
func (b *cellBlock) inTurn(i int) int {
	if b.step%2 == 1 {
		return b.Cell.Gates() - 1 - i
	}
	return i
}

// multiplyBackward adds to the hidden state's gradient what comes from the gates of the next step.
func (b *cellBlock) multiplyBackward() {
	next := b.step + 1
	rows := b.running(next)
	for i := 0; rows > 0 && i < b.Cell.Gates(); i++ {
		gate := b.inTurn(i)
		from := b.dGates.denseItem(next).colRange(gate*b.hidden, b.hidden)
		if b.Cell == op.GRUCell && gate == 2 {
			from = b.dCells.denseItem(next)
		}
		b.addProduct(b.part(b.carried, 0, rows, 0), from.rowRange(b.first, rows), gate)
	}
}

func (b *cellBlock) addProduct(c, a matrix, gate int) {
	from := b.panelsOf(gate, b.unit)
	b.outer(c, a, from, true, lookahead{start: uintptr(from.data) + prefetchBytes, step: from.row, panel: from.panel})
}
