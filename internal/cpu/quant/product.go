package quant

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// SpanLen is the number of activations that are rounded with one scale.
const SpanLen = 32

// A Span is a run of activations, rounded to 8 bits.
type Span struct {
	levels [SpanLen]int8
	scale  float32
	// Rounding sets these to the sums of the two halves of levels. Round then replaces them with
	// what the weights' format needs. That is the int32 at which each group's dot product starts,
	// to make up for the zero level, or the float32 that multiplies the group's minimum.
	terms [2]int32
}

// SpanSize is the bytes in a Span.
const SpanSize = int(unsafe.Sizeof(Span{}))

// leastPeak keeps the factor that turns activations into levels finite.
const leastPeak = 0x1p-100

// A kernelTable holds the kernels of one instruction set. Strides count bytes.
//
// Each lane of a vector works for one row of the weights. So no sum crosses lanes, and a result
// is summed in the same order, group by group, however many rows of activations there are.
type kernelTable struct {
	needs isa.Features
	lanes int // rows of weights in a panel
	rows  int // the most rows of activations that tile takes
	// signedBytes says that a panel keeps the signed bytes of Q8_0, so that its zero level is 0.
	signedBytes bool

	round func(dst, src *byte, spans, dstStride int)
	// unpack writes a panel. For each group, that has a vector for every 4 levels, then one of
	// scales, then one of minimums if the format has them. It also prefetches as many
	// bytes as it reads, in order, from the address ahead.
	unpack [op.NumBlockFormats]func(panel, src *byte, blocks, srcStride int, ahead uintptr)
	// tile multiplies a panel by rows whose spans are interleaved. It adds to out if add is not 0.
	tile [op.NumBlockFormats]func(out, panel, x *byte, rows, spans, outStride, add int)
}

// goTable has no assembly, so the Go twins run.
var goTable = kernelTable{lanes: 1, rows: 8}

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

// Rows returns the most rows of activations that Tile takes.
func (p Product) Rows() int { return p.table.rows }

// PanelSize returns the bytes in a panel whose rows have so many values.
func (p Product) PanelSize(depth int) int {
	if p.table == &goTable {
		return depth / p.format.Len() * int(unsafe.Sizeof(unpacked{}))
	}
	return p.table.lanes * (depth + depth/SpanLen*8)
}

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
	form := &formats[p.format]
	zero := form.zero
	if p.format == op.Q8_0 && p.table.signedBytes {
		zero = 0
	}
	for i := 0; i < len(dst); i += step {
		switch s := &dst[i]; {
		case form.hasMinimums:
			s.terms[0] = int32(math.Float32bits(-s.scale * float32(s.terms[0]+s.terms[1])))
		case form.group == SpanLen:
			s.terms[0] = -zero * (s.terms[0] + s.terms[1])
		default:
			s.terms[0], s.terms[1] = -zero*s.terms[0], -zero*s.terms[1]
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

// Unpack fills a panel from the first blocks of Lanes rows, which are stride bytes apart.
// It prefetches as many bytes as it reads from the address ahead, which need not be valid.
func (p Product) Unpack(panel, src unsafe.Pointer, blocks, stride int, ahead uintptr) {
	if kernel := p.table.unpack[p.format]; kernel != nil {
		kernel((*byte)(panel), (*byte)(src), blocks, stride, ahead)
		return
	}
	size, dst := p.format.Size(), unsafe.Slice((*unpacked)(panel), blocks)
	for i := range dst {
		formats[p.format].unpack(&dst[i], unsafe.Slice((*byte)(unsafe.Add(src, i*size)), size))
	}
}

// Tile multiplies a panel by up to Rows rows of activations. x has the first span of each row,
// then the second of each, and so on. The results of a row are Lanes adjacent float32, and
// rows are stride bytes apart. They replace those in out, or with add continue their sums.
func (p Product) Tile(out, panel unsafe.Pointer, x []Span, rows, spans, stride int, add bool) {
	x = x[:rows*spans]
	if kernel := p.table.tile[p.format]; kernel != nil {
		flag := 0
		if add {
			flag = 1
		}
		kernel((*byte)(out), (*byte)(panel), (*byte)(unsafe.Pointer(&x[0])), rows, spans, stride, flag)
		return
	}
	perBlock := p.format.Len() / SpanLen
	blocks := unsafe.Slice((*unpacked)(panel), spans/perBlock)
	for row := range rows {
		sum := (*float32)(unsafe.Add(out, row*stride))
		if !add {
			*sum = 0
		}
		for i := range spans {
			*sum = formats[p.format].addSpan(*sum, &blocks[i/perBlock], i%perBlock, &x[i*rows+row])
		}
	}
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
			sum += u.minimums[g] * math.Float32frombits(uint32(x.terms[0]))
		} else {
			dot += x.terms[part]
		}
		sum += float32(dot) * u.scales[g] * x.scale
	}
	return sum
}

// noescape hides p from escape analysis, which cannot see that no function of a table keeps it.
func noescape[T any](p *T) *T {
	address := uintptr(unsafe.Pointer(p))
	return *(**T)(unsafe.Pointer(&address))
}
