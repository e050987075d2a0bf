package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebbml/ebb/internal/cpu/isa"
)

// A doubleCase is a float64 kernel, and how far it may be from its twin, in units of 2⁻⁵² of the
// result. That includes the twin's own error.
type doubleCase struct {
	kernel   func(dst, a, b []float64)
	epsilons float64
}

func ofOne(f func(dst, x []float64), epsilons float64) doubleCase {
	return doubleCase{func(dst, a, _ []float64) { f(dst, a) }, epsilons}
}

func withScalar(f func(dst, x []float64, s float64), epsilons float64) doubleCase {
	return ofOne(func(dst, x []float64) { f(dst, x, 0.7) }, epsilons)
}

var doubleCases = map[string]doubleCase{
	"Add": {Add[float64], 0}, "Sub": {Sub[float64], 0}, "Mul": {Mul[float64], 0}, "Div": {Div[float64], 0},
	"Maximum": {Maximum[float64], 0}, "Minimum": {Minimum[float64], 0}, "FloorDiv": {FloorDiv[float64], 0}, "Mod": {Mod[float64], 0},
	"Abs": ofOne(Abs[float64], 0), "Sign": ofOne(Sign[float64], 0), "Relu": ofOne(Relu[float64], 0), "Cube": ofOne(Cube[float64], 0),
	"Round": ofOne(Round[float64], 0), "Floor": ofOne(Floor[float64], 0), "Ceil": ofOne(Ceil[float64], 0), "Trunc": ofOne(Trunc[float64], 0),
	"Sqrt": ofOne(Sqrt[float64], 0), "Reciprocal": ofOne(Reciprocal[float64], 0), "HardSwish": ofOne(HardSwish[float64], 0),
	"AddScalar": withScalar(AddScalar[float64], 0), "MulScalar": withScalar(MulScalar[float64], 0), "LeakyRelu": withScalar(LeakyRelu[float64], 0),
	"Clamp": ofOne(func(dst, x []float64) { Clamp(dst, x, -1, 2) }, 0),
	"Exp":   ofOne(Exp[float64], 3), "Expm1": ofOne(Expm1[float64], 3), "Log": ofOne(Log[float64], 2), "Log1p": ofOne(Log1p[float64], 2),
	"Sin": ofOne(Sin[float64], 3), "Cos": ofOne(Cos[float64], 3), "Atan2": {Atan2[float64], 3},
	"Tanh": ofOne(Tanh[float64], 3), "Erf": ofOne(Erf[float64], 3), "Sigmoid": ofOne(Sigmoid[float64], 4), "Silu": ofOne(Silu[float64], 4),
	"Softplus": ofOne(Softplus[float64], 4), "Elu": withScalar(Elu[float64], 3),
	"Tan": ofOne(Tan[float64], 18), // math.Tan takes x itself up to 1e-7
	// These twins round the argument of an exponential, which magnifies the error. The conformance suite holds them closer.
	"Pow": {Pow[float64], 64}, "Gelu": ofOne(Gelu[float64], 2048), "GeluTanh": ofOne(GeluTanh[float64], 2048),
}

func sameDouble(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || a != a && b != b
}

func TestDoubleKernelsAgreeWithTheirTwins(t *testing.T) {
	var a, b []float64
	edges := []float64{math.MaxFloat64, -math.MaxFloat64, 5e-324, -5e-324, 0x1p-1022, 709.7, 709.8, -745, -746, 20, 20.5, 0.5, 2, 3, -3}
	for _, x := range specials {
		edges = append(edges, float64(x))
	}
	for _, x := range edges {
		for _, y := range edges {
			a, b = append(a, x), append(b, y)
		}
	}
	r := rand.New(rand.NewPCG(5, 6))
	for range 6000 {
		even := (r.Float64() - 0.5) * 1600 / float64(int(1)<<r.IntN(13))
		a, b = append(a, math.Float64frombits(r.Uint64()), even, even), append(b, math.Float64frombits(r.Uint64()), r.NormFloat64(), even/7)
	}
	got, want := make([]float64, len(a)), make([]float64, len(a))
	for name, c := range doubleCases {
		restore := isa.Use(isa.None)
		c.kernel(want, a, b)
		restore()
		t.Run(name, func(t *testing.T) {
			atEveryLevel(t, func(t *testing.T) {
				c.kernel(got, a, b)
				for i, v := range got {
					// Near underflow, a twin's intermediate values lose bits.
					allowed := c.epsilons * (0x1p-52*math.Abs(want[i]) + 0x1p-1064)
					if !sameDouble(v, want[i]) && (v == want[i] || math.IsInf(want[i], 0) || !(math.Abs(v-want[i]) <= allowed)) {
						t.Fatalf("at %v and %v got %v, want %v", a[i], b[i], v, want[i])
					}
				}
			})
		})
	}
}

func TestDoubleResultsIgnorePositionAndAddress(t *testing.T) {
	out, in := newFence(t), newFence(t)
	atEveryLevel(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(7, 8))
		for name, c := range doubleCases {
			for n := range 75 {
				gap := n % 2 * (n % 64)
				dst, a, b, want := place[float64](out, n, gap), place[float64](in, n, 0), make([]float64, n), make([]float64, n)
				for i := range a {
					a[i], b[i] = 4*r.NormFloat64(), r.NormFloat64()
					c.kernel(want[i:i+1], a[i:], b[i:])
				}
				c.kernel(dst, a, b)
				out.check(t, 8*n, gap)
				if c.kernel(a, a, b); !slices.EqualFunc(dst, want, sameDouble) || !slices.EqualFunc(a, want, sameDouble) {
					t.Fatalf("%s of %d: got %v, in place %v, one at a time %v", name, n, dst, a, want)
				}
			}
		}
	})
}

func TestDoubleReductions(t *testing.T) {
	in := newFence(t)
	atEveryLevel(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(9, 10))
		for n := 1; n < maxLen; n++ {
			x, sum, squares, exponentials, product := place[float64](in, n, 0), 0.0, 0.0, 0.0, 1.0
			for i := range x {
				x[i] = -1 - r.Float64()
				sum, squares, exponentials, product = sum+x[i], squares+(x[i]-1)*(x[i]-1), exponentials+math.Exp(x[i]+1), product*x[i]
			}
			at := r.IntN(n)
			got := []float64{Sum(x), SumSquares(x, 1), SumExp(x, -1), Product(x), Max(x), Min(x), float64(Index(x, x[at]))}
			want := []float64{sum, squares, exponentials, product, slices.Max(x), slices.Min(x), float64(at)}
			if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-14*math.Abs(b) }) {
				t.Fatalf("length %d: got %v, want %v", n, got, want)
			}
			if x[at] = math.NaN(); !math.IsNaN(Max(x)) || !math.IsNaN(Min(x)) || Index(x, 5) != at {
				t.Fatalf("length %d: the NaN at %d went unseen", n, at)
			}
		}
	})
}

func TestProductSurvivesLanesThatOverflow(t *testing.T) {
	x := slices.Repeat([]float32{0x1p100, 0x1p-100}, 1000)
	atEveryLevel(t, func(t *testing.T) {
		if got := Product(x); got != 1 {
			t.Errorf("got %v, want 1", got)
		}
	})
}

func TestExactPowersStayExact(t *testing.T) {
	a, b, want := []float64{3, 10, -2, 49, 2}, []float64{2, 15, 3, 0.5, -4}, []float64{9, 1e15, -8, 7, 0.0625}
	atEveryLevel(t, func(t *testing.T) {
		got := make([]float64, len(a))
		if Pow(got, a, b); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
