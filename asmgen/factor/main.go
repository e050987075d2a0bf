// Command factor writes the assembly kernels of internal/cpu/factor, for AVX2.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

//go:generate go run . -out ../../internal/cpu/factor/kernels_amd64.s -stubs ../../internal/cpu/factor/stubs_amd64.go -pkg factor

type instruction = func(...operand.Op)

type element struct {
	name                                     string
	size                                     int
	broadcast, mul, addProduct, subtractFrom instruction
}

func main() {
	build.ConstraintExpr("!noasm")
	for _, e := range []element{
		{"Float32", 4, build.VBROADCASTSS, build.VMULPS, build.VFMADD231PS, build.VFNMADD213PS},
		{"Float64", 8, build.VBROADCASTSD, build.VMULPD, build.VFMADD231PD, build.VFNMADD213PD},
	} {
		rotate("rotateWide"+e.name, e, 8)
		rotate("rotateNarrow"+e.name, e, 1)
	}
	build.Generate()
}

// rotate writes the twin of rotateGo, for rows of so many vectors that are down bytes apart, and a list
// of at least one rotation. In a sweep, each rotation's x is the y before it, so y stays in registers.
func rotate(name string, e element, vectors int) {
	build.TEXT(name, build.NOSPLIT, "func(rows *byte, down int, list *int32, count int)")
	build.Pragma("noescape")
	param := func(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }
	rows, down, list, count := param("rows"), param("down"), param("list"), param("count")
	address := func(field int) reg.Register {
		r := build.GP64()
		build.MOVLQSX(operand.Mem{Base: list, Disp: field}, r)
		build.IMULQ(down, r)
		build.ADDQ(rows, r)
		return r
	}
	held, row := build.GP64(), make([]reg.VecVirtual, vectors)
	for i := range row {
		row[i] = build.YMM()
	}

	build.Label("load")
	build.MOVQ(address(0), held)
	for i, a := range row {
		build.VMOVUPS(operand.Mem{Base: held, Disp: 32 * i}, a)
	}
	build.Label("rotate")
	y, cos, sin := address(4), build.YMM(), build.YMM()
	e.broadcast(operand.Mem{Base: list, Disp: 8}, cos)
	e.broadcast(operand.Mem{Base: list, Disp: 8 + e.size}, sin)
	for i, a := range row {
		b, newA := build.YMM(), build.YMM()
		build.VMOVUPS(operand.Mem{Base: y, Disp: 32 * i}, b)
		e.mul(a, cos, newA)
		e.addProduct(b, sin, newA)
		build.VMOVUPS(newA, operand.Mem{Base: held, Disp: 32 * i})
		e.mul(b, cos, b)
		e.subtractFrom(b, sin, a)
	}
	build.MOVQ(y, held)
	build.ADDQ(operand.U8(8+2*e.size), list)
	build.DECQ(count)
	build.JZ(operand.LabelRef("store"))
	build.CMPQ(address(0), held)
	build.JE(operand.LabelRef("rotate"))
	build.Label("store")
	for i, a := range row {
		build.VMOVUPS(a, operand.Mem{Base: held, Disp: 32 * i})
	}
	build.TESTQ(count, count)
	build.JNZ(operand.LabelRef("load"))
	build.VZEROUPPER()
	build.RET()
}
