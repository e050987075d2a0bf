package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"

	"github.com/ebbml/ebb/asmgen/internal/formula"
)

type machine = formula.Machine[value]

// shared applies one of package formula's functions.
func shared(f func(*machine, value) value) func(*target, value) value {
	return func(t *target, x value) value { return f(t.machine(), x) }
}

func sharedBinary(f func(*machine, value, value) value) func(*target, ...value) value {
	return func(t *target, in ...value) value { return f(t.machine(), in[0], in[1]) }
}

func (t *target) subBits(a, b value) value { return t.binary(byType(build.VPSUBD, build.VPSUBQ), a, b) }

func (t *target) shiftLeft(a value, by uint8) value {
	return t.shift(byType(build.VPSLLD, build.VPSLLQ), a, by)
}

func (t *target) machine() *machine {
	return &machine{
		Double: double, Bits: t.bits, Abs: t.abs, Add: t.add, Sub: t.sub, Mul: t.mul, Div: t.div, Min: t.min, Max: t.max,
		FMA: t.fma, FMS: t.fms, Polynomial: t.polynomial, PowerOfTwo: t.powerOfTwo,
		And: t.and, Or: t.or, Xor: t.xor, Blend: t.blend,

		SubBits:     t.subBits,
		Floor:       func(a value) value { return t.round(down, a) },
		ShiftLeft:   t.shiftLeft,
		ShiftRight:  func(a value, by uint8) value { return t.shift(byType(build.VPSRAD, build.VPSRLQ), a, by) },
		FromInteger: func(a value) value { return t.unary(build.VCVTDQ2PS, a) },
		Less:        func(a, b value) value { return t.compare(a, less, b) },
		Equal:       func(a, b value) value { return t.compare(a, equal, b) },
		Odd: func(a value) value {
			return t.compare(t.or(t.shiftLeft(a, uint8(8*size()-1)), t.constant(1)), less, t.constant(0))
		},
		SubWhere: func(mask, a value, b float64) value { return t.blend(mask, t.sub(a, t.constant(b)), a) },
		NaNWhere: func(mask, a value) value { return t.blend(mask, t.constant(math.NaN()), a) },
	}
}

func (t *target) powerOfTwo(n, biased value) formula.Power[value] {
	times := func(v value) value { return t.binary(byType(build.VSCALEFPS, build.VSCALEFPD), v, n) }
	if !t.wide() {
		// 2^n may be out of range, but its two halves are not.
		half, fraction := t.shift(byType(build.VPSRLD, build.VPSRLQ), biased, 1), byType[uint8](23, 52)
		first, second := t.shiftLeft(half, fraction), t.shiftLeft(t.subBits(biased, half), fraction)
		times = func(v value) value { return t.mul(t.mul(v, first), second) }
	}
	return formula.Power[value]{Times: times, Value: func() value { return times(t.constant(1)) }}
}
