package conformance

import (
	"bytes"
	"slices"
	"unsafe"

	"github.com/ebbml/ebb"
)

// A layout is a way to put an array in memory. Every one has sentinels before and
// after the array, and in any gaps, so a stray read or write shows.
type layout struct {
	name     string
	reversed bool // the axes are stored in reverse order
	step     int  // along the last stored axis
	margin   int  // unused elements before each stored row
	borrowed bool // in a Go slice, if the device can use one
	skew     int  // bytes from an aligned address, as in a mapped file
	bare     bool // with no sentinels, so that the tensor fills its storage
}

var (
	dense      = layout{name: "dense", step: 1, bare: true}
	guarded    = layout{name: "guarded", step: 1}
	transposed = layout{name: "transposed", step: 1, reversed: true, bare: true}
	rows       = layout{name: "row-sliced", step: 1, margin: 3}
	gapped     = layout{name: "gapped", step: 2, margin: 1}
	borrowed   = layout{name: "borrowed", step: 1, borrowed: true}
	unaligned  = layout{name: "unaligned", step: 1, borrowed: true, skew: 1}
)

// guard is in elements. It exceeds the widest vector, and is odd so that guarded
// arrays start off a cache line.
func (l layout) guard() int {
	if l.bare {
		return 0
	}
	return 67
}

// sentinel is a byte that makes a NaN of every float type.
func sentinel(dt ebb.DType) byte {
	if dt == ebb.Bool {
		return 1
	}
	return 0xff
}

// block returns the stored order of a shape, and that with room for the gaps.
func (l layout) block(shape []int) (stored, block []int) {
	stored = slices.Clone(shape)
	if l.reversed {
		slices.Reverse(stored)
	}
	block = slices.Clone(stored)
	if last := len(block) - 1; last >= 0 {
		block[last] = l.margin + block[last]*l.step
	}
	return stored, block
}

// memory lays out the row-major elements of a. It uses no operation of ebb's, so
// that a fault there cannot hide itself.
func (l layout) memory(a *array, elements []byte) []byte {
	stored, block := l.block(a.shape)
	size, rank := a.dtype.Size(), len(block)
	memory := bytes.Repeat([]byte{sentinel(a.dtype)}, (product(block)+2*l.guard())*size)
	if rank == 0 || len(elements) == 0 || !l.reversed && slices.Equal(stored, block) {
		copy(memory[l.guard()*size:], elements)
		return memory
	}
	strides := make([]int, rank)
	for axis := range strides {
		strides[axis] = product(block[axis+1:])
	}
	strides[rank-1] = l.step
	if l.reversed {
		slices.Reverse(strides)
	}
	var fill func(axis, at int)
	fill = func(axis, at int) {
		if row := a.shape[axis] * size; axis == rank-1 && strides[axis] == 1 {
			elements = elements[copy(memory[at*size:], elements[:row]):]
			return
		}
		for i := range a.shape[axis] {
			if at := at + i*strides[axis]; axis < rank-1 {
				fill(axis+1, at)
			} else {
				elements = elements[copy(memory[at*size:], elements[:size]):]
			}
		}
	}
	fill(0, l.guard()+l.margin)
	return memory
}

// place returns a tensor with the type and shape of a on a copy of memory, and a
// vector of all that memory.
func (l layout) place(s ebb.Scope, a *array, memory []byte) (t, whole ebb.Tensor) {
	n := len(memory) / a.dtype.Size()
	if l.borrowed && s.Device() == ebb.CPU() {
		whole = borrowers[a.dtype](s, append(make([]byte, l.skew, len(memory)+8), memory...)[l.skew:], n)
	} else {
		whole, _ = ebb.FromReader(s, bytes.NewReader(memory), a.dtype, n) // a failed tensor carries the error
	}
	_, block := l.block(a.shape)
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		t := s.Reshape(s.Slice(whole, 0, l.guard(), n-l.guard()), block...)
		if len(block) > 0 {
			t = s.SliceStep(t, -1, l.margin, t.Dim(-1), l.step)
		}
		if l.reversed {
			t = s.Transpose(t)
		}
		return t
	}), whole
}

// tensor returns a dense copy of a.
func (a *array) tensor(s ebb.Scope) ebb.Tensor {
	t, _ := ebb.FromReader(s, bytes.NewReader(a.bytes()), a.dtype, a.shape...) // a failed tensor carries the error
	return t
}

var borrowers = map[ebb.DType]func(ebb.Scope, []byte, int) ebb.Tensor{
	ebb.Float32: borrow[float32], ebb.Float64: borrow[float64], ebb.Float16: borrow[ebb.F16], ebb.BFloat16: borrow[ebb.BF16],
	ebb.Int8: borrow[int8], ebb.Uint8: borrow[uint8], ebb.Int32: borrow[int32], ebb.Int64: borrow[int64], ebb.Bool: borrow[bool],
}

func borrow[T ebb.Element](s ebb.Scope, memory []byte, n int) ebb.Tensor {
	return ebb.Borrow(s, unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), n), n)
}
