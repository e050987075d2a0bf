package linalg

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/factor"
	"github.com/ebbml/ebb/internal/kernelop"
	"github.com/ebbml/ebb/internal/op"
)

// Cholesky returns the lower triangular l with l·lᵀ = a, or gives [ErrNotPositiveDefinite]. As in
// PyTorch, it takes a to be symmetric: it reads only the lower triangle, and the gradient is symmetric.
func Cholesky(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
	return one(s, "Cholesky", a, checkSquare, func(c call) ebb.Tensor {
		return c.attach(a, c.run(factor.Cholesky, a, like(a, a.Dim(-1), a.Dim(-1))), choleskyGradient)[0]
	})
}

func choleskyGradient(c call, factors []ebb.Tensor, g ebb.Tensor) ebb.Tensor {
	l := factors[0]
	half := c.divideLeft(l, c.Scale(c.mirrorLower(c.MatMul(c.t(l), c.Tril(g, 0))), 0.5), Lower)
	return c.divideLeft(l, c.t(half), Lower)
}

// mirrorLower returns the symmetric matrix with the lower triangle of a.
func (c call) mirrorLower(a ebb.Tensor) ebb.Tensor { return c.Add(c.Tril(a, 0), c.t(c.Tril(a, -1))) }

// LU factors a [..., m, n] as p·l·u, with partial pivoting. For k = min(m, n), p is a permutation
// matrix [..., m, m], l is [..., m, k] and lower triangular with ones on its diagonal, and u is
// [..., k, n] and upper triangular. A singular matrix has such factors too.
func LU(s ebb.Scope, a ebb.Tensor) (p, l, u ebb.Tensor) {
	results := several(s, "LU", a, checkMatrix, 3, func(c call) []ebb.Tensor {
		factors, m := c.factorLU(factor.LU, a), a.Dim(-2)
		unswap := factor.System{Steps: []factor.Step{{Part: factor.Pivots, Transposed: true}}}
		identity := c.BroadcastTo(c.Eye(a.DType(), m), batchOf(a, m, m)...)
		p := kernelop.Run(c.Scope, c.name, unswap.Solve, []ebb.Tensor{identity, identity, factors[1]}, like(a, m, m))[0]
		l, u := c.unpack(c.attach(a, []ebb.Tensor{factors[0], p}, luGradient)[0])
		return []ebb.Tensor{p, l, u}
	})
	return results[0], results[1], results[2]
}

// factorLU returns the packed factors, the pivots and their sign, as constants.
func (c call) factorLU(kernel op.Kernel, a ebb.Tensor) []ebb.Tensor {
	m, n := a.Dim(-2), a.Dim(-1)
	return c.run(kernel, a, like(a, m, n), kernelop.Result{DType: ebb.Int32, Shape: batchOf(a, min(m, n))}, like(a))
}

// triangles returns the parts of a packed LU: l without its diagonal, and u.
func (c call) triangles(packed ebb.Tensor) (l, u ebb.Tensor) {
	k := min(packed.Dim(-2), packed.Dim(-1))
	return c.Tril(c.Slice(packed, -1, 0, k), -1), c.Triu(c.Slice(packed, -2, 0, k), 0)
}

func (c call) unpack(packed ebb.Tensor) (l, u ebb.Tensor) {
	l, u = c.triangles(packed)
	return c.Add(l, c.Pad(c.identity(l), 0, 0, l.Dim(-2)-l.Dim(-1), 0)), u
}

// cut divides a matrix at index k of an axis.
func (c call) cut(a ebb.Tensor, axis, k int) (head, tail ebb.Tensor) {
	return c.Slice(a, axis, 0, k), c.Slice(a, axis, k, a.Dim(axis))
}

// luGradient treats a matrix as a square with either more rows below it, which are l2·u, or more
// columns beside it, which are l·u2. At least one of the two is empty.
func luGradient(c call, factors []ebb.Tensor, g ebb.Tensor) ebb.Tensor {
	l, u := c.unpack(factors[0])
	gl, gu := c.triangles(g)
	k := l.Dim(-1)
	l1, l2 := c.cut(l, -2, k)
	gl1, gl2 := c.cut(gl, -2, k)
	u1, u2 := c.cut(u, -1, k)
	gu1, gu2 := c.cut(gu, -1, k)
	lower := c.Tril(c.Sub(c.MatMul(c.t(l1), gl1), c.MatMul(gu2, c.t(u2))), -1)
	upper := c.Triu(c.Sub(c.MatMul(gu1, c.t(u1)), c.MatMul(c.t(l2), gl2)), 0)
	left := c.divideRight(c.Concat(-2, c.divideLeft(l1, c.Add(lower, upper), UnitLower), gl2), u1, Upper)
	if u2.Dim(-1) > 0 {
		left = c.Concat(-1, left, c.divideLeft(l1, gu2, UnitLower))
	}
	return c.MatMul(factors[1], left)
}

// QR factors a [..., m, n] as q·r. For k = min(m, n), q is [..., m, k] with orthonormal columns, and
// r is [..., k, n] and upper triangular. Signs are those of NumPy and PyTorch. The gradient needs
// the first k columns of a to be independent.
func QR(s ebb.Scope, a ebb.Tensor) (q, r ebb.Tensor) {
	results := several(s, "QR", a, checkMatrix, 2, func(c call) []ebb.Tensor { return c.qr(a) })
	return results[0], results[1]
}

func (c call) qr(a ebb.Tensor) []ebb.Tensor {
	m, n := a.Dim(-2), a.Dim(-1)
	k := min(m, n)
	return c.attach(a, c.run(factor.QR, a, like(a, m, k), like(a, k, n)),
		func(c call, qr []ebb.Tensor, g ebb.Tensor) ebb.Tensor {
			return c.qrGradient(qr[0], qr[1], g, c.ZerosLike(qr[1]))
		},
		func(c call, qr []ebb.Tensor, g ebb.Tensor) ebb.Tensor {
			return c.qrGradient(qr[0], qr[1], c.ZerosLike(qr[0]), c.Triu(g, 0))
		})
}

// qrGradient takes the columns of a wide matrix beyond its square as q·r2, which adds to the gradient of q.
func (c call) qrGradient(q, r, gq, gr ebb.Tensor) ebb.Tensor {
	r1, r2 := c.cut(r, -1, q.Dim(-1))
	gr1, gr2 := c.cut(gr, -1, q.Dim(-1))
	wide := r2.Dim(-1) > 0
	if wide {
		gq = c.Add(gq, c.MatMul(q, c.MatMul(r2, c.t(gr2))))
	}
	inner := c.mirrorLower(c.Sub(c.MatMul(r1, c.t(gr1)), c.MatMul(c.t(gq), q)))
	g := c.divideRight(c.Add(gq, c.MatMul(q, inner)), r1, Upper)
	if wide {
		return c.Concat(-1, g, c.MatMul(q, gr2))
	}
	return g
}
