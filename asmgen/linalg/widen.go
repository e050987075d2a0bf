package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A weight is a type of B, with the way to read a vector of float32 from it.
type weight struct {
	name string
	size int
	load func(from operand.Mem, to reg.VecVirtual)
}

var (
	float32Weight  = weight{"Float32", 4, func(from operand.Mem, to reg.VecVirtual) { build.VMOVUPS(from, to) }}
	float16Weight  = weight{"Float16", 2, func(from operand.Mem, to reg.VecVirtual) { build.VCVTPH2PS(from, to) }}
	bfloat16Weight = weight{"BFloat16", 2, func(from operand.Mem, to reg.VecVirtual) {
		build.VPMOVZXWD(from, to)
		build.VPSLLD(operand.U8(16), to, to)
	}}
	int8Weight = weight{"Int8", 1, func(from operand.Mem, to reg.VecVirtual) {
		build.VPMOVSXBD(from, to)
		build.VCVTDQ2PS(to, to)
	}}
)

func (t target) widenInt8() {
	function("widenInt8AVX2", "func(dst *float32, src *int8, vectors int)")
	dst, src := param("dst"), param("src")
	repeat(param("vectors"), func() {
		v := t.vector()
		int8Weight.load(at(src), v)
		t.store(v, at(dst), nil)
		build.ADDQ(operand.U8(t.lanes()), src)
		build.ADDQ(operand.U8(t.width), dst)
	})
	leave()
}

// widenColumns writes the kernel that turns 8 contiguous columns into rows of
// float32, in blocks of 8 rows.
func (t target) widenColumns(w weight) {
	function("widenColumns"+w.name+"AVX2", "func(dst, src *byte, blocks, dstRow, srcColumn int)")
	dst, dstRow, srcColumn := param("dst"), param("dstRow"), param("srcColumn")
	columns, advance := spread(param("src"), srcColumn, 8)
	type instruction = func(...operand.Op)
	halves := func(which uint8) instruction {
		return func(o ...operand.Op) { build.VPERM2F128(operand.U8(which), o[0], o[1], o[2]) }
	}
	repeat(param("blocks"), func() {
		var vs [8]reg.VecVirtual
		for i, column := range columns {
			vs[i] = t.vector()
			w.load(column, vs[i])
		}
		// Each round interleaves vectors that are further apart, in larger pieces.
		for round, pair := range [][2]instruction{
			{build.VUNPCKLPS, build.VUNPCKHPS}, {build.VUNPCKLPD, build.VUNPCKHPD}, {halves(0x20), halves(0x31)},
		} {
			for i, apart := 0, 1<<round; i < len(vs); i++ {
				if i&apart == 0 {
					low, high := t.vector(), t.vector()
					pair[0](vs[i+apart], vs[i], low)
					pair[1](vs[i+apart], vs[i], high)
					vs[i], vs[i+apart] = low, high
				}
			}
		}
		for _, i := range []int{0, 2, 1, 3, 4, 6, 5, 7} {
			t.store(vs[i], at(dst), nil)
			build.ADDQ(dstRow, dst)
		}
		advance(t.lanes() * w.size)
	})
	leave()
}
