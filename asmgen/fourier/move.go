package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// transpose writes a kernel for squares whose rows are two vectors.
func (t *target) transpose() {
	t.function("transpose", "dst, src *byte, dstRow, srcRow, dstStep, srcStep, squares int")
	dst, src, dstRow, srcRow := parameter("dst"), parameter("src"), parameter("dstRow"), parameter("srcRow")
	dstStep, srcStep := parameter("dstStep"), parameter("srcStep")
	dstRow3, srcRow3, width := triple(dstRow), triple(srcRow), vectorBytes/2/t.size
	repeat("square", parameter("squares"), 1, func() {
		from, to := spaced(src, srcRow, srcRow3, 2*width), spaced(dst, dstRow, dstRow3, 2*width)
		// A half of a vector holds one or two columns of a row.
		for half := range 4 {
			for part := range 2 {
				halves := func(row int) value {
					low, r := from[part*width+row].Offset(16*half), build.YMM()
					build.VBROADCASTF128(low, r)
					build.VINSERTF128(operand.U8(1), from[part*width+row+width/2].Offset(16*half), r, r)
					return r
				}
				if t.size == 8 {
					build.VMOVUPS(halves(0), to[half].Offset(part*vectorBytes))
					continue
				}
				a, b := halves(0), halves(1)
				build.VMOVUPS(compute(build.VUNPCKLPD, b, a), to[2*half].Offset(part*vectorBytes))
				build.VMOVUPS(compute(build.VUNPCKHPD, b, a), to[2*half+1].Offset(part*vectorBytes))
			}
		}
		build.ADDQ(dstStep, dst)
		build.ADDQ(srcStep, src)
	})
	leave()
}

// copyLines writes the kernel of copyRows, for either type. The processor does not foresee that
// the next call takes the line beside each, so the kernel prefetches that.
func copyLines() {
	new(target).function("copyLines", "dst, src *byte, dstRow, srcRow, rows int")
	dst, src, dstRow, srcRow := parameter("dst"), parameter("src"), parameter("dstRow"), parameter("srcRow")
	repeat("row", parameter("rows"), 1, func() {
		for _, offset := range []int{0, vectorBytes} {
			build.VMOVUPS(load(at(src, offset)), at(dst, offset))
		}
		build.PREFETCHT1(at(src, 2*vectorBytes))
		build.ADDQ(dstRow, dst)
		build.ADDQ(srcRow, src)
	})
	leave()
}

func (t *target) timesVector(v value, by operand.Mem) value {
	w := load(by)
	return t.times(v, t.pick(w, 0, 0), t.pick(w, 1, 1))
}

func (t *target) multiply() {
	t.function("multiply", "dst, a, b *byte, vectors int")
	dst, a, b := parameter("dst"), parameter("a"), parameter("b")
	repeat("vector", parameter("vectors"), 1, func() {
		build.VMOVUPS(t.timesVector(load(at(a, 0)), at(b, 0)), at(dst, 0))
		advance(vectorBytes, dst, a, b)
	})
	leave()
}

// untangle reads backwards from last, the address of the last vector of z.
func (t *target) untangle() {
	t.function("untangle", "dst, z, weights, last *byte, vectors int")
	dst, z, weights, last := parameter("dst"), parameter("z"), parameter("weights"), parameter("last")
	// This has the sign bit of each imaginary part.
	signs, reverse := build.YMM(), operand.U8(0x1b)
	build.VPCMPEQD(signs, signs, signs)
	build.VPSLLQ(operand.U8(63), signs, signs)
	if t.size == 8 {
		build.VPSLLDQ(operand.U8(8), signs, signs)
		reverse = 0x4e
	}
	repeat("vector", parameter("vectors"), 1, func() {
		c := compute(build.VXORPS, signs, compute(build.VPERMPD, reverse, at(last, 0)))
		build.VMOVUPS(t.plus(c, t.timesVector(t.minus(load(at(z, 0)), c), at(weights, 0))), at(dst, 0))
		advance(vectorBytes, dst, z, weights)
		advance(-vectorBytes, last)
	})
	leave()
}
