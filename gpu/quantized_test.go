package gpu_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/ebbml/ebb"
)

// blockFormats has the values and bytes in a block of each format, and where its float16 numbers lie.
var blockFormats = []struct {
	format       ebb.BlockFormat
	values, size int
	halves       []int
}{
	{ebb.Q8_0, 32, 34, []int{0}}, {ebb.Q4_0, 32, 18, []int{0}}, {ebb.Q5_0, 32, 22, []int{0}},
	{ebb.Q4_K, 256, 144, []int{0, 2}}, {ebb.Q5_K, 256, 176, []int{0, 2}}, {ebb.Q6_K, 256, 210, []int{208}},
}

// blocks returns random rows of an odd number of blocks, and their depth, which is at least the one asked for.
// The scales are small, and many are subnormal.
func (w *comparison) blocks(format ebb.BlockFormat, rows, depth int) (ebb.Tensor, int) {
	f := blockFormats[format-ebb.Q8_0]
	count := (depth+f.values-1)/f.values | 1
	bytes := make([]uint8, rows*count*f.size)
	_, _ = rand.NewChaCha8([32]byte{byte(depth)}).Read(bytes)
	for at := 0; at < len(bytes); at += f.size {
		for _, half := range f.halves {
			bytes[at+half+1] &= 0x87
		}
	}
	return ebb.FromSlice(w.cpu, bytes, rows, count*f.size), count * f.values
}

func (w *comparison) blockMatMul(f ebb.BlockFormat, rows, depth, cols int) {
	w.Helper()
	blocks, depth := w.blocks(f, cols, depth)
	// One level that was rounded otherwise than on the CPU would be far outside this tolerance.
	w.compare(fmt.Sprint(f, rows, depth, cols), withinFraction(4e-6), func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		return s.BlockMatMul(in[0], in[1], f)
	}, w.cpu.Uniform(w.g, ebb.Float32, -1, 2, rows, depth), blocks)
}

func TestDecodeBlocksInAnyLayout(t *testing.T) {
	w := newComparison(t)
	for _, f := range blockFormats {
		blocks, _ := w.blocks(f.format, 6, 600)
		for what, view := range map[string]func(s ebb.Scope, b ebb.Tensor) ebb.Tensor{
			"dense":      func(_ ebb.Scope, b ebb.Tensor) ebb.Tensor { return b },
			"later rows": func(s ebb.Scope, b ebb.Tensor) ebb.Tensor { return s.Slice(b, 0, 1, 6) },
			"gaps":       func(s ebb.Scope, b ebb.Tensor) ebb.Tensor { return s.Slice(b, 1, 0, f.size) },
			"permuted":   func(s ebb.Scope, b ebb.Tensor) ebb.Tensor { return s.SwapAxes(s.Reshape(b, 2, 3, -1), 0, 1) },
			"by columns": func(s ebb.Scope, b ebb.Tensor) ebb.Tensor { return s.Transpose(s.Contiguous(s.Transpose(b))) },
		} {
			w.compare(f.format.String()+" "+what, anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				return s.DecodeBlocks(view(s, in[0]), f.format)
			}, blocks)
		}
	}
}

// awkwardRows returns rows of 32 with ties, extremes of either sign, zeros, and very large and small values.
func (w *comparison) awkwardRows() ebb.Tensor {
	c := w.cpu
	halves := c.Scale(c.Cast(c.RandInt(w.g, ebb.Int32, -254, 255, 50, 31), ebb.Float32), 0.5)
	return c.Concat(0, c.Uniform(w.g, ebb.Float32, -3, 3, 2000, 32), w.whole(ebb.Float32, 50, 32), c.Pad(halves, 1, 1, 0, 127),
		c.Zeros(ebb.Float32, 1, 32), c.Uniform(w.g, ebb.Float32, -1e-4, 1e-4, 9, 32), c.Uniform(w.g, ebb.Float32, -1e5, 1e5, 9, 32))
}

func TestEncodeBlocksGivesTheSameBytes(t *testing.T) {
	w := newComparison(t)
	for _, f := range []ebb.BlockFormat{ebb.Q8_0, ebb.Q4_0} {
		w.compare(f.String(), anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.EncodeBlocks(in[0], f) }, w.awkwardRows())
		w.compare("NaN in "+f.String(), anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.DecodeBlocks(s.EncodeBlocks(s.Slice(in[0], 1, 1, 65), f), f)
		}, w.cpu.Pad(w.whole(ebb.Float32, 2, 60), 1, 0, 5, math.NaN()))
	}
}

func TestBlockMatMulOfEachFormat(t *testing.T) {
	w := newComparison(t)
	for _, f := range blockFormats {
		w.blockMatMul(f.format, 1, 1100, 37)
		w.blockMatMul(f.format, 19, 600, 70) // in parts
	}
}

func TestBlockMatMulOfEachShape(t *testing.T) {
	withEachTiling(t, func(w *comparison) {
		for _, size := range [][3]int{{1, 70_000, 6}, {2, 64, 70}, {7, 1100, 20}, {70, 150, 67}, {250, 32, 4090}} {
			w.blockMatMul(ebb.Q4_0, size[0], size[1], size[2])
		}
		w.compare("empty", anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.BlockMatMul(in[0], in[1], ebb.Q4_0) },
			w.cpu.Zeros(ebb.Float32, 2, 0), w.cpu.Zeros(ebb.Uint8, 5, 0))
	})
}

func TestBlockMatMulRoundsAsTheCPUDoes(t *testing.T) {
	w := newComparison(t)
	c := w.cpu
	x := c.Concat(0, w.awkwardRows(), c.Pad(c.Ones(ebb.Float32, 1, 31), 1, 1, 0, math.NaN()))
	// These weights pick out each rounded value.
	w.compare("identity", anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.BlockMatMul(in[0], in[1], ebb.Q4_0) },
		x, c.EncodeBlocks(c.Eye(ebb.Float32, 32), ebb.Q4_0))
}

func TestProductsWithoutIntegerDotProducts(t *testing.T) {
	w := newComparison(t)
	w.features.IntegerDotProduct = false
	w.blockMatMul(ebb.Q6_K, 1, 1100, 37)
	w.blockMatMul(ebb.Q8_0, 19, 100, 70)
	w.integerMatMul(w.bytes(ebb.Int8, 9, 70), w.bytes(ebb.Uint8, 70, 40), ebb.IntegerOptions{})
}

func (w *comparison) bytes(dt ebb.DType, shape ...int) ebb.Tensor {
	return w.cpu.Cast(w.cpu.RandInt(w.g, ebb.Int32, 0, 256, shape...), dt)
}

func TestPackMatrixAndPackedMatMul(t *testing.T) {
	withEachTiling(t, func(w *comparison) {
		for _, size := range [][3]int{{1, 133, 70}, {67, 45, 131}, {20, 9, 3}, {2, 0, 3}} {
			for _, weight := range []ebb.Tensor{w.whole(ebb.Float32, size[2], size[1]), w.bytes(ebb.Int8, size[2], size[1]), w.bytes(ebb.Uint8, size[2], size[1])} {
				w.compare(fmt.Sprint("panels of ", weight.DType(), size), anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
					return s.PackMatrix(s.Transpose(in[0])).Panels
				}, weight)
			}
			w.compare(fmt.Sprint(size), anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				weight := s.PackMatrix(in[1])
				return s.Stack(0, s.PackedMatMul(in[0], weight, ebb.Tensor{}), s.PackedMatMul(in[0], weight, in[2]))
			}, w.whole(ebb.Float32, size[0], size[1]), w.whole(ebb.Float32, size[1], size[2]), w.whole(ebb.Float32, size[2]))
		}
	})
}

func (w *comparison) integerMatMul(x, weight ebb.Tensor, opts ebb.IntegerOptions) {
	w.Helper()
	w.compare(fmt.Sprint(x.DType(), x.Shape(), weight.DType(), weight.Shape()), anyZero, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		moved := opts
		for _, factor := range []*ebb.Tensor{&moved.XScale, &moved.XZero, &moved.WScale, &moved.WZero, &moved.Bias} {
			if *factor != (ebb.Tensor{}) {
				*factor = s.Transfer(*factor)
			}
		}
		return s.IntegerMatMul(in[0], s.PackMatrix(in[1]), moved)
	}, x, weight)
}

func TestIntegerMatMulGivesTheSameBits(t *testing.T) {
	type options = ebb.IntegerOptions
	withEachTiling(t, func(w *comparison) {
		floats := func(low, high float64, shape ...int) ebb.Tensor {
			return w.cpu.Uniform(w.g, ebb.Float32, low, high, shape...)
		}
		for _, size := range [][3]int{{70, 131, 67}, {3, 4101, 21}, {2, 0, 3}} { // the second is in parts
			rows, depth, cols := size[0], size[1], size[2]
			for _, dt := range []ebb.DType{ebb.Int8, ebb.Uint8} {
				x, levels, weight := floats(-1, 3, rows, depth), w.bytes(dt, rows, depth), w.bytes(dt, depth, cols)
				w.integerMatMul(levels, weight, options{})
				w.integerMatMul(levels, weight, options{XZero: w.bytes(dt, rows), WZero: w.bytes(dt, cols)})
				w.integerMatMul(levels, weight, options{XScale: floats(0, 1, rows), WScale: floats(0, 1), WZero: w.bytes(dt), Bias: floats(-1, 1)})
				w.integerMatMul(x, weight, options{WScale: floats(0, 1, cols), Bias: floats(-1, 1, cols)})
				w.integerMatMul(x, weight, options{WScale: floats(0, 1, cols), WholeTensor: true})
				w.integerMatMul(x, weight, options{XScale: floats(0.01, 0.02), XZero: w.bytes(dt), WScale: floats(0, 1)})
				w.integerMatMul(x, weight, options{XScale: floats(0.01, 0.02, rows), WScale: floats(0, 1)})
			}
		}
		spoiled := w.cpu.Concat(0, w.awkwardRows(), w.cpu.Pad(floats(0, 1, 1, 31), 1, 1, 0, math.NaN()))
		w.integerMatMul(spoiled, w.bytes(ebb.Int8, 32, 5), options{WScale: floats(0, 1)})
		w.integerMatMul(w.bytes(ebb.Uint8, 2, 70_001), w.bytes(ebb.Uint8, 70_001, 3), options{})
		w.integerMatMul(w.bytes(ebb.Uint8, 1400, 5), w.bytes(ebb.Int8, 5, 1530), options{}) // in the largest tiles
	})
}
