package linalg_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/autodiff"
	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/torchcase"
	"github.com/ebbml/ebb/linalg"
	"github.com/ebbml/ebb/nn"
)

// A checker tests the identities that define each result, in Float64.
type checker struct {
	ebb.Scope
	t         *testing.T
	tolerance float64
}

func newChecker(t *testing.T, dt ebb.DType) checker {
	return checker{testkit.Scope(t), t, map[ebb.DType]float64{ebb.Float32: 3e-5, ebb.Float64: 1e-13}[dt]}
}

func (c checker) mT(a ebb.Tensor) ebb.Tensor { return c.SwapAxes(a, -1, -2) }

func (c checker) product(factors ...ebb.Tensor) ebb.Tensor {
	p := c.Cast(factors[0], ebb.Float64)
	for _, f := range factors[1:] {
		p = c.MatMul(p, c.Cast(f, ebb.Float64))
	}
	return p
}

// same compares relative to the greatest magnitude that is wanted.
func (c checker) same(what string, got, want ebb.Tensor) {
	c.t.Helper()
	got, want = c.product(got), c.product(want)
	size := c.Clamp(c.Max(c.Abs(want)), 1e-305, math.Inf(1))
	torchcase.Compare(c.t, what, list(c.Div(got, size)), list(c.Div(want, size)), c.tolerance)
}

func (c checker) orthonormal(what string, q ebb.Tensor) {
	c.t.Helper()
	gram := c.product(c.mT(q), q)
	c.same(what+" has orthonormal columns", gram, c.BroadcastTo(c.Eye(ebb.Float64, q.Dim(-1)), gram.Shape()...))
}

func (c checker) factors(a ebb.Tensor) {
	p, l, u := linalg.LU(c.Scope, a)
	c.same("LU", c.product(p, l, u), a)
	c.same("the largest element of L", c.Max(c.Abs(l)), c.Ones(ebb.Float64))

	q, r := linalg.QR(c.Scope, a)
	c.same("QR", c.product(q, r), a)
	c.same("R is triangular", r, c.Triu(r, 0))
	c.orthonormal("Q", q)

	u, values, vt := linalg.SVD(c.Scope, a)
	c.same("SVD", c.product(c.Mul(u, c.Unsqueeze(values, -2)), vt), a)
	c.orthonormal("U", u)
	c.orthonormal("V", c.mT(vt))
	sorted, _ := c.Sort(c.Abs(values), -1, ebb.Descending)
	c.same("SVDVals", linalg.SVDVals(c.Scope, a), sorted)

	if max(a.Dim(-1), a.Dim(-2)) < 1000 {
		c.fullFactors(a, u, vt)
	}
	if a.Dim(-1) == a.Dim(-2) {
		a = c.Add(a, c.mT(a))
		values, v := linalg.Eigh(c.Scope, a)
		c.same("Eigh", c.product(c.Mul(v, c.Unsqueeze(values, -2)), c.mT(v)), a)
		c.orthonormal("the eigenvectors", v)
		sorted, _ := c.Sort(values, -1, ebb.Ascending)
		c.same("Eigvalsh", linalg.Eigvalsh(c.Scope, a), sorted)
	}
}

// fullFactors takes the vectors of SVD.
func (c checker) fullFactors(a, u, vt ebb.Tensor) {
	q, r := linalg.FullQR(c.Scope, a)
	c.same("FullQR", c.product(q, r), a)
	c.same("the full R is triangular", r, c.Triu(r, 0))
	fullU, _, fullVT := linalg.FullSVD(c.Scope, a)
	c.same("the first of the full U", c.Slice(fullU, -1, 0, u.Dim(-1)), u)
	c.same("the first of the full V", c.Slice(fullVT, -2, 0, u.Dim(-1)), vt)
	// Only a square matrix has orthonormal rows as well.
	c.orthonormal("the transpose of the full Q", c.mT(q))
	c.orthonormal("the transpose of the full U", c.mT(fullU))
	c.orthonormal("the transpose of the full V", fullVT)
}

func (c checker) solutions(a, b ebb.Tensor) {
	// Both are well conditioned, and the first needs pivoting.
	q, _ := linalg.QR(c.Scope, a)
	definite := c.Add(c.Scale(c.MatMul(a, c.mT(a)), 1/float64(a.Dim(-1))), c.Eye(a.DType(), a.Dim(-1)))
	c.same("Solve", c.product(q, linalg.Solve(c.Scope, q, b)), b)
	c.same("Inv", linalg.Inv(c.Scope, q), c.mT(q))
	l := linalg.Cholesky(c.Scope, definite)
	c.same("Cholesky", c.product(l, c.mT(l)), definite)
	c.same("L is triangular", l, c.Tril(l, 0))
	c.same("CholeskySolve", c.product(definite, linalg.CholeskySolve(c.Scope, l, b)), b)
	c.same("SolveTriangular", c.product(c.mT(l), linalg.SolveTriangular(c.Scope, c.mT(l), b, linalg.Upper)), b)
}

var bothTypes = []ebb.DType{ebb.Float32, ebb.Float64}

// The sizes lie around those of the panels and blocks.
func TestSizes(t *testing.T) {
	for _, set := range isa.Available() {
		shapes := [][]int{{40, 2, 2}, {3, 5, 5}, {17, 17}, {2, 33, 33}, {65, 31}, {31, 98}, {130, 130}}
		if set == isa.Current() && !testing.Short() {
			shapes = append(shapes, []int{300, 300}, []int{1100, 40}, []int{35, 600})
		}
		for _, shape := range shapes {
			for _, dt := range bothTypes {
				t.Run(fmt.Sprint(set, dt, shape), func(t *testing.T) {
					defer isa.Use(set)()
					c, g := newChecker(t, dt), ebb.NewGenerator(1)
					a := c.Normal(g, dt, 0, 1, shape...)
					if c.factors(a); a.Dim(-1) == a.Dim(-2) {
						for _, columns := range []int{1, 270} {
							c.solutions(a, c.Normal(g, dt, 0, 1, append(slices.Clone(shape[:len(shape)-1]), columns)...))
						}
					}
				})
			}
		}
	}
}

func TestWidestPanels(t *testing.T) {
	c, g := newChecker(t, ebb.Float64), ebb.NewGenerator(1)
	c.tolerance = 1e-11
	a, b := c.Normal(g, ebb.Float64, 0, 1, 801, 801), c.Normal(g, ebb.Float64, 0, 1, 801)
	c.same("Solve", c.product(a, linalg.Solve(c.Scope, a, b)), b)
	a = c.MatMul(a, c.mT(a))
	l := linalg.Cholesky(c.Scope, a)
	c.same("Cholesky", c.product(l, c.mT(l)), a)
}

func TestHardMatrices(t *testing.T) {
	const n = 41
	for name, element := range map[string]func(i, j, extreme float64) float64{
		"zeros":       func(_, _, _ float64) float64 { return 0 },
		"ones":        func(_, _, _ float64) float64 { return 1 },
		"rank 2":      func(i, j, _ float64) float64 { return i*n + j },
		"Hilbert":     func(i, j, _ float64) float64 { return 1 / (i + j + 1) },
		"identity":    func(i, j, _ float64) float64 { return when(i == j) },
		"shift":       func(i, j, _ float64) float64 { return when(i+1 == j) },
		"cycle":       func(i, j, _ float64) float64 { return when(math.Mod(i+1, n) == j) },
		"Wilkinson":   func(i, j, _ float64) float64 { return when(i == j)*math.Abs(i-n/2) + when(math.Abs(i-j) == 1) },
		"holes":       func(i, j, _ float64) float64 { return when(i == j && int(i)%7 != 3) + when(i+1 == j) },
		"falling":     func(i, j, _ float64) float64 { return math.Sin(i*i+3*j*j+i*j) * math.Pow(1e-4, i+j) },
		"rising":      func(i, j, _ float64) float64 { return math.Sin(i*i+3*j*j+i*j) * math.Pow(1e-4, 2*n-2-i-j) },
		"rising band": func(i, j, _ float64) float64 { return when(i == j || i+1 == j) * math.Pow(0.1, 2*n-2-i-j) },
		"huge":        func(i, j, extreme float64) float64 { return math.Sin(i*i+3*j*j+i*j) * extreme },
		"tiny":        func(i, j, extreme float64) float64 { return math.Sin(i*i+3*j*j+i*j) / extreme },
	} {
		for dt, extreme := range map[ebb.DType]float64{ebb.Float32: 1e33, ebb.Float64: 1e300} {
			t.Run(name+" "+dt.String(), func(t *testing.T) {
				c, data := newChecker(t, dt), make([]float64, n*n)
				for at := range data {
					data[at] = element(float64(at/n), float64(at%n), extreme)
				}
				a := c.Cast(ebb.FromSlice(c.Scope, data, n, n), dt)
				c.factors(a)
				c.factors(c.Slice(a, 0, 0, 30))
			})
		}
	}
}

func when(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func TestThreadsChangeNoBit(t *testing.T) {
	defer ebb.SetThreads(0)
	s := testkit.Scope(t)
	a := s.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 1, 310, 310)
	a = s.Add(s.MatMul(a, s.Transpose(a)), s.Eye(ebb.Float32, 310))
	for _, name := range []string{"Solve", "Cholesky", "QR", "Eigh", "SVD"} {
		ebb.SetThreads(1)
		want := functions[name](s, list(a, a))
		ebb.SetThreads(3)
		torchcase.Compare(t, name, functions[name](s, list(a, a)), want, 0)
	}
}

// With PyTorch's cut-off for Float32, which grows with the rows, the smaller column would count as 0.
func TestLstSqKeepsItsRankWithManyRows(t *testing.T) {
	c := newChecker(t, ebb.Float32)
	a := c.Mul(c.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 1, 50_000, 2), ebb.FromSlice(c.Scope, []float32{1000, 1}, 2))
	want := ebb.FromSlice(c.Scope, []float32{0.002, 3}, 2)
	c.same("the solution", linalg.LstSq(c.Scope, a, c.MatMul(a, want)), want)
}

// An intercept, a year and a price: the least singular value is below 2⁻²³ of the largest, and yet exact.
func TestLstSqTakesColumnsInAnyUnits(t *testing.T) {
	c, g := newChecker(t, ebb.Float32), ebb.NewGenerator(1)
	year, price := c.Arange(ebb.Float32, 1980, 2020, 1), c.Normal(g, ebb.Float32, 3e5, 1e5, 40)
	b := c.AddScalar(c.Scale(year, 0.5), -900)
	c.same("the solution", linalg.LstSq(c.Scope, c.Stack(1, c.OnesLike(year), year, price), b), ebb.FromSlice(c.Scope, []float32{-900, 0.5, 0}, 3))

	// The price in other units differs only by its rounding, so the shortest solution shares their weight.
	c.same("the shared weights", linalg.LstSq(c.Scope, c.Stack(1, price, c.Scale(price, 1.0/3)), price), ebb.FromSlice(c.Scope, []float32{0.9, 0.3}, 2))
}

// The projection onto the added vectors is I - a·a⁺, whose derivatives are compared with PyTorch's.
func TestDerivativesOfTheAddedVectors(t *testing.T) {
	c, g := newChecker(t, ebb.Float64), ebb.NewGenerator(1)
	c.tolerance = 1e-10
	a, weights := c.Normal(g, ebb.Float64, 0, 1, 2, 5, 2), c.Normal(g, ebb.Float64, 0, 1, 5, 5)
	derivatives := func(projection nn.Func) ebb.Tensor {
		f := func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.Sum(s.Mul(projection(s, a), weights)) }
		return c.Stack(0, c.Gradient(a, f), autodiff.HVP(c.Scope, a, c.Sin(a), f))
	}
	want := derivatives(func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.Neg(s.MatMul(a, linalg.Pinv(s, a))) })
	for name, basis := range map[string]nn.Func{
		"Q": func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return list(linalg.FullQR(s, a))[0] },
		"U": func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return list(linalg.FullSVD(s, a))[0] },
		"V": func(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
			return s.SwapAxes(list(linalg.FullSVD(s, s.SwapAxes(a, 1, 2)))[2], 1, 2)
		},
	} {
		c.same(name, derivatives(func(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
			added := s.Slice(basis(s, a), 2, 2, 5)
			return s.MatMul(added, s.SwapAxes(added, 1, 2))
		}), want)
	}
	q, _ := linalg.FullQR(c.Scope, c.Zeros(ebb.Float64, 3, 0))
	c.same("Q of no columns", q, c.Eye(ebb.Float64, 3))
}

// Only the leading vector is used, so the repeated values behind it must not make the gradient NaN.
func TestGradientIgnoresUnusedTies(t *testing.T) {
	c := newChecker(t, ebb.Float64)
	a := ebb.FromSlice(c.Scope, []float64{2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 4, 3)
	c.same("SVD", c.Gradient(a, func(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
		u, _, _ := linalg.SVD(s, a)
		return s.Sum(s.Select(u, 1, 0))
	}), ebb.FromSlice(c.Scope, []float64{0, 0, 0, 0.5, 0, 0, 0.5, 0, 0, 0.5, 0, 0}, 4, 3))
	c.same("Eigh", c.Gradient(c.Slice(a, 0, 0, 3), func(s ebb.Scope, a ebb.Tensor) ebb.Tensor {
		_, v := linalg.Eigh(s, a)
		return s.Sum(s.Select(v, 1, -1))
	}), ebb.FromSlice(c.Scope, []float64{0, 0.25, 0.25, 0.25, 0, 0, 0.25, 0, 0}, 3, 3))
}
