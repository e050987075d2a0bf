package vec

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebbml/ebb/internal/test/testalloc"
)

var accuracyStep = flag.Int("step", 20011, "test accuracy on every nth float32")

type elementwiseCase struct {
	name   string
	kernel func(dst, a, b []float32)
	want   func(a, b float64) float64
	ulps   float64
}

func unary(name string, kernel func(dst, x []float32), want func(float64) float64, ulps float64) elementwiseCase {
	return elementwiseCase{name, func(dst, a, _ []float32) { kernel(dst, a) }, func(a, _ float64) float64 { return want(a) }, ulps}
}

func scaledUnlessPositive(slope float64) func(float64) float64 {
	return func(x float64) float64 {
		if x > 0 {
			return x
		}
		return x * slope
	}
}

var elementwiseCases = []elementwiseCase{
	{"Add", Add[float32], func(a, b float64) float64 { return a + b }, 0},
	{"Sub", Sub[float32], func(a, b float64) float64 { return a - b }, 0},
	{"Mul", Mul[float32], func(a, b float64) float64 { return a * b }, 0},
	{"Div", Div[float32], func(a, b float64) float64 { return a / b }, 0},
	{"Maximum", Maximum[float32], func(a, b float64) float64 { return max(a, b) }, 0},
	{"Minimum", Minimum[float32], func(a, b float64) float64 { return min(a, b) }, 0},
	unary("AddScalar", func(dst, x []float32) { AddScalar(dst, x, 0.75) }, func(x float64) float64 { return x + 0.75 }, 0),
	unary("MulScalar", func(dst, x []float32) { MulScalar(dst, x, -3) }, func(x float64) float64 { return x * -3 }, 0),
	unary("SubTwice", func(dst, x []float32) { SubTwice(dst, x, 2, 0x1p-30) }, func(x float64) float64 { return float64(float32(x-2)) - 0x1p-30 }, 0),
	unary("Clamp", func(dst, x []float32) { Clamp(dst, x, -1, 2) }, func(x float64) float64 { return min(max(x, -1), 2) }, 0),
	unary("Abs", Abs[float32], math.Abs, 0),
	unary("Sqrt", Sqrt[float32], math.Sqrt, 0),
	unary("Reciprocal", Reciprocal[float32], func(x float64) float64 { return 1 / x }, 0),
	unary("Relu", Relu[float32], func(x float64) float64 {
		if x < 0 {
			return 0
		}
		return x
	}, 0),
	unary("LeakyRelu", func(dst, x []float32) { LeakyRelu(dst, x, 0.25) }, scaledUnlessPositive(0.25), 0),
	unary("Exp", Exp[float32], math.Exp, 1.5),
	unary("Log", Log[float32], math.Log, 1.5),
	unary("Sin", Sin[float32], math.Sin, 2),
	unary("Cos", Cos[float32], math.Cos, 2),
	unary("Tan", Tan[float32], math.Tan, 4),
	unary("Expm1", Expm1[float32], math.Expm1, 2.5),
	unary("Log1p", Log1p[float32], math.Log1p, 2),
	unary("Softplus", Softplus[float32], softplus, 3),
	unary("Elu", func(dst, x []float32) { Elu(dst, x, 0.75) }, func(x float64) float64 {
		if x > 0 {
			return x
		}
		return 0.75 * math.Expm1(x)
	}, 3),
	unary("Floor", Floor[float32], math.Floor, 0),
	unary("Ceil", Ceil[float32], math.Ceil, 0),
	unary("Trunc", Trunc[float32], math.Trunc, 0),
	unary("Cube", Cube[float32], func(x float64) float64 { return float64(float32(x*x)) * x }, 0),
	unary("Sign", Sign[float32], func(x float64) float64 { return float64(bit(x > 0) - bit(x < 0)) }, 0),
	unary("PowScalar", func(dst, x []float32) { PowScalar(dst, x, -5) }, func(x float64) float64 { return math.Pow(x, -5) }, 0.51),
	{"Pow", Pow[float32], math.Pow, 0.51},
	{"Atan2", Atan2[float32], math.Atan2, 3},
	{"FloorDiv", FloorDiv[float32], func(a, b float64) float64 { return float64(floorDiv(float32(a), float32(b))) }, 0},
	{"Mod", Mod[float32], func(a, b float64) float64 {
		r := math.Mod(a, b)
		if r != 0 && r < 0 != (b < 0) {
			return r + b
		}
		return r
	}, 0},
	unary("Erf", Erf[float32], math.Erf, 3),
	unary("Tanh", Tanh[float32], math.Tanh, 3),
	unary("Sigmoid", Sigmoid[float32], func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, 3),
	unary("HardSwish", HardSwish[float32], func(x float64) float64 { return x * min(max((x+3)/6, 0), 1) }, 4),
	unary("Silu", Silu[float32], func(x float64) float64 { return x / (1 + math.Exp(-x)) }, 4),
	unary("Gelu", Gelu[float32], func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }, 7),
	unary("GeluTanh", GeluTanh[float32], func(x float64) float64 {
		u := math.Sqrt(2/math.Pi) * (x + 0.044715*x*x*x)
		if x < -1 {
			return x / (1 + math.Exp(-2*u)) // the same, without cancellation
		}
		return x * (1 + math.Tanh(u)) / 2
	}, 4),
}

func forElementwiseCases(t *testing.T, f func(*testing.T, elementwiseCase)) {
	for _, c := range elementwiseCases {
		t.Run(c.name, func(t *testing.T) { atEveryLevel(t, func(t *testing.T) { f(t, c) }) })
	}
}

func TestAccuracyOverTheWholeRange(t *testing.T) {
	var a, b []float32
	for _, x := range specials {
		for _, y := range specials {
			a, b = append(a, x), append(b, y)
		}
	}
	r := rand.New(rand.NewPCG(1, 2))
	for bits := uint64(0); bits < 1<<32; bits += uint64(*accuracyStep) {
		// Spacing by bits alone would put few points where functions bend and underflow.
		even := float32((r.Float64() - 0.5) * 256 / float64(int(1)<<r.IntN(6)))
		a, b = append(a, math.Float32frombits(uint32(bits)), even), append(b, math.Float32frombits(r.Uint32()), even*3)
		a, b = append(a, even), append(b, float32(r.NormFloat64()))
	}
	got := make([]float32, len(a))
	forElementwiseCases(t, func(t *testing.T, c elementwiseCase) {
		c.kernel(got, a, b)
		worst := 0.0
		for i, v := range got {
			want := c.want(float64(a[i]), float64(b[i]))
			if worst = max(worst, ulps(v, want)); worst > c.ulps {
				t.Fatalf("at %v and %v got %v, want %v: %.2f ulp", a[i], b[i], v, want, worst)
			}
		}
		t.Logf("at most %.2f ulp", worst)
	})
}

func TestResultsIgnorePositionAndAddress(t *testing.T) {
	fences := []fence{newFence(t), newFence(t), newFence(t)}
	forElementwiseCases(t, func(t *testing.T, c elementwiseCase) {
		r := rand.New(rand.NewPCG(3, 4))
		atEveryLength(func(n, gap int) {
			dst := place[float32](fences[0], n, gap)
			a, b := randomize(r, place[float32](fences[1], n, gap*3%64), 0, 4), randomize(r, place[float32](fences[2], n, gap*5%64), 0, 4)
			if n > 0 {
				a[r.IntN(n)] = specials[r.IntN(len(specials))]
			}
			want := make([]float32, n)
			for i := range want {
				c.kernel(want[i:i+1], a[i:], b[i:])
			}
			c.kernel(dst, a, b)
			fences[0].check(t, 4*n, gap)
			c.kernel(a, a, b)
			if !slices.EqualFunc(dst, want, identical) || !slices.EqualFunc(a, want, identical) {
				t.Fatalf("length %d, gap %d: got %v, in place %v, one at a time %v", n, gap, dst, a, want)
			}
		})
	})
}

func TestArgumentsStayOnTheStack(t *testing.T) {
	allocations := testalloc.PerRun(10, func() {
		var x [40]float32
		var narrow [40]uint16
		Add(x[:], x[:], x[:])
		softmax(x[:], x[:])
		layerNorm(x[:], x[:], x[:], x[:], 1)
		ToFloat16(narrow[:], x[:])
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
