package quant

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// SpanLen is the number of activations that are rounded with one scale.
const SpanLen = 32

// A Span is a run of activations, rounded to 8 bits. The assembly generator repeats its layout.
type Span struct {
	levels [SpanLen]int8
	scale  float32
	// Rounding sets these to the sums of the two halves of levels. Round then replaces them with
	// what the weights' format needs. That is the int32 at which each group's dot product starts,
	// to make up for the zero level, and then the float32 that multiplies a minimum.
	terms [2]int32
}

// SpanSize is the bytes in a Span.
const SpanSize = int(unsafe.Sizeof(Span{}))

// The assembly generator repeats these too.
const (
	// leastPeak keeps the factor that turns activations into levels finite.
	leastPeak = 0x1p-100
	// A dot product starts at dotBias, the bits of the float 3<<22. It is then that float plus
	// the product, and one fused multiply-add both converts and scales it, with a single rounding.
	dotBias = 0x4b400000
	// keptSlots is the number of vectors at the start of a kernel's scratch. The sums follow them.
	keptSlots = 30
)

// A kernelTable holds the kernels of one instruction set. Strides count bytes.
//
// A panel is as many rows of the weights as there are lanes, and each lane works for one of them.
// A kernel unpacks a span of the panel into registers, and multiplies it by every row of
// activations. So no sum crosses lanes, and a result is summed in the same order, span by span,
// however many rows there are.
type kernelTable struct {
	needs isa.Features
	lanes int
	// signedBytes says that the kernels keep the signed bytes of Q8_0, so that its zero level is 0.
	signedBytes bool

	round    func(dst, src *byte, spans, dstStride int)
	multiply [op.NumBlockFormats]multiplier
	// multiplyRow, unless it is nil, is a faster multiply and flush for one row. It gives the same bits.
	multiplyRow [op.NumBlockFormats]rowMultiplier
	flush       func(out, scratch *byte, rows, stride int)
}

type (
	multiplier    func(scratch, weights, x *byte, blocks, rows, stride int, ahead uintptr)
	rowMultiplier func(out, scratch, weights, x *byte, blocks, panels, stride int, ahead uintptr)
)

// goTable has no assembly, so the Go twins run.
var goTable = kernelTable{lanes: 1}

// A Product is the kernels that multiply by one format on this processor.
type Product struct {
	table  *kernelTable
	format op.BlockFormat
}

// NewProduct returns the kernels of the first of tables whose features the processor has.
func NewProduct(f op.BlockFormat) Product {
	for _, t := range tables {
		if isa.Current().Has(t.needs) {
			return Product{t, f}
		}
	}
	return Product{&goTable, f}
}

// Lanes returns the number of rows of weights in a panel.
func (p Product) Lanes() int { return p.table.lanes }

// ScratchSize returns the bytes that Multiply needs for so many rows of activations.
func (p Product) ScratchSize(rows int) int { return (keptSlots + rows) * 4 * p.table.lanes }

// sums returns the part of scratch that has Lanes sums for each row.
func (p Product) sums(scratch unsafe.Pointer, rows int) []float32 {
	return unsafe.Slice((*float32)(unsafe.Add(scratch, p.ScratchSize(0))), rows*p.table.lanes)
}

// Clear sets the sums in scratch to 0.
func (p Product) Clear(scratch unsafe.Pointer, rows int) { clear(p.sums(scratch, rows)) }

// Round rounds values, and writes their spans to every step-th element of dst.
func (p Product) Round(dst []Span, step int, values []float32) {
	spans := len(values) / SpanLen
	dst = dst[:(spans-1)*step+1]
	if p.table.round != nil {
		p.table.round(noescape((*byte)(unsafe.Pointer(&dst[0]))), noescape((*byte)(unsafe.Pointer(&values[0]))), spans, step*SpanSize)
	} else {
		for i := range spans {
			dst[i*step].round((*[SpanLen]float32)(values[i*SpanLen:]))
		}
	}
	form := formats[p.format]
	if p.format == op.Q8_0 && p.table.signedBytes {
		form.zero = 0
	}
	for i := 0; i < len(dst); i += step {
		switch s := &dst[i]; {
		case form.hasMinimums:
			s.terms[0], s.terms[1] = dotBias, int32(math.Float32bits(-s.scale*float32(s.terms[0]+s.terms[1])))
		case form.group == SpanLen:
			s.terms[0] = dotBias - form.zero*(s.terms[0]+s.terms[1])
		default:
			s.terms[0], s.terms[1] = dotBias-form.zero*s.terms[0], dotBias-form.zero*s.terms[1]
		}
	}
}

// A NaN among the values becomes the scale, and so reaches the result.
func (s *Span) round(values *[SpanLen]float32) {
	peak := math.Float32frombits(max(magnitude(extreme(values)), magnitude(leastPeak)))
	s.scale, s.terms = peak/127, [2]int32{}
	factor := 127 / peak
	for i, v := range values {
		s.levels[i] = int8(int32(math.RoundToEven(float64(v * factor))))
		s.terms[i/16] += int32(s.levels[i])
	}
}

// Multiply adds to the sums in scratch the products of rows of activations and the first blocks
// of a panel, whose rows are stride bytes apart. x has the first span of each row, then the
// second of each, and so on. Meanwhile it prefetches a panel at ahead, which need not be valid.
func (p Product) Multiply(scratch, weights unsafe.Pointer, x []Span, blocks, rows, stride int, ahead uintptr) {
	perBlock, size := p.format.Len()/SpanLen, p.format.Size()
	x = x[:blocks*perBlock*rows]
	if kernel := p.table.multiply[p.format]; kernel != nil {
		kernel((*byte)(scratch), (*byte)(weights), (*byte)(unsafe.Pointer(&x[0])), blocks, rows, stride, ahead)
		return
	}
	var u unpacked
	form, sums := &formats[p.format], p.sums(scratch, rows)
	for b := range blocks {
		form.unpack(noescape(&u), unsafe.Slice((*byte)(unsafe.Add(weights, b*size)), size))
		for span := range perBlock {
			for row := range sums {
				sums[row] = form.addSpan(sums[row], &u, span, &x[row])
			}
			x = x[rows:]
		}
	}
}

// MultiplyPanels is Multiply and Flush for each of some consecutive panels. The rows of out are
// outStride bytes apart, and ahead moves on with the panels.
func (p Product) MultiplyPanels(out, scratch, weights unsafe.Pointer, x []Span, blocks, rows, panels, stride, outStride int, ahead uintptr) {
	if kernel := p.table.multiplyRow[p.format]; kernel != nil && rows == 1 {
		x = x[:blocks*p.format.Len()/SpanLen]
		kernel((*byte)(out), (*byte)(scratch), (*byte)(weights), (*byte)(unsafe.Pointer(&x[0])), blocks, panels, stride, ahead)
		return
	}
	for j := 0; j < panels*p.Lanes(); j += p.Lanes() {
		p.Multiply(scratch, unsafe.Add(weights, j*stride), x, blocks, rows, stride, ahead+uintptr(j*stride))
		p.Flush(unsafe.Add(out, 4*j), scratch, rows, outStride)
	}
}

// Flush moves the sums from scratch to rows that are stride bytes apart, and leaves zeros.
func (p Product) Flush(out, scratch unsafe.Pointer, rows, stride int) {
	if p.table.flush != nil {
		p.table.flush((*byte)(out), (*byte)(scratch), rows, stride)
		return
	}
	for row, sum := range p.sums(scratch, rows) {
		*(*float32)(unsafe.Add(out, row*stride)) = sum
	}
	p.Clear(scratch, rows)
}

// addSpan adds to sum the product of x and one span of a block.
func (f *format) addSpan(sum float32, u *unpacked, span int, x *Span) float32 {
	for part := range SpanLen / f.group {
		g := span*SpanLen/f.group + part
		var dot int32
		levels := x.levels[part*f.group:][:f.group]
		for i, w := range u.levels[g*f.group:][:len(levels)] {
			dot += int32(w) * int32(levels[i])
		}
		if f.hasMinimums {
			sum += u.minimums[g] * math.Float32frombits(uint32(x.terms[1]))
		}
		sum += float32(dot+x.terms[part]-dotBias) * u.scales[g] * x.scale
	}
	return sum
}

// noescape hides p from escape analysis, which cannot see that no function of a table keeps it.
func noescape[T any](p *T) *T {
	address := uintptr(unsafe.Pointer(p))
	return *(**T)(unsafe.Pointer(&address))
}
