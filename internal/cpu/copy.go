package cpu

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/half"
	"github.com/ebbml/ebb/internal/op"
)

func runCopy(j *job) error { return j.copyArray(&j.Out[0], &j.In[0]) }

func runFill(j *job) error { return j.fill(j.Args.Scalar()) }

// fill sets every element of the output to v.
func (j *job) fill(v float64) error {
	out := &j.Out[0]
	Store(&j.constant, out.DType, v)
	j.walk.over(allAxes, &out.Layout)
	return j.copyWalk(operandOf(out), operand{unsafe.Pointer(&j.constant), out.DType})
}

// Store puts v in the first bytes of bits, as an element of a type.
func Store(bits *uint64, dt op.DType, v float64) {
	switch p := unsafe.Pointer(bits); dt {
	case op.Float16:
		*(*uint16)(p) = half.ToFloat16(float32(v))
	case op.BFloat16:
		*(*uint16)(p) = half.ToBFloat16(float32(v))
	default:
		*bits = math.Float64bits(v)
		casts[op.Float64][dt](p, p, 1)
	}
}

func runFlip(j *job) error {
	in, axis := &j.In[0], j.Args.Axis()
	reversed := *in
	reversed.Data = operandOf(in).at((in.Shape[axis] - 1) * in.Strides[axis]).data
	reversed.Strides[axis] *= -1
	return j.copyArray(&j.Out[0], &reversed)
}

// copyArray converts src to dst, which has its shape.
func (j *job) copyArray(dst, src *op.Array) error {
	j.walk.over(allAxes, &dst.Layout, &src.Layout)
	return j.copyWalk(operandOf(dst), operandOf(src))
}

// copyWalk converts src to dst, which are the operands of j.walk.
func (j *job) copyWalk(dst, src operand) error {
	w := &j.walk
	w.sortByStep()
	j.dst, j.src = dst, src
	p := plan{units: w.len, cost: 1, buffered: dst.dtype != src.dtype, body: copyRuns}
	if p.buffered || w.axes[0].steps[0] > 1 || abs(w.axes[0].steps[1]) > 1 {
		p.cost = 4
	}
	if across := denserAxis(w); across > 0 && w.axes[0].size*w.axes[across].size >= 256 {
		w.axes[1], w.axes[across] = w.axes[across], w.axes[1]
		rows, cols := patchShape(w)
		matrices := w.len / (w.axes[0].size * w.axes[1].size)
		p.units = matrices * ceilDiv(w.axes[1].size, rows) * ceilDiv(w.axes[0].size, cols)
		p.cost, p.body = 2*rows*cols, copyPatches
	}
	return j.run(p)
}

func abs(n int) int { return max(n, -n) }

// denserAxis returns the axis along which the source is densest.
func denserAxis(w *walk) (best int) {
	for i := 1; i < w.rank; i++ {
		if step := abs(w.axes[i].steps[1]); step > 0 && step < abs(w.axes[best].steps[1]) {
			best = i
		}
	}
	return best
}

func copyRuns(j *job, t thread, from, to int) error {
	limit := to - from
	if j.buffered || j.walk.axes[0].size < shortRow {
		limit = blockLen
	}
	var c cursor
	for c.start(&j.walk, from, to); c.next(limit); {
		dst, src := c.tile(0, j.dst), c.tile(1, j.src)
		t.convert(&dst, &src)
	}
	return nil
}

// patchShape returns the size of the patches in which a transposing copy reads
// and writes whole cache lines.
func patchShape(w *walk) (rows, cols int) {
	cols = min(w.axes[0].size, blockLen/min(w.axes[1].size, 64))
	return min(w.axes[1].size, blockLen/cols), cols
}

func copyPatches(j *job, t thread, from, to int) error {
	width, height := j.walk.axes[0].size, j.walk.axes[1].size
	rows, cols := patchShape(&j.walk)
	across, down := ceilDiv(width, cols), ceilDiv(height, rows)
	for patch := from; patch < to; patch++ {
		matrix, row, col := patch/across/down, patch/across%down*rows, patch%across*cols
		var c cursor
		c.start(&j.walk, (matrix*height+row)*width+col, j.walk.len)
		c.rows, c.cols = min(rows, height-row), min(cols, width-col)
		dst, src := c.tile(0, j.dst), c.tile(1, j.src)
		t.convert(&dst, &src)
	}
	return nil
}

func runTriangle(j *job) error {
	in := &j.In[0]
	j.dst, j.src = operandOf(&j.Out[0]), operandOf(in)
	j.walk.over(allAxes&^(1<<(in.Rank-1)), &in.Layout)
	return j.run(plan{units: in.Len(), cost: 2, body: copyTriangle})
}

func copyTriangle(j *job, _ thread, from, to int) error {
	in := &j.In[0]
	height, width, step := in.Shape[in.Rank-2], in.Shape[in.Rank-1], in.Strides[in.Rank-1]
	size, diagonal := in.DType.Size(), j.Args.Triangle().Diagonal
	var c cursor
	for c.start(&j.walk, from/width, ceilDiv(to, width)); c.nextRun(1); {
		first := c.pos * width
		start, end := max(from-first, 0), min(to-first, width)
		keepFrom, keepTo := min(max(c.pos%height+diagonal, start), end), end
		if j.Op == op.Tril {
			keepFrom, keepTo = start, min(max(c.pos%height+diagonal+1, start), end)
		}
		row := slice[byte](j.dst.at(first).data, end*size)
		clear(row[start*size : keepFrom*size])
		clear(row[keepTo*size:])
		if n := keepTo - keepFrom; n > 0 {
			kept := j.src.at(c.offsets[0] + keepFrom*step)
			if step == 1 && in.DType != op.Bool {
				copy(row[keepFrom*size:], slice[byte](kept.data, n*size))
			} else {
				move(&tile{j.dst.at(first + keepFrom), 1, n, 0, 1}, &tile{kept, 1, n, 0, step})
			}
		}
	}
	return nil
}
