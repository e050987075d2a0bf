package factor

import (
	"fmt"
	"math"
)

// checkPivots refuses a if one of its pivots is only rounding error. Unlike a test for 0, that catches
// a matrix that is singular in exact arithmetic. Unlike a limit on the condition number, it accepts
// one that is only badly scaled. most is the greatest magnitude in a, and space holds three rows.
func checkPivots[T float](a, lu *matrix[T], pivots []int32, most float64, space []float64) error {
	n := float64(lu.Rows)
	// Only small pivots are looked at. The suspect is the one that lost most to cancellation.
	small, suspect, least := 256*epsilon[T]()*n*math.Sqrt(n)*most, -1, math.Inf(1)
	for j := range lu.Rows {
		pivot, terms := abs(*lu.at(j, j)), 0.0
		if pivot > small {
			continue
		}
		for k, l := range lu.row(j)[:j] {
			terms += abs(l) * abs(*lu.at(k, j))
		}
		if pivot <= epsilon[T]()*terms {
			return errDependent(j)
		} else if pivot < least*terms {
			suspect, least = j, pivot/terms
		}
	}
	if suspect < 0 {
		return nil
	}
	clear(space)
	x, y := space[:suspect+1], space[lu.Rows:2*lu.Rows]
	// In float32, a large batch of random matrices has some that reach the estimate, so it is confirmed.
	if pivotError(lu, x, y, space[2*lu.Rows:]) >= 1 && (epsilon[T]() == epsilon[float64]() || pivotShare(a, pivots, x, y) < 1.0/16) {
		return errDependent(suspect)
	}
	return nil
}

// pivotShare returns how large a pivot is when it is computed in float64, beside the one in the
// factors. It takes the vectors of pivotError, whose own errors hardly affect yᵀ·A·x.
func pivotShare[T float](a *matrix[T], pivots []int32, x, y []float64) float64 {
	column, share := dense(y, len(y), 1), 0.0
	column.permute(pivots, true)
	for i, weight := range y {
		for k, v := range x {
			share += weight * float64(*a.at(i, k)) * v
		}
	}
	return math.Abs(share)
}

func errDependent(column int) error {
	return fmt.Errorf("%w: column %d is 0 or, to working precision, a combination of earlier ones", ErrSingular, column)
}

// pivotError estimates the relative error of pivot j, where x has j + 1 elements. It sets x to column j
// of the inverse of U, and y to row j of the inverse of L, so that a change E to the matrix changes the
// pivot by the share yᵀ·E·x. Each product l·u in the elimination adds a rounding error to E, and those
// add up as independent ones do. The slices start as zeros.
func pivotError[T float](lu *matrix[T], x, y, squaresOfL []float64) float64 {
	j := len(x) - 1
	x[j], y[j] = 1/float64(*lu.at(j, j)), 1
	variance := 1.0
	for i := j; i >= 0; i-- {
		row := lu.row(i)
		if i < j {
			var sum, squaresOfU float64
			for k := i + 1; k <= j; k++ {
				term := float64(row[k]) * x[k]
				sum, squaresOfU = sum+term, squaresOfU+term*term
			}
			x[i] = -sum / float64(row[i])
			variance += (squaresOfL[i] + y[i]*y[i]) * (squaresOfU + sum*sum)
		}
		for k, l := range row[:i] {
			term := y[i] * float64(l)
			y[k], squaresOfL[k] = y[k]-term, squaresOfL[k]+term*term
		}
	}
	// The partial sums are rounded too, and are larger than the products.
	return epsilon[T]() * math.Sqrt(variance*(1+float64(j)/4))
}
