package cpu

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// An operand is the address and type of an element.
type operand struct {
	data  unsafe.Pointer
	dtype op.DType
}

func operandOf(a *op.Array) operand { return operand{a.Data, a.DType} }

// at returns the element at an offset, which must exist.
func (a operand) at(offset int) operand {
	return operand{unsafe.Add(a.data, offset*a.dtype.Size()), a.dtype}
}

// row returns n dense elements as a tile.
func (a operand) row(n int) tile { return tile{a, 1, n, n, 1} }

func slice[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

// element returns the address of element i, counting from p.
func element[T any](p unsafe.Pointer, i int) *T {
	var v T
	return (*T)(unsafe.Add(p, i*int(unsafe.Sizeof(v))))
}

// A tile is a strided rectangle of elements. Kernels load tiles into dense
// blocks, compute on those, and store them, so they never see a stride.
type tile struct {
	operand
	rows, cols    int
	rowStep, step int
}

func (t *tile) len() int { return t.rows * t.cols }

func (t *tile) isDense() bool {
	return (t.step == 1 || t.cols == 1) && (t.rows == 1 || t.rowStep == t.cols)
}

// packed returns a dense tile of the shape of t.
func (t *tile) packed(a operand) tile { return tile{a, t.rows, t.cols, t.cols, 1} }

func (t *tile) transpose() { t.rows, t.cols, t.rowStep, t.step = t.cols, t.rows, t.step, t.rowStep }

// blockLen is the most elements in a block: a few blocks fit the first cache.
const blockLen = 2048

// A buffer holds a block. Its padding keeps neighbours off the same cache sets.
type buffer [blockLen + 40]uint64

func (b *buffer) data() unsafe.Pointer { return unsafe.Pointer(b) }

// computeType returns the type in which blocks of d are held.
func computeType(d op.DType) op.DType {
	switch d {
	case op.Float16, op.BFloat16:
		return op.Float32
	case op.Bool:
		return op.Uint8
	}
	return d
}

func isHalf(d op.DType) bool { return d == op.Float16 || d == op.BFloat16 }

func formatOf(d op.DType) vec.Half {
	if d == op.Float16 {
		return vec.Float16
	}
	return vec.BFloat16
}

// load returns t as a block of its compute type: in place if it is one already,
// and otherwise in buf. Bools become 0 or 1.
func (s *scratch) load(buf unsafe.Pointer, t *tile) unsafe.Pointer {
	p := t.data
	if !t.isDense() || t.dtype == op.Bool {
		if p = buf; isHalf(t.dtype) {
			p = s.halves.data()
		}
		dense := t.packed(operand{p, t.dtype})
		move(&dense, t)
	}
	switch n := t.len(); t.dtype {
	case op.Float16:
		vec.FromFloat16(slice[float32](buf, n), slice[uint16](p, n))
	case op.BFloat16:
		vec.FromBFloat16(slice[float32](buf, n), slice[uint16](p, n))
	default:
		return p
	}
	return buf
}

// loadAs is load followed by a cast to the compute type d. If d is a 16-bit float, t is dense and holds it.
func (s *scratch) loadAs(d op.DType, t *tile) unsafe.Pointer {
	if isHalf(d) {
		return t.data
	}
	p := s.load(s.in[0].data(), t)
	if from := computeType(t.dtype); from != d {
		casts[from][d](s.in[1].data(), p, t.len())
		return s.in[1].data()
	}
	return p
}

// target returns where to compute a block that store will put in t.
func (s *scratch) target(t *tile) unsafe.Pointer {
	if t.isDense() && !isHalf(t.dtype) {
		return t.data
	}
	return s.out.data()
}

// store writes a block of t's compute type to t.
func (s *scratch) store(t *tile, block unsafe.Pointer) {
	if isHalf(t.dtype) {
		n, narrow := t.len(), s.halves.data()
		if t.isDense() {
			narrow = t.data
		}
		if t.dtype == op.Float16 {
			vec.ToFloat16(slice[uint16](narrow, n), slice[float32](block, n))
		} else {
			vec.ToBFloat16(slice[uint16](narrow, n), slice[float32](block, n))
		}
		block = narrow
	}
	if block != t.data || !t.isDense() {
		dense := t.packed(operand{block, t.dtype})
		move(t, &dense)
	}
}

// convert copies src to dst. If their types differ, they hold at most a block.
func (s *scratch) convert(dst, src *tile) {
	if dst.dtype == src.dtype {
		move(dst, src)
		return
	}
	from, to, block := computeType(src.dtype), computeType(dst.dtype), s.target(dst)
	if dst.dtype == op.Bool {
		to = op.Bool
	}
	if from == to {
		block = s.load(block, src)
	} else {
		casts[from][to](block, s.load(s.in[0].data(), src), src.len())
	}
	s.store(dst, block)
}

// convertRow converts the dense elements at src to a row of dst.
func (s *scratch) convertRow(dst, src operand, n int) {
	to, from := dst.row(n), src.row(n)
	s.convert(&to, &from)
}
