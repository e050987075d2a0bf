package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// philox writes a kernel that makes n groups of 4 words, a multiple of 8. counters holds the
// first 8 counters, and keys the two keys of each round.
func philox() {
	kernel("philox", "(dst *[4]uint64, counters *[8]uint64, keys *[20]uint64, n int, wide bool)", func(t *target) {
		dst, keys, counters, groups := pointer("dst"), pointer("keys"), t.copy(operand.Mem{Base: pointer("counters")}), t.lanes/2
		key := func(round, i int) value {
			return t.unary(build.VPBROADCASTQ, operand.Mem{Base: keys, Disp: 16*round + 8*i})
		}
		const factorA, factorC = 0xD2E7470EE14C6C93, 0xCA5A826395121157
		// Three words of the counter are 0, so one product of each of the first two rounds is the same for all.
		firstHigh, firstLow := t.longProduct(key(0, 0), factorA)
		t.elementLoop().by(groups, func() {
			high, d := t.longProduct(counters, factorA)
			highC, b := t.longProduct(t.xor(high, key(0, 1)), factorC)
			a, c := t.xor(highC, key(1, 0)), t.xor(firstHigh, t.xor(d, key(1, 1)))
			d = firstLow
			for round := 2; round < 10; round++ {
				highA, lowA := t.longProduct(a, factorA)
				highC, lowC := t.longProduct(c, factorC)
				a, b, c, d = t.xor(highC, t.xor(b, key(round, 0))), lowC, t.xor(highA, t.xor(d, key(round, 1))), lowA
			}
			extract := threeOperands(build.VEXTRACTI128)
			if t.wide() {
				extract = build.VEXTRACTI32X4
			}
			for group, weave := range []instruction{build.VPUNPCKLQDQ, build.VPUNPCKHQDQ} {
				for half, pair := range []value{t.binary(weave, a, b), t.binary(weave, c, d)} {
					for part := range groups / 2 {
						extract(operand.U8(part), pair, operand.Mem{Base: dst, Disp: 32*(group+2*part) + 16*half})
					}
				}
			}
			build.VPADDQ(patternAddress(uint64(groups)), counters, counters)
			build.ADDQ(operand.U32(32*groups), dst)
		})
	})
}

// longProduct multiplies 64-bit lanes to 128 bits, from the products of their halves.
func (t *target) longProduct(x value, factor uint64) (high, low value) {
	times, plus := by(build.VPMULUDQ), by(build.VPADDQ)
	upper := func(v value) value { return t.shift(build.VPSRLQ, v, 32) }
	xHigh, factorLow, factorHigh := upper(x), patternAddress(factor), patternAddress(factor>>32)
	bottom := times(t, x, factorLow)
	first := plus(t, times(t, xHigh, factorLow), upper(bottom))
	second := plus(t, times(t, x, factorHigh), t.and(first, patternAddress(1<<32-1)))
	if t.wide() {
		// This masks bottom, and joins the shifted bits to it.
		const firstAndThirdOrSecond = operand.U8(0xec)
		build.VPTERNLOGQ(firstAndThirdOrSecond, patternAddress(1<<32-1), t.shift(build.VPSLLQ, second, 32), bottom)
	} else {
		const upperHalves = operand.U8(0xaa)
		build.VPBLENDD(upperHalves, t.shift(build.VPSLLQ, second, 32), bottom, bottom)
	}
	return plus(t, plus(t, times(t, xHigh, factorHigh), upper(first)), upper(second)), bottom
}
