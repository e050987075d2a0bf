package gpu_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

type axisReduction struct {
	f      func(ebb.Scope, ebb.Tensor, ...int) ebb.Tensor
	within tolerance
}

var axisReductions = map[string]axisReduction{
	"Sum": {ebb.Scope.Sum, withinEpsilons(4, 4)}, "Mean": {ebb.Scope.Mean, withinEpsilons(4, 1)}, "Norm": {ebb.Scope.Norm, withinEpsilons(4, 0)},
	"LogSumExp": {ebb.Scope.LogSumExp, withinEpsilons(4, 1)}, "Max": {f: ebb.Scope.Max}, "ArgMin": {f: ebb.Scope.ArgMin},
	"Std": {func(s ebb.Scope, x ebb.Tensor, axes ...int) ebb.Tensor { return s.Std(x, 1, axes...) }, withinEpsilons(8, 0)},
}

func (w *comparison) reduce(name string, x ebb.Tensor, axes ...int) {
	w.Helper()
	r := axisReductions[name]
	w.compare(fmt.Sprint(name, axes), r.within, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return r.f(s, in[0], axes...) }, x)
}

func TestReductionsOfEachTiling(t *testing.T) {
	w := newComparison(t)
	for _, c := range []struct{ shape, axes []int }{
		{[]int{700, 3}, []int{1}}, {[]int{5, 4096}, []int{1}}, {[]int{2, 4097}, []int{1}}, {[]int{2, 16388}, []int{1}}, {[]int{70_001}, nil},
		{[]int{3, 700}, []int{0}}, {[]int{700, 37}, []int{0}}, {[]int{2, 9000, 3}, []int{1}}, {[]int{9, 5, 52}, []int{0, 2}}, {[]int{400, 2, 49}, []int{0, 2}},
	} {
		// A mean far above the spread makes a careless variance wrong.
		x := w.around(ebb.Float32, 1000, c.shape...)
		for name := range axisReductions {
			w.reduce(name, x, c.axes...)
		}
		w.reduce("Sum", w.around(ebb.BFloat16, 3, c.shape...), c.axes...)
		w.reduce("Sum", w.below(1<<52, c.shape...), c.axes...)
		w.reduce("ArgMin", w.below(50, c.shape...), c.axes...)
	}
}

func TestLongSumKeepsItsDigits(t *testing.T) {
	const count = 5 << 20 // which has more segments than one workgroup merges
	s := gputest.Scope(t)
	tenths := s.BroadcastTo(s.Full(ebb.Float32, 0.1, 1, 32), count/32, 32)
	sum, err := ebb.Item[float32](s.Sum(tenths))
	testkit.Must(t, err)
	if want := float64(float32(0.1)) * count; math.Abs(float64(sum)-want) > 4*0x1p-23*want {
		t.Errorf("the sum is %v, want %v", sum, want)
	}
}

func TestReductionsWhoseStepsCouldOverflow(t *testing.T) {
	w := newComparison(t)
	inf, nan := float32(math.Inf(1)), float32(math.NaN())
	for _, pair := range [][]float32{{3e38, -3e38}, {1e30, 1e30}, {1e30, 1e-30}, {1e-30, -2e-30}, {0.1, 0.1}, {0, 0}, {1, inf}, {-inf, 1}, {-inf, -inf}, {2, nan}} {
		x := ebb.FromSlice(w.cpu, slices.Repeat(pair, 50), 100)
		for _, name := range []string{"Std", "Norm", "LogSumExp", "Max", "ArgMin"} {
			w.reduce(name, x)
		}
		w.compare(fmt.Sprint("Prod ", pair), withinEpsilons(64, 0), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Prod(s.Slice(in[0], 0, 0, 6)) }, x)
		for _, epsilon := range []float64{0, 1e-5} {
			w.compare(fmt.Sprint("LayerNorm ", pair, epsilon), withinEpsilons(8, 0), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				return s.LayerNorm(in[0], ebb.Tensor{}, ebb.Tensor{}, epsilon)
			}, x)
			w.compare(fmt.Sprint("RMSNorm ", pair, epsilon), withinEpsilons(8, 0), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				return s.RMSNorm(in[0], ebb.Tensor{}, epsilon)
			}, x)
		}
	}
	w.reduce("Mean", w.cpu.Full(ebb.Float32, 3e38, 100))
	w.reduce("Mean", w.cpu.Full(ebb.Float32, 1e36, 100_000))
	w.reduce("Sum", ebb.FromSlice(w.cpu, slices.Repeat([]float32{0x1p127, -0x1p127}, 50), 100))
	// One lane gets all the large factors, and another all the small ones.
	x := ebb.FromSlice(w.cpu, slices.Repeat([]float32{0x1p60, 0x1p-60}, 50), 100)
	testkit.WantValues(t, w.gpu.Prod(w.gpu.Transfer(x)), float32(1))
}

func TestLinesOfEachTiling(t *testing.T) {
	w := newComparison(t)
	for _, c := range []struct {
		dt    ebb.DType
		axis  int
		shape []int
	}{
		{ebb.Float32, 1, []int{700, 2}}, {ebb.Float32, 1, []int{5, 768}}, {ebb.Float32, 1, []int{2, 4097}}, {ebb.BFloat16, 1, []int{3, 8192}},
		{ebb.Float32, 1, []int{2, 50_257}}, {ebb.Float32, 0, []int{250_000}}, {ebb.Float32, 1, []int{2, 200, 37}}, {ebb.Float32, 0, []int{4500, 17}},
	} {
		x := w.around(c.dt, 2, c.shape...)
		w.compare("Softmax", withinEpsilons(16, 0), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Softmax(in[0], c.axis) }, x)
		w.compare("LogSoftmax", withinEpsilons(16, 1), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.LogSoftmax(in[0], c.axis) }, x)
		cumSum := func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.CumSum(in[0], c.axis) }
		w.compare("CumSum", withinEpsilons(1, 1), cumSum, x)
		w.compare("CumSum", nil, cumSum, w.below(1<<52, c.shape...))

		weight, bias := w.normal(c.dt, x.Dim(-1)), w.normal(c.dt, x.Dim(-1))
		w.compare("LayerNorm", withinEpsilons(8, 4), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.LayerNorm(in[0], in[1], in[2], 1e-5) }, x, weight, bias)
		w.compare("RMSNorm", withinEpsilons(8, 0), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.RMSNorm(in[0], in[1], 1e-5) }, x, weight)
	}
}

func TestSoftmaxOfMaskedAndCertainRows(t *testing.T) {
	w := newComparison(t)
	// Whole segments are masked, and the peak's log-probability is far smaller than an epsilon.
	row := slices.Repeat([]float32{float32(math.Inf(-1))}, 20_000)
	row[9000], row[9001], row[19_999] = 30, 1, -50
	x := ebb.FromSlice(w.cpu, row, len(row))
	w.compare("Softmax", withinEpsilons(8, 0), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Softmax(in[0], 0) }, x)
	w.compare("LogSoftmax", withinEpsilons(8, 0), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.LogSoftmax(in[0], 0) }, x)
}

func TestSortsOfEachPass(t *testing.T) {
	w := newComparison(t)
	for _, c := range []struct {
		axis, k int
		shape   []int
	}{
		{1, 5, []int{700, 5}}, {1, 2, []int{300, 64}}, {1, 2048, []int{2, 2048}}, {0, 2049, []int{2049, 3}}, {1, 11_000, []int{2, 11_000}},
		{0, 50, []int{150_000}}, {1, 1, []int{2, 4097}}, {1, 512, []int{2, 20_000}}, {1, 513, []int{2, 9000}}, {0, 3000, []int{12_289}},
	} {
		// There are many ties, and the 64-bit keys differ in both their words.
		inputs := []ebb.Tensor{w.cpu.Log(w.around(ebb.BFloat16, 3, c.shape...))}
		if c.shape[c.axis] < 20_000 {
			inputs = append(inputs, w.cpu.Scale(w.cpu.AddScalar(w.below(1000, c.shape...), -500), 1<<26), w.normal(ebb.Float64, c.shape...))
		}
		for _, x := range inputs {
			gotValues, gotPositions := w.gpu.TopK(w.gpu.Transfer(x), c.axis, c.k)
			values, positions := w.cpu.TopK(x, c.axis, c.k)
			if c.k == c.shape[c.axis] {
				gotValues, gotPositions = w.gpu.Sort(w.gpu.Transfer(x), c.axis, ebb.Ascending)
				values, positions = w.cpu.Sort(x, c.axis, ebb.Ascending)
			}
			name := fmt.Sprintf("%d of %v%v", c.k, x.DType(), c.shape)
			w.wantClose(name, nil, gotValues, values)
			w.wantClose(name, nil, gotPositions, positions)
		}
	}
}

func TestTakeMovesRowsOfEachWidth(t *testing.T) {
	w := newComparison(t)
	for _, cut := range [][2]int{{0, 64}, {0, 4}, {2, 34}, {1, 33}, {0, 63}} {
		w.compare(fmt.Sprint("Take ", cut), nil, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.Take(s.Slice(in[0], 2, cut[0], cut[1]), 1, in[1])
		}, w.normal(ebb.Float16, 2, 50, 64), w.below(50, 3, 7))
	}
}

// Sums in another order would have other bits.
func TestScattersKeepTheirOrder(t *testing.T) {
	w := newComparison(t)
	for _, c := range []struct {
		dt                     ebb.DType
		axis                   int
		table, indices, values []int
	}{
		{ebb.Float32, 0, []int{3, 96}, []int{5000, 1}, []int{5000, 96}},
		{ebb.BFloat16, 0, []int{900, 40}, []int{3000, 1}, []int{3000, 40}},
		{ebb.Float32, 1, []int{2, 9, 3, 4}, []int{2, 2500, 1, 4}, []int{1, 2500, 3, 4}},
		{ebb.BFloat16, 0, []int{1, 2}, []int{140_000, 1}, []int{140_000, 2}}, // one run through three windows
		{ebb.Float32, 0, []int{20_000}, []int{70_000}, []int{70_000}},
	} {
		table, indices, values := w.normal(c.dt, c.table...), w.below(c.table[c.axis], c.indices...), w.normal(c.dt, c.values...)
		w.compare("ScatterAdd", nil, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.ScatterAdd(in[0], c.axis, in[1], in[2]) }, table, indices, values)
		if indices.Len() < 100_000 {
			w.compare("Scatter", nil, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Scatter(in[0], c.axis, in[1], in[2]) }, table, indices, values)
		}
	}
}

// Lavapipe would end the loop of a thread that added all the values of a bin in one dispatch.
func TestHistogramOfFewBins(t *testing.T) {
	const count = 300_000
	w := newComparison(t)
	indices := w.below(2, count)
	for _, dt := range []ebb.DType{ebb.Int64, ebb.Float32} {
		w.compare("ScatterAdd", nil, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.ScatterAdd(s.Zeros(dt, 3), 0, in[0], s.Ones(dt, count))
		}, indices)
	}
	w.compare("the gradient of TakeWeighted", nil, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		return s.Gradient(s.Ones(ebb.Float32, 3), func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
			return s.Sum(s.TakeWeighted(x, 0, s.Reshape(in[0], -1, 4), s.Ones(ebb.Float32, count/4, 4)))
		})
	}, indices)
}

func TestWeightedTakesAndTheirGradients(t *testing.T) {
	w := newComparison(t)
	for _, shape := range [][]int{{900, 4}, {2, 17_000}, {3, 0}} {
		// Small whole numbers add up exactly, and a third of the weights are 0.
		whole := func(shape ...int) ebb.Tensor { return w.cpu.Cast(w.below(3, shape...), ebb.Float32) }
		inputs := []ebb.Tensor{whole(2, 30, 5), w.below(30, shape...), whole(shape...), whole(2, shape[0], 5)}
		w.compare("TakeWeighted", nil, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.TakeWeighted(in[0], 1, in[1], in[2]) }, inputs...)
		w.compare("its gradient", nil, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.Gradient(in[0], func(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
				return s.MatMul(s.Reshape(s.TakeWeighted(x, 1, in[1], in[2]), -1), s.Reshape(in[3], -1))
			})
		}, inputs...)
	}
}

// The kernels run before the check of their indices is known.
func TestIndexKernelsSurviveWildIndices(t *testing.T) {
	for name, f := range map[string]func(s ebb.Scope, table, indices ebb.Tensor) ebb.Tensor{
		"Take":       func(s ebb.Scope, x, i ebb.Tensor) ebb.Tensor { return s.Take(x, 0, i) },
		"Gather":     func(s ebb.Scope, x, i ebb.Tensor) ebb.Tensor { return s.Gather(x, 0, i) },
		"Scatter":    func(s ebb.Scope, x, i ebb.Tensor) ebb.Tensor { return s.Scatter(x, 0, i, x) },
		"ScatterAdd": func(s ebb.Scope, x, i ebb.Tensor) ebb.Tensor { return s.ScatterAdd(x, 0, i, x) },
		"TakeWeighted": func(s ebb.Scope, x, i ebb.Tensor) ebb.Tensor {
			return s.TakeWeighted(x, 0, i, s.Ones(ebb.Float32, 4, 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, wild := range []int64{-1, 4, 1 << 27, 1<<32 + 1, math.MinInt64} {
				err := gputest.Scope(t).Do(func(s ebb.Scope) error {
					// Sorting hides the indices from any check on the host.
					indices, _ := s.Sort(ebb.FromSlice(s, []int64{0, wild, 1, wild}, 4, 1), 0, ebb.Ascending)
					_, err := ebb.ToSlice[float32](f(s, s.Ones(ebb.Float32, 4, 8), indices))
					return err
				})
				testkit.WantError(t, err, ebb.ErrIndex, fmt.Sprint(wild))
			}
		})
	}
}
