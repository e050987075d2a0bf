package kernel

import (
	"cmp"
	"math"
	"slices"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/op"
)

const (
	transposeTile = 32
	// leastTransposed is the side of a matrix below which most of a tile's invocations would be idle.
	leastTransposed = 8
)

// movedAs returns the type that stands for dt where only bits are moved, so that types of one size share a variant.
func movedAs(dt op.DType) op.DType {
	if dt == op.Bool {
		return dt // which becomes 0 or 1
	}
	return [...]op.DType{1: op.Uint8, 2: op.Float16, 4: op.Int32, 8: op.Int64}[dt.Size()]
}

func runCopy(j *job) { j.copy(&j.Out[0], &j.In[0]) }

// copy copies or converts src to dst, which has as many elements.
func (j *job) copy(dst, src *op.Array) {
	if dst.Len() == 0 {
		return
	}
	to, from := *dst, *src
	if to.DType == from.DType {
		to.DType, from.DType = movedAs(to.DType), movedAs(from.DType)
	}
	if to.SameShape(&from.Layout) {
		simplify(&to, &from)
		if down := densestAxis(&from); down < to.Rank-1 && min(to.Shape[down], to.Shape[to.Rank-1]) >= leastTransposed {
			j.transpose(&to, &from, down)
			return
		}
		if to.DType == from.DType && to.DType != op.Bool && isInWords(&to) && isInWords(&from) {
			to, from = asWords(to), asWords(from)
		}
	}
	j.dispatch(&shader.Copy{
		Threads: threads, SrcType: from.DType, DstType: to.DType,
		Src: shader.Read(&from), Dst: shader.Write(&to), SrcLayout: shader.LayoutOf(&from), DstLayout: shader.LayoutOf(&to), Count: to.Len(),
	}, quadGroups(to.Len()))
}

// simplify gives two arrays of one shape as few axes as it can, but at least one, in the order in which dst lies in memory.
func simplify(dst, src *op.Array) {
	type axis struct{ size, to, from int }
	axes := make([]axis, 0, op.MaxRank)
	for i, size := range dst.Dims() {
		if size != 1 {
			axes = append(axes, axis{size, dst.Strides[i], src.Strides[i]})
		}
	}
	if len(axes) == 0 {
		axes = append(axes, axis{1, 1, 1})
	}
	slices.SortFunc(axes, func(a, b axis) int { return cmp.Compare(b.to, a.to) })
	last := -1
	for _, a := range axes {
		if last >= 0 && dst.Strides[last] == a.size*a.to && src.Strides[last] == a.size*a.from {
			a.size *= dst.Shape[last]
		} else {
			last++
		}
		dst.Shape[last], dst.Strides[last], src.Strides[last] = a.size, a.to, a.from
	}
	dst.Rank, src.Rank, src.Shape = last+1, last+1, dst.Shape
}

// densestAxis returns the axis with the least stride but 0, or the last if that repeats an element.
func densestAxis(a *op.Array) int {
	best := a.Rank - 1
	for i, stride := range a.Strides[:a.Rank] {
		if stride > 0 && stride < a.Strides[best] {
			best = i
		}
	}
	return best
}

// isInWords reports whether a has small elements in rows of whole 32-bit words. Moving those gives each
// invocation 16 bytes.
func isInWords(a *op.Array) bool {
	size, last := a.DType.Size(), a.Rank-1
	isPartial := func(elements int) bool { return elements*size%4 != 0 }
	return size < 4 && isAligned(a, 4) && a.Strides[last] == 1 && !isPartial(a.Shape[last]) && !slices.ContainsFunc(a.Strides[:last], isPartial)
}

func asWords(a op.Array) op.Array {
	inWord, last := 4/a.DType.Size(), a.Rank-1
	for i := range last {
		a.Strides[i] /= inWord
	}
	a.DType, a.Shape[last] = op.Int32, a.Shape[last]/inWord
	return a
}

// transpose copies matrices whose rows are one axis, and whose columns are the last.
func (j *job) transpose(dst, src *op.Array, down int) {
	across := dst.Rank - 1
	rows, cols, batch := dst.Shape[down], dst.Shape[across], ^op.AxisSet(1<<down|1<<across)
	j.dispatch(&shader.Transpose{
		Threads: threads, SrcType: src.DType, DstType: dst.DType, Tile: transposeTile,
		Src: shader.Read(src), Dst: shader.Write(dst), SrcBatch: shader.Among(src, batch), DstBatch: shader.Among(dst, batch), Rows: rows, Cols: cols,
		SrcRowStride: src.Strides[down], SrcColStride: src.Strides[across], DstRowStride: dst.Strides[down], DstColStride: dst.Strides[across],
	}, dst.Len()/(rows*cols)*groupsOf(rows, transposeTile)*groupsOf(cols, transposeTile))
}

func runFill(j *job) { j.fill(&j.Out[0], j.Args.Scalar()) }

func (j *job) fill(dst *op.Array, value float64) {
	if dst.Len() == 0 {
		return
	}
	to, twin, bits := *dst, *dst, bitsOf(dst.DType, value)
	if simplify(&to, &twin); isInWords(&to) {
		for width := 8 * to.DType.Size(); width < 32; width *= 2 {
			bits = bits&(1<<width-1) | bits<<width
		}
		to = asWords(to)
	}
	j.dispatch(&shader.Copy{
		Threads: threads, SrcType: movedAs(to.DType), DstType: movedAs(to.DType),
		Dst: shader.Write(&to), DstLayout: shader.LayoutOf(&to), Value: bits, Count: to.Len(),
	}, quadGroups(to.Len()))
}

// bitsOf returns a value as the CPU would store it in a type.
func bitsOf(dt op.DType, value float64) (bits uint64) {
	cpu.Store(&bits, dt, value)
	return bits
}

func runFlip(j *job) {
	in, out, axis := &j.In[0], &j.Out[0], j.Args.Axis()
	reversed := *in
	reversed.Strides[axis] *= -1
	j.dispatch(&shader.Copy{
		Threads: threads, SrcType: movedAs(in.DType), DstType: movedAs(in.DType),
		Src: shader.Read(in), Dst: shader.Write(out), SrcLayout: shader.LayoutOf(&reversed), DstLayout: shader.LayoutOf(out),
		Start: (in.Shape[axis] - 1) * in.Strides[axis], Count: out.Len(),
	}, quadGroups(out.Len()))
}

func runTriangle(j *job) {
	in, out := &j.In[0], &j.Out[0]
	p := &shader.Triangle{
		Threads: threads, Type: movedAs(in.DType),
		Src: shader.Read(in), Dst: shader.Write(out), SrcLayout: shader.LayoutOf(in),
		Lowest: math.MinInt32, Highest: math.MaxInt32, Rows: in.Shape[in.Rank-2], Cols: in.Shape[in.Rank-1], Count: out.Len(),
	}
	if diagonal := j.Args.Triangle().Diagonal; j.Op == op.Triu {
		p.Lowest = diagonal
	} else {
		p.Highest = diagonal
	}
	j.dispatch(p, quadGroups(p.Count))
}
