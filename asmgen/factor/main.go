// Command factor writes the assembly kernels of internal/cpu/factor, for AVX2.
package main

import (
	"log"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

//go:generate go run . -out ../../internal/cpu/factor/kernels_amd64.s -stubs ../../internal/cpu/factor/stubs_amd64.go -pkg factor

type instruction = func(...operand.Op)

func main() {
	build.ConstraintExpr("!noasm")
	rotate("rotateFloat32", "float32", 4, build.VBROADCASTSS, build.VMULPS, build.VFMADD231PS, build.VFNMADD231PS)
	rotate("rotateFloat64", "float64", 8, build.VBROADCASTSD, build.VMULPD, build.VFMADD231PD, build.VFNMADD231PD)
	build.Generate()
}

// rotate writes the twin of rotateRowsGo, for a positive multiple of 8 elements.
func rotate(name, element string, size int, broadcast, mul, addProduct, subtractProduct instruction) {
	build.TEXT(name, build.NOSPLIT, "func(x, y *"+element+", n int, cos, sin "+element+")")
	build.Pragma("noescape")
	scalar := func(param string) operand.Op {
		slot, err := build.Param(param).Resolve()
		if err != nil {
			log.Fatal(err)
		}
		r := build.YMM()
		broadcast(slot.Addr, r)
		return r
	}
	x, y, n := build.Load(build.Param("x"), build.GP64()), build.Load(build.Param("y"), build.GP64()), build.Load(build.Param("n"), build.GP64())
	cos, sin := scalar("cos"), scalar("sin")
	build.Label("loop")
	for at := 0; at < 8*size; at += 32 {
		xAt, yAt := operand.Mem{Base: x, Disp: at}, operand.Mem{Base: y, Disp: at}
		a, b, newA, newB := build.YMM(), build.YMM(), build.YMM(), build.YMM()
		build.VMOVUPS(xAt, a)
		build.VMOVUPS(yAt, b)
		mul(a, cos, newA)
		mul(b, cos, newB)
		addProduct(b, sin, newA)
		subtractProduct(a, sin, newB)
		build.VMOVUPS(newA, xAt)
		build.VMOVUPS(newB, yAt)
	}
	build.ADDQ(operand.U8(8*size), x)
	build.ADDQ(operand.U8(8*size), y)
	build.SUBQ(operand.U8(8), n)
	build.JNZ(operand.LabelRef("loop"))
	build.VZEROUPPER()
	build.RET()
}
