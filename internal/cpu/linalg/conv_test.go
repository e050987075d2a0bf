package linalg

import (
	"bytes"
	"testing"

	"github.com/ebbml/ebb/internal/op"
)

// eachProduct calls f with the row-major positions of the three elements in each product of
// a convolution, by its definition.
func eachProduct(c *op.Call, f func(result, pixel, weight int)) {
	x, w, y, args := c.In[0].Shape, c.In[1].Shape, c.Out[0].Shape, c.Args.Conv()
	pixelAt := func(axis, window, tap int) int {
		return window*int(args.Stride[axis]) + tap*int(args.Dilation[axis]) - int(args.Padding[axis])
	}
	for i := range c.Out[0].Len() {
		image, filter := i/(y[1]*y[2]*y[3]), i/(y[2]*y[3])%y[1]
		first := image*x[1] + filter/(y[1]/args.Groups)*w[1]
		for tap := range w[2] * w[3] {
			row, col := pixelAt(0, i/y[3]%y[2], tap/w[3]), pixelAt(1, i%y[3], tap%w[3])
			for ch := 0; ch < w[1] && row >= 0 && row < x[2] && col >= 0 && col < x[3]; ch++ {
				f(i, ((first+ch)*x[2]+row)*x[3]+col, (filter*w[1]+ch)*w[2]*w[3]+tap)
			}
		}
	}
}

// randomConv returns a convolution of a kind: 0 for a depthwise kernel, 1 for a long sequence, 2 for
// a stride of 1, 3 for any, and 4 for a single pixel.
func (f *fixture) randomConv(dtype op.DType, kind int) *op.Call {
	between := func(low, high int) int { return low + f.random.IntN(high-low+1) }
	args, channels, filters := op.ConvArgs{Groups: between(1, 3)}, between(1, 4), between(1, 14)
	size, length := [2]int{between(1, 4), between(1, 4)}, [2]int{between(1, 20), between(1, 40)}
	for i := range size {
		args.Stride[i], args.Dilation[i] = uint16(between(1, 3)), uint16(between(1, 3))
	}
	switch kind {
	case 0:
		k, stride := 1+2*between(1, 3), uint16(between(1, 2))
		args.Stride, args.Dilation, args.Groups = [2]uint16{stride, stride}, [2]uint16{1, 1}, between(2, 5)
		size, channels, filters, length[0] = [2]int{k, k}, 1, 1, between(10, 30)
	case 1:
		size[0], length, args.Groups, args.Dilation[1] = 1, [2]int{1, between(1000, 5000)}, 1, uint16(between(1, 40))
		if between(0, 1) == 0 {
			size[1], args.Stride[1], args.Dilation[1], args.Groups = between(4, 20), uint16(between(3, 8)), 1, between(1, 2)
		}
	case 2:
		args.Stride = [2]uint16{1, 1}
	case 4:
		size, length, args.Groups, channels, filters = [2]int{1, 1}, [2]int{1, 1}, 1, between(1, 300), between(1, 300)
	}
	for i := range size {
		span := (size[i]-1)*int(args.Dilation[i]) + 1
		before, after := between(0, span), between(-1, span)
		if kind == 1 && i == 0 || kind == 4 {
			before, after = 0, 0
		}
		args.Padding[i], args.Extra[i], length[i] = uint16(before), int32(after-before), max(length[i], span-before-after)
	}
	layout := []order{rowMajor, rowMajor, paddedRows, scattered}[between(0, 3)]
	return f.call(op.Conv2D, op.Pack(args), f.array(dtype, layoutOf(layout, between(1, 2), args.Groups*channels, length[0], length[1])),
		f.array(dtype, layoutOf(rowMajor, args.Groups*filters, channels, size[0], size[1])), f.array(dtype, layoutOf(rowMajor, args.Groups*filters)))
}

func TestConvolutionAndItsGradientsAgreeWithTheDefinition(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		for i := range 176 {
			f.atStart = i%3 == 0
			dtype := []op.DType{op.Float32, op.Float32, op.Float32, op.Float32, op.Float64}[i%5]
			c := f.randomConv(dtype, []int{0, 2, 0, 3, 0, 2, 1, 3, 4, 1, 3}[i%11])
			g := f.array(dtype, c.Out[0].Layout)
			ofX, ofW := f.call(op.Conv2DInputGradient, c.Args, g, c.In[1]), f.call(op.Conv2DWeightGradient, c.Args, g, c.In[0])
			ofX.Out[0], ofW.Out[0] = op.Array{DType: dtype, Layout: layoutOf(rowMajor, c.In[0].Dims()...)}, c.In[1]

			x, w, bias, gs := values[float64](&c.In[0]), values[float64](&c.In[1]), values[float64](&c.In[2]), values[float64](&g)
			y, dx, dw := make([]float64, len(gs)), make([]float64, len(x)), make([]float64, len(w))
			for j := range y {
				y[j] = bias[j/(g.Shape[2]*g.Shape[3])%len(bias)]
			}
			eachProduct(c, func(result, pixel, weight int) {
				y[result] += x[pixel] * w[weight]
				dx[pixel] += gs[result] * w[weight]
				dw[weight] += gs[result] * x[pixel]
			})
			for j, call := range []*op.Call{c, ofX, ofW} {
				useThreads(t, 1)
				alone := f.run(call)
				f.expect(call, [][]float64{y, dx, dw}[j], []float64{200, 200, 20000}[j])
				if useThreads(t, 3); !bytes.Equal(f.run(call), alone) {
					t.Errorf("%s: differs with 3 threads", describe(call))
				}
			}
			f.free()
		}
	})
}
