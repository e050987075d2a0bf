package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// philox writes a kernel that makes n groups of 4 words, 4 groups at a time. counters holds the
// first 4 counters, and keys the two keys of each round.
func philox() {
	function("philox", "(dst, counters *[4]uint64, keys *[20]uint64, n int)")
	t := &target{lanes: 8}
	dst, keys, counters := pointer("dst"), pointer("keys"), t.copy(operand.Mem{Base: pointer("counters")})
	t.elementLoop().by(4, func() {
		zero := t.copy(t.constant(0))
		var a, b, c, d value = counters, zero, zero, zero
		for round := range 10 {
			key := func(i int) value { return t.unary(build.VPBROADCASTQ, operand.Mem{Base: keys, Disp: 16*round + 8*i}) }
			highA, lowA := t.longProduct(a, 0xD2E7470EE14C6C93)
			highC, lowC := t.longProduct(c, 0xCA5A826395121157)
			a, b, c, d = t.xor(highC, t.xor(b, key(0))), lowC, t.xor(highA, t.xor(d, key(1))), lowA
		}
		for group, weave := range []instruction{build.VPUNPCKLQDQ, build.VPUNPCKHQDQ} {
			for half, pair := range []value{t.binary(weave, a, b), t.binary(weave, c, d)} {
				build.VEXTRACTI128(operand.U8(0), pair, operand.Mem{Base: dst, Disp: 32*group + 16*half})
				build.VEXTRACTI128(operand.U8(1), pair, operand.Mem{Base: dst, Disp: 32*(group+2) + 16*half})
			}
		}
		build.VPADDQ(patternAddress(4), counters, counters)
		build.ADDQ(operand.U32(128), dst)
	})
	leave()
}

// longProduct multiplies 64-bit lanes to 128 bits, from the products of their halves.
func (t *target) longProduct(x value, factor uint64) (high, low value) {
	times, plus := by(build.VPMULUDQ), by(build.VPADDQ)
	upper := func(v value) value { return t.shift(build.VPSRLQ, v, 32) }
	xHigh, factorLow, factorHigh := upper(x), patternAddress(factor), patternAddress(factor>>32)
	bottom := times(t, x, factorLow)
	first := plus(t, times(t, xHigh, factorLow), upper(bottom))
	second := plus(t, times(t, x, factorHigh), t.and(first, patternAddress(1<<32-1)))
	const upperHalves = operand.U8(0xaa)
	build.VPBLENDD(upperHalves, t.shift(build.VPSLLQ, second, 32), bottom, bottom)
	return plus(t, plus(t, times(t, xHigh, factorHigh), upper(first)), upper(second)), bottom
}
