package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
)

// A tapSum is the argument of sumTaps, which multiplies a matrix of weights by one whose rows
// may lie anywhere, and may overlap. Each row of dst has n elements. It is set to its start,
// plus each of its weights times the n elements at that tap's offset from src.
//
// There are 1 to tileRows rows and at least one tap. Offsets and strides count bytes. The
// assembly generator repeats the order of the fields.
type tapSum struct {
	dst, src          unsafe.Pointer
	offsets           *int
	weights, starts   unsafe.Pointer
	rows, n, taps     int
	dstRow, weightRow int
}

func (k *kernelSet) sumTaps(s *tapSum) {
	switch {
	case k.size == 8:
		sumTapsGo[float64](s)
	case k.table.sumTaps == nil || 4*s.n < k.vector:
		sumTapsGo[float32](s)
	default:
		k.table.sumTaps(noescape(s))
	}
}

func sumTapsGo[T vec.Float](s *tapSum) {
	size, offsets := int(unsafe.Sizeof(T(0))), unsafe.Slice(s.offsets, s.taps)
	for i := range s.rows {
		dst, start := unsafe.Slice((*T)(unsafe.Add(s.dst, i*s.dstRow)), s.n), read[T](s.starts, i*size)
		weights := unsafe.Slice((*T)(unsafe.Add(s.weights, i*s.weightRow)), s.taps)
		if s.n >= 32 {
			sumLongTaps(dst, s.src, offsets, weights, start)
			continue
		}
		for j := range dst {
			sum := start
			for tap, offset := range offsets {
				sum += weights[tap] * read[T](s.src, offset+j*size)
			}
			dst[j] = sum
		}
	}
}

// sumLongTaps is built on package vec, which has kernels for more processors.
func sumLongTaps[T vec.Float](dst []T, src unsafe.Pointer, offsets []int, weights []T, start T) {
	var terms [256]T
	for i := 0; i < len(dst); i += len(terms) {
		sums := dst[i:min(i+len(terms), len(dst))]
		fill(sums, start)
		for tap, offset := range offsets {
			row := unsafe.Slice((*T)(unsafe.Add(src, offset+i*int(unsafe.Sizeof(start)))), len(sums))
			vec.MulScalar(terms[:len(sums)], row, weights[tap])
			vec.Add(sums, sums, terms[:len(sums)])
		}
	}
}
