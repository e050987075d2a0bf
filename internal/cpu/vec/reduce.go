package vec

import "math"

// sumBlock is how many terms are added at once, except by the float32 kernels. Longer sums are
// split in two, so that the error in float64 grows with the logarithm of the length.
const sumBlock = 512

// Sum returns the sum of x.
func Sum[T Float](x []T) float64 {
	if inAsm[T]() {
		return sumAsm(ptr(x), len(x), wide())
	}
	if len(x) > sumBlock {
		mid := midpoint(len(x))
		return Sum(x[:mid]) + Sum(x[mid:])
	}
	if inDoubleAsm[T]() {
		return sumDoubleAsm(ptr64(x), len(x), wide())
	}
	var a, b, c, d float64
	for ; len(x) >= 4; x = x[4:] {
		a, b, c, d = a+float64(x[0]), b+float64(x[1]), c+float64(x[2]), d+float64(x[3])
	}
	for _, v := range x {
		a += float64(v)
	}
	return (a + b) + (c + d)
}

// midpoint splits more than one block of elements between two blocks.
func midpoint(n int) int { return (n + sumBlock) / (2 * sumBlock) * sumBlock }

// SumSquares returns the sum of (x - mean)².
func SumSquares[T Float](x []T, mean float64) float64 {
	if inAsm[T]() && mean == 0 && onAMD64() {
		return squaresAsm(ptr(x), len(x), wide())
	}
	if inAsm[T]() {
		return sumSquaresAsm(ptr(x), len(x), mean, wide())
	}
	if len(x) > sumBlock {
		mid := midpoint(len(x))
		return SumSquares(x[:mid], mean) + SumSquares(x[mid:], mean)
	}
	if inDoubleAsm[T]() {
		return sumSquaresDoubleAsm(ptr64(x), len(x), mean, wide())
	}
	var sum float64
	for _, v := range x {
		d := float64(v) - mean
		sum += d * d
	}
	return sum
}

// SumExp returns the sum of exp(x - shift), where no x is above shift.
func SumExp[T Float](x []T, shift T) float64 {
	if inAsm[T]() {
		return sumExpAsm(ptr(x), len(x), float32(shift), wide())
	}
	if len(x) > sumBlock {
		mid := midpoint(len(x))
		return SumExp(x[:mid], shift) + SumExp(x[mid:], shift)
	}
	if inDoubleAsm[T]() {
		return sumExpDoubleAsm(ptr64(x), len(x), float64(shift), wide())
	}
	var sum float64
	for _, v := range x {
		sum += math.Exp(float64(v - shift))
	}
	return sum
}

// ExpSum sets dst to exp(x - shift), where no x is above shift, and returns its sum.
func ExpSum[T Float](dst, x []T, shift T) float64 {
	x = x[:len(dst)]
	if inAsm[T]() {
		return expSumAsm(ptr(dst), ptr(x), len(x), float32(shift), wide())
	}
	if len(x) > sumBlock {
		mid := midpoint(len(x))
		return ExpSum(dst[:mid], x, shift) + ExpSum(dst[mid:], x[mid:], shift)
	}
	if inDoubleAsm[T]() {
		return expSumDoubleAsm(ptr64(dst), ptr64(x), len(x), float64(shift), wide())
	}
	var sum float64
	for i, v := range x {
		e := math.Exp(float64(v - shift))
		dst[i] = T(e)
		sum += e
	}
	return sum
}

// Product returns the product of x.
func Product[T Float](x []T) float64 {
	product := 0.0
	if inDoubleAsm[T]() {
		product = productDoubleAsm(ptr64(x), len(x), wide())
	} else if onAMD64() {
		product = productAsm(ptr(x), len(x), wide())
	}
	// A vector's lane may leave the range where the product in order does not.
	if size := math.Abs(product); size > 0 && size <= math.MaxFloat64 {
		return product
	}
	product = 1
	for _, v := range x {
		product *= float64(v)
	}
	return product
}

// Max returns the greatest of x: NaN if there is one, and -Inf if x is empty.
func Max[T Float](x []T) T {
	if inAsm[T]() {
		return T(maxAsm(ptr(x), len(x), wide()))
	}
	if inDoubleAsm[T]() {
		return T(maxDoubleAsm(ptr64(x), len(x), wide()))
	}
	best := T(math.Inf(-1))
	for _, v := range x {
		if v >= best || v != v {
			best = max(best, v)
		}
	}
	return best
}

// Min returns the least of x: NaN if there is one, and +Inf if x is empty.
func Min[T Float](x []T) T {
	if inAsm[T]() {
		return T(minAsm(ptr(x), len(x), wide()))
	}
	if inDoubleAsm[T]() {
		return T(minDoubleAsm(ptr64(x), len(x), wide()))
	}
	best := T(math.Inf(1))
	for _, v := range x {
		if v <= best || v != v {
			best = min(best, v)
		}
	}
	return best
}

// Index returns the first position in x that holds v or NaN, or len(x).
func Index[T Float](x []T, v T) int {
	if inAsm[T]() {
		return min(indexAsm(ptr(x), len(x), float32(v), wide()), len(x))
	}
	if inDoubleAsm[T]() {
		return min(indexDoubleAsm(ptr64(x), len(x), float64(v), wide()), len(x))
	}
	for i, e := range x {
		if e == v || e != e {
			return i
		}
	}
	return len(x)
}

// A Join is a way to take a row into running totals.
type Join int

// The joins.
const (
	AddTerms Join = iota
	AddSquares
	MultiplyTerms
)

var joins = [...]struct {
	rows func(dst *float64, x *float32, n, stride, rows int, wide bool)
	row  func(dst []float64, x []float32)
}{
	AddTerms:      {addRowsAsm, Accumulate},
	AddSquares:    {addSquaredRowsAsm, AccumulateSquares},
	MultiplyTerms: {multiplyRowsAsm, MultiplyBy},
}

// JoinRows joins rows of x, which start stride elements apart, to dst in order.
func JoinRows(join Join, dst []float64, x []float32, stride, rows int) {
	const together = 4 // few enough rows for the processor to prefetch them all
	done := eightsOnAMD64(len(dst))
	for row := 0; row < rows && done > 0; row += together {
		count := min(together, rows-row)
		joins[join].rows(&dst[0], ptr(x[row*stride:][:(count-1)*stride+done]), done, 4*stride, count, wide())
	}
	for row := 0; row < rows && done < len(dst); row++ {
		joins[join].row(dst[done:], x[row*stride+done:])
	}
}

// Moments returns the mean of x, which is not empty, and the sum of the squared deviations from it.
func Moments(x []float32) (mean, squares float64) {
	n, done := float64(len(x)), len(x)&^7
	if done == 0 || !onAMD64() {
		mean = Sum(x) / n
		return mean, SumSquares(x, mean)
	}
	// One pass over the gaps from an element loses at most the logarithm of n of the bits that float64 has to spare.
	from := float64(x[0])
	sum, squares := gapsAsm(&x[0], done, from, wide())
	for _, v := range x[done:] {
		gap := float64(v) - from
		sum, squares = sum+gap, squares+gap*gap
	}
	return (from*n + sum) / n, squares - sum*sum/n
}
