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
func (p *productTest) blocks(format ebb.BlockFormat, rows, depth int) (ebb.Tensor, int) {
	f := blockFormats[format-ebb.Q8_0]
	count := (depth+f.values-1)/f.values | 1
	bytes := make([]uint8, rows*count*f.size)
	_, _ = rand.NewChaCha8([32]byte{byte(depth)}).Read(bytes)
	for at := 0; at < len(bytes); at += f.size {
		for _, half := range f.halves {
			bytes[at+half+1] &= 0x87
		}
	}
	return ebb.FromSlice(p.cpu, bytes, rows, count*f.size), count * f.values
}

func (p *productTest) blockMatMul(f ebb.BlockFormat, rows, depth, cols int) {
	p.Helper()
	blocks, depth := p.blocks(f, cols, depth)
	// One level that was rounded otherwise than on the CPU would be far outside this tolerance.
	p.compare(fmt.Sprint(f, rows, depth, cols), 4e-6, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		return s.BlockMatMul(in[0], in[1], f)
	}, p.cpu.Uniform(p.g, ebb.Float32, -1, 2, rows, depth), blocks)
}

func TestDecodeBlocksInAnyLayout(t *testing.T) {
	p := newProductTest(t, false)
	for _, f := range blockFormats {
		blocks, _ := p.blocks(f.format, 6, 600)
		for what, view := range map[string]func(s ebb.Scope, b ebb.Tensor) ebb.Tensor{
			"dense":      func(_ ebb.Scope, b ebb.Tensor) ebb.Tensor { return b },
			"later rows": func(s ebb.Scope, b ebb.Tensor) ebb.Tensor { return s.Slice(b, 0, 1, 6) },
			"gaps":       func(s ebb.Scope, b ebb.Tensor) ebb.Tensor { return s.Slice(b, 1, 0, f.size) },
			"permuted":   func(s ebb.Scope, b ebb.Tensor) ebb.Tensor { return s.SwapAxes(s.Reshape(b, 2, 3, -1), 0, 1) },
			"by columns": func(s ebb.Scope, b ebb.Tensor) ebb.Tensor { return s.Transpose(s.Contiguous(s.Transpose(b))) },
		} {
			p.compare(f.format.String()+" "+what, 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				return s.DecodeBlocks(view(s, in[0]), f.format)
			}, blocks)
		}
	}
}

// awkwardRows returns rows of 32 with ties, extremes of either sign, zeros, and very large and small values.
func (p *productTest) awkwardRows() ebb.Tensor {
	c := p.cpu
	halves := c.Scale(c.Cast(c.RandInt(p.g, ebb.Int32, -254, 255, 50, 31), ebb.Float32), 0.5)
	return c.Concat(0, c.Uniform(p.g, ebb.Float32, -3, 3, 2000, 32), p.whole(ebb.Float32, 50, 32), c.Pad(halves, 1, 1, 0, 127),
		c.Zeros(ebb.Float32, 1, 32), c.Uniform(p.g, ebb.Float32, -1e-4, 1e-4, 9, 32), c.Uniform(p.g, ebb.Float32, -1e5, 1e5, 9, 32))
}

func TestEncodeBlocksGivesTheSameBytes(t *testing.T) {
	p := newProductTest(t, false)
	for _, f := range []ebb.BlockFormat{ebb.Q8_0, ebb.Q4_0} {
		p.compare(f.String(), 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.EncodeBlocks(in[0], f) }, p.awkwardRows())
		p.compare("NaN in "+f.String(), 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
			return s.DecodeBlocks(s.EncodeBlocks(s.Slice(in[0], 1, 1, 65), f), f)
		}, p.cpu.Pad(p.whole(ebb.Float32, 2, 60), 1, 0, 5, math.NaN()))
	}
}

func TestBlockMatMulOfEachFormat(t *testing.T) {
	p := newProductTest(t, false)
	for _, f := range blockFormats {
		p.blockMatMul(f.format, 1, 1100, 37)
		p.blockMatMul(f.format, 19, 600, 70) // in parts
	}
}

func TestBlockMatMulOfEachShape(t *testing.T) {
	withEachTiling(t, func(p *productTest) {
		for _, size := range [][3]int{{1, 70_000, 6}, {2, 64, 70}, {7, 1100, 20}, {70, 150, 67}, {250, 32, 4090}} {
			p.blockMatMul(ebb.Q4_0, size[0], size[1], size[2])
		}
		p.compare("empty", 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.BlockMatMul(in[0], in[1], ebb.Q4_0) },
			p.cpu.Zeros(ebb.Float32, 2, 0), p.cpu.Zeros(ebb.Uint8, 5, 0))
	})
}

func TestBlockMatMulRoundsAsTheCPUDoes(t *testing.T) {
	p := newProductTest(t, false)
	c := p.cpu
	x := c.Concat(0, p.awkwardRows(), c.Pad(c.Ones(ebb.Float32, 1, 31), 1, 1, 0, math.NaN()))
	// These weights pick out each rounded value.
	p.compare("identity", 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor { return s.BlockMatMul(in[0], in[1], ebb.Q4_0) },
		x, c.EncodeBlocks(c.Eye(ebb.Float32, 32), ebb.Q4_0))
}

func TestProductsWithoutIntegerDotProducts(t *testing.T) {
	p := newProductTest(t, false)
	p.features.IntegerDotProduct = false
	p.blockMatMul(ebb.Q6_K, 1, 1100, 37)
	p.blockMatMul(ebb.Q8_0, 19, 100, 70)
	p.integerMatMul(p.bytes(ebb.Int8, 9, 70), p.bytes(ebb.Uint8, 70, 40), ebb.IntegerOptions{})
}

func (p *productTest) bytes(dt ebb.DType, shape ...int) ebb.Tensor {
	return p.cpu.Cast(p.cpu.RandInt(p.g, ebb.Int32, 0, 256, shape...), dt)
}

func TestPackMatrixAndPackedMatMul(t *testing.T) {
	withEachTiling(t, func(p *productTest) {
		for _, size := range [][3]int{{1, 133, 70}, {67, 45, 131}, {20, 9, 3}, {2, 0, 3}} {
			for _, w := range []ebb.Tensor{p.whole(ebb.Float32, size[2], size[1]), p.bytes(ebb.Int8, size[2], size[1]), p.bytes(ebb.Uint8, size[2], size[1])} {
				p.compare(fmt.Sprint("panels of ", w.DType(), size), 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
					return s.PackMatrix(s.Transpose(in[0])).Panels
				}, w)
			}
			p.compare(fmt.Sprint(size), 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
				w := s.PackMatrix(in[1])
				return s.Stack(0, s.PackedMatMul(in[0], w, ebb.Tensor{}), s.PackedMatMul(in[0], w, in[2]))
			}, p.whole(ebb.Float32, size[0], size[1]), p.whole(ebb.Float32, size[1], size[2]), p.whole(ebb.Float32, size[2]))
		}
	})
}

func (p *productTest) integerMatMul(x, w ebb.Tensor, opts ebb.IntegerOptions) {
	p.Helper()
	p.compare(fmt.Sprint(x.DType(), x.Shape(), w.DType(), w.Shape()), 0, func(s ebb.Scope, in []ebb.Tensor) ebb.Tensor {
		moved := opts
		for _, factor := range []*ebb.Tensor{&moved.XScale, &moved.XZero, &moved.WScale, &moved.WZero, &moved.Bias} {
			if *factor != (ebb.Tensor{}) {
				*factor = s.Transfer(*factor)
			}
		}
		return s.IntegerMatMul(in[0], s.PackMatrix(in[1]), moved)
	}, x, w)
}

func TestIntegerMatMulGivesTheSameBits(t *testing.T) {
	type options = ebb.IntegerOptions
	withEachTiling(t, func(p *productTest) {
		floats := func(low, high float64, shape ...int) ebb.Tensor {
			return p.cpu.Uniform(p.g, ebb.Float32, low, high, shape...)
		}
		for _, size := range [][3]int{{70, 131, 67}, {3, 4101, 21}, {2, 0, 3}} { // the second is in parts
			rows, depth, cols := size[0], size[1], size[2]
			for _, dt := range []ebb.DType{ebb.Int8, ebb.Uint8} {
				x, levels, w := floats(-1, 3, rows, depth), p.bytes(dt, rows, depth), p.bytes(dt, depth, cols)
				p.integerMatMul(levels, w, options{})
				p.integerMatMul(levels, w, options{XZero: p.bytes(dt, rows), WZero: p.bytes(dt, cols)})
				p.integerMatMul(levels, w, options{XScale: floats(0, 1, rows), WScale: floats(0, 1), WZero: p.bytes(dt), Bias: floats(-1, 1)})
				p.integerMatMul(x, w, options{WScale: floats(0, 1, cols), Bias: floats(-1, 1, cols)})
				p.integerMatMul(x, w, options{WScale: floats(0, 1, cols), WholeTensor: true})
				p.integerMatMul(x, w, options{XScale: floats(0.01, 0.02), XZero: p.bytes(dt), WScale: floats(0, 1)})
				p.integerMatMul(x, w, options{XScale: floats(0.01, 0.02, rows), WScale: floats(0, 1)})
			}
		}
		spoiled := p.cpu.Concat(0, p.awkwardRows(), p.cpu.Pad(floats(0, 1, 1, 31), 1, 1, 0, math.NaN()))
		p.integerMatMul(spoiled, p.bytes(ebb.Int8, 32, 5), options{WScale: floats(0, 1)})
		p.integerMatMul(p.bytes(ebb.Uint8, 2, 70_001), p.bytes(ebb.Uint8, 70_001, 3), options{})
		p.integerMatMul(p.bytes(ebb.Uint8, 1400, 5), p.bytes(ebb.Int8, 5, 1530), options{}) // in the largest tiles
	})
}
