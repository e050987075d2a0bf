package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
)

// sumTaps sets dst to start plus the sum of some rows, each times its weight. The rows are as
// long as dst, do not overlap it, and lie at the given offsets in bytes from src.
func sumTaps[T vec.Float](k *kernelSet, dst []T, src unsafe.Pointer, offsets []int, weights []T, start T) {
	size := int(unsafe.Sizeof(start))
	switch {
	case k.table.sumTaps != nil && size == 4 && len(dst)*size >= k.vector && len(offsets) > 0:
		k.table.sumTaps(float32s(&dst[0]), (*float32)(src), noescape(&offsets[0]), float32s(&weights[0]), len(offsets), len(dst), float32(start))
	case len(dst) < 32:
		for i := range dst {
			sum := start
			for tap, offset := range offsets {
				sum += weights[tap] * read[T](src, offset+i*size)
			}
			dst[i] = sum
		}
	default:
		sumLongTaps(dst, src, offsets, weights, start)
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
