package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// sumTaps writes the kernel that adds up shifted rows, each times its weight. It needs no
// masks, because its last vector overlaps the one before.
func (t target) sumTaps() {
	function("sumTaps"+t.isa(), "func(dst, src *float32, offsets *int, weights *float32, taps, n int, start float32)")
	dst, src, offsets, weights := param("dst"), param("src"), param("offsets"), param("weights")
	taps, n, start := param("taps"), param("n"), t.broadcast(build.Load(build.Param("start"), build.XMM()))
	block := func(vectors int) {
		sums := make([]reg.VecVirtual, vectors)
		for i := range sums {
			sums[i] = t.vector()
			build.VMOVAPS(start, sums[i])
		}
		tap := build.GP64()
		build.XORL(tap.As32(), tap.As32())
		top := place(newLabel("tap"))
		row, weight := fetch(at(offsets).Idx(tap, 8)), t.broadcast(at(weights).Idx(tap, 4))
		build.ADDQ(src, row)
		for i, sum := range sums {
			t.fma(at(row).Offset(i*t.width), weight, sum)
		}
		build.INCQ(tap)
		build.CMPQ(tap, taps)
		build.JLT(top)
		for i, sum := range sums {
			t.store(sum, at(dst).Offset(i*t.width), nil)
		}
		build.ADDQ(operand.U32(vectors*t.width), dst)
		build.ADDQ(operand.U32(vectors*t.width), src)
	}
	for _, vectors := range []int{8, 4, 2, 1} {
		whileAtLeast(n, vectors*t.lanes(), vectors*t.lanes(), func() { block(vectors) })
	}
	ifAtLeast(n, 1, func() {
		build.LEAQ(at(dst).Idx(n, 4).Offset(-t.width), dst)
		build.LEAQ(at(src).Idx(n, 4).Offset(-t.width), src)
		block(1)
	})
	leave()
}
