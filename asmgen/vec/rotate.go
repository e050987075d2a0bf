package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// rotations writes kernels that take a multiple of 8 pairs. A head is too short to gain from AVX-512.
func rotations() {
	function("rotate", "(dstA, dstB, a, b, cos, sin *float32, n int)")
	t := &target{lanes: 8}
	dstA, dstB, a, b, cos, sin := pointer("dstA"), pointer("dstB"), pointer("a"), pointer("b"), pointer("cos"), pointer("sin")
	p := part{elementLoop: t.elementLoop()}
	p.by(t.lanes, func() {
		a, b, cos, sin := p.load(a), p.load(b), p.load(cos), p.load(sin)
		p.store(dstA, t.sub(t.mul(a, cos), t.mul(b, sin)))
		p.store(dstB, t.add(t.mul(b, cos), t.mul(a, sin)))
	})
	leave()

	function("rotateAdjacent", "(dst, x, cos, sin *float32, n int)")
	dst, x, cos, sin := pointer("dst"), pointer("x"), pointer("cos"), pointer("sin")
	loop := t.elementLoop()
	twice := func(from operand.Mem) value { return t.unary(build.VMOVSLDUP, t.unary(build.VPMOVZXDQ, from)) }
	loop.by(t.lanes/2, func() {
		pairs, swapped := t.copy(loop.address(x, 8, 0)), t.register()
		build.VPERMILPS(operand.U8(0xb1), pairs, swapped)
		build.VADDSUBPS(t.mul(swapped, twice(loop.address(sin, 4, 0))), t.mul(pairs, twice(loop.address(cos, 4, 0))), pairs)
		build.VMOVUPS(pairs, loop.address(dst, 8, 0))
	})
	leave()
}
