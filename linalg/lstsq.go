package linalg

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/factor"
	"github.com/ebbml/ebb/internal/kernelop"
)

// LstSq returns the x that minimises the length of a·x - b, and the shortest one if there are
// several. a is [..., m, n], of any rank, and b is as in [Solve]. The gradient holds the rank fixed.
//
// It takes a singular value as 0 if [MatrixRank] does not count it, and rounding the elements of a
// could have caused it. So the columns of a Float32 regression may be in very different units.
func LstSq(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor {
	return withRight(s, "LstSq", a, b, checkMatrix, func(c call, b ebb.Tensor) ebb.Tensor {
		wideA, wideB := c.Cast(a, ebb.Float64), c.Cast(b, ebb.Float64)
		factors := c.factorSVD(wideA)
		keep := c.significant(factors[0], a, a.DType())
		if a.DType() == ebb.Float32 {
			keep = c.Or(keep, c.aboveRounding(c.StopGradient(wideA), factors))
		}
		factors[0] = c.reciprocalsWhere(keep, factors[0])
		// A failed check fails the product that it is added to.
		zero := kernelop.Run(c.Scope, c.name, factor.CheckRight, []ebb.Tensor{b}, kernelop.Result{DType: ebb.Float64})[0]
		return c.Cast(c.lstSq(wideA, wideB, c.Add(factors[0], zero), factors[1], factors[2]), a.DType())
	})
}

// Pinv returns the pseudo-inverse [..., n, m] of a [..., m, n]. Singular values that [MatrixRank]
// does not count are taken as 0.
func Pinv(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
	return one(s, "Pinv", a, checkMatrix, func(c call) ebb.Tensor {
		wide := c.Cast(a, ebb.Float64)
		f := c.factorSVD(wide)
		f[0] = c.reciprocalsWhere(c.significant(f[0], a, a.DType()), f[0])
		return c.Cast(c.apply(
			func(c call, in []ebb.Tensor) ebb.Tensor { return in[1] },
			func(c call, in []ebb.Tensor, p, g ebb.Tensor) []ebb.Tensor {
				if a := in[0]; a.Dim(-2) < a.Dim(-1) {
					return []ebb.Tensor{c.t(c.tallPinvGradient(c.t(a), c.t(p), c.t(g)))}
				}
				return []ebb.Tensor{c.tallPinvGradient(in[0], p, g)}
			}, wide, c.MatMul(c.timesColumns(c.t(f[2]), f[0]), c.t(f[1]))), a.DType())
	})
}

// tallPinvGradient multiplies in an order that needs no matrix of m by m.
func (c call) tallPinvGradient(a, p, g ebb.Tensor) ebb.Tensor {
	outside := c.MatMul(c.t(g), c.MatMul(p, c.t(p)))
	outside = c.Sub(outside, c.MatMul(a, c.MatMul(p, outside)))
	inner := c.MatMul(p, c.t(g))
	return c.Add(outside, c.MatMul(c.t(p), c.Sub(c.Sub(inner, c.MatMul(inner, c.MatMul(p, a))), c.t(inner))))
}

// MatrixRank returns the Int64 number of singular values of a [..., m, n] that rounding errors cannot
// account for. Those are the ones above a share of the largest: max(m, n)·2⁻⁵², or min(m, n)·2⁻²³ for
// a Float32 matrix, which is factored in Float64 so that its rank does not fall as rows are added.
func MatrixRank(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
	return one(s, "MatrixRank", a, checkMatrix, func(c call) ebb.Tensor {
		values := c.singularValues(c.Cast(c.StopGradient(a), ebb.Float64))
		return c.Sum(c.significant(values, a, a.DType()), -1)
	})
}

// significant reports which singular values of a count, if it was rounded to a type.
func (c call) significant(values, a ebb.Tensor, rounded ebb.DType) ebb.Tensor {
	m, n := float64(a.Dim(-2)), float64(a.Dim(-1))
	largest := c.Slice(values, -1, 0, min(1, values.Dim(-1)))
	return c.Greater(values, c.Scale(largest, max(min(m, n)*epsilon(rounded), max(m, n)*epsilon(ebb.Float64))))
}

// aboveRounding reports which singular values of a are too large to come from rounding it to Float32.
// That moves each element by a share of itself, and so a value by at most that share of |u|ᵀ·|a|·|v|.
func (c call) aboveRounding(a ebb.Tensor, factors []ebb.Tensor) ebb.Tensor {
	values, u, vt := factors[0], factors[1], factors[2]
	reach := c.Sum(c.Mul(c.MatMul(c.t(c.Abs(u)), c.Abs(a)), c.Abs(vt)), -1)
	// The margin allows for the roundings of whatever computed a.
	limit := c.Scale(reach, 4*float64(values.Dim(-1))*epsilon(ebb.Float32))
	return c.And(c.Greater(values, limit), c.significant(values, a, ebb.Float64))
}

func (c call) reciprocalsWhere(keep, values ebb.Tensor) ebb.Tensor {
	return c.Where(keep, c.Reciprocal(values), c.number(values, 0))
}

// lstSq multiplies b by the pseudo-inverse of a, given the reciprocals of its singular values, and its vectors.
func (c call) lstSq(a, b, reciprocals, u, vt ebb.Tensor) ebb.Tensor {
	forward := func(c call, in []ebb.Tensor) ebb.Tensor {
		return c.MatMul(c.t(in[4]), c.Mul(c.MatMul(c.t(in[3]), in[1]), c.Unsqueeze(in[2], -1)))
	}
	backward := func(c call, in []ebb.Tensor, x, g ebb.Tensor) []ebb.Tensor {
		a, b := in[0], in[1]
		transposed := func(y ebb.Tensor) ebb.Tensor { return c.lstSq(c.t(a), y, in[2], c.t(in[4]), c.t(in[3])) }
		gb := transposed(g)
		// The terms come from a itself, from the residual, and from the null space of a.
		left := c.Concat(-1, c.Neg(gb), c.Sub(b, c.MatMul(a, x)), transposed(x))
		right := c.Concat(-1, x, c.lstSq(a, gb, in[2], in[3], in[4]), c.Sub(g, c.MatMul(c.t(a), gb)))
		return []ebb.Tensor{c.outerLike(a, left, right), c.sumTo(gb, b)}
	}
	return c.apply(forward, backward, a, b, reciprocals, u, vt)
}
