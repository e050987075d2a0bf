package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// tileRows is the most rows of C that one call of a product kernel computes.
const tileRows = 6

// A strip is the argument of the product kernels, which set the m by n matrix C
// to A·B, or add A·B to it. No size is 0, and strides count bytes.
//
// For tile, A has any strides. B comes in panels of kernelSet.panel columns, bPanel
// apart, whose rows are contiguous and bRow apart.
//
// For dots, the rows of A and the columns of B are contiguous, and the columns
// are bRow apart.
//
// The assembly generator repeats the order of the fields.
type strip struct {
	a, b, c                         unsafe.Pointer
	m, n, k                         int
	aRow, aStep, bRow, bPanel, cRow int
	add                             int // 0 or 1
	// bias, unless nil, is a value to add to each row. It is for tile, when add is 0.
	bias unsafe.Pointer
	lookahead
	prefetcher prefetcher
}

// A lookahead tells an assembly kernel what to prefetch as it works. The
// addresses need not be valid.
//
// For each row of a panel, tile prefetches as many bytes as the row holds. If B is packed,
// it prefetches one cache line every few rows instead. For each vector of four columns,
// dots prefetches four cache lines.
type lookahead struct {
	start uintptr
	line  int // between the four lines of dots
	step  int // to the next row or vector
	panel int // to the next panel or four columns
	strip int // to the next strip
}

// A kernelSet is a kernel table applied to one element type.
type kernelSet struct {
	table    *kernelTable
	stored   op.DType // of operands and results
	computed op.DType // of what kernels read and write
	size     int      // of a computed element
	vector   int      // bytes
	panel    int      // columns
}

func newKernelSet(stored op.DType) kernelSet {
	k := kernelSet{table: currentTable(), stored: stored, computed: stored}
	switch stored {
	case op.Float16, op.BFloat16:
		k.computed = op.Float32
	case op.Int8, op.Uint8:
		k.computed = op.Int32
	}
	if op.Integers.Has(stored) {
		k.table = &goTable
	}
	k.size = k.computed.Size()
	k.useTable(k.table)
	return k
}

func (k *kernelSet) useTable(t *kernelTable) {
	k.table, k.vector, k.panel = t, max(t.vectorBytes, k.size), t.panelBytes/k.size
}

// native reports whether kernels can work on the operands where they lie.
func (k *kernelSet) native() bool { return k.stored == k.computed }

func (k *kernelSet) panelBytes() int { return k.table.panelBytes }

var (
	oneFloat32 float32 = 1
	oneFloat64 float64 = 1
	oneInt32   int32   = 1
	oneInt64   int64   = 1

	ones = [op.NumDTypes]unsafe.Pointer{
		op.Float32: unsafe.Pointer(&oneFloat32), op.Float64: unsafe.Pointer(&oneFloat64),
		op.Int32: unsafe.Pointer(&oneInt32), op.Int64: unsafe.Pointer(&oneInt64),
	}
)

// sumRows sets the row dst, which may be the first of m, to the sum of m's rows.
func (k *kernelSet) sumRows(dst unsafe.Pointer, m matrix) {
	weights := matrix{data: ones[k.computed], rows: 1, cols: m.rows}
	k.outer(dense(dst, 1, m.cols, k.size), weights, k.inPlace(m), false, k.alongPanels(m))
}

// panels is B as tile reads it.
type panels struct {
	data       unsafe.Pointer
	row, panel int
}

// inPlace views b, whose rows are contiguous, as panels.
func (k *kernelSet) inPlace(b matrix) panels { return panels{b.data, b.down, k.panelBytes()} }

// alongPanels has tile prefetch just what it reads of b.
func (k *kernelSet) alongPanels(b matrix) lookahead {
	return lookahead{start: uintptr(b.data), step: b.down, panel: k.panelBytes()}
}

// alongColumns is alongPanels for dots.
func (k *kernelSet) alongColumns(b matrix) lookahead {
	return lookahead{start: uintptr(b.data), line: b.across, step: k.vector, panel: 4 * b.across}
}

// outerStrip describes c = a·b to the tile kernel.
func outerStrip(s *strip, c, a *matrix, b panels) {
	s.b, s.bRow, s.bPanel = b.data, b.row, b.panel
	s.a, s.aRow, s.aStep, s.c, s.cRow = a.data, a.down, a.across, c.data, c.down
	s.m, s.n, s.k = c.rows, c.cols, a.cols
}

// innerStrip describes c = a·b to the dots kernel.
func innerStrip(s *strip, c, a, b *matrix) { outerStrip(s, c, a, panels{data: b.data, row: b.across}) }

// outer sets c to a·b, or adds that to it, with the tile kernel.
func (k *kernelSet) outer(c, a matrix, b panels, add bool, ahead lookahead) {
	s := strip{lookahead: ahead}
	outerStrip(&s, &c, &a, b)
	s.setAdd(add)
	k.multiply(&s, tile)
}

// A kernel names one of the two product kernels: tile sums outer products, and dots takes
// inner products.
type kernel uint8

const (
	tile kernel = iota
	dots
)

func (s *strip) setAdd(add bool) {
	s.add = 0
	if add {
		s.add = 1
	}
}

// multiply runs a kernel on s, which here may have any number of rows and a k of
// 0, and leaves s as it was. Hot loops keep one strip and move its pointers,
// since building one takes as long as a small product.
func (k *kernelSet) multiply(s *strip, which kernel) {
	if s.k == 0 {
		if s.add == 0 {
			matrix{s.c, s.m, s.n, s.cRow, k.size}.zero()
		}
		return
	}
	most := tileRows
	if which == dots {
		most = k.table.dotRows
	}
	run := k.table.products[k.computed][which]
	if run != nil && s.m <= most {
		run(noescape(s))
		return
	}
	a, c, bias, rows, start := s.a, s.c, s.bias, s.m, s.start
	for i := 0; i < rows; i += s.m {
		s.a, s.c, s.m = unsafe.Add(a, i*s.aRow), unsafe.Add(c, i*s.cRow), min(most, rows-i)
		if bias != nil {
			s.bias = unsafe.Add(bias, i*k.size)
		}
		if left := rows - i; most < left && left < 2*most {
			s.m = (left + 1) / 2 // two even strips are faster than a full one and a thin one
		}
		if run == nil {
			k.stripGo(s, which)
		} else {
			run(noescape(s))
		}
		s.start += uintptr(s.strip)
	}
	s.a, s.c, s.bias, s.m, s.start = a, c, bias, rows, start
}
