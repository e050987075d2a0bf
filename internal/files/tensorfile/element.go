package tensorfile

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"

	"github.com/ebbml/ebb"
)

// An Element says how a file stores one element, and what it becomes in a tensor.
type Element struct {
	DType     ebb.DType
	Size      int // in the file
	BigEndian bool

	// widen converts little-endian elements of a type that ebb lacks.
	widen func(dst, src []byte) error
}

// Native is an element that is stored as ebb holds it.
func Native(dt ebb.DType) Element { return Element{DType: dt, Size: dt.Size()} }

var le = binary.LittleEndian

// The integer types that ebb lacks.
var (
	Int16 = Element{DType: ebb.Int32, Size: 2, widen: func(dst, src []byte) error {
		for ; len(src) >= 2 && len(dst) >= 4; dst, src = dst[4:], src[2:] {
			le.PutUint32(dst, uint32(int16(le.Uint16(src))))
		}
		return nil
	}}
	Uint16 = Element{DType: ebb.Int32, Size: 2, widen: func(dst, src []byte) error {
		for ; len(src) >= 2 && len(dst) >= 4; dst, src = dst[4:], src[2:] {
			le.PutUint32(dst, uint32(le.Uint16(src)))
		}
		return nil
	}}
	Uint32 = Element{DType: ebb.Int64, Size: 4, widen: func(dst, src []byte) error {
		for ; len(src) >= 4 && len(dst) >= 8; dst, src = dst[8:], src[4:] {
			le.PutUint64(dst, uint64(le.Uint32(src)))
		}
		return nil
	}}
	Uint64 = Element{DType: ebb.Int64, Size: 8, widen: func(dst, src []byte) error {
		for copy(dst, src); len(src) >= 8; src = src[8:] {
			if v := le.Uint64(src); int64(v) < 0 {
				return fmt.Errorf("%w: the uint64 value %d does not fit int64, ebb's widest integer", ebb.ErrDType, v)
			}
		}
		return nil
	}}
)

// Mappable reports whether the file's bytes can serve as a tensor's as they are.
// Bools cannot, since Go's must be exactly 0 or 1.
func (e Element) Mappable() bool {
	return e.widen == nil && (!e.BigEndian || e.Size == 1) && e.DType != ebb.Bool
}

// Read reads the elements of a shape into a new tensor.
func (e Element) Read(s ebb.Scope, r io.Reader, shape []int) (ebb.Tensor, error) {
	if e.widen == nil && !e.BigEndian {
		return ebb.FromReader(s, r, e.DType, shape...)
	}
	c := &converter{Element: e, src: r}
	t, err := ebb.FromReader(s, c, e.DType, shape...)
	if c.refused != nil {
		err = c.refused // FromReader's count of bytes would only distract
	}
	return t, err
}

// convertChunk elements are converted at a time, so that they stay in cache.
const convertChunk = 16 << 10

// A converter reads stored elements and yields ebb's. It serves only reads of
// whole elements, which are all that filling a tensor makes.
type converter struct {
	Element
	src     io.Reader
	buf     []byte
	refused error
}

func (c *converter) Read(dst []byte) (int, error) {
	n := min(len(dst)/c.DType.Size(), convertChunk)
	if n == 0 {
		return 0, io.ErrShortBuffer
	}
	dst = dst[:n*c.DType.Size()]
	stored := dst
	if c.widen != nil {
		if len(c.buf) < n*c.Size {
			c.buf = make([]byte, n*c.Size)
		}
		stored = c.buf[:n*c.Size]
	}
	if _, err := io.ReadFull(c.src, stored); err != nil {
		return 0, err
	}
	if c.BigEndian {
		swapBytes(stored, c.Size)
	}
	if c.widen != nil {
		if c.refused = c.widen(dst, stored); c.refused != nil {
			return 0, c.refused
		}
	}
	return len(dst), nil
}

func swapBytes(b []byte, size int) {
	switch size {
	case 2:
		for ; len(b) >= 2; b = b[2:] {
			b[0], b[1] = b[1], b[0]
		}
	case 4:
		for ; len(b) >= 4; b = b[4:] {
			le.PutUint32(b, bits.ReverseBytes32(le.Uint32(b)))
		}
	case 8:
		for ; len(b) >= 8; b = b[8:] {
			le.PutUint64(b, bits.ReverseBytes64(le.Uint64(b)))
		}
	}
}
