package linalg

import (
	"math"
	"testing"

	"github.com/ebbml/ebb/internal/op"
)

func tripleLoop[T float64 | int64](c *op.Call) []T {
	a, b := values[T](&c.In[0]), values[T](&c.In[1])
	rank := c.In[0].Rank
	m, k, n := c.In[0].Shape[rank-2], c.In[0].Shape[rank-1], c.In[1].Shape[rank-1]
	want := make([]T, c.Out[0].Len())
	for i := range len(want) / max(n, 1) {
		sums := want[i*n:][:n]
		for p, x := range a[i*k:][:k] {
			for j, y := range b[(i/m*k+p)*n:][:n] {
				sums[j] += x * y
			}
		}
	}
	return want
}

func (f *fixture) checkProduct(a, b op.Array) {
	f.tb.Helper()
	defer f.free()
	c := f.call(op.MatMul, op.Args{}, a, b)
	f.run(c)
	if op.Floats.Has(a.DType) {
		f.expect(c, tripleLoop[float64](c), 4*float64(c.In[0].Shape[c.In[0].Rank-1]))
		return
	}
	got, unused := values[int64](&c.Out[0]), 64-8*a.DType.Size()
	for i, want := range tripleLoop[int64](c) {
		if got[i]<<unused != want<<unused {
			f.tb.Fatalf("%s: element %d is %#x, want the low bits of %#x", describe(c), i, got[i], want)
		}
	}
}

func (f *fixture) checkSizes(dtype op.DType, m, k, n int, a, b order) {
	f.tb.Helper()
	f.atStart, f.skew = f.random.IntN(4) == 0, f.random.IntN(2)*f.random.IntN(64)
	f.checkProduct(f.array(dtype, layoutOf(a, m, k)), f.array(dtype, layoutOf(b, k, n)))
}

// stride thins out a test's cases under -short.
func stride() int {
	if testing.Short() {
		return 7
	}
	return 1
}

func TestMatMulAtEveryEdge(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for _, dtype := range []op.DType{op.Float32, op.Float64} {
			for m := 1; m <= tileRows+1; m++ {
				for n := m % stride(); n <= 130; n += stride() {
					f.checkSizes(dtype, m, 1+n%5, n, rowMajor, rowMajor)
					f.checkSizes(dtype, m, n, 1+n%9, rowMajor, columnMajor)
				}
			}
			for n := 1; n <= 81; n += stride() {
				f.checkSizes(dtype, maxStreamRows+n, 1+n%19, n, order(n%2), columnMajor)
			}
		}
	})
}

// methodSizes holds m, k and n that reach each method with several layers, blocks
// and slices, in one order of B or the other.
var methodSizes = [][3]int{
	{1, 1, 1}, {1, 9000, 1}, {300, 70, 1}, {5, 0, 7}, {9, 1, 70}, {1100, 9, 10}, {3, 1100, 5},
	{1, 531, 531}, {1, 33, 4200}, {2, 131, 700}, {4, 300, 333}, {13, 260, 270}, {3, 20, 4200}, {7, 4200, 19},
	{61, 530, 70}, {50, 33, 530}, {2100, 3, 70},
}

func TestMatMulInEveryTypeAndOrder(t *testing.T) {
	useThreads(t, 3)
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		index := 0
		for dtype := range op.NumDTypes {
			for _, s := range methodSizes {
				for b := range orders {
					// Other types share all but conversion with float32.
					wanted := dtype == op.Float32 || b <= columnMajor || f.random.IntN(8) == 0
					if index++; op.Numbers.Has(dtype) && wanted && index%stride() == 0 {
						f.checkSizes(dtype, s[0], s[1], s[2], order(f.random.IntN(int(orders))), b)
					}
				}
			}
		}
	})
}

// An A that is transposed, or very large, is kept for several blocks of B.
func TestMatMulOfALargeA(t *testing.T) {
	useThreads(t, 1)
	f := newFixture(t)
	f.checkSizes(op.Float32, 510, 1030, 150, columnMajor, rowMajor)
	if !testing.Short() {
		f.checkSizes(op.Float64, 500, 4200, 57, rowMajor, rowMajor)
	}
}

func TestMatMulBroadcasts(t *testing.T) {
	useThreads(t, 3)
	shapes := [][2][]int{
		{{3, 5, 20}, {20, 7}}, {{2, 3, 1, 20}, {20, 70}}, {{5, 20}, {2, 3, 20, 7}},
		{{2, 1, 4, 17}, {1, 3, 17, 9}}, {{2, 3, 4, 17}, {2, 1, 17, 9}}, {{20}, {3, 20, 7}},
		{{2, 3, 5, 20}, {20}}, {{4, 5, 20}, {4, 20, 1}}, {{33}, {33}}, {{900, 3, 4}, {900, 4, 5}},
		{{2, 3, 0}, {2, 0, 4}}, {{0, 3, 2}, {2, 4}}, {{2, 1, 2, 1, 2, 2, 3, 4}, {2, 2, 1, 1, 4, 3}},
		{{3, 40, 50}, {3, 50, 170}}, {{3, 50, 64}, {3, 64, 70}}, {{9, 20}, {2, 3, 20, 1}}, {{2, 1, 9, 20}, {3, 20, 1}},
	}
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for _, dtype := range []op.DType{op.Float32, op.Float16, op.Int64} {
			for _, s := range shapes {
				for a := range orders {
					f.checkProduct(f.array(dtype, layoutOf(a, s[0]...)), f.array(dtype, layoutOf(a/2, s[1]...)))
				}
			}
		}
	})
}

func TestMatMulPropagatesNaNAndInf(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for _, dtype := range floatTypes {
			for _, m := range []int{2, 31} {
				for _, o := range []order{rowMajor, columnMajor} {
					const k, n = 133, 77
					a, b := f.array(dtype, layoutOf(rowMajor, m, k)), f.array(dtype, layoutOf(o, k, n))
					as, bs := addresses(&a), addresses(&b)
					setFloat(dtype, as[k-1], 0)
					setFloat(dtype, as[k+5], math.Inf(-1))
					setFloat(dtype, bs[k*n-1], math.Inf(1))
					setFloat(dtype, bs[3], math.NaN())
					f.checkProduct(a, b)
				}
			}
		}
	})
}

func TestSwappedAndThinProductsAtEveryEdge(t *testing.T) {
	useThreads(t, 3)
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		f.checkSizes(op.Float32, groupRows+5, 70, 16, rowMajor, rowMajor) // on the thin table
		for _, s := range [][3]int{{15, 257, finishedCols + 5}, {47, 2*swappedLayer + 9, 259}, {tileCols + 30, 256, 263}} {
			f.checkSizes(op.Float32, s[0], s[1], s[2], paddedRows, paddedColumns)
		}
	})
}
