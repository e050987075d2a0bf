package gpu_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// An axisTest makes inputs on the CPU, and compares what the two engines compute from them.
type axisTest struct {
	*testing.T
	cpu, device ebb.Scope
	random      *ebb.Generator
}

func newAxisTest(t *testing.T) *axisTest {
	device, cpu := gputest.Scope(t), ebb.NewScope()
	t.Cleanup(func() { cpu.Close() }) // before the device's scope checks the process for leaks
	return &axisTest{t, cpu, device, ebb.NewGenerator(1)}
}

func (a *axisTest) normal(dt ebb.DType, mean float64, shape ...int) ebb.Tensor {
	return a.cpu.Normal(a.random, dt, mean, 1, shape...)
}

func (a *axisTest) below(limit int, shape ...int) ebb.Tensor {
	return a.cpu.RandInt(a.random, ebb.Int64, 0, int64(limit), shape...)
}

// An axisError bounds the error of a float: so many epsilons of float32, times its size or the floor, and
// one rounding to 16 bits. The zero value asks for the same bits.
type axisError struct{ epsilons, floor float64 }

// agree lets the device's inputs die in f, so that it may run in place.
func (a *axisTest) agree(name string, within axisError, f func(ebb.Scope, []ebb.Tensor) ebb.Tensor, inputs ...ebb.Tensor) {
	a.Helper()
	name = fmt.Sprintf("%s of %v%v", name, inputs[0].DType(), inputs[0].Shape())
	testkit.Must(a, a.cpu.Do(func(cpu ebb.Scope) error {
		result := a.device.Tidy(func(s ebb.Scope) ebb.Tensor {
			var moved []ebb.Tensor
			for _, input := range inputs {
				moved = append(moved, s.Transfer(input))
			}
			return f(s, moved)
		})
		defer result.Release()
		testkit.Must(a, a.device.Err())
		a.compare(name, within, cpu, cpu.Transfer(result), f(cpu, inputs))
		return nil
	}))
	gputest.WantNoFallback(a, a.device)
}

func (a *axisTest) compare(name string, within axisError, cpu ebb.Scope, got, want ebb.Tensor) {
	a.Helper()
	var data [2]bytes.Buffer
	var numbers [2][]float64
	for i, x := range []ebb.Tensor{got, want} {
		_, err := x.WriteTo(&data[i])
		testkit.Must(a, err)
		numbers[i], err = ebb.ToSlice[float64](cpu.Cast(x, ebb.Float64))
		testkit.Must(a, err)
	}
	rounding, size := map[ebb.DType]float64{ebb.Float16: 0x1p-10, ebb.BFloat16: 0x1p-7}[want.DType()], want.DType().Size()
	for i, w := range numbers[1] {
		g := numbers[0][i]
		same := bytes.Equal(data[0].Bytes()[i*size:][:size], data[1].Bytes()[i*size:][:size]) || math.IsNaN(g) && math.IsNaN(w)
		allowed := within.epsilons*0x1p-23*max(math.Abs(w), within.floor) + rounding*math.Abs(w) + 0x1p-126
		if !same && (within.epsilons == 0 || !want.DType().IsFloat() || math.IsInf(w, 0) || !(math.Abs(g-w) <= allowed)) {
			a.Errorf("%s: element %d is %v, want %v", name, i, g, w)
			return
		}
	}
}

type axisReduction struct {
	f      func(ebb.Scope, ebb.Tensor, ...int) ebb.Tensor
	within axisError
}

var axisReductions = map[string]axisReduction{
	"Sum": {ebb.Scope.Sum, axisError{4, 4}}, "Mean": {ebb.Scope.Mean, axisError{4, 1}}, "Norm": {ebb.Scope.Norm, axisError{4, 0}},
	"LogSumExp": {ebb.Scope.LogSumExp, axisError{4, 1}}, "Max": {f: ebb.Scope.Max}, "ArgMin": {f: ebb.Scope.ArgMin},
	"Std": {func(s ebb.Scope, x ebb.Tensor, axes ...int) ebb.Tensor { return s.Std(x, 1, axes...) }, axisError{8, 0}},
}

func (a *axisTest) reduce(name string, x ebb.Tensor, axes ...int) {
	a.Helper()
	r := axisReductions[name]
	a.agree(fmt.Sprint(name, axes), r.within, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return r.f(s, in[0], axes...) }, x)
}

func TestReductionsOfEachTiling(t *testing.T) {
	a := newAxisTest(t)
	for _, c := range []struct{ shape, axes []int }{
		{[]int{700, 3}, []int{1}}, {[]int{5, 4096}, []int{1}}, {[]int{2, 4097}, []int{1}}, {[]int{2, 16388}, []int{1}}, {[]int{70_001}, nil},
		{[]int{3, 700}, []int{0}}, {[]int{700, 37}, []int{0}}, {[]int{2, 9000, 3}, []int{1}}, {[]int{9, 5, 52}, []int{0, 2}}, {[]int{400, 2, 49}, []int{0, 2}},
	} {
		// A mean far above the spread makes a careless variance wrong.
		x := a.normal(ebb.Float32, 1000, c.shape...)
		for name := range axisReductions {
			a.reduce(name, x, c.axes...)
		}
		a.reduce("Sum", a.normal(ebb.BFloat16, 3, c.shape...), c.axes...)
		a.reduce("Sum", a.below(1<<52, c.shape...), c.axes...)
		a.reduce("ArgMin", a.below(50, c.shape...), c.axes...)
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
	a := newAxisTest(t)
	inf, nan := float32(math.Inf(1)), float32(math.NaN())
	for _, pair := range [][]float32{{3e38, -3e38}, {1e30, 1e30}, {1e30, 1e-30}, {1e-30, -2e-30}, {0.1, 0.1}, {0, 0}, {1, inf}, {-inf, 1}, {-inf, -inf}, {2, nan}} {
		x := ebb.FromSlice(a.cpu, slices.Repeat(pair, 50), 100)
		for _, name := range []string{"Std", "Norm", "LogSumExp", "Max", "ArgMin"} {
			a.reduce(name, x)
		}
		a.agree(fmt.Sprint("Prod ", pair), axisError{64, 0}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Prod(s.Slice(in[0], 0, 0, 6)) }, x)
		for _, epsilon := range []float64{0, 1e-5} {
			a.agree(fmt.Sprint("LayerNorm ", pair, epsilon), axisError{8, 0}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				return s.LayerNorm(in[0], ebb.Tensor{}, ebb.Tensor{}, epsilon)
			}, x)
			a.agree(fmt.Sprint("RMSNorm ", pair, epsilon), axisError{8, 0}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				return s.RMSNorm(in[0], ebb.Tensor{}, epsilon)
			}, x)
		}
	}
	a.reduce("Mean", a.cpu.Full(ebb.Float32, 3e38, 100))
	a.reduce("Mean", a.cpu.Full(ebb.Float32, 1e36, 100_000))
	a.reduce("Sum", ebb.FromSlice(a.cpu, slices.Repeat([]float32{0x1p127, -0x1p127}, 50), 100))
	// One lane gets all the large factors, and another all the small ones.
	x := ebb.FromSlice(a.cpu, slices.Repeat([]float32{0x1p60, 0x1p-60}, 50), 100)
	testkit.WantValues(t, a.device.Prod(a.device.Transfer(x)), float32(1))
}

func TestLinesOfEachTiling(t *testing.T) {
	a := newAxisTest(t)
	for _, c := range []struct {
		dt    ebb.DType
		axis  int
		shape []int
	}{
		{ebb.Float32, 1, []int{700, 2}}, {ebb.Float32, 1, []int{5, 768}}, {ebb.Float32, 1, []int{2, 4097}}, {ebb.BFloat16, 1, []int{3, 8192}},
		{ebb.Float32, 1, []int{2, 50_257}}, {ebb.Float32, 0, []int{250_000}}, {ebb.Float32, 1, []int{2, 200, 37}}, {ebb.Float32, 0, []int{4500, 17}},
	} {
		x := a.normal(c.dt, 2, c.shape...)
		a.agree("Softmax", axisError{16, 0}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Softmax(in[0], c.axis) }, x)
		a.agree("LogSoftmax", axisError{16, 1}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.LogSoftmax(in[0], c.axis) }, x)
		cumSum := func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.CumSum(in[0], c.axis) }
		a.agree("CumSum", axisError{1, 1}, cumSum, x)
		a.agree("CumSum", axisError{}, cumSum, a.below(1<<52, c.shape...))

		weight, bias := a.normal(c.dt, 0, x.Dim(-1)), a.normal(c.dt, 0, x.Dim(-1))
		a.agree("LayerNorm", axisError{8, 4}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.LayerNorm(in[0], in[1], in[2], 1e-5) }, x, weight, bias)
		a.agree("RMSNorm", axisError{8, 0}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.RMSNorm(in[0], in[1], 1e-5) }, x, weight)
	}
}

func TestSoftmaxOfMaskedAndCertainRows(t *testing.T) {
	a := newAxisTest(t)
	// Whole segments are masked, and the peak's log-probability is far smaller than an epsilon.
	row := slices.Repeat([]float32{float32(math.Inf(-1))}, 20_000)
	row[9000], row[9001], row[19_999] = 30, 1, -50
	x := ebb.FromSlice(a.cpu, row, len(row))
	a.agree("Softmax", axisError{8, 0}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Softmax(in[0], 0) }, x)
	a.agree("LogSoftmax", axisError{8, 0}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.LogSoftmax(in[0], 0) }, x)
}

func TestSortsOfEachPass(t *testing.T) {
	a := newAxisTest(t)
	for _, c := range []struct {
		axis, k int
		shape   []int
	}{
		{1, 5, []int{700, 5}}, {1, 2, []int{300, 64}}, {1, 2048, []int{2, 2048}}, {0, 2049, []int{2049, 3}}, {1, 11_000, []int{2, 11_000}},
		{0, 50, []int{150_000}}, {1, 1, []int{2, 4097}}, {1, 512, []int{2, 20_000}}, {1, 513, []int{2, 9000}}, {0, 3000, []int{12_289}},
	} {
		// There are many ties, and the 64-bit keys differ in both their words.
		inputs := []ebb.Tensor{a.cpu.Log(a.normal(ebb.BFloat16, 3, c.shape...))}
		if c.shape[c.axis] < 20_000 {
			inputs = append(inputs, a.cpu.Scale(a.cpu.AddScalar(a.below(1000, c.shape...), -500), 1<<26), a.normal(ebb.Float64, 0, c.shape...))
		}
		for _, x := range inputs {
			gotValues, gotPositions := a.device.TopK(a.device.Transfer(x), c.axis, c.k)
			values, positions := a.cpu.TopK(x, c.axis, c.k)
			if c.k == c.shape[c.axis] {
				gotValues, gotPositions = a.device.Sort(a.device.Transfer(x), c.axis, ebb.Ascending)
				values, positions = a.cpu.Sort(x, c.axis, ebb.Ascending)
			}
			name := fmt.Sprintf("%d of %v%v", c.k, x.DType(), c.shape)
			a.compare(name, axisError{}, a.cpu, a.cpu.Transfer(gotValues), values)
			a.compare(name, axisError{}, a.cpu, a.cpu.Transfer(gotPositions), positions)
		}
	}
	gputest.WantNoFallback(t, a.device)
}

func TestTakeMovesRowsOfEachWidth(t *testing.T) {
	a := newAxisTest(t)
	for _, cut := range [][2]int{{0, 64}, {0, 4}, {2, 34}, {1, 33}, {0, 63}} {
		a.agree(fmt.Sprint("Take ", cut), axisError{}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.Take(s.Slice(in[0], 2, cut[0], cut[1]), 1, in[1])
		}, a.normal(ebb.Float16, 0, 2, 50, 64), a.below(50, 3, 7))
	}
}

// Sums in another order would have other bits.
func TestScattersKeepTheirOrder(t *testing.T) {
	a := newAxisTest(t)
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
		table, indices, values := a.normal(c.dt, 0, c.table...), a.below(c.table[c.axis], c.indices...), a.normal(c.dt, 0, c.values...)
		a.agree("ScatterAdd", axisError{}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.ScatterAdd(in[0], c.axis, in[1], in[2]) }, table, indices, values)
		if indices.Len() < 100_000 {
			a.agree("Scatter", axisError{}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Scatter(in[0], c.axis, in[1], in[2]) }, table, indices, values)
		}
	}
}

func TestWeightedTakesAndTheirGradients(t *testing.T) {
	a := newAxisTest(t)
	for _, shape := range [][]int{{900, 4}, {2, 17_000}, {3, 0}} {
		// Small whole numbers add up exactly, and a third of the weights are 0.
		whole := func(shape ...int) ebb.Tensor { return a.cpu.Cast(a.below(3, shape...), ebb.Float32) }
		inputs := []ebb.Tensor{whole(2, 30, 5), a.below(30, shape...), whole(shape...), whole(2, shape[0], 5)}
		a.agree("TakeWeighted", axisError{}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.TakeWeighted(in[0], 1, in[1], in[2]) }, inputs...)
		a.agree("its gradient", axisError{}, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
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
