package linalg

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// bulk is array for large operands. It repeats a short run of random values.
func (f *fixture) bulk(dtype op.DType, l op.Layout) op.Array {
	sample := f.array(dtype, layoutOf(rowMajor, 1021))
	memory, _ := f.bytes(l.Span()*dtype.Size(), 0)
	for done := 0; done < len(memory); {
		done += copy(memory[done:], unsafe.Slice((*byte)(sample.Data), 1021*dtype.Size()))
	}
	return op.Array{Data: unsafe.Pointer(&memory[0]), DType: dtype, Layout: l}
}

// measure times the calls, which do the given arithmetic and reading in all.
func (f *fixture) measure(b *testing.B, flops, bytes int, calls ...*op.Call) {
	useThreads(b, 0) // follows -cpu
	host := f.steadyHost(64)
	for _, c := range calls {
		f.place(c)
		c.Host = host
	}
	b.SetBytes(int64(bytes))
	for b.Loop() {
		for _, c := range calls {
			if err := runCall(c); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(flops)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
}

// Names give batch, M, K and N, and which operands are transposed.
func BenchmarkMatMul(b *testing.B) {
	const n, t = rowMajor, columnMajor
	run := func(dtype op.DType, batch, m, k, cols int, left, right order) {
		b.Run(fmt.Sprintf("%v_%d_%d_%d_%d_%c%c", dtype, batch, m, k, cols, "nt"[left], "nt"[right]), func(b *testing.B) {
			f := newFixture(b)
			x, y := f.bulk(dtype, layoutOf(left, batch, m, k)), f.bulk(dtype, layoutOf(right, batch, k, cols))
			f.measure(b, 2*batch*m*k*cols, 0, f.call(op.MatMul, op.Args{}, x, y))
		})
	}
	for _, s := range [][4]int{
		{1, 8, 8, 8}, {1, 64, 64, 64}, {1, 128, 128, 128}, {1, 256, 256, 256}, {1, 1024, 1024, 1024},
		{1, 2048, 2048, 2048}, {1, 128, 768, 3072}, {1, 512, 3072, 768}, {1, 257, 511, 129}, {1, 1000, 999, 1001},
		{1, 1, 768, 3072}, {1, 4, 768, 3072}, {1, 8, 768, 3072}, {1, 16, 768, 3072}, {1, 32, 768, 3072}, {1, 4096, 768, 8}, {1, 4096, 256, 16},
		{1, 2048, 16, 2048}, {1, 64, 16384, 64}, {12, 128, 64, 128}, {64, 32, 32, 32}, {4096, 4, 4, 4},
	} {
		run(op.Float32, s[0], s[1], s[2], s[3], n, n)
		run(op.Float32, s[0], s[1], s[2], s[3], n, t)
	}
	for _, size := range []int{64, 256, 1024} {
		run(op.Float32, 1, size, size, size, t, n)
		run(op.Float32, 1, size, size, size, t, t)
	}
	for _, dtype := range []op.DType{op.Float64, op.Float16, op.BFloat16, op.Int32} {
		run(dtype, 1, 512, 512, 512, n, n)
		run(dtype, 1, 1, 768, 3072, n, n)
		run(dtype, 1, 1, 768, 3072, n, t)
	}
}

// BenchmarkGPT2 goes through weights of GPT-2's shapes, which no cache can hold.
func BenchmarkGPT2(b *testing.B) {
	f := newFixture(b)
	var layers []op.Array
	for range 12 {
		for _, s := range [][2]int{{768, 2304}, {768, 768}, {768, 3072}, {3072, 768}} {
			layers = append(layers, f.bulk(op.Float32, layoutOf(rowMajor, s[0], s[1])))
		}
	}
	run := func(name string, weights ...op.Array) {
		for _, rows := range []int{1, 2, 4, 8, 16, 24, 32, 64, 128} {
			b.Run(fmt.Sprint(name, "_", rows), func(b *testing.B) {
				f := newFixture(b)
				var calls []*op.Call
				elements := 0
				for _, w := range weights {
					calls = append(calls, f.call(op.MatMul, op.Args{}, f.bulk(op.Float32, layoutOf(rowMajor, rows, w.Shape[0])), w))
					elements += w.Len()
				}
				f.measure(b, 2*rows*elements, 4*elements, calls...)
			})
		}
	}
	run("layers", layers...)
	run("head", f.bulk(op.Float32, layoutOf(columnMajor, 768, 50257)))
}

// BenchmarkAttention goes through the caches of GPT-2's 12 layers. Names give
// the batch, queries and keys.
func BenchmarkAttention(b *testing.B) {
	const layers, heads, width = 12, 12, 64
	for _, s := range [][3]int{
		{1, 1, 64}, {1, 1, 1024}, {4, 1, 1024}, {1, 4, 1024}, {1, 8, 1024}, {1, 9, 1024}, {1, 128, 128}, {1, 512, 512},
	} {
		batch, queries, keys := s[0], s[1], s[2]
		b.Run(fmt.Sprintf("%d_%d_%d", batch, queries, keys), func(b *testing.B) {
			f := newFixture(b)
			projection := timeMajor(batch, heads, queries, width)
			projection.Strides[0], projection.Strides[2] = queries*3*heads*width, 3*heads*width
			q, cache := f.bulk(op.Float32, projection), timeMajor(batch, heads, keys, width)
			var calls []*op.Call
			for range layers {
				k, v := f.bulk(op.Float32, cache), f.bulk(op.Float32, cache)
				calls = append(calls, f.call(op.Attention, op.Pack(op.AttentionArgs{Scale: 0.125, Causal: true}), q, k, v))
			}
			pairs := queries*keys - queries*(queries-1)/2
			f.measure(b, 4*layers*batch*heads*pairs*width, 8*layers*cache.Len(), calls...)
		})
	}
}
