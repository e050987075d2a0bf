package factor

import (
	"math"

	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

// SVD gives the k = min(m, n) descending singular values of [batch..., m, n]. If there are more
// outputs, they get U [batch..., m, k] and Vᵀ [batch..., k, n].
func SVD(c *op.Call) error { return byType(c, svd[float32], svd[float64]) }

func svd[T float](c *op.Call) error {
	inputs, values := stackOf[T](&c.In[0], 2), stackOf[T](&c.Out[0], 1)
	m, n := inputs.rows, inputs.cols
	k, long, rows := min(m, n), max(m, n), 0
	if k == 0 {
		return nil
	}
	var us, vts *stack[T]
	if len(c.Out) > 1 {
		us, vts, rows = stackOf[T](&c.Out[1], 2), stackOf[T](&c.Out[2], 2), k
	}
	return job[T]{m, n, 16 * float64(m) * float64(n) * float64(k), func(a *work.Arena) func(*team[T], int) error {
		// A wide matrix is taken as the transpose of a tall one, and QR makes that square.
		columns, square, longVectors := takeMatrix[T](a, k, long), takeMatrix[T](a, k, k), takeMatrix[T](a, rows, long)
		q, left, right := takeReflectors(a, columns), takeReflectors(a, takeMatrix[T](a, k, k)), takeReflectors(a, square.part(0, 1, k-1, k))
		u, v := takeBasis(a, longVectors.part(0, 0, rows, rows)), takeBasis(a, takeMatrix[T](a, rows, rows))
		d, e := work.Take[float64](a, k), work.Take[float64](a, k)
		return func(t *team[T], item int) error {
			in := itemOf(inputs, item)
			if m >= n {
				in = in.transposed()
			}
			columns.load(in)
			exponent, err := columns.normalize()
			if err != nil {
				return err
			}
			t.qr(columns, &q, square)
			if t.bidiagonalize(square, &left, &right, d, e); t.stopped() {
				return nil
			}
			longVectors.setIdentity()
			v.setIdentity()
			t.unreflect(u.matrix, &left)
			t.unreflect(v.from(0, 1), &right)
			if err := t.diagonalizeBidiagonal(d, e, &u, &v); err != nil {
				return err
			}
			for i := range d {
				if d[i] < 0 && rows > 0 {
					scale(v.row(i), -1)
				}
				d[i] = math.Abs(d[i])
			}
			sortValues(d, true, &u, &v)
			for i, value := range d {
				values.from(item)[i] = T(math.Ldexp(value, exponent))
			}
			if rows == 0 {
				return nil
			}
			t.unreflect(longVectors, &q)
			ut, vt := longVectors, v.matrix
			if m < n {
				ut, vt = vt, ut
			}
			orient(vt, ut)
			itemOf(us, item).load(ut.transposed())
			itemOf(vts, item).load(vt)
			return nil
		}
	}}.run(c.Host, &inputs.batch)
}

// bidiagonalize reduces a square matrix to the diagonal d and the superdiagonal e. The vectors of
// right take its place, from its second column on.
func (t *team[T]) bidiagonalize(a matrix[T], left, right *reflectors[T], d, e []float64) {
	for j := 0; j < a.Rows && !t.stopped(); j++ {
		left.v.part(j, j, 1, a.Rows).load(a.part(j, j, a.Rows, 1).transposed())
		if d[j] = left.set(j); j == a.Rows-1 {
			return
		}
		t.reflect(a.from(j, j+1).transposed(), left, j)
		e[j] = right.set(j)
		t.reflect(a.from(j+1, j+1), right, j)
	}
}

// diagonalizeBidiagonal runs the QR iteration of Golub and Kahan, which leaves the singular values
// in d, with any signs.
func (t *team[T]) diagonalizeBidiagonal(d, e []float64, u, v *basis[T]) error {
	defer u.flush(t)
	defer v.flush(t)
	floor := (largest(d, len(d), 1) + largest(e, len(d)-1, 1)) * 0x1p-54
	for sweep, end := 0, len(d)-1; sweep < maxSweeps*len(d) && !t.stopped(); sweep++ {
		lo, hi := unreducedBlock[T](d, e, end, floor)
		if end = hi; lo == hi {
			return nil
		}
		zero := hi
		for zero >= lo && math.Abs(d[zero]) > floor {
			zero--
		}
		if zero >= lo {
			t.splitAtZero(d, e, lo, zero, hi, u, v)
		} else {
			t.sweepBidiagonal(d, e, lo, hi, u, v)
		}
	}
	return ErrNoConvergence
}

// splitAtZero takes a negligible diagonal element, which a sweep could not pass, as 0. It rotates away
// the element beside that, or the one above it in the last row.
func (t *team[T]) splitAtZero(d, e []float64, lo, zero, hi int, u, v *basis[T]) {
	var c, s, stray float64
	if d[zero] = 0; zero < hi {
		stray, e[zero] = e[zero], 0
		for j := zero + 1; j <= hi; j++ {
			if c, s, d[j] = givens(d[j], stray); j < hi {
				stray, e[j] = -s*e[j], c*e[j]
			}
			u.rotate(t, j, zero, c, s)
		}
		return
	}
	stray, e[hi-1] = e[hi-1], 0
	for j := hi - 1; j >= lo; j-- {
		if c, s, d[j] = givens(d[j], stray); j > lo {
			stray, e[j-1] = -s*e[j-1], c*e[j-1]
		}
		v.rotate(t, j, hi, c, s)
	}
}

func (t *team[T]) sweepBidiagonal(d, e []float64, lo, hi int, u, v *basis[T]) {
	corner := d[hi-1] * d[hi-1]
	if hi-1 > lo {
		corner += e[hi-2] * e[hi-2]
	}
	x, bulge := d[lo]*d[lo]-wilkinsonShift(corner, d[hi-1]*e[hi-1], d[hi]*d[hi]+e[hi-1]*e[hi-1]), d[lo]*e[lo]
	for k := lo; k < hi; k++ {
		c, s, r := givens(x, bulge)
		if k > lo {
			e[k-1] = r
		}
		x, e[k] = c*d[k]+s*e[k], c*e[k]-s*d[k]
		bulge, d[k+1] = s*d[k+1], c*d[k+1]
		v.rotate(t, k, k+1, c, s)

		c, s, d[k] = givens(x, bulge)
		e[k], d[k+1] = c*e[k]+s*d[k+1], c*d[k+1]-s*e[k]
		if k+1 < hi {
			x, bulge, e[k+1] = e[k], s*e[k+1], c*e[k+1]
		}
		u.rotate(t, k, k+1, c, s)
	}
}
