package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

// randomIntegers mixes small numbers, which tie and hold zeros, with ones of any size.
func randomIntegers[T Integer](r *rand.Rand, x []T) []T {
	for i := range x {
		x[i] = [...]T{T(r.IntN(3) - 1), T(r.Uint64()), T(1) << (8*unsafe.Sizeof(x[0]) - 1)}[r.IntN(5)/2]
	}
	return x
}

func testIntegers[T Integer](t *testing.T) {
	operations := map[IntegerOp]func(x, y T) T{
		Plus: func(x, y T) T { return x + y }, Minus: func(x, y T) T { return x - y }, Times: func(x, y T) T { return x * y },
		Least: func(x, y T) T { return min(x, y) }, Greatest: func(x, y T) T { return max(x, y) },
		Negate: func(x, _ T) T { return -x }, Magnitude: func(x, _ T) T { return x * T(1-2*bit(x < 0)) },
		And: func(x, y T) T { return x & y }, Or: func(x, y T) T { return x | y }, Xor: func(x, y T) T { return x ^ y },
	}
	size := int(unsafe.Sizeof(T(0)))
	if size == 1 {
		operations[Both] = func(x, y T) T { return T(bit(x != 0 && y != 0)) }
		operations[Either] = func(x, y T) T { return T(bit(x != 0 || y != 0)) }
		operations[Differ] = func(x, y T) T { return T(bit(x != 0 != (y != 0))) }
	}
	out, left, right, r := newFence(t), newFence(t), newFence(t), rand.New(rand.NewPCG(1, 2))
	atEveryLength(func(n, gap int) {
		a, b, s := randomIntegers(r, place[T](left, n, gap)), randomIntegers(r, place[T](right, n, 0)), randomIntegers(r, make([]T, 1))[0]
		for op, f := range operations {
			dst, scaled := place[T](out, n, gap), slices.Clone(a)
			Integers(op, dst, a, b)
			IntegersScalar(op, scaled, scaled, s)
			out.check(t, n*size, gap)
			for i := range dst {
				if dst[i] != f(a[i], b[i]) || scaled[i] != f(a[i], s) {
					t.Fatalf("operation %d on %v gave %v with %v, and %v with %v", op, a[i], dst[i], b[i], scaled[i], s)
				}
			}
			if n > 0 && (op == Plus || op == Least || op == Greatest) {
				want := a[0]
				for _, v := range a[1:] {
					want = f(want, v)
				}
				if got := FoldIntegers(op, a); got != want {
					t.Fatalf("folding %v by %d gave %v, want %v", a, op, got, want)
				}
			}
		}
		checkComparisons(t, out, a, b)
	})
}

func checkComparisons[T Number](t *testing.T, out fence, a, b []T) {
	for i, c := range []struct {
		kernel func(dst []bool, a, b []T)
		want   func(x, y T) bool
	}{
		{Less[T], func(x, y T) bool { return x < y }}, {LessEqual[T], func(x, y T) bool { return x <= y }},
		{Equal[T], func(x, y T) bool { return x == y }}, {NotEqual[T], func(x, y T) bool { return x != y }},
	} {
		dst := place[bool](out, len(a), 3)
		c.kernel(dst, a, b)
		out.check(t, len(a), 3)
		for k, got := range unsafe.Slice(first[uint8](dst), len(dst)) {
			if int(got) != bit(c.want(a[k], b[k])) {
				t.Fatalf("comparison %d of %v and %v gave %d", i, a[k], b[k], got)
			}
		}
	}
}

func TestIntegers(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"int8": testIntegers[int8], "uint8": testIntegers[uint8], "int32": testIntegers[int32], "int64": testIntegers[int64],
	} {
		t.Run(name, func(t *testing.T) { atEveryLevel(t, test) })
	}
}

func testFloatComparisons[T Float](t *testing.T) {
	out, r := newFence(t), rand.New(rand.NewPCG(3, 4))
	for n := range maxLen {
		a, b := make([]T, n), make([]T, n)
		for i := range a {
			a[i], b[i] = T(specials[r.IntN(len(specials))]), T(specials[r.IntN(len(specials))])
		}
		checkComparisons(t, out, a, b)
	}
}

func TestFloatComparisons(t *testing.T) {
	atEveryLevel(t, testFloatComparisons[float32])
	atEveryLevel(t, testFloatComparisons[float64])
}

func TestIntegerConversionsAndMoves(t *testing.T) {
	atEveryLevel(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(5, 6))
		for n := range maxLen {
			bytes, words, longs := randomIntegers(r, make([]uint8, n)), randomIntegers(r, make([]int32, n)), randomIntegers(r, make([]int64, n))
			ofBytes, ofWords, small, large := make([]int64, n), make([]int64, n), make([]float32, n), make([]float32, n)
			WidenUint8(ofBytes, bytes)
			WidenInt32(ofWords, words)
			FromInt32(small, words)
			FromInt64(large, longs)
			narrow, doubles, squares := make([]int32, n), make([]float64, n), slices.Repeat([]float64{1}, n)
			NarrowInt64(narrow, longs)
			Int64ToFloat64(doubles, longs)
			AccumulateSquares(squares, small)
			backwards, products, filled, chosen := make([]uint32, n), slices.Repeat([]float64{math.Pi}, n), make([]uint64, n), make([]uint64, n)
			Reverse(backwards, unsafe.Slice(first[uint32](words), n))
			MultiplyBy(products, small)
			Fill(filled, 1<<40+1)
			Where(chosen, bytes, unsafe.Slice(first[uint64](longs), n), filled)
			for i := range n {
				if ofBytes[i] != int64(bytes[i]) || ofWords[i] != int64(words[i]) || small[i] != float32(words[i]) || large[i] != float32(longs[i]) ||
					narrow[i] != int32(longs[i]) || doubles[i] != float64(longs[i]) || squares[i] != 1+float64(small[i])*float64(small[i]) {
					t.Fatalf("a conversion of element %d of %d is wrong", i, n)
				}
				if backwards[n-1-i] != uint32(words[i]) || products[i] != math.Pi*float64(small[i]) ||
					chosen[i] != [...]uint64{1<<40 + 1, uint64(longs[i])}[bit(bytes[i] != 0)] {
					t.Fatalf("element %d of %d is wrong after Reverse, MultiplyBy or Where", i, n)
				}
			}
		}
	})
}
