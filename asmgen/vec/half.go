package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A halfFormat is a 16-bit float.
type halfFormat struct {
	name string
	// load widens a vector to float32.
	load func(t *target, src operand.Mem) value
	// narrow rounds and stores a vector.
	narrow func(t *target, x value, dst operand.Mem)
}

var (
	float16 = halfFormat{
		"Float16",
		func(t *target, src operand.Mem) value { return t.unary(build.VCVTPH2PS, src) },
		func(t *target, x value, dst operand.Mem) {
			const nearestEven = operand.U8(0)
			build.VCVTPS2PH(nearestEven, t.inRegister(x), dst)
		},
	}
	bfloat16 = halfFormat{
		"BFloat16",
		func(t *target, src operand.Mem) value {
			return t.shift(build.VPSLLD, t.unary(build.VPMOVZXWD, src), 16)
		},
		func(t *target, x value, dst operand.Mem) {
			x = t.inRegister(x)
			odd := t.and(t.shift(build.VPSRLD, x, 16), t.bits(1))
			rounded := t.binary(build.VPADDD, t.binary(build.VPADDD, x, t.bits(0x7fff)), odd)
			rounded = t.shift(build.VPSRLD, t.blend(t.compare(x, unordered, x), t.or(x, t.bits(0x40<<16)), rounded), 16)
			if t.wide() {
				build.VPMOVDW(rounded, dst)
				return
			}
			low, high := halves(rounded.(reg.VecVirtual))
			build.VPACKUSDW(high, low, high)
			build.VMOVUPS(high, dst)
		},
	}
	halfFormats = []halfFormat{float16, bfloat16}
)

// addFour adds the vectors at four addresses in float32, and then the result to the float64 sums of its two halves.
// Widening to float64 is the slow step, and a 16-bit result has no use for more precision within four terms.
// The terms are added as quarters, which are exact, so that large bfloat16 values cannot overflow.
func (f halfFormat) addFour(t *target, terms [4]operand.Mem, sums []reg.VecVirtual) {
	quarter, four := t.constant(0.25), patternAddress(math.Float64bits(4))
	total := t.mul(f.load(t, terms[0]), quarter)
	for _, term := range terms[1:] {
		build.VFMADD231PS(quarter, f.load(t, term), total)
	}
	low, high := halves(total.(reg.VecVirtual))
	build.VFMADD231PD(four, t.unary(build.VCVTPS2PD, low), sums[0])
	build.VFMADD231PD(four, t.unary(build.VCVTPS2PD, high), sums[1])
}

// halfArithmetic writes kernels that widen, compute and round in one pass over a multiple of 16 elements.
func halfArithmetic() {
	root := func(t *target, x, _ value) value { return t.unary(build.VSQRTPS, x) }
	for _, k := range []struct {
		name   string
		binary bool // or else the second argument is the scalar
		f      lanewise
	}{
		{"add", true, (*target).add},
		{"sub", true, (*target).sub},
		{"mul", true, (*target).mul},
		{"div", true, (*target).div},
		{"addScalar", false, (*target).add},
		{"mulScalar", false, (*target).mul},
		{"relu", false, func(t *target, x, _ value) value { return t.max(t.constant(0), x) }},
		{"sqrt", false, root},
		{"rsqrt", false, func(t *target, x, _ value) value { return t.div(t.constant(1), root(t, x, nil)) }},
	} {
		for _, f := range halfFormats {
			kernel(k.name+f.name, "(dst, a, b *uint16, n int, s float32, wide bool)", func(t *target) {
				dst, a, b, second, s := pointer("dst"), pointer("a"), pointer("b"), t.scalar("s"), t.elementLoop()
				s.by(16, func() {
					for ahead := 0; ahead < 16; ahead += t.lanes {
						if k.binary {
							second = f.load(t, s.address(b, 2, ahead))
						}
						f.narrow(t, k.f(t, f.load(t, s.address(a, 2, ahead)), second), s.address(dst, 2, ahead))
					}
				})
			})
		}
	}
}

// halfSums writes kernels that add up a multiple of 64 elements, and four rows of a multiple of 16.
func halfSums() {
	for _, f := range halfFormats {
		kernel("sum"+f.name, "(x *uint16, n int, wide bool) float64", func(t *target) {
			x, s, sums := pointer("x"), t.elementLoop(), t.accumulators(2, 0)
			s.by(4*t.lanes, func() {
				var terms [4]operand.Mem
				for i := range terms {
					terms[i] = s.address(x, 2, i*t.lanes)
				}
				f.addFour(t, terms, sums)
			})
			build.VMOVSD(across(build.VADDPD, 8, sums), slot(build.ReturnIndex(0)))
		})
		kernel("addRows"+f.name, "(dst *float64, a, b, c, d *uint16, n int, wide bool)", func(t *target) {
			dst, s := pointer("dst"), t.elementLoop()
			var terms [4]operand.Mem
			for i, row := range []string{"a", "b", "c", "d"} {
				terms[i] = s.address(pointer(row), 2, 0)
			}
			s.by(t.lanes, func() {
				low, high := s.address(dst, 8, 0), s.address(dst, 8, t.lanes/2)
				sums := []reg.VecVirtual{t.copy(low), t.copy(high)}
				f.addFour(t, terms, sums)
				build.VMOVUPS(sums[0], low)
				build.VMOVUPS(sums[1], high)
			})
		})
	}
}
