package gpu_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/ebbml/ebb"
)

func TestConvolutionAndItsGradientsAgreeWithTheCPU(t *testing.T) {
	type opts = ebb.ConvNDOptions
	for _, c := range []struct {
		name      string
		dt        ebb.DType
		x, weight []int
		opts      opts
	}{
		{"edges of tiles", ebb.Float32, []int{2, 9, 7, 6}, []int{67, 9, 3, 3}, opts{Padding: []int{1}}},
		{"depth in parts", ebb.Float16, []int{3, 70, 9, 9}, []int{6, 70, 3, 2}, opts{}},
		{"wide tiles", ebb.Float32, []int{2, 5, 130, 129}, []int{5, 5, 1, 1}, opts{}},
		{"large tiles", ebb.Float32, []int{2, 2, 130, 129}, []int{66, 2, 1, 1}, opts{}},
		{"groups, strides and dilation", ebb.Float32, []int{2, 10, 17, 19}, []int{12, 5, 4, 3}, opts{Groups: 2, Stride: []int{4, 3}, Dilation: []int{2, 2}, Padding: []int{3, 0}, PaddingAfter: []int{0, 5}}},
		{"patches", ebb.BFloat16, []int{1, 3, 17, 16}, []int{8, 3, 8, 8}, opts{Stride: []int{8}}},
		{"a stride that skips pixels", ebb.Float32, []int{1, 6, 3, 11}, []int{6, 6, 1, 2}, opts{Stride: []int{5}}},
		{"depthwise", ebb.Float32, []int{3, 5, 21, 23}, []int{5, 1, 3, 5}, opts{Groups: 5, Same: true}},
		{"depthwise with a stride and two filters each", ebb.Float32, []int{2, 3, 60, 70}, []int{6, 1, 3, 3}, opts{Groups: 3, Stride: []int{2}, Same: true}},
		{"one deep filter", ebb.Float32, []int{1, 300, 4, 5}, []int{1, 300, 3, 3}, opts{}},
		{"no images", ebb.Float32, []int{0, 6, 4, 4}, []int{6, 6, 3, 3}, opts{}},
	} {
		withComparison(t, c.name, func(w *comparison) {
			w.compareGradients(func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Conv(in[0], in[1], in[2], c.opts) },
				w.normal(c.dt, c.x...), w.normal(c.dt, c.weight...), w.normal(c.dt, c.weight[0]))
		})
	}
	for _, filters := range []int{1, 5} {
		withComparison(t, fmt.Sprint("a long sum for ", filters), func(w *comparison) {
			w.features.IsSoftware = true // so only the length of a thread's loops cuts it into parts
			w.compareGradients(func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.Conv(in[0], in[1], ebb.Tensor{}, opts{}) },
				w.normal(ebb.Float32, 1, 1, 250_000), w.normal(ebb.Float32, filters, 1, 2))
		})
	}
	for _, filters := range []int{1, 8} {
		withComparison(t, fmt.Sprint("an infinite weight meets padding, with ", filters), func(w *comparison) {
			weight := w.normal(ebb.Float32, filters, filters, 3, 3)
			w.set(weight, math.Inf(1), 0, 0, 0, 0)
			w.compareGradients(func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				return s.Conv(in[0], in[1], ebb.Tensor{}, opts{Padding: []int{1}})
			}, w.normal(ebb.Float32, 2, filters, 4, 4), weight)
		})
	}
	withComparison(t, "channels last", func(w *comparison) {
		w.compareGradients(func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.Conv2D(s.Transpose(in[0], 0, 3, 1, 2), s.Transpose(in[1], 3, 2, 0, 1), ebb.Tensor{}, ebb.ConvOptions{Padding: [2]int{1, 2}})
		}, w.normal(ebb.Float32, 2, 6, 7, 5), w.normal(ebb.Float32, 3, 2, 5, 9))
	})
}

func TestPoolingAndItsGradientsAgreeWithTheCPU(t *testing.T) {
	type opts = ebb.PoolNDOptions
	for _, c := range []struct {
		name string
		dt   ebb.DType
		x    []int
		opts opts
	}{
		{"overlapping", ebb.Float32, []int{2, 3, 15, 14}, opts{Size: []int{3}, Stride: []int{2}, Padding: []int{1}}},
		{"with gaps", ebb.BFloat16, []int{2, 3, 15, 14}, opts{Size: []int{2}, Stride: []int{3, 4}, CeilMode: true}},
		{"dilated", ebb.Float32, []int{1, 2, 15, 17}, opts{Size: []int{3, 2}, Stride: []int{2, 1}, Dilation: []int{2, 3}, Padding: []int{1}}},
		{"threads share a window, and a pixel", ebb.Float32, []int{1, 3, 13, 14}, opts{Size: []int{7}, Stride: []int{1}, Padding: []int{3}}},
		{"whole planes", ebb.Float32, []int{1, 3, 70, 71}, opts{Size: []int{70, 71}}},
	} {
		withComparison(t, c.name, func(w *comparison) {
			// Whole numbers make ties.
			x := w.whole(c.dt, c.x...)
			w.compareGradients(func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.AvgPool(in[0], c.opts) }, x)
			w.set(x, math.Inf(-1), 0, 0)
			w.set(x, math.NaN(), 0, 1, 3, 4)
			w.set(x, math.NaN(), 0, 1, 4, 4)
			w.compareGradients(func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.MaxPool(in[0], c.opts) }, x)
		})
	}
}
