package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// This file lends the product kernels to package factor, which updates parts of a matrix in
// place. All of it runs on the calling thread.

// A Strided matrix has its element (i, j) at Data[i*Down+j*Across].
type Strided[T vec.Float] struct {
	Data                     []T
	Rows, Cols, Down, Across int
}

func (s *Strided[T]) matrix() matrix {
	size := int(unsafe.Sizeof(T(0)))
	return matrix{unsafe.Pointer(unsafe.SliceData(s.Data)), s.Rows, s.Cols, s.Down * size, s.Across * size}
}

func kernelSetOf[T vec.Float]() kernelSet {
	if unsafe.Sizeof(T(0)) == 4 {
		return newKernelSet(op.Float32)
	}
	return newKernelSet(op.Float64)
}

// Copy copies src to dst, whose rows are contiguous. Neither is empty.
func Copy[T vec.Float](dst, src *Strided[T]) {
	k := kernelSetOf[T]()
	k.move(dst.matrix(), src.matrix())
}

// AddProduct adds a·b to c, and reads both where they lie. The rows of c are contiguous, and so
// are either the rows of b, or the columns of b and the rows of a. None is empty.
func AddProduct[T vec.Float](c, a, b *Strided[T]) {
	k, s := kernelSetOf[T](), strip{add: 1}
	to, left, right := c.matrix(), a.matrix(), b.matrix()
	if b.Across == 1 {
		outerStrip(&s, &to, &left, k.inPlace(right))
		s.lookahead = k.alongPanels(right)
		k.multiply(&s, tile)
		return
	}
	innerStrip(&s, &to, &left, &right)
	s.lookahead = k.alongColumns(right)
	k.multiply(&s, dots)
}

// SubtractScratch returns the elements of scratch that SubtractProduct needs for an inner size and
// so many columns.
func SubtractScratch[T vec.Float](depth, cols int) int {
	k := kernelSetOf[T]()
	return k.packedBytes(depth, cols)/k.size + groupRows*depth
}

// SubtractProduct subtracts a·b from c, whose rows are contiguous. It packs b, which should fit
// the level 2 cache. None is empty.
func SubtractProduct[T vec.Float](c, a, b *Strided[T], scratch []T) {
	k := kernelSetOf[T]()
	to, left, right := c.matrix(), a.matrix(), b.matrix()
	packedLen := k.packedBytes(b.Rows, b.Cols) / k.size
	packed, spare := scratch[:packedLen], scratch[packedLen:][:groupRows*a.Cols]
	from := k.packPanels(unsafe.Pointer(&packed[0]), right)
	// The kernels only add. What lies beyond a narrow last panel is not touched, as it may be subnormal.
	whole := b.Cols / k.panel * from.panel / k.size
	for at := 0; at < whole; at += from.panel / k.size {
		panel := packed[at:][:b.Rows*k.panel]
		vec.MulScalar(panel, panel, -1)
	}
	for i, rest := 0, b.Cols%k.panel; rest > 0 && i < b.Rows; i++ {
		row := packed[whole+i*k.panel:][:rest]
		vec.MulScalar(row, row, -1)
	}
	for i := 0; i < a.Rows; i += groupRows {
		group := k.contiguous(unsafe.Pointer(&spare[0]), left.rowRange(i, groupRows))
		k.outer(to.rowRange(i, groupRows), group, from, true, lookahead{start: uintptr(group.data)})
	}
}
