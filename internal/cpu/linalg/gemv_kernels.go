package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// columnStreams is how many streams gemvColumns reads for 1 to 4 rows of A. The
// assembly generator repeats it, and the constants below.
var columnStreams = [...]int{1: 6, 6, 4, 3}

// wideStreams is columnStreams for gemvWide, which takes at least leastWideRows.
var wideStreams = [...]int{leastWideRows: 6, 6, 4, 4, 3, 3}

const leastWideRows = 3

// gemvRows reads rowStreams streams, and one call takes up to maxRowsByRows rows of A.
const rowStreams, maxRowsByRows = 6, 6

// gemvArgs is the argument of the GEMV kernels. They read B as several streams,
// bStream bytes apart, and take a line of length elements from each in each of
// their steps, which move a, b and c by aStep, bStep and cStep bytes. A and C are
// float32, with m contiguous rows. No count is 0.
//
// For gemvColumns, a line is a column of B, whose length is a multiple of 8. Each line sets
// one column of C, and the columns for the streams start cStream bytes apart. gemvWide is the
// same, but for a length that is a multiple of 16.
//
// For gemvRows, a line is a row of B, whose length is a multiple of 16. Each line is
// multiplied by one column of A and added to all of C. The columns for the streams start
// aStream bytes apart.
//
// The assembly generator repeats the order of the fields.
type gemvArgs struct {
	a, b, c                   unsafe.Pointer
	m, length, steps          int
	aRow, cRow                int
	aStep, bStep, cStep       int
	aStream, bStream, cStream int
}

// hasGEMV reports whether the GEMV kernels are in assembly.
func (k *kernelSet) hasGEMV() bool { return k.table.gemvColumns[op.Float32] != nil }

func (k *kernelSet) gemvColumns(p *gemvArgs, weights op.DType) {
	if run := k.table.gemvColumns[weights]; run != nil {
		run(noescape(p))
	} else {
		k.gemvColumnsGo(p, weights)
	}
}

func (k *kernelSet) gemvRows(p *gemvArgs) {
	if run := k.table.gemvRows; run != nil {
		run(noescape(p))
	} else {
		k.gemvRowsGo(p)
	}
}

// gemvColumnsGo is the twin of gemvColumns.
func (k *kernelSet) gemvColumnsGo(p *gemvArgs, weights op.DType) {
	var wide [256]float32
	for stream := range columnStreams[p.m] {
		for step := range p.steps {
			var sums [len(columnStreams) - 1][4]float32
			column := unsafe.Add(p.b, stream*p.bStream+step*p.bStep)
			for at := 0; at < p.length; at += len(wide) {
				y := wide[:min(len(wide), p.length-at)]
				k.widenWeights(y, unsafe.Add(column, at*weights.Size()), weights)
				for i := range p.m {
					addProducts(&sums[i], unsafe.Slice((*float32)(unsafe.Add(p.a, i*p.aRow+step*p.aStep+4*at)), len(y)), y)
				}
			}
			for i, s := range sums[:p.m] {
				*(*float32)(unsafe.Add(p.c, i*p.cRow+stream*p.cStream+step*p.cStep)) = (s[0] + s[1]) + (s[2] + s[3])
			}
		}
	}
}

func addProducts(sums *[4]float32, x, y []float32) {
	s0, s1, s2, s3 := sums[0], sums[1], sums[2], sums[3]
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
	}
	*sums = [4]float32{s0, s1, s2, s3}
}

// gemvRowsGo is the twin of gemvRows.
func (k *kernelSet) gemvRowsGo(p *gemvArgs) {
	for step := range p.steps {
		a := matrix{unsafe.Add(p.a, step*p.aStep), p.m, rowStreams, p.aRow, p.aStream}
		b := matrix{unsafe.Add(p.b, step*p.bStep), rowStreams, p.length, p.bStream, 4}
		k.outer(matrix{unsafe.Add(p.c, step*p.cStep), p.m, p.length, p.cRow, 4}, a, k.inPlace(b), true, k.alongPanels(b))
	}
}

// widenWeights fills dst from contiguous elements of B.
func (k *kernelSet) widenWeights(dst []float32, src unsafe.Pointer, weights op.DType) {
	switch weights {
	case op.Float16:
		vec.FromFloat16(dst, unsafe.Slice((*uint16)(src), len(dst)))
	case op.BFloat16:
		vec.FromBFloat16(dst, unsafe.Slice((*uint16)(src), len(dst)))
	case op.Int8:
		from := unsafe.Slice((*int8)(src), len(dst))
		done := 0
		if run := k.table.widenInt8; run != nil && len(dst) >= 8 {
			done = len(dst) &^ 7
			run(noescape(&dst[0]), noescape(&from[0]), done)
		}
		for i := done; i < len(dst); i++ {
			dst[i] = float32(from[i])
		}
	default:
		copy(dst, unsafe.Slice((*float32)(src), len(dst)))
	}
}
