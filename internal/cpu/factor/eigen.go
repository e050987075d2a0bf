package factor

import (
	"math"

	"github.com/ebbml/ebb/internal/cpu/linalg"
	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

// Eigh gives the ascending eigenvalues of a symmetric [batch..., n, n], from its lower triangle.
// If there is a second output, its columns get the eigenvectors.
func Eigh(c *op.Call) error { return byType(c, eigh[float32], eigh[float64]) }

func eigh[T float](c *op.Call) error {
	inputs, values := stackOf[T](&c.In[0], 2), stackOf[T](&c.Out[0], 1)
	n, rows := inputs.rows, 0
	if n == 0 {
		return nil
	}
	var vectors *stack[T]
	if len(c.Out) > 1 {
		vectors, rows = stackOf[T](&c.Out[1], 2), n
	}
	return job[T]{n, n, 8 * math.Pow(float64(n), 3), func(a *work.Arena) func(*team[T], int) error {
		whole, update := takeMatrix[T](a, n, n), takeMatrix[T](a, 4, n)
		h, z := takeReflectors(a, whole.part(0, 1, n-1, n)), takeBasis(a, takeMatrix[T](a, rows, rows))
		d, e := work.Take[float64](a, n), work.Take[float64](a, n)
		return func(t *team[T], item int) error {
			whole.load(itemOf(inputs, item))
			for i := range n {
				for j, v := range whole.row(i)[:i] {
					whole.row(j)[i] = v
				}
			}
			exponent, err := whole.normalize()
			if err != nil {
				return err
			}
			t.tridiagonalize(whole, update, &h, d, e)
			// Rotating a dense matrix meets far fewer subnormal numbers than rotating the identity does.
			z.setIdentity()
			t.unreflect(z.from(0, 1), &h)
			if err := t.diagonalize(d, e, &z); err != nil {
				return err
			}
			sortValues(d, false, &z)
			for i, v := range d {
				values.from(item)[i] = T(math.Ldexp(v, exponent))
			}
			if vectors != nil {
				orient(z.matrix, matrix[T]{})
				itemOf(vectors, item).load(z.transposed())
			}
			return nil
		}
	}}.run(c.Host, &inputs.batch)
}

// tridiagonalize reduces a symmetric matrix to the diagonal d and the off-diagonal e. The vectors of
// h take its place, from its second column on. update is work space of four rows.
func (t *team[T]) tridiagonalize(a, update matrix[T], h *reflectors[T], d, e []float64) {
	for j := 0; j < a.Rows && !t.stopped(); j++ {
		if d[j] = float64(a.row(j)[j]); j == a.Rows-1 {
			return
		}
		if e[j] = h.set(j); h.tau[j] == 0 {
			continue
		}
		// Reflecting both sides of the rest subtracts vᵀ·w + wᵀ·v from it.
		rest, tau := a.from(j+1, j+1), h.tau[j]
		n := rest.Rows
		update := update.part(0, 0, 4, n)
		v, w, tasks, cost := update.row(0), update.row(1), ceilDiv(n, blockRows), 16*min(n, blockRows)*n
		copy(v, h.v.row(j)[j:])
		t.each(tasks, cost, func(_ *team[T], task int) {
			at := task * blockRows
			setProduct(update.part(1, at, 1, blockRows), update.part(0, 0, 1, n), rest.part(at, 0, blockRows, n).transposed())
		})
		dot := 0.0
		for i := range v {
			dot += float64(v[i]) * float64(w[i])
		}
		along, minusW, minusV := tau/2*T(dot), update.row(2), update.row(3)
		for i := range v {
			w[i] = tau * (w[i] - along*v[i])
			minusW[i], minusV[i] = -w[i], -v[i]
		}
		t.each(tasks, cost, func(_ *team[T], task int) {
			at := task * blockRows
			rows, left, right := rest.part(at, 0, blockRows, n), update.part(0, at, 2, blockRows).transposed(), update.from(2, 0)
			linalg.AddProduct(rows.strided(), left.strided(), right.strided())
		})
	}
}

// diagonalize runs the implicit QR iteration on a symmetric tridiagonal matrix, which leaves its
// eigenvalues in d.
func (t *team[T]) diagonalize(d, e []float64, z *basis[T]) error {
	defer z.flush(t)
	floor := (largest(d, len(d), 1) + largest(e, len(d)-1, 1)) * 0x1p-104
	for sweep, end := 0, len(d)-1; sweep < maxSweeps*len(d) && !t.stopped(); sweep++ {
		lo, hi := unreducedBlock[T](d, e, end, floor)
		if end = hi; lo == hi {
			return nil
		}
		x, bulge := d[lo]-wilkinsonShift(d[hi-1], e[hi-1], d[hi]), e[lo]
		for k := lo; k < hi; k++ {
			c, s, r := givens(x, bulge)
			if k > lo {
				e[k-1] = r
			}
			q := s*(d[k+1]-d[k]) + 2*c*e[k]
			d[k], d[k+1], e[k] = d[k]+s*q, d[k+1]-s*q, c*q-e[k]
			if k+1 < hi {
				x, bulge, e[k+1] = e[k], s*e[k+1], c*e[k+1]
			}
			z.rotate(t, k, k+1, c, s)
		}
	}
	return ErrNoConvergence
}
