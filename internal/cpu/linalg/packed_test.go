package linalg

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

// eachTileKernel is eachLevel, with the sets that lack their extensions too.
func eachTileKernel(t *testing.T, test func(t *testing.T, f *fixture)) {
	useThreads(t, 3)
	for _, set := range []isa.Features{isa.None, isa.AVX2, isa.VNNI, isa.NEON, isa.DotProduct} {
		if isa.Current().Has(set) {
			t.Run(fmt.Sprint(set, uint32(set)), func(t *testing.T) {
				defer isa.Use(set)()
				test(t, newFixture(t))
			})
		}
	}
}

func packedShapes() [][3]int {
	shapes := [][3]int{
		{2, 0, 3}, {1, 1, 1}, {3, 2*layerSteps + 3, 37}, {packedBandRows + 5, 35, 17}, {100, 70, 200}, {9, 130, 2*finishedCols + 83},
		{8, 9, 48},
	}
	for rows := 1; rows <= 7; rows++ {
		shapes = append(shapes, [3]int{rows, 64 + rows, 80})
	}
	return shapes
}

func (f *fixture) pack(w op.Array) op.Array {
	c := f.call(op.PackMatrix, op.Args{}, w)
	if c.Out[0].Len() > 0 {
		f.run(c)
	}
	return c.Out[0]
}

func TestPackedMatMulAddsItsBiasLast(t *testing.T) {
	eachTileKernel(t, func(t *testing.T, f *fixture) {
		for i, s := range [][3]int{{1, 3, 1}, {7, 0, 5}, {13, 600, 85}, {70, 9, 128}} {
			f.skew, f.atStart = i%3, false
			m, k, n := s[0], s[1], s[2]
			x, w, bias := f.array(op.Float32, layoutOf(rowMajor, m, k)), f.pack(f.array(op.Float32, layoutOf(rowMajor, k, n))), f.array(op.Float32, layoutOf(rowMajor, n))
			args := op.PackedArgs{Rows: k, Cols: n}
			plain := f.call(op.PackedMatMul, op.Pack(args), x, w)
			args.Input[op.Bias] = 2
			biased := f.call(op.PackedMatMul, op.Pack(args), x, w, bias)
			f.run(plain)
			f.run(biased)
			sums, terms := values[float64](&plain.Out[0]), values[float64](&bias)
			for at, got := range values[float64](&biased.Out[0]) {
				if want := float64(float32(sums[at] + terms[at%n])); got != want {
					t.Fatalf("%v: element %d is %v, want %v", s, at, got, want)
				}
			}
		}
	})
}

func TestPackedMatMulAtEveryEdge(t *testing.T) {
	eachTileKernel(t, func(t *testing.T, f *fixture) {
		for i, s := range packedShapes() {
			f.skew, f.atStart = i%3, i%2 == 1
			m, k, n := s[0], s[1], s[2]
			x, w := f.array(op.Float32, layoutOf(rowMajor, m, k)), f.array(op.Float32, layoutOf(order(i)%orders, k, n))
			c := f.call(op.PackedMatMul, op.Pack(op.PackedArgs{Rows: k, Cols: n}), x, f.pack(w))
			got := f.run(c)
			a, b, want := values[float64](&x), values[float64](&w), make([]float64, m*n)
			for at := range want {
				for p := range k {
					want[at] += a[at/n*k+p] * b[p*n+at%n]
				}
			}
			f.expect(c, want, float64(k))
			x.Shape[0] = 1
			if !bytes.Equal(f.run(f.call(c.Op, c.Args, x, c.In[1])), got[:4*n]) {
				t.Errorf("%s: the first row depends on the others", describe(c))
			}
		}
	})
}

// integerCall multiplies by random bytes. each says for each factor whether it is absent (0), one value (1) or a vector (2).
func (f *fixture) integerCall(x, w op.Array, whole bool, each [op.NumFactors]int) *op.Call {
	args := op.PackedArgs{Rows: w.Shape[0], Cols: w.Shape[1], WholeTensor: whole}
	in, levels := []op.Array{x, f.pack(w)}, x.DType
	if levels == op.Float32 {
		levels = []op.DType{op.Int8, op.Uint8}[x.Shape[0]%2]
	}
	for factor, dt := range [op.NumFactors]op.DType{op.Float32, levels, op.Float32, w.DType, op.Float32} {
		n := args.Cols
		if op.Factor(factor) < op.WScale {
			n = x.Shape[0]
		}
		if each[factor] > 0 {
			args.Input[factor], in = uint8(len(in)), append(in, f.array(dt, layoutOf(rowMajor, []int{1, n}[each[factor]-1])))
		}
	}
	if at := args.Input[op.XScale]; at != 0 {
		for _, p := range addresses(&in[at]) {
			*(*float32)(p) /= 100
		}
	}
	return f.call(op.IntegerMatMul, op.Pack(args), in...)
}

// expectIntegerProduct demands the very bits that the definition gives.
func (f *fixture) expectIntegerProduct(c *op.Call, w op.Array) {
	f.tb.Helper()
	f.run(c)
	args, k, n := c.Args.Packed(), w.Shape[0], w.Shape[1]
	x, b, got := values[float64](&c.In[0]), values[float64](&w), values[float64](&c.Out[0])
	var factors [op.NumFactors][]float64
	for factor, at := range args.Input {
		if factors[factor] = []float64{[]float64{1, 0, 1, 0, 0}[factor]}; at != 0 {
			factors[factor] = values[float64](&c.In[at])
		}
	}
	factor := func(which op.Factor, i int) float64 { return factors[which][i%len(factors[which])] }
	for i := range c.In[0].Shape[0] {
		levels, scale, zero := slices.Clone(x[i*k:][:k]), float32(factor(op.XScale, i)), factor(op.XZero, i)
		if c.In[0].DType == op.Float32 && k > 0 {
			lowest, seen := 0.0, levels
			if args.WholeTensor {
				seen = x
			}
			if at := args.Input[op.XZero]; at != 0 && c.In[at].DType == op.Int8 {
				lowest = -128
			}
			if args.Input[op.XScale] == 0 {
				least, most := float32(min(slices.Min(seen), 0)), float32(max(slices.Max(seen), 0))
				scale = (most - least) / 255
				zero = math.RoundToEven(float64(-least / scale))
			}
			for p, v := range levels {
				levels[p] = min(max(math.RoundToEven(float64(float32(v)/scale))+zero, lowest), lowest+255)
			}
		}
		for j := range n {
			var want float64
			for p, v := range levels {
				want += (v - zero) * (b[p*n+j] - factor(op.WZero, j))
			}
			if c.Out[0].DType == op.Float32 {
				want = float64(float32(float32(want)*(scale*float32(factor(op.WScale, j)))) + float32(factor(op.Bias, j)))
			}
			if v := got[i*n+j]; v != want && !(math.IsNaN(v) && math.IsNaN(want)) {
				f.tb.Fatalf("%s, %v: element %d, %d is %v, want %v", describe(c), c.Args, i, j, v, want)
			}
		}
	}
}

func TestIntegerMatMulIsExactAtEveryEdge(t *testing.T) {
	forms := []struct {
		x     op.DType
		whole bool
		each  [op.NumFactors]int
	}{
		{x: op.Uint8},
		{x: op.Int8, each: [...]int{0, 2, 0, 2, 0}},
		{x: op.Uint8, each: [...]int{2, 1, 1, 1, 2}},
		{x: op.Float32, each: [...]int{0, 0, 2, 0, 2}},
		{x: op.Float32, each: [...]int{0, 0, 1, 2, 0}, whole: true},
		{x: op.Float32, each: [...]int{1, 1, 2, 0, 1}},
	}
	eachTileKernel(t, func(_ *testing.T, f *fixture) {
		for i, s := range append(packedShapes(), [3]int{70, 500, 16}) {
			for j, form := range forms {
				f.skew, f.atStart = j%3, i%2 == 1
				w := f.array([]op.DType{op.Int8, op.Uint8}[(i+j/2)%2], layoutOf(order(i+j)%orders, s[1], s[2]))
				f.expectIntegerProduct(f.integerCall(f.array(form.x, layoutOf(rowMajor, s[0], s[1])), w, form.whole, form.each), w)
			}
		}
	})
}

// Two of the largest products would saturate a 16-bit sum.
func TestIntegerMatMulOfExtremeValues(t *testing.T) {
	eachTileKernel(t, func(_ *testing.T, f *fixture) {
		for _, types := range [][2]op.DType{{op.Uint8, op.Int8}, {op.Int8, op.Uint8}} {
			x, w := f.array(types[0], layoutOf(rowMajor, 4, 1024)), f.array(types[1], layoutOf(columnMajor, 1024, 64))
			for _, a := range []op.Array{x, w} {
				for i := range a.Len() {
					*(*byte)(unsafe.Add(a.Data, i)) = []byte{0xff, 0x80, 0x7f, 0}[i/1024%4]
				}
			}
			f.expectIntegerProduct(f.integerCall(x, w, false, [op.NumFactors]int{}), w)
		}
		x, w := f.array(op.Float32, layoutOf(rowMajor, 4, 70)), f.array(op.Int8, layoutOf(rowMajor, 70, 16))
		floats := unsafe.Slice((*float32)(x.Data), x.Len())
		floats[3], floats[5], floats[69] = 1e30, -1e30, 1e30
		f.expectIntegerProduct(f.integerCall(x, w, false, [...]int{1, 1, 1, 0, 0}), w)
		nan := math.Float32frombits(0x7fc00000)
		floats[3], floats[70+5], floats[140+69] = nan, -nan, nan
		f.expectIntegerProduct(f.integerCall(x, w, false, [...]int{0, 0, 1, 0, 0}), w)
	})
}

func TestPackedProductsAllocateNothingAndReportFailures(t *testing.T) {
	useThreads(t, 2)
	f := newFixture(t)
	x := f.array(op.Float32, layoutOf(rowMajor, 70, 500))
	for _, c := range []*op.Call{
		f.call(op.PackedMatMul, op.Pack(op.PackedArgs{Rows: 500, Cols: 90}), x, f.pack(f.array(op.Float32, layoutOf(rowMajor, 500, 90)))),
		f.integerCall(x, f.array(op.Uint8, layoutOf(rowMajor, 500, 90)), true, [...]int{0, 0, 2, 2, 2}),
	} {
		f.place(c)
		f.failAt.Store(1)
		if err := runCall(c); !errors.Is(err, errCancelled) {
			t.Errorf("%s: got %v when cancelled", describe(c), err)
		}
		f.failAt.Store(0)
		f.refuse = errors.New("no memory")
		if err := runCall(c); !errors.Is(err, f.refuse) {
			t.Errorf("%s: got %v with no memory", describe(c), err)
		}
		f.refuse, c.Host = nil, f.steadyHost(2)
		if n := testalloc.PerRun(16, func() { _ = runCall(c) }); n != 0 {
			t.Errorf("%s: %v allocations", describe(c), n)
		}
	}
}

// BenchmarkEncoderLayers goes through the weights of MiniLM and BERT-base. Names give the width, the product and the rows.
func BenchmarkEncoderLayers(b *testing.B) {
	for _, width := range []int{384, 768} {
		for _, code := range []op.Code{op.MatMul, op.PackedMatMul, op.IntegerMatMul} {
			for _, rows := range []int{1, 9, 16, 20, 32, 128, 197, 512, 1024} {
				b.Run(fmt.Sprint(width, "_", code, "_", rows), func(b *testing.B) {
					f := newFixture(b)
					var calls []*op.Call
					elements, inputs := 0, map[int]op.Array{}
					for _, k := range []int{width, 4 * width} {
						inputs[k] = f.bulk(op.Float32, layoutOf(rowMajor, rows, k))
					}
					for _, s := range slices.Repeat([][2]int{{1, 1}, {1, 1}, {1, 1}, {1, 1}, {1, 4}, {4, 1}}, width/64) {
						k, n := s[0]*width, s[1]*width
						switch elements += k * n; code {
						case op.MatMul:
							calls = append(calls, f.call(code, op.Args{}, inputs[k], f.bulk(op.Float32, layoutOf(columnMajor, k, n))))
						case op.PackedMatMul:
							panels, _ := op.PackedLayout(op.Float32, k, n)
							calls = append(calls, f.call(code, op.Pack(op.PackedArgs{Rows: k, Cols: n}), inputs[k], f.bulk(op.Float32, panels)))
						default:
							calls = append(calls, f.integerCall(inputs[k], f.bulk(op.Int8, layoutOf(columnMajor, k, n)), true, [...]int{0, 0, 2, 0, 2}))
						}
					}
					f.measure(b, 2*rows*elements, 0, calls...)
				})
			}
		}
	}
}
