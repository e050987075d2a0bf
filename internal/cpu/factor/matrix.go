// Package factor holds the kernels of package linalg: dense factorisations and triangular solves
// over a batch of matrices.
//
// The algorithms are the textbook ones (Golub and Van Loan, Matrix Computations), arranged so
// that long loops run along rows, in the product kernels of the built-in engine. Where one works
// on columns, it first transposes them into work space. Results do not depend on the number of
// threads.
package factor

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/linalg"
	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/cpu/work"
)

type float = vec.Float

// epsilon returns the distance from 1 to the next T.
func epsilon[T float]() float64 {
	if unsafe.Sizeof(T(0)) == 4 {
		return 0x1p-23
	}
	return 0x1p-52
}

// tiny returns a number whose reciprocal, and whose product with epsilon, are normal in T.
func tiny[T float]() float64 {
	if unsafe.Sizeof(T(0)) == 4 {
		return 0x1p-100
	}
	return 0x1p-960
}

func abs[T float](x T) float64 { return math.Abs(float64(x)) }

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// A matrix is a view of memory. Unless a function says otherwise, it needs contiguous rows.
type matrix[T float] linalg.Strided[T]

func dense[T float](data []T, rows, cols int) matrix[T] {
	return matrix[T]{Data: data, Rows: rows, Cols: cols, Down: cols, Across: 1}
}

// takeMatrix spaces long rows by an odd number of cache lines, so that a column does not fall
// into a few sets of the cache.
func takeMatrix[T float](a *work.Arena, rows, cols int) matrix[T] {
	line, down := 64/int(unsafe.Sizeof(T(0))), cols
	if cols >= 8*line {
		down = (ceilDiv(cols, line) | 1) * line
	}
	return matrix[T]{Data: work.Take[T](a, rows*down), Rows: rows, Cols: cols, Down: down, Across: 1}
}

func (m *matrix[T]) strided() *linalg.Strided[T] { return (*linalg.Strided[T])(m) }

func (m *matrix[T]) at(i, j int) *T { return &m.Data[i*m.Down+j*m.Across] }

func (m *matrix[T]) row(i int) []T { return m.Data[i*m.Down:][:m.Cols] }

func (m *matrix[T]) isEmpty() bool { return m.Rows <= 0 || m.Cols <= 0 }

func (m matrix[T]) transposed() matrix[T] {
	m.Rows, m.Cols, m.Down, m.Across = m.Cols, m.Rows, m.Across, m.Down
	return m
}

// part returns up to so many rows and columns from (i, j) on.
func (m matrix[T]) part(i, j, rows, cols int) matrix[T] {
	if m.Rows, m.Cols = min(rows, m.Rows-i), min(cols, m.Cols-j); m.Rows > 0 && m.Cols > 0 && m.Data != nil {
		m.Data = m.Data[i*m.Down+j*m.Across:]
	}
	return m
}

// from returns everything from (i, j) on.
func (m matrix[T]) from(i, j int) matrix[T] { return m.part(i, j, m.Rows, m.Cols) }

// load copies src, which has any strides, to m.
func (m matrix[T]) load(src matrix[T]) {
	switch {
	case m.isEmpty():
	case m.Down == m.Cols && src.Down == m.Cols && src.Across == 1:
		copy(m.Data[:m.Rows*m.Cols], src.Data)
	case m.Rows*m.Cols >= 64:
		linalg.Copy(m.strided(), src.strided())
	default:
		for i := range m.Rows {
			for j := range m.Cols {
				m.Data[i*m.Down+j] = src.Data[i*src.Down+j*src.Across]
			}
		}
	}
}

func (m matrix[T]) zero() {
	for i := 0; i < m.Rows && m.Cols > 0; i++ {
		clear(m.row(i))
	}
}

func (m matrix[T]) setIdentity() {
	m.zero()
	for i := range min(m.Rows, m.Cols) {
		m.row(i)[i] = 1
	}
}

// largest returns the greatest magnitude in m, which has any strides, or NaN if it holds one.
func (m matrix[T]) largest() (most float64) {
	if m.Across != 1 || m.Cols == 1 {
		m = m.transposed()
	}
	if m.Down == m.Cols*m.Across {
		m.Rows, m.Cols = 1, m.Rows*m.Cols
	}
	for i := 0; i < m.Rows && m.Cols > 0; i++ {
		most = max(most, largest(m.Data[i*m.Down:], m.Cols, m.Across))
	}
	return most
}

// largest is the method of that name for n elements that are step apart.
func largest[T float](x []T, n, step int) float64 {
	if step == 1 && n >= 32 && unsafe.Sizeof(T(0)) == 4 {
		return max(abs(vec.Max(x[:n])), abs(vec.Min(x[:n])))
	}
	// Without their signs, the bits have the order of the magnitudes, and NaN is above all.
	var most uint64
	for i := range n {
		most = max(most, math.Float64bits(float64(x[i*step]))<<1)
	}
	return math.Float64frombits(most >> 1)
}

// isTriangleFinite looks at a triangle of a square m, which has any strides, with or without its diagonal.
func (m *matrix[T]) isTriangleFinite(upper, diagonal bool) bool {
	down, across, first := m.Down, m.Across, 1
	if upper {
		down, across = across, down
	}
	if diagonal {
		first = 0
	}
	for i := first; i < m.Rows; i++ {
		at, n, step := i*down, i+1-first, across
		if down == 1 { // by columns
			at, n, step = (i-first)*across+i, m.Rows-i, 1
		}
		if !isFinite(largest(m.Data[at:], n, step)) {
			return false
		}
	}
	return true
}

// normalize scales m by a power of two so that its greatest magnitude is near 1, and squares
// neither overflow nor vanish. It returns the exponent that undoes that.
func (m matrix[T]) normalize() (exponent int, err error) {
	most := m.largest()
	if !isFinite(most) {
		return 0, ErrNotFinite
	}
	_, exponent = math.Frexp(most)
	limit := -math.Ilogb(tiny[T]())
	exponent = min(max(exponent, -limit), limit)
	for i := 0; i < m.Rows && m.Cols > 0; i++ {
		scale(m.row(i), T(math.Ldexp(1, -exponent)))
	}
	return exponent, nil
}

func scale[T float](x []T, by T) {
	if len(x) >= 16 {
		vec.MulScalar(x, x, by)
		return
	}
	for i := range x {
		x[i] *= by
	}
}

func divide[T float](x []T, by T) {
	if len(x) > 1 && abs(by) > tiny[T]() {
		scale(x, 1/by)
		return
	}
	for i := range x {
		x[i] /= by
	}
}

func swap[T float](x, y []T) {
	if len(x) >= 64 {
		var buffer [256]T
		for len(x) > 0 {
			n := copy(buffer[:], x)
			copy(x, y[:n])
			copy(y, buffer[:n])
			x, y = x[n:], y[n:]
		}
	}
	for i := range x {
		x[i], y[i] = y[i], x[i]
	}
}

// peak returns the position of the first greatest magnitude in x.
func peak[T float](x []T) (at int) {
	most := 0.0
	for i, v := range x {
		if abs(v) > most {
			at, most = i, abs(v)
		}
	}
	return at
}
