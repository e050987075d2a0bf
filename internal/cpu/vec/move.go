package vec

import "unsafe"

// Fill sets every element of dst to v.
func Fill[W uint32 | uint64](dst []W, v W) {
	switch size := unsafe.Sizeof(v); {
	case size == 4 && hasAssembly():
		fillAsm(first[uint32](dst), len(dst), uint32(v), wide())
	case size == 8 && onAMD64():
		fillDoubleAsm(first[uint64](dst), len(dst), uint64(v), wide())
	default:
		for i := range dst {
			dst[i] = v
		}
	}
}

// Reverse sets dst to x backwards. The two must not overlap.
func Reverse(dst, x []uint32) {
	x = x[:len(dst)]
	done := eightsOnAMD64(len(dst))
	if done > 0 {
		reverseAsm(&dst[0], &x[len(x)-8], done)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = x[len(x)-1-i]
	}
}

// Transpose sets dst[r*dstStride+c] to src[c*srcStride+r] for each of rows
// values of r and cols values of c. The two must not overlap.
func Transpose[W uint8 | uint16 | uint32 | uint64](dst []W, dstStride int, src []W, srcStride, rows, cols int) {
	if rows == 0 || cols == 0 {
		return
	}
	_, _ = dst[(rows-1)*dstStride+cols-1], src[(cols-1)*srcStride+rows-1]
	size := int(unsafe.Sizeof(W(0)))
	doneRows, doneCols := eights(rows), eights(cols)
	if size == 1 || size != 4 && !onAMD64() {
		doneRows = 0
	}
	for r := 0; r < doneRows; r += 8 {
		switch to, from := dst[r*dstStride:], src[r:]; size {
		case 2:
			transpose16Asm(first[uint16](to), 2*dstStride, first[uint16](from), 2*srcStride, doneCols)
		case 4:
			transposeAsm(first[uint32](to), 4*dstStride, first[uint32](from), 4*srcStride, doneCols)
		default:
			transpose64Asm(first[uint64](to), 8*dstStride, first[uint64](from), 8*srcStride, doneCols)
		}
	}
	for r := range rows {
		if r == doneRows {
			doneCols = 0
		}
		for c := doneCols; c < cols; c++ {
			dst[r*dstStride+c] = src[c*srcStride+r]
		}
	}
}
