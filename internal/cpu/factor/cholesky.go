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
		panel := takeMatrix[T](a, min(n, max(32, panelWidth(n))), n)
		return func(t *team[T], item int) error {
			in, l := itemOf(inputs, item), itemOf(outputs, item)
			l.load(in)
			// Whatever is not finite reaches a pivot, so only a failure needs a search for it.
			if done := t.cholesky(l, panel); done < n && !in.isLowerFinite(true) {
				return ErrNotFinite
			} else if done < n {
				return fmt.Errorf("%w: its leading minor of order %d is not positive", ErrNotPositiveDefinite, done+1)
			}
			for i := range n {
				clear(l.row(i)[i+1:])
			}
			return nil
		}
	}}.run(c.Host, &inputs.batch)
}

// cholesky returns how many columns it finished. It leaves the upper triangle undefined.
func (t *team[T]) cholesky(a, space matrix[T]) int {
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
