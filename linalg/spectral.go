package linalg

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/factor"
)

// Eigh returns the eigenvalues of a symmetric matrix in ascending order, and a matrix whose columns
// are their orthonormal eigenvectors. The element of greatest magnitude in each vector is positive.
//
// As in PyTorch, it reads only the lower triangle, and the gradient is symmetric. The gradient
// through a vector is not finite if its eigenvalue is repeated.
func Eigh(s ebb.Scope, a ebb.Tensor) (values, vectors ebb.Tensor) {
	results := several(s, "Eigh", a, checkSquare, 2, func(c call) []ebb.Tensor { return c.eigh(a) })
	return results[0], results[1]
}

// Eigvalsh returns the values of [Eigh], and is faster.
func Eigvalsh(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
	return one(s, "Eigvalsh", a, checkSquare, func(c call) ebb.Tensor {
		return c.apply(
			func(c call, in []ebb.Tensor) ebb.Tensor {
				return c.run(factor.Eigh, in[0], like(in[0], in[0].Dim(-1)))[0]
			},
			func(c call, in []ebb.Tensor, _, g ebb.Tensor) []ebb.Tensor {
				return []ebb.Tensor{eigenvalueGradient(c, c.eigh(in[0]), g)}
			}, a)
	})
}

func (c call) eigh(a ebb.Tensor) []ebb.Tensor {
	n := a.Dim(-1)
	return c.attach(a, c.run(factor.Eigh, a, like(a, n), like(a, n, n)), eigenvalueGradient, eigenvectorGradient)
}

func eigenvalueGradient(c call, factors []ebb.Tensor, g ebb.Tensor) ebb.Tensor {
	return c.MatMul(c.timesColumns(factors[1], g), c.t(factors[1]))
}

func eigenvectorGradient(c call, factors []ebb.Tensor, g ebb.Tensor) ebb.Tensor {
	values, v := factors[0], factors[1]
	return c.symmetric(c.MatMul(c.MatMul(v, c.overGaps(c.MatMul(c.t(v), g), values, g)), c.t(v)))
}

// unused reports which columns of a gradient are all zeros.
func (c call) unused(g ebb.Tensor) ebb.Tensor { return c.All(c.isZero(g), -2) }

// overGaps returns x[i][j] / (values[j] - values[i]), and 0 on the diagonal. g is the gradient of the
// vectors. Equal values do no harm if it shows that neither of their vectors is used.
func (c call) overGaps(x, values, g ebb.Tensor) ebb.Tensor {
	gaps, unused := c.Sub(c.Unsqueeze(values, -2), c.Unsqueeze(values, -1)), c.unused(g)
	skip := c.Or(c.Eye(ebb.Bool, values.Dim(-1)), c.And(c.isZero(gaps), c.And(c.Unsqueeze(unused, -2), c.Unsqueeze(unused, -1))))
	return c.MaskedFill(c.Div(x, c.MaskedFill(gaps, skip, 1)), skip, 0)
}

// SVD factors a [..., m, n] as u·diag(values)·vt. For k = min(m, n), u is [..., m, k] with orthonormal
// columns, the values are [..., k] in descending order, and vt is [..., k, n] with orthonormal rows.
// That is NumPy's result for full_matrices=False. The element of greatest magnitude in each row of vt
// is positive. The gradient through a vector is not finite if its value is repeated or 0.
func SVD(s ebb.Scope, a ebb.Tensor) (u, values, vt ebb.Tensor) {
	results := several(s, "SVD", a, checkMatrix, 3, func(c call) []ebb.Tensor { return c.svd(a) })
	return results[1], results[0], results[2]
}

// SVDVals returns the values of [SVD], and is faster.
func SVDVals(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
	return one(s, "SVDVals", a, checkMatrix, func(c call) ebb.Tensor {
		return c.apply(
			func(c call, in []ebb.Tensor) ebb.Tensor { return c.singularValues(in[0]) },
			func(c call, in []ebb.Tensor, _, g ebb.Tensor) []ebb.Tensor {
				return []ebb.Tensor{singularValueGradient(c, c.svd(in[0]), g)}
			}, a)
	})
}

func (c call) singularValues(a ebb.Tensor) ebb.Tensor {
	return c.run(factor.SVD, a, like(a, min(a.Dim(-2), a.Dim(-1))))[0]
}

// factorSVD returns the values, u and vt, as constants.
func (c call) factorSVD(a ebb.Tensor) []ebb.Tensor {
	m, n := a.Dim(-2), a.Dim(-1)
	k := min(m, n)
	return c.run(factor.SVD, a, like(a, k), like(a, m, k), like(a, k, n))
}

func (c call) svd(a ebb.Tensor) []ebb.Tensor {
	return c.attach(a, c.factorSVD(a), singularValueGradient,
		func(c call, f []ebb.Tensor, g ebb.Tensor) ebb.Tensor {
			return c.leftVectorGradient(f[0], f[1], f[2], g)
		},
		func(c call, f []ebb.Tensor, g ebb.Tensor) ebb.Tensor {
			return c.t(c.leftVectorGradient(f[0], c.t(f[2]), c.t(f[1]), c.t(g)))
		})
}

func singularValueGradient(c call, factors []ebb.Tensor, g ebb.Tensor) ebb.Tensor {
	return c.MatMul(c.timesColumns(factors[1], g), factors[2])
}

func (c call) leftVectorGradient(values, u, vt, g ebb.Tensor) ebb.Tensor {
	along := c.MatMul(c.t(u), g)
	// Dividing by the difference and the sum of two values in turn keeps their squares from overflowing.
	sums := c.Add(c.Unsqueeze(values, -2), c.Unsqueeze(values, -1))
	shares := c.Div(c.Unsqueeze(values, -2), c.MaskedFill(sums, c.isZero(sums), 1))
	left := c.MatMul(u, c.Mul(c.overGaps(c.Sub(along, c.t(along)), values, g), shares))
	if u.Dim(-2) > u.Dim(-1) {
		// The vectors can also turn out of the space that they span.
		divisors := c.MaskedFill(values, c.And(c.isZero(values), c.unused(g)), 1)
		left = c.Add(left, c.Div(c.Sub(g, c.MatMul(u, along)), c.Unsqueeze(divisors, -2)))
	}
	return c.MatMul(left, vt)
}
