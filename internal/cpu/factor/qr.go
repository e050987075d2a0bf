package factor

import (
	"math"

	"github.com/ebbml/ebb/internal/cpu/work"
	"github.com/ebbml/ebb/internal/op"
)

// QR factors [batch..., m, n] into Q [batch..., m, k] and R [batch..., k, n], where k is min(m, n).
// If the output for Q has more columns, up to m, they are orthonormal too.
func QR(c *op.Call) error { return byType(c, qr[float32], qr[float64]) }

func qr[T float](c *op.Call) error {
	inputs, qs, rs := stackOf[T](&c.In[0], 2), stackOf[T](&c.Out[0], 2), stackOf[T](&c.Out[1], 2)
	m, n := inputs.rows, inputs.cols
	k := min(m, n)
	if k == 0 {
		return nil
	}
	return job[T]{m, max(n, qs.cols), 2 * float64(m) * float64(max(n, qs.cols)) * float64(k), func(a *work.Arena) func(*team[T], int) error {
		columns, basis := takeMatrix[T](a, n, m), takeMatrix[T](a, qs.cols, m)
		h := takeReflectors(a, columns.part(0, 0, k, m))
		return func(t *team[T], item int) error {
			columns.load(itemOf(inputs, item).transposed())
			exponent, err := columns.normalize()
			if err != nil {
				return err
			}
			r := itemOf(rs, item)
			t.qr(columns, &h, r)
			scale(r.Data[:k*n], T(math.Ldexp(1, exponent)))
			basis.setIdentity()
			t.unreflect(basis, &h)
			itemOf(qs, item).load(basis.transposed())
			return nil
		}
	}}.run(c.Host, &inputs.batch)
}

// qr factors the matrix whose columns are the given rows. The first of those become the vectors of h.
func (t *team[T]) qr(columns matrix[T], h *reflectors[T], r matrix[T]) {
	k := r.Rows
	r.zero()
	for at := 0; at < k; at += reflectorPanel {
		end := min(at+reflectorPanel, k)
		for j := at; j < end; j++ {
			if t.stopped() {
				return
			}
			for i, v := range columns.row(j)[:j] {
				r.row(i)[j] = v
			}
			r.row(j)[j] = T(h.set(j))
			t.reflect(columns.part(j+1, j, end-j-1, columns.Cols), h, j)
		}
		t.reflectPanel(columns.from(end, at), h, at, false)
	}
	r.from(0, k).load(columns.part(k, 0, columns.Rows, k).transposed())
}
