package main

import "github.com/ebbml/ebb/asmgen/internal/formula"

type machine = formula.Machine[value]

// shared applies one of package formula's functions.
func shared(f func(*machine, value) value) func(*kernel, value) value {
	return func(k *kernel, x value) value { return f(k.machine(), x) }
}

func sharedBinary(f func(*machine, value, value) value) func(*kernel, ...value) value {
	return func(k *kernel, in ...value) value { return f(k.machine(), in[0], in[1]) }
}

func (k *kernel) machine() *machine {
	binary := func(o opcode) func(a, b value) value { return func(a, b value) value { return k.do(o, a, b) } }
	return &machine{
		Abs: k.abs, Add: k.add, Sub: k.sub, Mul: k.mul, Div: k.div, Min: k.min, Max: k.max,
		FMA: k.fma, FMS: k.fms, Polynomial: k.polynomial, PowerOfTwo: k.powerOfTwo,
		And: binary(and), Or: binary(or), Xor: binary(xor), SubBits: binary(subWords),
		Less: k.less, Equal: binary(fcmeq), Blend: k.blend,

		Bits:        func(bits uint64) value { return k.bits(uint32(bits)) },
		Floor:       func(a value) value { return k.do(frintm, a) },
		ShiftLeft:   func(a value, by uint8) value { return k.do(shl(uint32(by)), a) },
		ShiftRight:  func(a value, by uint8) value { return k.do(sshr(uint32(by)), a) },
		FromInteger: func(a value) value { return k.do(scvtf, a) },
		Odd:         func(a value) value { return k.do(sshr(31), k.do(shl(31), a)) },
		SubWhere:    func(mask, a value, b float64) value { return k.sub(a, k.do(and, mask, k.constant(b))) },
		NaNWhere:    func(mask, a value) value { return k.do(or, a, mask) }, // all ones is a NaN
	}
}

// powerOfTwo keeps two halves, which are in range even where their product is not.
func (k *kernel) powerOfTwo(_, biased value) formula.Power[value] {
	half := k.do(ushr(1), biased)
	first, second := k.do(shl(23), half), k.do(shl(23), k.do(subWords, biased, half))
	return formula.Power[value]{
		Times: func(v value) value { return k.mul(k.mul(v, first), second) },
		Value: func() value { return k.mul(first, second) },
	}
}
