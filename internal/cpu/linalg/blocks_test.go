package linalg

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

func eachBlockFormat(t *testing.T, test func(*testing.T, *fixture, op.BlockFormat)) {
	eachLevel(t, func(t *testing.T) {
		for format := op.Q8_0; format < op.NumBlockFormats; format++ {
			t.Run(format.String(), func(t *testing.T) { test(t, newFixture(t), format) })
		}
	})
}

// halvesAt lists the offsets of the Float16 numbers in a block.
var halvesAt = [op.NumBlockFormats][]int{op.Q8_0: {0}, op.Q4_0: {0}, op.Q5_0: {0}, op.Q4_K: {0, 2}, op.Q5_K: {0, 2}, op.Q6_K: {208}}

func byteAt(w *op.Array, i, j int) *byte {
	return (*byte)(unsafe.Add(w.Data, i*w.Strides[0]+j*w.Strides[1]))
}

// blockCall multiplies random rows by random blocks, whose scales are finite.
func (f *fixture) blockCall(format op.BlockFormat, o order, rows, depth, cols int) *op.Call {
	w := f.array(op.Uint8, layoutOf(o, cols, depth/format.Len()*format.Size()))
	for i := range cols {
		for j := 0; j < w.Shape[1]; j += format.Size() {
			for _, at := range halvesAt[format] {
				*byteAt(&w, i, j+at+1) &= 0x9f
			}
		}
	}
	return f.call(op.BlockMatMul, op.Pack(format), f.array(op.Float32, layoutOf(o, rows, depth)), w)
}

// expectBlockProduct compares the output with a float64 product of the rounded rows and the decoded weights.
func (f *fixture) expectBlockProduct(c *op.Call) {
	f.tb.Helper()
	format, w, depth := c.Args.BlockFormat(), &c.In[1], c.In[0].Shape[1]
	x, got := values[float64](&c.In[0]), values[float64](&c.Out[0])
	for i := 0; i < len(x); i += quant.SpanLen {
		span, peak := x[i:i+quant.SpanLen], 0.0
		for _, v := range span {
			peak = max(peak, math.Abs(v))
		}
		for k, v := range span {
			if peak > 1e-30 {
				span[k] = math.RoundToEven(float64(float32(v)*(127/float32(peak)))) * peak / 127
			}
		}
	}
	weights, block := make([]float32, depth), make([]byte, format.Size())
	for j := range w.Shape[0] {
		for b := range depth / format.Len() {
			for k := range block {
				block[k] = *byteAt(w, j, b*len(block)+k)
			}
			quant.Decode(format, weights[b*format.Len():], block)
		}
		for i := range c.In[0].Shape[0] {
			var want, size float64
			for k, weight := range weights {
				want, size = want+x[i*depth+k]*float64(weight), size+math.Abs(float64(weight))
			}
			if v := got[i*w.Shape[0]+j]; !(math.Abs(v-want) <= size*0x1p-21) {
				f.tb.Fatalf("%s: element %d, %d is %v, want %v", describe(c), i, j, v, want)
			}
		}
	}
}

func TestBlockMatMulAtEveryEdge(t *testing.T) {
	useThreads(t, 3)
	eachBlockFormat(t, func(_ *testing.T, f *fixture, format op.BlockFormat) {
		one := format.Len()
		shapes := [][3]int{{2, 0, 3}, {1, one, 1}, {3, 512 + one, 37}, {11, stagedDepth + one, 19}, {maxBandRows + 3, one, 17}}
		for rows := 1; rows <= 8; rows++ {
			shapes = append(shapes, [3]int{rows, 2 * one, 32})
		}
		for i, s := range shapes {
			f.skew = i % 3
			c := f.blockCall(format, rowMajor, s[0], s[1], s[2])
			f.run(c)
			f.expectBlockProduct(c)
		}
		c := f.blockCall(format, columnMajor, 9, 2*one, 21)
		f.run(c)
		f.expectBlockProduct(c)
	})
}

// The largest levels would overflow 16-bit sums that were carried too far.
func TestBlockMatMulOfExtremeValues(t *testing.T) {
	eachBlockFormat(t, func(t *testing.T, f *fixture, format op.BlockFormat) {
		c := f.blockCall(format, rowMajor, 4, 256, 16)
		w, x := &c.In[1], unsafe.Slice((*float32)(c.In[0].Data), 4*256)
		for i := range 16 {
			for j := range w.Shape[1] {
				*byteAt(w, i, j) = []byte{0xff, 0x80, 0x7f, 0}[i%4]
			}
			for j := 0; j < w.Shape[1]; j += format.Size() {
				for _, at := range halvesAt[format] {
					*byteAt(w, i, j+at+1) = 0x10
				}
			}
		}
		for i := range x {
			x[i] = []float32{1, -1, 0, 1e-42}[i/256]
		}
		f.run(c)
		f.expectBlockProduct(c)

		x[37], x[256+255] = float32(math.NaN()), float32(math.Inf(-1))
		f.run(c)
		for i, v := range values[float64](&c.Out[0]) {
			if spoiled := math.IsNaN(v) || math.IsInf(v, 0); spoiled != (i < 32) {
				t.Fatalf("with NaN and Inf in the first two rows, element %d is %v", i, v)
			}
		}
	})
}

func TestBlockMatMulGivesARowTheSameBitsAloneAndAmongOthers(t *testing.T) {
	eachBlockFormat(t, func(t *testing.T, f *fixture, format op.BlockFormat) {
		const rows, depth, cols = 21, stagedDepth + 256, 35
		useThreads(t, 3)
		c := f.blockCall(format, rowMajor, rows, depth, cols)
		together := f.run(c)
		useThreads(t, 1)
		for _, i := range []int{0, 7, 20} {
			x := c.In[0]
			x.Data, x.Shape[0] = unsafe.Add(x.Data, 4*i*depth), 1
			if !bytes.Equal(f.run(f.call(op.BlockMatMul, c.Args, x, c.In[1])), together[4*i*cols:][:4*cols]) {
				t.Errorf("row %d differs", i)
			}
		}
	})
}

func TestBlocksDoNotAllocate(t *testing.T) {
	useThreads(t, 2)
	eachBlockFormat(t, func(t *testing.T, f *fixture, format op.BlockFormat) {
		product := f.blockCall(format, rowMajor, 9, 512, 35)
		for _, c := range []*op.Call{
			product, f.blockCall(format, columnMajor, 1, 256, 3),
			f.call(op.DecodeBlocks, product.Args, product.In[1]), f.call(op.EncodeBlocks, op.Pack(op.Q4_0), product.In[0]),
		} {
			f.place(c)
			c.Host = f.steadyHost(1)
			if n := testalloc.PerRun(8, func() { _ = runCall(c) }); n != 0 {
				t.Errorf("%s: %v allocations", describe(c), n)
			}
		}
	})
}

func TestBlockMatMulReportsTheHostsErrors(t *testing.T) {
	f := newFixture(t)
	c := f.blockCall(op.Q4_0, rowMajor, 9, 512, 35)
	f.place(c)
	f.failAt.Store(f.polls.Load() + 1)
	if err := runCall(c); !errors.Is(err, errCancelled) {
		t.Errorf("cancelled: got %v", err)
	}
	f.refuse = errors.New("no memory")
	if err := runCall(c); !errors.Is(err, f.refuse) {
		t.Errorf("refused: got %v", err)
	}
}

// Each product reads other weights, as the layers of a model do, so that they come from memory.
func BenchmarkBlockMatMul(b *testing.B) {
	const modelBytes = 256 << 20
	model := make([]byte, modelBytes)
	for i := range model {
		model[i] = byte(i*i>>5) & 0x1f
	}
	for _, set := range isa.Available()[min(1, len(isa.Available())-1):] {
		for format := op.Q8_0; format < op.NumBlockFormats; format++ {
			for _, s := range [][3]int{{1, 960, 2560}, {8, 960, 2560}, {256, 960, 2560}, {1, 2048, 8192}, {8, 2048, 8192}, {256, 2048, 8192}, {256, 8192, 2048}} {
				rows, depth, cols := s[0], s[1], s[2]
				if depth%format.Len() != 0 {
					continue
				}
				b.Run(fmt.Sprintf("%v/%v/%dx%dx%d", set, format, rows, depth, cols), func(b *testing.B) {
					defer isa.Use(set)()
					f := newFixture(b)
					w := op.Array{DType: op.Uint8, Layout: layoutOf(rowMajor, cols, depth/format.Len()*format.Size())}
					c := f.call(op.BlockMatMul, op.Pack(format), f.array(op.Float32, layoutOf(rowMajor, rows, depth)), w)
					f.place(c)
					c.Host = f.steadyHost(8)
					var times []time.Duration
					for i := 0; b.Loop(); i++ {
						c.In[1].Data = unsafe.Pointer(&model[i%(modelBytes/w.Len())*w.Len()])
						start := time.Now()
						_ = runCall(c)
						times = append(times, time.Since(start))
					}
					// Other work on the machine hardly moves the first quartile.
					slices.Sort(times)
					quartile := float64(times[len(times)/4])
					b.ReportMetric(float64(w.Len())/quartile, "GB/s")
					b.ReportMetric(2*float64(rows*depth*cols)/quartile, "GOP/s")
				})
			}
		}
	}
}
