package gpu_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
)

// A matMulCase has a letter in order for each operand: n if it is stored by rows, and t if by columns.
type matMulCase struct {
	order                    string
	batch, rows, depth, cols int
}

// matMul multiplies operands that lie among NaNs, if they are floats, so that a stray read spoils the result.
// Their rows are aligned if the margin is 4.
func (w *comparison) matMul(aType, bType ebb.DType, margin int, c matMulCase) {
	w.Helper()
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
		x := w.cpu.Pad(w.whole(dt, c.batch, shapes[i][0], shapes[i][1]), 2, margin, 4+-shapes[i][1]&3, spoiler)
		in = append(in, w.cpu.Pad(x, 1, 0, 1, spoiler))
	}
	w.compare(fmt.Sprint(aType, bType, margin, c), anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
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
	withEachTiling(t, func(w *comparison) {
		for _, margin := range []int{4, 1} {
			for _, order := range []string{"nn", "tt"} {
				w.matMul(ebb.Float32, ebb.Float32, margin, matMulCase{order, 2, 67, 45, 131})
				w.matMul(ebb.Float32, ebb.Float32, margin, matMulCase{order, 1, 600, 3, 68})
			}
			w.matMul(ebb.BFloat16, ebb.BFloat16, margin, matMulCase{"nt", 2, 19, 1030, 36}) // in parts
			w.matMul(ebb.Float32, ebb.Int8, margin, matMulCase{"nt", 2, 19, 70, 37})
		}
		w.matMul(ebb.Float32, ebb.Float32, 4, matMulCase{"nn", 1, 40, 0, 40})
		w.features.Matrices = nil
		w.matMul(ebb.Float16, ebb.Float16, 4, matMulCase{"tn", 1, 21, 37, 44})
	})
}

func TestMatMulInTheLargestTiles(t *testing.T) {
	w := newComparison(t)
	w.matMul(ebb.Float32, ebb.Float32, 4, matMulCase{"nn", 32, 250, 19, 252})
	w.matMul(ebb.Float16, ebb.Float16, 4, matMulCase{"nt", 32, 250, 19, 252})
}

func TestMatMulOnMatrixUnits(t *testing.T) {
	w := newComparison(t)
	if len(w.features.Matrices) == 0 {
		t.Skip("the device has no cooperative matrices")
	}
	for _, order := range []string{"nn", "tt"} {
		w.matMul(ebb.Float16, ebb.Float16, 4, matMulCase{order, 2, 67, 45, 76})
		w.matMul(ebb.Float16, ebb.Float16, 1, matMulCase{order, 1, 9, 600, 35}) // in parts
	}
}

func TestMatMulOfFewRows(t *testing.T) {
	withEachTiling(t, func(w *comparison) {
		for _, margin := range []int{4, 1} {
			for _, order := range []string{"nn", "nt"} {
				w.matMul(ebb.Float32, ebb.Float32, margin, matMulCase{order, 2, 1, 1031, 70})
				w.matMul(ebb.Float32, ebb.BFloat16, margin, matMulCase{order, 1, 7, 133, 68})
			}
			w.matMul(ebb.Float32, ebb.Int8, margin, matMulCase{"tt", 1, 2, 35, 133})
			w.matMul(ebb.Float16, ebb.Float16, margin, matMulCase{"nn", 2, 70, 133, 3}) // few columns
		}
	})
}

func TestMatMulOfALongInnerAxis(t *testing.T) {
	withEachTiling(t, func(w *comparison) {
		w.matMul(ebb.Float32, ebb.Float32, 4, matMulCase{"nt", 1, 1, 300_001, 4})
		w.matMul(ebb.BFloat16, ebb.BFloat16, 4, matMulCase{"nt", 1, 9, 33_001, 12})
	})
}

func TestLongWorkTakesSeveralDispatches(t *testing.T) {
	w := newComparison(t)
	w.features.WorkLimit = 1 << 17
	images := w.whole(ebb.Float32, 3, 5, 20, 21)
	for name, c := range map[string]struct {
		f  program
		in []ebb.Tensor
	}{
		"MatMul": {func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.MatMul(in[0], in[1]) }, []ebb.Tensor{images, w.whole(ebb.Float32, 3, 5, 21, 70)}},
		"Conv2D": {func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.Conv2D(in[0], in[1], ebb.Tensor{}, ebb.ConvOptions{})
		}, []ebb.Tensor{images, w.whole(ebb.Float32, 7, 5, 3, 3)}},
		"MaxPool": {func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.MaxPool(in[0], ebb.PoolNDOptions{Size: []int{3}})
		}, []ebb.Tensor{images}},
		"Attention": {func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.Attention(in[0], in[0], in[0], ebb.AttentionOptions{})
		}, []ebb.Tensor{images}},
	} {
		before := w.dispatches()
		w.compare(name, withinRoundings, c.f, c.in...)
		if n := w.dispatches() - before; n < 3 {
			t.Errorf("%s took %d dispatches", name, n)
		}
	}
}

func TestMatMulOfIntegersWrapsAround(t *testing.T) {
	withEachTiling(t, func(w *comparison) {
		for _, dt := range []ebb.DType{ebb.Int8, ebb.Int32, ebb.Int64} {
			random := func(shape ...int) ebb.Tensor {
				return w.cpu.Cast(w.cpu.RandInt(w.g, ebb.Int64, -1<<40, 1<<40, shape...), dt)
			}
			for _, size := range [][3]int{{35, 21, 37}, {2, 17_000, 3}} {
				w.compare(fmt.Sprint(dt, size), anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
					return s.MatMul(in[0], s.Transpose(in[1]))
				}, random(2, size[0], size[1]), random(size[2], size[1]))
			}
		}
	})
}

func TestMatMulOfBroadcastBatches(t *testing.T) {
	w := newComparison(t)
	a, b := w.whole(ebb.Float32, 2, 3, 4, 5, 8), w.whole(ebb.Float32, 2, 1, 1, 8, 12)
	for what, view := range map[string]func(s ebb.Scope, a ebb.Tensor) ebb.Tensor{
		"dense":    func(_ ebb.Scope, a ebb.Tensor) ebb.Tensor { return a },
		"one row":  func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.Slice(a, 3, 1, 2) },
		"gaps":     func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.Slice(a, 2, 1, 4) },
		"permuted": func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.SwapAxes(a, 1, 3) },
		"repeated": func(s ebb.Scope, a ebb.Tensor) ebb.Tensor { return s.BroadcastTo(s.Slice(a, 4, 0, 1), a.Shape()...) },
	} {
		w.compare(what, anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.MatMul(view(s, in[0]), in[1]) }, a, b)
	}
}
