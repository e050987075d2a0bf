package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// boxes writes the kernels that copy or add a box of float32. On the side of the
// images, the elements of a row are adjacent or every second one.
func (t target) boxes() {
	t.copyKernel("copyBox", 1, func(to, from operand.Mem, m masks) { t.store(t.load(from, m.near), to, m.near) })
	t.boxKernel("addBox", 1, 1, func(to, from operand.Mem, m masks) { t.addTo(to, t.load(from, m.near), m.near) })
	t.copyKernel("copyHalfBox", 2, func(to, from operand.Mem, m masks) {
		v := t.load(from, m.low)
		build.VSHUFPS(operand.U8(0x88), t.load(from.Offset(t.width), m.high), v, v)
		build.VPERMPD(v, m.order, v)
		t.store(v, to, m.near)
	})
	t.boxKernel("addHalfBox", 2, 1, func(to, from operand.Mem, m masks) {
		v, low, high := t.load(from, m.near), t.vector(), t.vector()
		if t.width == avx2 {
			build.VEXTRACTF128(operand.U8(1), v, high.AsX())
		} else {
			build.VEXTRACTF64X4(operand.U8(1), v, high.AsY())
		}
		// The elements between get 0 added.
		build.VPMOVZXDQ(pick(t, v.AsX(), v.AsY()), low)
		build.VPMOVZXDQ(pick(t, high.AsX(), high.AsY()), high)
		t.addTo(to, low, m.low)
		t.addTo(to.Offset(t.width), high, m.high)
	})
}

// copyKernel writes a kernel that copies, with move where masked stores are fast.
func (t target) copyKernel(name string, srcStep int, move func(to, from operand.Mem, m masks)) {
	if t.width == avx2 {
		t.overlappingCopy(name, srcStep)
	} else {
		t.boxKernel(name, 1, srcStep, move)
	}
}

func (t target) addTo(to operand.Mem, v reg.VecVirtual, mask reg.Register) {
	t.add(t.load(to, mask), v, v)
	t.store(v, to, mask)
}

// masks select part of a vector of adjacent elements, and of the two vectors that
// hold as many second elements. They are nil for all of it.
type masks struct {
	near, low, high reg.Register
	order           reg.Register // of the pairs that VSHUFPS leaves, on AVX-512
}

// pairOrder returns the permutation that sorts the pairs that VSHUFPS leaves, on AVX-512.
func (t target) pairOrder() reg.VecVirtual {
	bytes, order := build.GP64(), t.vector()
	build.MOVQ(operand.U64(0x07050301_06040200), bytes)
	build.VMOVQ(bytes, order.AsX())
	build.VPMOVZXBQ(order.AsX(), order)
	return order
}

const boxSignature = "func(dst, src *byte, planes, rows, cols, dstPlane, dstRow, srcPlane, srcRow int)"

// boxKernel writes a function that calls move for each vector of each row. The last
// vector of a row is always masked, so that it stops at the last element.
func (t target) boxKernel(name string, dstStep, srcStep int, move func(to, from operand.Mem, m masks)) {
	function(name+t.isa(), boxSignature)
	whole, rest := param("cols"), build.GP64()
	build.DECQ(whole)
	build.MOVQ(whole, rest)
	build.ANDQ(operand.U8(t.lanes()-1), rest)
	build.SUBQ(rest, whole)
	build.INCQ(rest)
	last := masks{near: t.mask(rest)}
	if dstStep+srcStep > 2 {
		span, zero := build.GP64(), build.GP64()
		build.LEAQ(at(rest).Idx(rest, 1).Offset(-1), span)
		last.low = t.mask(span)
		build.XORL(zero.As32(), zero.As32())
		build.SUBQ(operand.U8(t.lanes()), span)
		build.CMOVQLT(zero, span)
		last.high = t.mask(span)
	}
	if srcStep == 2 && t.width == avx512 {
		last.order = t.pairOrder()
	}
	dst, src, dstRow, srcRow := param("dst"), param("src"), param("dstRow"), param("srcRow")
	repeat(param("planes"), func() {
		toRow, fromRow := fetch(dst), fetch(src)
		repeat(param("rows"), func() {
			to, from := fetch(toRow), fetch(fromRow)
			whileAtLeast(fetch(whole), t.lanes(), t.lanes(), func() {
				move(at(to), at(from), masks{order: last.order})
				build.ADDQ(operand.U32(dstStep*t.width), to)
				build.ADDQ(operand.U32(srcStep*t.width), from)
			})
			move(at(to), at(from), last)
			build.ADDQ(dstRow, toRow)
			build.ADDQ(srcRow, fromRow)
		})
		build.ADDQ(param("dstPlane"), dst)
		build.ADDQ(param("srcPlane"), src)
	})
	leave()
}

// routeToMax writes the kernel that sends the gradient of a max pooling to the maxima.
func routeToMax() {
	t := target{width: avx2, size: 4}
	function("routeToMaxAVX2", "func(values, peaks, unrouted *float32, vectors int)")
	values, peaks, unrouted := param("values"), param("peaks"), param("unrouted")
	repeat(param("vectors"), func() {
		const equal = 0
		won, prize, taken := t.load(at(values), nil), t.load(at(unrouted), nil), t.vector()
		build.VCMPPS(operand.U8(equal), at(peaks), won, won)
		build.VANDPS(prize, won, taken)
		build.VANDNPS(prize, won, prize)
		t.store(taken, at(values), nil)
		t.store(prize, at(unrouted), nil)
		for _, p := range []reg.Register{values, peaks, unrouted} {
			build.ADDQ(operand.U8(avx2), p)
		}
	})
	leave()
}
