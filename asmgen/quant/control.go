package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func at(base reg.Register) operand.Mem { return operand.Mem{Base: base} }

// fetch returns a new register that holds from.
func fetch(from operand.Op) reg.GPVirtual {
	r := build.GP64()
	build.MOVQ(from, r)
	return r
}

func param(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func advance(r reg.Register, bytes int) { build.ADDQ(operand.U32(bytes), r) }

var labels int

// function writes a function, which keeps none of its pointers.
func function(name, signature string, body func()) {
	build.TEXT(name, build.NOSPLIT, signature)
	build.Pragma("noescape")
	labels = 0
	body()
	build.VZEROUPPER()
	build.RET()
}

func newLabel(name string) operand.LabelRef {
	labels++
	return operand.LabelRef(fmt.Sprint(name, labels))
}

// by runs body and takes n from left, for as long as that has n.
func by(left operand.Op, n int, body func()) {
	top, done := newLabel("loop"), newLabel("done")
	build.CMPQ(left, operand.U8(n))
	build.JLT(done)
	build.Label(string(top))
	body()
	build.SUBQ(operand.U8(n), left)
	build.CMPQ(left, operand.U8(n))
	build.JGE(top)
	build.Label(string(done))
}

// ifAtLeast runs body if value >= least.
func ifAtLeast(value operand.Op, least int, body func()) {
	skip := newLabel("skip")
	build.CMPQ(value, operand.U8(least))
	build.JLT(skip)
	body()
	build.Label(string(skip))
}
