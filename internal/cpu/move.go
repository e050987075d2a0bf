package cpu

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// A word carries the bits of an element of any type of its size.
type word interface {
	uint8 | uint16 | uint32 | uint64
}

// shortRow is the length below which a loop beats a call for each row.
const shortRow = 8

// move copies a tile to another of its type and shape.
func move(dst, src *tile) {
	if dst.rows > 1 && (dst.rowStep == 1 && dst.step != 1 || dst.cols < min(dst.rows, 4) || dst.cols < shortRow && src.rowStep == 1 && dst.rows >= 8*shortRow) {
		dst, src := *dst, *src
		dst.transpose()
		src.transpose()
		moveRows(&dst, &src)
		return
	}
	moveRows(dst, src)
}

func moveRows(dst, src *tile) {
	switch size := dst.dtype.Size(); {
	case dst.dtype == op.Bool:
		moveBools(dst, src)
	case size == 1:
		moveWords[uint8](dst, src)
	case size == 2:
		moveWords[uint16](dst, src)
	case size == 8:
		moveWords[uint64](dst, src)
	default:
		moveWords[uint32](dst, src)
	}
}

func moveWords[T word](dst, src *tile) {
	if unsafe.Sizeof(T(0)) > 1 && dst.step == 1 && src.rowStep == 1 && src.step > 1 && dst.rowStep > 0 && min(dst.rows, dst.cols) >= shortRow {
		vec.Transpose(slice[T](dst.data, (dst.rows-1)*dst.rowStep+dst.cols), dst.rowStep,
			slice[T](src.data, (src.cols-1)*src.step+src.rows), src.step, dst.rows, dst.cols)
		return
	}
	n, toStep, fromStep := dst.cols, dst.step, src.step
	for row := range dst.rows {
		to, from := element[T](dst.data, row*dst.rowStep), element[T](src.data, row*src.rowStep)
		switch long := toStep == 1 && n >= shortRow; {
		case long && fromStep == 1:
			copy(unsafe.Slice(to, n), unsafe.Slice(from, n))
		case long && fromStep == 0:
			repeat(unsafe.Slice(to, n), *from)
		case long && fromStep == -1 && unsafe.Sizeof(*to) == 4:
			vec.Reverse(slice[uint32](unsafe.Pointer(to), n), unsafe.Slice(element[uint32](unsafe.Pointer(from), 1-n), n))
		default:
			for i := range n {
				*element[T](unsafe.Pointer(to), i*toStep) = *element[T](unsafe.Pointer(from), i*fromStep)
			}
		}
	}
}

// repeat sets every element of dst to v.
func repeat[T word](dst []T, v T) {
	if v == 0 {
		clear(dst)
		return
	}
	if unsafe.Sizeof(v) == 4 {
		vec.Fill(slice[uint32](unsafe.Pointer(unsafe.SliceData(dst)), len(dst)), uint32(v))
		return
	}
	if unsafe.Sizeof(v) == 8 {
		vec.Fill(slice[uint64](unsafe.Pointer(unsafe.SliceData(dst)), len(dst)), uint64(v))
		return
	}
	done := min(len(dst), 32)
	for i := range done {
		dst[i] = v
	}
	for done < len(dst) {
		done += copy(dst[done:], dst[:min(done, blockLen)])
	}
}

// moveBools writes 1 for every byte that is not 0.
func moveBools(dst, src *tile) {
	n := dst.cols
	for row := range dst.rows {
		to, from := unsafe.Add(dst.data, row*dst.rowStep), unsafe.Add(src.data, row*src.rowStep)
		if dst.step == 1 && src.step == 0 {
			repeat(slice[uint8](to, n), bit(*(*uint8)(from) != 0))
			continue
		}
		if dst.step == 1 && src.step == 1 && n >= shortRow {
			vec.IntegersScalar(vec.Either, slice[uint8](to, n), slice[uint8](from, n), 0)
			continue
		}
		for i := range n {
			*element[uint8](to, i*dst.step) = bit(*element[uint8](from, i*src.step) != 0)
		}
	}
}

func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}
