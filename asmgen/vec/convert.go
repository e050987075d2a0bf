package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

var sizes = map[string]int{"int8": 1, "uint8": 1, "uint16": 2, "int32": 4, "int64": 8, "float32": 4, "float64": 8}

// conversion writes an AVX2 kernel whose step handles count elements. It leaves
// the elements past the last multiple of 8 to the Go twin.
func conversion(name, to, from string, count int, step func(t *target, dst, src operand.Mem)) {
	function(name, fmt.Sprintf("(dst *%s, x *%s, n int)", to, from))
	t := &target{lanes: 8}
	dst, x, s := pointer("dst"), pointer("x"), t.elementLoop()
	for _, unroll := range []int{32, 8} {
		s.by(unroll, func() {
			for ahead := 0; ahead < unroll; ahead += count {
				step(t, s.address(dst, sizes[to], ahead), s.address(x, sizes[from], ahead))
			}
		})
	}
	leave()
}

func conversions() {
	for _, f := range halfFormats {
		conversion("from"+f.name, "float32", "uint16", 8, func(t *target, dst, src operand.Mem) { build.VMOVUPS(f.load(t, src), dst) })
		conversion("to"+f.name, "uint16", "float32", 8, func(t *target, dst, src operand.Mem) { f.narrow(t, src, dst) })
	}
	conversion("toFloat64", "float64", "float32", 4, func(t *target, dst, src operand.Mem) {
		build.VMOVUPS(t.unary(build.VCVTPS2PD, src), dst)
	})
	conversion("fromFloat64", "float32", "float64", 4, func(_ *target, dst, src operand.Mem) {
		narrow := build.XMM()
		build.VCVTPD2PSY(src, narrow)
		build.VMOVUPS(narrow, dst)
	})
	conversion("truncate", "int32", "float32", 8, func(t *target, dst, src operand.Mem) {
		build.VMOVUPS(t.unary(build.VCVTTPS2DQ, src), dst)
	})
	function("truncateToBytes", "(dst *uint8, x *float32, n int)")
	t := &target{lanes: 8}
	dst, x, s := pointer("dst"), pointer("x"), t.elementLoop()
	mask := t.copy(t.bits(0xff))
	s.packBytes(dst, func(ahead int) value { return t.and(t.unary(build.VCVTTPS2DQ, s.address(x, 4, ahead)), mask) },
		build.VPACKUSWB, func(bytes reg.VecVirtual) value { return bytes })
	leave()
	conversion("fromInt8", "float32", "int8", 8, func(t *target, dst, src operand.Mem) {
		build.VMOVUPS(t.unary(build.VCVTDQ2PS, t.unary(build.VPMOVSXBD, src)), dst)
	})
	conversion("fromUint8", "float32", "uint8", 8, func(t *target, dst, src operand.Mem) {
		build.VMOVUPS(t.unary(build.VCVTDQ2PS, t.unary(build.VPMOVZXBD, src)), dst)
	})
	conversion("accumulate", "float64", "float32", 4, func(t *target, dst, src operand.Mem) {
		build.VMOVUPS(t.binary(build.VADDPD, t.unary(build.VCVTPS2PD, src), dst), dst)
	})
	conversion("accumulateSquares", "float64", "float32", 4, func(t *target, dst, src operand.Mem) {
		x := t.unary(build.VCVTPS2PD, src)
		build.VFMADD213PD(dst, x, x)
		build.VMOVUPS(x, dst)
	})
}

// moreConversions writes those that NEON lacks.
func moreConversions() {
	plain := func(name, to, from string, count int, op instruction) {
		conversion(name, to, from, count, func(t *target, dst, src operand.Mem) { build.VMOVUPS(t.unary(op, src), dst) })
	}
	plain("fromInt32", "float32", "int32", 8, build.VCVTDQ2PS)
	plain("fromInt64", "float32", "int64", 8, build.VCVTQQ2PS)      // needs AVX-512
	plain("int64ToFloat64", "float64", "int64", 4, build.VCVTQQ2PD) // needs AVX-512
	conversion("narrowInt64", "int32", "int64", 8, func(t *target, dst, src operand.Mem) {
		build.VMOVUPS(t.lowWords(t.copy(src), src.Offset(32)), dst)
	})
	plain("widenInt32", "int64", "int32", 4, build.VPMOVSXDQ)
	plain("widenUint8", "int64", "uint8", 4, build.VPMOVZXBQ)
	conversion("multiplyBy", "float64", "float32", 4, func(t *target, dst, src operand.Mem) {
		build.VMOVUPS(t.binary(build.VMULPD, t.unary(build.VCVTPS2PD, src), dst), dst)
	})

	checkedBytes()

	// x points at the last 8 elements.
	function("reverse", "(dst, x *uint32, n int)")
	t := &target{lanes: 8}
	dst, x, s := pointer("dst"), pointer("x"), t.elementLoop()
	s.by(8, func() {
		const backwards, swapHalves = operand.U8(0x1b), operand.U8(0x4e)
		v := t.register()
		build.VPERMILPS(backwards, operand.Mem{Base: x}, v)
		build.VPERMPD(swapHalves, v, v)
		build.VMOVUPS(v, s.address(dst, 4, 0))
		build.SUBQ(operand.U8(32), x)
	})
	leave()
}

// checkedBytes is truncateToBytes for AVX-512 and a multiple of 16 elements. It returns a bit for each lane
// that met the least int32, which is also what a value that does not fit becomes.
func checkedBytes() {
	function("checkedBytesAVX512", "(dst *uint8, x *float32, n int) uint32")
	t := &target{lanes: 16}
	dst, x, s, least, lanes := pointer("dst"), pointer("x"), t.elementLoop(), t.copy(constantAddress(0)), build.K()
	s.by(16, func() {
		whole := t.unary(build.VCVTTPS2DQ, s.address(x, 4, 0))
		build.VPMINSD(whole, least, least)
		build.VPMOVDB(whole, s.address(dst, 1, 0))
	})
	build.VPCMPEQD(constantAddress(1<<31), least, lanes)
	build.Store(t.maskBits(lanes), build.ReturnIndex(0))
	leave()
}

// lowWords joins the low halves of the 64-bit lanes of a and then b.
func (t *target) lowWords(a, b value) value {
	const evenWords, evenHalvesFirst = operand.U8(0x88), operand.U8(0xd8)
	r := t.register()
	build.VSHUFPS(evenWords, b, a, r)
	build.VPERMQ(evenHalvesFirst, r, r)
	return r
}

// transposeByWeaving is transpose for other elements. It turns squares of 16 bytes a side, by
// weaving the first half of the rows into the second until each holds a column.
func transposeByWeaving(element string, bytes int, weaves ...instruction) {
	function(fmt.Sprint("transpose", 8*bytes), fmt.Sprintf("(dst *%[1]s, dstStride int, src *%[1]s, srcStride, n int)", element))
	dst, src, s := pointer("dst"), pointer("src"), (&target{}).elementLoop()
	dstStride, srcStride, side := pointer("dstStride"), pointer("srcStride"), 16/bytes
	s.by(side, func() {
		squares := make([][]value, 8/side)
		for range side {
			for i := range squares {
				row := build.XMM()
				build.VMOVUPS(operand.Mem{Base: src, Disp: 16 * i}, row)
				squares[i] = append(squares[i], row)
			}
			build.ADDQ(srcStride, src)
		}
		to := build.GP64()
		build.LEAQ(s.address(dst, bytes, 0), to)
		for _, rows := range squares {
			for done := 1; done < side; done *= 2 {
				woven := make([]value, side)
				for i := range woven {
					woven[i] = build.XMM()
					weaves[i%2](rows[(i+side)/2], rows[i/2], woven[i])
				}
				rows = woven
			}
			for _, row := range rows {
				build.VMOVUPS(row, operand.Mem{Base: to})
				build.ADDQ(dstStride, to)
			}
		}
	})
	leave()
}

// transpose fills 8 rows of dst, n columns wide, from n rows of src. Strides are
// in bytes, and n is a multiple of 8.
func transpose() {
	function("transpose", "(dst *uint32, dstStride int, src *uint32, srcStride, n int)")
	t := &target{lanes: 8}
	dst, src, s := pointer("dst"), pointer("src"), t.elementLoop()
	dstStride, srcStride := pointer("dstStride"), pointer("srcStride")
	s.by(8, func() {
		// Vector i of a side holds 4 elements of row i, then those of row i + 4.
		var sides [2][4]value
		for row := range 8 {
			for side := range sides {
				if from := (operand.Mem{Base: src, Disp: 16 * side}); row < 4 {
					v := build.YMM()
					build.VBROADCASTF128(from, v)
					sides[side][row] = v
				} else {
					build.VINSERTF128(operand.U8(1), from, sides[side][row-4], sides[side][row-4])
				}
			}
			build.ADDQ(srcStride, src)
		}
		to := build.GP64()
		build.LEAQ(s.address(dst, 4, 0), to)
		for _, v := range sides {
			for _, pair := range []instruction{build.VUNPCKLPS, build.VUNPCKHPS} {
				upper, lower := t.binary(pair, v[0], v[1]), t.binary(pair, v[2], v[3])
				for _, join := range []instruction{build.VUNPCKLPD, build.VUNPCKHPD} {
					build.VMOVUPS(t.binary(join, upper, lower), operand.Mem{Base: to})
					build.ADDQ(dstStride, to)
				}
			}
		}
	})
	leave()
}
