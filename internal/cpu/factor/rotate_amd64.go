//go:build !noasm

package factor

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
)

func rotateAll[T float](m matrix[T], list []rotation[T]) {
	size, wide, narrow := int(unsafe.Sizeof(T(0))), rotateWideFloat32, rotateNarrowFloat32
	if size == 8 {
		wide, narrow = rotateWideFloat64, rotateNarrowFloat64
	}
	for vector := 32 / size; m.Cols >= vector && isa.Current().Has(isa.AVX2); {
		kernel, width := narrow, vector
		if m.Cols >= 8*vector {
			kernel, width = wide, 8*vector
		}
		kernel((*byte)(unsafe.Pointer(&m.Data[0])), m.Down*size, &list[0].x, len(list))
		m = m.from(0, width)
	}
	if m.Cols > 0 {
		rotateGo(m, list)
	}
}
