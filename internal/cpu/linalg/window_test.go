package linalg

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// The root package checks values against PyTorch, at the best level. These tests hold
// the levels to each other, in memory that faults past either end.

// A convShape has square windows, padded by half their size.
type convShape struct{ batch, channels, height, width, filters, size, stride int }

// windowCalls returns a convolution, both poolings, and all their gradients.
func (f *fixture) windowCalls(dtype op.DType, s convShape) []*op.Call {
	array := func(shape ...int) op.Array { return f.array(dtype, layoutOf(rowMajor, shape...)) }
	pair := func(v int) [2]uint16 { return [2]uint16{uint16(v), uint16(v)} }
	window := op.Window{Size: pair(s.size), Stride: pair(s.stride), Padding: pair(s.size / 2), Dilation: pair(1)}
	convArgs, poolArgs := op.Pack(op.ConvArgs{Window: window, Groups: 1}), op.Pack(window)
	gradient := func(code op.Code, args op.Args, of op.Array, in ...op.Array) *op.Call {
		c := f.call(code, args, in...)
		c.Out[0] = of
		return c
	}
	x, weight := array(s.batch, s.channels, s.height, s.width), array(s.filters, s.channels, s.size, s.size)
	conv, pool := f.call(op.Conv2D, convArgs, x, weight, array(s.filters)), f.call(op.MaxPool2D, poolArgs, x)
	g, pooledG := array(conv.Out[0].Dims()...), array(pool.Out[0].Dims()...)
	return []*op.Call{
		conv, gradient(op.Conv2DInputGradient, convArgs, x, g, weight), gradient(op.Conv2DWeightGradient, convArgs, weight, g, x),
		pool, gradient(op.MaxPool2DGradient, poolArgs, x, pooledG, x),
		f.call(op.AvgPool2D, poolArgs, x), gradient(op.AvgPool2DGradient, poolArgs, x, pooledG),
	}
}

func TestWindowsAgreeWithTheGoKernels(t *testing.T) {
	shapes := []convShape{{1, 70, 7, 7, 13, 3, 1}, {1, 80, 14, 14, 7, 1, 1}, {2, 66, 14, 14, 50, 1, 2}}
	for width := 1; width < 70; width += stride() {
		shapes = append(shapes, convShape{2, 1 + width%6, 3, width, 5, 3, 1}, convShape{2, 1 + width%6, 3, width, 5, 3, 2})
	}
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for i, s := range shapes {
			f.atStart = i%3 == 0
			for _, c := range append(f.windowCalls(op.Float32, s), f.windowCalls(op.Float64, s)...) {
				restore := isa.Use(isa.None)
				f.run(c)
				want := values[float64](&c.Out[0])
				restore()
				f.run(c)
				f.expect(c, want, 1000)
			}
			f.free()
		}
	})
}

func TestWindowsDoNotDependOnThreads(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for _, s := range []convShape{{1, 70, 14, 14, 30, 3, 1}, {9, 8, 15, 15, 20, 3, 2}, {2, 3, 40, 40, 8, 5, 1}} {
			for _, c := range f.windowCalls(op.Float32, s) {
				useThreads(t, 1)
				want := f.run(c)
				for _, threads := range []int{2, 7} {
					if useThreads(t, threads); !bytes.Equal(f.run(c), want) {
						t.Errorf("%s: differs with %d threads", describe(c), threads)
					}
				}
			}
		}
	})
}

func TestWindowsReportTheHostsErrors(t *testing.T) {
	const threads = 2
	useThreads(t, threads)
	f := newFixture(t)
	for _, c := range f.windowCalls(op.Float32, convShape{4, 64, 40, 40, 64, 3, 1}) {
		f.place(c)
		f.workspace, f.refuse = 0, nil
		f.failAt.Store(f.polls.Load() + 3)
		if err := runCall(c); !errors.Is(err, errCancelled) {
			t.Errorf("%s: got %v when cancelled", describe(c), err)
		}
		if f.workspace > threads*maxWorkspace+maxPartialBytes || f.temp > 0 {
			t.Errorf("%s: borrowed %d and %d bytes", describe(c), f.workspace, f.temp)
		}
		if f.refuse = errors.New("no memory"); !errors.Is(runCall(c), f.refuse) {
			t.Errorf("%s: did not report that it had no scratch", describe(c))
		}
	}
}

// Names give channels, height, width, filters, the window's height and width, stride, dilation
// and groups. The shapes are from MobileNet, EfficientNet, ConvNeXt, HiFi-GAN, Whisper and wav2vec2.
func BenchmarkConvLayers(b *testing.B) {
	run := func(code op.Code, shapes ...[9]int) {
		for _, s := range shapes {
			f := newFixture(b)
			array := func(shape ...int) op.Array { return f.bulk(op.Float32, layoutOf(rowMajor, shape...)) }
			args := op.ConvArgs{Groups: s[8]}
			for i, size := range s[4:6] {
				args.Stride[i], args.Dilation[i], args.Padding[i] = uint16(s[6]), uint16(s[7]), uint16((size-1)*s[7]/2)
			}
			x, weight := array(1, s[0], s[1], s[2]), array(s[3], s[0]/s[8], s[4], s[5])
			c := f.call(op.Conv2D, op.Pack(args), x, weight, array(s[3]))
			flops := 2 * c.Out[0].Len() * weight.Len() / s[3]
			if code != op.Conv2D {
				c = f.call(code, c.Args, array(c.Out[0].Dims()...), weight)
				c.Out[0] = x
			}
			b.Run(fmt.Sprint(code, "/", s), func(b *testing.B) { f.measure(b, flops, 0, c) })
		}
	}
	run(op.Conv2D, [][9]int{
		{32, 112, 112, 32, 3, 3, 1, 1, 32}, {96, 112, 112, 96, 3, 3, 2, 1, 96}, {192, 28, 28, 192, 3, 3, 1, 1, 192},
		{576, 14, 14, 576, 3, 3, 1, 1, 576}, {960, 7, 7, 960, 3, 3, 1, 1, 960}, {144, 56, 56, 144, 5, 5, 2, 1, 144},
		{672, 14, 14, 672, 5, 5, 1, 1, 672}, {96, 56, 56, 96, 7, 7, 1, 1, 96}, {768, 7, 7, 768, 7, 7, 1, 1, 768},
		{3, 224, 224, 32, 3, 3, 2, 1, 1}, {3, 224, 224, 64, 7, 7, 2, 1, 1}, {128, 56, 56, 128, 3, 3, 2, 1, 1},
		{16, 64, 64, 16, 3, 3, 1, 1, 1}, {128, 56, 56, 128, 3, 3, 1, 1, 32},
		{32, 1, 40000, 32, 1, 7, 1, 12, 1}, {64, 1, 10000, 64, 1, 3, 1, 2, 1}, {128, 1, 1250, 128, 1, 5, 1, 6, 1},
		{32, 1, 40000, 1, 1, 7, 1, 1, 1}, {384, 1, 3000, 384, 1, 3, 2, 1, 1}, {768, 1, 250, 768, 1, 128, 1, 1, 16},
	}...)
	run(op.Conv2DInputGradient, [][9]int{
		{128, 1, 1248, 256, 1, 16, 8, 1, 1}, {64, 1, 10000, 128, 1, 16, 8, 1, 1}, {32, 1, 40000, 64, 1, 8, 4, 1, 1},
		{32, 64, 64, 64, 2, 2, 2, 1, 1}, {64, 64, 64, 64, 3, 3, 1, 1, 1},
	}...)
}

// Names give the fields of a convShape. The shapes are from ResNet-50, and from
// nets for digits.
func BenchmarkWindows(b *testing.B) {
	for _, s := range []convShape{
		{1, 3, 224, 224, 64, 7, 2}, {1, 64, 56, 56, 64, 3, 1}, {1, 64, 56, 56, 256, 1, 1}, {1, 256, 56, 56, 64, 1, 1},
		{1, 128, 28, 28, 128, 3, 1}, {1, 128, 28, 28, 512, 1, 1}, {1, 256, 14, 14, 256, 3, 1}, {1, 1024, 14, 14, 256, 1, 1},
		{1, 512, 7, 7, 512, 3, 1}, {1, 512, 7, 7, 2048, 1, 1},
		{64, 1, 8, 8, 16, 3, 1}, {64, 16, 8, 8, 32, 3, 1}, {64, 1, 28, 28, 16, 3, 1}, {64, 16, 28, 28, 32, 2, 2}, {64, 16, 14, 14, 32, 3, 1},
	} {
		f := newFixture(b)
		for _, c := range f.windowCalls(op.Float32, s) {
			flops := 2 * s.batch * s.channels * s.height * s.width * s.size * s.size / (s.stride * s.stride)
			if c.Op == op.Conv2D || c.Op == op.Conv2DInputGradient || c.Op == op.Conv2DWeightGradient {
				flops *= s.filters
			}
			b.Run(fmt.Sprint(c.Op, "/", s), func(b *testing.B) { f.measure(b, flops, 0, c) })
		}
	}
}
