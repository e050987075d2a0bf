package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebbml/ebb/internal/half"
)

var formats = [...]struct {
	widen  func(uint16) float32
	narrow func(float32) uint16
}{Float16: {half.FromFloat16, half.ToFloat16}, BFloat16: {half.FromBFloat16, half.ToBFloat16}}

func TestArithmeticOnHalves(t *testing.T) {
	const s = 0.3
	root := func(x float32) float32 { return float32(math.Sqrt(float64(x))) }
	definitions := [...]func(x, y float32) float32{
		HalfAdd:       func(x, y float32) float32 { return x + y },
		HalfSub:       func(x, y float32) float32 { return x - y },
		HalfMul:       func(x, y float32) float32 { return x * y },
		HalfDiv:       func(x, y float32) float32 { return x / y },
		HalfAddScalar: func(x, _ float32) float32 { return x + s },
		HalfMulScalar: func(x, _ float32) float32 { return x * s },
		HalfRelu:      func(x, _ float32) float32 { return relu(x) },
		HalfSqrt:      func(x, _ float32) float32 { return root(x) },
		HalfRsqrt:     func(x, _ float32) float32 { return 1 / root(x) },
	}
	r, a, b := rand.New(rand.NewPCG(1, 2)), make([]uint16, 1<<16), make([]uint16, 1<<16)
	for i := range a {
		a[i], b[i] = uint16(i), uint16(i)^uint16(r.Uint32())>>r.IntN(16)
	}
	fence := newFence(t)
	atEveryLevel(t, func(t *testing.T) {
		for h, f := range formats {
			for op, definition := range definitions {
				all := make([]uint16, len(a))
				Half(h).Apply(HalfOp(op), all, a, b, s)
				for i, got := range all {
					if want := f.narrow(definition(f.widen(a[i]), f.widen(b[i]))); !identical(f.widen(got), f.widen(want)) {
						t.Fatalf("format %d, operation %d of %#x and %#x: got %#x, want %#x", h, op, a[i], b[i], got, want)
					}
				}
				atEveryLength(func(n, gap int) {
					const from = 0x3c00
					x := place[uint16](fence, n, gap)
					copy(x, a[from:])
					Half(h).Apply(HalfOp(op), x, x, b[from:], s)
					if fence.check(t, 2*n, gap); !slices.Equal(x, all[from:][:n]) {
						t.Fatalf("format %d, operation %d: length %d differs in place", h, op, n)
					}
				})
			}
		}
	})
}

// The terms are small integers, so every order gives the same sum.
func TestSumsOfHalves(t *testing.T) {
	fence := newFence(t)
	atEveryLevel(t, func(t *testing.T) {
		for h, f := range formats {
			atEveryLength(func(n, gap int) {
				x, want := place[uint16](fence, 4*n+n%4, gap), 0.0
				for i := range x {
					x[i], want = f.narrow(float32(i%101-30)), want+float64(i%101-30)
				}
				if got := Half(h).Sum(x); got != want {
					t.Fatalf("format %d, length %d: got %v, want %v", h, len(x), got, want)
				}
			})
		}
	})
}

func TestSumsOfBFloat16KeepTheWholeRange(t *testing.T) {
	const greatest, least = 0x7f7f, 1
	atEveryLevel(t, func(t *testing.T) {
		for _, bits := range []uint16{greatest, least} {
			x, v, columns := slices.Repeat([]uint16{bits}, 64), float64(half.FromBFloat16(bits)), make([]float64, 16)
			BFloat16.AddRows(columns, x, 16, 4)
			if sum := BFloat16.Sum(x); sum != 64*v || columns[15] != 4*v {
				t.Errorf("64 of %v sum to %v, and 4 to %v", v, sum, columns[15])
			}
		}
	})
}

func TestMomentsOfValuesFarFromTheFirst(t *testing.T) {
	fence, r := newFence(t), rand.New(rand.NewPCG(5, 6))
	atEveryLevel(t, func(t *testing.T) {
		atEveryLength(func(n, gap int) {
			x := randomize(r, place[float32](fence, n+1, gap), 1e6, float64(gap))
			x[0] *= float32(n % 3)
			var mean, squares float64
			for _, v := range x {
				mean += float64(v)
			}
			mean /= float64(len(x))
			for _, v := range x {
				squares += (float64(v) - mean) * (float64(v) - mean)
			}
			if m, s := Moments(x); !(math.Abs(m-mean) <= 1e-14*mean && math.Abs(s-squares) <= 1e-12*squares) {
				t.Fatalf("length %d: got %v and %v, want %v and %v", len(x), m, s, mean, squares)
			}
		})
	})
}

func TestRowsJoinInOrder(t *testing.T) {
	out, r := newFence(t), rand.New(rand.NewPCG(3, 4))
	atEveryLevel(t, func(t *testing.T) {
		atEveryLength(func(n, gap int) {
			rows, stride := 1+r.IntN(10), n+r.IntN(3)
			x := randomize(r, make([]float32, (rows-1)*stride+n), 0, 3)
			check := func(name string, join func(dst []float64), step func(total float64, at int) float64) {
				dst := place[float64](out, n, gap)
				for i := range dst {
					dst[i] = float64(i + 1)
				}
				join(dst)
				out.check(t, 8*n, gap)
				for i, got := range dst {
					want := float64(i + 1)
					for row := range rows {
						want = step(want, row*stride+i)
					}
					if got != want {
						t.Fatalf("%s of %d rows of %d: column %d is %v, want %v", name, rows, n, i, got, want)
					}
				}
			}
			for join, step := range [...]func(total, v float64) float64{
				AddTerms:      func(total, v float64) float64 { return total + v },
				AddSquares:    func(total, v float64) float64 { return total + v*v },
				MultiplyTerms: func(total, v float64) float64 { return total * v },
			} {
				check("JoinRows", func(dst []float64) { JoinRows(Join(join), dst, x, stride, rows) },
					func(total float64, at int) float64 { return step(total, float64(x[at])) })
			}
			for h, f := range formats {
				narrow := make([]uint16, len(x))
				for i, v := range x {
					narrow[i] = f.narrow(float32(int(10 * v)))
				}
				check("AddRows", func(dst []float64) { Half(h).AddRows(dst, narrow, stride, rows) },
					func(total float64, at int) float64 { return total + float64(f.widen(narrow[at])) })
			}
		})
	})
}
