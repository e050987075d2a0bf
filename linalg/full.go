package linalg

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/factor"
)

// FullQR is [QR] with a square q [..., m, m], and an r [..., m, n] whose added rows are zeros. It is
// NumPy's mode "complete". The added columns of q are as in [FullSVD].
func FullQR(s ebb.Scope, a ebb.Tensor) (q, r ebb.Tensor) {
	results := several(s, "FullQR", a, checkMatrix, 2, func(c call) []ebb.Tensor {
		factors := c.qr(a)
		return []ebb.Tensor{c.complete(factors[0]), c.Pad(factors[1], -2, 0, a.Dim(-2)-factors[1].Dim(-2), 0)}
	})
	return results[0], results[1]
}

// FullSVD is [SVD] with a square u [..., m, m] and vt [..., n, n], which is NumPy's default. So the last
// rows of vt span the null space of a wide matrix.
//
// The added vectors are one basis of many for their space. The gradient is right for a loss that is the
// same for all those bases, such as one that uses the projection onto that space.
func FullSVD(s ebb.Scope, a ebb.Tensor) (u, values, vt ebb.Tensor) {
	results := several(s, "FullSVD", a, checkMatrix, 3, func(c call) []ebb.Tensor {
		factors := c.svd(a)
		return []ebb.Tensor{c.complete(factors[1]), factors[0], c.t(c.complete(c.t(factors[2])))}
	})
	return results[0], results[1], results[2]
}

// complete adds orthonormal columns to those of q, until it is square.
func (c call) complete(q ebb.Tensor) ebb.Tensor {
	m, k := q.Dim(-2), q.Dim(-1)
	if m == k {
		return q
	} else if k == 0 {
		return c.Clone(c.BroadcastTo(c.Eye(q.DType(), m), batchOf(q, m, m)...))
	}
	forward := func(c call, in []ebb.Tensor) ebb.Tensor {
		return c.Slice(c.run(factor.QR, in[0], like(in[0], m, m), like(in[0], k, k))[0], -1, k, m)
	}
	// The added columns turn no more than they must to stay orthogonal to q.
	backward := func(c call, in []ebb.Tensor, added, g ebb.Tensor) []ebb.Tensor {
		return []ebb.Tensor{c.Neg(c.MatMul(added, c.MatMul(c.t(g), in[0])))}
	}
	return c.Concat(-1, q, c.apply(forward, backward, q))
}
