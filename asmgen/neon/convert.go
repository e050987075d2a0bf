package main

import "fmt"

// A weight is a type of element, with the way to turn the bytes of 8 into float32.
type weight struct {
	name  string
	size  int
	widen func(*kernel, value) value
}

var (
	float32Weight  = weight{"Float32", 4, func(_ *kernel, v value) value { return v }}
	float16Weight  = weight{"Float16", 2, func(k *kernel, v value) value { return k.widen(fromFloat16, v) }}
	bfloat16Weight = weight{"BFloat16", 2, func(k *kernel, v value) value { return k.widen(fromBFloat16, v) }}
	int8Weight     = weight{"Int8", 1, func(k *kernel, v value) value { return k.do(scvtf, k.extendBytes(v)) }}

	weights = []weight{float32Weight, float16Weight, bfloat16Weight, int8Weight}
)

// extendBytes turns 8 signed bytes into words, and shrinkWords keeps the low bytes of 8 words.
func (k *kernel) extendBytes(v value) value { return k.widen(fromInt16, k.do(extendBytes, v)) }
func (k *kernel) shrinkWords(v value) value { return k.do(lowBytes, k.join(lowHalves, v)) }

var elementSizes = map[string]int{"int8": 1, "uint8": 1, "uint16": 2, "int32": 4, "float32": 4, "float64": 8}

// conversion writes a kernel for multiples of 8 elements.
func (f *file) conversion(name, to, from string, convert func(*kernel, value) value) {
	f.kernel(name, fmt.Sprintf("dst *%s, x *%s, n int", to, from), "", func(k *kernel) {
		dst, x := k.param("dst"), k.param("x")
		k.by(k.param("n"), 8, func() { k.put(dst, 8*elementSizes[to], convert(k, k.take(x, 8*elementSizes[from]))) })
	})
}

func conversions(f *file) {
	f.conversion("fromFloat16Asm", "float32", "uint16", float16Weight.widen)
	f.conversion("fromBFloat16Asm", "float32", "uint16", bfloat16Weight.widen)
	f.conversion("toFloat16Asm", "uint16", "float32", func(k *kernel, x value) value { return k.narrow(toFloat16, x) })
	f.conversion("toBFloat16Asm", "uint16", "float32", func(k *kernel, x value) value {
		odd := k.do(and, k.do(ushr(16), x), k.bits(1))
		rounded := k.do(addWords, k.do(addWords, x, k.bits(0x7fff)), odd)
		quiet := k.do(or, x, k.bits(0x40<<16))
		return k.join(highHalves, k.blend(k.do(fcmeq, x, x), rounded, quiet))
	})
	f.conversion("toFloat64Asm", "float64", "float32", func(k *kernel, x value) value { return k.widen(toFloat64, x) })
	f.conversion("fromFloat64Asm", "float32", "float64", func(k *kernel, x value) value { return k.narrow(fromFloat64, x) })
	f.conversion("truncateAsm", "int32", "float32", func(k *kernel, x value) value { return k.do(fcvtzs, x) })
	f.conversion("truncateToBytesAsm", "uint8", "float32", func(k *kernel, x value) value { return k.shrinkWords(k.do(fcvtzs, x)) })
	f.conversion("fromInt8Asm", "float32", "int8", int8Weight.widen)
	f.conversion("fromUint8Asm", "float32", "uint8", func(k *kernel, x value) value { return k.do(scvtf, k.do(and, k.extendBytes(x), k.bits(0xff))) })
	f.kernel("accumulateAsm", "dst *float64, x *float32, n int", "", func(k *kernel) {
		dst, x := k.param("dst"), k.param("x")
		k.by(k.param("n"), 8, func() { k.put(dst, 64, k.do(faddDouble, k.load(dst, 64), k.widen(toFloat64, k.take(x, 32)))) })
	})
	f.kernel("accumulateSquaresAsm", "dst *float64, x *float32, n int", "", func(k *kernel) {
		dst, x := k.param("dst"), k.param("x")
		k.by(k.param("n"), 8, func() {
			wide := k.widen(toFloat64, k.take(x, 32))
			k.put(dst, 64, k.into(k.load(dst, 64), fmlaDouble, wide, wide))
		})
	})
	f.kernel("transposeAsm", "dst *uint32, dstStride int, src *uint32, srcStride, n int", "", func(k *kernel) {
		dst, dstStride, src, srcStride := k.param("dst"), k.param("dstStride"), k.param("src"), k.param("srcStride")
		k.by(k.param("n"), 8, func() {
			k.transpose(k.fetch(dst), dstStride, src, srcStride, float32Weight)
			k.advance(dst, 32)
		})
	})
}

// transpose turns a block of 8 by 8 weights into float32, and moves both pointers 8 strides on.
func (k *kernel) transpose(dst, dstStride, src, srcStride gpr, w weight) {
	var rows [8]value
	for i := range rows {
		rows[i] = w.widen(k, k.load(src, 8*w.size))
		k.step(src, srcStride)
	}
	for half := range 2 {
		// Each of these has four rows' share of one half, and then holds four columns.
		var v [lanes]value
		for i := range v {
			v[i] = value{rows[i][half], rows[lanes+i][half]}
		}
		for round, pair := range [][2]opcode{weaveWords, weaveDoubles} {
			for i, apart := 0, 1<<round; i < len(v); i++ {
				if i&apart == 0 {
					v[i], v[i+apart] = k.do(pair[0], v[i], v[i+apart]), k.do(pair[1], v[i], v[i+apart])
				}
			}
		}
		for _, column := range v {
			k.store(dst, 32, column)
			k.step(dst, dstStride)
		}
	}
}

// choices writes the kernels between bytes of truth and words, for multiples of 8 elements.
func choices(f *file) {
	compare := func(name string, reversed opcode) {
		f.kernel(name, "dst *bool, a, b *float32, n int", "", func(k *kernel) {
			dst, a, b := k.param("dst"), k.param("a"), k.param("b")
			k.by(k.param("n"), 8, func() {
				mask := k.shrinkWords(k.do(reversed, k.take(b, 32), k.take(a, 32)))
				k.put(dst, 8, k.do(and, mask, k.bits(0x01010101)))
			})
		})
	}
	compare("lessAsm", fcmgt)
	compare("lessEqualAsm", fcmge)
	f.kernel("whereAsm", "dst *uint32, condition *uint8, yes, no *uint32, n int", "", func(k *kernel) {
		dst, condition, yes, no := k.param("dst"), k.param("condition"), k.param("yes"), k.param("no")
		k.by(k.param("n"), 8, func() {
			truth := k.take(condition, 8)
			k.put(dst, 32, k.blend(k.extendBytes(k.do(cmtst, truth, truth)), k.take(yes, 32), k.take(no, 32)))
		})
	})
}
