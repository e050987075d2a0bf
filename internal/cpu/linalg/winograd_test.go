package linalg

import (
	"bytes"
	"math"
	"testing"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

// patchCall returns a convolution that takes Winograd's method.
func (f *fixture) patchCall(o order, padding, batch, channels, height, width, filters int, biased bool) *op.Call {
	pad, one := uint16(padding), [2]uint16{1, 1}
	args := op.Pack(op.ConvArgs{Groups: 1, Window: op.Window{Stride: one, Padding: [2]uint16{pad, pad}, Dilation: one}})
	in := []op.Array{
		f.array(op.Float32, layoutOf(o, batch, channels, height, width)),
		f.array(op.Float32, layoutOf(o%2, filters, channels, 3, 3)),
	}
	if biased {
		in = append(in, f.array(op.Float32, layoutOf(o, filters)))
	}
	c := f.call(op.Conv2D, args, in...)
	var probe conv
	if probe.set(c, &c.In[0], &c.In[1], &c.Out[0]); !probe.suitsWinograd() {
		f.tb.Fatalf("%s: takes windows", describe(c))
	}
	return c
}

// slideWindows computes a patchCall by its definition.
func slideWindows(c *op.Call) []float64 {
	x, weight, shape := values[float64](&c.In[0]), values[float64](&c.In[1]), c.Out[0].Shape
	bias, want := make([]float64, shape[1]), make([]float64, c.Out[0].Len())
	if len(c.In) > 2 {
		bias = values[float64](&c.In[2])
	}
	for i := range want {
		want[i] = bias[i/(shape[2]*shape[3])%shape[1]]
	}
	eachProduct(c, func(result, pixel, tap int) { want[result] += x[pixel] * weight[tap] })
	return want
}

func TestWinogradAgreesWithTheDefinitionOnAnyThreads(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		// Padding, batch, channels, height, width and filters. They reach partial patches,
		// bands of padding alone, uneven layers, blocks that split a line, and two rounds.
		for i, s := range [][6]int{
			{1, 1, 32, 12, 12, 32}, {0, 3, 48, 9, 17, 32}, {7, 1, 32, 3, 6, 48}, {1, 2, 144, 7, 7, 32},
			{1, 1, 32, 8, 283, 32}, {1, 5, 272, 14, 15, 32},
		} {
			f.atStart = i%2 == 0
			c := f.patchCall(order(i%5), s[0], s[1], s[2], s[3], s[4], s[5], i%3 > 0)
			useThreads(t, 1)
			alone := f.run(c)
			// Results are about the root of the channels in size.
			f.expect(c, slideWindows(c), 300*math.Sqrt(float64(s[2])))
			for _, threads := range []int{2, 9} {
				if useThreads(t, threads); !bytes.Equal(f.run(c), alone) {
					t.Errorf("%s: differs with %d threads", describe(c), threads)
				}
			}
			f.free()
		}
	})
}

func TestWinogradKeepsNaNAndInfInTheirWindows(t *testing.T) {
	useThreads(t, 2)
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.patchCall(rowMajor, 1, 2, 32, 15, 19, 32, true)
		pixels := addresses(&c.In[0])
		setFloat(op.Float32, pixels[3*19+4], math.Inf(-1))
		setFloat(op.Float32, pixels[len(pixels)-1], math.NaN())
		f.run(c)
		f.expect(c, slideWindows(c), 1000)
	})
}

func TestWinogradDoesNotAllocate(t *testing.T) {
	useThreads(t, 2)
	eachLevel(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.patchCall(rowMajor, 1, 1, 32, 12, 12, 32, false)
		f.place(c)
		c.Host = f.steadyHost(2)
		if n := testalloc.PerRun(16, func() { _ = runCall(c) }); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}
