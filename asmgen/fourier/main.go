// Command fourier writes the assembly kernels of internal/cpu/fourier, for AVX2. What each kernel
// computes is told there, beside its Go twin. A vector holds complex numbers, each as its real
// and then its imaginary part.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

//go:generate go run . -out ../../internal/cpu/fourier/kernels_amd64.s -stubs ../../internal/cpu/fourier/stubs_amd64.go -pkg fourier

const vectorBytes = 32

type (
	value       = operand.Op
	instruction = func(...operand.Op)
)

// A target holds the instructions for one element type.
type target struct {
	name                                              string
	size                                              int
	add, sub, mul, fmadd, fnmadd, fmaddsub, broadcast instruction
	broadcastPair                                     func(from, to operand.Op)
}

func main() {
	build.ConstraintExpr("!noasm")
	for _, t := range []*target{
		{
			"Float32", 4, build.VADDPS, build.VSUBPS, build.VMULPS, build.VFMADD231PS, build.VFNMADD231PS, build.VFMADDSUB231PS,
			build.VBROADCASTSS, func(from, to operand.Op) { build.VBROADCASTSD(from, to) },
		},
		{
			"Float64", 8, build.VADDPD, build.VSUBPD, build.VMULPD, build.VFMADD231PD, build.VFNMADD231PD, build.VFMADDSUB231PD,
			build.VBROADCASTSD, build.VBROADCASTF128,
		},
	} {
		for _, radix := range []int{2, 3, 4, 5, 7, 11, 13} {
			t.pass(radix)
		}
		t.transpose()
		t.multiply()
		t.untangle()
	}
	copyLines()
	build.Generate()
}

func (t *target) function(name, parameters string) {
	build.TEXT(name+t.name, build.NOSPLIT, "func("+parameters+")")
	build.Pragma("noescape")
}

func leave() {
	build.VZEROUPPER()
	build.RET()
}

func parameter(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func copyOf(r reg.Register) reg.Register {
	c := build.GP64()
	build.MOVQ(r, c)
	return c
}

func at(base reg.Register, offset int) operand.Mem { return operand.Mem{Base: base, Disp: offset} }

// repeat runs body until a positive count, which falls by step each time, is 0.
func repeat(label string, count reg.Register, step int, body func()) {
	build.Label(label)
	body()
	build.SUBQ(operand.U8(step), count)
	build.JNZ(operand.LabelRef(label))
}

func advance(by int, pointers ...reg.Register) {
	for _, p := range pointers {
		build.ADDQ(operand.I32(by), p)
	}
}

// compute returns the result of an instruction, whose operands are in Go's order.
func compute(op instruction, operands ...value) value {
	r := build.YMM()
	op(append(operands, r)...)
	return r
}

func load(from operand.Mem) value { return compute(build.VMOVUPS, from) }

func (t *target) plus(a, b value) value  { return compute(t.add, b, a) }
func (t *target) minus(a, b value) value { return compute(t.sub, b, a) }

func (t *target) pair(from operand.Mem) value {
	r := build.YMM()
	t.broadcastPair(from, r)
	return r
}

// pick puts the given parts of each number, 0 or 1, in place of its real and its imaginary part.
func (t *target) pick(v value, re, im uint8) value {
	if t.size == 4 {
		return compute(build.VPERMILPS, operand.U8(0xa0+0x11*(re|im<<2)), v)
	}
	return compute(build.VPERMILPD, operand.U8(5*(re|im<<1)), v)
}

func (t *target) swapped(v value) value { return t.pick(v, 1, 0) }

// times multiplies v by numbers whose parts are each given twice.
func (t *target) times(v, re, im value) value {
	r := compute(t.mul, im, t.swapped(v))
	t.fmaddsub(re, v, r)
	return r
}
