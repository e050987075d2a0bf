package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
)

// boundedValues is the least part of x whose bounds are worth a task.
const boundedValues = 16 << 10

// integerState is what a packedProduct of bytes needs besides.
type integerState struct {
	// These are offsets in a worker's scratch.
	held, terms, levels int
	bandRows            int

	// With WholeTensor, the tasks first find the bounds of parts of x.
	bounding bool
	bounds   [][2]float32
	scale    float32
	zero     int32
}

// heldFactors is what a worker remembers between its tasks.
type heldFactors struct {
	// These stand in for factors that cannot be read where they lie. One that is the same for
	// every column is set once.
	zeros          [tileCols]int32
	scales, biases [tileCols]float32
	row            int // the first of the band whose levels it has, or -1 before its first task
}

// factor returns an optional input, or nil.
func (p *packedProduct) factor(f op.Factor) *op.Array {
	if at := p.args.Input[f]; at != 0 {
		return &p.call.In[at]
	}
	return nil
}

// floatAt returns the value of a factor for a row or a column.
func (p *packedProduct) floatAt(f op.Factor, i int, absent float32) float32 {
	in := p.factor(f)
	if in == nil {
		return absent
	}
	return read[float32](in.Data, 4*min(i, in.Len()-1))
}

// zeroAt returns the zero point of a row or a column of the given type, as a level from 0 to 255.
func (p *packedProduct) zeroAt(f op.Factor, i int, dt op.DType) int32 {
	var zero byte
	if in := p.factor(f); in != nil {
		zero, dt = read[byte](in.Data, min(i, in.Len()-1)), in.DType
	}
	if dt == op.Int8 {
		zero ^= 0x80
	}
	return int32(zero)
}

// setEmptySums writes the result of a product with no inner axis.
func (p *packedProduct) setEmptySums() {
	for i := range p.out.rows {
		for j := range p.out.cols {
			row[float32](p.out, i)[j] = p.floatAt(op.Bias, j, 0)
		}
	}
}

func (p *packedProduct) hasZeros() bool {
	return p.factor(op.WZero) != nil || p.call.In[1].DType == op.Uint8
}

func (p *packedProduct) termsOf(th *thread) []quant.RowTerm {
	return unsafe.Slice((*quant.RowTerm)(th.scratch(p.terms)), p.bandRows)
}

// prepareLevels borrows the scratch, and finds the grid if all the rows share one.
func (p *packedProduct) prepareLevels(bandRows int) error {
	p.bandRows = bandRows
	p.held = p.reserve(int(unsafe.Sizeof(heldFactors{})))
	p.terms = p.reserve(bandRows * int(unsafe.Sizeof(quant.RowTerm{})))
	p.levels = p.reserve(bandRows * p.kernel.RowBytes(p.x.cols))
	parts := min(max(p.x.rows*p.x.cols/boundedValues, 1), p.bands*p.width, maxChunks)
	shared, err := p.borrow(8 * parts)
	if err != nil {
		return err
	}
	for worker := range p.width {
		th := p.thread(worker)
		(*heldFactors)(th.scratch(p.held)).row = -1
	}
	// A worker that has all the rows finds their bounds as it brings them to its cache.
	if !p.args.WholeTensor || p.bands == 1 {
		return nil
	}
	p.bounding, p.bounds = true, unsafe.Slice((*[2]float32)(shared), parts)
	if err := p.run(parts, p); err != nil {
		return err
	}
	var least, most float32
	for _, b := range p.bounds {
		least, most = min(least, b[0]), max(most, b[1])
	}
	p.bounding = false
	p.scale, p.zero = quant.Grid(least, most)
	return nil
}

func (p *packedProduct) boundPart(th *thread, part int) {
	first, n := share(p.x.rows*p.x.cols, quant.SpanLen, part, len(p.bounds))
	if th.proceed(n) {
		p.bounds[part][0], p.bounds[part][1] = p.kernel.Bounds(unsafe.Slice((*float32)(unsafe.Add(p.x.data, 4*first)), n))
	}
}

// levelsOf returns a band of x as the kernel takes it, in the worker's scratch.
func (p *packedProduct) levelsOf(th *thread, first, rows int) matrix {
	band, held := dense(th.scratch(p.levels), rows, p.kernel.RowBytes(p.x.cols), 1), (*heldFactors)(th.scratch(p.held))
	if held.row == first {
		return band
	}
	if held.row < 0 {
		zero, scale, bias := p.zeroAt(op.WZero, 0, p.call.In[1].DType)-128, p.floatAt(op.WScale, 0, 1), p.floatAt(op.Bias, 0, 0)
		for j := range tileCols {
			held.zeros[j], held.scales[j], held.biases[j] = zero, scale, bias
		}
	}
	held.row = first
	scale, zero := p.scale, p.zero
	if p.args.WholeTensor && p.bands == 1 {
		scale, zero = quant.Grid(p.kernel.Bounds(unsafe.Slice((*float32)(p.x.data), rows*p.x.cols)))
	}
	dt, terms, totals := p.call.In[0].DType, p.termsOf(th), p.hasZeros()
	for i := range rows {
		levels := band.rowBytes(i)
		switch {
		case p.args.WholeTensor:
		case dt == op.Float32 && p.factor(op.XScale) == nil:
			scale, zero = quant.Grid(p.kernel.Bounds(row[float32](p.x, first+i)))
		default:
			scale, zero = p.floatAt(op.XScale, first+i, 1), p.zeroAt(op.XZero, first+i, dt)
		}
		if dt == op.Float32 {
			p.kernel.Quantize(levels, row[float32](p.x, first+i), scale, zero)
		} else {
			p.kernel.Copy(levels, p.x.rowBytes(first+i), dt == op.Int8)
		}
		terms[i] = p.kernel.Finish(levels, p.x.cols, scale, zero, totals)
	}
	return band
}

// setColumns gives a tile the factors of its columns.
func (p *packedProduct) setColumns(th *thread, t *quant.Tile, first, cols int) {
	held := (*heldFactors)(th.scratch(p.held))
	if p.hasZeros() {
		t.Zeros = unsafe.Pointer(&held.zeros)
	}
	if in := p.factor(op.WZero); in != nil && in.Len() > 1 {
		var flip byte
		if in.DType == op.Uint8 {
			flip = 0x80
		}
		for j, zero := range unsafe.Slice((*byte)(unsafe.Add(in.Data, first)), cols) {
			held.zeros[j] = int32(int8(zero ^ flip))
		}
	}
	if scales := p.factor(op.WScale); scales != nil {
		t.Scales, t.Biases = floatsFor(scales, first, cols, &held.scales), floatsFor(p.factor(op.Bias), first, cols, &held.biases)
	}
}

func floatsFor(in *op.Array, first, cols int, held *[tileCols]float32) unsafe.Pointer {
	if in != nil && in.Len() > 1 {
		values := unsafe.Add(in.Data, 4*first)
		if cols >= op.PanelCols {
			return values
		}
		copy(held[:], unsafe.Slice((*float32)(values), cols))
	}
	return unsafe.Pointer(held)
}
