package factor

import (
	"math"

	"github.com/ebbml/ebb/internal/cpu/work"
)

// maxSweeps is how many QR sweeps are allowed for each value. Two or three are usual.
const maxSweeps = 60

// givens returns the rotation that maps (x, y) to (r, 0).
func givens(x, y float64) (c, s, r float64) {
	if r = math.Sqrt(x*x + y*y); r < 0x1p-400 {
		r = math.Hypot(x, y)
	}
	if r < tiny[float64]() {
		return 1, 0, x
	}
	return x / r, y / r, r
}

// wilkinsonShift returns the eigenvalue of [[a, t], [t, b]] that is nearer to b.
func wilkinsonShift(a, t, b float64) float64 {
	if t == 0 {
		return b
	}
	half := (a - b) / 2
	return b - t*(t/(half+math.Copysign(math.Hypot(half, t), half)))
}

// unreducedBlock finds the last block of a tridiagonal or bidiagonal matrix, up to row end, in which
// the off-diagonal e is nowhere negligible. It returns its first and last rows, which are equal
// if there is none.
func unreducedBlock[T float](d, e []float64, end int, floor float64) (lo, hi int) {
	negligible := func(i int) bool {
		if math.Abs(e[i]) <= max(epsilon[T]()/4*(math.Abs(d[i])+math.Abs(d[i+1])), floor) {
			e[i] = 0
		}
		return e[i] == 0
	}
	for hi = end; hi > 0 && negligible(hi-1); hi-- {
	}
	for lo = hi; lo > 0 && !negligible(lo-1); lo-- {
	}
	return lo, hi
}

// A rotation replaces the rows x and y by c·x + s·y and c·y - s·x. The assembly generator repeats the
// order of the fields.
type rotation[T float] struct {
	x, y int32
	c, s T
}

// A basis is a square matrix whose rows are being rotated. Rotations are collected, and then
// applied to strips of columns that stay in the cache. The zero basis ignores them.
type basis[T float] struct {
	matrix[T]
	pending []rotation[T]
}

func takeBasis[T float](a *work.Arena, m matrix[T]) basis[T] {
	const sweeps = 16
	return basis[T]{m, work.Take[rotation[T]](a, sweeps*m.Rows)[:0]}
}

func (b *basis[T]) rotate(t *team[T], x, y int, c, s float64) {
	if b.Rows == 0 {
		return
	}
	if b.pending = append(b.pending, rotation[T]{int32(x), int32(y), T(c), T(s)}); len(b.pending) == cap(b.pending) {
		b.flush(t)
	}
}

func (b *basis[T]) flush(t *team[T]) {
	const strip = 64
	if len(b.pending) == 0 {
		return
	}
	t.each(ceilDiv(b.Cols, strip), 8*strip*len(b.pending), func(_ *team[T], task int) {
		rotateAll(b.part(0, task*strip, b.Rows, strip), b.pending)
	})
	b.pending = b.pending[:0]
}

// sortValues puts the values in ascending or descending order, and the rows of the bases with them.
func sortValues[T float](values []float64, descending bool, bases ...*basis[T]) {
	for i := range values {
		best := i
		for j := i + 1; j < len(values); j++ {
			if values[j] != values[best] && values[j] > values[best] == descending {
				best = j
			}
		}
		values[i], values[best] = values[best], values[i]
		for _, b := range bases {
			if b.Rows > 0 && best != i {
				swap(b.row(i), b.row(best))
			}
		}
	}
}

// orient makes the greatest element of each row of m positive, and negates the same rows of partner.
func orient[T float](m, partner matrix[T]) {
	for i := range m.Rows {
		if row := m.row(i); row[peak(row)] < 0 {
			if scale(row, -1); partner.Rows > 0 {
				scale(partner.row(i), -1)
			}
		}
	}
}

// rotateGo applies a list of rotations to the rows of m. It is the twin of the assembly kernels.
func rotateGo[T float](m matrix[T], list []rotation[T]) {
	for _, r := range list {
		x, y := m.row(int(r.x)), m.row(int(r.y))
		for i, b := range y[:len(x)] {
			x[i], y[i] = r.c*x[i]+r.s*b, r.c*b-r.s*x[i]
		}
	}
}
