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
func Transpose(dst []uint32, dstStride int, src []uint32, srcStride, rows, cols int) {
	if rows == 0 || cols == 0 {
		return
	}
	_, _ = dst[(rows-1)*dstStride+cols-1], src[(cols-1)*srcStride+rows-1]
	doneRows, doneCols := eights(rows), eights(cols)
	for r := 0; r < doneRows; r += 8 {
		transposeAsm(&dst[r*dstStride], 4*dstStride, &src[r], 4*srcStride, doneCols)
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
