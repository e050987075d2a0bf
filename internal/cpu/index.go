package cpu

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// indexed is one row of a gather or a scatter. Element i of values goes with
// the element of the table that lies positions[i] along an axis from starts[i].
type indexed struct {
	values, starts, positions tile
	size, step                int // of that axis
}

// An indexLoop reports false if it met a position that is out of range. It
// reads each position once, so one that changes meanwhile does no harm.
type indexLoop func(indexed) bool

// An indexTable holds loops by the type of the values, then of the positions.
type indexTable [op.NumDTypes][op.NumDTypes]indexLoop

var (
	pickers = indexTable{
		op.Float32: picks[uint32](), op.Float64: picks[uint64](), op.Float16: picks[uint16](), op.BFloat16: picks[uint16](),
		op.Int8: picks[uint8](), op.Uint8: picks[uint8](), op.Int32: picks[uint32](), op.Int64: picks[uint64](),
		op.Bool: {op.Int32: pickBools[int32], op.Int64: pickBools[int64]},
	}
	putters = indexTable{
		op.Float32: puts[uint32](), op.Float64: puts[uint64](), op.Float16: puts[uint16](), op.BFloat16: puts[uint16](),
		op.Int8: puts[uint8](), op.Uint8: puts[uint8](), op.Int32: puts[uint32](), op.Int64: puts[uint64](),
		op.Bool: puts[uint8](),
	}
	adders = indexTable{
		op.Float32: adds[float32](), op.Float64: adds[float64](),
		op.Int8: adds[int8](), op.Uint8: adds[uint8](), op.Int32: adds[int32](), op.Int64: adds[int64](),
	}
)

func picks[T word]() [op.NumDTypes]indexLoop {
	return [op.NumDTypes]indexLoop{op.Int32: pick[T, int32], op.Int64: pick[T, int64]}
}

func puts[T word]() [op.NumDTypes]indexLoop {
	return [op.NumDTypes]indexLoop{op.Int32: put[T, int32], op.Int64: put[T, int64]}
}

func adds[T number]() [op.NumDTypes]indexLoop {
	return [op.NumDTypes]indexLoop{op.Int32: add[T, int32], op.Int64: add[T, int64]}
}

// dense reports whether the values and the positions have no gaps, as is usual. The loops
// then need few enough registers.
func (x *indexed) dense() bool { return x.values.step == 1 && x.positions.step == 1 }

func pick[T word, P integer](x indexed) bool {
	if x.dense() && x.starts.step == 0 && x.step == 1 {
		return lookUp(slice[T](x.values.data, x.values.cols), slice[T](x.starts.data, x.size), slice[P](x.positions.data, x.values.cols))
	}
	if x.dense() {
		values, table, size, across, along := slice[T](x.values.data, x.values.cols), x.starts.data, uint64(x.size), x.starts.step, x.step
		for i, pos := range slice[P](x.positions.data, len(values)) {
			if uint64(pos) >= size {
				return false
			}
			values[i] = *element[T](table, i*across+int(pos)*along)
		}
		return true
	}
	for i := range x.values.cols {
		pos := *element[P](x.positions.data, i*x.positions.step)
		if uint64(pos) >= uint64(x.size) {
			return false
		}
		*element[T](x.values.data, i*x.values.step) = *element[T](x.starts.data, i*x.starts.step+int(pos)*x.step)
	}
	return true
}

// lookUp is pick from one dense line.
//
//go:noinline
func lookUp[T word, P integer](values, line []T, positions []P) bool {
	values = values[:len(positions)]
	for i, pos := range positions {
		if uint64(pos) >= uint64(len(line)) {
			return false
		}
		values[i] = line[pos]
	}
	return true
}

func pickBools[P integer](x indexed) bool {
	if !pick[uint8, P](x) {
		return false
	}
	moveBools(&x.values, &x.values)
	return true
}

// putInLine is put into one dense line.
//
//go:noinline
func putInLine[T word, P integer](line, values []T, positions []P) bool {
	values = values[:len(positions)]
	for i, pos := range positions {
		if uint64(pos) >= uint64(len(line)) {
			return false
		}
		line[pos] = values[i]
	}
	return true
}

func put[T word, P integer](x indexed) bool {
	if x.dense() && x.starts.step == 0 && x.step == 1 {
		return putInLine(slice[T](x.starts.data, x.size), slice[T](x.values.data, x.values.cols), slice[P](x.positions.data, x.values.cols))
	}
	if x.dense() {
		values, table, size, across, along := slice[T](x.values.data, x.values.cols), x.starts.data, uint64(x.size), x.starts.step, x.step
		for i, pos := range slice[P](x.positions.data, len(values)) {
			if uint64(pos) >= size {
				return false
			}
			*element[T](table, i*across+int(pos)*along) = values[i]
		}
		return true
	}
	for i := range x.values.cols {
		pos := *element[P](x.positions.data, i*x.positions.step)
		if uint64(pos) >= uint64(x.size) {
			return false
		}
		*element[T](x.starts.data, i*x.starts.step+int(pos)*x.step) = *element[T](x.values.data, i*x.values.step)
	}
	return true
}

func add[T number, P integer](x indexed) bool {
	if x.dense() {
		values, table, size, across, along := slice[T](x.values.data, x.values.cols), x.starts.data, uint64(x.size), x.starts.step, x.step
		for i, pos := range slice[P](x.positions.data, len(values)) {
			if uint64(pos) >= size {
				return false
			}
			*element[T](table, i*across+int(pos)*along) += values[i]
		}
		return true
	}
	for i := range x.values.cols {
		pos := *element[P](x.positions.data, i*x.positions.step)
		if uint64(pos) >= uint64(x.size) {
			return false
		}
		*element[T](x.starts.data, i*x.starts.step+int(pos)*x.step) += *element[T](x.values.data, i*x.values.step)
	}
	return true
}

func errIndex(axis, size int) error {
	return op.Errorf(op.ErrIndex, "a position is outside axis %d, whose size is %d", axis, size)
}

// runTake gathers with positions that repeat along the axes of the table.
func runTake(j *job) error {
	table, positions := &j.In[0], &j.In[1]
	j.walk.reset()
	for i := table.Rank - 1; i >= 0; i-- {
		if i != j.Args.Axis() {
			j.walk.wrap(table.Shape[i], steps{table.Strides[i]})
			continue
		}
		for k := positions.Rank - 1; k >= 0; k-- {
			j.walk.wrap(positions.Shape[k], steps{0, positions.Strides[k]})
		}
	}
	return j.gather()
}

func runGather(j *job) error {
	starts := j.In[0].Layout
	starts.Shape, starts.Strides[j.Args.Axis()] = j.In[1].Shape, 0
	j.walk.over(allAxes, &starts, &j.In[1].Layout)
	return j.gather()
}

func (j *job) gather() error {
	if j.In[0].Shape[j.Args.Axis()] == 0 {
		return errIndex(j.Args.Axis(), 0)
	}
	p := plan{units: j.walk.len, cost: 8, body: gatherRuns}
	if j.walk.axes[0].steps == (steps{1, 0}) && j.walk.axes[0].size >= shortRow {
		p.cost = 1
	}
	return j.run(p)
}

func gatherRuns(j *job, _ thread, from, to int) error {
	out, table, positions := operandOf(&j.Out[0]), operandOf(&j.In[0]), operandOf(&j.In[1])
	size, step, loop := j.In[0].Shape[j.Args.Axis()], j.In[0].Strides[j.Args.Axis()], pickers[table.dtype][positions.dtype]
	row := &j.walk.axes[0].steps
	var c cursor
	for c.start(&j.walk, from, to); c.nextRun(to); {
		if row[1] != 0 {
			if !loop(indexed{out.at(c.pos).row(c.cols), c.tile(0, table), c.tile(1, positions), size, step}) {
				return errIndex(j.Args.Axis(), size)
			}
			continue
		}
		pos := readPosition(positions.at(c.offsets[1]))
		if uint64(pos) >= uint64(size) {
			return errIndex(j.Args.Axis(), size)
		}
		dst := tile{out.at(c.pos), 1, c.cols, 0, 1}
		src := tile{table.at(c.offsets[0] + int(pos)*step), 1, c.cols, 0, row[0]}
		moveRows(&dst, &src)
	}
	return nil
}

func readPosition(a operand) int64 {
	if a.dtype == op.Int32 {
		return int64(*(*int32)(a.data))
	}
	return *(*int64)(a.data)
}

func runScatter(j *job) error {
	out := &j.Out[0]
	table := *out
	if j.Op == op.ScatterAdd && isHalf(out.DType) {
		memory, err := j.borrow(1, out.Len()*op.Float32.Size())
		if err != nil {
			return err
		}
		table.Data, table.DType = unsafe.Pointer(&memory[0]), op.Float32
	}
	if table.Data != j.In[0].Data {
		if err := j.copyArray(&table, &j.In[0]); err != nil {
			return err
		}
	}
	starts := table.Layout
	starts.Strides[j.Args.Axis()] = 0
	j.walk.over(allAxes, &j.In[1].Layout, &starts, &j.In[2].Layout)
	// Only the axes before that one keep writes apart in row-major order.
	units := 1
	for _, size := range out.Shape[:j.Args.Axis()] {
		units *= size
	}
	j.dst = operandOf(&table)
	if j.walk.len > 0 {
		if err := j.run(plan{units: units, cost: 8 * (j.walk.len / units), buffered: true, body: scatterRuns}); err != nil {
			return err
		}
	}
	if table.DType != out.DType {
		return j.copyArray(out, &table)
	}
	return nil
}

func scatterRuns(j *job, t thread, from, to int) error {
	positions, values, pace := operandOf(&j.In[1]), operandOf(&j.In[2]), pacer{host: j.Host}
	size, step, loop := j.Out[0].Shape[j.Args.Axis()], j.Out[0].Strides[j.Args.Axis()], putters[j.dst.dtype][positions.dtype]
	if j.Op == op.ScatterAdd {
		loop = adders[j.dst.dtype][positions.dtype]
	}
	unit := j.walk.len / j.units
	var c cursor
	for c.start(&j.walk, from*unit, to*unit); c.nextRun(blockLen); {
		src := c.tile(2, values)
		if src.dtype != j.dst.dtype || src.dtype == op.Bool {
			src = operand{t.load(t.in[0].data(), &src), j.dst.dtype}.row(c.cols)
		}
		x := indexed{src, c.tile(1, j.dst), c.tile(0, positions), size, step}
		if x.isWholeRow() && !x.scatterRow(j.Op) || !x.isWholeRow() && !loop(x) {
			return errIndex(j.Args.Axis(), size)
		}
		if err := pace.did(c.cols); err != nil {
			return err
		}
	}
	return nil
}

// isWholeRow reports whether one position sends dense values to a dense row.
func (x *indexed) isWholeRow() bool {
	return x.positions.step == 0 && x.values.step == 1 && x.starts.step == 1 && x.values.cols >= shortRow
}

// scatterRow is an indexLoop for a whole row.
func (x *indexed) scatterRow(code op.Code) bool {
	pos, n := readPosition(x.positions.operand), x.values.cols
	if uint64(pos) >= uint64(x.size) {
		return false
	}
	row := x.starts.at(int(pos) * x.step)
	if bytes := n * row.dtype.Size(); code == op.Scatter {
		copy(slice[byte](row.data, bytes), slice[byte](x.values.data, bytes))
	} else {
		loops[row.dtype][op.Add](block{row.data, row.data, x.values.data, n}, args{})
	}
	return true
}
