package factor

import (
	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

// LU factors [batch..., m, n] with partial pivoting. It gives L and U in one matrix, the Int32 row
// that each of the first min(m, n) was swapped with, and the sign of that permutation.
func LU(c *op.Call) error { return byType(c, luKernel[float32](false), luKernel[float64](false)) }

// InvertibleLU is LU for square matrices that refuses a singular one.
func InvertibleLU(c *op.Call) error {
	return byType(c, luKernel[float32](true), luKernel[float64](true))
}

func luKernel[T float](invertible bool) func(*op.Call) error {
	return func(c *op.Call) error {
		inputs, outputs := stackOf[T](&c.In[0], 2), stackOf[T](&c.Out[0], 2)
		allPivots, signs := stackOf[int32](&c.Out[1], 1), work.Elements[T](&c.Out[2])
		m, n := inputs.rows, inputs.cols
		k := min(m, n)
		return job[T]{m, n, float64(m) * float64(n) * float64(k) / 3, func(a *work.Arena) func(*team[T], int) error {
			panel := takeMatrix[T](a, min(k, panelWidth(k)), m)
			space := work.Take[float64](a, 3*k)
			return func(t *team[T], item int) error {
				lu, pivots := itemOf(outputs, item), allPivots.from(item)[:k]
				copyItem(lu.Data, inputs, item)
				most := largest(lu.Data, m*n, 1)
				if !isFinite(most) {
					return ErrNotFinite
				}
				t.lu(&lu, &panel, pivots)
				signs[item] = 1
				for i, other := range pivots {
					if int(other) != i {
						signs[item] = -signs[item]
					}
				}
				if !invertible {
					return nil
				}
				in := itemOf(inputs, item)
				return checkPivots(&in, &lu, pivots, most, space)
			}
		}}.run(c.Host, &inputs.batch)
	}
}

func (t *team[T]) lu(a, space *matrix[T], pivots []int32) {
	if a.Rows == a.Cols && a.Rows <= maxSmall {
		smallLU(a.Data, pivots)
		return
	}
	for at := 0; at < len(pivots) && (at == 0 || !t.stopped()); at += space.Rows {
		width := min(space.Rows, len(pivots)-at)
		columns, panel, own := a.part(at, at, a.Rows, width), space.part(0, 0, width, a.Rows-at), pivots[at:at+width]
		panel.load(columns.transposed())
		t.luPanel(&panel, own)
		columns.load(panel.transposed())
		if width == a.Cols {
			return
		}
		left, right := a.part(at, 0, a.Rows, at), a.from(at, at+width)
		left.permute(own, false)
		right.permute(own, false)
		for i := range own {
			own[i] += int32(at)
		}
		top := right.part(0, 0, width, right.Cols)
		t.solveTriangle(columns.part(0, 0, width, width), top, false, true)
		t.subtract(right.from(width, 0), columns.from(width, 0), top, false)
	}
}

// smallLU works in place on a dense square matrix.
func smallLU[T float](a []T, pivots []int32) {
	n := len(pivots)
	for j := range n {
		other, most := j, 0.0
		for i := j; i < n; i++ {
			if v := abs(a[i*n+j]); v > most {
				other, most = i, v
			}
		}
		pivot := a[other*n+j]
		if pivots[j] = int32(other); other != j {
			swap(a[j*n:][:n], a[other*n:][:n])
		}
		own, at := a[j*n+j+1:(j+1)*n], (j+1)*n+j
		for ; pivot != 0 && at+n < n*n; at += 2 * n {
			x, y := a[at]/pivot, a[at+n]/pivot
			a[at], a[at+n] = x, y
			first, second := a[at+1:][:len(own)], a[at+n+1:][:len(own)]
			for k, v := range own {
				first[k] -= x * v
				second[k] -= y * v
			}
		}
		if pivot != 0 && at < n*n {
			a[at] /= pivot
			x, last := a[at], a[at+1:][:len(own)]
			for k, v := range own {
				last[k] -= x * v
			}
		}
	}
}

// luPanel factors the columns that are the rows of p. Each is brought up to date just before its turn.
func (t *team[T]) luPanel(p *matrix[T], pivots []int32) {
	for j := range p.Rows {
		column := p.row(j)
		for i := range j - 1 {
			u, rest := column[i], column[i+1:j]
			for r, l := range p.Data[i*p.Down+i+1:][:len(rest)] {
				rest[r] -= l * u
			}
		}
		t.subtractRows(column[j:], column, 1, p.Data[j:], p.Down, j)
		other := j + peak(column[j:])
		if pivots[j] = int32(other); other != j {
			for at := 0; at < p.Rows*p.Down; at += p.Down {
				p.Data[at+j], p.Data[at+other] = p.Data[at+other], p.Data[at+j]
			}
		}
		if column[j] != 0 {
			divide(column[j+1:], column[j])
		}
	}
}
