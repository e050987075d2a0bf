package factor

import (
	"fmt"
	"math"

	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

// Cholesky gives the lower triangular factor of [batch..., n, n], from its lower triangle.
func Cholesky(c *op.Call) error { return byType(c, cholesky[float32], cholesky[float64]) }

func cholesky[T float](c *op.Call) error {
	inputs, outputs := stackOf[T](&c.In[0], 2), stackOf[T](&c.Out[0], 2)
	n := inputs.rows
	return job[T]{n, n, math.Pow(float64(n), 3) / 6, func(a *work.Arena) func(*team[T], int) error {
		panel := takeMatrix[T](a, min(n, panelWidth(n)), n)
		return func(t *team[T], item int) error {
			l := itemOf(outputs, item)
			copyItem(l.Data, inputs, item)
			// Whatever is not finite reaches a pivot, so only a failure needs a search for it.
			if done := t.cholesky(&l, &panel); done < n {
				if in := itemOf(inputs, item); !in.isTriangleFinite(false, true) {
					return ErrNotFinite
				}
				return fmt.Errorf("%w: its leading minor of order %d is not positive", ErrNotPositiveDefinite, done+1)
			}
			for i := range n {
				clear(l.Data[i*n+i+1 : (i+1)*n])
			}
			return nil
		}
	}}.run(c.Host, &inputs.batch)
}

// cholesky returns how many columns it finished. It leaves the upper triangle undefined.
func (t *team[T]) cholesky(a, space *matrix[T]) int {
	if a.Rows <= maxSmall {
		return smallCholesky(a.Data, a.Rows)
	}
	for at := 0; at < a.Rows; at += space.Rows {
		if at > 0 && t.stopped() {
			return at
		}
		columns := a.part(at, at, a.Rows, space.Rows)
		width := columns.Cols
		panel := space.part(0, 0, width, columns.Rows)
		panel.load(columns.transposed())
		for j := range width {
			column := panel.row(j)[j:]
			t.subtractRows(column, panel.Data[j:], panel.Down, panel.Data[j:], panel.Down, j)
			pivot := float64(column[0])
			if !(pivot > 0 && isFinite(pivot)) {
				return at + j
			}
			column[0] = T(math.Sqrt(pivot))
			divide(column[1:], column[0])
		}
		columns.load(panel.transposed())
		if width < columns.Rows {
			t.subtract(a.from(at+width, at+width), columns.from(width, 0), panel.from(0, width), true)
		}
	}
	return a.Rows
}

// smallCholesky works in place on a dense matrix, a column at a time, so that its sums are independent.
func smallCholesky[T float](a []T, n int) int {
	for j := range n {
		own := a[j*n:][:j]
		pivot := a[j*n+j]
		for _, v := range own {
			pivot -= v * v
		}
		if !(pivot > 0 && isFinite(float64(pivot))) {
			return j
		}
		pivot = T(math.Sqrt(float64(pivot)))
		a[j*n+j] = pivot
		inverse, at := 1/pivot, (j+1)*n
		for ; at+n < n*n; at += 2 * n {
			first, second := a[at:][:j+1], a[at+n:][:j+1]
			x, y := first[j], second[j]
			for k, v := range own {
				x, y = x-first[k]*v, y-second[k]*v
			}
			first[j], second[j] = x*inverse, y*inverse
		}
		if at < n*n {
			last := a[at:][:j+1]
			x := last[j]
			for k, v := range own {
				x -= last[k] * v
			}
			last[j] = x * inverse
		}
	}
	return n
}
