package main

import (
	"math"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernels of this file go between bytes of truth and wider elements. They take
// multiples of 8 elements, and have only an AVX2 form.

// comparison writes a kernel whose test returns a mask, which is then inverted or not.
func comparison(name, element string, bytes int, invert bool, test func(t *target, a, b value) value) {
	function(name, "(dst *bool, a, b *"+element+", n int)")
	t := &target{lanes: 32 / size()}
	dst, a, b, s := pointer("dst"), pointer("a"), pointer("b"), t.elementLoop()
	ones := t.copy(patternAddress(0x0101010101010101))
	eight := func(ahead int) value {
		mask := test(t, s.address(a, bytes, ahead), s.address(b, bytes, ahead))
		if bytes == 8 {
			return t.lowWords(mask, test(t, s.address(a, bytes, ahead+4), s.address(b, bytes, ahead+4)))
		}
		return mask
	}
	keep := map[bool]instruction{false: threeOperands(build.VPAND), true: threeOperands(build.VPANDN)}[invert]
	s.packBytes(dst, eight, build.VPACKSSWB, func(bytes reg.VecVirtual) value {
		if bytes.Size() == 16 {
			keep(ones.AsX(), bytes, bytes)
			return bytes
		}
		return t.binary(keep, bytes, ones)
	})
	leave()
}

// packBytes stores a byte for each 32-bit lane that eight gives. pack makes bytes of 16-bit lanes, and
// finish may change them.
func (s elementLoop) packBytes(dst reg.Register, eight func(ahead int) value, pack instruction, finish func(reg.VecVirtual) value) {
	s.by(32, func() {
		packed := s.binary(pack, s.binary(build.VPACKSSDW, eight(0), eight(8)), s.binary(build.VPACKSSDW, eight(16), eight(24)))
		// Each half of the vector now holds 4 bytes of every eight.
		low, high := halves(finish(packed.(reg.VecVirtual)).(reg.VecVirtual))
		for i, weave := range []instruction{build.VPUNPCKLDQ, build.VPUNPCKHDQ} {
			woven := build.XMM()
			weave(high, low, woven)
			build.VMOVUPS(woven, s.address(dst, 1, 16*i))
		}
	})
	s.by(8, func() {
		low, high := halves(eight(0).(reg.VecVirtual))
		build.VPACKSSDW(high, low, high)
		pack(high, high, high)
		build.VMOVQ(finish(high.(reg.VecVirtual)), s.address(dst, 1, 0))
	})
}

func floatComparison(name string, predicate operand.U8) {
	comparison(name, "float32", size(), false, func(t *target, a, b value) value { return t.compare(a, predicate, b) })
}

// orderings writes the comparisons that NEON has too.
func orderings() {
	floatComparison("less", less)
	floatComparison("lessEqual", lessEqual)
}

func equalities() {
	floatComparison("equal", equal)
	floatComparison("notEqual", notEqual)
	for i, predicate := range []operand.U8{equal, less} {
		comparison([]string{"isInf", "isFinite"}[i], "float32", size(), false, func(t *target, a, _ value) value {
			return t.compare(t.abs(a), predicate, t.constant(math.Inf(1)))
		})
	}
}

func integerComparisons(element string, bytes int, isEqual, isGreater instruction) {
	name := strings.ToUpper(element[:1]) + element[1:]
	same := func(t *target, a, b value) value { return t.binary(isEqual, a, b) }
	comparison("equal"+name, element, bytes, false, same)
	comparison("notEqual"+name, element, bytes, true, same)
	comparison("less"+name, element, bytes, false, func(t *target, a, b value) value { return t.binary(isGreater, b, a) })
	comparison("lessEqual"+name, element, bytes, true, func(t *target, a, b value) value { return t.binary(isGreater, a, b) })
}

func where() {
	function("where", "(dst *uint32, condition *uint8, yes, no *uint32, n int)")
	t := &target{lanes: 32 / size()}
	dst, condition, yes, no, s := pointer("dst"), pointer("condition"), pointer("yes"), pointer("no"), t.elementLoop()
	zero := t.copy(t.constant(0))
	s.by(t.lanes, func() {
		wide := t.unary(byType(build.VPMOVZXBD, build.VPMOVZXBQ), s.address(condition, 1, 0))
		isFalse := t.binary(byType(build.VPCMPEQD, build.VPCMPEQQ), wide, zero)
		build.VMOVUPS(t.blend(isFalse, s.address(no, size(), 0), s.address(yes, size(), 0)), s.address(dst, size(), 0))
	})
	leave()
}
