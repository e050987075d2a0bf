package linalg

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/factor"
)

// Det returns the determinant of a square matrix. That of a large one easily overflows or
// vanishes, which [SlogDet] avoids. At a singular matrix the gradient is right, but higher
// derivatives are lost in rounding.
func Det(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
	return one(s, "Det", a, checkSquare, func(c call) ebb.Tensor { return c.det(a, c.factorLU(factor.LU, a)...) })
}

// det takes the results of factorLU.
func (c call) det(a ebb.Tensor, factors ...ebb.Tensor) ebb.Tensor {
	forward := func(c call, in []ebb.Tensor) ebb.Tensor {
		product := c.Cast(c.Prod(c.Cast(c.Diagonal(in[1]), ebb.Float64), -1), in[1].DType())
		return c.AddScalar(c.Mul(in[3], product), 0) // -0 becomes 0
	}
	backward := func(c call, in []ebb.Tensor, _, g ebb.Tensor) []ebb.Tensor {
		a, lu := in[0], c.withoutZeroPivots(in[1])
		return []ebb.Tensor{c.timesInverseTransposed(c.Mul(g, c.det(a, lu, in[2], in[3])), a, lu, in[2])}
	}
	return c.apply(forward, backward, append([]ebb.Tensor{a}, factors...)...)
}

// withoutZeroPivots returns the factors of an invertible matrix that differs by a rounding error.
// The product of its determinant and its inverse is then the adjugate, to working precision.
func (c call) withoutZeroPivots(lu ebb.Tensor) ebb.Tensor {
	if lu.Len() == 0 {
		return lu
	}
	size := c.Reshape(c.Max(c.Abs(c.Triu(lu, 0)), -2, -1), batchOf(lu, 1, 1)...)
	small := c.Scale(c.Where(c.isZero(size), c.number(lu, epsilon(lu.DType())), size), epsilon(lu.DType()))
	return c.Where(c.And(c.Eye(ebb.Bool, lu.Dim(-1)), c.isZero(lu)), small, lu)
}

// timesInverseTransposed returns a⁻ᵀ times a number for each matrix.
func (c call) timesInverseTransposed(by, a, lu, pivots ebb.Tensor) ebb.Tensor {
	return c.solve(general.transpose(), a, c.Mul(c.Reshape(by, batchOf(a, 1, 1)...), c.identity(a)), lu, pivots)
}

// SlogDet returns the sign of the determinant of a square matrix, and the logarithm of its
// magnitude. Where the determinant is 0 they are 0 and -Inf, and the gradient gives [ErrSingular].
func SlogDet(s ebb.Scope, a ebb.Tensor) (sign, logAbsDet ebb.Tensor) {
	results := several(s, "SlogDet", a, checkSquare, 2, func(c call) []ebb.Tensor {
		factors := c.factorLU(factor.LU, a)
		forward := func(c call, in []ebb.Tensor) ebb.Tensor { return c.Sum(c.Log(c.Abs(c.Diagonal(in[1]))), -1) }
		backward := func(c call, in []ebb.Tensor, _, g ebb.Tensor) []ebb.Tensor {
			return []ebb.Tensor{c.timesInverseTransposed(g, in[0], in[1], in[2])}
		}
		sign := c.Mul(factors[2], c.Prod(c.Sign(c.Diagonal(factors[0])), -1))
		return []ebb.Tensor{c.AddScalar(sign, 0), c.apply(forward, backward, a, factors[0], factors[1])} // -0 becomes 0
	})
	return results[0], results[1]
}
