package gpu_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu/internal/driver"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// A productTest compares products on the device with those on the CPU.
type productTest struct {
	*testing.T
	cpu, gpu ebb.Scope
	g        *ebb.Generator
	// features may be changed until the test ends.
	features *driver.Features
}

func newProductTest(t *testing.T, software bool) *productTest {
	features := reflect.ValueOf(gputest.Device(t)).Elem().FieldByName("Features").Addr().Interface().(*driver.Features)
	before := *features
	t.Cleanup(func() { *features = before })
	features.IsSoftware = software
	s := gputest.Scope(t)
	return &productTest{t, s.Child(ebb.WithDevice(ebb.CPU())), s, ebb.NewGenerator(1), features}
}

// withEachTiling runs a test with the tiles of a card, and with those of a software driver.
func withEachTiling(t *testing.T, test func(*productTest)) {
	t.Run("card", func(t *testing.T) { test(newProductTest(t, false)) })
	t.Run("software", func(t *testing.T) { test(newProductTest(t, true)) })
}

// whole returns small whole numbers, whose sums are exact in any order.
func (p *productTest) whole(dt ebb.DType, shape ...int) ebb.Tensor {
	return p.cpu.Cast(p.cpu.RandInt(p.g, ebb.Int32, -4, 5, shape...), dt)
}

// compare runs f on both devices. The results may differ by a fraction of the largest.
func (p *productTest) compare(what string, fraction float64, f func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor, in ...ebb.Tensor) {
	p.Helper()
	moved := make([]ebb.Tensor, len(in))
	for i := range in {
		moved[i] = p.gpu.Transfer(in[i])
	}
	result, expected := p.cpu.Transfer(f(p.gpu, moved)), f(p.cpu, in)
	got, err := ebb.ToSlice[float64](p.cpu.Cast(result, ebb.Float64))
	testkit.Must(p, err)
	want, err := ebb.ToSlice[float64](p.cpu.Cast(expected, ebb.Float64))
	testkit.Must(p, err)
	gputest.WantNoFallback(p, p.gpu)
	var largest float64
	for _, v := range want {
		if math.Abs(v) < math.Inf(1) {
			largest = max(largest, math.Abs(v))
		}
	}
	for i, v := range want {
		if got[i] != v && !(math.Abs(got[i]-v) <= fraction*largest) && !(math.IsNaN(v) && math.IsNaN(got[i])) {
			p.Errorf("%s: element %d of %v is %v, want %v", what, i, expected.Shape(), got[i], v)
			return
		}
	}
}

// A matMulCase has a letter in order for each operand: n if it is stored by rows, and t if by columns.
type matMulCase struct {
	order                    string
	batch, rows, depth, cols int
}

// matMul multiplies operands that lie among NaNs, if they are floats, so that a stray read spoils the result.
// Their rows are aligned if the margin is 4.
func (p *productTest) matMul(aType, bType ebb.DType, margin int, c matMulCase) {
	p.Helper()
	shapes := [2][2]int{{c.rows, c.depth}, {c.depth, c.cols}}
	var in []ebb.Tensor
	for i, dt := range []ebb.DType{aType, bType} {
		if c.order[i] == 't' {
			slices.Reverse(shapes[i][:])
		}
		spoiler := math.NaN()
		if dt == ebb.Int8 {
			spoiler = 100
		}
		x := p.cpu.Pad(p.whole(dt, c.batch, shapes[i][0], shapes[i][1]), 2, margin, 4+-shapes[i][1]&3, spoiler)
		in = append(in, p.cpu.Pad(x, 1, 0, 1, spoiler))
	}
	p.compare(fmt.Sprint(aType, bType, margin, c), 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		var x [2]ebb.Tensor
		for i := range x {
			if x[i] = s.Slice(s.Slice(in[i], 2, margin, margin+shapes[i][1]), 1, 0, shapes[i][0]); c.order[i] == 't' {
				x[i] = s.SwapAxes(x[i], 1, 2)
			}
		}
		if aType != bType {
			return s.MixedMatMul(x[0], s.Select(x[1], 0, 0))
		}
		return s.MatMul(x[0], x[1])
	}, in...)
}

func TestMatMulInTiles(t *testing.T) {
	withEachTiling(t, func(p *productTest) {
		for _, margin := range []int{4, 1} {
			for _, order := range []string{"nn", "tt"} {
				p.matMul(ebb.Float32, ebb.Float32, margin, matMulCase{order, 2, 67, 45, 131})
				p.matMul(ebb.Float32, ebb.Float32, margin, matMulCase{order, 1, 600, 3, 68})
			}
			p.matMul(ebb.BFloat16, ebb.BFloat16, margin, matMulCase{"nt", 2, 19, 1030, 36}) // in parts
			p.matMul(ebb.Float32, ebb.Int8, margin, matMulCase{"nt", 2, 19, 70, 37})
		}
		p.matMul(ebb.Float32, ebb.Float32, 4, matMulCase{"nn", 1, 40, 0, 40})
		p.features.Matrices = nil
		p.matMul(ebb.Float16, ebb.Float16, 4, matMulCase{"tn", 1, 21, 37, 44})
	})
}

func TestMatMulInTheLargestTiles(t *testing.T) {
	p := newProductTest(t, false)
	p.matMul(ebb.Float32, ebb.Float32, 4, matMulCase{"nn", 32, 250, 19, 252})
	p.matMul(ebb.Float16, ebb.Float16, 4, matMulCase{"nt", 32, 250, 19, 252})
}

func TestMatMulOnMatrixUnits(t *testing.T) {
	p := newProductTest(t, false)
	if len(p.features.Matrices) == 0 {
		t.Skip("the device has no cooperative matrices")
	}
	for _, order := range []string{"nn", "tt"} {
		p.matMul(ebb.Float16, ebb.Float16, 4, matMulCase{order, 2, 67, 45, 76})
		p.matMul(ebb.Float16, ebb.Float16, 1, matMulCase{order, 1, 9, 600, 35}) // in parts
	}
}

func TestMatMulOfFewRows(t *testing.T) {
	withEachTiling(t, func(p *productTest) {
		for _, margin := range []int{4, 1} {
			for _, order := range []string{"nn", "nt"} {
				p.matMul(ebb.Float32, ebb.Float32, margin, matMulCase{order, 2, 1, 1031, 70})
				p.matMul(ebb.Float32, ebb.BFloat16, margin, matMulCase{order, 1, 7, 133, 68})
			}
			p.matMul(ebb.Float32, ebb.Int8, margin, matMulCase{"tt", 1, 2, 35, 133})
			p.matMul(ebb.Float16, ebb.Float16, margin, matMulCase{"nn", 2, 70, 133, 3}) // few columns
		}
	})
}

func TestMatMulOfALongInnerAxis(t *testing.T) {
	withEachTiling(t, func(p *productTest) {
		p.matMul(ebb.Float32, ebb.Float32, 4, matMulCase{"nt", 1, 1, 300_001, 4})
		p.matMul(ebb.BFloat16, ebb.BFloat16, 4, matMulCase{"nt", 1, 9, 33_001, 12})
	})
}

func TestMatMulOfTooManyTilesForOneDispatch(t *testing.T) {
	p := newProductTest(t, true)
	p.compare("small matrices", 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.MatMul(in[0], in[1]) },
		p.whole(ebb.Float32, 725, 1, 2, 1), p.whole(ebb.Float32, 725, 1, 2))
}

func TestMatMulOfIntegersWrapsAround(t *testing.T) {
	withEachTiling(t, func(p *productTest) {
		for _, dt := range []ebb.DType{ebb.Int8, ebb.Int32, ebb.Int64} {
			random := func(shape ...int) ebb.Tensor {
				return p.cpu.Cast(p.cpu.RandInt(p.g, ebb.Int64, -1<<40, 1<<40, shape...), dt)
			}
			for _, size := range [][3]int{{35, 21, 37}, {2, 17_000, 3}} {
				p.compare(fmt.Sprint(dt, size), 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
					return s.MatMul(in[0], s.Transpose(in[1]))
				}, random(2, size[0], size[1]), random(size[2], size[1]))
			}
		}
	})
}

func TestMatMulOfBroadcastBatches(t *testing.T) {
	p := newProductTest(t, false)
	a, b := p.whole(ebb.Float32, 2, 3, 4, 5, 8), p.whole(ebb.Float32, 2, 1, 1, 8, 12)
	for what, view := range map[string]func(s ebb.Scope, a ebb.Tensor) ebb.Tensor{
		"dense":    func(_ ebb.Scope, a ebb.Tensor) ebb.Tensor { return a },
		"one row":  func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.Slice(a, 3, 1, 2) },
		"gaps":     func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.Slice(a, 2, 1, 4) },
		"permuted": func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.SwapAxes(a, 1, 3) },
		"repeated": func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.BroadcastTo(s.Slice(a, 4, 0, 1), a.Shape()...) },
	} {
		p.compare(what, 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.MatMul(view(s, in[0]), in[1]) }, a, b)
	}
}
