package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type lanewise = func(t *target, a, b value) value

func by(op instruction) lanewise {
	return func(t *target, a, b value) value { return t.binary(op, a, b) }
}

// integer writes a kernel on n words of 4 bytes, whatever the size of its elements. If b is
// nil, the 8 bytes of s repeat in its place.
func integer(name string, f lanewise) {
	kernel(name, "(dst, a, b *uint32, n int, s uint64, wide bool)", func(t *target) {
		dst, a, b, s := pointer("dst"), pointer("a"), pointer("b"), t.register()
		loop := func(second func(part) value) {
			t.elementLoop().vectors(2, func(parts []part) {
				for _, p := range parts {
					p.store(dst, f(t, p.load(a), second(p)))
				}
			})
		}
		repeated, toRepeated := t.label("repeated")
		build.TESTQ(b, b)
		build.JZ(toRepeated)
		loop(func(p part) value { return p.load(b) })
		leave()
		build.Label(repeated)
		build.VBROADCASTSD(slot(build.Param("s")), s)
		loop(func(part) value { return s })
	})
}

// integerFold writes a kernel that folds n words, a multiple of 32, to 16 bytes.
func integerFold(name string, f lanewise) {
	function(name, "(dst *[2]uint64, x *uint32, n int)")
	t := &target{lanes: 8}
	dst, x, s := pointer("dst"), pointer("x"), t.elementLoop()
	var folded [4]value
	for i := range folded {
		folded[i] = t.copy(s.address(x, 4, 8*i))
	}
	build.ADDQ(operand.U8(32), s.index)
	build.SUBQ(operand.U8(32), s.left)
	s.by(32, func() {
		for i, v := range folded {
			build.VMOVUPS(f(t, v, t.copy(s.address(x, 4, 8*i))), v)
		}
	})
	all, swapped := f(t, f(t, folded[0], folded[1]), f(t, folded[2], folded[3])), t.register()
	build.VPERMQ(operand.U8(0x4e), all, swapped)
	build.VMOVUPS(f(t, all, swapped).(reg.VecVirtual).AsX(), operand.Mem{Base: dst})
	leave()
}

// extreme64 makes up for AVX2's lack of a minimum and a maximum.
func extreme64(greatest bool) lanewise {
	return func(t *target, a, b value) value {
		if t.wide() {
			return t.binary(map[bool]instruction{false: build.VPMINSQ, true: build.VPMAXSQ}[greatest], a, b)
		}
		above := t.binary(build.VPCMPGTQ, a, b)
		if greatest {
			return t.blend(above, a, b)
		}
		return t.blend(above, b, a)
	}
}

func integers() {
	for _, k := range []struct {
		name             string
		add, sub         instruction
		minimum, maximum lanewise
	}{
		{"Uint8", build.VPADDB, build.VPSUBB, by(build.VPMINUB), by(build.VPMAXUB)},
		{"Int32", build.VPADDD, build.VPSUBD, by(build.VPMINSD), by(build.VPMAXSD)},
		{"Int64", build.VPADDQ, build.VPSUBQ, extreme64(false), extreme64(true)},
	} {
		integer("add"+k.name, by(k.add))
		integer("sub"+k.name, by(k.sub))
		integer("minimum"+k.name, k.minimum)
		integer("maximum"+k.name, k.maximum)
		if k.name != "Uint8" {
			negative := func(t *target, a, _ value) value { return t.binary(k.sub, t.constant(0), a) }
			integer("neg"+k.name, negative)
			integer("abs"+k.name, func(t *target, a, _ value) value { return k.maximum(t, a, negative(t, a, nil)) })
			integerFold("min"+k.name, k.minimum)
			integerFold("max"+k.name, k.maximum)
		}
	}
	integerFold("sumInt64", by(build.VPADDQ))
	integerFold("maxMagnitude", func(t *target, a, b value) value { return t.binary(build.VPMAXSD, t.abs(a), t.abs(b)) })
	kernel("clampInt32", "(dst, x *int32, n int, low, high int32, wide bool)", func(t *target) {
		dst, x, low, high := pointer("dst"), pointer("x"), t.scalar("low"), t.scalar("high")
		t.elementLoop().vectors(2, func(parts []part) {
			for _, p := range parts {
				p.store(dst, t.binary(build.VPMINSD, t.binary(build.VPMAXSD, p.load(x), low), high))
			}
		})
	})
	integer("minimumInt8", by(build.VPMINSB))
	integer("maximumInt8", by(build.VPMAXSB))
	integer("mulInt32", by(build.VPMULLD))
	integer("and", (*target).and)
	integer("or", (*target).or)
	integer("xor", (*target).xor)

	truth := func(t *target, a value) value { return t.binary(build.VPMINUB, a, t.bits(0x01010101)) }
	integer("both", func(t *target, a, b value) value { return truth(t, t.binary(build.VPMINUB, a, b)) })
	integer("either", func(t *target, a, b value) value { return truth(t, t.or(a, b)) })
	integer("differ", func(t *target, a, b value) value { return t.xor(truth(t, a), truth(t, b)) })

	integerComparisons("int32", 4, build.VPCMPEQD, build.VPCMPGTD)
	integerComparisons("int64", 8, build.VPCMPEQQ, build.VPCMPGTQ)
}
