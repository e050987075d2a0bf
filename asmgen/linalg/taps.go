package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A tapSum holds the addresses of the fields of linalg's type of that name, in order.
type tapSum struct {
	dst, src, offsets, weights, starts operand.Mem
	rows, n, taps                      operand.Mem
	dstRow, weightRow                  operand.Mem
}

// sumTaps writes the kernel that adds up shifted rows, each times a weight. It needs no
// masks, because its last vector overlaps the one before.
func (t target) sumTaps() {
	function("sumTaps"+t.isa(), "func(s *[10]uintptr)")
	base := at(param("s"))
	var s tapSum
	for i, field := range []*operand.Mem{&s.dst, &s.src, &s.offsets, &s.weights, &s.starts, &s.rows, &s.n, &s.taps, &s.dstRow, &s.weightRow} {
		*field = base.Offset(8 * i)
	}
	dst, src, n := fetch(s.dst), fetch(s.src), fetch(s.n)
	for rows := tileRows; rows > 0; rows-- {
		ifAtLeast(s.rows, rows, func() {
			widths := pick(t, []int{2, 1}, []int{4, 3, 2, 1})
			if rows == 1 {
				widths = []int{8, 5, 4, 3, 2, 1}
			}
			for _, vectors := range widths {
				whileAtLeast(n, vectors*t.lanes(), vectors*t.lanes(), func() {
					t.tapBlock(&s, dst, src, rows, vectors)
					build.ADDQ(operand.U32(vectors*t.width), dst)
					build.ADDQ(operand.U32(vectors*t.width), src)
				})
			}
			ifAtLeast(n, 1, func() {
				build.LEAQ(at(dst).Idx(n, 4).Offset(-t.width), dst)
				build.LEAQ(at(src).Idx(n, 4).Offset(-t.width), src)
				t.tapBlock(&s, dst, src, rows, 1)
			})
			leave()
		})
	}
	build.RET()
}

func (t target) tapBlock(s *tapSum, dst, src reg.Register, rows, vectors int) {
	sums, starts := make([][]reg.VecVirtual, rows), fetch(s.starts)
	for i := range sums {
		for range vectors {
			sums[i] = append(sums[i], t.broadcast(at(starts).Offset(4*i)))
		}
	}
	offsets, weights := fetch(s.offsets), fetch(s.weights)
	weightRows := rowsAt(weights, s.weightRow, rows)
	repeat(fetch(s.taps), func() {
		row := fetch(at(offsets))
		build.ADDQ(src, row)
		values := make([]operand.Op, vectors)
		for j := range values {
			if values[j] = at(row).Offset(j * t.width); rows > 1 {
				values[j] = t.load(at(row).Offset(j*t.width), nil)
			}
		}
		for i := range rows {
			weight := t.broadcast(weightRows[i])
			for j, value := range values {
				t.fma(value, weight, sums[i][j])
			}
		}
		build.ADDQ(operand.U8(8), offsets)
		build.ADDQ(operand.U8(4), weights)
	})
	to := fetch(dst)
	for i := range rows {
		for j, sum := range sums[i] {
			t.store(sum, at(to).Offset(j*t.width), nil)
		}
		if i < rows-1 {
			build.ADDQ(s.dstRow, to)
		}
	}
}
