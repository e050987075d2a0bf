package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The layout of vec.Step.
const stepOp, stepOperand, stepStore, stepScalars, stepSize = 0, 8, 16, 24, 32

// A stepKind is a vec.StepOp. Its formula is that of the single operation, so it gives the same bits.
type stepKind struct {
	reads   bool // an operand
	scalars int
	f       func(t *target, x value, in ...value) value
}

func stepKinds() []stepKind {
	kinds := []stepKind{
		{false, 1, func(t *target, x value, in ...value) value { return t.add(x, in[0]) }},
		{false, 1, func(t *target, x value, in ...value) value { return t.mul(x, in[0]) }},
		{false, 2, func(t *target, x value, in ...value) value { return t.min(in[1], t.max(in[0], x)) }},
		{false, 0, func(t *target, x value, _ ...value) value { return t.max(t.constant(0), x) }},
		{false, 0, func(t *target, x value, _ ...value) value { return t.abs(x) }},
		{false, 0, func(t *target, x value, _ ...value) value { return t.round(toNearest, x) }},
	}
	for _, f := range []func(*target, value, value) value{(*target).add, (*target).sub, (*target).mul, (*target).div} {
		kinds = append(kinds,
			stepKind{true, 0, func(t *target, x value, in ...value) value { return f(t, x, in[0]) }},
			stepKind{true, 0, func(t *target, x value, in ...value) value { return f(t, in[0], x) }})
	}
	return kinds
}

// steps writes an interpreter. It takes several vectors through each step, which hides the cost of choosing its code.
func steps() {
	kernel("steps", "(x *float32, n int, steps *[4]uintptr, count int, wide bool)", func(t *target) {
		x, first, end := pointer("x"), pointer("steps"), build.GP64()
		build.IMUL3Q(operand.U8(stepSize), pointer("count"), end)
		build.ADDQ(first, end)
		t.elementLoop().vectors(8, func(parts []part) {
			r := stepRunner{target: t, parts: parts, step: build.GP64(), code: build.GP64(), address: build.GP64()}
			r.name, _ = t.label("step")
			for _, p := range parts {
				r.values = append(r.values, p.load(x))
			}
			build.MOVQ(first, r.step)
			build.Label(r.name)
			build.MOVQ(r.field(stepOp), r.code)
			r.choose(stepKinds(), 0)

			build.Label(r.name + "store")
			build.MOVQ(r.field(stepStore), r.address)
			build.TESTQ(r.address, r.address)
			build.JZ(operand.LabelRef(r.name + "next"))
			for i, p := range parts {
				p.store(r.address, r.values[i])
			}
			build.Label(r.name + "next")
			build.ADDQ(operand.U8(stepSize), r.step)
			build.CMPQ(r.step, end)
			build.JB(operand.LabelRef(r.name))
		})
	})
}

// A stepRunner writes the code of every step for some parts, whose values stay in their registers.
type stepRunner struct {
	*target
	name                string // starts its labels
	parts               []part
	values              []value
	step, code, address reg.Register
}

func (r *stepRunner) field(offset int) operand.Mem { return operand.Mem{Base: r.step, Disp: offset} }

// choose writes a binary search among kinds, whose codes start at first.
func (r *stepRunner) choose(kinds []stepKind, first int) {
	half := len(kinds) / 2
	if half == 0 {
		r.apply(kinds[0])
		build.JMP(operand.LabelRef(r.name + "store"))
		return
	}
	upper := fmt.Sprint(r.name, "from", first+half)
	build.CMPQ(r.code, operand.U8(first+half))
	build.JAE(operand.LabelRef(upper))
	r.choose(kinds[:half], first)
	build.Label(upper)
	r.choose(kinds[half:], first+half)
}

func (r *stepRunner) apply(kind stepKind) {
	var in []value
	for i := range kind.scalars {
		in = append(in, r.unary(build.VBROADCASTSS, r.field(stepScalars+4*i)))
	}
	if kind.reads {
		build.MOVQ(r.field(stepOperand), r.address)
	}
	for i, p := range r.parts {
		if kind.reads {
			in = []value{p.load(r.address)}
		}
		build.VMOVUPS(kind.f(r.target, r.values[i], in...), r.values[i])
	}
}
