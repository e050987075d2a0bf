package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const depthwiseRows = 7

// A depthwiseRun holds the addresses of the fields of linalg's type of that name, in order.
type depthwiseRun struct {
	dst, src, weights, bias                operand.Mem
	size, stride, planes, cols             operand.Mem
	top, inside, left, length              operand.Mem
	srcRow, srcPlane, dstPlane, biasStride operand.Mem
}

// laneNumbers counts from 0, in 32 bits, for two of the widest vectors.
var laneNumbers operand.Mem

func declareLaneNumbers() operand.Mem {
	table := build.GLOBL("laneNumbers", build.RODATA|build.NOPTR)
	for i := range 2 * avx512 / 4 {
		build.DATA(4*i, operand.U32(i))
	}
	return table
}

// depthwise writes the kernel that convolves planes where they lie, for each size and stride.
func (t target) depthwise() {
	function("depthwise"+t.isa(), "func(s *[16]uintptr)")
	base := at(param("s"))
	var s depthwiseRun
	for i, field := range []*operand.Mem{
		&s.dst, &s.src, &s.weights, &s.bias, &s.size, &s.stride, &s.planes, &s.cols,
		&s.top, &s.inside, &s.left, &s.length, &s.srcRow, &s.srcPlane, &s.dstPlane, &s.biasStride,
	} {
		*field = base.Offset(8 * i)
	}
	// The argument belongs to the caller, so what changes is copied to the stack.
	for _, field := range []*operand.Mem{&s.dst, &s.src, &s.weights, &s.bias, &s.planes} {
		local := build.AllocLocal(8)
		build.MOVQ(fetch(*field), local)
		*field = local
	}
	for size := 7; size >= 3; size -= 2 {
		for stride := 2; stride >= 1; stride-- {
			ifAtLeast(s.size, size, func() {
				ifAtLeast(s.stride, stride, func() {
					repeat(s.planes, func() { t.depthwisePlane(&s, size, stride) })
					leave()
				})
			})
		}
	}
	build.RET()
}

// depthwisePlane goes across a plane a vector at a time. The last vector overlaps the one before.
func (t target) depthwisePlane(s *depthwiseRun, size, stride int) {
	x, last, done := build.GP64(), fetch(s.cols), newLabel("done")
	build.XORL(x.As32(), x.As32())
	build.SUBQ(operand.U8(t.lanes()), last)
	top := place(newLabel("across"))
	t.storeDepthwise(s, x, stride, t.sumDepthwise(s, x, size, stride))
	build.CMPQ(x, last)
	build.JGE(done)
	build.ADDQ(operand.U8(t.lanes()), x)
	build.CMPQ(x, last)
	build.CMOVQGT(last, x)
	build.JMP(top)
	place(done)
	build.ADDQ(fetch(s.dstPlane), s.dst)
	build.ADDQ(fetch(s.srcPlane), s.src)
	build.ADDQ(fetch(s.biasStride), s.bias)
	build.ADDQ(operand.U32(4*size*size), s.weights)
}

// sumDepthwise takes a filter one column at a time, so that each vector of pixels is loaded
// once for all the rows of results that it adds to.
func (t target) sumDepthwise(s *depthwiseRun, x reg.Register, size, stride int) []reg.VecVirtual {
	sums, bias := make([]reg.VecVirtual, depthwiseRows), fetch(s.bias)
	for i := range sums {
		sums[i] = t.broadcast(at(bias))
	}
	pixel, origin, weights, srcRow, inside := build.GP64(), fetch(s.src), fetch(s.weights), fetch(s.srcRow), fetch(s.inside)
	build.IMUL3Q(operand.U8(stride), x, pixel)
	build.SUBQ(s.left, pixel)
	build.ADDQ(s.top, origin)
	repeat(fetch(operand.U32(size)), func() {
		masks := make([]reg.Register, stride)
		for i := range masks {
			masks[i] = t.within(pixel, i*t.lanes(), s.length)
		}
		// Rows that are a stride apart meet the same weights, which then fit the registers.
		for phase := range stride {
			column := make([]reg.VecVirtual, size)
			for tap := phase; tap < size; tap += stride {
				column[tap] = t.broadcast(at(weights).Offset(4 * size * tap))
			}
			from := build.GP64()
			if build.LEAQ(at(origin).Idx(pixel, 4), from); phase > 0 {
				build.ADDQ(srcRow, from)
			}
			for row := phase; row < (depthwiseRows-1)*stride+size; row += stride {
				skip := newLabel("padding")
				build.TESTL(operand.U32(1<<row), inside.As32())
				build.JZ(skip)
				v := t.load(at(from), masks[0])
				if stride == 2 {
					build.VSHUFPS(operand.U8(0x88), t.load(at(from).Offset(t.width), masks[1]), v, v)
				}
				for i, sum := range sums {
					if tap := row - i*stride; tap >= 0 && tap < size {
						t.fma(v, column[tap], sum)
					}
				}
				place(skip)
				build.LEAQ(at(from).Idx(srcRow, uint8(stride)), from)
			}
		}
		build.INCQ(pixel)
		build.ADDQ(operand.U8(4), weights)
	})
	return sums
}

// within selects the lanes whose numbers, counted from first + offset, lie in [0, length).
func (t target) within(first reg.Register, offset int, length operand.Mem) reg.Register {
	// Flipping the top bits turns a signed comparison into an unsigned one.
	spread := func(value operand.Op) reg.VecVirtual {
		r, v := fetch(value), t.vector()
		build.BTCL(operand.U8(31), r.As32())
		build.VMOVD(r.As32(), v.AsX())
		build.VPBROADCASTD(v.AsX(), v)
		return v
	}
	numbers := spread(first)
	build.VPADDD(laneNumbers.Offset(4*offset), numbers, numbers)
	mask := pick[reg.Register](t, numbers, build.K())
	build.VPCMPGTD(numbers, spread(length), mask)
	return mask
}

// storeDepthwise lets a row that is shorter than a vector run into the next, so that only
// the last one needs a masked store, which is slow in AVX2.
func (t target) storeDepthwise(s *depthwiseRun, x reg.Register, stride int, sums []reg.VecVirtual) {
	if stride == 2 {
		var order operand.Op = operand.U8(0xd8)
		if t.width == avx512 {
			order = t.pairOrder()
		}
		for _, sum := range sums {
			if t.width == avx2 {
				build.VPERMPD(order, sum, sum)
			} else {
				build.VPERMPD(sum, order, sum)
			}
		}
	}
	to, cols, done := fetch(s.dst), fetch(s.cols), newLabel("stored")
	build.LEAQ(at(to).Idx(x, 4), to)
	for _, sum := range sums[:len(sums)-1] {
		t.store(sum, at(to), nil)
		build.LEAQ(at(to).Idx(cols, 4), to)
	}
	ifAtLeast(cols, t.lanes(), func() {
		t.store(sums[len(sums)-1], at(to), nil)
		build.JMP(done)
	})
	t.store(sums[len(sums)-1], at(to), t.mask(cols))
	place(done)
}
